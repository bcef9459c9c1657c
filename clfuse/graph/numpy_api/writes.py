"""`x[key] = value`, and the functions that change an array."""

from __future__ import annotations

from typing import Any, NoReturn

from clfuse.graph.stand_in import METHODS, unsupported
from clfuse.graph.symbolic import SymbolicArray


def setitem(a: SymbolicArray, key: Any, value: Any) -> NoReturn:
    raise unsupported("assignment to part of a tensor", "Build a new one with np.where")


METHODS["__setitem__"] = setitem

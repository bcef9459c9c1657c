"""`x[key]`."""

from __future__ import annotations

from typing import Any

from clfuse.graph.stand_in import METHODS
from clfuse.graph.symbolic import SymbolicArray, indexed


def getitem(a: SymbolicArray, key: Any) -> SymbolicArray:
    return indexed(a, key)


METHODS["__getitem__"] = getitem

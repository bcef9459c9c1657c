"""`x[key] = value`, and the functions that change an array."""

from __future__ import annotations

from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, at_user_line
from clfuse.graph import views
from clfuse.graph.assignment import assign, check_changeable
from clfuse.graph.stand_in import METHODS, unsupported
from clfuse.graph.symbolic import SymbolicArray, is_cell, view


def setitem(a: SymbolicArray, key: Any, value: Any) -> None:
    if a.is_scalar:
        message = f"'numpy.{a.dtype}' object does not support item assignment"
        raise DTypeError(at_user_line(message))
    if not a.recording.may_mutate:
        remedy = "Use cf.jit, or build a new one with np.where"
        raise unsupported("assignment to part of a tensor", remedy)
    check_changeable(a)
    if is_cell(a, key) and np.ndim(value):
        np.empty(1, a.dtype)[0] = np.broadcast_to(0, np.shape(value))  # Let NumPy judge.
    assign(view(views.index, a, key), value)


METHODS["__setitem__"] = setitem

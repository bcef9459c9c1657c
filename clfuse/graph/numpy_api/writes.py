"""`x[key] = value`."""

from __future__ import annotations

from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, at_user_line
from clfuse.core.layout import Array
from clfuse.graph import views
from clfuse.graph.assignment import (
    assign,
    check_changeable,
    holds_a_stand_in,
)
from clfuse.graph.index_checks import ends_of
from clfuse.graph.keys import is_basic, is_cell, parts_of
from clfuse.graph.numpy_api.common import as_tensor
from clfuse.graph.numpy_api.masks import assign_selected, has_mask
from clfuse.graph.numpy_api.scatter import scatter
from clfuse.graph.recording import Recording
from clfuse.graph.stand_in import METHODS, known, unsupported
from clfuse.graph.symbolic import SymbolicArray, view


def check_assignable(a: Any) -> None:
    if isinstance(a, SymbolicArray) and not a.recording.may_mutate:
        remedy = "Use cf.jit, or build a new one with np.where"
        raise unsupported("assignment to part of a tensor", remedy)
    check_changeable(a)


def single(a: SymbolicArray, value: Any) -> Any:
    """The value for one cell. NumPy judges a list or an array, which may pass for a number."""
    cell = np.empty(1, a.dtype)
    if isinstance(value, list | tuple):
        cell[0] = value
        return cell[0]
    if np.ndim(value):
        cell[0] = np.broadcast_to(0, np.shape(value))
    return value


def check_fit(a: SymbolicArray, value: Any) -> None:
    """NumPy stores a scalar in a signed integer by way of Python's int, so it has to fit."""
    if a.dtype.kind != "i" or not (isinstance(value, SymbolicArray) and value.is_scalar):
        return
    dtype, where = a.dtype, at_user_line("")
    if value.dtype.kind != "f":
        low, high = ends_of(value.node)
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return

    def judge(number: Array) -> None:
        try:
            np.empty(1, dtype)[0] = number[()]
        except (OverflowError, ValueError) as error:
            raise type(error)(f"{error}{where}") from None

    a.recording.require(value.node, judge)


def settled(recording: Recording, part: Any) -> Any:
    """A part of a key, as a plain array if it is a constant."""
    if isinstance(part, range):
        return np.arange(part.start, part.stop, part.step)
    if not holds_a_stand_in(part):
        return part
    value = known(found := as_tensor(recording, part))
    return found if value is None else value


def _came_from(a: SymbolicArray, key: Any, value: Any) -> bool:
    """As at the end of `a[k] += v`, where `k` is computed. The change has been written back."""
    if not isinstance(value, SymbolicArray) or value.viewed is not None:
        return False
    origin = value.memory.origin
    return bool(origin and origin.array is a and origin.key is key and not value.memory.is_in_doubt)


def setitem(a: SymbolicArray, key: Any, value: Any) -> None:
    if a.is_scalar:
        message = f"'numpy.{a.dtype}' object does not support item assignment"
        raise DTypeError(at_user_line(message))
    check_assignable(a)
    if _came_from(a, key, value):
        return
    parts = tuple(settled(a.recording, part) for part in parts_of(key))
    if is_basic(parts):
        if is_cell(parts, a.ndim):
            value = single(a, value)
        check_fit(a, value)
        assign(view(views.index, a, parts), value)
    elif has_mask(parts):
        assign_selected(a, parts, value)
    else:
        scatter(a, parts, value)


def _delitem(a: SymbolicArray, key: Any) -> None:
    raise ValueError(at_user_line("cannot delete array elements"))


METHODS["__setitem__"] = setitem
METHODS["__delitem__"] = _delitem
METHODS["write back"] = lambda a, key, node: setitem(a, key, SymbolicArray(a.recording, node))

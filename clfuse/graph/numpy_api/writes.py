"""`x[key] = value`, and the functions that change an array."""

from __future__ import annotations

from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, ShapeError, at_user_line
from clfuse.core.layout import Array
from clfuse.graph import views
from clfuse.graph.assignment import (
    are_one,
    assign,
    assign_where,
    check_cast,
    check_changeable,
    converted,
    holds_a_stand_in,
)
from clfuse.graph.index_checks import ends_of
from clfuse.graph.keys import is_basic, is_cell, parts_of
from clfuse.graph.nodes import Node
from clfuse.graph.numpy_api.common import as_tensor, cast, implements, same
from clfuse.graph.numpy_api.masks import assign_selected, has_mask
from clfuse.graph.numpy_api.scatter import scatter
from clfuse.graph.recording import Recording
from clfuse.graph.scalars import Scalar, weak_kind
from clfuse.graph.stand_in import METHODS, Symbolic, known, method, unsupported
from clfuse.graph.symbolic import SymbolicArray, view


def _check_assignable(a: Any) -> None:
    if isinstance(a, SymbolicArray) and not a.recording.may_mutate:
        remedy = "Use cf.jit, or build a new one with np.where"
        raise unsupported("assignment to part of a tensor", remedy)
    check_changeable(a)


def _check_single(a: SymbolicArray, value: Any) -> None:
    """Whether an array of one cell passes for a number depends on NumPy's version."""
    if isinstance(value, SymbolicArray):
        value = np.broadcast_to(0, value.quiet_shape)
    if isinstance(value, list | tuple) or np.ndim(value):
        np.empty(1, a.dtype)[0] = value


def _check_fit(a: SymbolicArray, value: Any) -> None:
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


def _settled(recording: Recording, part: Any) -> Any:
    """A part of a key, as a plain array if it is a constant."""
    if isinstance(part, range):
        return np.arange(part.start, part.stop, part.step)
    if not holds_a_stand_in(part):
        return part
    value = known(found := as_tensor(recording, part))
    return found if value is None else value


def setitem(a: SymbolicArray, key: Any, value: Any) -> None:
    if a.is_scalar:
        message = f"'numpy.{a.dtype}' object does not support item assignment"
        raise DTypeError(at_user_line(message))
    _check_assignable(a)
    parts = tuple(_settled(a.recording, part) for part in parts_of(key))
    if is_basic(parts):
        if is_cell(parts, a.ndim):
            _check_single(a, value)
        _check_fit(a, value)
        assign(view(views.index, a, parts), value)
    elif has_mask(parts):
        assign_selected(a, parts, value)
    else:
        scatter(a, parts, value)


METHODS["__setitem__"] = setitem


@implements("fill")
def fill(a: SymbolicArray, value: Any) -> None:
    if a.is_scalar:  # NumPy fills a copy.
        return
    _check_single(a, value)
    _check_fit(a, value)
    assign(a, value)


def mask_of(recording: Recording, where: Any) -> SymbolicArray:
    """Only an array has to be of bool already."""
    mask = as_tensor(recording, where)
    if isinstance(where, np.ndarray):
        check_cast(mask.dtype, np.dtype(bool), "safe")
    return cast(mask, bool)


@implements("copyto")
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if are_one(dst, src):
        return
    check_changeable(dst)

    def number(value: Any) -> Any:
        cell = np.empty((), dst.dtype)
        np.copyto(cell, value, casting)
        return cell[()]

    if weak_kind(src):
        src = Scalar.of(number, [src]) if isinstance(src, Scalar) else number(src)
    src = as_tensor(dst.recording, src)
    check_cast(src.dtype, dst.dtype, casting)
    src = np.copy(src) if src.is_scalar else src
    if where is True:
        assign(dst, src)
    else:
        assign_where(dst, src, mask_of(dst.recording, where))


def _cycled(a: SymbolicArray, values: Any, count: int) -> Any:
    """The values in a row, repeated or cut to this many. None if there are none."""
    shape = np.shape(values)
    flat = SymbolicArray(a.recording, converted(a.recording, values, shape, a.dtype))
    if 0 in shape:
        return None
    if flat.size == 1:
        return flat.reshape(())
    flat = flat.reshape(-1)
    return (flat if flat.size >= count else np.tile(flat, -(-count // flat.size)))[:count]


@implements("putmask")
def putmask(a: Any, mask: Any, values: Any) -> None:
    check_changeable(a)
    mask = cast(same(as_tensor(a.recording, mask)), bool)
    if mask.size != a.size:
        raise ShapeError(at_user_line("putmask: mask and data must be the same size"))
    if isinstance(values, np.ndarray):
        check_cast(values.dtype, a.dtype, "safe")
    if (flat := _cycled(a, values, a.size)) is not None:
        assign_where(a, flat.reshape(a.shape) if flat.ndim else flat, mask.reshape(a.shape))


@implements("fill_diagonal")
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    _check_assignable(a)
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        message = f"fill_diagonal takes a matrix, or axes of one length, but got shape {a.shape}."
        raise ShapeError(at_user_line(message))
    if a.ndim == 2 and wrap:
        key = np.unravel_index(np.arange(0, a.size, a.shape[1] + 1), a.shape)
    else:
        key = (np.arange(min(a.shape)),) * a.ndim
    if (flat := _cycled(a, val, len(key[0]))) is not None:
        scatter(a, key, flat)


class _Flat(Symbolic):
    """`x.flat`, as in `x.flat[:: n + 1] += 1`."""

    def __init__(self, array: SymbolicArray) -> None:
        self.recording, self._array = array.recording, array[...]

    def __repr__(self) -> str:
        return "The .flat of a tensor"

    def source(self) -> Node:
        return views.reshape(self._array.node, -1)

    def __len__(self) -> int:
        return int(self._array.size)

    def __getitem__(self, key: Any) -> Any:
        return self._array.flatten()[key].copy()

    def _set(self, key: Any, value: Any) -> None:
        a, key = self._array, _settled(self.recording, slice(None) if key is ... else key)
        _check_assignable(a)
        if isinstance(key, Symbolic):
            raise unsupported("assignment to .flat at computed places", "Use np.where")
        places = np.arange(*key.indices(a.size)) if type(key) is slice else np.arange(a.size)[key]
        if (values := _cycled(a, value, places.size)) is not None:
            scatter(a[None], np.unravel_index(places.ravel(), (1, *a.shape)), values)

    __setitem__ = method("__setitem__", _set)


METHODS["flat"] = _Flat

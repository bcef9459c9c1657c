"""The functions that change an array, and `.flat`."""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

from clfuse.core.errors import ShapeError, at_user_line
from clfuse.graph import views
from clfuse.graph.assignment import (
    are_one,
    assign,
    assign_where,
    check_cast,
    check_changeable,
    converted,
    overlap,
)
from clfuse.graph.nodes import Node
from clfuse.graph.numpy_api.common import as_tensor, cast, implements, same
from clfuse.graph.numpy_api.scatter import scatter
from clfuse.graph.numpy_api.writes import check_assignable, check_fit, settled, single
from clfuse.graph.recording import Recording
from clfuse.graph.scalars import Scalar, weak_kind
from clfuse.graph.stand_in import METHODS, Symbolic, method, unsupported
from clfuse.graph.symbolic import SymbolicArray


@implements("fill")
def fill(a: SymbolicArray, value: Any) -> None:
    if a.is_scalar:  # NumPy fills a copy.
        return
    value = single(a, value)
    check_fit(a, value)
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


def _rereading() -> Exception:
    return unsupported(
        "values that overlap their target here, where NumPy reads cells that it has just written",
        "Pass a .copy() of them",
    )


def _deal(a: SymbolicArray, key: tuple[Any, ...], values: Any) -> None:
    """As NumPy's `.flat` does: cell after cell, with no copy of the values first."""
    count = len(key[0])
    if count and overlap(values, a):
        stores = a.layout.offsets(key)
        loads = np.resize(values.layout.offsets(np.indices(values.shape, sparse=True)), count)
        changed = set[int]()
        for store, load in zip(stores.tolist(), loads.tolist(), strict=True):
            if load in changed:
                raise _rereading()
            changed |= {store} - {load}
    if (flat := _cycled(a, values, count)) is not None:
        scatter(a, key, flat)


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
    check_assignable(a)
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        message = f"fill_diagonal takes a matrix, or axes of one length, but got shape {a.shape}."
        raise ShapeError(at_user_line(message))
    if a.ndim == 2 and wrap:
        key = np.unravel_index(np.arange(0, a.size, a.shape[1] + 1), a.shape)
    else:
        key = (np.arange(min(a.shape)),) * a.ndim
    _deal(a, key, val)


@implements("place")
def place(arr: Any, mask: Any, vals: Any) -> None:
    """Unlike `putmask`, it deals the values out to the selected cells in turn."""
    check_changeable(arr)
    mask = cast(as_tensor(arr.recording, mask), bool).reshape(-1)
    if (count := math.prod(np.shape(vals))) == 0:
        raise unsupported("np.place with no values", "Leave the call out")
    if isinstance(vals, np.ndarray):
        check_cast(vals.dtype, arr.dtype, "safe")
    if overlap(vals, arr):
        raise _rereading()
    flat = _cycled(arr, vals, count)
    putmask(arr, mask, flat if count == 1 else flat[(mask.cumsum() - 1) % count])


@implements("put")
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    check_assignable(a)
    if mode != "raise":
        raise unsupported(f"np.put with mode={mode!r}", "Use % or np.clip on the indices")
    a.flat[ind] = v


@implements("put_along_axis")
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    check_assignable(arr)
    if axis is None:
        raise unsupported("np.put_along_axis with axis=None", "Use np.put")
    (axis,) = views.axes_of(arr.node, axis)
    if np.ndim(indices) != arr.ndim:
        message = f"Indices of shape {np.shape(indices)} need as many axes as shape {arr.shape}."
        raise ShapeError(at_user_line(message))
    own = np.indices(arr.shape, sparse=True)
    arr[(*own[:axis], indices, *own[axis + 1 :])] = values


class _Flat(Symbolic):
    """`x.flat`, as in `x.flat[:: n + 1] += 1`."""

    def __init__(self, array: SymbolicArray) -> None:
        self.recording, self._array = array.recording, array[...]

    def description(self) -> str:
        return "The .flat of a tensor"

    def source(self) -> Node:
        return views.reshape(self._array.node, -1)

    def __len__(self) -> int:
        return int(self._array.size)

    def __getitem__(self, key: Any) -> Any:
        return self._array.flatten()[key].copy()

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise self.recording.refuse(unsupported(".flat as a whole array", "Use .ravel()"))

    def _set(self, key: Any, value: Any) -> None:
        a, key = self._array, settled(self.recording, slice(None) if key is ... else key)
        check_assignable(a)
        if isinstance(key, Symbolic):
            if overlap(value, a):
                raise _rereading()
            flat = a.flatten()
            flat[key] = value
            a[...] = flat.reshape(a.shape)
            return
        places = np.arange(*key.indices(a.size)) if type(key) is slice else np.arange(a.size)[key]
        _deal(a[None], np.unravel_index(places.ravel(), (1, *a.shape)), value)

    __setitem__ = method("__setitem__", _set)


METHODS["flat"] = _Flat

"""Functions that take an array apart and put it together again, by joins, views and gathers."""

import math
from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, ShapeError, at_user_line
from clfuse.graph import views
from clfuse.graph.numpy_api.common import cast, implements, leaves, tensors
from clfuse.graph.stand_in import Symbolic, known, unsupported


def _lines(arr: Any, axis: Any) -> tuple[Any, int]:
    return (arr.reshape(-1), 0) if axis is None else (arr, *views.axes_of(arr.node, axis))  # type: ignore[return-value]


def _constant(where: Any) -> Any:
    """Places decide the result's shape or order, so a tensor must have a value."""
    if any(isinstance(x, Symbolic) and known(x) is None for x in leaves(where)):
        what = "np.insert or np.delete at places that depend on the values"
        raise unsupported(what, "Pass the place as an int, or use a mask with np.where")
    return known(where) if isinstance(where, Symbolic) else where


@implements("delete")
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    arr, axis = _lines(tensors(arr, symbolic=[obj])[0], axis)
    return np.take(arr, np.delete(np.arange(arr.shape[axis]), _constant(obj)), axis)


@implements("insert")
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    arr, new = tensors(arr, values, symbolic=[obj])
    (arr, axis), obj = _lines(arr, axis), _constant(obj)
    size = arr.shape[axis]
    places = np.arange(*obj.indices(size)) if isinstance(obj, slice) else np.asarray(obj)
    places = np.flatnonzero(places) if places.dtype == bool else places
    new = cast(new, arr.dtype)[(None,) * (arr.ndim - new.ndim)]
    new = new if places.ndim else np.moveaxis(new, 0, axis)
    count = new.shape[axis] if places.size == 1 else places.size
    new = np.broadcast_to(new, (*arr.shape[:axis], count, *arr.shape[axis + 1 :]))
    order = np.insert(np.arange(size), obj, size + np.arange(count))
    return np.take(np.concatenate([arr, new], axis), order, axis)


@implements("block")
def block(arrays: Any) -> Any:
    def depth_of(part: Any) -> int:
        if type(part) is tuple:
            raise DTypeError(at_user_line("np.block takes nested lists, and not tuples."))
        depths = {depth_of(each) + 1 for each in part} if type(part) is list else {0}
        if len(depths) != 1:
            message = "The lists in np.block must be nested equally deep, and none may be empty."
            raise ShapeError(at_user_line(message))
        return depths.pop()

    def joined(part: Any, depth: int) -> Any:
        if depth:
            return np.concatenate([joined(each, depth - 1) for each in part], -depth)
        part = next(parts)
        return part[(*[None] * (rank - part.ndim), ...)]

    depth, given = depth_of(arrays), tensors(*leaves(arrays))
    rank, parts = max(depth, *(x.ndim for x in given)), iter(given)
    return np.copy(joined(arrays, depth))


@implements("resize")
def resize(a: Any, new_shape: Any) -> Any:
    a, shape = tensors(a, symbolic=[new_shape])[0], np.empty(new_shape, np.dtype([])).shape
    if not a.size:
        return np.zeros_like(a, shape=shape)
    size = math.prod(shape)
    return np.tile(a.reshape(-1), -(-size // a.size))[:size].reshape(shape)


@implements("rollaxis")
def rollaxis(a: Any, axis: Any, start: Any = 0) -> Any:
    return a.transpose(np.rollaxis(np.empty(range(a.ndim)), axis, start).shape)


def _shifting(name: str, sign: int) -> None:
    @implements(name)
    def function(x: Any, axes: Any = None) -> Any:
        axes = tuple(range(x.ndim)) if axes is None else views.axes_of(x.node, axes)
        return np.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)


_shifting("fft.fftshift", 1)
_shifting("fft.ifftshift", -1)


@implements("diagflat")
def diagflat(v: Any, k: Any = 0) -> Any:
    return np.diag(np.reshape(v, -1), k)

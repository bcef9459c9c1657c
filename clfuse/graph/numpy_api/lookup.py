"""Functions that look values up in a sorted table, or turn one kind of index into another."""

import functools
import math
from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, OptionError, ShapeError, at_user_line
from clfuse.graph.numpy_api.common import cast, implements, tensors
from clfuse.graph.stand_in import FUNCTIONS


def _sorts_before(a: Any, b: Any) -> Any:
    """NaN comes last."""
    return (a < b) | np.isnan(b) & ~np.isnan(a) if a.dtype.kind == "f" else a < b


@implements("searchsorted")
def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    """A binary search, which finds one bit of the answer at each step."""
    a, v = tensors(a, v)
    if a.ndim != 1:
        raise ShapeError(at_user_line(f"A sorted table has one axis, not shape {a.shape}."))
    if side not in ("left", "right"):
        raise OptionError(at_user_line(f"side must be 'left' or 'right', not {side!r}."))
    dtype, size = np.result_type(a.dtype, v.dtype), len(a)
    a, v, found = cast(a, dtype), cast(v, dtype), np.zeros_like(v, np.intp)
    for bit in reversed(range(size.bit_length())):
        further = found + 2**bit
        entry = np.take(a, further - 1, mode="clip")
        is_passed = _sorts_before(entry, v) if side == "left" else ~_sorts_before(v, entry)
        found = np.where(is_passed & (further <= size), further, found)
    return found if found.ndim else found[()]


@implements("interp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = (cast(each, np.dtype(float)) for each in tensors(x, xp, fp, symbolic=[left, right]))
    if xp.ndim != 1 or xp.shape != fp.shape or not len(xp):
        message = f"xp and fp must be vectors of one length, not {xp.shape} and {fp.shape}."
        raise ShapeError(at_user_line(message))
    after = searchsorted(xp, x, "right")
    x0, x1, y0, y1 = (np.take(t, i, mode="clip") for t in (xp, fp) for i in (after - 1, after))
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    # Beside an infinity NumPy tries from the other end, and then takes a level line as it is.
    y = np.where(np.isnan(y), slope * (x - x1) + y1, y)
    y = np.where((x == x0) | np.isnan(y) & (y0 == y1), y0, y)
    y = np.where(x < xp[0], fp[0] if left is None else left, y)
    y = np.where(x > xp[-1], fp[-1] if right is None else right, y)
    y = np.where(np.isnan(x), x, y) if len(xp) > 1 else y
    return y if y.ndim else y[()]


def _within(size: int, where: str, indices: Any) -> None:
    if (wrong := indices[(indices < 0) | (indices >= size)]).size:
        raise ShapeError(f"index {wrong[0]} is out of bounds for array with size {size}" + where)


@implements("unravel_index")
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[Any, ...]:
    (indices,), sizes = tensors(indices, symbolic=[shape]), np.empty(shape, np.dtype([])).shape
    if indices.dtype.kind == "f":
        raise DTypeError(at_user_line(f"Indices must be integers, not {indices.dtype}."))
    if order not in ("C", "F"):
        raise OptionError(at_user_line(f"order must be 'C' or 'F', not {order!r}."))
    indices = cast(indices, np.dtype(np.intp))
    judge = functools.partial(_within, math.prod(sizes), at_user_line(""))
    indices.recording.require(indices.node, judge)
    faster = (sizes[n + 1 :] if order == "C" else sizes[:n] for n in range(len(sizes)))
    return tuple(indices // math.prod(s) % size for s, size in zip(faster, sizes, strict=True))


def _of_form(function: Any) -> None:
    """It goes by the shapes and dtypes alone."""

    def blank(x: Any) -> Any:
        is_tensor = isinstance(x, np.ndarray | np.generic)
        return np.broadcast_to(x.dtype.type(0), x.shape) if is_tensor else getattr(x, "example", x)

    FUNCTIONS[function] = lambda *args, **options: function(*map(blank, args), **options)


for _function in (np.result_type, np.diag_indices_from, np.tril_indices_from, np.triu_indices_from):
    _of_form(_function)

"""Products of any rank, each as matmul or as a sum of elementwise products."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from clfuse.core.errors import ShapeError, at_user_line, one_of
from clfuse.graph import views
from clfuse.graph.numpy_api.common import cast, implements, into, into_same_shape, same, tensors
from clfuse.graph.numpy_api.reductions import fold
from clfuse.graph.stand_in import unsupported
from clfuse.graph.symbolic import SymbolicArray, is_contiguous

_FEW_TAPS = 16  # A filter of no more is a sum of shifted copies, in the kernel that uses it.


def _needs(is_met: bool, name: str, what: str, *operands: SymbolicArray) -> None:
    if not is_met:
        shapes = " and ".join(str(x.shape) for x in operands)
        raise ShapeError(at_user_line(f"{name} takes {what}, but got {shapes}."))


def sum_of_products(a: Any, b: Any, axis: Any) -> Any:
    """As in matmul, the products of float16 are not rounded."""
    dtype = np.result_type(a.dtype, b.dtype)
    wide = np.float32 if dtype == np.float16 else dtype
    return cast(fold("sum", cast(a, wide) * cast(b, wide), axis, wide), dtype)


def contract(a: Any, b: Any, batch: int, depth: int) -> Any:
    """The axes of `a` are the batch, its own, then the summed; of `b` its own come last."""
    outer, summed = a.node.shape[:batch], a.node.shape[a.ndim - depth :]
    rows, columns = a.node.shape[batch : a.ndim - depth], b.node.shape[batch + depth :]
    terms = math.prod(summed)
    left = (*outer, math.prod(rows), terms) if rows or outer else (terms,)
    right = (*outer, terms, math.prod(columns)) if columns or outer else (terms,)
    return same((a.reshape(left) @ b.reshape(right)).reshape(outer + rows + columns))


def _tensordot(name: str, a: Any, b: Any, of_a: Sequence[int], of_b: Sequence[int]) -> Any:
    fits = [a.node.shape[n] for n in of_a] == [b.node.shape[n] for n in of_b]
    _needs(fits, name, f"the same sizes on axes {tuple(of_a)} and {tuple(of_b)}", a, b)
    a = a.transpose([*(n for n in range(a.ndim) if n not in of_a), *of_a])
    b = b.transpose([*of_b, *(n for n in range(b.ndim) if n not in of_b)])
    return contract(a, b, 0, len(of_a))


@implements("tensordot", "linalg.tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = tensors(a, b)
    of_a, of_b = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    of_a, of_b = views.axes_of(a.node, of_a), views.axes_of(b.node, of_b)
    result = _tensordot("tensordot", a, b, of_a, of_b) if of_a or of_b else np.multiply.outer(a, b)
    return np.copy(result) if not result.ndim else result


@implements("dot")
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = tensors(a, b, symbolic=(out,))
    if not a.ndim or not b.ndim:
        return into_same_shape(out, a * b)
    result = a @ b if b.ndim <= 2 else _tensordot("dot", a, b, [a.ndim - 1], [b.ndim - 2])
    if isinstance(out, SymbolicArray):
        has_gaps = out.memory.order is not None and not is_contiguous(out)
        if has_gaps or out.dtype != result.dtype:
            message = f"The out= of np.dot must be a row-major {result.dtype} array with no gaps."
            raise ShapeError(at_user_line(message))
    return into_same_shape(out, result)


@implements("inner")
def inner(a: Any, b: Any) -> Any:
    a, b = tensors(a, b)
    return dot(a, np.swapaxes(b, -1, -2) if a.ndim and b.ndim > 1 else b)


@implements("vdot")
def vdot(a: Any, b: Any) -> Any:
    a, b = tensors(a, b)
    if a.node.shape == b.node.shape:
        return sum_of_products(a, b, None)
    return a.reshape(-1) @ b.reshape(-1)


@implements("vecdot", "linalg.vecdot")
def vecdot(x1: Any, x2: Any, *, axis: int = -1, out: Sequence[Any] = (None,)) -> Any:
    a, b = (np.moveaxis(x, axis, -1) for x in tensors(x1, x2, symbolic=out))
    _needs(a.node.shape[-1] == b.node.shape[-1], "vecdot", "vectors of one length", a, b)
    return into(out[0], sum_of_products(a, b, -1))


@implements("matvec")
def matvec(a: Any, x: Any, out: Sequence[Any] = (None,)) -> Any:
    a, x = tensors(a, x, symbolic=out)
    _needs(a.ndim > 1 and x.ndim > 0, "matvec", "matrices and vectors", a, x)
    return into(out[0], a @ x if x.ndim == 1 else same((a @ x[..., None])[..., 0]))


@implements("vecmat")
def vecmat(x: Any, a: Any, out: Sequence[Any] = (None,)) -> Any:
    x, a = tensors(x, a, symbolic=out)
    _needs(a.ndim > 1 and x.ndim > 0, "vecmat", "vectors and matrices", x, a)
    return into(out[0], x @ a if a.ndim == 2 else same((x[..., None, :] @ a)[..., 0, :]))


@implements("outer")
def outer(a: Any, b: Any, out: Any = None) -> Any:
    a, b = tensors(a, b, symbolic=(out,))
    return into(out, a.reshape(-1)[:, None] * b.reshape(-1))


@implements("kron")
def kron(a: Any, b: Any) -> Any:
    a, b = tensors(a, b)
    rank = max(a.ndim, b.ndim)
    a, b = (x[(None,) * (rank - x.ndim)] for x in (a, b))
    blocks = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return same(blocks.reshape(tuple(map(operator.mul, a.node.shape, b.node.shape))))


@implements("cross")
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None
) -> Any:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = tensors(a, b)
    a, b = np.moveaxis(a, axisa, -1), np.moveaxis(b, axisb, -1)
    lengths = (a.node.shape[-1], b.node.shape[-1])
    if 2 in lengths:
        raise unsupported("np.cross of 2-D vectors, which NumPy has deprecated", "Write it out")
    _needs(lengths == (3, 3), "cross", "vectors of length 3", a, b)
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return np.moveaxis(np.stack(parts, -1), -1, axisc) if parts[0].ndim else np.stack(parts)


@implements("trace")
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    return fold("sum", np.diagonal(a, offset, axis1, axis2), -1, dtype, out)


def _filtered(x: Any, taps: Any, mode: Any, is_mirrored: bool = False) -> Any:
    """The correlation of `x` with fewer taps. In "same" mode, one end may get one zero more."""
    count, dtype = taps.shape[0], np.result_type(x.dtype, taps.dtype)
    halves = (count // 2, (count - 1) // 2)[:: -1 if is_mirrored else 1]
    widths = {"valid": (0, 0), "same": halves, "full": (count - 1, count - 1)}
    border = widths[one_of("mode", mode, widths)]
    wide = np.float32 if dtype == np.float16 else dtype
    x, taps = cast(x, wide), cast(taps, wide)
    padded, length = np.pad(x, border), x.shape[0] + sum(border) - count + 1
    if count > _FEW_TAPS:
        return cast(np.lib.stride_tricks.sliding_window_view(padded, count) @ taps, dtype)
    terms = (padded[n : n + length] * taps[n] for n in range(count))
    return cast(functools.reduce(operator.add, terms), dtype)


def _signals(name: str, a: Any, v: Any) -> list[Any]:
    a, v = (np.atleast_1d(x) for x in tensors(a, v))
    _needs(a.ndim == v.ndim == 1 and a.size > 0 < v.size, name, "two vectors with cells", a, v)
    return [a, v]


@implements("correlate")
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = _signals("correlate", a, v)
    if a.size >= v.size:
        return _filtered(a, v, mode)
    return _filtered(v[::-1], a[::-1], mode, is_mirrored=True)


@implements("convolve")
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = sorted(_signals("convolve", a, v), key=len, reverse=True)
    return _filtered(a, v[::-1], mode)

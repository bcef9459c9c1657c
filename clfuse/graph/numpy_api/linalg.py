"""The functions of np.linalg that need no factorisation."""

import functools
import operator
from typing import Any

import numpy as np

from clfuse.core.errors import OptionError, ShapeError, at_user_line
from clfuse.graph import roots, views
from clfuse.graph.numpy_api.common import cast, implements, into_same_shape, same, tensors
from clfuse.graph.numpy_api.einsum import einsum
from clfuse.graph.numpy_api.reductions import fold
from clfuse.graph.stand_in import unsupported
from clfuse.graph.symbolic import SymbolicArray, tensor


def _floats(x: Any) -> SymbolicArray:
    (x,) = tensors(x)
    return cast(x, x.dtype if x.dtype.kind == "f" else np.float64)


def _largest(sizes: Any, axis: Any, keepdims: bool) -> Any:
    return fold("max", sizes, axis, keepdims=keepdims, initial=0 if 0 in sizes.node.shape else None)


@implements("linalg.vector_norm")
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x, total = _floats(x), functools.partial(fold, "sum", axis=axis, keepdims=keepdims)
    if isinstance(ord, str):
        raise OptionError(at_user_line(f"ord={ord!r} is no norm of a vector."))
    if ord is None or ord == 2:
        return np.sqrt(total(np.square(x)))
    if ord == np.inf:
        return _largest(abs(x), axis, keepdims)
    if ord == -np.inf:
        return fold("min", abs(x), axis, keepdims=keepdims)
    if ord in (0, 1):
        return total(abs(x) if ord else cast(x != 0, x.dtype))
    return total(abs(x) ** float(ord)) ** np.reciprocal(ord, dtype=x.dtype)


def _matrix_norm(x: Any, ord: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if ord in (2, -2, "nuc"):
        raise unsupported(f"a matrix's norm with ord={ord!r}: it needs the singular values")
    if ord not in (1, -1, np.inf, -np.inf):
        raise OptionError(at_user_line(f"ord={ord!r} is no norm of a matrix."))
    summed, compared = axes if abs(ord) == 1 else axes[::-1]
    sums = fold("sum", abs(x), summed, keepdims=True)
    result = _largest(sums, compared, True) if ord > 0 else sums.min(compared, keepdims=True)
    return result if keepdims else tensor(lambda node: views.squeeze(node, axes), result)


@implements("linalg.matrix_norm")
def matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@implements("linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = _floats(x)
    axes = views.axes_of(x.node, range(x.ndim) if axis is None else axis)
    if len(axes) == 1 or (axis is None and ord is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        message = f"A norm is over one axis or two, but got axis={axis} of shape {x.shape}."
        raise ShapeError(at_user_line(message))
    return _matrix_norm(x, ord, axes, keepdims)


@implements("linalg.matrix_power")
def matrix_power(a: Any, n: int) -> Any:
    if a.ndim < 2 or a.node.shape[-1] != a.node.shape[-2]:
        message = f"matrix_power takes square matrices, but got shape {a.shape}."
        raise np.linalg.LinAlgError(at_user_line(message))
    if (n := operator.index(n)) < 0:
        raise unsupported("a negative power of a matrix: it needs the inverse")
    if n == 0:
        _, identity = tensors(a, np.eye(a.shape[-1], dtype=a.dtype))
        return same(np.broadcast_to(identity, a.shape))
    squares = [a]
    for _ in range(n.bit_length() - 1):
        squares.append(squares[-1] @ squares[-1])
    return functools.reduce(operator.matmul, (x for bit, x in enumerate(squares) if n >> bit & 1))


@implements("linalg.multi_dot")
def multi_dot(arrays: Any, *, out: Any = None) -> Any:
    """einsum finds a cheap order."""
    first, *middle, last = arrays = tensors(*arrays, symbolic=(out,))
    if not middle:
        return np.dot(first, last, out=out)
    axes = [[n, n + 1] for n in range(len(arrays))]
    axes[0], axes[-1] = axes[0][2 - first.ndim :], axes[-1][: last.ndim]
    functools.reduce(roots.matmul_shape, (x.node.shape for x in arrays))
    ends = axes[0][:-1] + axes[-1][1:]
    operands = (part for pair in zip(arrays, axes, strict=True) for part in pair)
    return into_same_shape(out, einsum(*operands, ends))


@implements("linalg.outer")
def outer(x1: Any, x2: Any) -> Any:
    x1, x2 = tensors(x1, x2)
    if (x1.ndim, x2.ndim) != (1, 1):
        message = f"linalg.outer takes two vectors, but got {x1.shape} and {x2.shape}."
        raise ShapeError(at_user_line(message))
    return np.outer(x1, x2)


# The array API's forms, which work on the last axes.
implements("linalg.matmul")(lambda x1, x2: np.matmul(x1, x2))
implements("linalg.matrix_transpose")(lambda x: np.matrix_transpose(x))
implements("linalg.cross")(lambda x1, x2, *, axis=-1: np.cross(x1, x2, axis=axis))
implements("linalg.diagonal")(lambda x, *, offset=0: np.diagonal(x, offset, -2, -1))
implements("linalg.trace")(lambda x, *, offset=0, dtype=None: np.trace(x, offset, -2, -1, dtype))

"""The operators that NumPy lacks. Each works on symbolic tensors and on plain arrays."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clfuse.core.errors import DTypeError, OptionError, ShapeError, at_user_line
from clfuse.core.layout import element_type
from clfuse.graph import attention as attending
from clfuse.graph import roots, views
from clfuse.graph.foreign import values_of
from clfuse.graph.interval import register_type
from clfuse.graph.nodes import Literal, Node, Sliding
from clfuse.graph.operators import OPERATORS, Operator, cast_to
from clfuse.graph.promotion import elementwise, promoted
from clfuse.graph.scalars import Scalar, is_number, typed, weak_kind
from clfuse.graph.stand_in import Symbolic
from clfuse.graph.symbolic import tensor


def _is_symbolic(*operands: Any) -> bool:
    return any(isinstance(operand, Symbolic) for operand in operands)


def _operand(value: Any) -> Any:
    if isinstance(value, Scalar):
        return tensor(lambda node: node, value)
    return value if _is_symbolic(value) else values_of(value, "an operand")


def _apply(entry: Operator, *operands: Any) -> Any:
    if _is_symbolic(*operands):
        return elementwise(entry, *operands)
    arrays = [x if weak_kind(x) else values_of(x, f"an operand of {entry.name}") for x in operands]
    *types, _ = promoted(entry, [weak_kind(x) or x.dtype for x in arrays])
    converted = (
        np.asarray(typed(x, dtype) if weak_kind(x) else x, dtype)
        for x, dtype in zip(arrays, types, strict=True)
    )
    return np.asarray(entry.reference(*converted))[()]


def relu(x: Any) -> Any:
    """max(x, 0)."""
    return _apply(OPERATORS["relu"], x)


def bounded_relu(x: Any, upper: Any, lower: Any = 0) -> Any:
    """min(max(x, lower), upper)."""
    return _apply(OPERATORS["bounded_relu"], x, lower, upper)


def leaky_relu(x: Any, slope: Any = 0.01) -> Any:
    """x where it is positive, and slope × x elsewhere."""
    return _apply(OPERATORS["leaky_relu"], x, slope)


def soft_relu(x: Any) -> Any:
    """log(1 + exp(x)), without overflow."""
    return _apply(OPERATORS["soft_relu"], x)


def elu(x: Any, alpha: Any = 1.0) -> Any:
    """x where it is positive, and alpha × (exp(x) − 1) elsewhere."""
    return _apply(OPERATORS["elu"], x, alpha)


def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(−x))."""
    return _apply(OPERATORS["sigmoid"], x)


def swish(x: Any) -> Any:
    """x × sigmoid(x)."""
    return _apply(OPERATORS["swish"], x)


def hard_swish(x: Any) -> Any:
    """x × clip(x + 3, 0, 6) / 6."""
    return _apply(OPERATORS["hard_swish"], x)


def gelu(x: Any) -> Any:
    """x × (1 + erf(x / √2)) / 2: the exact form, not the one with tanh."""
    return _apply(OPERATORS["gelu"], x)


def erf(x: Any) -> Any:
    """The error function."""
    return _apply(OPERATORS["erf"], x)


def cast(x: Any, dtype: DTypeLike, saturate: bool = False) -> Any:
    """`x.astype(dtype)`. With `saturate`, values are clamped to an integer dtype; NaN gives 0."""
    dtype = element_type(dtype)
    if saturate and dtype.kind not in "iu":
        message = (
            f"A saturating cast needs an integer dtype, but got {dtype}. Use np.clip for floats."
        )
        raise DTypeError(at_user_line(message))
    return _apply(cast_to(dtype, bool(saturate)), x)


def _is_literally(number: Any, value: int) -> bool:
    return not _is_symbolic(number) and np.ndim(number) == 0 and bool(number == value)


def gemm(a: Any, b: Any, c: Any = None, *, alpha: Any = 1, beta: Any = 1) -> Any:
    """alpha × (a @ b) + beta × c. With beta = 0, `c` has no effect, even if it holds NaN."""
    a, b = _operand(a), _operand(b)
    roots.matmul_shape(a.shape, b.shape)
    result = a @ b
    if not _is_literally(alpha, 1):
        result = alpha * result
    if c is None or _is_literally(beta, 0):
        return result
    c = c if weak_kind(c) else _operand(c)
    if isinstance(beta, Scalar) and not weak_kind(c):
        c = np.where(beta == 0, False, c)
    return result + (c if _is_literally(beta, 1) else beta * c)


def _shifted(x: Any, axis: Any) -> Any:
    x = _operand(x)
    if axis is not None and x.ndim:
        views.axes_of(x, axis)
    if x.dtype.kind != "f":
        x = x.astype(np.result_type(x.dtype, np.float16))
    return x - np.max(x, axis=axis, keepdims=True)


def softmax(x: Any, axis: Any = -1) -> Any:
    """exp(x) / sum(exp(x)) along `axis`, without overflow."""
    weights = np.exp(_shifted(x, axis))
    return weights / np.sum(weights, axis=axis, keepdims=True)


def log_softmax(x: Any, axis: Any = -1) -> Any:
    """log(softmax(x)), without underflow."""
    shifted = _shifted(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


def attention(q: Any, k: Any, v: Any, *, causal: bool = False, scale: Any = None) -> Any:
    """softmax(q @ k.mT × scale) @ v, as one kernel that stores no scores.

    The last two axes are (length, width), and the others broadcast. `scale` defaults to 1 / √width.
    With `causal`, query i sees the keys 0 to i, and no later key or value has any effect on it.
    """
    q, k, v, causal = _operand(q), _operand(k), _operand(v), attending.check_causal(causal)
    attending.result_shape(q.shape, k.shape, v.shape)
    dtype = register_type(attending.result_type(q.dtype, k.dtype, v.dtype))
    if scale is None:
        scale = q.shape[-1] ** -0.5
    elif not is_number(scale):
        message = f"scale is {scale!r:.60}, but must be a real number."
        raise OptionError(at_user_line(f"{message} Multiply q by an array of scales."))
    if not _is_symbolic(q, k, v, scale):
        return attending.reference(q, k, v, typed(scale, dtype), causal)
    if isinstance(scale, Scalar):
        factor = scale.node(dtype, (int, float))
    else:
        factor = Literal("scale", (), dtype, (), typed(scale, dtype), may_hold_size=True)

    def build(q: Node, k: Node, v: Node, *_: Node) -> Node:
        return attending.node(q, k, v, factor, causal)

    return tensor(build, q, k, v, *[scale] * isinstance(scale, Scalar))


def _window(name: str, how: Sliding, *operands: Any) -> Any:
    if _is_symbolic(*operands):
        return tensor(lambda *nodes: roots.window(name, how, *nodes), *operands)
    return roots.window_reference(name, how, *map(_operand, operands))


def _convolve(name: str, x: Any, w: Any, *sliding: Any) -> Any:
    shape = np.shape(w)
    if len(shape) != 4 or 0 in shape[:2]:
        last = "out" if name == "conv2d" else "multiplier"
        raise ShapeError(
            at_user_line(f"{name} takes weights as (kh, kw, in, {last}), but got {shape}.")
        )
    return _window(name, roots.sliding(shape[:2], *sliding), x, w)


def conv2d(x: Any, w: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1) -> Any:
    """Cross-correlate NHWC images with weights of shape (kh, kw, in, out), padding with zeros."""
    return _convolve("conv2d", x, w, stride, padding, dilation)


def depthwise_conv2d(x: Any, w: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1) -> Any:
    """Filter each channel on its own, with weights of shape (kh, kw, in, multiplier)."""
    return _convolve("depthwise_conv2d", x, w, stride, padding, dilation)


def max_pool2d(x: Any, size: Any, stride: Any = None, padding: Any = 0) -> Any:
    """The largest value in each window of NHWC images. `stride` defaults to `size`."""
    return _window(
        "max_pool2d", roots.sliding(size, size if stride is None else stride, padding), x
    )


def avg_pool2d(x: Any, size: Any, stride: Any = None, padding: Any = 0) -> Any:
    """The mean of each window, not counting its padding. `stride` defaults to `size`."""
    return _window(
        "avg_pool2d", roots.sliding(size, size if stride is None else stride, padding), x
    )

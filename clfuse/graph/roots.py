"""The operators that start a kernel: products, reductions and windows, with their references."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from clfuse.core.errors import OptionError, ShapeError, at_user_line, whole_number, whole_pair
from clfuse.core.layout import Array, DType
from clfuse.graph import attention, folds, views
from clfuse.graph.interval import limits
from clfuse.graph.nodes import Attention, Matmul, Node, Reduce, Scan, Shape, Sliding, Window


def matmul_shape(a: Shape, b: Shape) -> Shape:
    problem = f"Cannot multiply {a} @ {b}: "
    if not a or not b:
        raise ShapeError(
            at_user_line(problem + "each needs at least one axis. Use * for a scalar.")
        )
    inner = b[-2:][0]
    if a[-1] != inner:
        message = f"the first has {a[-1]} columns and the second {inner} rows; they must match."
        raise ShapeError(at_user_line(problem + message))
    try:
        batch = np.broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        message = f"the batch axes {a[:-2]} and {b[:-2]} must match or be 1."
        raise ShapeError(at_user_line(problem + message)) from None
    return batch + a[-2:-1] + b[1:][-1:]


def matmul(a: Node, b: Node) -> Node:
    shape = matmul_shape(a.shape, b.shape)
    return Matmul("matmul", shape, np.result_type(a.dtype, b.dtype), (a, b))


def reduce(name: str, node: Node, axis: Any, keepdims: bool) -> Node:
    """One of the `folds`, or of their searches."""
    is_all = axis is None or (not node.shape and axis in (0, -1))  # NumPy lets a 0-d array pass.
    axes = tuple(range(len(node.shape)) if is_all else sorted(views.axes_of(node, axis)))
    if folds.UFUNCS[folds.fold_of(name)].identity is None and any(node.shape[n] == 0 for n in axes):
        message = f"The {name} of no elements is undefined: shape {node.shape}, axis={axis}."
        raise ShapeError(at_user_line(message))
    dtype = folds.result_type(name, node.dtype)
    kept = [
        1 if n in axes else size for n, size in enumerate(node.shape) if keepdims or n not in axes
    ]
    return Reduce(name, tuple(kept), dtype, (views.in_memory(node),), axes, bool(keepdims))


def scan(name: str, node: Node, axis: Any) -> Node:
    """The running total of one of the `folds`, in the node's own dtype."""
    (own,) = views.axes_of(node, [axis])
    if node.dtype == bool:
        name = {"sum": "any", "prod": "all"}.get(name, name)
    return Scan(f"cum{name}", node.shape, node.dtype, (node,), own)


def _pair(name: str, value: Any) -> tuple[int, int]:
    return whole_pair(name, value, 1) if np.iterable(value) else (whole_number(name, value, 1),) * 2


def sliding(size: Any, stride: Any, padding: Any, dilation: Any = 1) -> Sliding:
    try:
        sides = padding if np.iterable(padding) else (padding, padding)
        top, left = (
            whole_pair("", side if np.iterable(side) else (side, side), 0) for side in sides
        )
    except ValueError:
        raise OptionError(
            f"padding is {padding!r}, but must be a whole number of at least 0, or "
            "((top, bottom), (left, right))."
        ) from None
    return Sliding(
        _pair("size", size), _pair("stride", stride), (top, left), _pair("dilation", dilation)
    )


def window_result(name: str, how: Sliding, *operands: Node | Array) -> tuple[Shape, DType]:
    """The shape and dtype of a convolution or pooling, if its operands fit."""
    x, *weights = operands
    if len(x.shape) != 4:
        message = f"{name} takes images as (batch, height, width, channels), but got {x.shape}."
        raise ShapeError(at_user_line(message + " For one image, pass x[None]."))
    channels = x.shape[3]
    if weights:
        shape = weights[0].shape
        if shape[2] != channels:
            message = f"The images have {channels} channels, but weights {shape} expect {shape[2]}."
            raise ShapeError(at_user_line(message))
        channels = shape[3] * (1 if name == "conv2d" else channels)
    elif any(max(sides) >= size for sides, size in zip(how.padding, how.size, strict=True)):
        message = f"padding {how.padding} must be under the window's size {how.size} on every side."
        raise OptionError(at_user_line(message))
    extent = []
    for axis in range(2):
        room = (
            x.shape[1 + axis] + sum(how.padding[axis]) - (how.size[axis] - 1) * how.dilation[axis]
        )
        if room < 1 or not x.shape[1 + axis]:
            message = f"A {how.size} window does not fit in images of shape {x.shape}. Add padding."
            raise ShapeError(at_user_line(message))
        extent.append((room - 1) // how.stride[axis] + 1)
    dtype = np.result_type(*(operand.dtype for operand in operands))
    if name == "avg_pool2d" and dtype.kind != "f":
        dtype = np.dtype(np.float64)
    return (x.shape[0], *extent, channels), dtype


def window(name: str, how: Sliding, *operands: Node) -> Node:
    return Window(name, *window_result(name, how, *operands), operands, how)


def _taps(x: Array, how: Sliding, shape: Shape, fill: Any = 0) -> Iterator[Array]:
    """For each place in the window, what every output cell sees there."""
    padded = np.pad(x, ((0, 0), *how.padding, (0, 0)), constant_values=x.dtype.type(fill))
    for y, z in np.ndindex(how.size):
        seen = padded[:, y * how.dilation[0] :: how.stride[0], z * how.dilation[1] :: how.stride[1]]
        yield seen[:, : shape[1], : shape[2]]


def window_reference(name: str, how: Sliding, x: Array, *weights: Array) -> Array:
    shape, dtype = window_result(name, how, x, *weights)
    if name == "max_pool2d":
        lowest, _ = limits(dtype)
        total = np.full(shape, lowest, dtype)
        for tap in _taps(x, how, shape, lowest):
            np.maximum(total, tap, out=total)
        return total
    wide = np.dtype(np.float32) if dtype == np.float16 else dtype
    total, taps = np.zeros(shape, wide), _taps(x.astype(wide), how, shape)
    if name == "avg_pool2d":
        counts = sum(_taps(np.ones((1, *x.shape[1:3], 1), wide), how, shape))
        return np.asarray(sum(taps, total) / counts).astype(dtype)
    for tap, place in zip(taps, np.ndindex(how.size), strict=True):
        weight = weights[0][place].astype(wide)
        total += tap @ weight if name == "conv2d" else (tap[..., None] * weight).reshape(shape)
    return total.astype(dtype)


def reference(node: Node, *operands: Array) -> Array:
    """What NumPy gives for a root."""
    if isinstance(node, Attention):
        q, k, v, scale = operands
        return attention.reference(q, k, v, scale, node.causal)
    if isinstance(node, Window):
        return window_reference(node.name, node.sliding, *operands)
    if isinstance(node, Reduce):
        if node.name == "mean" and not terms(node):
            return np.full(node.shape, np.nan, np.result_type(operands[0], node.dtype))
        if node.name in folds.SEARCHES:
            axis = node.axes[0] if len(node.axes) == 1 else None
            return np.asarray(getattr(np, node.name)(*operands, axis, keepdims=node.keepdims))
        fold: Any = np.mean if node.name == "mean" else folds.UFUNCS[node.name].reduce
        return np.asarray(fold(*operands, axis=node.axes, keepdims=node.keepdims))
    if isinstance(node, Scan):
        return folds.UFUNCS[folds.fold_of(node.name)].accumulate(operands[0], node.axis, node.dtype)
    return np.asarray(np.matmul(*operands))


def folded_axes(node: Node) -> tuple[int, ...] | None:
    """The axes of its operand along which a reduction or a running total goes, if it is one."""
    if isinstance(node, Scan):
        return (node.axis,)
    return node.axes if isinstance(node, Reduce) else None


def terms(node: Node) -> int:
    """How many values a root combines into each of its cells."""
    shape = node.inputs[0].shape
    if isinstance(node, Scan):  # It takes one more into the cell before.
        return 1
    if isinstance(node, Attention):
        return node.inputs[1].shape[-2]
    if isinstance(node, Window):
        return math.prod(node.sliding.size) * (shape[3] if node.name == "conv2d" else 1)
    return math.prod(shape[axis] for axis in node.axes) if isinstance(node, Reduce) else shape[-1]


def flops(node: Node) -> int:
    if isinstance(node, Attention):
        return attention.flops(node)
    return math.prod(node.shape) * terms(node) * len(node.inputs)

"""Reshapes, transposes and slices: views where strides allow, and else a copy and its view."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from clfuse.core.errors import IndexingError, ShapeError, UnsupportedError, at_user_line
from clfuse.core.layout import Array, Layout
from clfuse.graph import moves
from clfuse.graph.nodes import (
    Elementwise,
    HostValue,
    Literal,
    Node,
    View,
    base_of,
    memory_layout,
)
from clfuse.graph.operators import OPERATORS
from clfuse.graph.parts import runs_in


def copy(node: Node, shape: tuple[int, ...] | None = None) -> Node:
    """The same values, broadcast to `shape` if there is one."""
    shape = node.shape if shape is None else shape
    return Elementwise("copy", shape, node.dtype, (node,), OPERATORS["copy"], (node.dtype,))


def in_memory(node: Node) -> Node:
    """A node that can have a buffer, which a bare number cannot."""
    return copy(node) if isinstance(node, Literal | HostValue) else node


def _view(
    name: str,
    node: Node,
    arrange: Callable[[Layout], Layout | None],
    apply: Callable[[Array], Array],
    sources: Sequence[int | None],
) -> Node:
    node = in_memory(node)
    if moves.takes_no_memory(node):
        own = arrange(memory_layout(node))
        if own and own != memory_layout(node) and (found := moves.arranged(node, own)):
            return found
    if (layout := arrange(memory_layout(node))) is None:
        node = copy(node)
        layout = arrange(memory_layout(node))
    assert layout is not None
    if layout == memory_layout(node):
        return node
    base = base_of(node)
    return View(name, layout.shape, node.dtype, (node,), base, layout, apply, tuple(sources))


def _cells_at(layout: Layout) -> Callable[[Array], Array]:
    return lambda x: runs_in(np.ascontiguousarray(x), layout).reshape(layout.shape)


def laid_out(base: Node, layout: Layout) -> View:
    """The cells at `layout` in a dense node's buffer."""
    shape, apply = layout.shape, _cells_at(layout)
    return View("slice", shape, base.dtype, (base,), base, layout, apply, (None,) * len(shape))


def at(node: Node, layout: Layout) -> Node:
    """The cells that a dense copy of the node would have at `layout`."""
    sources = [None] * len(layout.shape)
    return _view(
        "slice", node, lambda m: layout if m.is_dense else None, _cells_at(layout), sources
    )


def _shape_after(name: str, node: Node, apply: Callable[[Array], Array]) -> tuple[int, ...]:
    """Let NumPy judge the request, on an array that takes no memory."""
    try:
        return np.shape(apply(np.empty(node.shape, np.dtype([]))))
    except (ValueError, IndexError, TypeError) as error:
        kind = IndexingError if isinstance(error, IndexError) else ShapeError
        raise kind(at_user_line(f"Cannot {name} a tensor of shape {node.shape}: {error}")) from None


def axes_of(node: Node, axis: Any, rank: int | None = None) -> tuple[int, ...]:
    rank = len(node.shape) if rank is None else rank
    try:
        return tuple(normalize_axis_tuple(axis, rank))
    except (ValueError, TypeError) as error:
        message = f"axis={axis!r} does not fit a tensor of shape {node.shape}: {error}"
        raise ShapeError(at_user_line(message)) from None


def reshape(node: Node, shape: Any) -> Node:
    new = _shape_after("reshape", node, lambda x: x.reshape(shape))
    if new == node.shape:
        return node
    return _view(
        "reshape", node, lambda m: m.reshaped(new), lambda x: x.reshape(new), [None] * len(new)
    )


def transpose(node: Node, axes: Any = None) -> Node:
    _shape_after("transpose", node, lambda x: x.transpose(axes))
    order = range(len(node.shape))[::-1] if axes is None else axes_of(node, axes)
    return _view("transpose", node, lambda m: m.picked(order), lambda x: x.transpose(order), order)


def broadcast(node: Node, shape: Any) -> Node:
    new = _shape_after("broadcast", node, lambda x: np.broadcast_to(x, shape))
    sources = [None] * len(new)
    return _view(
        "broadcast", node, lambda m: m.broadcast(new), lambda x: np.broadcast_to(x, new), sources
    )


def _basic(part: Any) -> Any:
    if part is None or part is ... or isinstance(part, slice):
        return part
    if isinstance(part, int | np.integer) and not isinstance(part, bool):
        return operator.index(part)
    raise UnsupportedError(
        at_user_line(
            f"A tensor can be indexed by ints, slices, None and ..., but not by {part!r}. For a "
            "mask use np.where; gather by an index array in NumPy, before or after the call."
        )
    )


def index(node: Node, key: Any) -> Node:
    parts = [_basic(part) for part in (key if isinstance(key, tuple) else (key,))]
    _shape_after("index", node, lambda x: x[tuple(parts)])
    named = sum(part is not None and part is not ... for part in parts)
    place = parts.index(...) if ... in parts else len(parts)
    parts[place : place + 1] = [slice(None)] * (len(node.shape) - named)
    axes = iter(range(len(node.shape)))
    sources: list[int | None] = []
    for part in parts:
        axis = None if part is None else next(axes)
        if not isinstance(part, int):
            sources.append(axis if part and part.start is part.stop is part.step is None else None)
    return _view("slice", node, lambda m: m.indexed(parts), lambda x: x[(*parts, ...)], sources)


def expand_dims(node: Node, axis: Any) -> Node:
    rank = len(node.shape) + np.size(axis)
    added = axes_of(node, axis, rank)
    return index(node, tuple(None if n in added else slice(None) for n in range(rank)))


def squeeze(node: Node, axis: Any = None) -> Node:
    _shape_after("squeeze", node, lambda x: x.squeeze(axis))
    ones = [n for n, size in enumerate(node.shape) if size == 1]
    gone = ones if axis is None else axes_of(node, axis)
    return index(node, tuple(0 if n in gone else slice(None) for n in range(len(node.shape))))


def swapaxes(node: Node, axis1: int, axis2: int) -> Node:
    order = list(range(len(node.shape)))
    (first,), (second,) = axes_of(node, axis1), axes_of(node, axis2)
    order[first], order[second] = second, first
    return transpose(node, order)


def moveaxis(node: Node, source: Any, destination: Any) -> Node:
    _shape_after("move the axes of", node, lambda x: np.moveaxis(x, source, destination))
    moved = axes_of(node, source)
    order = [axis for axis in range(len(node.shape)) if axis not in moved]
    for place, axis in sorted(zip(axes_of(node, destination), moved, strict=True)):
        order.insert(place, axis)
    return transpose(node, order)


def diagonal(node: Node, offset: int, axis1: int, axis2: int) -> Node:
    def apply(x: Array) -> Array:
        return x.diagonal(offset, axis1, axis2)

    *_, length = _shape_after("take a diagonal of", node, apply)
    pair = axes_of(node, (axis1, axis2))
    others = [axis for axis in range(len(node.shape)) if axis not in pair]

    def arrange(layout: Layout) -> Layout | None:
        if len(runs := layout.picked(pair).runs) > 2:
            return None
        (_, down), (_, along) = runs
        shift = int(offset) * (along if offset > 0 else -down) if length else 0
        return Layout(
            (*layout.picked(others).axes, ((length, down + along),)), layout.offset + shift
        )

    return _view("diagonal", node, arrange, apply, [*others, None])


def windows(node: Node, window_shape: Any, axis: Any) -> Node:
    """As `sliding_window_view`."""

    def apply(x: Array) -> Array:
        return np.lib.stride_tricks.sliding_window_view(x, window_shape, axis)

    shape, rank = _shape_after("slide a window over", node, apply), len(node.shape)
    slid = range(rank) if axis is None else [axes_of(node, own)[0] for own in np.ravel(axis)]

    def arrange(layout: Layout) -> Layout | None:
        if any(len(layout.axes[own]) > 1 for own in slid):
            return None
        axes = (
            ((size, layout.axes[own][0][1]),) if own in slid else layout.axes[own]
            for own, size in zip([*range(rank), *slid], shape, strict=True)
        )
        return Layout(tuple(axes), layout.offset)

    return _view("window", node, arrange, apply, [*range(rank), *[None] * len(slid)])


def is_whole_reshape(node: Node) -> bool:
    """Whether the node is all of its base, in the same order."""
    return memory_layout(node).is_dense and math.prod(node.shape) == math.prod(base_of(node).shape)

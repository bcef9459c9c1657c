"""The kernels that only bring cells to where an update needs them."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from clfuse.core.layout import Layout
from clfuse.graph import views
from clfuse.graph.boxes import Box, cells_in, hull, separate, slices_of, without
from clfuse.graph.nodes import Node, View, is_fill, memory_layout

# One kernel for the box around several is worth this many times their cells.
_WORTH_ONE_KERNEL = 1.5


def _in_kernels(boxes: list[Box], held: list[Box]) -> Iterator[list[Box]]:
    """Two boxes of one shape, such as a first and a last row, are one stride apart."""
    boxes, alike = separate(boxes), defaultdict(list)
    if boxes and cells_in(around := hull(boxes)) <= _WORTH_ONE_KERNEL * cells_in(*boxes):
        boxes = boxes if without([around], *held) else [around]
    for box in boxes:
        alike[tuple(map(len, box))].append(box)
    for own in alike.values():
        yield from (own[start : start + 2] for start in range(0, len(own), 2))


def _stacked(layout: Layout, boxes: list[Box]) -> Layout:
    """One box or two of this layout, without their axes of size 1."""
    first, *others = (layout.indexed(slices_of(box)) for box in boxes)
    assert first
    pair = [((2, other.offset - first.offset),) for other in others if other]
    kept = (axis for axis in first.axes if math.prod(size for size, _ in axis) > 1)
    return Layout((*pair, *kept), first.offset)


def _view_of(node: Node, boxes: list[Box]) -> View:
    layout = _stacked(memory_layout(node), boxes)
    shape = layout.shape
    return View(
        "slice",
        shape,
        node.dtype,
        (node,),
        node,
        layout,
        lambda x: np.stack([x[slices_of(box)] for box in boxes]).reshape(shape),
        (None,) * len(shape),
    )


def copies_of(node: Node, boxes: list[Box], held: list[Box]) -> Iterator[tuple[Node, Layout]]:
    """For each kernel, its copy of some of these cells, and their place in a dense tensor.

    Of the node's other cells, only those in `held` may be read.
    """
    for own in _in_kernels(boxes, held):
        layout = _stacked(Layout.dense(node.shape), own)
        source = node.inputs[0] if is_fill(node) else _view_of(node, own)
        yield views.copy(source, layout.shape), layout

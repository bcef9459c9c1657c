"""What must go back into an argument that a function changed."""

import math

from clfuse.core.layout import Layout
from clfuse.graph import views
from clfuse.graph.boxes import (
    MAX_BOXES,
    box_around,
    cells_in,
    hull,
    in_step,
    may_overlap,
    slices_of,
)
from clfuse.graph.nodes import Node, Shape, Update

Key = tuple[slice, ...]


def _key_of(part: Layout, shape: Shape) -> Key:
    """Slices that take in the whole part, with the steps of `a[::10]` where it has such."""
    box = box_around(part, shape)
    steps = {abs(stride): size for size, stride in part.runs if size > 1}
    key = []
    for side, (_, unit) in zip(box, Layout.dense(shape).runs, strict=True):
        own = (s // unit for s, n in steps.items() if s * (n - 1) == unit * (len(side) - 1))
        key.append(slice(side.start, side.stop, max(next(own, 1), 1)))
    stepped = _layout_at(tuple(key), shape)
    return tuple(key) if in_step(stepped, part) else slices_of(box)


def _layout_at(key: Key, shape: Shape) -> Layout:
    layout = Layout.dense(shape).indexed(key)
    assert layout
    return layout


def _values(last: Node, key: Key, update: Update, later: list[Update]) -> Node:
    """`last[key]`. If that is what the update wrote, the rest of the array is not needed."""
    own, value = _layout_at(key, last.shape), update.inputs[1]
    if not in_step(own, update.layout) or any(may_overlap(own, x.layout) for x in later):
        return views.index(last, key)
    if value.shape != update.layout.shape:
        value = views.copy(value, update.layout.shape)
    return views.reshape(value, own.shape)


def changes(last: Node, argument: Node) -> list[tuple[Key, Node]]:
    """Keys, each with `last[key]`, that take in every cell in which the two differ.

    A few small parts go back by themselves, so that no kernel need touch the rest.
    """
    latest: dict[Layout, Update] = {}
    node = last
    while isinstance(node, Update) and node is not argument:
        latest.setdefault(node.layout, node)
        node = node.inputs[0]
    if node is not argument:
        return [((), last)]
    updates, half = list(latest.values()), math.prod(last.shape) / 2
    if len(updates) <= MAX_BOXES:
        keys = [_key_of(update.layout, last.shape) for update in updates]
        if sum(math.prod(_layout_at(key, last.shape).shape) for key in keys) <= half:
            return [
                (key, _values(last, key, updates[n], updates[:n])) for n, key in enumerate(keys)
            ]
    box = hull(box_around(update.layout, last.shape) for update in updates)
    key = slices_of(box)
    return [((), last) if cells_in(box) > half else (key, views.index(last, key))]

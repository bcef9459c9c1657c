"""What must go back into an argument that a function changed."""

import itertools
import math

import numpy as np

from clfuse.core.layout import Array, Layout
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

Slices = tuple[slice, ...]
Key = Slices | tuple[Array, ...]

# NumPy writes through index arrays, as for a diagonal, about this many times slower than to slices.
_SLOWER_BY_INDEX = 8


def _in_memory_order(part: Layout) -> tuple[Layout, Layout]:
    """The part's cells by rising position, and where each is among the part's values."""
    sizes = [size for size, _ in part.runs]
    pairs = sorted(
        zip(part.runs, Layout.dense(sizes).runs, strict=True), key=lambda p: -abs(p[0][1])
    )
    flips = [slice(None, None, -1 if stride < 0 else 1) for (_, stride), _ in pairs]
    cells = Layout(tuple((run,) for run, _ in pairs), part.offset).indexed(flips)
    values = Layout(tuple((run,) for _, run in pairs)).indexed(flips)
    assert cells
    assert values
    return cells, values


def _key_of(part: Layout, shape: Shape) -> Slices:
    """Slices that take in the whole part, with the steps of `a[::10]` where it has such."""
    box = box_around(part, shape)
    steps = {abs(stride): size for size, stride in part.runs if size > 1}
    key = []
    for side, (_, unit) in zip(box, Layout.dense(shape).runs, strict=True):
        own = (s // unit for s, n in steps.items() if s * (n - 1) == unit * (len(side) - 1))
        key.append(slice(side.start, side.stop, max(next(own, 1), 1)))
    stepped = _layout_at(tuple(key), shape)
    return tuple(key) if _fills(part, stepped) else slices_of(box)


def _fills(part: Layout, cells: Layout) -> bool:
    return in_step(_in_memory_order(part)[0], cells)


def _layout_at(key: Slices, shape: Shape) -> Layout:
    layout = Layout.dense(shape).indexed(key)
    assert layout
    return layout


def _by_itself(update: Update) -> tuple[Key, Node] | None:
    """A key for just the update's cells, and their values, if writing them back is quick."""
    key = _key_of(update.layout, update.shape)
    around = _layout_at(key, update.shape)
    if _fills(update.layout, around):
        return key, _written(update, around.shape)
    cells = _in_memory_order(update.layout)[0]
    if _SLOWER_BY_INDEX * math.prod(cells.shape) > math.prod(around.shape):
        return None
    positions = cells.offsets(list(np.indices(cells.shape, sparse=True)))
    return np.unravel_index(positions, update.shape), _written(update, cells.shape)


def _written(update: Update, shape: Shape) -> Node:
    value = update.inputs[1]
    if value.shape != update.layout.shape:
        value = views.copy(value, update.layout.shape)
    order = _in_memory_order(update.layout)[1]
    return views.reshape(value if order.is_dense else views.at(value, order), shape)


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
        parts = [update.layout for update in updates]
        is_small = sum(math.prod(part.shape) for part in parts) <= half
        if is_small and not any(may_overlap(*pair) for pair in itertools.combinations(parts, 2)):
            found = [each for update in updates if (each := _by_itself(update))]
            if len(found) == len(updates):  # Then no kernel needs the array as it is at the end.
                return found
        keys = [_key_of(part, last.shape) for part in parts]
        if sum(math.prod(_layout_at(key, last.shape).shape) for key in keys) <= half:
            return [(key, views.index(last, key)) for key in keys]
    box = hull(box_around(update.layout, last.shape) for update in updates)
    key = slices_of(box)
    return [((), last) if cells_in(box) > half else (key, views.index(last, key))]

"""Tensors that take no memory: coordinates, and other tensors shifted, joined or gathered."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from clfuse.core.layout import DType, Layout
from clfuse.graph import indices
from clfuse.graph.cells import Cells, Read, cells_at, choice, nodes_in, parts_of
from clfuse.graph.indices import Index, Lookup
from clfuse.graph.nodes import (
    Elementwise,
    HostValue,
    Input,
    Literal,
    Move,
    Node,
    Shape,
    ancestry,
    base_of,
)
from clfuse.graph.operators import OPERATORS

# A kernel prints a formula for each use, so a longer one goes through memory before it grows more.
_MAX_PARTS = 48
_MAX_PIECES = 16
# A loop may take many views of a move, and each would need a kernel of its own. So a view that has
# less than this share of the cells reads memory,
_MAX_SHARES = 9
# as do those after the first few. One that follows an update counts for several.
_MAX_VIEWS, _VIEWS_PER_UPDATE = 32, 10
_NEAR = 2  # the farthest shift that a stencil is likely to have
# A view of this many cheap steps on coordinates is worked out afresh, rather than loaded.
_MAX_STEPS = 8
_KEPT_COPY = replace(OPERATORS["copy"])  # which no formula looks through


def moved(name: str, shape: Sequence[int], dtype: DType, cells: Cells) -> Node:
    """A copy of the move, so that whatever needs it in memory can store it like any operator."""
    shape, cells = tuple(shape), Index() if 0 in shape else cells
    move = Move(name, shape, dtype, nodes_in(cells), cells)
    return Elementwise(name, shape, dtype, (move,), OPERATORS["copy"], (dtype,))


def is_copy(node: Node) -> bool:
    return isinstance(node, Elementwise) and node.operator is OPERATORS["copy"]


def original_of(node: Node) -> Node:
    """The node that this one is a copy of, perhaps broadcast, or else itself."""
    while is_copy(node):
        (node,) = node.inputs
    return node


def _is_short(node: Node) -> bool:
    return isinstance(node, Move) and sum(1 for _ in parts_of(node.cells)) <= _MAX_PARTS


def broadcast_back(at: Sequence[Index], shape: Shape) -> list[Index]:
    """The coordinates in an operand of this shape, which broadcasts."""
    return [
        x if size > 1 else Index()
        for x, size in zip(at[len(at) - len(shape) :], shape, strict=True)
    ]


def cell_of(node: Node, at: Sequence[Index]) -> Cells:
    """The formula for the node's cell at these coordinates, to which it broadcasts."""
    inner = original_of(node)
    if isinstance(inner, Move) and _is_short(inner):
        return cells_at(inner.cells, broadcast_back(at, inner.shape))
    source = inner if isinstance(base_of(inner), Input | Literal | HostValue) else node
    return Read(source, tuple(broadcast_back(at, source.shape)))


def coordinate(shape: Sequence[int], axis: int, dtype: DTypeLike = np.intp) -> Node:
    """Each cell's index along an axis."""
    return moved("coordinate", shape, np.dtype(dtype), indices.axes(shape)[axis])


def _is_cheap(node: Node) -> bool:
    if not isinstance(node, Elementwise) or node.operator is _KEPT_COPY:
        return False
    return node.operator.ulps == 0 or node.name == "divide"


def _is_free(node: Node) -> bool:
    """Whether it reads no memory."""
    if isinstance(node, Move):
        return _is_short(node) and all(map(_is_free, node.inputs))
    return isinstance(node, Literal | HostValue)


def takes_no_memory(node: Node) -> bool:
    """Whether a view of it can be worked out where it is used."""
    if is_copy(node) and isinstance(node.inputs[0], Move):
        return _is_short(node.inputs[0])
    pending, is_spread = [node], False
    for _ in range(4 * _MAX_STEPS):
        if not pending:
            return is_spread
        step = pending.pop()
        is_spread |= bool(step.shape)
        if _is_cheap(step):
            pending += step.inputs
        elif not _is_free(step):
            break
    return False


def _steps(node: Node) -> list[Node]:
    return ancestry([node], lambda step: isinstance(step, Elementwise))


def _has_move(node: Node) -> bool:
    return any(isinstance(step, Move) for step in _steps(node))


def arranged(node: Node, layout: Layout) -> Node | None:
    """A node that `takes_no_memory`, as `layout` would arrange a dense copy of it.

    None if it is better read from memory.
    """
    shape = layout.shape
    if 0 in shape:
        return moved("empty", shape, node.dtype, Index())
    at = indices.coordinates(indices.position(layout, indices.axes(shape)), node.shape)
    if math.prod(shape) * _MAX_SHARES < math.prod(node.shape) and _has_move(node):
        return None
    new: dict[Node, Node] = {}
    for step in _steps(node):
        if isinstance(step, Move):
            new[step] = moved(step.name, shape, step.dtype, cell_of(step, at)).inputs[0]
        elif step.shape or step is node:
            new[step] = replace(step, shape=shape, inputs=tuple(new.get(x, x) for x in step.inputs))
    return new[node]


def _ahead(shift: int | Node, size: int) -> Index:
    """A far shift is a number in the graph, so that a loop over shifts can share one kernel."""
    if isinstance(shift, Node):
        return Index.of(Lookup(cell_of(shift, []), size))
    if min(shift % size, -shift % size) <= _NEAR:
        return Index(shift)
    number = Literal("shift", (), np.dtype(np.int32), (), np.int32(shift % size))
    return Index.of(Lookup(Read(number, ()), size, is_inside=True))


def rolled(node: Node, ahead: Sequence[int | Node]) -> Node:
    """Each cell comes from so far ahead on each axis. A 0-d node must be within the axis."""
    if 0 in node.shape:
        return node
    own = zip(indices.axes(node.shape), ahead, node.shape, strict=True)
    at = [(axis + _ahead(shift, size)) % size for axis, shift, size in own]
    return moved("roll", node.shape, node.dtype, cell_of(node, at))


def padded(
    node: Node, widths: Sequence[Sequence[int]], mode: str, borders: Sequence[Sequence[Node]] = ()
) -> Node:
    """With `borders`, two numbers for each axis, of which a later axis's fill the corners."""
    shape = [
        before + size + after for (before, after), size in zip(widths, node.shape, strict=True)
    ]
    if 0 in shape:
        return moved("pad", shape, node.dtype, Index())
    at = [axis - before for axis, (before, _) in zip(indices.axes(shape), widths, strict=True)]
    if not borders:
        at = [index.folded(size, mode) for index, size in zip(at, node.shape, strict=True)]
        return moved("pad", shape, node.dtype, cell_of(node, at))
    cells = Index() if 0 in node.shape else cell_of(node, at)
    for index, size, ends in zip(at, node.shape, borders, strict=True):
        before, after = (cell_of(end, []) for end in ends)
        cells = choice(index, (0, size), (before, cells, after))
    return moved("pad", shape, node.dtype, cells)


def joined(name: str, nodes: Sequence[Node], axis: int, dtype: DType, is_new: bool = False) -> Node:
    """End to end along an axis, or with `is_new` stacked along a new one."""
    shape = list(nodes[0].shape)
    lengths = [1 if is_new else node.shape[axis] for node in nodes]
    shape[axis : axis + (not is_new)] = [sum(lengths)]
    if 0 in shape:
        return moved(name, shape, dtype, Index())
    nodes, lengths = list(itertools.compress(nodes, lengths)), list(filter(None, lengths))
    if len(nodes) > _MAX_PIECES:
        chunks = (nodes[n : n + _MAX_PIECES] for n in range(0, len(nodes), _MAX_PIECES))
        parts = [stored(joined(name, chunk, axis, dtype, is_new)) for chunk in chunks]
        return joined(name, parts, axis, dtype)
    at, starts = indices.axes(shape), [0, *itertools.accumulate(lengths[:-1])]

    def pieces(sources: Sequence[Node]) -> Cells:
        places = (
            [*at[:axis], *[at[axis] - start] * (not is_new), *at[axis + 1 :]] for start in starts
        )
        return choice(at[axis], starts[1:], list(map(cell_of, sources, places)))

    # A formula has one dtype, so a narrower move that rounds is stored first.
    nodes = [node if node.dtype == dtype else stored(node) for node in nodes]
    if len(nodes_in(cells := pieces(nodes))) > 2 * _MAX_PIECES:
        cells = pieces(list(map(stored, nodes)))
    return moved(name, shape, dtype, cells)


def stored(node: Node) -> Node:
    """The same values, which a move must load from memory."""
    return _kept(node) if isinstance(original_of(node), Move) else node


def _kept(node: Node) -> Node:
    name, inputs = (node.name, node.inputs) if is_copy(node) else ("copy", (node,))
    return Elementwise(name, node.shape, node.dtype, inputs, _KEPT_COPY, (node.dtype,))


class ViewCounter:
    """It tells a stencil, whose views of a move share one kernel, from a loop over many."""

    def __init__(self) -> None:
        self.updates = 0
        self._taken: dict[Node, tuple[int, int]] = {}  # the count, and the updates by then
        self._kept: dict[Node, Node] = {}

    def source(self, node: Node) -> Node:
        """The node to take one more view of."""
        if node not in self._taken and not (takes_no_memory(node) and _has_move(node)):
            return node
        count, updates = self._taken.get(node, (0, self.updates))
        count += 1 if updates == self.updates else _VIEWS_PER_UPDATE
        self._taken[node] = count, self.updates
        return node if count <= _MAX_VIEWS else self._kept.setdefault(node, _kept(node))


def tiled(node: Node, repeats: Sequence[int]) -> Node:
    """`repeats` has one number for each axis."""
    shape = [size * count for size, count in zip(node.shape, repeats, strict=True)]
    at = [axis % max(size, 1) for axis, size in zip(indices.axes(shape), node.shape, strict=True)]
    return moved("tile", shape, node.dtype, Index() if 0 in shape else cell_of(node, at))


def repeated(node: Node, count: int, axis: int) -> Node:
    shape = [size * count if n == axis else size for n, size in enumerate(node.shape)]
    at = [x // max(count, 1) if n == axis else x for n, x in enumerate(indices.axes(shape))]
    return moved("repeat", shape, node.dtype, Index() if 0 in shape else cell_of(node, at))

"""An array's memory, which changes though the graph's nodes do not, and places in it."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from clfuse.core.errors import UnsupportedError
from clfuse.core.layout import Layout
from clfuse.graph import views
from clfuse.graph.nodes import Node, Shape, Update, View, base_of, memory_layout
from clfuse.graph.recording import Recording
from clfuse.graph.stand_in import METHODS

# How NumPy would lay a memory out: row-major, with these strides, or in some way that is unknown.
Order = Literal["C"] | Layout | None


class Arrangement(NamedTuple):
    """A view, as two nodes that are in no graph. Arranging them arranges the view."""

    cells: Node  # its cells within the memory's node, which is always row-major
    real: Node  # its cells as NumPy would have them, which decides whether a reshape copies

    def arranged(self, arrange: Callable[[Node], Node]) -> Arrangement:
        cells = arrange(self.cells)
        return Arrangement(cells, cells if self.real is self.cells else arrange(self.real))


@dataclass
class Doubt:
    """Memories that may be one in NumPy. After a write to one, the others have no sure value."""

    refusal: str
    writes: int = 0


class Origin(NamedTuple):
    """Where a copy came from, if NumPy has a view there, as for `x[x.sum(1).argmax()]`."""

    array: Any
    key: Any


def _never_merging(shape: Shape) -> Layout:
    """Strides with gaps everywhere. What is a view with these is a view with any."""
    sizes = [2 * size for size in shape]
    return Layout.strided(shape, [2 * math.prod(sizes[n + 1 :]) for n in range(len(shape))])


def descends(steps: list[int]) -> bool:
    """Whether NumPy keeps axes with these strides in their order, in what it makes of them."""
    return len(steps) < 2 or all(abs(a) > abs(b) > 0 for a, b in itertools.pairwise(steps))


class ArrayMemory:
    def __init__(self, recording: Recording, node: Node, order: Order) -> None:
        self.recording, self._node = recording, node
        # What NumPy has just made has no gaps, so with one long axis it has no choice.
        self.order: Order = order or ("C" if sum(n > 1 for n in node.shape) < 2 else None)
        self.shape, self.dtype = node.shape, node.dtype
        self.writes = 0
        self.frozen: str | None = None  # the refusal that any write meets
        self.doubt: Doubt | None = None
        self._writes_seen = 0
        self.origin: Origin | None = None

    def join(self, doubt: Doubt) -> None:
        self.doubt, self._writes_seen = doubt, doubt.writes

    @property
    def is_in_doubt(self) -> bool:
        return self.doubt is not None and self.doubt.writes != self._writes_seen

    @property
    def is_written(self) -> bool:
        """Or may have been."""
        return bool(self.writes) or self.is_in_doubt

    @property
    def node(self) -> Node:
        if self.doubt and self.is_in_doubt:
            raise self.recording.refuse(UnsupportedError(self.doubt.refusal))
        return self._node

    @functools.cached_property
    def whole(self) -> Arrangement:
        cells = Node("memory", self.shape, self.dtype, ())
        if self.order == "C":
            return Arrangement(cells, cells)
        return Arrangement(cells, views.laid_out(cells, self.order or _never_merging(self.shape)))

    def holds(self, place: Node) -> bool:
        """Whether arranging this half of a place took no copy."""
        return base_of(place) is self.whole.cells

    def read(self, cells: Layout) -> Node:
        if isinstance(node := self.node, View) and not views.is_whole_reshape(node):
            node = self._node = views.copy(node)
        return views.at(node, cells)

    def write(self, cells: Layout | None, value: Node) -> None:
        """`value` has this dtype, and broadcasts to the cells. None is all of them."""
        shape = self.shape if cells is None else cells.shape
        if 0 in shape:
            return
        if self.frozen:
            raise self.recording.refuse(UnsupportedError(self.frozen))
        if cells is None or (cells.is_dense and math.prod(shape) == math.prod(self.shape)):
            value = value if value.shape == shape else views.copy(value, shape)
            node = value if shape == self.shape else views.reshape(value, self.shape)
        else:
            self.recording.views.updates += 1
            node = Update("update", self.shape, self.dtype, (self.node, value), cells)
        self._node = self.recording.shared(node)
        self.writes += 1
        if self.doubt:
            if self.origin:
                METHODS["write back"](*self.origin, self._node)
            else:
                self.doubt.writes += 1
            self.join(self.doubt)


def strides_of(place: Node) -> list[int]:
    """Those of its axes that are longer than 1."""
    return [stride for size, stride in memory_layout(place).runs if size > 1]

"""How the caller holds the arguments: their strides, which are read-only, and which overlap."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from clfuse.core.errors import at_user_line
from clfuse.core.layout import MAX_ELEMENTS, Array, DType, Layout
from clfuse.graph import views
from clfuse.graph.memory import Arrangement, ArrayMemory, Doubt
from clfuse.graph.new_arrays import filled
from clfuse.graph.nodes import Shape
from clfuse.graph.symbolic import SymbolicArray

_MAX_WORK = 100_000


class Held(NamedTuple):
    """Sizes are in bytes."""

    shape: Shape
    dtype: DType
    strides: tuple[int, ...]
    is_writeable: bool
    # The first argument that it shares memory with, at any remove, and where it lies in all that.
    memory: int
    offset: int
    span: int

    @property
    def layout(self) -> Layout | None:
        size = self.dtype.itemsize
        if any(step % size for step in (*self.strides, self.offset)):
            return None
        return Layout.strided(self.shape, [s // size for s in self.strides], self.offset // size)

    @property
    def may_overlap_itself(self) -> bool:
        reach = self.dtype.itemsize
        for stride, size in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if size > 1 and stride < reach:
                return 0 not in self.shape
            reach += (size - 1) * stride
        return False


def _overlap(a: Array, b: Array) -> bool:
    try:
        return np.shares_memory(a, b, max_work=_MAX_WORK)  # type: ignore[arg-type, unused-ignore]
    except np.exceptions.TooHardError:
        return True


def holding(arrays: Sequence[Any]) -> tuple[Held, ...]:
    """All that a function's meaning can depend on, besides the arrays' values."""
    arrays = [np.asarray(x) if not isinstance(x, np.ndarray) else x for x in arrays]
    ends = list(map(byte_bounds, arrays))
    first = list(range(len(arrays)))
    for a, b in itertools.combinations(range(len(arrays)), 2):
        if ends[a][0] < ends[b][1] and ends[b][0] < ends[a][1] and _overlap(arrays[a], arrays[b]):
            kept, gone = sorted((first[a], first[b]))
            first = [kept if own == gone else own for own in first]
    spans: dict[int, tuple[int, int]] = {}
    for own, (low, high) in zip(first, ends, strict=True):
        lowest, highest = spans.get(own, (low, high))
        spans[own] = min(low, lowest), max(high, highest)
    return tuple(
        Held(
            x.shape,
            x.dtype,
            x.strides,
            x.flags.writeable,
            own,
            x.__array_interface__["data"][0] - spans[own][0],
            spans[own][1] - spans[own][0],
        )
        for x, own in zip(arrays, first, strict=True)
    )


def _alone(given: SymbolicArray, fact: Held) -> SymbolicArray:
    x = SymbolicArray(given.recording, given.node, given.is_scalar)
    layout = fact.layout
    x.memory.order = "C" if layout and Layout(layout.axes).is_dense else layout
    x.is_writeable = fact.is_writeable
    if fact.may_overlap_itself:
        x.memory.frozen = at_user_line(
            f"The function changes {given.node.name}, whose strides put several of its cells in "
            "one place. Pass a .copy() of it."
        )
    return x


def _share(arrays: Sequence[SymbolicArray], facts: Sequence[Held]) -> None:
    """Make them views of one memory. Until that is written, each keeps its own node."""
    first, fact = arrays[0], facts[0]
    cells = fact.span // fact.dtype.itemsize
    if all(own._replace(is_writeable=fact.is_writeable) == fact for own in facts):
        for x in arrays[1:]:
            x.move_to(first.memory, first.place)
    elif cells <= MAX_ELEMENTS and all(
        own.dtype == fact.dtype and own.layout and not own.may_overlap_itself for own in facts
    ):
        parts = filled(first.recording, [cells], first.dtype, 0).memory
        for x, own in zip(arrays, facts, strict=True):
            parts.write(own.layout, x.node)
        memory = ArrayMemory(first.recording, parts.node, "C")
        for x, own in zip(arrays, facts, strict=True):
            assert own.layout
            place = views.laid_out(memory.whole.cells, own.layout)
            x.move_to(memory, Arrangement(place, place))
    else:
        names = " and ".join(x.node.name for x in arrays)
        message = (
            f"{names} share memory, but not cell for cell, and the function changes one of them. "
            "Pass a .copy() of one."
        )
        doubt = Doubt(at_user_line(message))
        for x in arrays:
            x.memory.join(doubt)


def _plain_copies(arrays: Sequence[Any], facts: Sequence[Held]) -> list[Any]:
    buffers = {fact.memory: np.empty(fact.span, np.uint8) for fact in facts}
    copies = [
        np.ndarray(own.shape, own.dtype, buffers[own.memory], own.offset, own.strides)
        for own in facts
    ]
    for copy, x, fact in zip(copies, arrays, facts, strict=True):
        copy[...] = x
        copy.flags.writeable = fact.is_writeable
    return [
        x if isinstance(x, np.generic) else copy for x, copy in zip(arrays, copies, strict=True)
    ]


def held(arrays: Sequence[Any], facts: Sequence[Held]) -> list[Any]:
    """Copies of these stand-ins or plain arrays that may be changed, and lie as the caller's do.

    Arrays of other sizes, as in a sweep, are row-major and apart.
    """
    shapes = (x.memory.shape if isinstance(x, SymbolicArray) else np.shape(x) for x in arrays)
    if any(shape != fact.shape for shape, fact in zip(shapes, facts, strict=True)):
        return [x.copy() for x in arrays]
    if not any(isinstance(x, SymbolicArray) for x in arrays):
        return _plain_copies(arrays, facts)
    own = list(map(_alone, arrays, facts))
    groups: dict[int, list[int]] = {}
    for place, fact in enumerate(facts):
        groups.setdefault(fact.memory, []).append(place)
    for places in groups.values():
        _share([own[n] for n in places], [facts[n] for n in places])
    return own

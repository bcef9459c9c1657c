"""Sets of a tensor's cells, as a few boxes: for each axis, a range with no gaps."""

import functools
import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided

from clfuse.core.layout import Array, Layout, merge_runs
from clfuse.graph.nodes import Shape

Box = tuple[range, ...]

# A longer list gives way to one box around it all, so that a long loop is planned in linear time.
MAX_BOXES = 16
_MAX_WORK = 10_000
_ORIGIN = np.zeros(1, np.uint8)


def whole(shape: Shape) -> Box:
    return tuple(map(range, shape))


def cells_in(*boxes: Box) -> int:
    return sum(math.prod(map(len, box)) for box in boxes)


def slices_of(box: Box) -> tuple[slice, ...]:
    return tuple(slice(side.start, side.stop) for side in box)


def _index(position: int, shape: Shape) -> list[int]:
    return [position // stride % size for size, stride in Layout.dense(shape).runs]


@functools.lru_cache(1024)  # The steps of a loop ask about the same few.
def box_around(layout: Layout, shape: Shape) -> Box:
    """A box with all the cells at `layout` in a dense tensor of this shape."""
    if 0 in layout.shape:
        return (range(0),) * len(shape)
    runs = [(size, stride) for size, stride in layout.runs if size > 1]
    start = layout.offset + sum((size - 1) * stride for size, stride in runs if stride < 0)
    first = last = _index(start, shape)
    for size, stride in runs:
        steps = _index(abs(stride), shape)
        last = [own + (size - 1) * step for own, step in zip(last, steps, strict=True)]
    box = list(map(range, first, (n + 1 for n in last)))
    for axis in reversed(range(1, len(shape))):
        if laps := (box[axis].stop - 1) // shape[axis]:  # It runs on into the next rows.
            outer = box[axis - 1]
            box[axis - 1 : axis + 1] = range(outer.start, outer.stop + laps), range(shape[axis])
    return tuple(box)


def exact_box(layout: Layout, shape: Shape) -> Box | None:
    """The box that a part fills, if it has no gaps. No cell may be in the part twice."""
    box = box_around(layout, shape)
    return box if cells_in(box) == math.prod(layout.shape) else None


def _addresses(layout: Layout) -> Array:
    """An array with a byte at each of these positions. It has no memory, and is never read."""
    start = as_strided(_ORIGIN, (2,), (layout.offset,))[1:]
    return as_strided(start, [size for size, _ in layout.runs], [step for _, step in layout.runs])


def may_overlap(a: Layout, b: Layout) -> bool:
    """Exact, unless that would take long to work out."""
    try:
        return np.shares_memory(_addresses(a), _addresses(b), max_work=_MAX_WORK)  # type: ignore[arg-type, unused-ignore]
    except np.exceptions.TooHardError:
        return True


def in_step(a: Layout, b: Layout) -> bool:
    """Whether the two have the same cells in the same order."""
    runs = [[run for run in merge_runs(own.runs) if run[0] != 1] for own in (a, b)]
    return a.offset == b.offset and runs[0] == runs[1]


def hull(boxes: Iterable[Box]) -> Box:
    sides = zip(*boxes, strict=True)
    return tuple(range(min(r.start for r in own), max(r.stop for r in own)) for own in sides)


def _meet(a: Box, b: Box) -> bool:
    return all(max(x.start, y.start) < min(x.stop, y.stop) for x, y in zip(a, b, strict=True))


def _around(box: Box, hole: Box) -> Iterator[Box]:
    if not _meet(box, hole):
        yield box
        return
    for axis, (side, cut) in enumerate(zip(box, hole, strict=True)):
        ends = range(side.start, cut.start), range(cut.stop, side.stop)
        yield from ((*box[:axis], end, *box[axis + 1 :]) for end in ends if end)
        middle = range(max(side.start, cut.start), min(side.stop, cut.stop))
        box = (*box[:axis], middle, *box[axis + 1 :])


def without(boxes: list[Box], *holes: Box | None) -> list[Box]:
    """Exactly the cells that are in no hole. The pieces keep whole rows where they can."""
    for hole in holes:
        if hole is not None:
            boxes = [piece for box in boxes for piece in _around(box, hole)]
    return boxes


def separate(boxes: Iterable[Box]) -> list[Box]:
    """The same cells, each in one box only."""
    found: list[Box] = []
    for box in boxes:
        found = [*without(found, box), box]
    return found


def covering(boxes: Iterable[Box], earlier: list[Box]) -> list[Box]:
    """A few boxes with all these cells, and perhaps others. The `earlier` need no merging."""
    found = earlier if len(earlier) <= MAX_BOXES else [hull(earlier)]
    for box in filter(cells_in, boxes):
        apart = []
        for other in found:
            if cells_in(both := hull([box, other])) <= cells_in(box, other):
                box = both
            else:
                apart.append(other)
        found = [*apart, box] if len(apart) < MAX_BOXES else [hull([*apart, box])]
    return [hull(found)] if found and cells_in(hull(found)) <= cells_in(*found) else found

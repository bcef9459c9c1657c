"""Cut a shape into blocks, so that work on a large tensor takes little memory."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

BLOCK_CELLS = 2**18

Region = tuple[range, ...]  # one range for each axis


def whole(shape: Sequence[int]) -> Region:
    return tuple(map(range, shape))


def shape_of(region: Region) -> tuple[int, ...]:
    return tuple(map(len, region))


def key_of(region: Region) -> tuple[Any, ...]:
    """The index that gives a view of the region, even of a 0-d array."""
    return (*(slice(span.start, span.stop) for span in region), ...)


def blocks(
    shape: Sequence[int], cells: int | None = None, *, square: bool = False
) -> Iterator[Region]:
    """Regions of at most `cells` that cover the shape: whole rows if they fit, or else `square`."""
    room, steps = max(BLOCK_CELLS if cells is None else cells, 1), list[int]()
    if math.prod(shape) <= room:
        yield whole(shape)
        return
    for size in reversed(shape):
        most = (
            max(math.isqrt(room), room // math.prod(shape[:-1])) if square and not steps else room
        )
        steps.insert(0, min(size, most))
        room //= steps[0]
    spans = (
        [range(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, steps, strict=True)
    )
    yield from itertools.product(*spans)


def operand_region(region: Region, shape: Sequence[int]) -> Region:
    """The part of an operand of this shape that broadcasts to the region."""
    own = region[len(region) - len(shape) :]
    return tuple(range(1) if size == 1 else span for size, span in zip(shape, own, strict=True))

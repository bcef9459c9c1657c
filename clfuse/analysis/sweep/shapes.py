"""Choose the shapes of a sweep. Each costs a build, so each is there for a reason."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from clfuse.analysis.sweep.dimensions import LETTERS, Dimension, Shape

# A larger grid is sampled so that each M and each N is still tried.
_MAX_GRID = 256


def smallness(shape: Shape) -> tuple[int, Shape]:
    return math.prod(shape), shape


def _range(dimension: Dimension) -> list[int]:
    size, period = dimension.extent.size, dimension.period
    if dimension.is_held:
        return [size]
    if period is None:
        return list(range(1, max(2 * dimension.cuts[0].tile, 3) + 1))
    first = next(n for n in itertools.count(size % period, period) if n >= dimension.least)
    return [first + period * n for n in range(3)]


@dataclass(frozen=True)
class Grid:
    """Every M with every N, and every K at one of those. The other sizes are the program's own."""

    ranges: list[list[int]]
    rest: Shape

    @classmethod
    def over(cls, dimensions: Sequence[Dimension]) -> "Grid":
        lettered, others = dimensions[: len(LETTERS)], dimensions[len(LETTERS) :]
        return cls([*map(_range, lettered)], tuple(each.extent.size for each in others))

    @property
    def ragged(self) -> Shape:
        """On each axis, a whole tile and the longest leftover."""
        return (*(sizes[max(len(sizes) - 2, 0)] for sizes in self.ranges), *self.rest)

    def plane(self, depth: int) -> list[list[Shape]]:
        return [[(m, n, depth, *self.rest) for n in self.ranges[1]] for m in self.ranges[0]]

    def strip(self, rows: int, columns: int) -> list[Shape]:
        return [(rows, columns, k, *self.rest) for k in self.ranges[2]]

    def shapes(self) -> list[Shape]:
        plane = self.plane(self.ragged[2])
        rows, columns = len(plane), len(plane[0])
        cells = [shape for row in plane for shape in row]
        if len(cells) > _MAX_GRID:
            cells = [plane[n % rows][n % columns] for n in range(max(rows, columns))]
        return sorted({*cells, *self.strip(*self.ragged[:2])}, key=smallness)


def _several_groups(dimension: Dimension) -> Iterator[int]:
    """Sizes of two work-groups or more, with a partial tile but no idle work-item."""
    if not dimension.cuts:
        return itertools.count(2)
    block = max(cut.block for cut in dimension.cuts)
    if period := dimension.period:
        return (n for n in itertools.count(_range(dimension)[0], period) if n > block)
    own = dimension.cuts[0]
    first = -(-2 * block // own.block) * own.block
    return itertools.count(first - (own.tile > 1), own.block)


def in_several_groups(dimensions: Sequence[Dimension]) -> Shape:
    """A shape with a second work-group on each axis, and no two sizes equal."""
    taken = {each.extent.size for each in dimensions if each.is_held}
    shape = []
    for each in dimensions:
        sizes = (size for size in _several_groups(each) if size not in taken)
        shape.append(each.extent.size if each.is_held else next(sizes))
        taken.add(shape[-1])
    return tuple(shape)


def other_leftovers(dimensions: Sequence[Dimension], grid: Grid) -> list[Shape]:
    """Shapes with the leftovers that the grid gives to no kernel but its own."""
    wanted: list[list[int]] = []
    for place, each in enumerate(dimensions):
        tried = grid.ranges[place] if place < len(LETTERS) else [each.extent.size]
        sizes: list[int] = []
        is_free = not each.is_held and each.period is None
        for tile in sorted({cut.tile for cut in each.cuts if is_free}, reverse=True):
            # Each leftover beside a whole tile, and a size below one tile.
            known = {size % tile for size in (*tried, *sizes) if size >= tile}
            sizes += [size for size in range(tile, 2 * tile) if size % tile not in known]
            sizes += [tile - 1] * (tile > 1 and min([*tried, *sizes]) >= tile)
        wanted.append(sorted(sizes))
    # The dimensions move together, so the longest list decides how many builds this takes.
    return [
        tuple(
            sizes[n % len(sizes)] if sizes else usual
            for sizes, usual in zip(wanted, grid.ragged, strict=True)
        )
        for n in range(max(map(len, wanted)))
    ]


def cut_down(dimensions: Sequence[Dimension], fits: Callable[[Shape], bool]) -> Shape:
    """The program's own shape, halved until it `fits`, with the same leftovers of each block."""
    shape = [each.extent.size for each in dimensions]
    steps = [math.lcm(each.period or 1, *(cut.block for cut in each.cuts)) for each in dimensions]
    while not fits(tuple(shape)):
        free = [n for n, each in enumerate(dimensions) if not each.is_held]
        place = max(
            (n for n in free if shape[n] // steps[n] > 2), key=shape.__getitem__, default=None
        )
        if place is None:
            break
        shape[place] -= shape[place] // steps[place] // 2 * steps[place]
    return tuple(shape)

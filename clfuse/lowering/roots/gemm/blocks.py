"""Which blocks the work-groups of a local product take, by a model of the time on a GPU.

Large blocks do the most arithmetic for each load, and small ones waste less at the edges and keep
more units busy. Parts of K keep them busy too, for the price of a second kernel. The constants are
in clock cycles, fitted to an H100.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from clfuse.core.target import Target
from clfuse.lowering.roots.product import Sizes
from clfuse.lowering.schedule import WARP, Pair

_WARPS_AT_ONCE = 4  # on one unit
_LOAD_LATENCY = 700
_SECOND_KERNEL = 5000
_BYTES_PER_CYCLE = 1200  # for the whole device
_MAX_GROUP = 128
_PER_UNIT = (1, 2, 3, 4, 8, 16)  # work-groups


class Blocks(NamedTuple):
    tile: Pair
    work_group: Pair
    parts: int = 1  # of K

    @property
    def k0(self) -> int:
        """Enough arithmetic in each step to hide the next one's loads, and no more registers."""
        return 8 if math.prod(self.tile) >= 64 else 16


def _groups(blocks: Blocks, sizes: Sizes) -> int:
    rows, columns = (t * g for t, g in zip(blocks.tile, blocks.work_group, strict=True))
    return sizes.batches * -(-sizes.rows // rows) * -(-sizes.columns // columns)


def _cycles(blocks: Blocks, sizes: Sizes, target: Target) -> float:
    (m0, n0), (rows, columns), parts = blocks
    # For each k, an item multiplies, reads local memory, and copies its share of both blocks.
    per_term = m0 * n0 + 1.1 * (m0 + n0) + 4 + 4 * (m0 / columns + n0 / rows)
    groups = -(-_groups(blocks, sizes) * parts // target.compute_units)
    warps = groups * -(-rows * columns // WARP) / _WARPS_AT_ONCE
    # A warp with no others to take turns with waits for its own loads.
    per_step = max((max(warps, 1) + 0.3) * per_term * blocks.k0, _LOAD_LATENCY)
    cycles = (-(-sizes.depth // (parts * blocks.k0)) + 1) * per_step
    if parts > 1:
        moved = 2 * parts * sizes.batches * sizes.rows * sizes.columns * sizes.itemsize
        cycles += _SECOND_KERNEL + moved / _BYTES_PER_CYCLE
    return cycles


def _shapes(sizes: Sizes, target: Target) -> Iterator[Blocks]:
    for m0, n0 in [(8, 8), (8, 4), (4, 4)] if sizes.itemsize == 4 else [(4, 4)]:
        # A short side gets a group that just covers it.
        heights = {min(side, max(-(-sizes.rows // m0), 1)) for side in (8, 16, 32)}
        widths = {min(side, max(-(-sizes.columns // n0), 1)) for side in (8, 16, 32)}
        for rows in sorted(heights):
            for columns in sorted(widths):
                if rows * columns <= min(_MAX_GROUP, target.max_work_group):
                    yield Blocks((m0, n0), (rows, columns))


def blocks_for(sizes: Sizes, target: Target, parts: range) -> Blocks:
    """The fastest blocks, with a number of parts from this range."""
    found = [Blocks((4, 4), (1, 1), parts[0])]
    for shape in _shapes(sizes, target):
        # Each of these puts the same number of groups on every unit.
        filling = (n * target.compute_units // max(_groups(shape, sizes), 1) for n in _PER_UNIT)
        counts = dict.fromkeys(n for n in (parts[0], *filling) if n in parts)
        found += [shape._replace(parts=count) for count in counts]
    return min(found, key=lambda blocks: _cycles(blocks, sizes, target))

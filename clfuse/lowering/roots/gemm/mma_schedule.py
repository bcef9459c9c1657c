"""The blocks of gemm="mma": which are possible, and which to take.

A work-group's block is its tile times its shape, as in every other form. Warps divide the block
into pieces of 16 x 16.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from clfuse.core.errors import OptionError
from clfuse.core.options import LONG_STEPS
from clfuse.core.target import Target
from clfuse.core.tiling import MAX_TILE, Tiling
from clfuse.graph.nodes import Node
from clfuse.ir import nodes as ir
from clfuse.ir.warps import PIECE
from clfuse.lowering.roots.product import FEW, Sizes
from clfuse.lowering.schedule import WARP, Pair, Schedule, Wanted, retiled
from clfuse.writer import warps

_MOST_SUMS = 128  # for each work-item, which has 255 registers
_MOST_ITEMS = 256
# Two work-groups then share a unit's local memory, and one multiplies while the other waits.
_MODEST_BYTES = 100 * 1024


class Blocking(NamedTuple):
    tile: Pair
    work_group: Pair

    @property
    def shape(self) -> Pair:
        return self.tile[0] * self.work_group[0], self.tile[1] * self.work_group[1]

    @property
    def items(self) -> int:
        return math.prod(self.work_group)

    @property
    def warp_grid(self) -> Pair:
        """Rows and columns of warps. The squarer a warp's part, the fewer fragments it loads."""
        (height, width), count = self.shape, self.items // WARP
        grids = ((rows, count // rows) for rows in _powers(count))
        return min(
            (grid for grid in grids if min(height // grid[0], width // grid[1]) >= PIECE),
            key=lambda grid: height // grid[0] + width // grid[1],
        )

    def local_bytes(self, k0: int, stages: int, target: Target) -> int:
        halves = stages * k0 * sum(self.shape) + math.prod(self.shape)
        return 2 * halves + (0 if target.has_mma else warps.SCRATCH_BYTES * self.items)

    def groups(self, sizes: Sizes) -> int:
        height, width = self.shape
        return sizes.batches * -(-sizes.rows // height) * -(-sizes.columns // width)


# From 128 x 128 down to one piece. A row of each tile is 16 bytes, for one store.
_USUAL = (
    Blocking((16, 8), (8, 16)),
    Blocking((8, 8), (8, 16)),
    Blocking((8, 8), (16, 8)),
    Blocking((4, 8), (16, 8)),
    Blocking((2, 8), (32, 4)),
    Blocking((2, 8), (16, 8)),
    Blocking((1, 8), (32, 4)),
    Blocking((1, 8), (16, 2)),
)


def _powers(most: int) -> list[int]:
    return [1 << n for n in range(most.bit_length())]


def _possible() -> Iterator[Blocking]:
    sides = map(_powers, (*MAX_TILE, _MOST_ITEMS, _MOST_ITEMS))
    for m0, n0, rows, columns in itertools.product(*sides):
        block = Blocking((m0, n0), (rows, columns))
        has_pieces = min(block.shape) >= PIECE and PIECE**2 // WARP <= m0 * n0 <= _MOST_SUMS
        if has_pieces and WARP <= block.items <= _MOST_ITEMS:
            yield block


def _time(block: Blocking, sizes: Sizes, target: Target) -> int:
    """For each k, a group multiplies its block's area and moves its sides."""
    turns = -(-block.groups(sizes) // target.compute_units)
    return turns * (math.prod(block.shape) + 64 * sum(block.shape))


def _step(sizes: Sizes, options: Wanted, target: Target) -> int:
    """A unit with few results has little to do while it waits, so it asks for more at once."""
    has_few = sizes.batches * sizes.rows * sizes.columns <= 2**13 * target.compute_units
    is_free = not (options.tile or options.work_group)
    if target.has_mma and has_few and sizes.depth >= 256 and is_free:
        return 64
    return 32 if sizes.depth > PIECE else PIECE


def _distance(block: Blocking, options: Wanted) -> float:
    """How many doublings lie between the block and what was asked for."""
    asked = (*(options.tile or block.tile), *(options.work_group or block.work_group))
    own = (*block.tile, *block.work_group)
    return sum(abs(math.log2(a / b)) for a, b in zip(asked, own, strict=True))


def _block(sizes: Sizes, options: Wanted, target: Target, k0: int) -> Blocking:
    def fits(block: Blocking) -> bool:
        has_room = block.local_bytes(k0, 2, target) <= target.mma_local_bytes
        return has_room and block.items <= target.max_work_group

    is_asked = options.tile or options.work_group
    # Without the instruction, a large block only takes longer to build and to trace.
    usual = _USUAL if target.has_mma else _USUAL[3:]
    fitting = list(filter(fits, _possible() if is_asked else usual))
    if not fitting:
        least = _USUAL[-1].local_bytes(k0, 2, target)
        raise OptionError(
            f'gemm="mma" with k0={k0} needs a work-group of {WARP} items and {least:,} bytes of '
            f"local memory, but {target.name} has {target.max_work_group} and "
            f'{target.mma_local_bytes:,}. Use gemm="native".'
        )
    best = min(
        fitting,
        key=lambda b: (_distance(b, options), b not in usual, _time(b, sizes, target), -b.items),
    )
    if _distance(best, options):
        asked = " and ".join(f"{n}={options[n]}" for n in ("tile", "work_group") if options[n])
        raise OptionError(
            f'gemm="mma" cannot take {asked}. Their sides must be powers of two, with 8 to '
            f"{_MOST_SUMS} cells in a tile, {WARP} to {min(_MOST_ITEMS, target.max_work_group)} "
            f"items in a group, and a block of tile × work_group that is at least {PIECE} × "
            f"{PIECE} and fits {target.mma_local_bytes:,} bytes of local memory. The nearest is "
            f"tile={best.tile}, work_group={best.work_group}."
        )
    return best


def _objection(node: Node, options: Wanted) -> str | None:
    """Why no block would do, and what would."""
    if others := sorted({str(x.dtype) for x in (node, *node.inputs) if x.dtype != ir.HALF}):
        return (
            f"multiplies float16, but this {node.name} has {' and '.join(others)}. Convert both "
            'operands with .astype(np.float16), or use gemm="local"'
        )
    if options.accumulate == "float16":
        return 'sums in float32. Use accumulate="float32", or gemm="local"'
    if options.k0 and options.k0 not in (PIECE, *LONG_STEPS):
        return f"takes 16, 32 or 64 terms at a time, not {options.k0}. Use k0=16"
    return None


def suits_mma(node: Node, sizes: Sizes, options: Wanted, target: Target) -> bool:
    """Whether it is the default for a large product."""
    if not target.has_mma or _objection(node, options):
        return False
    # It never cuts K, so a long sum in a few blocks would leave the device idle.
    is_idle = 4 * Blocking((1, 8), (32, 4)).groups(sizes) < target.compute_units
    fills_pieces = sizes.rows > FEW and min(sizes.columns, sizes.depth) >= PIECE
    return fills_pieces and not (is_idle and sizes.depth > 1024)


def mma_schedule(
    node: Node, domain: Tiling, sizes: Sizes, options: Wanted, target: Target, form: str
) -> Schedule:
    if objection := _objection(node, options):
        raise OptionError(f'gemm="{form}" {objection}.')
    k0 = options.k0 or _step(sizes, options, target)
    block = _block(sizes, options, target, k0)
    # The largest groups take all of a unit's registers, so they may have its local memory too.
    is_alone = math.prod(block.shape) > _MOST_SUMS * _MOST_ITEMS // 2
    room = target.mma_local_bytes if is_alone else min(target.mma_local_bytes, _MODEST_BYTES)
    useful = min(4 if target.has_mma else 3, -(-sizes.depth // k0))
    stages = next((n for n in range(useful, 2, -1) if block.local_bytes(k0, n, target) <= room), 2)
    # Tiles that move would start off the aligned chunks.
    tiling = retiled(domain, block.tile, options.boundary or "partial_last")
    return Schedule(tiling, block.work_group, k0, form, stages=stages)

"""The blocks of attention on matrix units."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from clfuse.core.errors import OptionError
from clfuse.core.target import Target
from clfuse.core.tiling import MAX_TILE, Tiling
from clfuse.graph.nodes import Node
from clfuse.ir import nodes as ir
from clfuse.ir.warps import CHUNK, PIECE, swizzled_width
from clfuse.lowering.roots.attention.operands import AttentionSizes, sizes_of
from clfuse.lowering.roots.attention.running import warp_turns
from clfuse.lowering.schedule import WARP, Pair, Schedule, Wanted, retiled
from clfuse.writer import warps

_MOST_PIECES = 16  # of scores and results in a warp; each takes 8 of a lane's 255 registers
_OPTIONS = ("tile", "work_group", "k0")


class WarpBlock(NamedTuple):
    tile: Pair
    work_group: Pair
    k0: int  # pieces of 16 keys

    @property
    def shape(self) -> Pair:
        """Its queries and keys."""
        return self.tile[0] * self.work_group[0], self.k0 * PIECE

    @property
    def width(self) -> int:
        return self.tile[1] * self.work_group[1]

    @property
    def items(self) -> int:
        return math.prod(self.work_group)

    @property
    def query_pieces(self) -> int:
        """For each warp."""
        return self.shape[0] * WARP // (self.items * PIECE)

    def pitches(self, depth: int) -> dict[str, int]:
        """The lengths of the rows in local memory. The queries' rows take the result too."""
        widths = {"q": max(depth, self.width), "k": depth, "v": self.width}
        return {name: swizzled_width(width) for name, width in widths.items()}

    def local_bytes(self, depth: int, target: Target) -> int:
        pitch, (queries, keys) = self.pitches(depth), self.shape
        halves = queries * pitch["q"] + keys * (pitch["k"] + pitch["v"])
        return 2 * halves + (0 if target.has_mma else warps.SCRATCH_BYTES * self.items)


def _blocks(sizes: AttentionSizes, target: Target) -> Iterator[WarpBlock]:
    """All that the device has room for."""
    for count, pieces, width, columns, k0 in itertools.product(
        (4, 2, 1, 8), (1, 2), (16, 32, 64, 128, 256), (2, 4, 8, 16, 32), (1, 2, 4, 8)
    ):
        tile = (pieces * PIECE * columns // WARP, width // columns)
        block = WarpBlock(tile, (count * WARP // columns, columns), k0)
        if (
            all(0 < side <= most for side, most in zip(tile, MAX_TILE, strict=True))
            # The widest results leave little room, but spare computing the scores twice.
            and pieces * (k0 + width // PIECE) <= max(_MOST_PIECES, width // PIECE + 2)
            and block.items <= target.max_work_group
            and block.local_bytes(sizes.depth, target) <= target.mma_local_bytes
        ):
            yield block


def _cycles(block: WarpBlock, sizes: AttentionSizes, target: Target) -> float:
    """For one compute unit, with a product of two pieces as 1. The weights fit an H200."""
    (queries, keys), pieces = block.shape, block.query_pieces
    loaded = block.k0 * (-(-sizes.depth // PIECE) + block.width // PIECE)
    per_warp = loaded * (pieces + 1 + 4 * WARP / block.items) + pieces * (6 * block.k0 + 8) + 16
    groups = sizes.batches * -(-sizes.queries // queries) * -(-sizes.width // block.width)
    turns = warp_turns(groups, block.items, block.local_bytes(sizes.depth, target), target)
    return turns * (-(-sizes.keys // keys) + 1) * per_warp


def _distance(block: WarpBlock, options: Wanted) -> float:
    """How many doublings lie between the block and what was asked for."""
    asked = WarpBlock(*(options[name] or getattr(block, name) for name in _OPTIONS))
    sides = ((*each.tile, *each.work_group, each.k0) for each in (asked, block))
    return sum(abs(math.log2(a / b)) for a, b in zip(*sides, strict=True))


def _nearest(sizes: AttentionSizes, options: Wanted, target: Target) -> WarpBlock | None:
    def rank(block: WarpBlock) -> tuple[float, ...]:
        # With a row of 16 bytes, a tile is stored in whole cache lines.
        is_usual = block.tile[1] == CHUNK and block.items <= 4 * WARP
        is_usual &= block.k0 <= (8 if max(sizes.depth, block.width) <= 64 else 4)
        return _distance(block, options), not is_usual, _cycles(block, sizes, target)

    return min(_blocks(sizes, target), key=rank, default=None)


def _objection(node: Node, options: Wanted, target: Target) -> str | None:
    """Why the options give no block, and what would."""
    sizes = sizes_of(node)
    if others := [
        (n, x.dtype) for n, x in zip("qkv", node.inputs, strict=False) if x.dtype != ir.HALF
    ]:
        name, dtype = others[0]
        return f'takes float16, but {name} is {dtype}. Convert it, or use gemm="local"'
    if not (block := _nearest(sizes, options, target)):
        least = WarpBlock((1, CHUNK), (PIECE, 2), 1).local_bytes(sizes.depth, target)
        return (
            f"needs {WARP} work-items and {least:,} bytes of local memory for queries of width "
            f"{sizes.depth}, but {target.name} has {target.max_work_group} and "
            f'{target.mma_local_bytes:,}. Use gemm="native"'
        )
    if _distance(block, options):
        asked = ", ".join(f"{name}={options[name]}" for name in _OPTIONS if options[name])
        return (
            f"cannot take {asked}. A block of tile × work_group must give each warp of {WARP} "
            "items 16 or 32 queries and a power of two from 16 to 256 columns, and with k0 × 16 "
            "keys it must fit the registers and local memory. The nearest is "
            f"tile={block.tile}, work_group={block.work_group}, k0={block.k0}"
        )
    return None


def suits(node: Node, options: Wanted, target: Target) -> bool:
    return target.has_mma and not _objection(node, options, target)


def schedule(node: Node, domain: Tiling, options: Wanted, target: Target) -> Schedule:
    form = options.gemm or "mma"
    if objection := _objection(node, options, target):
        raise OptionError(f'An attention with gemm="{form}" {objection}.')
    block = _nearest(sizes_of(node), options, target)
    assert block
    tiling, steps = retiled(domain, block.tile), (PIECE, block.shape[1])
    return Schedule(tiling, block.work_group, block.k0, form, block=block.shape, steps=steps)

"""The GEMM root for matrix units, whose warps multiply float16 in pieces of 16 x 16.

A lane's sums are scattered over its warp's pieces. They pass through local memory once, at the
end, so that the tail and the stores see an ordinary tile, in whole rows.
"""

from collections.abc import Callable
from typing import NamedTuple

from clfuse.graph.nodes import Node
from clfuse.ir import nodes as ir
from clfuse.ir.warps import FRAGMENT, PIECE
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots import product
from clfuse.lowering.roots.bands import down_bands
from clfuse.lowering.roots.gemm.mma_operands import Operand
from clfuse.lowering.roots.gemm.mma_schedule import Blocking
from clfuse.lowering.schedule import WARP
from clfuse.lowering.workspace import Place
from clfuse.writer import internal, warps
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile

_BAND = 16  # blocks side by side

_OVERVIEW = """\
A work-group computes one BLOCK_M x BLOCK_N block of the result, and each of its warps
PIECES_M x PIECES_N pieces of 16 x 16. It walks along K in steps of K0. a_block and b_block hold
STAGES steps: the warps multiply one while the next are on their way. The sums then pass through
c_block, from the lanes that hold them to the items whose tiles they are.
"""
_SWIZZLES = {
    "mma": "A swizzle of the 16-byte chunks in each line spreads a piece over all the banks.",
    "mma_unswizzled": "Nothing is swizzled, so the lines of a piece meet in the same banks.",
}


class _Part(NamedTuple):
    """A warp's pieces along M or N."""

    first: Index  # row or column, in the block
    pieces: int


def _find_block(frame: Frame) -> tuple[Tile, Tile]:
    """Which row and column of blocks this group has."""
    w = frame.w
    down, across = (
        -(-edge.items // items)
        for edge, items in zip((frame.rows, frame.columns), w.work_group, strict=True)
    )
    if across <= 2 * _BAND or down == 1:
        return w.group_id(1), w.group_id(0)
    w.comment(
        "Groups go down a band of BAND columns of blocks before they start the next.\n"
        "Those that run at once then share rows of A and columns of B in the second-level cache."
    )
    down, across = w.define("BLOCKS_M", down), w.define("BLOCKS_N", across)
    row, column = down_bands(w, w.group_id(1) * across + w.group_id(0), (down, across), _BAND)
    row, column = w.let("block_y", row), w.let("block_x", column)
    frame.move_group(0, column)
    frame.move_group(1, row)
    return row, column


def _find_parts(frame: Frame, item: Tile) -> tuple[_Part, _Part]:
    w, block = frame.w, Blocking(frame.tiling.tile, frame.schedule.work_group)
    grid, piece = block.warp_grid, w.define("PIECE", PIECE)
    down, across = (
        w.define(f"PIECES_{letter}", side // count // PIECE)
        for letter, side, count in zip("MN", block.shape, grid, strict=True)
    )
    if grid == (1, 1):
        return _Part(0, down), _Part(0, across)
    w.comment(f"The {grid[0]} x {grid[1]} warps share out the block. Find where this one starts.")
    warp, columns = w.let("warp", item // w.define("WARP", WARP)), w.define("WARPS_N", grid[1])
    return (
        _Part(w.let("warp_row", warp // columns * down * piece), down),
        _Part(w.let("warp_col", warp % columns * across * piece), across),
    )


def _pipeline(frame: Frame, a: Operand, b: Operand, parts: tuple[_Part, _Part], sums: Tile) -> None:
    w, k0, piece = frame.w, a.step, frame.w.define("PIECE", PIECE)
    stages = w.define("STAGES", frame.schedule.stages)
    lead, steps = w.define("LEAD", stages - 1), w.define("K_STEPS", -(-int(a.depth) // int(k0)))

    def copy(step: Tile, stage: Tile) -> None:
        k = w.let("k", step * k0)
        a.copy(stage, k)
        b.copy(stage, k)

    w.comment("Start to copy the blocks of the first steps. Cells past an edge count as zero.")
    with w.for_("step", 0, lead) as step:
        copy(step, step)
        warps.commit(w)
    held = []
    if sums.shape[0] > 1:
        w.comment("Fragments are held for one turn, and multiplied while the next are loaded.")
        held = [
            w.tile(f"{operand.name}_held", (part.pieces, FRAGMENT.width), FRAGMENT.dtype)
            for operand, part in zip((a, b), parts, strict=True)
        ]
    with w.for_("step", 0, steps) as step:
        w.comment(
            "Wait for this step's blocks. Past the barrier all have arrived, and every\n"
            "warp has finished with the stage that is filled next."
        )
        warps.wait(w, w.define("IN_FLIGHT", stages - 2))
        w.barrier()
        stage = w.let("read_stage", step % stages)
        w.comment("Multiply the blocks, 16 terms at a time.")
        with w.for_("term", 0, k0, piece, unroll=True) as term:
            loaded = a.fragments(stage, *parts[0], term), b.fragments(stage, *parts[1], term)
            w.mma(sums, *(held or loaded))
            for old, new in zip(held, loaded, strict=False):
                old[:] = new
            if steps > lead:
                with w.if_((term == 0) & (step + lead < steps)):
                    w.comment("While the matrix unit is busy, start to copy a later step's blocks.")
                    later = w.let("later", step + lead)
                    copy(later, w.let("write_stage", later % stages))
        warps.commit(w)
    if held:
        w.comment("The last fragments are still held.")
        w.mma(sums, *held)


def _own_tile(frame: Frame, a: Operand, b: Operand, parts: tuple[_Part, _Part], sums: Tile) -> Tile:
    w, (rows, columns), piece = frame.w, parts, frame.w.define("PIECE", PIECE)
    # A tile that has moved would lie across two chunks, which a swizzle takes apart.
    swizzled = frame.schedule.gemm == "mma" and not frame.columns.moves_tiles
    block = w.local("c_block", (a.side, b.side), ir.HALF, swizzled=swizzled)
    w.comment("A lane's sums are scattered. Put them in their places in c_block, as float16.")
    with w.for_("piece", 0, rows.pieces * columns.pieces, unroll=True) as number:
        top = w.let("piece_row", rows.first + number // columns.pieces * piece)
        left = w.let("piece_col", columns.first + number % columns.pieces * piece)
        w.store_fragment(block, (top, left), internal.rows_at(sums, number, 1))
    w.barrier()
    frame.find_tile()  # Only now, since the idle items had to reach every barrier.
    w.comment("Take this item's own tile from the block.")
    return w.load(block, (a.own_start(), b.own_start()), w.tile_shape, name="product")


def multiply_mma(
    frame: Frame, node: Node, a: Place, b: Place, a_operand: Callable[..., Operand] = Operand
) -> Tile:
    """This item's tile of the product of A and B, which is (batch, K, N)."""
    w, frame.resizable = frame.w, False
    depth = product.end_of(frame, *product.depth_of(frame, b.layout.shape[1]))
    left = a_operand(frame, frame.rows, a, depth)
    right = Operand(frame, frame.columns, b._replace(layout=b.layout.picked((0, 2, 1))), depth)
    internal.describe(w, _OVERVIEW + _SWIZZLES[frame.schedule.gemm])
    with frame.section(frame.workspace.tags[node], "Number the items of the work-group."):
        item = w.let("item", w.local_id(1) * w.define("GROUP_N", w.work_group[1]) + w.local_id(0))
        frame.find_batch(by_group=True)
        for operand, number in zip((left, right), _find_block(frame), strict=True):
            operand.find_origin(number)
        parts = _find_parts(frame, item)
        left.share_out(item)
        right.share_out(item)
        w.comment(f"{product.spelt(frame, node)}. Of each of its warp's pieces, a lane has 8 sums.")
        sums = w.tile("sums", (parts[0].pieces * parts[1].pieces, PIECE**2 // WARP), ir.FLOAT)
        if depth:
            _pipeline(frame, left, right, parts, sums)
        return _own_tile(frame, left, right, parts, sums)


def gemm_mma(frame: Frame, node: Node) -> Tile:
    if not node.inputs[0].shape[-1]:
        frame.find_tile()  # There are no terms, and so no blocks.
        return frame.w.tile("acc", frame.w.tile_shape)
    return multiply_mma(frame, node, *product.operands(frame, node))

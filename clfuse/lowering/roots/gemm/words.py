"""The local form of an 8-bit product, which packs neighbouring terms in 32-bit words.

One instruction multiplies the terms of two words and adds the products: four bytes on a GPU, and on
a CPU two bytes that were widened to 16 bits. A work-group packs its blocks as it stages them, so
that serves operands in any order, and nothing wider than a byte is ever in global memory.
"""

from functools import reduce
from operator import or_

from clfuse.core.errors import OptionError
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph.nodes import Node
from clfuse.ir import dots
from clfuse.ir import nodes as ir
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots import product
from clfuse.lowering.roots.gemm.word_blocks import RUN, WORD, WordBlock, local_bytes, widened
from clfuse.lowering.roots.gemm.zero_points import ZeroPoint, zero_tile
from clfuse.lowering.roots.product import Sizes
from clfuse.lowering.schedule import Pair, Schedule, Wanted, fitted, retiled
from clfuse.writer import internal
from clfuse.writer.tile import Tile

_OVERVIEW = """\
A work-group of {rows} x {columns} items computes one BLOCK_M x BLOCK_N block of the result.
It walks along K in steps of BLOCK_K. At each step its items copy a block of each operand to local
memory, with TERMS neighbouring terms packed in each 32-bit word. Each item then multiplies its own
lines, a word at a time. A line is a row of {a} or a column of {b}; in a block, a column."""


def _even(count: int, most: int) -> int:
    """The size of equal parts of `count`, as few as have no more than `most`."""
    return max(-(-count // max(-(-count // most), 1)), 1)


def _work_group(tiling: Tiling, target: Target) -> Pair:
    """A large block stages each cell for more uses, but every unit should have blocks."""
    is_cpu = target.kind == "cpu"
    most = [-(-256 // side) for side in tiling.tile] if is_cpu else [8, 16]
    while True:
        rows, columns = (
            _even(items, side) if is_cpu else max(min(items, side), 1)
            for items, side in zip(tiling.grid, most, strict=True)
        )
        groups = tiling.batches * -(-tiling.grid[0] // rows) * -(-tiling.grid[1] // columns)
        sides = rows * tiling.tile[0], columns * tiling.tile[1]
        is_enough = not is_cpu or groups >= 2 * target.compute_units or max(sides) <= 64
        if is_enough and rows * columns <= target.max_work_group:
            return rows, columns
        longer = int(rows == 1 or (columns > 1 and sides[1] > sides[0]))
        most[longer] = -(-(rows, columns)[longer] // 2)


def _gpu_blocks(domain: Tiling, sizes: Sizes, target: Target) -> tuple[Pair, Pair | None, int]:
    """The tile, the work-group if it is not the usual one, and the most runs in a step.

    Nothing is fetched ahead, so a unit needs many items to hide its loads. Those that have no tile
    still help to copy. The limits were timed on an H200.
    """
    results = sizes.batches * sizes.rows * sizes.columns
    if results >= 24_000 * target.compute_units:
        return fitted((8, 8), domain), None, 4
    is_small = results * sizes.depth < product.HEAVY
    if is_small or sizes.batches >= target.compute_units or target.max_work_group < 256:
        return fitted((4, 4), domain), None, 4

    def fills_device(side: int) -> bool:
        groups = sizes.batches * -(-sizes.rows // (16 * side)) * -(-sizes.columns // (16 * side))
        return 4 * groups >= 3 * target.compute_units

    side = next(filter(fills_device, (4, 2)), 1)
    return fitted((side, side), domain), (16, 16), 8 if side == 4 else 16


def words_schedule(domain: Tiling, sizes: Sizes, options: Wanted, target: Target) -> Schedule:
    if target.kind == "cpu":  # The sums fill three quarters of the registers.
        width = 64 if target.vector_bytes >= 64 else 16
        tile, group, longest = fitted((6, width), domain), None, 16
    else:
        tile, group, longest = _gpu_blocks(domain, sizes, target)
    if options.tile:
        tile, group = options.tile, None
    # Tiles that do not move keep a block's loads aligned.
    tiling = retiled(domain, tile, options.boundary or "partial_last")
    tile, group = tiling.tile, options.work_group or group or _work_group(tiling, target)
    runs = -(-sizes.depth // RUN)
    depths = [options.k0] if options.k0 else [_even(runs, n) for n in range(longest, 0, -1)]
    fitting = [n for n in depths if local_bytes(tile, group, n, target) <= target.local_bytes]
    if not fitting:
        raise OptionError(
            f'gemm="local" with tile={tile}, work_group={group} and k0={depths[-1]} needs '
            f"{local_bytes(tile, group, depths[-1], target):,} bytes of local memory, but "
            f"{target.name} has {target.local_bytes:,}. Make one of the three smaller."
        )
    return Schedule(tiling, group, fitting[0], "local", k0_unit=RUN)


def gemm_words(frame: Frame, node: Node, zeros: list[ZeroPoint]) -> Tile:
    w, tag, edges = frame.w, frame.workspace.tags[node], (frame.rows, frame.columns)
    places = product.operands(frame, node, with_steps=(True, True))
    block_k = w.define("BLOCK_K", frame.schedule.k0 * RUN)
    depth = frame.size("K", places[0].layout.shape[2], block_k)
    end = product.end_of(frame, depth, frame.schedule.k0)
    a, b = (WordBlock(frame, *each, depth, block_k) for each in zip(places, edges, strict=True))
    summed = [block for block, other in ((a, zeros[1]), (b, zeros[0])) if other]
    rows, columns = w.work_group
    names = {"a": places[0].tensor, "b": places[1].tensor}
    internal.describe(w, _OVERVIEW.format(rows=rows, columns=columns, **names))
    frame.resizable = False

    with frame.section(tag, "Find the group's block, and where this item's tile starts in it."):
        item = w.let("item", w.local_id(1) * b.items + w.local_id(0))
        frame.find_batch()
        a.find_lines()
        b.find_lines()
        is_busy = w.let(
            "is_busy", ~reduce(or_, (e.is_idle(w.global_id(e.dimension)) for e in edges))
        )
        if summed:
            w.comment("The zero points will need the sum of each line. Each sum has one owner.")
        for block in summed:
            block.declare_sums(item)
        w.comment(f"{product.spelt(frame, node)}, on the 8-bit values as they are stored.")
        acc = w.tile("acc", w.tile_shape, WORD)
        with w.for_("k", 0, end, block_k) as k:
            a.stage(item, k, end)
            b.stage(item, k, end)
            w.barrier()
            for block in summed:
                block.add_to_sums(item)
            w.comment("Multiply the blocks: an outer product for each word.")
            with w.if_(is_busy):
                # In a variable of its own, PoCL keeps the tile in registers.
                sums = w.tile("block_sum", acc.shape, WORD) if a.is_cpu else acc
                with w.for_("word", 0, a.words, unroll=not a.is_cpu) as word:
                    left, right = a.own_words(word), b.own_words(word)
                    sums[:] = internal.operation(dots.opcode(a.dtype, b.dtype), left, right, sums)
                if a.is_cpu:
                    acc += sums
            w.barrier()
    frame.find_tile()  # Only now, since the idle items had to reach every barrier.

    dtype = product.accumulator_type(frame, node)
    if dtype != WORD:
        acc = w.tile("wide_acc", acc.shape, dtype, widened(frame, acc, dtype))
    if summed:
        rule = "sum((a - za) * (b - zb)) = sum(a * b) - za * sum(b) - zb * (sum(a) - K * za)"
        with frame.section(tag, f"Now the zero points:\n{rule}."):
            za, zb = (
                zero_tile(frame, place, edge, terms, dtype) if terms else None
                for place, edge, terms in zip(places, edges, zeros, strict=True)
            )
            if za is not None:
                acc -= za * b.own_sums(dtype)
            if zb is not None:
                a_sum = a.own_sums(dtype)
                acc -= zb * (
                    a_sum if za is None else a_sum - w.cast(w.constant(end, ir.INT), dtype) * za
                )
    return product.result_of(frame, acc, node)

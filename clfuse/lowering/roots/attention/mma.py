"""Attention on matrix units: each warp has 16 or 32 queries, and keeps their scores in registers.

A lane holds the same cells of a piece of sums as of a fragment of A. So the weights go from the
first product to the second with no exchange, and only a row's maximum and sum cross lanes.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import reduce
from operator import add

import numpy as np

from clfuse.graph.nodes import Node
from clfuse.ir import nodes as ir
from clfuse.ir.warps import CHUNK, PIECE
from clfuse.lowering.chain import Chain
from clfuse.lowering.roots.attention import by_key
from clfuse.lowering.roots.attention.mma_schedule import WarpBlock
from clfuse.lowering.roots.attention.operands import key_stop
from clfuse.lowering.roots.attention.running import KeyWalk
from clfuse.lowering.roots.fold import combiner, fold_lanes
from clfuse.lowering.schedule import WARP
from clfuse.writer import internal, warps
from clfuse.writer.control import Index
from clfuse.writer.sampler import Tensor
from clfuse.writer.tile import Tile

# Where a lane's 8 cells of a piece lie, counted from the first of them.
_DOWN = (0, 0, 8, 8, 0, 0, 8, 8)
_ACROSS = (0, 1, 0, 1, 8, 9, 8, 9)
_SHARERS = 4  # the neighbouring lanes that hold one row of a piece

_OVERVIEW = """\
A work-group takes BLOCK_M queries, and each warp QUERY_PIECES x 16 of them. The keys come
BLOCK_KEYS at a time. Products go by pieces of 16 x 16, of which a lane holds 8 cells in 2 rows.
A warp's scores stay in its registers, and as float16 weights they multiply the values.
Values are copied while the scores are computed, and the next keys while the values are added.
At the end the result passes through q_block, from the lanes to the items that store it."""


def _for_each_cell(pair: Tile) -> Tile:
    """From a value for each of a lane's two rows."""
    return internal.picked_columns(pair, [down // 8 for down in _DOWN])


def _for_each_row(cells: Tile, combine: Callable[[Tile, Tile], Tile]) -> Tile:
    return reduce(combine, (internal.picked_columns(cells, (n, n + 2)) for n in (0, 1, 4, 5)))


def _row(tile: Tile, number: Index) -> Tile:
    return internal.rows_at(tile, number, 1)


class _Walk(KeyWalk):
    def __init__(self, chain: Chain, node: Node) -> None:
        super().__init__(chain, node)
        w, schedule, columns = self.w, self.frame.schedule, self.frame.columns
        block = WarpBlock(schedule.tiling.tile, w.work_group, schedule.k0)
        self.piece, self.chunk = w.define("PIECE", PIECE), w.define("CHUNK", CHUNK)
        self.group_size = w.define("GROUP_SIZE", block.items)
        across = max(schedule.tiling.grid[1], 1)
        self.has_column_groups = across > w.work_group[1]
        used = min(across, w.work_group[1]) * int(columns.tile)
        self.query_pieces, self.key_pieces, self.depth_pieces, self.value_pieces = (
            w.define(f"{name}_PIECES", -(-int(cells) // PIECE))
            for name, cells in (
                ("QUERY", block.query_pieces * PIECE),
                ("KEY", self.block_keys),
                ("DEPTH", self.depth),
                ("VALUE", used),
            )
        )
        self.q_block, self.k_block, self.v_block = (
            w.local(
                f"{name}_block",
                (
                    self.block_m if name == "q" else self.block_keys,
                    w.define(f"{name.upper()}_PITCH", pitch),
                ),
                ir.HALF,
                swizzled=schedule.gemm == "mma",
            )
            for name, pitch in block.pitches(self.sizes.depth).items()
        )

    def find_place(self) -> None:
        w, frame = self.w, self.frame
        across = w.define("GROUP_N", w.work_group[1])
        self.item = w.let("item", w.local_id(1) * across + w.local_id(0))
        self.first_query = w.let("group_query", self.find_block())
        self.first_col: Index = 0
        if self.has_column_groups:
            self.first_col = w.let("group_col", self.group_start(frame.columns, w.group_id(0)))
        warp = self.item // w.define("WARP", WARP)
        self.warp_row = w.let("warp_row", warp * self.query_pieces * self.piece)

    def _stage(self, block: Tensor, source: Tensor, top: Index, left: Index, pieces: int) -> None:
        """Start to copy `pieces` x 16 columns of a block. Cells outside the source are zero."""
        w, (_, height, width) = self.w, source.shape
        per_row = w.define(f"{block.name[0].upper()}_CHUNKS", pieces * PIECE // CHUNK)
        chunks = block.shape[0] * per_row
        with ExitStack() as stack:
            first = stack.enter_context(w.for_("turn", 0, chunks, self.group_size, unroll=True))
            number = w.let("chunk", first + self.item)
            if chunks % self.group_size:
                stack.enter_context(w.if_(number < chunks))
            line, cell = (
                w.let("line", number // per_row),
                w.let("cell", number % per_row * self.chunk),
            )
            at = (self.frame.batch, top + line, left + cell)
            is_short = height % block.shape[0] != 0
            is_narrow = width % (pieces * PIECE) != 0
            if not warps.can_stage(source):
                rows, cols = ("skip_max" if test else "none" for test in (is_short, is_narrow))
                sampler = source.sampler(rows=rows, cols=cols)
                w.store(block, (line, cell), w.load(sampler, at, (1, self.chunk)))
                return
            count = w.clamp(width - at[2], 0, self.chunk) if is_narrow else self.chunk
            if is_short:
                count = w.select(at[1] < height, count, 0)
            count = w.let("count", count) if isinstance(count, Tile) else count
            warps.stage(w, block, (line, cell), source, at, count)

    def stage_keys(self, start: Index) -> None:
        self._stage(self.k_block, self.k, start, 0, self.depth_pieces)

    def _arrive(self) -> None:
        warps.commit(self.w)
        warps.wait(self.w)
        self.w.barrier()

    def _starts(self, pieces: int) -> Tile:
        return self.w.row_numbers(pieces) * self.piece

    @contextmanager
    def _each_piece(self, across: int) -> Iterator[tuple[Tile, Tile]]:
        w = self.w
        with (
            w.for_("m", 0, self.query_pieces, unroll=True) as m,
            w.for_("n", 0, across, unroll=True) as n,
        ):
            yield m, n

    def multiply_keys(self) -> Tile:
        w = self.w
        w.comment("scores = queries @ keys.T, 16 terms at a time.")
        scores = w.tile("scores", (self.query_pieces * self.key_pieces, len(_DOWN)))
        with w.for_("d", 0, self.depth_pieces * self.piece, self.piece, unroll=True) as d:
            rows = self.warp_row + self._starts(self.query_pieces)
            queries = w.load_fragment(self.q_block, (rows, d), name="queries")
            keys = w.load_fragment(self.k_block, (self._starts(self.key_pieces), d), name="keys")
            w.mma(scores, queries, keys)
        return scores

    def hide(self, start: Tile, scores: Tile) -> None:
        w = self.w
        if (hides := self.hides_keys(start, self.first_query + self.warp_row)) is None:
            return
        w.comment("A key that a query does not see gets a weight of zero.")
        with w.if_(hides):
            lane = w.let("lane", self.item % w.define("WARP", WARP))
            first = start + lane % _SHARERS * 2
            keys = queries = w.let("cell_keys", first + internal.numbers(w, "across", _ACROSS))
            if self.sizes.causal:
                first = self.first_query + self.warp_row + lane // _SHARERS
                queries = w.let("cell_queries", first + internal.numbers(w, "down", _DOWN))
            with self._each_piece(self.key_pieces) as (m, n):
                own = _row(scores, m * self.key_pieces + n)
                is_seen = self.is_seen(keys + n * self.piece, queries + m * self.piece)
                own[:] = w.select(is_seen, own, -np.inf)

    def _with_sharers(self, own: Tile, combine: Callable[[Tile, Tile], Tile]) -> None:
        with self.w.for_("mask", 1, 3, unroll=True) as mask:
            own[:] = combine(own, warps.shuffle_xor(self.w, "other", own, mask))

    def weigh(self, scores: Tile, row_max: Tile, row_sum: Tile, sums: Tile) -> Tile:
        """The weights, as fragments in the order that the second product takes them."""
        w, across = self.w, self.key_pieces
        w.comment("Each query's highest score yet. Four neighbouring lanes hold a row's cells.")
        new_max = w.tile("new_max", row_max.shape, ir.FLOAT, row_max)
        with self._each_piece(across) as (m, n):
            own = w.let("score", _row(scores, m * across + n))
            highest = w.let("highest", _for_each_row(own, self.fmax))
            _row(new_max, m)[:] = self.fmax(_row(new_max, m), highest)
        self._with_sharers(new_max, self.fmax)
        w.comment("Weights are relative to that score. If it has risen, the sums shrink.")
        shrink = w.let("shrink", self.exp2(row_max - new_max))
        row_max[:] = new_max
        row_sum *= shrink
        with self._each_piece(self.value_pieces) as (m, n):
            own = _row(sums, m * self.value_pieces + n)
            own *= _for_each_cell(_row(shrink, m))
        weights = internal.unset_tile(w, "weights", (scores.shape[0], len(_DOWN) // 2), ir.UINT)
        with self._each_piece(across) as (m, n):
            below = _row(scores, m * across + n) - _for_each_cell(_row(row_max, m))
            weight, total = w.let("weight", warps.exp2_flushed(below)), _row(row_sum, m)
            total += _for_each_row(weight, add)
            _row(weights, n * self.query_pieces + m)[:] = warps.to_fragment(weight)
        return weights

    def add_values(self, weights: Tile, sums: Tile) -> None:
        w = self.w
        w.comment("sums += weights @ values, 16 keys at a time.")
        with w.for_("n", 0, self.key_pieces, unroll=True) as n:
            at = (n * self.piece, self._starts(self.value_pieces))
            values = w.load_fragment(self.v_block, at, transposed=True, name="values")
            w.mma(sums, internal.rows_at(weights, n * self.query_pieces, self.query_pieces), values)

    def own_tile(self, sums: Tile, row_sum: Tile) -> Tile:
        w, frame = self.w, self.frame
        w.comment("Make each query's weights add up to 1. The result takes the queries' place.")
        self._with_sharers(row_sum, add)
        share = w.let("share", 1 / row_sum)
        with self._each_piece(self.value_pieces) as (m, n):
            result = _row(sums, m * self.value_pieces + n) * _for_each_cell(_row(share, m))
            at = (self.warp_row + m * self.piece, n * self.piece)
            w.store_fragment(self.q_block, at, w.let("result", result))
        w.barrier()
        frame.find_tile()  # Only now, since the idle items had to reach every barrier.
        w.comment("Take this item's own tile from the block.")
        at = (frame.row - self.first_query, frame.col - self.first_col)  # type: ignore[assignment]
        return w.load(self.q_block, at, w.tile_shape, name="attended")

    def repair(self, tile: Tile) -> Tile:
        w = self.w
        w.comment(
            "A weight of zero does not hide a value that is NaN or infinite, but a later key must "
            "have\nno effect. So a tile with a NaN, which is rare, is computed again key by key."
        )
        own = w.tile("result", w.tile_shape, ir.FLOAT, self.chain.convert(tile, ir.FLOAT))
        columns = w.tile("column_sums", (1, w.tile_shape[1]))
        with w.for_("m", 0, w.tile_shape[0], unroll=True) as m:
            columns += _row(own, m)
        total = fold_lanes(w, columns, combiner(w, "sum"), "tile_sum")
        with w.if_(internal.builtin(w, "isnan", total)):
            own[:] = by_key.attend(self.chain, self.node)
        return own

    def run(self) -> Tile:
        w = self.w
        self.find_place()
        stop = key_stop(self.frame, self.sizes, self.first_query, self.block_m)
        factor = self.factor(ir.FLOAT)
        w.comment("Start to copy the queries and the first keys, in chunks of 16 bytes.")
        self._stage(self.q_block, self.q, self.first_query, 0, self.depth_pieces)
        self.stage_keys(0)
        w.comment("For a lane's two rows of a piece: the highest score, and its part of the sum.")
        row_max, row_sum = self.no_scores_yet((self.query_pieces, 2), ir.FLOAT)
        sums = w.tile("sums", (self.query_pieces * self.value_pieces, len(_DOWN)))
        with w.for_("key_start", 0, stop, self.block_keys) as start:
            w.comment("Wait for the keys. The last values are then done with, so copy the next.")
            self._arrive()
            self._stage(self.v_block, self.v, start, self.first_col, self.value_pieces)
            scores = self.multiply_keys()
            w.comment("Wait for the values. The keys are then done with, so copy the next.")
            self._arrive()
            with w.if_(start + self.block_keys < stop):
                self.stage_keys(start + self.block_keys)
            scores *= factor
            self.hide(start, scores)
            self.add_values(self.weigh(scores, row_max, row_sum, sums), sums)
        tile = self.own_tile(sums, row_sum)
        return self.repair(tile) if self.sizes.causal else self.chain.convert(tile, ir.FLOAT)


def lower(chain: Chain, node: Node) -> Tile:
    internal.describe(chain.w, _OVERVIEW)
    with chain.frame.section(chain.frame.workspace.tags[node], "The place of this item's warp."):
        return _Walk(chain, node).run()

"""Attention for a CPU: a work-item takes a block of queries, with one query in each lane.

It keeps the queries, their scores and their results transposed. Both products then multiply whole
vectors by single cells of k and v, which need no packing, and the softmax never crosses lanes.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from clfuse.core.errors import OptionError
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph.interval import register_type
from clfuse.graph.nodes import Node, memory_layout
from clfuse.lowering.chain import Chain
from clfuse.lowering.roots.attention.blocks import BlockKernel, in_blocks, rounded_up
from clfuse.lowering.roots.attention.operands import key_stop, places, sizes_of
from clfuse.lowering.schedule import Schedule, Wanted, fitted, power_of_two_within
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.sampler import Tensor
from clfuse.writer.tile import Tile

_SIDE = 16  # of the squares that are transposed
_MAX_LANES = 64
_KEYS = 64  # in a block


def _is_staged(operand: Node, node: Node) -> bool:
    """Single cells of float16 are slow to load, and rows that lie far apart evict each other."""
    rows = memory_layout(operand).picked([-2, -1])
    is_dense = replace(rows, offset=0).is_dense
    return operand.dtype != register_type(node.dtype) or not is_dense


def _side(lanes: int) -> int:
    """The largest power of two that divides the lanes, up to `_SIDE`."""
    return min(_SIDE, lanes & -lanes)


def _result_rows(width: int, tile: int, step: int) -> int:
    return max(rounded_up(width, tile), rounded_up(width, step))


def _local_bytes(node: Node, found: Schedule) -> int:
    sizes, (queries, keys) = sizes_of(node), found.block
    results = _result_rows(sizes.width, found.tiling.tile[1], found.k0)
    cells = queries * (rounded_up(sizes.depth, _SIDE) + keys + results)
    cells += sum(keys * x.shape[-1] for x in node.inputs[1:3] if _is_staged(x, node))
    return cells * register_type(node.dtype).itemsize


def fitting(node: Node, domain: Tiling, options: Wanted, target: Target) -> Schedule | None:
    """The largest blocks that local memory has room for, if it has for any."""
    sizes, size = sizes_of(node), register_type(node.dtype).itemsize
    # A step's sums fill half of the vector registers: 16 of 32 with AVX-512, or else 8 of 16.
    sums = (16 if target.vector_bytes >= 64 else 8) * max(target.vector_bytes // size, 1)
    lanes = min(max(sums // 4, 8), _MAX_LANES)
    side = min(_SIDE, lanes)
    tile = options.tile or fitted((side, side), domain)
    tiling, even = in_blocks(domain, tile, options, lanes)
    for v0 in [options.v0] if options.v0 else range(even, 0, -1):
        own = v0 * tile[0]  # The lanes are whole vectors, so a few may have no query.
        queries = rounded_up(own, min(side, power_of_two_within(2 * own - 1)))
        if queries > _MAX_LANES:
            raise OptionError(
                f"v0={v0} tiles of {tile[0]} rows are {own} queries, but a block of "
                f"attention has {_MAX_LANES} at most. Use v0={_MAX_LANES // tile[0]}."
            )
        k0 = options.k0 or (8 if sums >= 8 * queries else 4)
        most = max(-(-min(_KEYS, sizes.keys) // k0), 1)
        for h0 in [options.h0] if options.h0 else (most, -(-most // 2), -(-most // 4)):
            block, steps = (queries, h0 * k0), (_side(queries), k0)
            found = Schedule(tiling, (1, 1), k0, "packed", v0, h0, block=block, steps=steps)
            if _local_bytes(node, found) <= target.local_bytes:
                return found
    return None


class _Kernel(BlockKernel):
    def __init__(self, chain: Chain, node: Node) -> None:
        super().__init__(chain, node)
        frame, w = self.frame, self.w
        self.lanes = self.queries
        q, k, v = places(frame, node)
        self.q = frame.tensor(q, (None, frame.rows.length, self.depth))
        self.k = frame.tensor(k, (None, self.keys, self.depth))
        self.v = frame.tensor(v, (None, self.keys, self.width))
        self.side = w.define("SIDE", _side(self.lanes))
        results = _result_rows(self.width, w.tile_shape[1], self.step)
        self.q_block, self.weights, self.results = (
            w.local(name, (rows, self.lanes), self.dtype)
            for name, rows in [
                ("q_block", rounded_up(self.depth, self.side)),
                ("weights", self.block),
                ("results", results),
            ]
        )
        self.first_query = frame.find_block()

    def _row(self, name: str, value: Any = 0) -> Tile:
        return self.w.tile(name, (1, self.lanes), self.dtype, value)

    def pack_queries(self) -> None:
        w, side, rows = self.w, self.side, self.frame.rows
        w.comment("Scale the queries, and transpose them into q_block, a square at a time.")
        is_ragged = rows.length % self.lanes or self.lanes != rows.each * rows.tile
        q = self.q.sampler(
            rows="clamp_to_nearest_max" if is_ragged else "none", cols="partial_last"
        )
        with w.for_("lane", 0, self.lanes, side) as lane, w.for_("d", 0, self.depth, side) as d:
            square = w.load(
                q, (self.frame.batch, self.first_query + lane, d), (side, side), name="square"
            )
            scaled = self.chain.convert(square, self.dtype) * self.chain.value(self.node.inputs[3])
            w.store(self.q_block, (d, lane), internal.turned(w, "turned", w.let("scaled", scaled)))

    def block_of(self, name: str, first: Tile, count: Index) -> tuple[Tensor, tuple[Index, ...]]:
        """Where to read this block of k or v, and the coordinates of its first row."""
        w, source, operand = self.w, getattr(self, name), self.node.inputs["qkv".index(name)]
        if not _is_staged(operand, self.node):
            return source, (self.frame.batch, first)
        w.comment(f"Copy the block of {name}, so that its cells are quick to load one by one.")
        width, side = source.shape[2], min(_SIDE, source.shape[2])
        block = w.local(f"{name}_block", (self.block, width), self.dtype)
        with w.for_("j", 0, count) as j, w.for_("d", 0, width, side) as d:
            at = (self.frame.batch, first + j, d)
            cells = w.load(source.sampler(cols="partial_last"), at, (1, side), name="cells")
            w.store(
                block.sampler(cols="partial_last"), (j, d), self.chain.convert(cells, self.dtype)
            )
        return block, (0,)

    def score(self, first: Tile, count: Index, new_max: Tile) -> None:
        w, step = self.w, self.step
        k, (*batch, top) = self.block_of("k", first, count)
        w.comment("Scores: K0 keys at a time, against all the queries.")
        with w.for_("j", 0, count, step) as j:
            rows: Tile = top + j
            if isinstance(count, Tile) and self.has_short_step:
                w.comment("A step that passes the last key takes it again.")
                rows = w.let("key_row", top + w.min(j + w.row_numbers(step), count - 1))
            score = w.tile("score", (step, self.lanes), self.dtype)
            with w.for_("d", 0, self.depth) as d:
                cells = w.load(k, (*batch, rows, d), (step, 1), name="k_cell")
                score += cells @ w.load(self.q_block, (d, 0), (1, self.lanes), name="q_row")
            if self.sizes.causal:
                with w.if_(first + j + step - 1 > self.first_query):
                    w.comment("On the diagonal, some queries come before these keys.")
                    is_seen = first + j + w.row_numbers(step) <= self.query
                    score[:] = w.select(is_seen, score, -np.inf)
            w.store(self.weights, (j, 0), score)

            def keep_highest(row: Tile) -> None:
                new_max[:] = w.select(row > new_max, row, new_max)

            internal.each_row(w, keep_highest, score)

    @property
    def has_short_step(self) -> bool:
        rows = self.frame.rows
        is_shifted = rows.is_ragged and rows.name in ("partial_first", "overlap")
        ends_anywhere = is_shifted or rows.each * rows.tile % self.step
        if not self.sizes.causal:
            return self.keys % self.step != 0
        return bool(min(self.sizes.keys, self.sizes.queries) % self.step or ends_anywhere)

    def weigh(self, count: Index, new_max: Tile, row_max: Tile, row_sum: Tile) -> Tile:
        w = self.w
        w.comment("Weights are relative to the highest score yet. If that rose, the sums shrink.")
        shrink = w.let("shrink", w.exp(row_max - new_max))
        row_max[:] = new_max
        block_sum = self._row("block_sum")
        with w.for_("j", 0, count) as j:
            score = w.load(self.weights, (j, 0), (1, self.lanes), name="score")
            weight = w.let("weight", w.exp(score - row_max))
            block_sum += weight
            w.store(self.weights, (j, 0), weight)
        row_sum[:] = w.fma(row_sum, shrink, block_sum)
        return shrink

    def add_values(self, first: Tile, count: Index, shrink: Tile) -> None:
        w, step, shape = self.w, self.step, (self.step, self.lanes)
        v, (*batch, top) = self.block_of("v", first, count)
        # As (column, key), a tile has one row for each row of the results.
        by_column = internal.with_axes(v, (*range(len(batch)), len(batch) + 1, len(batch)))
        v_cells = by_column.sampler(rows="clamp_to_nearest_max" if self.width % step else "none")

        def factors(col: Tile, j: Tile) -> tuple[Tile, Tile]:
            cells = w.load(v_cells, (*batch, col, top + j), (step, 1), name="v_cell")
            return cells, w.load(self.weights, (j, 0), (1, self.lanes), name="weight")

        w.comment("Add the weighted values to the results, K0 columns at a time.")
        open_keys = count
        if self.sizes.causal:
            open_keys = w.let("seen_by_all", w.clamp(self.first_query + 1 - first, 0, count))
        with w.for_("col", 0, self.width, step) as col:
            total = w.tile("total", shape, self.dtype)
            with w.for_("j", 0, open_keys) as j:
                cells, weight = factors(col, j)
                total += cells @ weight
            if self.sizes.causal:
                w.comment("A masked key is left out, since a weight of 0 would not hide a NaN.")
                with w.for_("j", open_keys, count) as j:
                    added = w.fma(*factors(col, j), total)
                    total[:] = w.select(first + j <= self.query, added, total)
            before = w.load(self.results, (col, 0), shape, name="before")
            w.store(self.results, (col, 0), w.fma(before, shrink, total))

    def write(self) -> Tile:
        w, frame, (m0, n0) = self.w, self.frame, self.w.tile_shape
        tag = frame.workspace.tags[self.node]
        frame.notes.append("Each query has a lane: a column of q_block, weights and results.")
        with frame.tagged(tag):
            self.pack_queries()
            w.comment("Each query's highest score, sum of weights, and sum of weighted values.")
            row_max = self._row("row_max", float(np.finfo(self.dtype).min))
            row_sum = self._row("row_sum")
            with w.for_("col", 0, self.results.shape[0]) as col:
                w.store(self.results, (col, 0), row_sum)
            stop = key_stop(
                frame, self.sizes, self.first_query, w.define("V0", frame.rows.each) * m0
            )
            if self.sizes.causal:
                self.query = w.let("query", self.first_query + internal.lane_numbers(w, self.lanes))
            with w.for_("first_key", 0, stop, self.block) as first:
                count: Index = self.block
                if self.sizes.causal or self.keys % self.block:
                    count = w.let("count", w.min(stop - first, self.block))
                new_max = self._row("new_max", row_max)
                self.score(first, count, new_max)
                self.add_values(first, count, self.weigh(count, new_max, row_max, row_sum))
            w.comment("Make each query's weights add up to 1.")
            with w.for_("col", 0, self.width) as col:
                total = w.load(self.results, (col, 0), (1, self.lanes), name="total")
                w.store(self.results, (col, 0), total / row_sum)
        frame.enter_tiles()
        with frame.section(tag, "Transpose the tile back, so that each query has a row."):
            at = (frame.col, frame.row - self.first_query)
            return internal.turned(w, "acc", w.load(self.results, at, (n0, m0), name="result"))


def lower(chain: Chain, node: Node) -> Tile:
    return _Kernel(chain, node).write()

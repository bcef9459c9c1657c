"""Attention whose work-groups stage blocks of keys and values in local memory.

Both products run as in a GEMM, from tiles in registers. The weights pass from the first to the
second through local memory, because an item's result needs those of all the items beside it.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from operator import add

import numpy as np

from clfuse.graph.interval import register_type
from clfuse.graph.nodes import Node
from clfuse.lowering.chain import Chain
from clfuse.lowering.roots.attention.local_schedule import VECTOR, KeyBlock
from clfuse.lowering.roots.attention.operands import key_stop
from clfuse.lowering.roots.attention.running import KeyWalk
from clfuse.lowering.schedule import Pair, rounded_up
from clfuse.writer import internal
from clfuse.writer.sampler import Tensor
from clfuse.writer.tile import Tile

_OVERVIEW = """\
A work-group of {rows} x {columns} items takes BLOCK_M queries, and the keys BLOCK_KEYS at a time.
For each block an item computes M0 x K0 scores: its own queries, with every GROUP_N-th key.
It shares their weights with the items beside it, and adds weights @ values to its tile.
q_block holds the queries throughout, and kv_block a block's keys and then its values.
An item's query i has the row [i][item_row] of q_block, weight_block and row_parts. That order,
and the padding of each row to its pitch, keep neighbouring items in different banks."""


def _folded(tile: Tile, combine: Callable[[Tile, Tile], Tile]) -> Tile:
    return reduce(combine, (tile[:, column] for column in range(tile.shape[1])))


class _Walk(KeyWalk):
    def __init__(self, chain: Chain, node: Node) -> None:
        super().__init__(chain, node)
        w, schedule = self.w, self.frame.schedule
        self.dtype, (self.m0, self.n0) = register_type(node.dtype), w.tile_shape
        self.k0, self.vector = w.define("K0", schedule.k0), w.define("VECTOR", VECTOR)
        self.group_m, self.group_n = map(w.define, ("GROUP_M", "GROUP_N"), w.work_group)
        padded = rounded_up(self.sizes.depth, VECTOR)
        self.padded_depth = w.define("PADDED_DEPTH", padded) if padded > self.depth else self.depth
        # A tile's columns lie in vectors, each beside the same vector of the next item's tile.
        self.chunk = self.vector if self.n0 % VECTOR == 0 else self.n0
        pitch = KeyBlock(schedule.tiling.tile, w.work_group, schedule.k0).pitches(self.sizes.depth)
        q, kv, weight = (w.define(f"{name.upper()}_PITCH", n) for name, n in pitch.items())
        self.q_block = w.local("q_block", (self.m0, self.group_m, q), self.dtype)
        self.kv_block = w.local("kv_block", (self.block_keys, kv), self.dtype)
        self.weight_block = w.local("weight_block", (self.m0, self.group_m, weight), self.dtype)
        self.row_parts = w.local("row_parts", (self.m0, self.group_m, self.group_n), self.dtype)

    def find_place(self) -> None:
        w, frame = self.w, self.frame
        self.y, self.x = w.let("item_row", w.local_id(1)), w.let("item_col", w.local_id(0))
        self.first_query = self.find_block()
        if self.sizes.causal:
            self.first_query = w.let("group_query", self.first_query)
        self.query = w.let("query", frame.rows.start(frame.item_id(1)))
        self.v_col = w.let("v_col", frame.columns.start(w.global_id(0)))

    def own_rows(self, column: Tile) -> tuple[Tile, Tile, Tile]:
        """A place in the row of each of this item's queries, in local memory."""
        i = self.w.row_numbers(self.m0)
        return i, self.y + i * 0, column  # As a column, the item's row is the same for each i.

    @contextmanager
    def _turns(self, name: str, own: Tile, step: int, stop: int) -> Iterator[Tile]:
        """A loop over `own`, `own` + `step` and so on, which all items count alike to unroll it."""
        w = self.w
        with w.for_(f"{name}_turn", 0, stop, step, unroll=stop <= 8 * step) as turn:
            place = w.let(name, turn + own)
            if stop % step:
                with w.if_(place < stop):
                    yield place
            else:
                yield place

    def _depth_turns(self) -> Iterator[Tile]:
        own, step = self.x * self.vector, self.group_n * self.vector
        with self._turns("d", own, step, self.padded_depth) as d:
            yield d

    def _fetch(
        self, tensor: Tensor, at: tuple[Tile, Tile], shape: Pair, tested: tuple[bool, bool]
    ) -> Tile:
        """Cells outside count as zero. Only rows that cross the edge are read cell by cell."""
        width = tensor.shape[2]
        crosses = width % shape[1] != 0
        rows, cols = ("skip_max" if test else "none" for test in (tested[0], crosses))
        sampler, where = tensor.sampler(rows=rows, cols=cols), None
        if tested[1] and not crosses:
            where = at[1] < width
        cells = self.w.load(sampler, (self.frame.batch, *at), shape, where=where)
        return self.chain.convert(cells, self.dtype)

    def stage_queries(self) -> None:
        self.w.comment("The items of a row copy their queries. Cells outside q count as zero.")
        tested = self.sizes.queries % self.block_m != 0, self.depth < self.padded_depth
        for d in self._depth_turns():
            cells = self._fetch(self.q, (self.query, d), (self.m0, self.vector), tested)
            self.w.store(self.q_block, self.own_rows(d), cells)

    def stage_keys(self, start: Tile) -> None:
        self.w.comment("Copy the block's keys: each row of items takes every GROUP_M-th.")
        tested = self.has_last_keys, self.depth < self.padded_depth
        for d in self._depth_turns():  # A test of d between the loads would make each wait.
            with self._turns("key", self.y, self.group_m, self.block_keys) as key:
                cells = self._fetch(self.k, (start + key, d), (1, self.vector), tested)
                self.w.store(self.kv_block, (key, d), cells)

    def _value_slots(self) -> Iterator[tuple[slice, Tile]]:
        for part, first in enumerate(range(0, self.n0, self.chunk)):
            yield np.s_[first : first + self.chunk], (part * self.group_n + self.x) * self.chunk

    def stage_values(self, start: Tile) -> None:
        apart = "\nA row holds the first VECTOR columns of every tile, then the next."
        self.w.comment(
            "The keys are done with, so the values take their place."
            + apart * (self.chunk < self.n0)
        )
        tested = self.has_last_keys, self.sizes.width % (self.group_n * self.n0) != 0
        with self._turns("key", self.y, self.group_m, self.block_keys) as key:
            cells = self._fetch(self.v, (start + key, self.v_col), (1, self.n0), tested)
            for columns, slot in self._value_slots():
                self.w.store(self.kv_block, (key, slot), cells[:, columns])

    def scores(self, start: Tile, factor: Tile) -> Tile:
        w = self.w
        w.comment("scores = queries @ keys.T, VECTOR terms at a time.")
        scores = w.tile("scores", (self.m0, self.k0), self.dtype)
        with w.for_("d", 0, self.padded_depth, self.vector) as d:
            own_keys = self.x + w.row_numbers(self.k0) * self.group_n
            at, shape = self.own_rows(d), (self.m0, self.vector)
            queries = w.load(self.q_block, at, shape, name="queries")
            keys = w.load(self.kv_block, (own_keys, d), (self.k0, self.vector), name="keys")
            scores += queries @ keys.T
        scores *= factor
        if (hides := self.hides_keys(start, self.query)) is not None:
            w.comment("A key that a query does not see gets a weight of zero.")
            with w.if_(hides):
                numbers = internal.lane_numbers(w, self.k0)
                key = w.let("key", start + self.x + numbers * self.group_n)
                is_seen = self.is_seen(key, self.query + w.row_numbers(self.m0))
                scores[:] = w.select(is_seen, scores, -np.inf)
        return scores

    def show(self, part: Tile) -> None:
        self.w.store(self.row_parts, self.own_rows(self.x), part)
        self.w.barrier()

    def gather(self, total: Tile, combine: Callable[[Tile, Tile], Tile]) -> None:
        w = self.w
        with w.for_("other", 0, self.group_n, unroll=True) as other:
            at, shape = self.own_rows(other), (self.m0, 1)
            part = w.load(self.row_parts, at, shape, name="part")
            total[:] = combine(total, part)

    def weigh(self, scores: Tile, row_max: Tile, row_sum: Tile, acc: Tile) -> None:
        w = self.w
        w.comment("Weights are relative to the highest score yet. If that rises, the sums shrink.")
        new_max = w.tile("new_max", row_max.shape, self.dtype, row_max)
        self.gather(new_max, self.fmax)
        shrink = w.let("shrink", self.exp2(row_max - new_max))
        weights = w.let("own_weights", self.exp2(scores - new_max))
        row_max[:] = new_max
        row_sum[:] = row_sum * shrink + _folded(weights, add)
        acc *= shrink
        w.store(self.weight_block, self.own_rows(self.x), weights, dilation=(1, self.group_n))

    def _add_keys(self, count: int, add_them: Callable[[Tile, Tile, Tile], None]) -> None:
        w = self.w
        with w.for_("key", 0, self.block_keys, count) as key:
            at, shape = self.own_rows(key), (self.m0, count)
            weights = w.load(self.weight_block, at, shape, name="weights")
            values = internal.unset_tile(w, "values", (count, self.n0), self.dtype)
            for columns, slot in self._value_slots():
                internal.fill(w, values[:, columns], self.kv_block, (key, slot))
            add_them(key, weights, values)

    def add_values(self, start: Tile, acc: Tile) -> None:
        w = self.w
        count = self.vector if self.block_keys % VECTOR == 0 else math.gcd(self.block_keys, 2)

        def add_all(key: Tile, weights: Tile, values: Tile) -> None:
            acc[:] += weights @ values

        def add_seen(key: Tile, weights: Tile, values: Tile) -> None:
            is_seen = start + key <= self.query + w.row_numbers(self.m0)
            acc[:] = w.select(is_seen, w.fma(weights, values, acc), acc)

        w.comment("acc += weights @ values")
        if not self.sizes.causal:
            self._add_keys(count, add_all)
            return
        with w.if_(start + self.block_keys <= self.first_query + 1):
            self._add_keys(count, add_all)
        with w.else_():
            w.comment("On the diagonal, go key by key: a weight of zero would not hide a NaN.")
            self._add_keys(1, add_seen)

    def run(self) -> Tile:
        w = self.w
        self.find_place()
        stop = key_stop(self.frame, self.sizes, self.first_query, self.block_m)
        factor = self.factor(self.dtype)
        self.stage_queries()
        w.comment("Each query's highest score, this item's part of its weights' sum, and the tile.")
        row_max, row_sum = self.no_scores_yet((self.m0, 1), self.dtype)
        acc = w.tile("acc", w.tile_shape, self.dtype)
        with w.for_("key_start", 0, stop, self.block_keys) as start:
            self.stage_keys(start)
            w.barrier()
            scores = self.scores(start, factor)
            w.comment("Show this item's highest score for each query to the items beside it.")
            self.show(_folded(scores, self.fmax))
            self.stage_values(start)
            self.weigh(scores, row_max, row_sum, acc)
            w.barrier()
            self.add_values(start, acc)
            w.barrier()
        w.comment("Add up the parts of each sum, and so make each query's weights add up to 1.")
        self.show(row_sum)
        total = w.tile("total", row_sum.shape, self.dtype)
        self.gather(total, add)
        acc *= w.let("share", 1 / total)
        return acc


def lower(chain: Chain, node: Node) -> Tile:
    frame, (rows, columns) = chain.frame, chain.w.work_group
    internal.describe(chain.w, _OVERVIEW.format(rows=rows, columns=columns))
    with frame.section(frame.workspace.tags[node], "This item's first query, and column of v."):
        acc = _Walk(chain, node).run()
    frame.find_tile()  # Only now, since the idle items had to reach every barrier.
    return acc

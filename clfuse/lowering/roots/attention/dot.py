"""Attention for a CPU and a few queries, as when a model generates one token at a time.

Vectors run along the rows of k and v, so each is read once, in the order of memory.
"""

import numpy as np

from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph.interval import register_type
from clfuse.graph.nodes import Node
from clfuse.lowering.chain import Chain
from clfuse.lowering.roots.attention.blocks import BlockKernel, in_blocks, rounded_up
from clfuse.lowering.roots.attention.operands import key_stop, places, sizes_of
from clfuse.lowering.roots.fold import combiner, fold_lanes
from clfuse.lowering.schedule import Schedule, Wanted, fitted, power_of_two_within
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile

_QUERIES, _KEYS = 16, 64  # in a block, at most


def fitting(node: Node, domain: Tiling, options: Wanted, target: Target) -> Schedule | None:
    """The largest block of queries whose results local memory has room for, if it has for any."""
    sizes, size = sizes_of(node), register_type(node.dtype).itemsize
    tile = options.tile or fitted((1, 64), domain)
    tiling, even = in_blocks(domain, tile, options, _QUERIES)
    # A step's keys and a vector's lanes make a square, which is halved until it is one row.
    k0 = power_of_two_within(
        options.k0 or min(target.vector_bytes // size, 16, 2 * sizes.depth - 1)
    )
    h0 = options.h0 or -(-min(_KEYS, sizes.keys) // k0)
    for v0 in [options.v0] if options.v0 else range(even, 0, -1):
        queries, keys = v0 * tile[0], h0 * k0
        if (queries * (rounded_up(sizes.width, tile[1]) + 2) + keys) * size <= target.local_bytes:
            return Schedule(tiling, (1, 1), k0, "dot", v0, h0, block=(queries, keys))
    return None


class _Kernel(BlockKernel):
    def __init__(self, chain: Chain, node: Node) -> None:
        super().__init__(chain, node)
        frame, w = self.frame, self.w
        q, k, v = places(frame, node)
        self.q, self.k, self.v = (
            frame.tensor(place, (None, *shape)).sampler(cols="partial_last")
            for place, shape in [
                (q, (frame.rows.length, self.depth)),
                (k, (self.keys, self.depth)),
                (v, (self.keys, self.width)),
            ]
        )
        self.weights = w.local("weights", (self.block,), self.dtype)
        self.row_max, self.row_sum, self.results = (
            w.local(name, (self.queries, columns), self.dtype)
            for name, columns in [
                ("row_max", 1),
                ("row_sum", 1),
                ("results", rounded_up(self.width, w.tile_shape[1])),
            ]
        )
        self.first_query = frame.find_block()

    def score(self, query: Tile, first: Tile, count: Index, old_max: Tile) -> Tile:
        """Put the block's scores in `weights`, and give the highest score yet."""
        w, step, batch = self.w, self.step, self.frame.batch
        is_ragged = self.sizes.causal or self.keys % step
        w.comment("Scores, K0 keys at a time. Each has a row of lanes for its dot product.")
        highest = w.tile("highest", (1, step), self.dtype, old_max)
        with w.for_("j", 0, count, step) as j:
            rows = first + j
            if is_ragged:
                w.comment("A step that passes the query's last key takes that again.")
                rows = w.let("key_row", first + w.min(j + w.row_numbers(step), count - 1))
            lanes = w.tile("lanes", (step, step), self.dtype)
            with w.for_("d", 0, self.depth, step) as d:
                a = w.load(self.q, (batch, query, d), (1, step), name="q_part")
                b = w.load(self.k, (batch, rows, d), (step, step), name="k_part")
                lanes[:] = w.fma(*(self.chain.convert(x, self.dtype) for x in (a, b)), lanes)
            score = internal.row_totals(w, lanes) * self.chain.value(self.node.inputs[3])
            if is_ragged:
                score = w.select(j + internal.lane_numbers(w, step) < count, score, -np.inf)
            score = w.let("score", score)
            w.store(self.weights, (j,), score)
            highest[:] = w.select(score > highest, score, highest)
        return fold_lanes(w, highest, lambda a, b: w.select(a > b, a, b), "new_max")

    def weigh(self, count: Index, new_max: Tile) -> Tile:
        """Turn the scores into weights, and give their sum."""
        w = self.w
        sums = w.tile("sums", (1, self.step), self.dtype)
        with w.for_("j", 0, count, self.step) as j:
            score = w.load(self.weights, (j,), sums.shape, name="score")
            weight = w.let("weight", w.exp(score - new_max))
            sums += weight
            w.store(self.weights, (j,), weight)
        return fold_lanes(w, sums, combiner(w, "sum"), "block_sum")

    def take_block(self, own: Tile, first: Tile) -> None:
        """For the query at this place among the item's own."""
        w, n0 = self.w, self.w.tile_shape[1]
        query = w.let("query", self.first_query + own)
        count: Index = self.block
        if self.sizes.causal or self.keys % self.block:
            stop = w.min(query + 1, self.keys) if self.sizes.causal else self.keys
            count = w.let("count", w.min(stop - first, self.block))
        old_max = w.load(self.row_max, (own, 0), name="old_max")
        new_max = self.score(query, first, count, old_max)
        w.comment("Weights are relative to the highest score yet. If that rose, the sums shrink.")
        w.store(self.row_max, (own, 0), new_max)
        shrink = w.let("shrink", w.exp(old_max - new_max))
        block_sum = self.weigh(count, new_max)
        old_sum = w.load(self.row_sum, (own, 0), name="old_sum")
        w.store(self.row_sum, (own, 0), w.fma(old_sum, shrink, block_sum))
        w.comment("Add the weighted values to the results, N0 columns at a time.")
        with w.for_("col", 0, self.width, n0) as col:
            total = w.tile("total", (1, n0), self.dtype)
            with w.for_("j", 0, count) as j:
                value = w.load(self.v, (self.frame.batch, first + j, col), (1, n0), name="value")
                weight = w.load(self.weights, (j,), name="weight")
                total += weight @ self.chain.convert(value, self.dtype)
            before = w.load(self.results, (own, col), (1, n0), name="before")
            w.store(self.results, (own, col), w.fma(before, shrink, total))

    def write(self) -> Tile:
        w, frame, (m0, n0) = self.w, self.frame, self.w.tile_shape
        tag, length = frame.workspace.tags[self.node], frame.rows.length
        with frame.section(tag, "Each query's highest score, sum of weights, and weighted values."):
            with w.for_("own", 0, self.queries) as own:
                w.store(self.row_max, (own, 0), float(np.finfo(self.dtype).min))
                w.store(self.row_sum, (own, 0), 0)
                with w.for_("col", 0, self.width, n0) as col:
                    w.store(self.results, (own, col), w.tile("zeros", (1, n0), self.dtype))
            queries: Index = self.queries
            if length % self.queries or frame.rows.is_ragged:
                queries = w.let("queries", w.min(length - self.first_query, self.queries))
            stop = key_stop(frame, self.sizes, self.first_query, queries)
            w.comment("The queries take turns at each block of keys, while it is in the cache.")
            with (
                w.for_("first_key", 0, stop, self.block) as first,
                w.for_("own", 0, queries) as own,
            ):
                self.take_block(own, first)
        frame.enter_tiles()
        with frame.section(tag, "Make each query's weights add up to 1."):
            own = w.let("own", frame.row - self.first_query)
            acc = w.load(self.results, (own, frame.col), (m0, n0), name="acc")
            acc /= w.load(self.row_sum, (own, 0), (m0, 1), name="weight_sum")
        return acc


def lower(chain: Chain, node: Node) -> Tile:
    return _Kernel(chain, node).write()

"""The plainest form of attention: a work-item has one tile of the result, and takes key by key."""

from dataclasses import replace

import numpy as np

from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph.interval import register_type
from clfuse.graph.nodes import Node
from clfuse.lowering.chain import Chain
from clfuse.lowering.roots import product
from clfuse.lowering.roots.attention.operands import (
    AttentionSizes,
    key_stop,
    places,
    sizes_of,
    tiling_of,
)
from clfuse.lowering.roots.fold import combiner, fold_lanes
from clfuse.lowering.schedule import Schedule, Wanted, fitted, looping, power_of_two_within
from clfuse.writer import internal
from clfuse.writer.tile import Tile


def schedule(domain: Tiling, sizes: AttentionSizes, options: Wanted, target: Target) -> Schedule:
    is_cpu = target.kind == "cpu"
    tiling = tiling_of(
        domain, options.tile or fitted((4, 64) if is_cpu else (1, 16), domain), options
    )
    k0 = power_of_two_within(min(16 if is_cpu else 4, sizes.depth))
    found = looping(tiling, options, target, k0)
    return replace(found, block=(tiling.tile[0], 1), steps=(found.k0, 1))


def attend(chain: Chain, node: Node) -> Tile:
    """For a work-item that has found its tile."""
    frame, w, sizes = chain.frame, chain.w, sizes_of(node)
    (m0, n0), dtype = w.tile_shape, register_type(node.dtype)
    keys, (depth, step) = w.define("KEYS", sizes.keys), product.depth_of(frame, sizes.depth)
    q_place, k_place, v_place = places(frame, node)
    q = frame.tensor(q_place, (None, frame.rows, depth))
    k = frame.tensor(k_place, (None, keys, depth))
    v = frame.tensor(v_place, (None, keys, frame.columns))
    rows, cols = frame.load_modes()

    def add_terms(lanes: Tile, key: Tile, start: int, stop: int) -> None:
        count = step if lanes.shape[1] > 1 else 1
        with w.for_("d", start, stop, count) as d:
            at = (frame.batch, frame.row, d)
            a = w.load(q.sampler(rows=rows), at, (m0, count), name="q_part")
            b = w.load(k, (frame.batch, key, d), (1, count), name="k_part")
            lanes[:] = w.fma(chain.convert(a, dtype), chain.convert(b, dtype), lanes)

    def scores(key: Tile) -> Tile:
        w.comment("The key's score for each query: their dot product, scaled.")
        whole = depth - depth % step if depth % step else depth
        score = w.tile(
            "lanes" if whole and step > 1 else "score", (m0, step if whole else 1), dtype
        )
        if whole:
            add_terms(score, key, 0, whole)
            score = fold_lanes(w, score, combiner(w, "sum"), "score")
        if whole < depth:
            add_terms(score, key, whole, depth)
        score *= chain.value(node.inputs[3])
        return score

    with frame.section(frame.workspace.tags[node], "Attention, with a running softmax."):
        row_max = w.tile("row_max", (m0, 1), dtype, float(np.finfo(dtype).min))
        row_sum = w.tile("row_sum", (m0, 1), dtype)
        acc = w.tile("acc", w.tile_shape, dtype)
        with w.for_("key", 0, key_stop(frame, sizes, frame.row, m0)) as key:
            score, is_seen = scores(key), None
            if sizes.causal and m0 > 1:
                w.comment("A query sees no later key.")
                is_seen = w.let("is_seen", key <= frame.row + w.row_numbers(m0))
                score[:] = w.select(is_seen, score, -np.inf)
            w.comment(
                "Weights are relative to the highest score yet. If that rises, the sums shrink."
            )
            new_max = w.let("new_max", internal.builtin(w, "fmax", row_max, score))
            shrink = w.let("shrink", w.exp(row_max - new_max))
            weight = w.let("weight", w.exp(score - new_max))
            row_max[:] = new_max
            row_sum[:] = row_sum * shrink + weight
            at = (frame.batch, key, frame.col)
            value = chain.convert(w.load(v.sampler(cols=cols), at, (1, n0), name="value"), dtype)
            added = acc * shrink + weight * value
            acc[:] = added if is_seen is None else w.select(is_seen, added, acc)
        w.comment("Make each row's weights add up to 1.")
        acc /= row_sum
    return acc


def lower(chain: Chain, node: Node) -> Tile:
    chain.frame.find_tile()
    return attend(chain, node)

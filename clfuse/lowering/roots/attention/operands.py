"""What the forms of attention share: their sizes and their operands."""

import math
from typing import NamedTuple

from clfuse.core.tiling import Tiling
from clfuse.graph.nodes import Attention, Node
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots.product import HEAVY
from clfuse.lowering.schedule import Pair, Wanted
from clfuse.lowering.workspace import Place
from clfuse.writer.control import Index


class AttentionSizes(NamedTuple):
    batches: int  # heads too
    queries: int
    keys: int
    depth: int  # the width of q and k
    width: int  # of v and the result
    causal: bool


def sizes_of(node: Node) -> AttentionSizes:
    assert isinstance(node, Attention)
    (*batch, queries, width), (keys, depth) = node.shape, node.inputs[1].shape[-2:]
    return AttentionSizes(math.prod(batch), queries, keys, depth, width, node.causal)


def is_open(sizes: AttentionSizes, options: Wanted) -> bool:
    """Whether it is large enough to be worth a special form, and no option has chosen another."""
    work = sizes.batches * sizes.queries * sizes.keys * (sizes.depth + sizes.width)
    is_set = options.gemm or options.tile or options.work_group or options.mistake
    return work >= HEAVY and not is_set


def tiling_of(domain: Tiling, tile: Pair, options: Wanted) -> Tiling:
    """With the partial tile last, the blocks of queries start where those of the keys do."""
    return Tiling(domain.shape, tile, options.boundary or "partial_last")


def key_stop(frame: Frame, sizes: AttentionSizes, first_query: Index, queries: Index) -> Index:
    """Where the keys end that any of these queries sees. A count in a tile must be exact."""
    w, keys = frame.w, frame.w.define("KEYS", sizes.keys)
    if not sizes.causal:
        return keys
    w.comment("A query sees no later key, so the keys past the last of these queries are skipped.")
    end = first_query + queries
    overhangs = isinstance(queries, int) and sizes.queries % queries
    if overhangs and sizes.keys > sizes.queries:
        end = w.min(end, frame.rows.length)
    return w.let("key_stop", w.min(end, keys))


def places(frame: Frame, node: Node) -> list[Place]:
    """q, k and v, each as (batch, length, width)."""
    rank, found = len(node.shape) - 2, []
    for place in map(frame.workspace.place, node.inputs[:3]):
        layout = place.layout.broadcast(node.shape[:-2] + place.layout.shape[-2:])
        found.append(place._replace(layout=layout.grouped([range(rank), [rank], [rank + 1]])))
    return found

"""What the forms share whose work-groups go through the keys block by block."""

import math

import numpy as np

from clfuse.core.layout import DType
from clfuse.core.target import Target
from clfuse.graph.nodes import Node
from clfuse.lowering.chain import Chain
from clfuse.lowering.edges import Edge
from clfuse.lowering.roots.attention.operands import places, sizes_of
from clfuse.lowering.roots.bands import down_bands
from clfuse.lowering.schedule import WARP
from clfuse.writer import internal
from clfuse.writer.tile import Tile

_CACHE_BYTES = 2**25  # of a large GPU's second-level cache


def warp_turns(groups: int, items: int, local_bytes: int, target: Target) -> float:
    """How long a compute unit takes over its share of the groups, with one warp's work as 1.

    It runs four warps at once, and needs more to hide their waits: as many as local memory holds.
    """
    share, warps = max(-(-groups // target.compute_units), 1), -(-items // WARP)
    room = max(4 * target.local_bytes, target.mma_local_bytes) // local_bytes
    at_once = min(share, room)
    return share / at_once * (max(at_once * warps, 4) + 3)


class KeyWalk:
    """A group's operands, and its way along the keys with a running softmax."""

    def __init__(self, chain: Chain, node: Node) -> None:
        frame, w = chain.frame, chain.w
        self.chain, self.node, self.frame, self.w = chain, node, frame, w
        self.sizes = sizes = sizes_of(node)
        assert frame.schedule.block
        queries, keys = frame.schedule.block
        self.block_m, self.block_keys = w.define("BLOCK_M", queries), w.define("BLOCK_KEYS", keys)
        self.keys, self.depth = w.define("KEYS", sizes.keys), w.define("DEPTH", sizes.depth)
        self.has_last_keys = sizes.keys % keys != 0  # a last block that is not full
        frame.resizable = False  # The blocks are as wide as q.
        q, k, v = places(frame, node)
        self.q = frame.tensor(q, (None, frame.rows.length, self.depth))
        self.k = frame.tensor(k, (None, self.keys, self.depth))
        self.v = frame.tensor(v, (None, self.keys, frame.columns.length))

    def group_start(self, edge: Edge, block: Tile) -> Tile:
        """The first row or column of the tile of a block's first item."""
        items = self.w.define(f"GROUP_{edge.letter}", self.w.work_group[1 - edge.dimension])
        return edge.start(block * items)

    def find_block(self) -> Tile:
        """Find the group's batch, and give its first query."""
        w, frame, sizes, target = self.w, self.frame, self.sizes, self.frame.workspace.target
        down = -(-frame.rows.items // w.work_group[0])
        is_uneven = sizes.causal and down > 1 and sizes.batches > 1
        if not (is_uneven and target.kind == "gpu" and down * sizes.batches > target.compute_units):
            frame.find_batch(by_group=True)
            return self.group_start(frame.rows, w.group_id(1))
        w.comment(
            "Later queries see more keys, so they go first: the short blocks then fill the gaps.\n"
            "That order holds in each band of BAND heads, whose keys and values stay in the cache."
        )
        head_bytes = sizes.keys * (sizes.depth + sizes.width) * self.node.dtype.itemsize
        bands = -(-sizes.batches // max(_CACHE_BYTES // max(head_bytes, 1), 1))
        down, heads = w.define("BLOCKS_M", down), w.define("HEADS", sizes.batches)
        number = w.group_id(2) * down + w.group_id(1)
        row, head = down_bands(w, number, (down, heads), -(-sizes.batches // bands))
        frame.batch, block = w.let("batch", head), w.let("block_y", down - 1 - row)
        internal.value_of(block).never_negative = True
        frame.move_group(1, block)
        return self.group_start(frame.rows, block)

    def factor(self, dtype: DType) -> Tile:
        self.w.comment("exp(x) is exp2(x * log2(e)), which a GPU has an instruction for.")
        scale = self.chain.convert(self.chain.value(self.node.inputs[3]), dtype)
        return self.w.let("scale_log2e", scale * math.log2(math.e))

    def hides_keys(self, start: Tile, first_query: Tile) -> Tile | None:
        """Whether some key of this block is later than `first_query`, or past the last."""
        w, end = self.w, start + self.block_keys
        if self.sizes.causal:
            seen = w.min(first_query + 1, self.keys) if self.has_last_keys else first_query + 1
            return end > seen
        return end > self.keys if self.has_last_keys else None

    def is_seen(self, key: Tile, query: Tile) -> Tile:
        if not self.sizes.causal:
            return key < self.keys
        return key <= (self.w.min(query, self.keys - 1) if self.has_last_keys else query)

    def no_scores_yet(self, shape: tuple[int, int], dtype: DType) -> tuple[Tile, Tile]:
        """The maximum starts finite, since scores of -inf less a maximum of -inf would be NaN."""
        row_max = self.w.tile("row_max", shape, dtype, float(np.finfo(dtype).min))
        return row_max, self.w.tile("row_sum", shape, dtype)

    def fmax(self, a: Tile, b: Tile) -> Tile:
        return internal.builtin(self.w, "fmax", a, b)

    def exp2(self, x: Tile) -> Tile:
        return internal.builtin(self.w, "exp2", x)

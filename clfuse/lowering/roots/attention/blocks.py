"""For the forms of attention in which one work-item has whole rows of the result."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from clfuse.core.tiling import Tiling
from clfuse.graph.interval import register_type
from clfuse.graph.nodes import Node
from clfuse.lowering.chain import Chain
from clfuse.lowering.edges import Edge
from clfuse.lowering.frame import Frame
from clfuse.lowering.launch import Role
from clfuse.lowering.roots.attention.operands import sizes_of, tiling_of
from clfuse.lowering.schedule import Pair, Schedule, Wanted
from clfuse.lowering.workspace import Workspace
from clfuse.writer.tile import Tile


def rounded_up(length: int, step: int) -> int:
    """Unlike the schedule's, it prints well when `length` is a #define."""
    return (length + step - 1) // step * step if length % step else length


def in_blocks(domain: Tiling, tile: Pair, options: Wanted, queries: int) -> tuple[Tiling, int]:
    """The tiling, and the rows of tiles in each of some even blocks of at most so many queries."""
    tiling = tiling_of(domain, tile, options)
    most, tiles = max(queries // tile[0], 1), max(tiling.grid[0], 1)
    return tiling, -(-tiles // -(-tiles // most))


@dataclass(frozen=True)
class _Shared(Edge):
    """An axis along which one work-item has several tiles."""

    each: int = 1

    @property
    def tiles(self) -> int:
        return super().items

    @property
    def items(self) -> int:
        return -(-self.tiles // self.each)


class BlockFrame(Frame):
    """The fused tail and the stores stand in a loop over the tiles of the item's block."""

    rows: _Shared
    columns: _Shared

    def __init__(self, workspace: Workspace, schedule: Schedule) -> None:
        super().__init__(workspace, schedule)
        self.rows = _Shared(**vars(self.rows), each=schedule.v0)
        self.columns = _Shared(**vars(self.columns), each=max(self.columns.items, 1))
        self.resizable, self._loops = False, ExitStack()

    def find_block(self) -> Tile:
        """The number of the item's first query."""
        w = self.w
        with self.section("place", "Find this work-item's block of queries: V0 rows of tiles."):
            self._first = w.let("first_tile", w.global_id(1) * w.define("V0", self.rows.each))
            first_query = w.let("first_query", self.rows.start(self._first))
            self.find_batch()
        return first_query

    def enter_tiles(self) -> None:
        w, rows, columns = self.w, self.rows, self.columns
        with self.section("place", "Take the block's tiles in turn."):
            last = self._first + w.define("V0", rows.each)
            if rows.tiles % rows.each:
                last = w.min(last, w.define("TILES_M", rows.tiles))
            tile = self._loops.enter_context(w.for_("tile_row", self._first, last))
            self.row = w.let("row", rows.start(tile))
            across = w.define("TILES_N", columns.tiles)
            tile = self._loops.enter_context(w.for_("tile_col", 0, across))
            self.col = w.let("col", columns.start(tile))

    def finish(self, name: str, summary: str, role: Role, **facts: Any) -> None:
        with self.tagged("place"):
            self._loops.close()
        summary = summary.replace("one M0 x N0 tile of", "V0 * M0 whole rows of", 1)
        summary += "\nIt takes BLOCK_KEYS keys at a time, with a running softmax."
        super().finish(name, summary, role, is_tiled=False, **facts)


class BlockKernel:
    """The sizes that both forms for a CPU define."""

    def __init__(self, chain: Chain, node: Node) -> None:
        frame, w, sizes = chain.frame, chain.w, sizes_of(node)
        assert isinstance(frame, BlockFrame)
        self.chain, self.frame, self.w, self.node, self.sizes = chain, frame, w, node, sizes
        self.dtype, schedule = register_type(node.dtype), frame.schedule
        self.keys, self.depth = w.define("KEYS", sizes.keys), w.define("K", sizes.depth)
        self.width, self.step = frame.columns.length, w.define("K0", schedule.k0)
        self.queries = w.define("BLOCK_Q", schedule.block[0])
        self.block = w.define("BLOCK_KEYS", schedule.block[1])

"""Frames for an elementwise kernel in which some tensor's memory runs down the columns."""

import math

from clfuse.core.layout import Layout
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling, axis_groups
from clfuse.graph.fusion import Group
from clfuse.graph.interval import register_type
from clfuse.graph.nodes import Node, memory_layout
from clfuse.lowering.frame import Frame
from clfuse.lowering.schedule import Pair, Schedule
from clfuse.lowering.workspace import Place, Workspace
from clfuse.writer import internal
from clfuse.writer.sampler import Tensor
from clfuse.writer.tile import Tile

_MAX_TURNS = 64  # the rows that a tile may have

_OVERVIEW = """\
A work-group of {} x {} items computes one BLOCK_M x BLOCK_N block of the result.
In a transposed operand, neighbours in memory lie down a column. So the group copies its block
to local memory column by column, and each item then takes its own tile from there.
A column takes an odd PITCH there, which puts the cells of a row in different banks."""


def _plane(layout: Layout, tiling: Tiling) -> Layout:
    """A tensor that broadcasts to the result, as its batch, rows and columns."""
    return layout.broadcast(tiling.shape).grouped(axis_groups(tiling))


def is_transposed(layout: Layout, tiling: Tiling) -> bool:
    """Whether neighbours in memory lie down a whole column, rather than along a row."""
    _, ((height, down), *gaps), (*_, (width, along)) = _plane(layout, tiling).axes
    return not gaps and min(height, width) > 1 and abs(down) == 1 < abs(along)


def _by_columns(place: Place, tiling: Tiling) -> Place:
    """The tensor as its batch, columns and rows."""
    return place._replace(layout=_plane(place.layout, tiling).picked((0, 2, 1)))


def _transposed_reads(group: Group, tiling: Tiling) -> list[Node]:
    reads = (node for node in group.reads if is_transposed(memory_layout(node), tiling))
    return sorted(reads, key=lambda node: node.number)


def can_stage(group: Group, schedule: Schedule, target: Target) -> bool:
    """A cell's owner must be the item that stores it, so no result goes through local memory."""
    tiling = schedule.tiling
    rows, columns = (t * g for t, g in zip(tiling.tile, schedule.work_group, strict=True))
    cell = sum(register_type(node.dtype).itemsize for node in _transposed_reads(group, tiling))
    return (
        0 < (rows | 1) * columns * cell <= target.local_bytes
        and math.prod(tiling.tile) <= _MAX_TURNS
        and not any(is_transposed(store.layout, tiling) for store in group.stores)
    )


class TurningFrame(Frame):
    """It moves a transposed tile as a vector for each column, and turns it in registers."""

    def _tensor(self, place: Place, kind: str) -> Tensor:
        return self.tensor(_by_columns(place, self.tiling), (None, self.columns, self.rows), kind)

    def load_tile(self, place: Place, test_columns: bool = True) -> Tile:
        if not is_transposed(place.layout, self.tiling):
            return super().load_tile(place, test_columns)
        name, (down, along) = place.tensor, self.load_modes()
        self.notes.append(f"{name} is transposed: a tile is loaded by columns, and then turned.")
        columns = self.w.load(
            self._tensor(place, "in").sampler(rows=along, cols=down),
            (self.batch, self.col, self.row),
            self.w.tile_shape[::-1],
            name=f"{name}_columns",
        )
        return internal.turned(self.w, f"{name}_tile", columns)

    def store_tile(self, place: Place, tile: Tile) -> None:
        if not is_transposed(place.layout, self.tiling):
            return super().store_tile(place, tile)
        name, down, along = place.tensor, self.rows.store_mode, self.columns.store_mode
        self.notes.append(f"{name} is transposed: a tile is turned, and then stored by columns.")
        return internal.store_tile(
            self.w,
            self._tensor(place, "out").sampler(rows=along, cols=down),
            (self.batch, self.col, self.row),
            internal.turned(self.w, f"{name}_columns", tile),
            self.w.tile_shape[::-1],
        )


class StagingFrame(Frame):
    """Its work-group copies a block of each transposed operand to local memory.

    A warp then loads a run of a column and stores a run of a row, and both are coalesced.
    """

    def __init__(self, workspace: Workspace, schedule: Schedule, group: Group) -> None:
        super().__init__(workspace, schedule)
        self._operands = dict.fromkeys(map(workspace.place, _transposed_reads(group, self.tiling)))
        self._blocks: dict[Place, Tensor] = {}

    def find_tile(self) -> None:
        w, rows, columns = self.w, self.rows, self.columns
        internal.describe(w, _OVERVIEW.format(*w.work_group))
        items = w.define("GROUP_M", w.work_group[0]), w.define("GROUP_N", w.work_group[1])
        self._shape = (
            w.define("BLOCK_M", rows.tile * items[0]),
            w.define("BLOCK_N", columns.tile * items[1]),
        )
        with self.section("place", "The group's block starts where its first item's tile does."):
            self._top = w.let("block_row", rows.start(w.group_id(1) * items[0]))
            self._left = w.let("block_col", columns.start(w.group_id(0) * items[1]))
            self.find_batch()
            cells = self._share(items)
            for place in self._operands:
                self._blocks[place] = self._copy(place, *cells)
            w.comment("Wait until every item has copied its share, those with no tile too.")
            w.barrier()
        super().find_tile()

    def _share(self, items: Pair) -> tuple[Tile, Tile]:
        """The row and column in the block of the cell that this item copies in each turn."""
        w, height = self.w, self._shape[0]
        w.comment("In each turn, neighbouring items copy neighbouring cells of a column.")
        item = w.let("item", w.local_id(1) * items[1] + w.local_id(0))
        turn = w.row_numbers(w.define("TURNS", math.prod(w.tile_shape)))
        if (size := math.prod(items)) % height == 0:
            across = item // height + turn * w.define("COLUMNS_PER_TURN", size // height)
            return w.let("copy_row", item % height), w.let("copy_col", across)
        cell = item + turn * w.define("GROUP_SIZE", size)
        return w.let("copy_row", cell % height), w.let("copy_col", cell // height)

    def _copy(self, place: Place, down: Tile, across: Tile) -> Tensor:
        """Under any strategy it reads the tensor itself, with zeros for what is past its edges."""
        w, (height, width), name = self.w, self._shape, place.tensor
        lengths = self.columns.length, self.rows.length
        source = self.tensor(_by_columns(place, self.tiling), (None, *lengths))
        along, downward = (
            "skip_max" if length % side else "none"
            for length, side in zip(lengths, (width, height), strict=True)
        )
        w.comment(f"Copy this item's share of the block of {name}.")
        share = w.load(
            source.sampler(rows=along, cols=downward),
            (self.batch, self._left + across, self._top + down),
            across.shape,
            name=f"{name}_share",
        )
        pitch = w.define("PITCH", int(height) | 1)
        block = w.local(f"{name}_block", (width, pitch), register_type(place.dtype))
        w.store(block, (across, down), w.cast(share, block.dtype))
        return internal.with_axes(block, (1, 0))

    def load_tile(self, place: Place, test_columns: bool = True) -> Tile:
        if place not in self._blocks:
            return super().load_tile(place, test_columns)
        at = self.row - self._top, self.col - self._left
        return self.w.load(self._blocks[place], at, self.w.tile_shape, name=f"{place.tensor}_tile")

"""Work-items that have no tile of their own, and help with the sums of one that has.

Where the result is one tile wide, or one tile high, a work-group's further columns, or rows, would
be idle. Instead each takes a share of the terms, and the shares are added in local memory.
"""

import operator
from dataclasses import dataclass, replace

from clfuse.lowering.frame import Frame
from clfuse.lowering.roots.fold import fold_group
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile

_OVERVIEW = """\
SHARERS items in a {line} of a work-group take turns at one tile's terms, and add up their sums in
local memory. Only the first of them has that tile as its own, and stores it."""


@dataclass(frozen=True)
class Sharers:
    frame: Frame
    count: int = 1
    own: Index = 0  # this item's number among them
    dimension: int = 0

    def add_up(self, acc: Tile) -> None:
        """Leave the whole sum with the tile's owner, and end the other items."""
        if self.count > 1:
            fold_group(self.frame.w, acc, operator.add, "acc", self.dimension, self.own)
            self.frame.find_tile()


def find_sharers(frame: Frame, itemsize: int) -> Sharers:
    """In place of `frame.find_tile`: the frame's row and column are those of the shared tile."""
    w, grid, (height, width) = frame.w, frame.tiling.grid, frame.tiling.tile
    edges = (frame.rows, frame.columns)
    axis = next((n for n in (1, 0) if grid[n] == 1 < w.work_group[n]), None)
    needed = w.work_group[0] * w.work_group[1] * height * width * max(itemsize, 4)
    if axis is None or needed > frame.workspace.target.local_bytes:
        frame.find_tile()
        return Sharers(frame)
    frame.resizable = False
    internal.describe(w, _OVERVIEW.format(line=("column", "row")[axis]))
    with frame.section("place", "Find the tile that this work-item helps with."):
        own = w.let("sharer", w.local_id(edges[axis].dimension))
        other, items = replace(edges[1 - axis], mistake=None), grid[1 - axis]
        item = w.global_id(other.dimension)
        if items % w.work_group[1 - axis]:
            w.comment("Items past the last tile must reach each barrier too, so they repeat it.")
            item = w.min(item, w.define("LAST_TILE", items - 1))
            internal.value_of(item).never_negative = True
        start = w.let(("shared_col", "shared_row")[axis], other.start(item)) if items > 1 else 0
        frame.row, frame.col = (start, 0) if axis else (0, start)
        frame.find_batch()
    return Sharers(frame, w.define("SHARERS", w.work_group[axis]), own, edges[axis].dimension)

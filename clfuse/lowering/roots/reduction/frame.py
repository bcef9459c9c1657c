"""The frame of a reduction, in which several work-items may share the terms of a tile.

Where a result has only one column, the columns of a work-group have no tiles of their own, so
they share those of their row. Likewise its rows, where a result has only one row.
"""

import math
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph import folds
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Reduce
from clfuse.lowering.edges import Edge
from clfuse.lowering.frame import Frame
from clfuse.lowering.launch import Role
from clfuse.lowering.roots.reduction.order import in_lanes
from clfuse.lowering.schedule import Schedule
from clfuse.lowering.workspace import Workspace
from clfuse.writer.tile import Tile

# A CPU offers far more, but keeps each item's registers on one stack as well.
_MOST_LOCAL_BYTES = 48 * 1024


def shared_dimension(node: Reduce, tiling: Tiling) -> int | None:
    """The OpenCL dimension along which a group's items would share a tile, if there is one."""
    if in_lanes(node, tiling):
        return 0
    return 1 if tiling.rows.length == 1 else None


def most_items(group: Group, tiling: Tiling, target: Target) -> int:
    """The largest work-group whose folds fit in local memory."""
    sizes = (
        max(node.dtype.itemsize, 4) * (1 + (node.name in folds.SEARCHES))
        for node in group.nodes
        if isinstance(node, Reduce)
    )
    return min(target.local_bytes, _MOST_LOCAL_BYTES) // (sum(sizes) * math.prod(tiling.tile))


@dataclass(frozen=True)
class SharedEdge(Edge):
    """An axis that has one work-group along it, however many tiles it has."""

    @property
    def items(self) -> int:
        return self.w.work_group[1 - self.dimension]

    @property
    def items_formula(self) -> str:
        return "SHARERS" if self.items > 1 else "1"


class SharedFrame(Frame):
    def __init__(self, workspace: Workspace, schedule: Schedule, dimension: int) -> None:
        super().__init__(workspace, schedule)
        self.dimension = dimension
        self.sharers = self.w.define("SHARERS", schedule.work_group[1 - dimension])
        if dimension:
            self.rows, self._tiled = SharedEdge(**vars(self.rows)), self.columns
        else:
            self.columns, self._tiled = SharedEdge(**vars(self.columns)), self.rows
        self._has_idle = self._tiled.items % schedule.work_group[dimension] != 0
        self._rounds_up = self._has_idle or schedule.work_group[dimension] == 1

    def find_tile(self) -> None:
        """No item may end yet, since all must reach the barriers."""
        w, edge = self.w, self._tiled
        told = "Find the tile that this work-item shares, and its own number among the sharers."
        if way := edge.strategy.description:
            told += f"\nOn {edge.letter}, {way}."
        if self._has_idle:
            told += "\nIdle items must reach the barriers too, so they repeat the last tile."
        with self.section("place", told):
            item = w.global_id(edge.dimension)
            if self._has_idle:
                item = w.min(item, (edge.length - 1) // edge.tile)
            if edge is self.rows:
                self.row = w.let("row", edge.start(item))
            else:
                self.col = w.let("col", edge.start(item))
            self.find_batch()
            self.sharer: Tile = w.let("sharer", w.local_id(self.dimension))

    def end_all_but_first(self) -> None:
        w, edge = self.w, self._tiled
        idle = [edge.is_idle(w.global_id(edge.dimension))] * self._has_idle
        with (
            self.section("place", "The first sharer goes on alone."),
            w.if_(reduce(or_, [self.sharer != 0, *idle])),
        ):
            w.return_()

    def finish(self, name: str, summary: str, role: Role, **facts: Any) -> None:
        summary = summary.replace("Each work-item", "Each team of SHARERS work-items", 1)
        self.notes.append(
            "A team's items take the terms in turn, then fold what they found in local memory."
        )
        super().finish(name, summary, role, is_tiled=False, **facts)


def frame_for(workspace: Workspace, schedule: Schedule, group: Group) -> Frame:
    """A planted mistake is about tiles and their edges, so it keeps one item to a tile."""
    assert isinstance(group.root, Reduce)
    tiling, work_group = schedule.tiling, schedule.work_group
    dimension = shared_dimension(group.root, tiling)
    if (
        dimension is None
        or work_group[1 - dimension] == 1
        or math.prod(work_group) > most_items(group, tiling, workspace.target)
        or schedule.mistake
        or 0 in tiling.shape
    ):
        return Frame(workspace, schedule)
    return SharedFrame(workspace, schedule, dimension)

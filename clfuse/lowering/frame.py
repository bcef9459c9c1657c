"""What every generated kernel has: its place in the grid, its operands, and their edges."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from operator import and_, or_
from typing import Any

from clfuse.core.layout import Layout
from clfuse.core.tiling import Tiling, axis_groups
from clfuse.ir import nodes as ir
from clfuse.lowering.edges import Edge
from clfuse.lowering.launch import Role
from clfuse.lowering.moved import load_moved
from clfuse.lowering.schedule import Schedule, streaming_group
from clfuse.lowering.workspace import Place, Start, Workspace, with_names
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.sampler import Tensor
from clfuse.writer.tile import Tile

# What an axis of an operand is: a tiled axis, a named size, or neither.
AxisRole = Edge | int | None


class Frame:
    def __init__(self, workspace: Workspace, schedule: Schedule) -> None:
        self.workspace, self.schedule, self.tiling = workspace, schedule, schedule.tiling
        self.w = internal.new_writer(self.tiling.tile, schedule.work_group, workspace.target)
        self.rows, self.columns = self._edge(0, "M"), self._edge(1, "N")
        self.resizable = True
        self.row: Index = 0
        self.col: Index = 0
        self.batch: Index = 0
        self.notes: list[str] = []  # further lines of the header
        self.worked_out: dict[Any, Tile] = {}  # coordinates that several loads of moves share
        self._moved_ids: dict[int, Tile] = {}  # in place of the global ids of these dimensions
        self._rounds_up = True  # whether work-items beyond the grid do no harm
        self._crops: list[tuple[Place, Place]] = []
        self._padded: dict[tuple[Place, str, tuple[int, ...]], str] = {}

    def _edge(self, axis: int, letter: str) -> Edge:
        tile = step = self.w.tile_shape[axis]
        if self.schedule.gemm == "local":
            step = self.w.define(f"BLOCK_{letter}", tile * self.schedule.work_group[axis])
        length = self.size(letter, (self.tiling.rows, self.tiling.columns)[axis].length, step)
        return Edge(self.w, letter, length, tile, self.tiling.boundary[axis], self.schedule.mistake)

    def size(self, name: str, value: int, step: int) -> int:
        """A size that -D may change to any other with the same leftover by `step`."""
        return internal.size(self.w, name, value, step)

    @contextmanager
    def tagged(self, tag: str) -> Iterator[None]:
        """The line map gives these statements to `tag`."""
        with internal.tagged(self.w, tag):
            yield

    @contextmanager
    def section(self, tag: str, comment: str) -> Iterator[None]:
        with self.tagged(tag):
            self.w.comment(comment)
            yield

    def axis_groups(self) -> list[range]:
        """The result's axes that make up the batch, the rows and the columns."""
        return list(axis_groups(self.tiling))

    def find_batch(self, by_group: bool = False) -> None:
        """Both ids are equal, but the group's shows that its items reach the same barriers."""
        if self.tiling.batches > 1:
            self.batch = self.w.let("batch", (self.w.group_id if by_group else self.w.global_id)(2))

    def move_group(self, dimension: int, block: Tile) -> None:
        """This work-group takes the block of this number, and not that of its own id."""
        items = self.w.define(f"GROUP_{'NM'[dimension]}", self.w.work_group[1 - dimension])
        self._moved_ids[dimension] = block * items + self.w.local_id(dimension)

    def item_id(self, dimension: int) -> Tile:
        """The number of this item's tile: its global id, unless its group has moved."""
        return self._moved_ids.get(dimension, self.w.global_id(dimension))

    def find_tile(self) -> None:
        """End the idle work-items, and give the others their row and column."""
        w = self.w
        ways = {edge.letter: edge.strategy.description for edge in (self.rows, self.columns)}
        told = "".join(
            f"\nOn {' and '.join(axis for axis in ways if ways[axis] == way)}, {way}."
            for way in dict.fromkeys(ways.values())
            if way
        )
        with self.section("place", "Find this work-item's tile." + told.replace("\n", " ", 1)):
            ids = self.item_id(0), self.item_id(1)
            idle = [
                edge.is_idle(ids[edge.dimension])
                for edge, group in zip((self.rows, self.columns), w.work_group, strict=True)
                if edge.items % group or (group > 1 and self.schedule.always_tests_idle)
            ]
            self._rounds_up = len(idle) == sum(group > 1 for group in w.work_group)
            if idle:
                with w.if_(reduce(or_, idle)):
                    w.return_()
            self.row = w.let("row", self.rows.start(ids[1]))
            self.col = w.let("col", self.columns.start(ids[0]))
            if isinstance(self.batch, int):
                self.find_batch()

    def load_modes(self, tested: bool = True) -> tuple[str, str]:
        """The address modes for loads along the rows and along the columns."""
        return (self.rows.strategy.load, self.columns.strategy.load) if tested else ("none", "none")

    def inside_or_at_edge(self, edges: Sequence[Edge], write: Callable[[bool], None]) -> None:
        """Write a loop twice if it must: `write(False)` for the tiles that need no tests."""
        tested = [edge for edge in edges if edge.overhangs]
        if not tested or any(edge.length < edge.tile for edge in tested):
            write(True)
            return
        starts = (self.row if edge is self.rows else self.col for edge in tested)
        inside = (start + e.tile <= e.length for start, e in zip(starts, tested, strict=True))
        with self.w.if_(reduce(and_, inside)):  # type: ignore[arg-type]
            self.w.comment("Inside the tensor, the loop needs no tests.")
            write(False)
        with self.w.else_():
            self.w.comment("At the edge: the same loop, with tests that would slow the one above.")
            write(True)

    def tensor(self, place: Place, roles: Sequence[AxisRole], kind: str = "in") -> Tensor:
        """A kernel argument. Under "pad" it is a padded copy, made by a kernel of its own."""
        sizes = [role.extent if isinstance(role, Edge) else role for role in roles]
        shape = tuple(
            int(n if size is None else size)
            for n, size in zip(place.layout.shape, sizes, strict=True)
        )
        buffer, layout, unpadded = place.tensor, place.layout, None
        if shape != layout.shape:
            buffer, layout, unpadded = (
                self._padded_copy(place, shape, kind),
                Layout.dense(shape),
                layout,
            )
        layout, is_general = with_names(layout, sizes)
        self.resizable &= is_general and not place.start
        name = internal.argument(self.w, place.tensor, buffer, place.dtype, kind)
        if place.start and not unpadded:
            layout = Layout(layout.axes, self._moving(place.start) + layout.offset)
        start = place.start.name if place.start else None
        view = ir.BufferView(name, place.dtype, layout, unpadded=unpadded, start=start)
        return Tensor(name, view, kind == "out")

    def _moving(self, start: Start) -> int:
        """It prints as the argument, and counts as zero."""
        name = internal.argument(self.w, start.name, start.name, ir.INT, "scalar")
        return ir.Size(0, ir.Name(ir.INDEX, name, start.multiple))

    def _padded_copy(self, place: Place, shape: tuple[int, ...], kind: str) -> str:
        # The copy is a kernel of its own, which does not know this one's names for sizes.
        axes = tuple(tuple((int(n), int(step)) for n, step in axis) for axis in place.layout.axes)
        place = place._replace(layout=Layout(axes, place.layout.offset))
        key = (place, kind, shape)
        if key not in self._padded:
            name = self.workspace.temporary(f"{place.tensor}_padded", shape, place.dtype)
            strides = [stride for _, stride in Layout.dense(shape).runs]
            inside = Place(name, place.dtype, Layout.strided(place.layout.shape, strides))
            if kind == "in":
                _copy(self.workspace, f"pad_{place.tensor}", place, inside)
            else:
                self._crops.append((inside, place))
            self._padded[key] = name
        return self._padded[key]

    def load(
        self,
        place: Place,
        roles: Sequence[AxisRole],
        at: Sequence[Index],
        shape: tuple[int, int],
        tested: Sequence[bool] = (True, True),
    ) -> Tile:
        """A tile of an operand. Along an axis that the operand is broadcast on, it is one cell."""
        if place.move:
            return load_moved(self, place.move, place.layout, roles, at, shape)
        spread = [not any(stride for _, stride in axis) for axis in place.layout.axes]
        axes = [
            ((1, 0),) if flat else axis
            for flat, axis in zip(spread, place.layout.axes, strict=True)
        ]
        roles = [None if flat else role for flat, role in zip(spread, roles, strict=True)]
        tensor = self.tensor(place._replace(layout=Layout(tuple(axes), place.layout.offset)), roles)
        rows, cols = (
            role.strategy.load if isinstance(role, Edge) and test else "none"
            for role, test in zip(roles[-2:], tested, strict=True)
        )
        return self.w.load(
            tensor.sampler(rows=rows, cols=cols),
            [0 if flat else coordinate for flat, coordinate in zip(spread, at, strict=True)],
            (1 if spread[-2] else shape[0], 1 if spread[-1] else shape[1]),
            name=self.workspace.label_of(place.tensor),
        )

    def load_tile(self, place: Place, test_columns: bool = True) -> Tile:
        """This work-item's tile of an operand that broadcasts to the result."""
        layout = place.layout.broadcast(self.tiling.shape).grouped(self.axis_groups())
        roles, at = (None, self.rows, self.columns), (self.batch, self.row, self.col)
        return self.load(
            place._replace(layout=layout), roles, at, self.w.tile_shape, (True, test_columns)
        )

    def store_tile(self, place: Place, tile: Tile) -> None:
        """The one boundary-aware store."""
        place = place._replace(layout=place.layout.grouped(self.axis_groups()))
        tensor = self.tensor(place, (None, self.rows, self.columns), "out")
        sampler = tensor.sampler(rows=self.rows.store_mode, cols=self.columns.store_mode)
        internal.store_tile(self.w, sampler, (self.batch, self.row, self.col), tile)

    def _resizing(self) -> str:
        """How to launch the kernel when -D gives it other sizes."""
        sizes = [self.columns.items_formula, self.rows.items_formula]
        sizes += [str(self.tiling.batches)] * (self.tiling.batches > 1)
        text = f"With other sizes, set by -D, the global size is ({', '.join(sizes)})"
        if max(self.w.work_group) == 1:
            return f"{text}."
        # A block's leftover is fixed too, so other sizes leave the same work-items idle.
        if self._rounds_up or self.schedule.gemm == "local":
            return f"{text},\nrounded up to a multiple of the local size."
        return f"{text}.\nChoose a local size that divides it."

    def finish(self, name: str, summary: str, role: Role, **facts: Any) -> None:
        """Add the kernel to the workspace. `facts` are further fields of its `Launch`."""
        grid = (self.columns.items, self.rows.items, self.tiling.batches)
        grid_rank = 2 if self.tiling.batches == 1 else 3
        summary = "\n".join([summary, *dict.fromkeys(self.notes)])
        function = internal.finish(self.w, self.workspace.kernel_name(name), summary, grid_rank)
        resizing = self._resizing() if self.resizable else None
        launch = self.workspace.launch(function, self.schedule, grid[:grid_rank], resizing)
        facts = {"is_tiled": not self._moved_ids, **facts}
        self.workspace.launches.append(replace(launch, role=role, **facts))
        for padded, place in self._crops:
            _copy(self.workspace, f"crop_{place.tensor}", padded, place)


def _copy(workspace: Workspace, name: str, source: Place, target: Place) -> None:
    shape = source.layout.shape
    width = min(16 if workspace.target.kind == "cpu" else 4, max(shape[-1], 1))
    tiling = Tiling(shape, (1, width), "partial_last")
    frame = Frame(workspace, Schedule(tiling, streaming_group(tiling, workspace.target)))
    frame.find_tile()
    with frame.section("store", "Copy the tile."):
        frame.store_tile(target, frame.load_tile(source))
    summary = f"Each work-item copies one M0 x N0 tile of {source.tensor} to {target.tensor}."
    frame.finish(name, summary, Role.COPY)

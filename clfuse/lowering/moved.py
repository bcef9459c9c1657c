"""Load a tile of a move: a vector at a time where its cells lie side by side, else cell by cell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import and_
from typing import TYPE_CHECKING

from clfuse.core.layout import DType, Layout
from clfuse.graph import indices
from clfuse.graph.cells import Cells, Choice, Read, axes_in, cells_at, may_stray, parts_of
from clfuse.graph.indices import Folded, Index, Quotient
from clfuse.graph.nodes import HostValue, Literal, Move, spaced_shape
from clfuse.ir import nodes as ir
from clfuse.lowering.addresses import Addresses
from clfuse.lowering.edges import Edge
from clfuse.lowering.runs import LaneRun, Lanes, Limit
from clfuse.writer import internal
from clfuse.writer.tile import Tile

if TYPE_CHECKING:
    from clfuse.lowering.frame import AxisRole, Frame

_FEW_LANES = 4


@dataclass(frozen=True)
class _Loader(Addresses):
    shape: tuple[int, ...]
    overhangs: bool  # whether the vector may reach past the last column

    def cell(self, cells: Cells, name: str) -> Tile:
        if isinstance(cells, Read):
            return self._read(cells, (), 1, name)
        found = internal.unset_tile(self.frame.w, name, (1, 1), ir.INT)
        replace(self, overhangs=False).write(cells, found)
        return found

    def _read(
        self, read: Read, steps: Sequence[int], width: int, name: str, into: Tile | None = None
    ) -> Tile:
        frame, w, node = self.frame, self.frame.w, read.node
        if isinstance(node, HostValue):
            frame.workspace.scalar(node)
        if scalar := frame.workspace.scalar_of.get(node):
            return internal.scalar_argument(w, scalar, node.dtype)
        if isinstance(node, Literal):
            return w.constant(node.value.item(), node.dtype)
        place, index, rank = frame.workspace.place(node), list(read.index), len(read.index)
        along, step = next(((n, s) for n, s in enumerate(steps) if s), (rank - 1, 0))
        if step < 0:
            place = place._replace(layout=_backwards(place.layout, along))
            index[along] = index[along] * -1 + (node.shape[along] - 1)
        sizes: list[AxisRole] = [None] * rank
        if rank > 1:
            sizes[-1] = self.length(node.shape[-1], True)
        order = sorted(range(rank), key=lambda axis: axis == along)
        source = internal.with_axes(frame.tensor(place, sizes), order)
        at, shape = [self.index(index[axis]) for axis in order], (1, width if step else 1)
        fits = into is not None and (into.shape, into.dtype) == (shape, node.dtype)
        dilation = (1, abs(step) or 1)
        return w.load(source, at, shape, name=name, into=into if fits else None, dilation=dilation)

    def value(
        self, run: LaneRun, width: int, dtype: DType, name: str, into: Tile | None = None
    ) -> Tile:
        """The run's vector, or its one cell if all lanes have the same."""
        w = self.frame.w
        if isinstance(run.first, Read):
            found = self._read(run.first, run.steps, width, name, into)
        else:
            found = self.index(run.first)
            if step := sum(run.steps):
                lanes = self.once(("lanes", width), partial(internal.lane_numbers, w, width))
                found = found + (lanes if step == 1 else lanes * step)
        return found if found.dtype == dtype else w.cast(found, dtype)

    def _put(self, run: LaneRun, into: Tile) -> None:
        into[:] = self.value(run, into.shape[1], into.dtype, "loaded", into)

    def _branches(self, tests: Sequence[Tile], writes: Sequence[Callable[[], None]]) -> None:
        """There is one more of the `writes`, for when no test holds."""
        w = self.frame.w
        for place, (test, write) in enumerate(zip(tests, writes, strict=False)):
            with (w.elif_ if place else w.if_)(test):
                write()
        with w.else_():
            writes[-1]()

    def runs(self, cells: Cells, width: int) -> list[LaneRun]:
        *others, length = self.shape
        if not (self.overhangs and self.has_column(cells)):
            return list(Lanes(indices.axes([*others, length - width + 1]), int(width)).runs(cells))
        starts = indices.axes(self.shape)
        return list(Lanes(starts, int(width)).runs(cells, [Limit(starts[-1], 1, length, True)]))

    def _share(self, cells: Cells) -> None:
        """Work out ahead of the branches what they all need. A lookup stays in its own piece."""
        if isinstance(cells, Read):
            atoms = [atom for index in cells.index for atom, _ in index.terms]
        else:
            folds = (part for part in parts_of(cells) if isinstance(part, Quotient | Folded))
            atoms = [atom for atom in folds if not may_stray(atom.of)]
        for atom in atoms:
            if not self.has_column(Index.of(atom)):
                self.atom(atom)

    def write(self, cells: Cells, into: Tile) -> None:
        """Fill a variable of one row."""
        width = into.shape[1]
        is_single = width == 1 and not self.overhangs
        if isinstance(cells, Choice) and (is_single or not self.has_column(cells.test)):
            test, is_columns = self.index(cells.test), self.has_column(cells.test)
            tests = [test < self.length(cut, is_columns) for cut in cells.cuts]
            self._branches(tests, [partial(self.write, piece, into) for piece in cells.pieces])
            return
        runs = self.runs(cells, width)
        if sure := [run for run in runs if not run.limits]:
            self._put(sure[0], into)
            return
        self._share(cells)
        if not runs:
            self._by_cell(cells, into, is_rare=False)
            return
        tests = [reduce(and_, (self.holds(limit, width) for limit in r.limits)) for r in runs]
        writes = [partial(self._put, run, into) for run in runs]
        self._branches(tests, [*writes, partial(self._by_cell, cells, into, is_rare=True)])

    def _by_cell(self, cells: Cells, into: Tile, *, is_rare: bool) -> None:
        w, width, length = self.frame.w, into.shape[1], self.shape[-1]
        single = replace(self, overhangs=False)
        if length <= width <= _FEW_LANES:  # Each lane is a column that is known now.
            for place in range(width):
                at = [*indices.axes(self.shape[:-1]), Index(min(place, length - 1))]
                single.write(cells_at(cells, at), into[:, place])
            return
        w.comment(("At an edge, each" if is_rare else "Each") + " lane finds its own cell.")
        found = internal.unset_tile(w, "cells", (width, 1), into.dtype)
        with w.for_("lane", 0, width, unroll=not is_rare) as lane:
            column = self.own(-1) + lane
            if self.overhangs:
                column = w.min(column, self.length(length, True) - 1)
            single = replace(single, at=(*self.at[:-1], w.let("lane_col", column)))
            single.write(cells, internal.rows_at(found, lane, 1) if width > 1 else found)
        into[:] = found.T


def _backwards(layout: Layout, axis: int) -> Layout:
    runs = layout.axes[axis]
    turned = tuple((size, -stride) for size, stride in runs)
    offset = layout.offset + sum((size - 1) * stride for size, stride in runs)
    return Layout((*layout.axes[:axis], turned, *layout.axes[axis + 1 :]), offset)


def _overhangs(role: AxisRole) -> bool:
    return isinstance(role, Edge) and (role.overhangs or role.strategy.pads)


def load_moved(
    frame: Frame,
    move: Move,
    layout: Layout,
    roles: Sequence[AxisRole],
    at: Sequence[Tile | int],
    shape: tuple[int, int],
) -> Tile:
    """As `Frame.load`, where `layout` is a view of the move's `memory_layout`."""
    w, frame.resizable = frame.w, False
    sizes, name = tuple(map(int, layout.shape)), f"{frame.workspace.place(move).tensor}_tile"
    place = indices.position(layout, indices.axes(sizes))
    cells = cells_at(move.cells, indices.coordinates(place, spaced_shape(move)))
    loader = _Loader(frame, move, tuple(at), sizes, _overhangs(roles[-1]))
    has_rows = len(at) - 2 in axes_in(cells)
    height, width = shape[0] if has_rows else 1, shape[1] if loader.has_column(cells) else 1

    def in_row(row: Tile | int) -> _Loader:
        if has_rows and isinstance(edge := roles[-2], Edge) and _overhangs(edge):
            row = w.let("row_inside", w.min(row, edge.length - 1))
        return replace(loader, at=(*at[:-2], row, at[-1]))

    if isinstance(cells, Index):
        name = "col_index" if loader.has_column(cells) else "row_index"
    runs = loader.runs(cells, width)
    if height == 1 and runs and not runs[0].limits:
        found = in_row(at[-2]).value(runs[0], width, move.dtype, name)
        return w.let(name, found) if isinstance(cells, Index) else found
    tile = internal.unset_tile(w, name, (height, width), move.dtype)
    if height == 1:
        in_row(at[-2]).write(cells, tile)
    else:
        with w.for_("tile_row", 0, height, unroll=True) as row:
            in_row(at[-2] + row).write(cells, internal.rows_at(tile, row, 1))
    return tile

"""What every map starts from, and what it gives back."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from clfuse.analysis.trace.footprint import padding_in
from clfuse.analysis.trace.items import extents
from clfuse.analysis.trace.run import Trace
from clfuse.core.layout import Array
from clfuse.explorer.maps.planes import Plane, planes_of
from clfuse.explorer.maps.windows import Room, cells_in, tiled_band, with_cells, zoomed
from clfuse.explorer.state.focus import Focus
from clfuse.explorer.state.model import Model, Task
from clfuse.explorer.state.remembering import remembered
from clfuse.explorer.state.scene import Scene
from clfuse.explorer.state.touching import group_of, is_in_group, local_specs
from clfuse.plots.draw.board import Diagram
from clfuse.plots.draw.cells import CellMap
from clfuse.plots.draw.layers import Strays
from clfuse.plots.draw.style import Fill
from clfuse.plots.draw.viewport import WHOLE, Band, Viewport
from clfuse.plots.footprint import around
from clfuse.plots.predicted import tile_of, tiling_window

_BLANK = Fill("", "#DBDBDB")
_LONGEST_DEPTH, _LONGEST_ASIDE = 20, 48
_NOT_WORTH_A_BREAK = 4
_MAX_STRAYS = 10_000  # of one work-item


@dataclass(frozen=True)
class TensorMap:
    """One tensor's map, and what to say of each shown cell: `describe(*its values)`."""

    plane: Plane
    cells: CellMap
    describe: Callable[..., str] | None = None  # None says whether the selection touches it
    values: tuple[Array, ...] = ()
    # If so, the selection's loads are outlined, since a fill would hide the colours.
    is_coloured: bool = True


@dataclass(frozen=True)
class Drawing:
    sheets: list[TensorMap]  # the tiled tensor's first
    note: str = ""  # for the title, in place of "predicted" or "measured"
    title: str = ""  # in place of the map's usual one


@dataclass(frozen=True)
class MapKind:
    """An entry in the table of maps."""

    name: str  # as in view=
    label: str  # on its button
    title: str
    # Takes the result of `needs`, or None if the map is predicted.
    draw: Callable[[Canvas, Any], Drawing | Diagram]
    # Finds or starts the work on the device. Maps that need the same work share it.
    needs: Callable[[Model], Task] | None = None

    @property
    def is_measured(self) -> bool:
        return self.needs is not None


# The map of a plane within a window, which it may widen. None leaves the plane blank.
Painter = Callable[[Plane, Viewport], TensorMap | None]


class Canvas:
    """A scene's tensors laid flat. `plane` is the one that the tiles cover, if there are tiles."""

    def __init__(self, scene: Scene, trace: Trace | None, focus: Focus, room: Room) -> None:
        self.scene, self.focus, self._trace, self._room = scene, focus, trace, room
        local = {name: spec.shape for name, spec in local_specs(trace).items()} if trace else {}
        self.planes = planes_of(scene, local)
        self.plane, zoom = self.planes[0], scene.state.zoom
        self.zoomed = next((p for p in self.planes if zoom and p.name == zoom.tensor), None)

    def sheets(self, paint: Painter, group: tuple[int, int] | None = None) -> list[TensorMap]:
        """A map of each plane, or of the one that is zoomed in on. They reach to the idle
        work-items of a `group`."""

        def sheet(plane: Plane, window: Viewport) -> TensorMap:
            return paint(plane, window) or blank_map(plane, window)

        window = self._main_window(group)
        if plane := self.zoomed:
            overview = window if plane is self.plane else self._window(plane, window)
            return [sheet(plane, zoomed(overview, self.scene.state.zoom, self._room))]
        main = sheet(self.plane, window)
        return [main, *(sheet(p, self._window(p, main.cells.window)) for p in self.planes[1:])]

    def blank(self) -> list[TensorMap]:
        return self.sheets(lambda *_: None)

    def strays(self, plane: Plane) -> Strays:
        """Every access outside the tensor if they were measured, or else the selection's."""
        scene, trace = self.scene, self._trace
        if trace is None or scene.state.mode == "item":
            found = self.focus.violations[:_MAX_STRAYS]
            own = [v.index for v in found if (v.tensor, v.reason) == (plane.tensor, "outside")]
            return Strays(plane.shape, plane.cells(own))
        parts = [plane.cells([])]
        per_batch = math.prod(extents(scene.launch.global_size)[1:])
        for fault in (f for f in trace.faults if (f.tensor, f.reason) == (plane.tensor, "outside")):
            is_shown = (fault.items // per_batch == scene.state.batch) | (not scene.launch.is_tiled)
            if plane.is_local:
                is_shown = is_in_group(trace, fault.items, group_of(scene))
            parts.append(plane.cells(fault.indices[is_shown]))
        padding = plane.cells(_padding(trace).get(plane.tensor, []))
        return Strays(plane.shape, np.concatenate(parts), padding)

    @cached_property
    def _most(self) -> tuple[int, int]:
        """The rows and columns that each plane may take."""
        rows, columns = cells_in(self._room)
        if self.scene.launch.is_tiled:
            return rows, columns
        large = max(sum(math.prod(plane.shape) > 256 for plane in self.planes), 1)
        side = min(int(math.sqrt(rows * columns / large)), rows)
        return side, min(max(side, columns // large), columns)

    def _depth(self, axis: int) -> int:
        """Of a product's operands along K."""
        return min(max(self._most[axis] // 4, 8), _LONGEST_DEPTH)

    def _main_window(self, group: tuple[int, int] | None) -> Viewport:
        """The edges, the selected tile, any strays, and all of a `group`."""
        scene, plane = self.scene, self.plane
        if not scene.launch.is_tiled:
            return self._own_window(plane, self._most)
        whole = tiling_window(scene.tiling, group)
        tiles = [*map(tile_of, scene.axes, scene.state.work_item)]
        if plane.length is None:
            bands, most = [], list(self._most)
            for other in self.planes[1:]:
                if other.placement in ("above", "left"):
                    axis = int(other.placement == "left")
                    most[axis] -= min(other.shape[axis], self._depth(axis))
            for band, own, count in zip((whole.rows, whole.columns), scene.axes, most, strict=True):
                bands.append(tiled_band(band, own, count))
        else:
            width = plane.shape[1]
            rows = -(-whole.columns.spans[-1].stop // width)
            bands = [Band.ends(rows, 6, min(self._most[0], WHOLE) // 2), Band.of(range(width))]
            tiles = [range(tiles[1].start // width, tiles[1][-1] // width + 1), range(width)]
        if scene.has_tile or group:
            bands = [*map(with_cells, bands, tiles)]
        return self._widened(plane, Viewport(*bands))

    def _window(self, plane: Plane, main: Viewport) -> Viewport:
        if not self.scene.launch.is_tiled:
            return self._own_window(plane, self._most)
        if plane.placement == "aside":
            rows, columns = (min(n, _LONGEST_ASIDE) for n in self._most)
            return self._own_window(plane, (rows // 2, columns))
        own = self._own_window(plane, (self._depth(0), self._depth(1)))
        return Viewport(
            main.rows if plane.placement == "left" else own.rows,
            main.columns if plane.placement == "above" else own.columns,
        )

    def _own_window(self, plane: Plane, most: tuple[int, int]) -> Viewport:
        """The plane, or its ends and the cells that are marked."""
        focus = self.focus
        kinds = (focus.reach,) if focus.reach else (focus.loads, focus.via_local, focus.stores)
        touched = np.concatenate([plane.cells(kind.get(plane.tensor, ())) for kind in kinds])
        bands = []
        for length, at, count in zip(plane.shape, touched.T, most, strict=True):
            count = min(max(count, 8), WHOLE)
            count = length if length <= count + _NOT_WORTH_A_BREAK else count
            bands.append(around(Band.ends(length, count // 4, count), length, at, count))
        if plane.length is not None:
            bands[1] = Band.of(range(plane.shape[1]))
        return self._widened(plane, Viewport(*bands))

    def _widened(self, plane: Plane, window: Viewport) -> Viewport:
        """To the strays, the chosen cell, and the first of those that stand out."""
        window, cell = self.strays(plane).widen(window), self.scene.state.cell
        wanted = [*plane.cells(self.focus.stressed.get(plane.tensor, ())[:1])]
        if cell and cell[0] == plane.tensor and len(cell[1]) == len(plane.tensor_shape):
            wanted += [*plane.cells([cell[1]])]
        for row, column in wanted:
            window = window.including(row, column)
        return window


@remembered
def _padding(trace: Trace) -> dict[str, Array]:
    return padding_in(trace.touches)


def title_of(plane: Plane) -> str:
    return f"{plane.name}{plane.remark}  {' × '.join(map(str, plane.tensor_shape))}"


def cell_map(plane: Plane, window: Viewport) -> CellMap:
    cells = CellMap(title_of(plane), plane.shape, window, plane.length)
    cells.planes = np.where(cells.inside, plane.blocks(window), 0)
    return cells


def blank_map(plane: Plane, window: Viewport) -> TensorMap:
    cells = cell_map(plane, window)
    cells.fill(cells.inside, _BLANK)
    return TensorMap(plane, cells, is_coloured=False)


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")

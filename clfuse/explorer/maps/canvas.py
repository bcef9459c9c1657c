"""What every map starts from, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clfuse.analysis.trace.footprint import Footprint
from clfuse.analysis.trace.run import Trace
from clfuse.core.layout import Array
from clfuse.explorer.maps.planes import Plane, planes_of
from clfuse.explorer.state.model import Model, Task
from clfuse.explorer.state.scene import Scene
from clfuse.plots.draw.cells import CellMap
from clfuse.plots.draw.layers import Strays
from clfuse.plots.draw.style import Fill
from clfuse.plots.draw.viewport import Band, Viewport
from clfuse.plots.footprint import around
from clfuse.plots.predicted import tile_of, tiling_window

_BLANK = Fill("", "#DBDBDB")
_LONGEST_DEPTH, _LONGEST_ASIDE = 20, 48


@dataclass(frozen=True)
class Sheet:
    """One tensor's map, and what to say of each shown cell: `describe(*its values)`."""

    plane: Plane
    cells: CellMap
    describe: Callable[..., str] = lambda: ""
    values: tuple[Array, ...] = ()
    # Masks of what the selected item loads, reads from local memory, and stores.
    touched: tuple[Array, ...] = ()


@dataclass(frozen=True)
class Drawing:
    sheets: list[Sheet]  # the tiled tensor's first
    note: str = ""  # for the title, in place of "predicted" or "measured"
    # If so, the selected item's loads are outlined, since a fill would hide the colours.
    colours_operands: bool = False


@dataclass(frozen=True)
class MapKind:
    """An entry in the table of maps."""

    name: str  # as in view=
    label: str  # on its button
    title: str
    # Takes the result of `needs`, or None if the map is predicted.
    draw: Callable[[Canvas, Any], Drawing]
    # Finds or starts the work on the device. Maps that need the same work share it.
    needs: Callable[[Model], Task] | None = None

    @property
    def is_measured(self) -> bool:
        return self.needs is not None


class Canvas:
    """A scene's tensors laid flat. `plane` is the one that the tiles cover."""

    def __init__(self, scene: Scene, trace: Trace | None) -> None:
        self.scene, self._trace = scene, trace
        self.footprint = footprint_of(scene, trace)
        self.plane, *self._operands = planes_of(scene)

    def window(self, group: tuple[int, int] | None = None) -> Viewport:
        """The cells to show: the edges, the selected tile, any strays, and all of a `group`."""
        scene = self.scene
        window = tiling_window(scene.tiling, group)
        if scene.has_tile or group:
            tiles = map(tile_of, scene.axes, scene.state.work_item)
            window = Viewport(*map(_with_tile, (window.rows, window.columns), tiles))
        return self.strays(self.plane).widen(window)

    def blank(self) -> list[Sheet]:
        return self.with_operands(Sheet(self.plane, _blank(self.plane, self.window())))

    def with_operands(self, main: Sheet) -> list[Sheet]:
        """`main`, and a blank sheet for each other tensor, lined up with it."""
        window = main.cells.window
        main = replace(main, touched=tuple(map(window.mask, self._touched(main.plane))))
        return [main, *(self._operand(plane, window) for plane in self._operands)]

    def strays(self, plane: Plane) -> Strays:
        """Every access outside the tensor if they were measured, or else the selected item's."""
        found = self._trace or self.scene.footprint
        own = [
            stray.index
            for stray in (found.violations if found else [])
            if (stray.tensor, stray.batch) == (plane.tensor, self.scene.state.batch)
        ]
        return Strays(plane.shape, plane.cells(own))

    def _touched(self, plane: Plane) -> list[Array]:
        """The cells that the selected item loads, reads from local memory, and stores."""
        found = self.footprint
        kinds = (found.loads, found.via_local, found.stores) if found else ({}, {}, {})
        return [plane.cells(kind.get(plane.tensor, ())) for kind in kinds]

    def _operand(self, plane: Plane, main: Viewport) -> Sheet:
        touched = self._touched(plane)
        longest = _LONGEST_ASIDE if plane.placement == "aside" else _LONGEST_DEPTH
        rows, columns = (
            around(Band.ends(length, longest // 4, longest), length, at, longest)
            for length, at in zip(plane.shape, np.concatenate(touched).T, strict=True)
        )
        own = self.strays(plane).widen(Viewport(rows, columns))
        window = Viewport(
            main.rows if plane.placement == "left" else own.rows,
            main.columns if plane.placement == "above" else own.columns,
        )
        verbs = ("loaded", "read from local memory", "stored")

        def describe(*found: bool) -> str:
            text = " and ".join(verb for verb, is_so in zip(verbs, found, strict=True) if is_so)
            return f"{text or 'not touched'} by work-item {self.scene.state.work_item}"

        cells = _blank(plane, window)
        masks = tuple(map(window.mask, touched))
        return Sheet(plane, cells, describe, masks, masks)


def footprint_of(scene: Scene, trace: Trace | None) -> Footprint | None:
    """What the selected work-item touches. Only a trace knows text, and local memory."""
    if trace and scene.is_launched and (scene.launch.is_text or scene.footprint):
        return trace.work_item(*scene.state.work_item, batch=scene.state.batch)
    return scene.footprint


def title_of(plane: Plane) -> str:
    return f"{plane.tensor or 'tiles'}  {' × '.join(map(str, plane.tensor_shape))}"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def _with_tile(band: Band, tile: range) -> Band:
    if any(tile.start in span and tile[-1] in span for span in band.spans):
        return band
    return Band.of(*band.spans, tile).including(tile.start).including(tile[-1])


def _blank(plane: Plane, window: Viewport) -> CellMap:
    cells = CellMap(title_of(plane), plane.shape, window)
    cells.fill(cells.inside, _BLANK)
    return cells

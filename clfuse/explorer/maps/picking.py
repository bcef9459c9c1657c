"""From a place in the picture to the state, and back: what a click selects, where a zoom goes."""

from __future__ import annotations

from typing import Any

import numpy as np

from clfuse.analysis.trace.run import Trace
from clfuse.explorer.maps.picture import Picture
from clfuse.explorer.maps.planes import Plane
from clfuse.explorer.maps.windows import Zoom
from clfuse.explorer.state.choices import RACES_VIEW
from clfuse.explorer.state.scene import Scene
from clfuse.explorer.state.touching import Cell, Item, group_of, item_of, race_on, touchers
from clfuse.plots.predicted import items_at, tile_of


def clicked(
    scene: Scene, trace: Trace | None, plane: Plane, row: int, column: int
) -> dict[str, Any]:
    """The changes to the state. While stepping, the work-item stays."""
    flat, cell = int(plane.flat(np.array(row), np.array(column))), None
    if plane.tensor and flat >= 0:
        cell = plane.tensor, tuple(map(int, np.unravel_index(flat, plane.tensor_shape)))
    changes: dict[str, Any] = {"cell": cell, "line": None, "operator": None}
    if scene.state.mode:
        return changes
    item = _by_trace(scene, trace, cell) if trace and cell else None
    batch, *place = item or _by_tiling(scene, plane, row, column)
    return changes | {"work_item": tuple(place), "batch": batch}


def _by_trace(scene: Scene, trace: Trace, cell: Cell) -> Item | None:
    """One side of a race for the cell. In text, else one that stores it, or else loads it."""
    if scene.state.view == RACES_VIEW and (race := race_on(trace, cell, group_of(scene))):
        return race.first.batch, *race.first.work_item
    if scene.launch.is_tiled and not scene.launch.is_text:
        return None
    found = touchers(trace, cell, group_of(scene))
    if not found or item_of(scene) in found[0].items:
        return item_of(scene) if found else None
    return found[0].items[0]


def _by_tiling(scene: Scene, plane: Plane, row: int, column: int) -> Item:
    """A map that lines up with the result selects along the axis that they share."""
    if plane.length is not None:
        row, column = 0, row * plane.shape[1] + column
    shares = plane.placement in ("main", "left"), plane.placement in ("main", "above")
    y, x = (
        max(int(items_at(axis, np.array(at))), 0) if is_shared else old
        for axis, at, is_shared, old in zip(
            scene.axes, (row, column), shares, scene.state.work_item, strict=True
        )
    )
    return scene.state.batch, y, x


def zoom_target(scene: Scene, picture: Picture) -> tuple[str, float, float]:
    """The chosen cell, or else what the selection stores or loads, or else the first corner."""
    focus, cell = picture.focus, scene.state.cell
    chosen = {cell[0]: np.array([cell[1]])} if cell else {}
    for cells in (chosen, focus.stressed, focus.stores, focus.loads):
        for plane in sorted((sheet.plane for sheet in picture.sheets), key=lambda p: p.is_local):
            own = cells.get(plane.tensor, np.empty(0))
            if len(own) and own.shape[1] == len(plane.tensor_shape):
                row, column = plane.cells(own[len(own) // 2][None])[0].tolist()
                return plane.name, row + 0.5, column + 0.5
    return picture.sheets[0].plane.name, 0, 0


def following(scene: Scene, picture: Picture, item: tuple[int, int]) -> Zoom | None:
    """The zoom, moved if this work-item's tile would be out of view."""
    zoom: Zoom | None = scene.state.zoom
    if zoom is None or not picture.sheets or picture.sheets[0].plane.placement != "main":
        return zoom
    plane, window = picture.sheets[0].plane, picture.sheets[0].cells.window
    row, column = (tile[len(tile) // 2] for tile in map(tile_of, scene.axes, item))
    if plane.length is not None:
        row, column = divmod(column, plane.shape[1])
    is_shown = row in window.rows.cells and column in window.columns.cells
    return zoom if is_shown else zoom._replace(row=row + 0.5, column=column + 0.5)

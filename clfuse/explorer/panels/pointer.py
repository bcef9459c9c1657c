"""The thin layer that takes the pointer and the keys over a picture."""

from typing import Any

import anywidget
import numpy as np
import traitlets

from clfuse.explorer.maps.canvas import Sheet
from clfuse.explorer.panels.parts import static
from clfuse.explorer.state.scene import Scene
from clfuse.plots.draw.board import Spot
from clfuse.plots.draw.viewport import Band, Indices
from clfuse.plots.predicted import items_at


class Pointer(anywidget.AnyWidget):
    _esm = static("pointer.js")
    _css = static("explorer.css")
    png = traitlets.Bytes().tag(sync=True)
    alt = traitlets.Unicode().tag(sync=True)
    # All that hovering needs, so that it never waits for Python. See `hover_table`.
    maps: Any = traitlets.Any([]).tag(sync=True)
    items: Any = traitlets.List([1, 1]).tag(sync=True)
    # The browser sets these two: the selected work-item, and (width, height, pixel ratio).
    item: Any = traitlets.List([0, 0]).tag(sync=True)
    room: Any = traitlets.List([]).tag(sync=True)


def _along(band: Band, values: Indices) -> list[int | None]:
    """A value for each unit of the band, and None in its breaks."""
    found: list[int | None] = [None] * band.size
    for position, value in zip(band.positions.tolist(), values.tolist(), strict=True):
        found[position] = value
    return found


def hover_table(scene: Scene, sheet: Sheet, spot: Spot, dpi: float) -> dict[str, Any]:
    """Where a map lies in the PNG, and each cell's index, work-item and note."""
    plane, window = sheet.plane, sheet.cells.window
    values = [np.broadcast_to(each, window.shape).ravel().tolist() for each in sheet.values]
    numbers: dict[tuple[Any, ...], int] = {}
    notes = [numbers.setdefault(key, len(numbers)) for key in zip(*values, strict=True)]
    table = {
        "name": plane.tensor or "tiles",
        "x": spot.x * dpi,
        "y": spot.y * dpi,
        "cell": spot.cell * dpi,
        "tensorShape": plane.tensor_shape,
        "shape": plane.shape,
        "firstRow": plane.first_row,
        "notes": [sheet.describe(*key) for key in numbers],
        "noteOf": notes,
    }
    # A map that lines up with the result selects along the axis that they share.
    selects = (plane.placement in ("main", "left"), plane.placement in ("main", "above"))
    for name, band, axis, has_items in zip(
        ("rows", "columns"), (window.rows, window.columns), scene.axes, selects, strict=True
    ):
        table[name] = {
            "placeOf": _along(band, np.arange(len(band.cells))),
            "cells": band.cells.tolist(),
            "items": items_at(axis, band.cells).tolist()
            if has_items and scene.launch.is_tiled
            else None,
        }
    return table

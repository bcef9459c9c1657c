"""The thin layer that takes the pointer and the keys over a picture."""

from base64 import b64encode
from typing import Any

import anywidget
import numpy as np
import traitlets

from clfuse.explorer.maps.canvas import TensorMap
from clfuse.explorer.panels.parts import static
from clfuse.plots.draw.board import Spot
from clfuse.plots.draw.viewport import Band


class Pointer(anywidget.AnyWidget):
    """A click sends a message: the name of a map, and the row and column in its plane."""

    _esm = static("pointer.js")
    png = traitlets.Bytes().tag(sync=True, to_json=lambda png, _: b64encode(png).decode())
    alt = traitlets.Unicode().tag(sync=True)
    # All that hovering needs, so that it never waits for Python. See `hover_table`.
    maps: Any = traitlets.Any([]).tag(sync=True)
    items: Any = traitlets.List([1, 1]).tag(sync=True)
    steps = traitlets.Int().tag(sync=True)
    # The name, row and column that a key or a button zooms in on.
    target: Any = traitlets.List([]).tag(sync=True)
    # The browser sets the rest. Changes to a trait are merged while Python draws.
    item: Any = traitlets.List([0, 0]).tag(sync=True)
    step = traitlets.Int().tag(sync=True)
    zoom: Any = traitlets.List([]).tag(sync=True)  # the fields of a `Zoom`, or none
    room: Any = traitlets.List([]).tag(sync=True)  # (width, height, pixel ratio)


def _axis(band: Band) -> dict[str, Any]:
    """The shown cells, and for each unit of the band its place among them: None in a break."""
    places: list[int | None] = [None] * band.size
    for place, position in enumerate(band.positions.tolist()):
        places[position] = place
    return {"placeOf": places, "cells": band.cells.tolist()}


def hover_table(sheet: TensorMap, spot: Spot, dpi: float) -> dict[str, Any]:
    """Where a map lies in the PNG, and each cell's index and note."""
    plane, window = sheet.plane, sheet.cells.window
    values = [np.broadcast_to(each, window.shape).ravel().tolist() for each in sheet.values]
    numbers: dict[tuple[Any, ...], int] = {}
    notes = [numbers.setdefault(key, len(numbers)) for key in zip(*values, strict=True)]
    assert sheet.describe
    return {
        "name": plane.name,
        "x": spot.x * dpi,
        "y": spot.y * dpi,
        "cell": spot.cell * dpi,
        "size": spot.cell * 100,
        "tensorShape": plane.tensor_shape,
        "shape": plane.shape,
        "firstRow": plane.first_row,
        "channels": plane.channels,
        "notes": [sheet.describe(*key) for key in numbers],
        "noteOf": notes,
        "rows": _axis(window.rows),
        "columns": _axis(window.columns),
    }

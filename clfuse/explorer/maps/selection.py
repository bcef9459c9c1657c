"""The layers that lie over any map: what is selected, the tensors' planes, and their numbers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from clfuse.explorer.maps.canvas import Canvas, TensorMap
from clfuse.plots.draw import style
from clfuse.plots.draw.cells import Data
from clfuse.plots.draw.style import Fill, Key, Stroke
from clfuse.plots.predicted import tile_of

_COMPUTES = Stroke("computes", style.RED, 1.7, "--")
_STORES = Stroke("stores", style.RED, 2.8)
_LOADS = Fill("loads", style.BLUE)
_LOADS_OUTLINED = Stroke(_LOADS.label, style.NAVY, 2.2)
_VIA_LOCAL = Fill("reads via local", style.MINT)
_PLANE_BORDER = Stroke("", style.INK, 1.3)
_STRESS = "#FFD92E"
_VERBS = ("loaded", "read from local memory", "stored")


def _shows_tile(canvas: Canvas) -> bool:
    scene = canvas.scene
    return scene.launch.is_tiled and not scene.launch.is_text and not canvas.focus.stress


def marked(canvas: Canvas, sheet: TensorMap) -> TensorMap:
    scene, focus, plane, cells = canvas.scene, canvas.focus, sheet.plane, sheet.cells
    window = cells.window
    loaded, via_local, stored, stressed = (
        window.mask(plane.cells(kind.get(plane.tensor, ())))
        for kind in (focus.loads, focus.via_local, focus.stores, focus.stressed)
    )
    if sheet.is_coloured:
        cells.outline(loaded, _LOADS_OUTLINED)
    else:
        cells.fill(via_local, _VIA_LOCAL)
        cells.fill(loaded, _LOADS)
    cells.fill(stressed, Fill(focus.stress, _STRESS))
    cells.outline(plane.blocks(window) * cells.inside, _PLANE_BORDER)
    cells.plane_width = plane.shape[1] // plane.channels * (plane.channels > 1)
    if plane is canvas.plane and _shows_tile(canvas):
        tile = map(tile_of, scene.axes, scene.state.work_item)
        rows, columns = map(np.isin, plane.in_tiling(window), tile)
        cells.outline(rows & columns, _COMPUTES)
    cells.outline(stored, _STORES)
    canvas.strays(plane).paint(cells)
    name, index = scene.state.cell or (None, ())
    if name == plane.tensor and len(index) == len(plane.tensor_shape):
        cells.ring(tuple(plane.cells([index])[0].tolist()), "")
    _number(canvas, sheet)
    if sheet.describe:
        return sheet

    def describe(*found: bool) -> str:
        text = " and ".join(verb for verb, is_so in zip(_VERBS, found, strict=True) if is_so)
        return f"{text or 'not touched'} by {focus.who}"

    return replace(sheet, describe=describe, values=(loaded, via_local, stored))


def _number(canvas: Canvas, sheet: TensorMap) -> None:
    """A map that writes in its cells keeps them for that."""
    plane, cells = sheet.plane, sheet.cells
    if cells.labels or cells.data or plane.tensor not in canvas.focus.numbers:
        return
    array, meaning = canvas.focus.numbers[plane.tensor]
    if array.shape == plane.tensor_shape and array.dtype.kind in "biuf":
        is_known = cells.inside
        if np.ma.isMaskedArray(array):
            is_known = ~plane.take(np.ma.getmaskarray(array), cells.window, True)
        cells.data = Data(is_known, plane.take(np.asarray(array), cells.window, 0), meaning)


def keys_of(canvas: Canvas, sheets: list[TensorMap]) -> list[Key]:
    """Those that the selection may need, so that the legend stays as it is when that moves."""
    focus, is_outlined = canvas.focus, all(sheet.is_coloured for sheet in sheets)
    keys: list[Key] = [*[_COMPUTES] * _shows_tile(canvas), _STORES]
    keys += [_LOADS] * (not is_outlined)
    if is_outlined or any(_LOADS_OUTLINED in sheet.cells.keys for sheet in sheets):
        keys.append(_LOADS_OUTLINED)
    keys += [_VIA_LOCAL] * (bool(focus.via_local) and not is_outlined)
    return keys + [Fill(focus.stress, _STRESS)] * bool(focus.stress)

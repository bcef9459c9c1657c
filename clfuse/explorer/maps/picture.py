"""The picture of a scene: the chosen map, its operands, and the selected work-item over them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from clfuse.analysis.trace.footprint import tensor_shapes
from clfuse.analysis.trace.run import Trace
from clfuse.core.formatting import counted
from clfuse.explorer.maps.canvas import Canvas, Drawing, Sheet
from clfuse.explorer.maps.table import MAPS
from clfuse.explorer.state.model import Model, Task
from clfuse.explorer.state.scene import Scene
from clfuse.plots.draw import style
from clfuse.plots.draw.board import Board
from clfuse.plots.draw.style import Fill, Key, Stroke
from clfuse.plots.predicted import predict, tile_of

_COMPUTES = Stroke("computes", style.RED, 1.7, "--")
_STORES = Stroke("stores", style.RED, 2.8)
_LOADS = Fill("loads", style.BLUE)
_LOADS_OUTLINED = Stroke(_LOADS.label, style.NAVY, 2.2)
_VIA_LOCAL = Fill("reads via local", style.MINT)


@dataclass(frozen=True)
class Picture:
    board: Board
    sheets: list[Sheet]  # in the order of the board's maps


def measurement(model: Model) -> Task | None:
    """The task behind the chosen map, if that is a measured one. It is started if need be."""
    needs = MAPS[model.scene.state.view].needs
    return needs(model) if needs else None


def current_picture(model: Model) -> Picture:
    task = measurement(model)
    if task is None:
        return picture_of(model.scene)
    return picture_of(model.scene, task.result, "not measured" if task.is_done else "measuring…")


def picture_of(scene: Scene, measured: object = None, why_blank: str = "not measured") -> Picture:
    """A measured map is blank until it is given what it needs."""
    if 0 in scene.tiling.shape:
        return Picture(Board("The result is empty", predict(scene.tiling, "regions", "")), [])
    kind = MAPS[scene.state.view]
    whose = ", for the edited source" * scene.is_edited
    if scene.is_edited and not kind.is_measured:
        scene, whose = scene.unedited, " for the generated kernel, not the edit"
    canvas = Canvas(scene, measured if isinstance(measured, Trace) else None)
    if kind.is_measured and measured is None:
        drawing = Drawing(canvas.blank(), why_blank)
    elif not (kind.is_measured or scene.launch.is_tiled):
        drawing, whose = Drawing(canvas.blank(), "this kernel has no tiles to predict from"), ""
    else:
        drawing = kind.draw(canvas, measured)
    sheets = drawing.sheets
    keys = _select(scene, sheets, outlined=drawing.colours_operands)
    for sheet in sheets:
        canvas.strays(sheet.plane).paint(sheet.cells)
    note = drawing.note or ("measured" if kind.is_measured else "predicted")
    batch = f", batch {scene.state.batch}" * (scene.tiling.batches > 1)
    title = f"{kind.title}{batch} ({note}{whose})"
    left_out = set(tensor_shapes(scene.plan, scene.launch)) - {s.plane.tensor for s in sheets}
    title += f"; {counted(len(left_out), 'tensor')} left out" * bool(left_out)
    left, above, aside = (
        [sheet.cells for sheet in sheets if sheet.plane.placement == placement]
        for placement in ("left", "above", "aside")
    )
    lead = "The selected item"
    return Picture(Board(title, sheets[0].cells, left, above, aside, lead, keys), sheets)


def _select(scene: Scene, sheets: list[Sheet], outlined: bool) -> list[Key]:
    """Mark the selected work-item on every map, and return the keys of the marks."""
    window = sheets[0].cells.window
    rows, columns = map(tile_of, scene.axes, scene.state.work_item)
    tile = np.isin(window.rows.cells, rows)[:, None] & np.isin(window.columns.cells, columns)
    has_tiles = scene.launch.is_tiled and not scene.launch.is_text
    if has_tiles:
        sheets[0].cells.outline(tile, _COMPUTES)
    for sheet in sheets:
        cells = sheet.cells
        loaded, via_local, stored = sheet.touched
        if outlined:
            cells.outline(loaded, _LOADS_OUTLINED)
        else:
            cells.fill(via_local, _VIA_LOCAL)
            cells.fill(loaded, _LOADS)
        cells.outline(stored, _STORES)
    has_local = not (scene.launch.is_text or outlined) and bool(scene.launch.function.local_arrays)
    loads = _LOADS_OUTLINED if outlined else _LOADS
    return [*[_COMPUTES] * has_tiles, _STORES, loads, *[_VIA_LOCAL] * has_local]

"""The map of each cell's error against NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from clfuse.explorer.maps.canvas import Canvas, Drawing, MapKind, TensorMap, title_of
from clfuse.explorer.maps.planes import Plane
from clfuse.explorer.state import measures
from clfuse.explorer.state.choices import ERROR_VIEW
from clfuse.plots import STATUSES
from clfuse.plots.draw.cells import Data
from clfuse.plots.draw.viewport import Viewport
from clfuse.plots.predicted import items_at
from clfuse.plots.report import error_cells


def _draw(canvas: Canvas, run: measures.RunResult) -> Drawing:
    scene, launch, report = canvas.scene, canvas.scene.launch, run.report
    stored = {each.tensor for each in launch.arguments if each.kind == "out"}
    judged = {n: x for n, x in (report.temporaries | report.results).items() if n in stored}
    if not any(plane.tensor in judged for plane in canvas.planes):
        reason = "this kernel stores no result" if report.results else "nothing ran"
        return Drawing(canvas.blank(), f"not measured: {reason}")

    def paint(plane: Plane, window: Viewport) -> TensorMap | None:
        if (result := judged.get(plane.tensor)) is None:
            return None
        error, bound = plane.of(result.error), plane.of(result.bound)
        codes = plane.of(result.codes.astype(np.int8, copy=False), -1)
        with np.errstate(all="ignore"):
            ratio = np.where(error == 0, 0, error / bound)
        is_tiled = launch.is_tiled and plane is canvas.plane
        tiling = scene.tiling if is_tiled and plane.length is None else None
        cells = error_cells(ratio, codes, title_of(plane), window, tiling, error, plane.length)
        window = cells.window

        def describe(row: int, col: int, code: int, got: Any, expected: Any) -> str:
            if code < 0:
                return ""
            values = f"{got:.7g}, " * (STATUSES[code] != "unwritten") + f"NumPy has {expected:.7g}"
            return f"work-item {row, col}, " * (row >= 0) + f"{STATUSES[code]}: {values}"

        items = [np.array(-1)] * 2
        if is_tiled and not launch.is_text:
            items = [*map(items_at, scene.axes, plane.in_tiling(window))]
        status = window.take(codes, -1)
        got, expected = (plane.take(each, window, 0) for each in (result.got, result.expected))
        if canvas.zoomed:
            is_written = cells.inside & (status != STATUSES.index("unwritten"))
            cells.data = Data(is_written, got, "results")
        return TensorMap(plane, cells, describe, (*items, status, got, expected))

    return Drawing(canvas.sheets(paint))


ERROR = MapKind(ERROR_VIEW, "Error", "Error against NumPy", _draw, measures.checked)

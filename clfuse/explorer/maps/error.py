"""The map of each cell's error against NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from clfuse.explorer.maps.canvas import Canvas, Drawing, MapKind, Sheet, title_of
from clfuse.explorer.state import measures
from clfuse.explorer.state.choices import ERROR_VIEW
from clfuse.plots import STATUSES
from clfuse.plots.predicted import items_at
from clfuse.plots.report import error_cells


def _draw(canvas: Canvas, run: measures.RunResult) -> Drawing:
    scene, plane, report = canvas.scene, canvas.plane, run.report
    judged = report.temporaries | report.results
    if plane.tensor not in judged:
        reason = "this kernel's tiles are not a result" if report.results else "nothing ran"
        return Drawing(canvas.blank(), f"not measured: {reason}")
    result = judged[plane.tensor]
    error, bound, codes = map(plane.of, (result.error, result.bound, result.codes))
    with np.errstate(all="ignore"):
        ratio = np.where(error == 0, 0, error / bound)
    tiling = scene.tiling if scene.launch.is_tiled else None
    cells = error_cells(ratio, codes, title_of(plane), canvas.window(), tiling, error)
    window, (rows, columns) = cells.window, scene.axes

    def describe(row: int, col: int, code: int, got: Any, expected: Any) -> str:
        if code < 0:
            return ""
        values = f"{got:.7g}, " * (STATUSES[code] != "unwritten") + f"NumPy has {expected:.7g}"
        who = f"work-item {row, col}, " * (scene.launch.is_tiled and not scene.launch.is_text)
        return f"{who}{STATUSES[code]}: {values}"

    items = items_at(rows, window.rows.cells[:, None]), items_at(columns, window.columns.cells)
    status = np.where(cells.inside, window.take(codes, 0).astype(int), -1)
    numbers = (window.take(plane.of(values), 0) for values in (result.got, result.expected))
    main = Sheet(plane, cells, describe, (*items, status, *numbers))
    return Drawing(canvas.with_operands(main))


ERROR = MapKind(ERROR_VIEW, "Error", "Error against NumPy", _draw, measures.checked)

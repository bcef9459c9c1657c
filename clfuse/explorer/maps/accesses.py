"""The map of how often each cell was loaded or stored."""

from __future__ import annotations

from dataclasses import replace

from clfuse.analysis.trace.run import Trace
from clfuse.explorer.maps.canvas import Canvas, Drawing, MapKind, Sheet, times
from clfuse.explorer.maps.owners import stored_sheets
from clfuse.explorer.state import measures
from clfuse.plots.draw.layers import count_scale, paint_counts


def _draw(canvas: Canvas, trace: Trace) -> Drawing:
    """Colour every tensor by its measured counts, on one scale."""
    sheets, shown = stored_sheets(canvas, trace, by_owner=False), {}
    for sheet in sheets:
        if name := sheet.plane.tensor:
            counts = (trace.stores if name in trace.stores else trace.loads)[name]
            shown[name] = sheet.cells.window.take(sheet.plane.of(counts), -1)
    scale = count_scale(shown.values())

    def painted(sheet: Sheet) -> Sheet:
        name = sheet.plane.tensor
        if name not in shown:
            return sheet
        verb = "stored" if name in trace.stores else "loaded"
        paint_counts(sheet.cells, shown[name], scale)
        sheet.cells.title = f"{name}, {verb}"
        if sheet.plane.placement == "main" and sheet.values:
            return sheet
        return replace(
            sheet, describe=lambda n: f"{verb} {times(n)}" * (n >= 0), values=(shown[name],)
        )

    sheets = list(map(painted, sheets))
    used = [fill for *_, fill in scale if any(fill in sheet.cells.keys for sheet in sheets)]
    sheets[0].cells.keys[:0] = used  # So that the legend lists them in rising order.
    return Drawing(sheets, colours_operands=True)


ACCESSES = MapKind("accesses", "Accesses", "Loads and stores of each cell", _draw, measures.traced)

"""The map of who stored each cell."""

from __future__ import annotations

from clfuse.analysis.trace.items import extents
from clfuse.analysis.trace.run import Trace
from clfuse.explorer.maps.canvas import Canvas, Drawing, MapKind, Sheet, times, title_of
from clfuse.explorer.state import measures
from clfuse.plots.draw.cells import CellMap
from clfuse.plots.draw.layers import paint_owners


def stored_sheets(canvas: Canvas, trace: Trace, *, by_owner: bool) -> list[Sheet]:
    """Sheets that show any cell never stored, and tell each cell's owner on hover."""
    plane = canvas.plane
    if plane.tensor not in trace.stores:
        return canvas.blank()
    owner, stores = (plane.of(found[plane.tensor]) for found in (trace.owner, trace.stores))
    cells = CellMap(title_of(plane), plane.shape, canvas.window().revealing([stores == 0]))
    shown, (_, rows, columns) = cells.window.take(owner, -1), extents(canvas.scene.launch.grid)
    if by_owner:
        paint_owners(cells, shown, (rows, columns))

    def describe(owner: int, count: int) -> str:
        if owner < 0:
            return "never stored" if count == 0 else ""
        return f"work-item {divmod(owner % (rows * columns), columns)}, stored {times(count)}"

    main = Sheet(plane, cells, describe, (shown, cells.window.take(stores, -1)))
    return canvas.with_operands(main)


def _draw(canvas: Canvas, trace: Trace) -> Drawing:
    return Drawing(stored_sheets(canvas, trace, by_owner=True))


OWNERS = MapKind("owners", "Owners", "Which work-item stored each cell", _draw, measures.traced)

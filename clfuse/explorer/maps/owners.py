"""The map of who stored each cell."""

from __future__ import annotations

from collections.abc import Callable

from clfuse.analysis.trace.items import extents
from clfuse.analysis.trace.run import Trace
from clfuse.core.layout import Array
from clfuse.explorer.maps.canvas import Canvas, Drawing, MapKind, TensorMap, cell_map, times
from clfuse.explorer.maps.planes import Plane
from clfuse.explorer.state import measures
from clfuse.plots.draw.layers import paint_owners
from clfuse.plots.draw.viewport import Viewport


def revealing_unstored(trace: Trace, plane: Plane, window: Viewport) -> Viewport:
    return window.revealing([plane.of(trace.stores[plane.tensor], 1) == 0])


def owners_of(
    trace: Trace, plane: Plane, window: Viewport
) -> tuple[Array, Callable[[int, int], str]]:
    """Each shown cell's owner, and what to say of a cell with a count of stores and an owner."""
    _, rows, columns = extents(trace.launch.grid)

    def describe(count: int, owner: int) -> str:
        if owner < 0:
            return "never stored" if count == 0 else ""
        return f"work-item {divmod(owner % (rows * columns), columns)}, stored {times(count)}"

    return plane.take(trace.owner[plane.tensor], window, -1), describe


def _draw(canvas: Canvas, trace: Trace) -> Drawing:
    def owned(plane: Plane, window: Viewport) -> TensorMap | None:
        if plane.tensor not in trace.stores:
            return None
        cells = cell_map(plane, revealing_unstored(trace, plane, window))
        owners, describe = owners_of(trace, plane, cells.window)
        grid = trace.launch.grid
        paint_owners(cells, owners, extents(grid)[1:] if len(grid) > 1 else grid)
        counts = plane.take(trace.stores[plane.tensor], cells.window, -1)
        return TensorMap(plane, cells, describe, (counts, owners))

    return Drawing(canvas.sheets(owned))


OWNERS = MapKind("owners", "Owners", "Which work-item stored each cell", _draw, measures.traced)

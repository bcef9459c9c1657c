"""Which cells of a plane are shown: as many as can be read, or those that are zoomed in on."""

from __future__ import annotations

from typing import NamedTuple

from clfuse.core.tiling import Axis
from clfuse.plots.draw.viewport import EDGE, WHOLE, Band, Viewport

Room = tuple[float, float]  # (width, height) in inches
USUAL_ROOM = (5.6, 4.0)

_READABLE = 0.062  # the inches of the smallest cell that still shows an outline
_MARGINS = (0.8, 1.25)  # the inches that titles, ticks and the legend take
_MAX_ZOOMED = 80  # cells along an axis; more would slow a drag
_AROUND_TILE = 2


class Zoom(NamedTuple):
    """The point of a tensor's plane that lies in the middle, and a cell's size in 1/100 inch."""

    tensor: str
    row: float
    column: float
    size: float


def cells_in(room: Room, cell: float = _READABLE) -> tuple[int, int]:
    """The rows and the columns of such cells that a picture has room for."""
    across, down = (max(int((n - m) / cell), 1) for n, m in zip(room, _MARGINS, strict=True))
    return down, across


def tiled_band(whole: Band, axis: Axis, most: int) -> Band:
    """The overhang and idle tiles of `whole`, and the axis or its ends within `most` cells."""
    beyond = [range(max(span.start, axis.length), span.stop) for span in whole.spans]
    most = min(max(most - sum(map(len, beyond)), 24), WHOLE)
    edge = max(min((most - axis.tile) // 2 - _AROUND_TILE, EDGE), axis.tile + _AROUND_TILE)
    return Band.of(*Band.ends(axis.length, edge, most).spans, *beyond)


def with_cells(band: Band, cells: range) -> Band:
    """With their neighbours too, since an outline is not drawn along a break."""
    low, high = min(band.spans[0].start, cells.start), max(band.spans[-1].stop, cells.stop)
    around = range(max(cells.start - _AROUND_TILE, low), min(cells.stop + _AROUND_TILE, high))
    return Band.of(*band.spans, around)


def zoomed(overview: Viewport, zoom: Zoom, room: Room) -> Viewport:
    """One unbroken piece of all that lies between the overview's ends."""

    def band(whole: Band, middle: float, most: int) -> Band:
        low, high = whole.spans[0].start, whole.spans[-1].stop
        count = min(most, high - low, _MAX_ZOOMED)
        start = min(max(round(middle - count / 2), low), high - count)
        return Band((range(start, start + count),), (start > low, start + count < high))

    rows, columns = cells_in(room, zoom.size / 100)
    return Viewport(
        band(overview.rows, zoom.row, rows), band(overview.columns, zoom.column, columns)
    )

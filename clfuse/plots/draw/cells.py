"""A map of cells: layers over a window, and how they are drawn."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike, NDArray

from clfuse.core.errors import ShapeError
from clfuse.plots.draw.artists import Area, Lines, Mesh
from clfuse.plots.draw.figure import Panel, Plot, compose, name_axes
from clfuse.plots.draw.style import GREY, INK, WHITE, Fill, Key, Stroke
from clfuse.plots.draw.surface import Surface, surface_of
from clfuse.plots.draw.text import PLAIN, SMALL, Label, brief, stamp, width_of
from clfuse.plots.draw.ticks import band_ticks, set_ticks, stamp_ticks
from clfuse.plots.draw.viewport import Band, Mask, Viewport, attach

_BREAK = Stroke("cells left out", GREY, 1.6, ":")
_TENSOR_BORDER = Stroke("", INK, 1.4)
_PLANE_BORDER = Stroke("border between planes", INK, 1.4)
_CELL_BORDER = Stroke("", "#FFFFFF90", 0.5)
_MAX_LABELS = 700  # More than this never have room.
_DATA_CELL, _WIDE_CELL = 19, 34  # The points that two digits need, and four.


class Data(NamedTuple):
    """Numbers for the cells under `mask`, to write if the cells are large enough."""

    mask: Mask
    values: NDArray[Any]
    meaning: str


def as_plane(name: str, values: ArrayLike, shape: tuple[int, ...] | None = None) -> NDArray[Any]:
    """Return `values` as a 2-D array, of this shape if one is given."""
    plane = np.asarray(values)
    if plane.ndim != 2 or shape not in (None, plane.shape):
        wanted = "two axes (rows, columns)" if shape is None else f"the shape {shape}"
        raise ShapeError(f"{name} has the shape {plane.shape}, but must have {wanted}.")
    return plane


class CellMap:
    """The picture of a plane of `shape`. Every array given to it is shaped as the window.

    With a `length`, the plane is one axis of so many cells, wrapped into rows. With a `height`,
    it is a stack of matrices of so many rows.
    """

    def __init__(
        self,
        title: str,
        shape: tuple[int, ...],
        window: Viewport,
        length: int | None = None,
        height: int = 0,
    ) -> None:
        self.title, self.shape, self.window, self.length = title, shape, window, length
        self.inside = window.inside(shape)
        if length is not None:
            self.inside &= window.rows.cells[:, None] * shape[1] + window.columns.cells < length
        self.colours = np.ones((*window.shape, 4))
        self.keys: list[Key] = []
        self.hatches: list[tuple[Mask, Fill]] = []
        self.borders: list[tuple[NDArray[Any], Stroke]] = []
        self.rings: list[tuple[tuple[int, int], Stroke]] = []
        self.labels: list[Label] = []
        self.data: Data | None = None
        # Of planes that lie side by side, such as an image's channels. Each counts its own columns.
        self.plane_width = 0
        # A number from 1 for each cell inside, which differs between the planes.
        self.planes = self.inside * (1 + (window.rows.cells[:, None] // height if height else 0))
        if height:
            self.borders.append((self.planes, _PLANE_BORDER))

    @property
    def row_step(self) -> int:
        """A wrapped row is named by its first cell."""
        return 1 if self.length is None else self.shape[1]

    @property
    def legend(self) -> list[Key]:
        is_broken = max(len(self.window.rows.spans), len(self.window.columns.spans)) > 1
        is_stack = any(stroke is _PLANE_BORDER for _, stroke in self.borders)
        return self.keys + [_PLANE_BORDER] * is_stack + [_BREAK] * is_broken

    def fill(self, mask: Mask, fill: Fill) -> None:
        """Colour and hatch cells. A meaning that no shown cell has stays out of the legend."""
        if not mask.any():
            return
        self.keys.append(fill)
        if fill.colour != "none":
            self.colours[mask] = to_rgba_array(fill.colour)
        if fill.hatch:
            self.hatches.append((mask, fill))

    def outline(self, regions: NDArray[Any], stroke: Stroke) -> None:
        """Draw a line wherever neighbours differ. Beyond the window, `regions` counts as 0."""
        if regions.any():
            self.keys.append(stroke)
            self.borders.append((regions, stroke))

    def ring(self, cell: tuple[int, int], label: str) -> None:
        """Circle one cell, given by its true index."""
        stroke = Stroke(label, INK, dashes="none", marker="o", hollow=True)
        self.keys.append(stroke)
        self.rings.append((cell, stroke))

    def number(self, mask: Mask, values: NDArray[Any], ink: str = INK) -> None:
        """Write their values into cells, if there is room for all of them."""
        if mask.size <= _MAX_LABELS:
            y, x = self.window.rows.positions + 0.5, self.window.columns.positions + 0.5
            for row, column in np.argwhere(mask):
                self.labels.append(Label(str(values[row, column]), x[column], y[row], ink=ink))

    def shows_data(self, points: float) -> bool:
        """Whether it does at this size of a cell."""
        return bool(self.data and points >= _DATA_CELL and self.data.mask.any())

    def name_regions(self, regions: NDArray[Any], grid: tuple[int, ...]) -> None:
        """Write its place in `grid` into each work-item's rectangle. Negative regions have none."""
        # One that spans planes is named in each, or their border would strike the name out.
        count = int(self.planes.max(initial=0)) + 1
        regions = np.where(regions < 0, -1, regions * count + self.planes)
        items, first, area = np.unique(regions, return_index=True, return_counts=True)
        if len(items) > _MAX_LABELS:
            return
        last = regions.size - 1 - np.unique(regions.ravel()[::-1], return_index=True)[1]
        y, x = self.window.rows.positions, self.window.columns.positions
        for item, start, stop, cells in zip(items // count, first, last, area, strict=True):
            (top, left), (bottom, right) = divmod(start, len(x)), divmod(stop, len(x))
            height, width = y[bottom] - y[top] + 1, x[right] - x[left] + 1
            if item >= 0 and cells == height * width:
                comma = ",\n" if max(grid) > 100 and 2 * height >= width else ","
                text = comma.join(map(str, np.unravel_index(item % np.prod(grid), grid)))
                centre = x[left] + width / 2, y[top] + height / 2
                self.labels.append(Label(text, *centre, width, height))


def show(
    maps: Sequence[CellMap],
    title: str = "",
    *,
    ax: Axes | None = None,
    per_row: int = 6,
    room: tuple[float, float] | None = None,
) -> Figure:
    """Draw maps at one scale, each within `room`: a (width, height) in inches."""
    across = min(len(maps), per_row)
    width, height = room or {1: (6.0, 4.2), 2: (4.0, 3.0)}.get(across, (2.75, 2.75))
    cell = 0.3 if across < 4 else 0.18
    for window in (cells.window for cells in maps):
        cell = min(cell, width / max(window.columns.size, 1), height / max(window.rows.size, 1))
    if cell > 0.06:
        cell = int(cell * 100 + 1e-6) / 100  # Whole pixels keep the cells even.
    return compose([cell_panel(cells, cell) for cells in maps], title, ax=ax, per_row=per_row)


def cell_panel(cells: CellMap, cell: float) -> Panel:
    rows, columns = cells.window.rows, cells.window.columns
    if 0 in cells.window.shape:
        return Panel(cells.title, partial(_draw_empty, cells), [Fill("no cells", WHITE)], 1.6, 0.6)
    return Panel(
        cells.title,
        partial(_draw, cells),
        cells.legend,
        columns.size * cell,
        rows.size * cell,
        left=(0.4 if cells.length is None else 0.52)
        + max(width_of(str(rows.cells[end] * cells.row_step)) for end in (0, -1)),
        right=0.1 + width_of(str(columns.cells[-1])) / 2,
    )


def _draw_empty(cells: CellMap, ax: Axes) -> None:
    attach(ax, cells.window)
    ax.set(xticks=[], yticks=[])
    text = f"empty: {cells.shape[0]} × {cells.shape[1]}"
    ax.text(0.5, 0.5, text, ha="center", va="center", fontsize=SMALL, **PLAIN)


def _draw(cells: CellMap, ax: Axes) -> None:
    rows, columns = cells.window.rows, cells.window.columns
    attach(ax, cells.window)
    ax.set(xlim=(0, columns.size), ylim=(rows.size, 0), aspect="equal")
    ax.spines[:].set_visible(False)
    draw_cells(cells, surface_of(ax))
    ticks = band_ticks(columns, cells.shape[1]), band_ticks(rows, cells.shape[0], cells.row_step)
    names = ("column", "row") if cells.length is None else ("+ offset", "index")
    if isinstance(ax.figure, Plot):
        ax.set_axis_off()
        stamp_ticks(surface_of(ax), cells.window, *ticks, names=names)
    else:
        set_ticks(ax, *ticks)
        name_axes(ax, *names)


def draw_cells(cells: CellMap, surface: Surface) -> None:
    """Draw every layer, but no ticks."""
    window = cells.window
    rows, columns = window.rows, window.columns
    image = np.ones((rows.size, columns.size, 4))
    image[np.ix_(rows.positions, columns.positions)] = cells.colours
    surface.draw(Mesh(image))
    for mask, fill in cells.hatches:
        surface.draw(Area(_rectangles(window, mask), replace(fill, colour="none")))
    if surface.across >= 4:
        surface.draw(Lines(_cell_borders(window), _CELL_BORDER))
    thin = [layer for layer in cells.borders if layer[1].width < _TENSOR_BORDER.width]
    thick = [layer for layer in cells.borders if layer[1].width >= _TENSOR_BORDER.width]
    for regions, stroke in [*thin, (cells.inside, _TENSOR_BORDER), *thick]:
        # A line as wide as a small cell would merge with its neighbours.
        width = min(stroke.width, max(0.4 * surface.across, stroke.width / 2))
        surface.draw(Lines(borders(window, regions), replace(stroke, width=width)))
    breaks = [[(0, y), (columns.size, y)] for y in _breaks(rows)]
    breaks += [[(x, 0), (x, rows.size)] for x in _breaks(columns)]
    if breaks:
        surface.draw(Lines(breaks, _BREAK))
    stamp(surface, cells.labels)
    if cells.data and cells.shows_data(surface.across):
        stamp(surface, _written(cells, cells.data, surface.across))
    for (row, column), stroke in cells.rings:
        for x, y, _, _ in window.boxes(range(row, row + 1), range(column, column + 1)):
            ring = stroke.handle()
            ring.set_data([x + 0.5], [y + 0.5])
            ring.set_markersize(max(0.8 * surface.across, 11))
            ring.set_path_effects([withStroke(linewidth=4, foreground=WHITE)])
            surface.draw(ring)


def _written(cells: CellMap, data: Data, points: float) -> list[Label]:
    length = 4 if points < 24 else 5 if points < _WIDE_CELL else 7
    rows, columns = np.nonzero(data.mask)
    x, y = cells.window.columns.positions[columns] + 0.5, cells.window.rows.positions[rows] + 0.5
    is_dark = cells.colours[rows, columns, :3] @ (0.3, 0.6, 0.1) < 0.45
    found = zip(data.values[rows, columns].tolist(), x.tolist(), y.tolist(), is_dark, strict=True)
    return [Label(brief(n, length), x, y, ink=WHITE if dark else INK) for n, x, y, dark in found]


def _runs(mask: Mask) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The row, first column and last column of each horizontal run of true cells."""
    padded = np.zeros((len(mask), mask.shape[1] + 2), dtype=bool)
    padded[:, 1:-1] = mask
    rows, ends = np.nonzero(padded[:, 1:] != padded[:, :-1])
    return rows[::2], ends[::2], ends[1::2]


def _rectangles(window: Viewport, mask: Mask) -> Path:
    spread = np.zeros((window.rows.size, window.columns.size), dtype=bool)
    spread[np.ix_(window.rows.positions, window.columns.positions)] = mask
    y, left, right = _runs(spread)
    corners = np.array([(left, y), (right, y), (right, y + 1), (left, y + 1)], dtype=float)
    return Path.make_compound_path_from_polys(corners.transpose(2, 0, 1))


def borders(window: Viewport, regions: NDArray[Any]) -> NDArray[Any]:
    """The (n, 2, 2) segments between unlike neighbours. Breaks are left open."""

    def level(values: NDArray[Any], down: Band, across: Band) -> NDArray[Any]:
        unlike = np.zeros((len(values) + 1, values.shape[1]), dtype=bool)
        for end, is_cut in zip((0, -1), down.is_cut, strict=True):
            unlike[end] = not is_cut and values[end] != 0
        is_adjacent = down.positions[1:] - down.positions[:-1] == 1
        unlike[1:-1] = (values[1:] != values[:-1]) & is_adjacent[:, None]
        spread = np.zeros((len(unlike), across.size), dtype=bool)
        spread[:, across.positions] = unlike
        row, left, right = _runs(spread)
        y = np.append(down.positions, down.size)[row]
        return np.array([(left, y), (right, y)]).transpose(2, 0, 1)

    upright = level(regions.T, window.columns, window.rows)[:, :, ::-1]
    return np.concatenate([level(regions, window.rows, window.columns), upright])


@lru_cache(maxsize=32)
def _cell_borders(window: Viewport) -> NDArray[Any]:
    return borders(window, np.arange(math.prod(window.shape)).reshape(window.shape))


def _breaks(band: Band) -> NDArray[Any]:
    before = band.positions[:-1][np.diff(band.positions) > 1]
    middles: NDArray[Any] = before + 1 + band.gap / 2
    return middles

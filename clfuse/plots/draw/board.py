"""A kernel's result among its operands, laid out to fill a given box."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from matplotlib.figure import Figure

from clfuse.plots.draw.artists import Words
from clfuse.plots.draw.cells import CellMap, draw_cells
from clfuse.plots.draw.figure import Plot
from clfuse.plots.draw.flow import LINE_HEIGHT, draw_lines, flow
from clfuse.plots.draw.sheet import Sheet
from clfuse.plots.draw.style import TILE_BORDER, Key
from clfuse.plots.draw.surface import surface_at
from clfuse.plots.draw.text import PLAIN, TITLE, height_of, shorten, width_of, wrap
from clfuse.plots.draw.ticks import band_ticks, plane_ticks, stamp_ticks

# In inches.
_PAD, _NAME, _TICKS, _GAP, _WIDEST_NAME = 0.07, 0.19, 0.22, 0.09, 1.3
_LARGEST_CELL, _LARGEST_ASIDE = 0.36, 0.12
_AMPLE_CELL = 0.14  # A larger one is not worth room that another map needs.
_MOST_ENLARGED = 4
_LEGEND_SHARE = 0.2  # of the height. Past that, the legend's last part gives way to the maps.
_ASIDE_SHARES = (0.3, 0.45, 0.6)
_SMALLEST_PIXELS = 0.2


@dataclass(frozen=True)
class Board:
    """As in a product on paper, `left` shares the rows of `main`, and `above` its columns.

    The maps `aside` share neither, and have a scale of their own.
    """

    title: str
    main: CellMap
    left: Sequence[CellMap] = ()
    above: Sequence[CellMap] = ()
    aside: Sequence[CellMap] = ()
    # The legend's last line. It lists its keys whether or not a map uses them, so that the maps
    # stay where they are when the selection moves.
    lead: str = ""
    keys: Sequence[Key] = ()
    # If so, no map leads: they follow each other as words do.
    is_even: bool = False
    largest_cell: float = _LARGEST_CELL

    @property
    def maps(self) -> list[CellMap]:
        return [self.main, *self.left, *self.above, *self.aside]


@dataclass(frozen=True)
class Diagram:
    """A picture that is no map of cells. `make` is given the (width, height) that it may take."""

    title: str
    make: Callable[[tuple[float, float]], Sheet]


class _Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Spot(NamedTuple):
    """Where a map's cells start and how wide each is, in inches from the top left corner."""

    x: float
    y: float
    cell: float
    name_width: float
    has_rows: bool = True
    has_columns: bool = True
    is_named_beside: bool = False


def board_map(
    board: Board | Diagram,
    width: float,
    height: float,
    dpi: float = 100,
    beside: float = 0,
    corner: float = 0,
) -> tuple[Figure, list[Spot]]:
    """Draw the board in `width` by `height` inches, and say where each of its maps lies.

    The figure is `beside` inches wider, for the caller to fill. The title leaves a `corner` of so
    many inches free on its right.
    """
    figure = Plot(width + beside, height, board.title)
    figure.set_dpi(dpi)
    width, height = figure.get_size_inches() - (beside, 0)
    title = wrap(board.title, width - corner - 2 * _PAD, TITLE)
    middle = min(width / 2, width - corner - _PAD - width_of(title, TITLE) / 2) / (width + beside)
    figure.text(middle, 1 - _PAD / height, title, ha="center", va="top", size=TITLE, **PLAIN)
    top = 2 * _PAD + height_of(title, TITLE)
    if isinstance(board, Diagram):
        _draw_diagram(figure, board, _Box(_PAD, top, width - 2 * _PAD, height - top - _PAD))
        return figure, []
    if 0 in board.main.window.shape:
        return figure, []
    listed = dict.fromkeys(key for cells in board.maps for key in cells.legend if key.label)
    keys = [key for key in listed if key not in (TILE_BORDER, *board.keys)]
    legend, last = (flow(each, width - 2 * _PAD) for each in (keys, [board.lead, *board.keys]))
    if len(legend + last) * LINE_HEIGHT <= _LEGEND_SHARE * height or not legend:
        legend += last
    bottom = height - len(legend) * LINE_HEIGHT - _PAD
    room = _Box(_PAD, top, width - 2 * _PAD, bottom - top)
    spots = [
        spot._replace(x=round(spot.x * dpi) / dpi, y=round(spot.y * dpi) / dpi)
        for spot in _layout(board, room, dpi)
    ]
    for cells, spot in zip(board.maps, spots, strict=True):
        _draw(figure, cells, spot)
    draw_lines(figure, legend, bottom, width)
    return figure, spots


def _draw_diagram(figure: Figure, diagram: Diagram, room: _Box) -> None:
    sheet = diagram.make((room.width, room.height - 2 * LINE_HEIGHT))
    legend = flow(list(dict.fromkeys(sheet.keys)), room.width)
    height = room.height - len(legend) * LINE_HEIGHT - _PAD
    unit = min(1, room.width / sheet.width, height / sheet.height)
    x, y = (room.width - unit * sheet.width) / 2, (height - unit * sheet.height) / 2
    sheet.draw(surface_at(figure, room.x + x, room.y + y, unit))
    draw_lines(figure, legend, room.y + height + _PAD, room.width + 2 * _PAD)


def _layout(board: Board, room: _Box, dpi: float) -> list[Spot]:
    if board.is_even:
        return _even(board, room, dpi)
    if not board.aside:
        return _aligned(board, room, dpi)
    ways = itertools.product((True, False), _ASIDE_SHARES)
    return max((_with_aside(board, room, *way, dpi) for way in ways), key=_merit)


def _merit(spots: list[Spot]) -> tuple[float, float]:
    """Large cells, above all in the main map, and then room for the names of those aside."""
    cells = min(spots[0].cell, _AMPLE_CELL) * min(spot.cell for spot in spots) ** 0.4
    return cells, spots[-1].name_width


def _draw(figure: Figure, cells: CellMap, spot: Spot) -> None:
    surface = surface_at(figure, spot.x, spot.y, spot.cell)
    draw_cells(cells, surface)
    rows = band_ticks(cells.window.rows, cells.shape[0], cells.row_step) * spot.has_rows
    columns = band_ticks(cells.window.columns, cells.shape[1])
    if cells.plane_width:
        columns = plane_ticks(cells.window.columns, cells.plane_width)
    stamp_ticks(surface, cells.window, columns * spot.has_columns, rows, named=False)
    x, y = spot.x, spot.y - 0.06
    if spot.is_named_beside:
        x -= _margins(cells)[0] + _PAD if spot.has_rows else _PAD
        y = spot.y + cells.window.rows.size * spot.cell / 2 + 0.04
    meaning = f": {cells.data.meaning}" if cells.data and cells.shows_data(surface.across) else ""
    name = shorten(cells.title + meaning, spot.name_width)
    surface_at(figure, 0, 0, 1).draw(Words(name, x, y, ends_there=spot.is_named_beside))


def _margins(cells: CellMap) -> tuple[float, float]:
    """The room that ticks take to the left and to the right."""
    rows, columns = cells.window.rows.cells, cells.window.columns.cells
    widest = max(width_of(str(rows[end] * cells.row_step)) for end in (0, -1))
    return widest + 0.1, width_of(str(columns[-1])) / 2


def _largest(cell: float, fits: Callable[[float], bool], dpi: float) -> float:
    """The largest cell up to this one that fits. Unless tiny, it is whole pixels, to look even."""
    pixels = max(cell * dpi, _SMALLEST_PIXELS)
    while True:
        pixels = int(pixels) if pixels >= 4 else pixels
        if pixels <= _SMALLEST_PIXELS or fits(pixels / dpi):
            return pixels / dpi
        pixels *= 0.97


def _even(board: Board, room: _Box, dpi: float) -> list[Spot]:
    """In rows, at the largest scale that fits. A small map has a multiple of it."""
    windows = [cells.window for cells in board.maps]
    margins = [_margins(cells) for cells in board.maps]
    names = [min(width_of(cells.title), _WIDEST_NAME) for cells in board.maps]
    side, area = (max(size(window.shape) for window in windows) for size in (max, math.prod))
    factors = [
        min(round(math.sqrt(area / math.prod(shape))), int(1.5 * side / max(shape)), _MOST_ENLARGED)
        for shape in (window.shape for window in windows)
    ]

    def sizes(cell: float) -> list[float]:
        return [min(cell * factor, board.largest_cell) for factor in factors]

    def shelves(smallest: float) -> list[list[_Box]]:
        rows: list[list[_Box]] = [[]]
        x = y = 0.0
        each = zip(windows, margins, names, sizes(smallest), strict=True)
        for window, (before, after), name, cell in each:
            width = before + max(window.columns.size * cell, name) + after + _GAP
            if rows[-1] and x + width > room.width:
                x, y = 0, y + max(box.height for box in rows[-1])
                rows.append([])
            rows[-1].append(_Box(x, y, width, window.rows.size * cell + _NAME + _TICKS))
            x += width
        return rows

    def spare(cell: float) -> tuple[float, float]:
        boxes = [box for row in shelves(cell) for box in row]
        right, bottom = max(b.x + b.width for b in boxes), max(b.y + b.height for b in boxes)
        return room.width - right, room.height - bottom

    cell = _largest(board.largest_cell, lambda cell: min(spare(cell)) >= 0, dpi)
    (x, y), spots = (each / 2 for each in spare(cell)), list[Spot]()
    for row in shelves(cell):
        for box in row:
            left = room.x + x + box.x + margins[len(spots)][0]
            right = room.x + (room.width if box is row[-1] else x + box.x + box.width)
            has_rows, own = board.maps[len(spots)].shape[0] > 1, sizes(cell)[len(spots)]
            spots.append(Spot(left, room.y + y + box.y + _NAME, own, right - left, has_rows))
    return spots


def _with_aside(board: Board, room: _Box, across: bool, share: float, dpi: float) -> list[Spot]:
    """With the maps aside, at one scale, in a strip `across` the top or else down the left."""
    rows = [cells.window.rows.size for cells in board.aside]
    columns = [cells.window.columns.size for cells in board.aside]
    margins = [_margins(cells) for cells in board.aside]
    before, after = max(m[0] for m in margins), max(m[1] for m in margins) + _GAP
    beside, below, count = before + after, _NAME + _TICKS, len(margins)
    longest = room.width / count if across else room.width * share
    names = [min(width_of(cells.title), longest - beside) for cells in board.aside]

    def widths(cell: float) -> list[float]:
        return [max(n * cell, name) + beside for n, name in zip(columns, names, strict=True)]

    if across:
        tallest = (room.height * share - below) / max(rows)
        cell = _largest(min(tallest, _LARGEST_ASIDE), lambda c: sum(widths(c)) <= room.width, dpi)
        x, y = room.x + (room.width - sum(widths(cell))) / 2, room.y
        used = max(rows) * cell + below
        rest = room._replace(y=room.y + used, height=room.height - used)
    else:
        tallest = (room.height - count * below) / sum(rows)
        cell = _largest(min(tallest, _LARGEST_ASIDE), lambda c: max(widths(c)) <= longest, dpi)
        x, y = room.x, room.y + (tallest - cell) * sum(rows) / 2
        used = max(widths(cell))
        rest = room._replace(x=room.x + used, width=room.width - used)
    spots = []
    for width, height in zip(widths(cell), rows, strict=True):
        spots.append(Spot(x + before, y + _NAME, cell, width - before, height > 1))
        x, y = (x + width, y) if across else (x, y + height * cell + below)
    return _aligned(board, rest, dpi) + spots


def _aligned(board: Board, room: _Box, dpi: float) -> list[Spot]:
    """The main map, and those that line up with it, at the largest scale that fits."""
    row, column = [*board.left, board.main], [*board.above, board.main]
    before = max(_margins(cells)[0] for cells in board.maps[: len(row) + len(board.above)])
    gaps = [_GAP + _margins(cells)[1] for cells in board.left] + [_margins(board.main)[1]]
    names = [min(width_of(cells.title), _WIDEST_NAME) for cells in row]
    # Beside a map above there is an empty corner, and a name there takes no height.
    corner = before + sum(names[:-1]) + len(board.left) * _GAP - _PAD
    beside = [width_of(m.title) + _margins(m)[0] * (m.shape[0] > 1) < corner for m in board.above]
    spare = room.height - _TICKS - (len(column) - sum(beside)) * _NAME - len(board.above) * _GAP

    def widths(cell: float) -> list[float]:
        """A narrow map still needs room for its name."""
        sizes = (cells.window.columns.size * cell for cells in row)
        each = zip(sizes, names, gaps, strict=True)
        return [max(size + gap, name + min(gap, _GAP)) for size, name, gap in each]

    rows = sum(cells.window.rows.size for cells in column)
    tallest = min(board.largest_cell, spare / rows)
    cell = _largest(tallest, lambda cell: before + sum(widths(cell)) <= room.width, dpi)
    x = room.x + before + (room.width - before - sum(widths(cell))) / 2
    y = room.y + (spare - rows * cell) / 2
    start = x + sum(widths(cell)[:-1])
    reach = room.x + room.width - start
    above = []
    for cells, is_beside in zip(board.above, beside, strict=True):
        y += 0 if is_beside else _NAME
        width = corner if is_beside else reach
        above.append(Spot(start, y, cell, width, cells.shape[0] > 1, False, is_beside))
        y += cells.window.rows.size * cell + _GAP
    y, left = y + _NAME, list[Spot]()
    for width in widths(cell)[:-1]:
        left.append(Spot(x, y, cell, width - _PAD, has_rows=not left))
        x += width
    return [Spot(start, y, cell, reach, has_rows=not left), *left, *above]

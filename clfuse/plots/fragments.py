"""The matrices of a warp's `mma`, each cell with the lane that holds it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from clfuse.analysis.trace.fragments import LaneCells, Multiplication
from clfuse.core.layout import Array
from clfuse.ir.warps import LANES, PIECE
from clfuse.plots.draw import style
from clfuse.plots.draw.sheet import Sheet
from clfuse.plots.draw.style import Fill, Stroke, Swatches
from clfuse.plots.draw.text import shorten, width_of, wrap

_HUES = ("#77AADD", "#EE8866", "#44BB99", "#EECC55", "#B48AC8", "#66CCEE", "#FF99B0", "#AABB33")
# A colour depends on the lane's number alone, so a wrong layout breaks the pattern.
_COLOURS = [
    to_hex(tuple(1 - (1 - np.array(to_rgb(_HUES[lane // 4]))) * (0.22 + 0.24 * (lane % 4))))
    for lane in range(LANES)
]
_LANES = Swatches("a hue for each 4 lanes", _HUES)
_SHARED = Fill("held ×n times", style.RED)
_NOBODY = Fill("held by no lane", "#ECECEC")
_BORDER = Stroke("", style.WHITE, 1.0)
_TOP, _BOTTOM, _ROOM = 0.64, 0.3, (10.38, 5.1)  # In inches.
_SMALLEST_WITH_PLACES = 0.14, 0.17  # a cell's width and height
_HEADING = 10.5


class _Role(NamedTuple):
    name: str
    letter: str
    verb: str
    along_pairs: str  # the axis of the product on which a pair's two cells are neighbours
    other: str


_ROLES = (
    _Role("A", "a", "loaded", "k", "m"),
    _Role("B", "b", "loaded", "k", "n"),
    _Role("Sums", "c", "stored", "n", "m"),
)


class _Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


_Held = dict[tuple[int, int], list[tuple[int, int]]]  # by row and column: each (lane, place)


def _axis(values: Array) -> Array:
    """All from the least to the greatest, or if they lie far apart, only themselves."""
    low, high = values.min(), values.max()
    return np.arange(low, high + 1) if high - low < 2 * PIECE else np.unique(values)


def _plane(piece: LaneCells) -> tuple[Array, Array]:
    """Each cell's row and column. Leading axes are stacked, and a vector is wrapped."""
    cells = piece.cells if piece.cells.shape[1] else np.zeros((len(piece.cells), 1), int)
    if cells.shape[1] == 1:
        return cells[:, 0] // PIECE * PIECE, cells[:, 0] % PIECE
    if (cells[:, :-2] == cells[0, :-2]).all():
        return cells[:, -2], cells[:, -1]
    return np.unique(cells[:, :-1], axis=0, return_inverse=True)[1].ravel(), cells[:, -1]


def _slice(piece: LaneCells) -> str:
    ends = zip(piece.cells.min(axis=0).tolist(), piece.cells.max(axis=0).tolist(), strict=True)
    spans = ", ".join(str(low) if low == high else f"{low}:{high + 1}" for low, high in ends)
    return f"{piece.tensor}[{spans}]"


def _pairs_run_down(held: _Held) -> bool:
    at = {holder: cell for cell, holders in held.items() for holder in holders}
    pairs = [(at[lane, 0], at[lane, 1]) for lane in range(LANES) if {(lane, 0), (lane, 1)} <= {*at}]
    return bool(pairs) and all(first[0] != second[0] for first, second in pairs)


def _times(holders: list[tuple[int, int]]) -> int:
    """How often a cell is held. The two halves of one uint32 count once."""
    return len({(lane, place // 2) for lane, place in holders})


def _write(sheet: Sheet, held: _Held, xs: Array, ys: Array, letter: str) -> None:
    """The lane, once for a pair that lies together; and each place, if there is room."""
    width, height = xs[1] - xs[0], ys[1] - ys[0]
    has_places = width >= _SMALLEST_WITH_PLACES[0] and height >= _SMALLEST_WITH_PLACES[1]
    large, small = min(10.5, (41 if has_places else 66) * height), min(7, 30 * height)
    for (row, column), holders in held.items():
        x, y, (lane, place) = xs[column] + width / 2, ys[row] + height / 2, holders[0]
        if _times(holders) > 1:
            sheet.text(f"×{_times(holders)}", x, y, ink=style.WHITE, room=width - 0.02)
            continue
        steps = (0, 1), (1, 0), (0, -1), (-1, 0)
        other = [(lane, place ^ 1)]
        beside = (s for s in steps if held.get((row + s[0], column + s[1])) == other)
        down, across = next(beside, (0, 0))
        if has_places:
            names = " ".join(f"{letter}{own}" for _, own in sorted(holders))
            lower = (-0.08 * down if down else 0.28) * height
            sheet.text(names, x, y + lower, size=small, ink="#3A3A3A", room=width - 0.02)
        if min(down, across) < 0:
            continue
        at = x + across * width / 2, y + (0.5 if down else -0.17 * has_places) * height
        if width < 0.11 and not across:
            sheet.text(str(lane), *at, size=80 * width, room=(1 + down) * height, upright=True)
        else:
            size = min(large, 52 * (1 + across) * width) if across else large
            sheet.text(str(lane), *at, size=size, room=(1 + across) * width - 0.025)


def _outline(sheet: Sheet, values: Array, xs: Array, ys: Array, stroke: Stroke) -> None:
    """Between each two cells whose values differ. `values` has a margin of one cell."""
    i, j = np.nonzero(values[1:-1, 1:] != values[1:-1, :-1])
    sheet.lines(np.array([[xs[j], ys[i]], [xs[j], ys[i + 1]]]).transpose(2, 0, 1), stroke)
    i, j = np.nonzero(values[1:, 1:-1] != values[:-1, 1:-1])
    sheet.lines(np.array([[xs[j], ys[i]], [xs[j + 1], ys[i]]]).transpose(2, 0, 1), stroke)


def _paint(sheet: Sheet, held: _Held, xs: Array, ys: Array, lane: int | None) -> None:
    """`xs` and `ys` are the edges of the columns and rows."""
    rows, columns = np.array(list(held)).T
    owners = [LANES if _times(holders) > 1 else holders[0][0] for holders in held.values()]
    colours = np.array([*_COLOURS, _SHARED.colour])[owners]
    sheet.boxes(xs[columns], ys[rows], xs[1] - xs[0], ys[1] - ys[0], colours, "face")
    sheet.keys += [_SHARED] * (LANES in owners)
    plane = np.full((len(ys) + 1, len(xs) + 1), -1)
    plane[rows + 1, columns + 1] = owners
    _outline(sheet, plane, xs, ys, _BORDER)
    if lane is not None:
        sheet.keys.append(stroke := Stroke(f"lane {lane}, the selected work-item", width=1.8))
        _outline(sheet, plane == lane, xs, ys, stroke)


def _matrix(sheet: Sheet, piece: LaneCells, role: _Role, box: _Box, lane: int | None) -> None:
    coordinates = _plane(piece)
    rows, columns = map(_axis, coordinates)
    rows = np.unique(coordinates[0]) if piece.cells.shape[1] < 2 else rows
    held: _Held = defaultdict(list)
    at = np.searchsorted(rows, coordinates[0]), np.searchsorted(columns, coordinates[1])
    for row, column, own, place in np.stack([*at, piece.lanes, piece.places], 1).tolist():
        held[row, column].append((own, place))
    # A piece that an edge cuts short keeps the size of its cells.
    has_pairs = any(len(holders) > _times(holders) for holders in held.values())
    down, across = max(len(rows), PIECE), max(len(columns), PIECE // (1 + has_pairs))
    width, height = box.width / across, box.height / down
    xs = box.left + width * np.arange(len(columns) + 1)
    ys = box.top + height * np.arange(len(rows) + 1)
    _paint(sheet, held, xs, ys, lane)
    _write(sheet, held, xs, ys, role.letter)
    sheet.keys += [_NOBODY] * (len(held) < down * across)
    for n in range(0, len(columns), step := math.ceil(0.15 / width)):
        sheet.text(str(columns[n]), xs[n] + width / 2, box.top - 0.09, size=7, room=step * width)
    for n in range(0, len(rows), math.ceil(0.11 / height)):
        sheet.text(str(rows[n]), box.left - 0.03, ys[n] + height / 2, "right", size=7, room=0.2)
    names = (role.along_pairs, role.other)[:: 1 if _pairs_run_down(held) else -1]
    below = box.left + box.width / 2, box.top + box.height + 0.13
    sheet.text("{} runs down, {} across".format(*names), *below, room=box.width)


def _fitted(width: float, *texts: str) -> str:
    """The first that fits."""
    return next((text for text in texts if width_of(text) <= width), shorten(texts[-1], width))


def _panel(sheet: Sheet, piece: LaneCells | str, role: _Role, box: _Box, lane: int | None) -> None:
    middle, heading = box.left + box.width / 2, role.name
    sheet.boxes(*box, _NOBODY.colour)
    if isinstance(piece, str):
        size = min(_HEADING, 6 * box.width)
        sheet.text(wrap(piece, 0.85 * box.width, size), middle, box.top + box.height / 2, size=size)
    else:
        heading = _fitted(box.width, *(f"{heading}: {s}" for s in (_slice(piece), piece.tensor)))
        line = f"{role.verb} on line {piece.line}"
        source = f", copied from {piece.copied_from}" * bool(piece.copied_from)
        sheet.text(
            _fitted(box.width, line + source, line, f"line {piece.line}"), middle, box.top - 0.3
        )
        _matrix(sheet, piece, role, box, lane)
    sheet.text(heading, middle, box.top - 0.49, size=_HEADING, room=box.width)


def fragments_sheet(
    found: Sequence[Multiplication], lane: int | None = None, room: tuple[float, float] = _ROOM
) -> Sheet:
    """A row of three matrices for each, as they lie in memory. The cells of `lane` are outlined."""
    across, down = room[0] / len(_ROLES), min(max(room[1], 2.5), room[0] / 2 + _TOP + _BOTTOM)
    sheet, gap = Sheet(room[0], len(found) * down), max(0.1 * across, 0.2)
    sheet.keys.append(_LANES)
    for row, each in enumerate(found):
        for n, (role, piece) in enumerate(zip(_ROLES, (each.a, each.b, each.sums), strict=True)):
            box = _Box(n * across + gap, row * down + _TOP, across - gap, down - _TOP - _BOTTOM)
            _panel(sheet, piece, role, box, lane)
    return sheet

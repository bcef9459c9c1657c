"""A group's intervals from left to right, with global memory above and local memory below."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clfuse.analysis.trace.group import Accessed, BarrierInterval, GroupTrace, region
from clfuse.core.formatting import on_lines
from clfuse.core.layout import Array
from clfuse.plots.draw import style
from clfuse.plots.draw.cells import borders
from clfuse.plots.draw.folding import Folding
from clfuse.plots.draw.sheet import Sheet
from clfuse.plots.draw.style import Stroke
from clfuse.plots.draw.viewport import Band, Viewport
from clfuse.plots.group.colours import UNTOUCHED, Colours

_COPY = Stroke("copied", style.INK, 1.1)
_FRAME = Stroke("", "#555555", 0.7)
_PART = Stroke("part of a larger array", "#555555", 0.9, ":")
# In inches.
_LEFT, _HEAD, _NAME, _FOOT, _GAP, _BARRIER, _SKIP = 0.3, 0.28, 0.22, 0.36, 0.14, 0.22, 0.5
_SMALLEST, _LARGEST = 0.85, 2.6
_PIXEL, _ONE_ROW = 0.01, 16
_MOST_CELLS = 96  # A tensor with a longer side is cut to the part around the group's cells.


class _Map(NamedTuple):
    name: str
    found: Accessed
    is_store: bool


def _bands(group: GroupTrace, interval: BarrierInterval) -> tuple[list[_Map], list[_Map]]:
    """The global maps and the local ones. A copy comes first, so that it lies below its source."""
    loads, stores = (
        [_Map(name, found, side is interval.stores) for name, found in side.items()]
        for side in (interval.loads, interval.stores)
    )
    copies = [each for each in stores if each.found.origins]
    sources = [name for each in copies for name in each.found.origins]
    loads.sort(key=lambda each: [*sources, each.name].index(each.name))
    maps = [*copies, *loads, *(each for each in stores if not each.found.origins)]
    return (
        [each for each in maps if each.name not in group.local_arrays],
        [each for each in maps if each.name in group.local_arrays],
    )


def _chosen(slots: list[int], width: float) -> list[int]:
    """The intervals that have room: the first, the last, and then as many early ones as fit."""

    def need(own: list[int]) -> float:
        gap = _SKIP * (len(own) < len(slots))
        return sum(slots[n] * (_SMALLEST + _GAP) + _BARRIER for n in own) + gap

    last = len(slots) - 1
    ways = (sorted({*range(count), last}) for count in range(min(last, 12), 0, -1))
    return next((own for own in ways if need(own) <= width + _BARRIER), sorted({0, last}))


def blocks_sheet(
    group: GroupTrace,
    intervals: Sequence[BarrierInterval],
    work_item: int,
    room: tuple[float, float],
) -> Sheet:
    intervals = [each for each in intervals if each.loads or each.stores]
    bands = [_bands(group, each) for each in intervals]
    slots = [max(map(len, both)) for both in bands]
    chosen = _chosen(slots, room[0] - _LEFT)
    rows = [row for row in (0, 1) if any(bands[n][row] for n in chosen)]
    fixed = _LEFT + _BARRIER * len(chosen) + _SKIP * (len(chosen) < len(slots))
    side = min(
        (room[0] - fixed) / sum(slots[n] for n in chosen) - _GAP,
        (room[1] - _HEAD) / len(rows) - _NAME - _FOOT,
        _LARGEST,
    )
    side = max(side, _SMALLEST)  # A great many arrays widen the page.
    pitch = side + _NAME + _FOOT
    sheet, colours = Sheet(0, _HEAD + len(rows) * pitch), Colours(group)
    mark = Stroke(f"work-item {work_item} of the group", style.RED, 1.5)
    x = _LEFT
    for place, n in enumerate(chosen):
        interval, width = intervals[n], slots[n] * (side + _GAP)
        sheet.text(f"Interval {interval.number}", x + width / 2, _HEAD / 2 - 0.03, size=9.5)
        anchors: dict[str, tuple[float, float]] = {}
        for top, row in zip(_HEAD + pitch * np.arange(len(rows)), rows, strict=True):
            for slot, each in enumerate(bands[n][row]):
                left = x + _GAP / 2 + slot * (side + _GAP)
                own = colours.of(each.name, each.found, interval, each.is_store)
                anchor = _draw(sheet, group, each, own, (left, top + _NAME, side), work_item, mark)
                if not (row or each.is_store):
                    anchors[each.name] = anchor
                for source in each.found.origins.keys() & anchors.keys() if each.is_store else ():
                    sheet.arrow(anchors[source], (left + side / 2, top + 0.02), _COPY)
                    sheet.keys.append(Stroke("copied into local memory", _COPY.colour, _COPY.width))
        x += width
        if interval.barrier:
            sheet.boxes(x + 0.02, 0, _BARRIER - 0.04, sheet.height, style.NAVY)
            text, middle = f"barrier on line {interval.barrier}", sheet.height / 2
            sheet.text(text, x + _BARRIER / 2, middle, ink=style.WHITE, upright=True)
            x += _BARRIER
        if place + 1 < len(chosen) and chosen[place + 1] > n + 1:
            skipped = intervals[chosen[place + 1]].number - interval.number - 1
            sheet.text(f"⋯\n{skipped:,}\nmore", x + _SKIP / 2, sheet.height / 2)
            x += _SKIP
    sheet.width = x
    for place, row in enumerate(rows):
        top, name = _HEAD + place * pitch, ("global", "local")[row]
        sheet.text(f"{name} memory", _LEFT / 2 - 0.04, top + pitch / 2, size=9.5, upright=True)
        if place:
            sheet.lines([[(0, top - 0.02), (x, top - 0.02)]], Stroke("", "#BBBBBB", 0.6, ":"))
    sheet.keys[:0] = [*colours.keys, UNTOUCHED]
    return sheet


def _folding(group: GroupTrace, name: str) -> Folding:
    """A flat local array is taken to have rows as long as the group's, or else to be square."""
    shape, columns = group.shapes[name], group.shape[-1]
    if len(shape) != 1 or shape[0] <= _ONE_ROW:
        return Folding(shape)
    side = math.isqrt(shape[0])
    if name in group.local_arrays and group.shape[1] > 1 and shape[0] % columns == 0:
        return Folding(shape, columns if side**2 != shape[0] else side)
    return Folding(shape, side if side**2 == shape[0] else 1 << side.bit_length())


def _shown(length: int, touched: Array) -> range:
    low, high = int(touched.min()), int(touched.max()) + 1
    if length <= _MOST_CELLS:
        return range(length)
    count = min(max(_MOST_CELLS, high - low), length)
    start = min(max((low + high - count) // 2, 0), length - count)
    return range(start, start + count)


def _draw(
    sheet: Sheet,
    group: GroupTrace,
    shown: _Map,
    colours: Array,
    square: tuple[float, float, float],
    work_item: int,
    mark: Stroke,
) -> tuple[float, float]:
    """Draw one array in a square of (x, y, side). Returns the point below its touched cells."""
    (name, found, is_store), (x, y, side) = shown, square
    folding = _folding(group, name)
    cells = folding.cells(found.cells)
    rows, columns = map(_shown, folding.plane, cells.T)
    # A long, thin array is stretched, or its cells would vanish.
    step = min(side / max(len(rows), len(columns)), 0.3)
    down, across = (max(step, min(side / 4 / len(axis), 0.12)) for axis in (rows, columns))
    width, height, middle = len(columns) * across, len(rows) * down, x + side / 2
    x, y = middle - width / 2, y + (side - height) / 2
    places = (cells[:, 0] - rows.start) * len(columns) + cells[:, 1] - columns.start
    places_shown, first, counts = np.unique(places, return_index=True, return_counts=True)
    row, column = np.divmod(places_shown, len(columns))
    sheet.boxes(x, y, width, height, UNTOUCHED.colour)
    # Of the cells in one pixel, one is drawn.
    spots = np.stack([row * down, column * across]) // (_PIXEL * 0.99)
    seen = np.unique(spots[0] * 2**20 + spots[1], return_index=True)[1]
    sizes = max(across, _PIXEL), max(down, _PIXEL)
    sheet.boxes(x + column[seen] * across, y + row[seen] * down, *sizes, colours[first[seen]])
    is_whole = (len(rows), len(columns)) == folding.plane
    sheet.frame(x, y, width, height, _FRAME if is_whole else _PART)
    sheet.keys += [] if is_whole else [_PART]
    own = np.zeros((len(rows), len(columns)), bool)
    own.flat[places[found.work_items == work_item]] = True
    if own.any():
        window = Viewport(*(Band.of(range(n)) for n in own.shape))
        sheet.lines(borders(window, own) * (across, down) + (x, y), mark)
        sheet.keys.append(mark)
    is_numbered = name in group.local_arrays and min(across, down) >= 0.15
    is_numbered &= not is_store or found.work_items.min() >= 0
    if is_numbered:
        numbers = found.work_items[first] if is_store else counts
        size = min(8, 72 * (across - 0.025) / (0.64 * len(str(numbers.max()))))
        is_numbered = size >= 5
        for number, i, j in zip(numbers.tolist(), row, column, strict=True):
            sheet.text(str(number), x + (j + 0.5) * across, y + (i + 0.5) * down, size=size)
    title = f"{'store' if is_store else 'load'} {region(name, found.cells)}"
    if len(title) > 19 * (side + _GAP):
        title = f"{'store' if is_store else 'load'} {name}"
    sheet.text(title, middle, y - 0.1, room=side + _GAP - 0.04)
    foot = on_lines(found.lines.tolist())
    if not found.makers:
        foot += ", by a copy"
    elif is_numbered:
        foot += ", by these work-items" if is_store else ", this many times"
    elif counts.max() > 1:
        low, high = counts.min(), counts.max()
        foot += f", {low}× each" if low == high else f", up to {high}×"
    sheet.text(foot, middle, y + height + 0.1, ink="#555555", size=7.5, room=side + _GAP - 0.04)
    return middle, y + height + 0.2

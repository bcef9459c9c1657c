"""A group of one dimension from top to bottom: a strip for each array that it stores to.

Lines join each stored cell to the cells that its work-item loaded since its last store. They are
the tree of a reduction, the fan of a scan, and the reach of a stencil.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from clfuse.analysis.trace.group import Accessed, BarrierInterval, GroupTrace, region
from clfuse.core.formatting import counted, on_lines
from clfuse.core.layout import Array
from clfuse.plots.draw import style
from clfuse.plots.draw.sheet import Sheet
from clfuse.plots.draw.style import Stroke
from clfuse.plots.group.colours import UNTOUCHED, Colours

_LINK = Stroke("loaded, and then stored, by one work-item", "#66788A", 0.6)
_BARRIER = Stroke("barrier", style.NAVY, 1.0, "--")
_LEFT, _RIGHT, _STRIP, _LEAST_PITCH, _PITCH = 2.05, 1.25, 0.17, 0.42, 0.68  # In inches.
_MOST_LINKS = 1200  # More are a blur, so only the chosen work-item's are drawn.
_MOST_CELLS = 1200


@dataclass(frozen=True, eq=False)
class _Strip:
    name: str
    interval: BarrierInterval
    found: Accessed
    is_store: bool


def fits_strips(group: GroupTrace, intervals: Sequence[BarrierInterval]) -> bool:
    """Whether there are loads to join to stores, all of one dimension and close together."""
    if not (any(each.loads for each in intervals) and any(each.stores for each in intervals)):
        return False
    if group.shape[:2] != (1, 1) or any(len(shape) != 1 for shape in group.shapes.values()):
        return False
    spans = _spans(group, group.intervals)
    return all(len(spans[name]) <= _MOST_CELLS for name in group.local_arrays or spans)


def _spans(group: GroupTrace, intervals: Sequence[BarrierInterval]) -> dict[str, range]:
    """All of a local array, and of a tensor from the first cell touched to the last."""
    spans = {name: range(group.shapes[name][0]) for name in group.local_arrays}
    for each in intervals:
        for name, found in [*each.loads.items(), *each.stores.items()]:
            low, high = int(found.cells.min()), int(found.cells.max()) + 1
            span = spans.get(name, range(low, high))
            spans[name] = range(min(span.start, low), max(span.stop, high))
    return spans


def _strips(group: GroupTrace, intervals: Sequence[BarrierInterval]) -> Iterator[_Strip]:
    """Loads get a strip of their own only if no strip above shows what they read."""
    stored: set[str] = set()
    for each in intervals:
        for name, found in each.loads.items():
            is_own = name in each.stores and each.stores[name].order.min() < found.order.min()
            if name not in stored and not is_own:
                yield _Strip(name, each, found, False)
        for name, found in sorted(each.stores.items(), key=lambda pair: pair[1].order.min()):
            stored.add(name)
            yield _Strip(name, each, found, True)


def _links(
    strips: Sequence[_Strip], intervals: Sequence[BarrierInterval]
) -> Iterator[tuple[Array, Array, Array, Array, Array]]:
    """The strip and cell of each load, those of its work-item's next store, and the work-item."""
    parts = [
        np.broadcast_arrays(n, s.found.cells[:, 0], s.found.work_items, s.found.order)
        for n, s in enumerate(strips)
        if s.is_store
    ]
    if not parts:
        return
    rows, cells, items, order = np.concatenate(parts, axis=1)
    times = items << 40 | order
    by_time = np.argsort(times)
    for each in intervals:
        for name, found in each.loads.items():
            own = [n for n, s in enumerate(strips) if s.name == name]
            own = [n for n in own if strips[n].interval.number <= each.number]
            after = np.searchsorted(times[by_time], found.work_items << 40 | found.order)
            store = by_time[np.minimum(after, len(times) - 1)]
            above = np.searchsorted(own, rows[store]) - 1
            kept = (after < len(times)) & (items[store] == found.work_items) & (above >= 0)
            kept &= found.work_items >= 0
            sources, store = np.array(own, int)[above[kept]], store[kept]
            yield sources, found.cells[kept, 0], rows[store], cells[store], items[store]


def strips_sheet(
    group: GroupTrace,
    intervals: Sequence[BarrierInterval],
    work_item: int,
    room: tuple[float, float],
) -> Sheet:
    strips, spans = list(_strips(group, intervals)), _spans(group, intervals)
    most = max(int(room[1] / _LEAST_PITCH), 4)
    hidden = range(most - 3, len(strips) - 2) if len(strips) > most else range(0)
    rows = np.array([n - len(hidden[1:]) * (n >= hidden.stop) for n in range(len(strips))])
    pitch = min(_PITCH * (1 + 0.6 * (len(strips) < 4)), room[1] / (rows[-1] + 1))
    tops, is_shown = 0.03 + rows * pitch, ~np.isin(np.arange(len(strips)), hidden)
    # One scale, so that a copy runs straight down. A far longer span is squeezed to fit.
    longest = max(len(spans[s.name]) for s in strips)
    usual = max((len(spans[name]) for name in group.local_arrays), default=longest)
    count = min(longest, 4 * usual)
    step = min((room[0] - _LEFT - _RIGHT) / count, 0.3)
    right = _LEFT + count * step
    steps = np.array([min(step, count * step / len(spans[s.name])) for s in strips])
    origins = _LEFT - steps * [spans[s.name].start for s in strips]
    sheet, colours = Sheet(right + _RIGHT, tops[-1] + _STRIP + 0.1), Colours(group)
    for n in np.flatnonzero(is_shown).tolist():
        strip, top, span = strips[n], tops[n], spans[strips[n].name]
        cells, first = np.unique(strip.found.cells[:, 0], return_index=True)
        own = colours.of(strip.name, strip.found, strip.interval, strip.is_store)
        _draw_span(sheet, span, top, steps[n])
        width = max(steps[n], 0.012)
        sheet.boxes(origins[n] + cells * steps[n], top, width, _STRIP, own[first])
        _describe(sheet, strip, top + _STRIP / 2, right)
        if n + 1 < len(strips) and strips[n + 1].interval is not strip.interval:
            y = top + _STRIP + 0.1
            sheet.lines([[(0, y), (sheet.width, y)]], _BARRIER)
            sheet.keys.append(_BARRIER)
    if hidden:
        text = f"⋯ on to interval {strips[hidden.stop].interval.number} ⋯"
        sheet.text(text, (_LEFT + right) / 2, tops[hidden.start] + _STRIP / 2, size=9.5)
    mark = Stroke(f"by work-item {work_item} of the group", style.RED, 1.4)
    for above, source, below, target, items in _links(strips, intervals):
        x = (origins[n] + (at + 0.5) * steps[n] for n, at in ((above, source), (below, target)))
        lines = np.transpose([(next(x), tops[above] + _STRIP), (next(x), tops[below])], (2, 0, 1))
        kept = is_shown[above] & is_shown[below]
        for stroke, mask in (
            (_LINK, kept & (len(lines) <= _MOST_LINKS)),
            (mark, kept & (items == work_item)),
        ):
            sheet.lines(lines[mask], stroke)
            sheet.keys += [stroke] * bool(mask.any())
    sheet.keys[:0] = [*colours.keys, replace(UNTOUCHED, label="left as it was")]
    return sheet


def _draw_span(sheet: Sheet, span: range, top: float, step: float) -> None:
    if step < 0.05:
        sheet.boxes(_LEFT, top, len(span) * step, _STRIP, UNTOUCHED.colour)
        return
    sheet.boxes(_LEFT + np.arange(len(span)) * step, top, step, _STRIP, UNTOUCHED.colour)
    size = min(7, 72 * (step - 0.03) / (0.64 * len(str(span[-1]))))
    for place, cell in enumerate(span):
        sheet.text(str(cell), _LEFT + (place + 0.5) * step, top + _STRIP / 2, size=size)


def _describe(sheet: Sheet, strip: _Strip, y: float, right: float) -> None:
    verb, found = "store" if strip.is_store else "load", strip.found
    cells = region(strip.name, found.cells)
    if len(cells) > 17:
        cells = f"{len(np.unique(found.cells)):,} of {strip.name}"
    sheet.text(f"interval {strip.interval.number}", 0, y, "left", ink=style.NAVY)
    sheet.text(f"{verb} {cells}", _LEFT - 0.08, y, "right", room=_LEFT - 0.75)
    items = counted(found.makers, "item") if found.makers else "a copy"
    text = f"{items}, {on_lines(found.lines.tolist())}"
    sheet.text(text, right + 0.08, y, "left", ink="#555555", room=_RIGHT - 0.1)

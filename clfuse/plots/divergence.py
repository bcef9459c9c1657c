"""The active lanes of a work-group's warps, over time."""

from collections.abc import Sequence

import numpy as np

from clfuse.analysis.trace.divergence import Stretch
from clfuse.analysis.trace.warps import LANES
from clfuse.core.formatting import counted, on_lines
from clfuse.core.layout import Array
from clfuse.plots.draw import style
from clfuse.plots.draw.sheet import Sheet
from clfuse.plots.draw.style import Fill, Stroke

_FILLS = (
    Fill("the whole warp skips it", "#ECECEC"),
    Fill("idle, while its warp runs", "#FBDDB5"),
    Fill("active", "#1F6FB2"),
)
_BARRIER = Stroke("barrier", style.INK, 0.9, "--")
_LEFT, _RIGHT, _TOP, _ROW, _LEAST_ROW = 0.85, 1.75, 0.22, 0.27, 0.17  # In inches.


def _states(active: Array) -> Array:
    """For each lane, its place in `_FILLS`."""
    warps = np.arange(len(active)) // LANES
    return np.asarray((np.bincount(warps, active) > 0)[warps].astype(int) + active)


def _shown(stretches: Sequence[Stretch], most: int) -> list[Stretch | int]:
    """All, or else the last few and those from just before the first idle lane on. A number
    stands for the accesses left out."""
    if len(stretches) <= most:
        return [*stretches]
    first = next((n for n, each in enumerate(stretches) if (_states(each.active) == 1).any()), 0)
    last, count = len(stretches) - most // 4, most - most // 4 - 2
    first = max(min(first - 2, last - count), 0)
    before, between = (
        sum(each.accesses for each in part)
        for part in (stretches[:first], stretches[first + count : last])
    )
    rows: list[Stretch | int] = [before, *stretches[first : first + count], between]
    return [row for row in [*rows, *stretches[last:]] if row]


def divergence_sheet(stretches: Sequence[Stretch], room: tuple[float, float] = (9.6, 5.0)) -> Sheet:
    """A row for each stretch, and a column for each work-item."""
    rows = _shown(stretches, max(int((room[1] - _TOP) / _LEAST_ROW), 6))
    size, pitch = len(stretches[0].active), min(_ROW, (room[1] - _TOP) / len(rows))
    warps = -(-size // LANES)
    gap = min(0.06, 0.5 / warps)
    step = min((room[0] - _LEFT - _RIGHT - gap * (warps - 1)) / size, 0.2)
    left = _LEFT + np.arange(size) * step + np.arange(size) // LANES * gap
    right = float(left[-1]) + step
    sheet = Sheet(right + _RIGHT, _TOP + len(rows) * pitch)
    for warp, start in enumerate(left[::LANES]):
        width = min(LANES, size - warp * LANES) * step
        sheet.text("warp " * (warps <= 12) + str(warp), start + width / 2, _TOP / 2 - 0.02)
    sheet.text("time ↓" if warps <= 12 else "time ↓  warp", _LEFT - 0.08, _TOP / 2 - 0.02, "right")
    boxes, last = [], None
    for number, row in enumerate(rows):
        top = _TOP + number * pitch
        middle = top + pitch / 2
        if isinstance(row, int):
            sheet.text(f"⋯ {counted(row, 'more access')} ⋯", (_LEFT + right) / 2, middle)
            last = None
            continue
        if last and last.interval < row.interval:
            sheet.lines([[(_LEFT - 0.05, top), (right + 0.05, top)]], _BARRIER)
            sheet.keys.append(_BARRIER)
        states, last = _states(row.active), row
        # Lanes too thin to tell apart are drawn as runs.
        is_start = (np.diff(states, prepend=-1) != 0) | (np.arange(size) % LANES == 0)
        starts = np.flatnonzero(is_start | (step >= 0.05))
        widths = np.diff(starts, append=size) * step
        boxes.append(np.broadcast_arrays(left[starts], top + 0.14 * pitch, widths, states[starts]))
        sheet.text(on_lines(row.lines), _LEFT - 0.08, middle, "right", room=_LEFT - 0.1)
        running = int((states[::LANES] > 0).sum())
        text = f"{counted(int(row.active.sum()), 'lane')} in {counted(running, 'warp')}"
        sheet.text(text, right + 0.12, middle, "left")
    x, y, widths, states = np.concatenate(boxes, axis=1)
    sheet.boxes(x, y, widths, 0.72 * pitch, [_FILLS[int(state)].colour for state in states])
    sheet.keys[:0] = [fill for state, fill in enumerate(_FILLS) if state in states][::-1]
    return sheet

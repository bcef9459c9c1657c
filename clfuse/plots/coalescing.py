"""The cache lines that the lanes of one warp touch in one access."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from clfuse.core.errors import ShapeError, whole_number
from clfuse.plots.draw import style
from clfuse.plots.draw.figure import Panel, compose, name_axes
from clfuse.plots.draw.sheet import Sheet
from clfuse.plots.draw.style import Fill, Key, Swatches
from clfuse.plots.draw.surface import surface_of
from clfuse.plots.draw.text import Label, plural, stamp, width_of
from clfuse.plots.draw.ticks import set_ticks

_ONE = Swatches("used by the numbered lane", style.ITEM_COLOURS[:2])
_SHARED = Fill("used by several lanes", style.MINT)
_WASTED = Fill("fetched, but not used", style.PALE)


class _Run(NamedTuple):
    """Bytes in a row of one fetched line, which the same lanes use."""

    row: int
    start: int
    stop: int
    lanes: list[int] | None


class LineUse(NamedTuple):
    lines: list[int]
    line_bytes: int
    runs: list[_Run]
    summary: str


def line_use(
    offsets: NDArray[Any], nbytes: int, line_bytes: int, lanes: Sequence[int] | None
) -> LineUse:
    users: dict[int, list[int]] = defaultdict(list)
    for item, address in zip(lanes or range(len(offsets)), offsets.tolist(), strict=True):
        for byte in range(address, address + nbytes):
            users[byte].append(item)
    lines = sorted({byte // line_bytes for byte in users})
    summary = f"{plural(len(offsets), 'lane')} × {nbytes} bytes: "
    summary += plural(len(lines), "cache line")
    if lines:
        summary += f", {len(users) / (len(lines) * line_bytes):.0%} of fetched bytes used"
    runs = []
    for row, line in enumerate(lines):
        start = 0
        for items, run in groupby(users.get(line * line_bytes + x) for x in range(line_bytes)):
            runs.append(_Run(row, start, start := start + len(list(run)), items))
    return LineUse(lines, line_bytes, runs, summary)


def coalescing_map(
    addresses: Sequence[int] | NDArray[Any],
    nbytes: int,
    line_bytes: int,
    title: str,
    *,
    ax: Axes | None = None,
    lanes: Sequence[int] | None = None,
) -> Figure:
    """Draw a row for each cache line fetched when each lane moves `nbytes` at its address.

    Unless `lanes` numbers them, they count from 0.
    """
    nbytes = whole_number("nbytes", nbytes, 1)
    line_bytes = whole_number("line_bytes", line_bytes, 1)
    offsets = np.asarray(addresses, dtype=np.int64)
    if offsets.ndim != 1:
        raise ShapeError(f"addresses has the shape {offsets.shape}, but must have one axis.")
    use = line_use(offsets, nbytes, line_bytes, lanes)
    lines, colours = use.lines, [_colour(run.lanes) for run in use.runs]
    boxes = [[(a, y), (b, y), (b, y + 1), (a, y + 1)] for y, a, b, _ in use.runs]
    labels = [Label(_name(own), (a + b) / 2, y + 0.5, b - a) for y, a, b, own in use.runs if own]

    def draw(ax: Axes) -> None:
        ax.add_collection(PolyCollection(boxes, facecolors=colours, edgecolors="white", lw=0.6))
        ax.set(xlim=(0, line_bytes), ylim=(max(len(lines), 1), 0))
        quarters = [(x, str(x)) for x in (line_bytes * i // 4 for i in range(5))]
        step = len(lines) // 17 + 1
        set_ticks(ax, quarters, [(y + 0.5, str(line)) for y, line in enumerate(lines)][::step])
        name_axes(ax, "byte within the cache line", "line")
        stamp(surface_of(ax), labels)

    height = min(max(0.24 * len(lines), 0.35), 4.2)
    left_margin = 0.32 + max((width_of(str(line)) for line in lines), default=0)
    panel = Panel(f"{title}\n{use.summary}", draw, _keys(colours), 6.0, height, left_margin, 0.2)
    return compose([panel], ax=ax)


def coalescing_sheet(use: LineUse, room: tuple[float, float]) -> Sheet:
    """The same picture, to fill `room` inches."""
    left = 0.1 + max(width_of("line"), width_of(str(use.lines[-1])))
    step, pitch = (
        (room[0] - left - 0.1) / use.line_bytes,
        min((room[1] - 0.4) / len(use.lines), 0.3),
    )
    sheet = Sheet(room[0], 0.4 + pitch * len(use.lines))
    rows, starts, stops = np.array([run[:3] for run in use.runs]).T
    colours = [_colour(run.lanes) for run in use.runs]
    sheet.boxes(left + starts * step, 0.4 + rows * pitch, (stops - starts) * step, pitch, colours)
    for row, start, stop, own in use.runs:
        middle = left + (start + stop) / 2 * step, 0.4 + (row + 0.5) * pitch
        if own:
            sheet.text(_name(own), *middle, size=min(8, 68 * pitch), room=(stop - start) * step)
    for row in range(0, len(use.lines), int(0.13 / pitch) + 1):
        sheet.text(str(use.lines[row]), left - 0.05, 0.4 + (row + 0.5) * pitch, "right")
    for byte in range(0, use.line_bytes, use.line_bytes // 4):
        sheet.text(str(byte), left + byte * step, 0.3, "left")
    sheet.text("line", left - 0.05, 0.3, "right")
    sheet.text("byte within the cache line", (left + room[0]) / 2, 0.12)
    sheet.keys += _keys(colours)
    return sheet


def _keys(colours: list[str]) -> list[Key]:
    return [_ONE, *([_SHARED] if _SHARED.colour in colours else []), _WASTED]


def _colour(items: list[int] | None) -> str:
    if not items:
        return _WASTED.colour
    return _SHARED.colour if len(items) > 1 else _ONE.colours[items[0] % 2]


def _name(items: list[int]) -> str:
    if len(items) > 2 and items[-1] - items[0] == len(items) - 1:
        return f"{items[0]}–{items[-1]}"
    return " & ".join(map(str, items[:2])) + "…" * (len(items) > 2)

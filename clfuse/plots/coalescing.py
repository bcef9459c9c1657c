"""The cache lines that the lanes of one warp touch in one access."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from clfuse.core.errors import ShapeError, whole_number
from clfuse.plots.draw import style
from clfuse.plots.draw.figure import Panel, compose, name_axes
from clfuse.plots.draw.style import Fill, Key, Swatches
from clfuse.plots.draw.surface import surface_of
from clfuse.plots.draw.text import Label, plural, stamp, width_of
from clfuse.plots.draw.ticks import set_ticks

_ONE = Swatches("used by the numbered lane", style.ITEM_COLOURS[:2])
_SHARED = Fill("used by several lanes", style.MINT)
_WASTED = Fill("fetched, but not used", style.PALE)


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
    users: dict[int, list[int]] = defaultdict(list)
    for item, address in zip(lanes or range(len(offsets)), offsets.tolist(), strict=True):
        for byte in range(address, address + nbytes):
            users[byte].append(item)
    lines = sorted({byte // line_bytes for byte in users})
    summary = f"{plural(len(offsets), 'lane')} × {nbytes} bytes: "
    summary += plural(len(lines), "cache line")
    if lines:
        summary += f", {len(users) / (len(lines) * line_bytes):.0%} of fetched bytes used"

    boxes, colours, labels = [], [], []
    for y, line in enumerate(lines):
        left = 0
        for items, run in groupby(users.get(line * line_bytes + x) for x in range(line_bytes)):
            right = left + len(list(run))
            boxes.append([(left, y), (right, y), (right, y + 1), (left, y + 1)])
            colours.append(_colour(items))
            if items:
                labels.append(Label(_name(items), (left + right) / 2, y + 0.5, right - left))
            left = right

    def draw(ax: Axes) -> None:
        ax.add_collection(PolyCollection(boxes, facecolors=colours, edgecolors="white", lw=0.6))
        ax.set(xlim=(0, line_bytes), ylim=(max(len(lines), 1), 0))
        quarters = [(x, str(x)) for x in (line_bytes * i // 4 for i in range(5))]
        step = len(lines) // 17 + 1
        set_ticks(ax, quarters, [(y + 0.5, str(line)) for y, line in enumerate(lines)][::step])
        name_axes(ax, "byte within the cache line", "line")
        stamp(surface_of(ax), labels)

    keys: list[Key] = [_ONE, *([_SHARED] if _SHARED.colour in colours else []), _WASTED]
    height = min(max(0.24 * len(lines), 0.35), 4.2)
    left_margin = 0.32 + max((width_of(str(line)) for line in lines), default=0)
    return compose([Panel(f"{title}\n{summary}", draw, keys, 6.0, height, left_margin, 0.2)], ax=ax)


def _colour(items: list[int] | None) -> str:
    if not items:
        return _WASTED.colour
    return _SHARED.colour if len(items) > 1 else _ONE.colours[items[0] % 2]


def _name(items: list[int]) -> str:
    if len(items) > 2 and items[-1] - items[0] == len(items) - 1:
        return f"{items[0]}–{items[-1]}"
    return " & ".join(map(str, items[:2])) + "…" * (len(items) > 2)

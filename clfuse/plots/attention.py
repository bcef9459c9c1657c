"""The blocks of an attention's scores that its kernel visited, and those that it skipped."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clfuse.analysis.trace.visits import KeyVisits
from clfuse.core.formatting import counted
from clfuse.core.layout import Array
from clfuse.plots.draw import style
from clfuse.plots.draw.sheet import Sheet
from clfuse.plots.draw.style import Fill, Stroke

_FILLS = (
    Fill("visited", style.BLUE),
    Fill("visited, partly masked", style.SKY),
    Fill("visited, though wholly masked", style.ORANGE),
    Fill("needed, but never loaded", style.MAGENTA),
    Fill("skipped", style.PALE),
)
_MASK = Stroke("the last key that a query sees", style.INK, 1.0, "--")
_LEFT, _TOP, _SIDE, _LEAST_SIDE, _THIN = 0.65, 0.42, 4.2, 1.0, 0.05  # In inches.
_LABEL_WIDTH, _LABEL_HEIGHT = 0.4, 0.2


def _states(visits: KeyVisits) -> Array:
    """For each block, its place in `_FILLS`."""
    visited, needed = visits.visited, visits.needed
    return np.select([visited & visits.unmasked, visited & needed, visited, needed], range(4), 4)


def _labelled(edges: Array, unit: float, room: float) -> list[int]:
    """The edges that have room for a number, the last among them."""
    kept = [0]
    for edge in edges[1:-1]:
        if min(edge - kept[-1], edges[-1] - edge) * unit >= room:
            kept.append(int(edge))
    return [*kept, int(edges[-1])]


def visits_sheet(visits: KeyVisits) -> Sheet:
    rows, columns, states = visits.query_edges, visits.key_edges, _states(visits)
    longest = max(rows[-1], columns[-1])
    tall, wide = (max(_SIDE / longest, _LEAST_SIDE / edges[-1]) for edges in (rows, columns))
    x, y = _LEFT + columns * wide, _TOP + rows * tall
    sheet = Sheet(x[-1] + _LEFT, y[-1] + 0.1)
    # Blocks too thin to tell apart are drawn as runs.
    is_start = (np.diff(states, prepend=-1) != 0) | (x[1] - x[0] >= _THIN)
    row, column = np.nonzero(is_start)
    ends = np.where(np.diff(row, append=-1), len(columns) - 1, np.roll(column, -1))
    colours = [_FILLS[state].colour for state in states[row, column]]
    sheet.boxes(x[column], y[row], x[ends] - x[column], np.diff(y)[row], colours)
    sheet.keys += [fill for state, fill in enumerate(_FILLS) if state in states]
    if visits.causal:
        end = min(rows[-1], columns[-1])
        sheet.lines([[(x[0], y[0]), (x[0] + end * wide, y[0] + end * tall)]], _MASK)
        sheet.keys.append(_MASK)
    sheet.text("key", (x[0] + x[-1]) / 2, 0.09)
    sheet.text("query", 0.09, (y[0] + y[-1]) / 2, upright=True)
    for edge in _labelled(columns, wide, _LABEL_WIDTH):
        sheet.text(str(edge), x[0] + edge * wide, _TOP - 0.11)
    for edge in _labelled(rows, tall, _LABEL_HEIGHT):
        sheet.text(str(edge), _LEFT - 0.06, y[0] + edge * tall, "right")
    return sheet


def visits_map(visits: KeyVisits, ax: Axes | None = None) -> Figure:
    count, total = int(visits.visited.sum()), counted(visits.visited.size, "block")
    title = f"Keys loaded by each {visits.worker}, measured\n{count:,} of {total} visited"
    return visits_sheet(visits).figure(title, ax)

"""Which sizes passed a sweep."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, product
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from numpy.typing import NDArray

from clfuse.core.errors import whole_pair
from clfuse.plots.draw import style
from clfuse.plots.draw.cells import as_plane
from clfuse.plots.draw.figure import Panel, compose, name_axes
from clfuse.plots.draw.style import Fill, Key, Stroke
from clfuse.plots.draw.surface import surface_of
from clfuse.plots.draw.text import PLAIN, SMALL, Label, plural, shorten, stamp
from clfuse.plots.draw.ticks import set_ticks, spaced

# Indexed by the result plus 1.
_RESULTS = (
    Fill("not run", style.PALE),
    Fill("× failed", style.RED),
    Fill("passed", style.SKY),
    Fill("? inconclusive", style.YELLOW),
)
_MARKS = {0: ("×", style.WHITE), 2: ("?", style.INK)}
# In inches: a further strip, and the room above it for its name.
_STRIP, _CAPTION = 0.2, 0.24
_BELOW = Stroke("sizes before this line are below one tile", style.INK, 1.6, "--")


def sweep_map(
    row_sizes: Sequence[int],
    column_sizes: Sequence[int],
    results: NDArray[Any],
    depth_sizes: Sequence[int] = (),
    depth_results: Sequence[int] | NDArray[Any] = (),
    *,
    tile: Sequence[int],
    ax: Axes | None = None,
    k0: int = 1,
    crossing: tuple[int, int, int] | None = None,
    further: Mapping[str, Sequence[int]] = {},
    counts: Mapping[int, int] | None = None,
) -> Figure:
    """Draw results (1 passed, 0 failed, 2 inconclusive, -1 not run) over M and N, and over K.

    `crossing` is the shape that those two share. Each of the `further` results gets a strip with
    its name. A shape may be drawn twice, so `counts` says how many had each result.
    """
    m0, n0 = whole_pair("tile", tile, 1)
    rows, columns, depths = len(row_sizes), len(column_sizes), len(depth_sizes)
    plane = as_plane("results", results, (rows, columns)).astype(np.int64)
    strip = as_plane("depth_results", np.asarray(depth_results)[None], (1, depths)).astype(np.int64)
    across, down = max(columns, 1), max(rows, 1)
    cell_width, cell_height = min(max(0.3, 2.4 / across), 6.0 / across), min(0.3, 4.0 / down)
    strip_top, strip_step = down + 0.15 / cell_height, across / max(depths, 1)
    strip_end = strip_top + 0.25 / cell_height if depths else down
    rest = strip_end + 0.42 * bool(depths) / cell_height
    ends = [rest + (n + 1) * (_CAPTION + _STRIP) / cell_height for n in range(len(further))]
    bottom = ends[-1] if ends else strip_end
    below = [
        sum(size < step for size in sizes)
        for sizes, step in ((row_sizes, m0), (column_sizes, n0), (depth_sizes, k0))
    ]

    def draw(ax: Axes) -> None:
        ax.set(xlim=(0, across), ylim=(bottom, 0))
        ax.spines[:].set_visible(False)
        _grid(ax, plane, (0, down), across)
        _grid(ax, strip, (strip_top, strip_end), across)
        for (name, found), end in zip(further.items(), ends, strict=True):
            top = end - _STRIP / cell_height
            _grid(ax, np.array([found]), (top, end), min(len(found) * 0.3 / cell_width, across))
            caption = shorten(name, max(across * cell_width, 3.2), SMALL)
            ax.text(0, top - 0.03 / cell_height, caption, va="bottom", fontsize=SMALL, **PLAIN)
        lines = [
            ((0, across), (below[0],) * 2),
            ((below[1],) * 2, (0, down)),
            ((below[2] * strip_step,) * 2, (strip_top, strip_end)),
        ]
        for count, (x, y) in zip(below, lines, strict=True):
            if count:
                line = _BELOW.handle()
                line.set_data(x, y)
                ax.add_artist(line)
        strip_name = [((strip_top + strip_end) / 2, "K")] if depths else []
        set_ticks(ax, [], strip_name + _ticks(row_sizes, 1))
        name_axes(ax, "", "M (rows)")
        ax.yaxis.label.set_y(1 - down / 2 / bottom)
        at_depth = f", at K = {crossing[2]}" if crossing else ""
        _scale(ax, "top", _ticks(column_sizes, 1), f"N (columns){at_depth}")
        if depths:
            at = f", at M = {crossing[0]} and N = {crossing[1]}" if crossing else ""
            _scale(ax, 1 - strip_end / bottom, _ticks(depth_sizes, strip_step), f"K (depth){at}")

    every = [*plane.ravel().tolist(), *strip.ravel().tolist(), *chain(*further.values())]
    totals = Counter(every if counts is None else counts)
    ran = plural(totals[0] + totals[1] + totals[2], "shape")
    title = f"Sweep with tiles of {m0} × {n0}: {totals[0] or 'none'} of {ran} failed"
    title += f", {totals[2]} inconclusive" * bool(totals[2])
    codes = [1, 0, *(code for code in (2, -1) if code in every)]
    keys: list[Key] = [*(_RESULTS[code + 1] for code in codes), *[_BELOW] * any(below)]
    size = (across * cell_width, bottom * cell_height)
    panel = Panel(title, draw, keys, *size, top=0.34, bottom=0.42 if depths and not ends else 0.1)
    return compose([panel], ax=ax)


def _scale(
    ax: Axes, place: Literal["top"] | float, ticks: list[tuple[float, str]], name: str
) -> None:
    """Ticks along the top, or under this height in the axes."""
    scale = ax.secondary_xaxis(place)
    if place != "top":
        scale.set_alignment("bottom")
    shown = spaced(ticks, surface_of(ax).across, True)
    scale.set_ticks(list(shown), list(shown.values()))
    scale.tick_params(labelsize=SMALL, colors=style.INK, length=2.5, pad=2)
    scale.spines[:].set_visible(False)
    scale.set_xlabel(name, fontsize=SMALL, labelpad=3, **PLAIN)


def _ticks(sizes: Sequence[Any], step: float) -> list[tuple[float, str]]:
    every = len(sizes) // 25 + 1
    return [((index + 0.5) * step, str(size)) for index, size in enumerate(sizes)][::every]


def _grid(ax: Axes, results: NDArray[Any], span: tuple[float, float], width: float) -> None:
    if not results.size:
        return
    x, y = np.linspace(0, width, results.shape[1] + 1), np.linspace(*span, len(results) + 1)
    colours = to_rgba_array([fill.colour for fill in _RESULTS])[results + 1]
    ax.pcolormesh(x, y, colours, edgecolors=style.WHITE, linewidth=0.4)
    dx, dy = x[1] - x[0], y[1] - y[0]
    labels = [
        Label(mark, x[c] + dx / 2, y[r] + dy / 2, dx, dy, ink)
        for code, (mark, ink) in _MARKS.items()
        for r, c in np.argwhere(results == code)
    ]
    stamp(surface_of(ax), labels)


def family_map(
    values: Mapping[str, Sequence[Any]], outcomes: Mapping[tuple[Any, ...], str], ax: Axes | None
) -> Figure:
    """The last of the named sizes runs across, and each combination of the others has a row."""
    *outer, (last, columns) = values.items()
    rows = list(product(*(own for _, own in outer)))
    codes = {"right": 1, "inconclusive": 2, None: -1}
    plane = np.array([[codes.get(outcomes.get((*row, x)), 0) for x in columns] for row in rows])
    width = min(max(0.3, 2.4 / len(columns)) * len(columns), 6.0)

    def draw(ax: Axes) -> None:
        ax.set(xlim=(0, len(columns)), ylim=(len(rows), 0))
        ax.spines[:].set_visible(False)
        _grid(ax, plane, (0, len(rows)), len(columns))
        set_ticks(ax, [], _ticks([", ".join(map(str, row)) for row in rows], 1) if outer else [])
        name_axes(ax, "", ", ".join(name for name, _ in outer))
        _scale(ax, "top", _ticks(columns, 1), last)

    totals = Counter(plane.ravel().tolist())
    title = f"Sweep: {totals[0] or 'none'} of {plural(len(outcomes), 'shape')} failed"
    title += f", {totals[2]} inconclusive" * bool(totals[2])
    keys: list[Key] = [_RESULTS[code + 1] for code in (1, 0, 2, -1) if code in (0, 1, *totals)]
    return compose(
        [Panel(title, draw, keys, width, min(0.3 * len(rows), 4.0), top=0.34, bottom=0.1)], ax=ax
    )

"""Which sizes passed a sweep."""

from collections.abc import Sequence
from typing import Any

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
from clfuse.plots.draw.text import PLAIN, SMALL, Label, plural, stamp
from clfuse.plots.draw.ticks import set_ticks, spaced

# Indexed by the result plus 1.
_RESULTS = (Fill("not run", style.PALE), Fill("× failed", style.RED), Fill("passed", style.SKY))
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
) -> Figure:
    """Draw results (1 passed, 0 failed, -1 not run) over rising M and N, and a strip for K."""
    m0, n0 = whole_pair("tile", tile, 1)
    rows, columns, depths = len(row_sizes), len(column_sizes), len(depth_sizes)
    plane = as_plane("results", results, (rows, columns)).astype(np.int64)
    strip = as_plane("depth_results", np.asarray(depth_results)[None], (1, depths)).astype(np.int64)
    across, down = max(columns, 1), max(rows, 1)
    cell_width, cell_height = min(max(0.3, 2.4 / across), 6.0 / across), min(0.3, 4.0 / down)
    strip_top, strip_step = down + 0.15 / cell_height, across / max(depths, 1)
    bottom = strip_top + 0.25 / cell_height if depths else down
    below = [
        sum(size < step for size in sizes)
        for sizes, step in ((row_sizes, m0), (column_sizes, n0), (depth_sizes, k0))
    ]

    def draw(ax: Axes) -> None:
        ax.set(xlim=(0, across), ylim=(bottom, 0))
        ax.spines[:].set_visible(False)
        _grid(ax, plane, (0, down), across)
        _grid(ax, strip, (strip_top, bottom), across)
        lines = [
            ((0, across), (below[0],) * 2),
            ((below[1],) * 2, (0, down)),
            ((below[2] * strip_step,) * 2, (strip_top, bottom)),
        ]
        for count, (x, y) in zip(below, lines, strict=True):
            if count:
                line = _BELOW.handle()
                line.set_data(x, y)
                ax.add_artist(line)
        strip_name = [((strip_top + bottom) / 2, "K")] if depths else []
        set_ticks(ax, _ticks(depth_sizes, strip_step), strip_name + _ticks(row_sizes, 1))
        name_axes(ax, "K (depth)" if depths else "", "M (rows)")
        top = ax.secondary_xaxis("top")
        ticks = spaced(_ticks(column_sizes, 1), surface_of(ax).across, True)
        top.set_ticks(list(ticks), list(ticks.values()))
        top.tick_params(labelsize=SMALL, colors=style.INK, length=2.5, pad=2)
        top.spines[:].set_visible(False)
        top.set_xlabel("N (columns)", fontsize=SMALL, labelpad=3, **PLAIN)

    every = np.concatenate([plane.ravel(), strip.ravel()])
    ran, failed = plural(int((every >= 0).sum()), "shape"), int((every == 0).sum())
    title = f"Sweep with tiles of {m0} × {n0}: {failed or 'none'} of {ran} failed"
    keys: list[Key] = [*_RESULTS[: None if (every < 0).any() else 0 : -1], *[_BELOW] * any(below)]
    size = (across * cell_width, bottom * cell_height)
    panel = Panel(title, draw, keys, *size, top=0.34, bottom=0.42 if depths else 0.1)
    return compose([panel], ax=ax)


def _ticks(sizes: Sequence[int], step: float) -> list[tuple[float, str]]:
    every = len(sizes) // 25 + 1
    return [((index + 0.5) * step, str(size)) for index, size in enumerate(sizes)][::every]


def _grid(ax: Axes, results: NDArray[Any], span: tuple[float, float], width: float) -> None:
    if not results.size:
        return
    x, y = np.linspace(0, width, results.shape[1] + 1), np.linspace(*span, len(results) + 1)
    colours = to_rgba_array([fill.colour for fill in _RESULTS])[results + 1]
    ax.pcolormesh(x, y, colours, edgecolors=style.WHITE, linewidth=0.4)
    dx, dy = x[1] - x[0], y[1] - y[0]
    failures = np.argwhere(results == 0)
    stamp(
        surface_of(ax),
        [Label("×", x[c] + dx / 2, y[r] + dy / 2, dx, dy, style.WHITE) for r, c in failures],
    )

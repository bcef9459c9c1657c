"""Speed over tiles, and the roofline."""

import math
from collections.abc import Mapping
from itertools import cycle

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, NullLocator

from clfuse.core.errors import OptionError
from clfuse.plots.draw import style
from clfuse.plots.draw.figure import Panel, compose, name_axes
from clfuse.plots.draw.style import Fill, Key, Stroke
from clfuse.plots.draw.surface import surface_of
from clfuse.plots.draw.text import PLAIN, SMALL, Label, stamp
from clfuse.plots.draw.ticks import set_ticks

Speeds = Mapping[tuple[int, int], float]
Points = Mapping[str, tuple[float, float]]

_FAILED = Fill("failed", style.PALE, "xxxx", style.GREY)
_POINT_COLOURS = ("#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")


def tuning_map(
    speeds: Speeds, unit: str, best: tuple[int, int] | None, *, ax: Axes | None = None
) -> Figure:
    """Draw the best speed of each (m0, n0) tile. NaN means that it failed."""
    return compose([_tuning(speeds, unit, best)], ax=ax)


def roofline(
    peak_gflops: float, peak_gbps: float, points: Points, title: str, *, ax: Axes | None = None
) -> Figure:
    """Draw (flops per byte, GFLOP/s) points under the limits of a device."""
    return compose([_roofline(peak_gflops, peak_gbps, points, title)], ax=ax)


def tuning_summary(
    speeds: Speeds,
    unit: str,
    best: tuple[int, int] | None,
    peak_gflops: float,
    peak_gbps: float,
    points: Points,
    title: str,
) -> Figure:
    """Draw `tuning_map` beside `roofline`."""
    panels = [_tuning(speeds, unit, best), _roofline(peak_gflops, peak_gbps, points, "Roofline")]
    return compose(panels, title)


def _figure(value: float) -> str:
    """About three significant digits, and no exponent for large values."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _tuning(speeds: Speeds, unit: str, best: tuple[int, int] | None) -> Panel:
    rows, columns = (sorted({tile[axis] for tile in speeds}) for axis in (0, 1))
    plane = np.full((max(len(rows), 1), max(len(columns), 1)), np.nan)
    places = {tile: (rows.index(tile[0]), columns.index(tile[1])) for tile in speeds}
    timed = {tile: speed for tile, speed in speeds.items() if math.isfinite(speed)}
    for tile, speed in timed.items():
        plane[places[tile]] = speed
    top = max(timed.values(), default=0) or 1
    keys: list[Key] = [_FAILED] * (len(timed) < len(speeds))
    keys += [Fill("not tried", style.WHITE)] * (len(speeds) < plane.size)
    if best is not None and best in timed:
        label = f"best: {best[0]} × {best[1]}, {_figure(timed[best])} {unit}"
        keys.insert(0, Stroke(label, style.RED, 2.2))

    def draw(ax: Axes) -> None:
        extent = (0, plane.shape[1], plane.shape[0], 0)
        image = ax.imshow(plane, colormaps["cividis"], vmin=0, vmax=top, extent=extent)
        image.set(interpolation="nearest")
        ax.set_aspect("auto")
        labels = []
        for tile, (y, x) in places.items():
            if tile in timed:
                ink = style.INK if timed[tile] > 0.55 * top else style.WHITE
                labels.append(Label(_figure(timed[tile]), x + 0.5, y + 0.5, ink=ink))
            else:
                cross = Rectangle((x, y), 1, 1, fc=_FAILED.colour, ec=_FAILED.ink, lw=0)
                cross.set_hatch(_FAILED.hatch)
                ax.add_artist(cross)
            if tile == best and tile in timed:
                ring = Rectangle((x, y), 1, 1, fill=False, ec=style.RED, lw=2.2, zorder=4)
                ax.add_artist(ring).set_clip_on(False)
        stamp(surface_of(ax), labels)
        set_ticks(ax, *([(i + 0.5, str(n)) for i, n in enumerate(v)] for v in (columns, rows)))
        name_axes(ax, "n0 (columns per work-item)", "m0 (rows)")
        bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
        bar.ax.tick_params(labelsize=SMALL, colors=style.INK, length=2.5, pad=2)
        bar.set_label(unit, fontsize=SMALL, **PLAIN)

    width = min(max(0.5 * len(columns), 2.2), 4.4)
    height = min(max(0.6 * len(rows), 1.2), max(0.22 * len(rows), 2.4))
    return Panel(f"Speed by tile, in {unit} (measured)", draw, keys, width, height, right=1.0)


def _roofline(peak_gflops: float, peak_gbps: float, points: Points, title: str) -> Panel:
    for name, peak in (("peak_gflops", peak_gflops), ("peak_gbps", peak_gbps)):
        if not 0 < peak < math.inf:
            raise OptionError(f"{name} is {peak!r}, but must be a finite number above 0.")
    ridge = peak_gflops / peak_gbps
    # A copy does no arithmetic, and so has no place on log axes.
    shown = {name: p for name, p in points.items() if all(0 < value < math.inf for value in p)}
    intensities = [ridge, *(intensity for intensity, _ in shown.values())]
    left, right = min(min(intensities) / 3, ridge / 20), max(max(intensities) * 3, ridge * 10)
    speeds = [left * peak_gbps, peak_gflops, *(speed for _, speed in shown.values())]
    memory = Stroke(f"memory limit: {_figure(peak_gbps)} GB/s", style.NAVY, 1.6, "--")
    arithmetic = Stroke(f"arithmetic limit: {_figure(peak_gflops)} GFLOP/s", style.NAVY, 1.6)
    lines = [
        (memory, [left, ridge], [left * peak_gbps, peak_gflops]),
        (arithmetic, [ridge, right], [peak_gflops, peak_gflops]),
    ]
    for (name, (x, y)), colour, marker in zip(
        points.items(), cycle(_POINT_COLOURS), cycle("osD^vPX")
    ):
        if name in shown:
            share = y / min(peak_gflops, x * peak_gbps)
            label = f"{name}: {_figure(y)} GFLOP/s, {share:.0%} of its limit"
            lines.append((Stroke(label, colour, 1, "none", marker), [x], [y]))
        else:
            lines.append((Stroke(f"{name}: off the scale", colour, 1, "none", marker), [], []))

    def draw(ax: Axes) -> None:
        ax.set(xscale="log", yscale="log")
        ax.set(xlim=(left, right), ylim=(min(speeds) / 1.5, max(speeds) * 2))
        for stroke, x, y in lines:
            line = stroke.handle()
            line.set_data(x, y)
            ax.add_line(line)
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda value, _: _figure(value)))
            axis.set_minor_locator(NullLocator())
        ax.grid(color=style.PALE, linewidth=0.6)
        name_axes(ax, "arithmetic intensity (flops per byte)", "GFLOP/s")

    return Panel(title, draw, [stroke for stroke, _, _ in lines], 3.6, 2.4, left=0.8, right=0.25)

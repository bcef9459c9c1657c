"""Ticks that never collide, and a cheap way to draw them."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from clfuse.plots.draw.artists import Area, Lines
from clfuse.plots.draw.style import INK, Fill, Stroke
from clfuse.plots.draw.surface import Surface, surface_of
from clfuse.plots.draw.text import SMALL, joined, width_of
from clfuse.plots.draw.viewport import Band, Viewport

_MARK, _DIGITS = Stroke("", INK, 0.8), Fill("", INK)


def band_ticks(band: Band, length: int, scale: int = 1) -> list[tuple[float, str]]:
    """Candidates, best first: the tensor's ends, the ends of the spans, then round numbers."""
    wanted = [0, length - 1, *(end for span in band.spans for end in (span[0], span[-1]))]
    if len(band.spans) == 1:
        step = next((s for s in (1, 2, 4, 8, 16, 32) if len(band.cells) <= 6 * s), 64)
        wanted += [cell for cell in band.spans[0] if cell % step == 0]
    return [
        (start + 0.5, str(cell * scale))
        for cell in wanted
        for start, _ in band.extents(range(cell, cell + 1))
    ]


def plane_ticks(band: Band, width: int) -> list[tuple[float, str]]:
    """The same, for planes of this width side by side. Each counts from 0."""
    cells = [(x + 0.5, n % width) for x, n in zip(band.positions, band.cells.tolist(), strict=True)]
    step = 1 + width // 8
    ticks = sorted(cells, key=lambda tick: (tick[1] > 0, tick[1] < width - 1, tick[1] % (2 * step)))
    return [(x, str(n)) for x, n in ticks if n % step == 0 or n == width - 1]


def spaced(ticks: Sequence[tuple[float, str]], per_unit: float, across: bool) -> dict[float, str]:
    """Of (position, text) ticks in order of importance, those that do not collide."""
    kept: list[tuple[float, str, float]] = []
    for position, text in ticks:
        half = (width_of(text) * 72 + 4 if across else SMALL + 2) / 2 / per_unit
        if all(abs(position - other) >= half + reach for other, _, reach in kept):
            kept.append((position, text, half))
    return {position: text for position, text, _ in sorted(kept)}


def set_ticks(
    ax: Axes, columns: Sequence[tuple[float, str]], rows: Sequence[tuple[float, str]]
) -> None:
    """Label both axes with as many of the ticks as fit."""
    surface = surface_of(ax)
    x, y = spaced(columns, surface.across, True), spaced(rows, surface.down, False)
    ax.set_xticks(list(x), list(x.values()))
    ax.set_yticks(list(y), list(y.values()))


def stamp_ticks(
    surface: Surface,
    window: Viewport,
    columns: Sequence[tuple[float, str]],
    rows: Sequence[tuple[float, str]],
    named: bool = True,
    names: tuple[str, str] = ("column", "row"),
) -> None:
    """Like `set_ticks`, and name the axes, on a map whose size is final.

    matplotlib's own ticks would take a third of the time that a map may cost.
    """
    across, down = surface.across, surface.down
    right, bottom = window.columns.size, window.rows.size
    labels = [(names[0], right / 2, bottom + 20 / down)] * named
    marks: list[list[tuple[float, float]]] = []
    for x, text in spaced(columns, across, True).items():
        labels.append((text, x, bottom + 9 / down))
        marks.append([(x, bottom), (x, bottom + 3 / down)])
    shown = spaced(rows, down, False)
    for y, text in shown.items():
        labels.append((text, -(5 + 36 * width_of(text)) / across, y))
        marks.append([(0, y), (-3 / across, y)])
    if named:
        widest = 72 * max(map(width_of, shown.values()))
        labels.append((names[1], -(widest + 8 + 36 * width_of(names[1])) / across, bottom / 2))
    if labels:
        texts = joined(labels, (SMALL / across, -SMALL / down))
        surface.draw(Area(texts, _DIGITS, snap=False))
        surface.draw(Lines(marks, _MARK))

"""A legend that flows as text does. It is flatter than matplotlib's, and far cheaper."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.path import Path

from clfuse.plots.draw.artists import Area, Lines, Words
from clfuse.plots.draw.style import Fill, Key, Stroke, Swatches
from clfuse.plots.draw.surface import Surface, surface_at
from clfuse.plots.draw.text import shorten, width_of

# In inches.
LINE_HEIGHT = 0.19
_SAMPLE, _SAMPLE_HEIGHT, _SPACE, _GAP = 0.22, 0.11, 0.05, 0.1

Entry = Key | str


def _width(entry: Entry) -> float:
    if isinstance(entry, str):
        return width_of(entry) + _SPACE
    return _SAMPLE + _SPACE + width_of(entry.label) + _GAP


def flow(entries: Sequence[Entry], width: float) -> list[list[Entry]]:
    """Break the entries into lines."""
    lines: list[list[Entry]] = []
    for entry in entries:
        if not lines or sum(map(_width, [*lines[-1], entry])) > width + _GAP:
            lines.append([])
        lines[-1].append(entry)
    return lines


def draw_lines(figure: Figure, lines: Sequence[Sequence[Entry]], top: float, width: float) -> None:
    """Centre each line in `width` inches, starting `top` inches down the figure."""
    surface = surface_at(figure, 0, 0, 1)
    for number, line in enumerate(lines):
        x = max((width - sum(map(_width, line)) + _GAP) / 2, _SPACE)
        y = top + (number + 0.5) * LINE_HEIGHT
        for entry in line:
            text, start = entry, x
            if not isinstance(entry, str):
                _sample(surface, entry, x, y)
                text, start = entry.label, x + _SAMPLE + _SPACE
            text = shorten(str(text), width - start)
            surface.draw(Words(text, start, y + 0.04))
            x += _width(entry)


def _sample(surface: Surface, key: Key, x: float, y: float) -> None:
    match key:
        case Fill():
            surface.draw(Area(_box(x, y, _SAMPLE), key, edge=0.5))
        case Swatches():
            step = _SAMPLE / len(key.colours)
            for place, colour in enumerate(key.colours):
                surface.draw(Area(_box(x + place * step, y, step), Fill("", colour)))
        case Stroke() if key.marker:
            marker = key.handle()
            marker.set_data([x + _SAMPLE / 2], [y])
            surface.draw(marker)
        case Stroke():
            surface.draw(Lines([[(x + 0.02, y), (x + _SAMPLE - 0.02, y)]], key))


def _box(left: float, middle: float, width: float) -> Path:
    right, top, bottom = left + width, middle - _SAMPLE_HEIGHT / 2, middle + _SAMPLE_HEIGHT / 2
    corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
    return Path(corners, closed=True)

"""A legend that flows as text does. It is flatter than matplotlib's, and far cheaper."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from clfuse.plots.draw.style import Fill, Key, Stroke, Swatches
from clfuse.plots.draw.surface import Surface, surface_at
from clfuse.plots.draw.text import PLAIN, SMALL, shorten, width_of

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
    whole, height = figure.get_size_inches()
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
            figure.text(start / whole, 1 - (y + 0.04) / height, text, size=SMALL, **PLAIN)
            x += _width(entry)


def _sample(surface: Surface, key: Key, x: float, y: float) -> None:
    top = y - _SAMPLE_HEIGHT / 2
    match key:
        case Fill():
            box = Rectangle((x, top), _SAMPLE, _SAMPLE_HEIGHT, fc=key.colour, ec=key.ink, lw=0.5)
            box.set_hatch(key.hatch)
            surface.draw(box)
        case Swatches():
            step = _SAMPLE / len(key.colours)
            for place, colour in enumerate(key.colours):
                surface.draw(Rectangle((x + place * step, top), step, _SAMPLE_HEIGHT, fc=colour))
        case Stroke():
            line, ends = key.handle(), [_SAMPLE / 2] if key.marker else [0.02, _SAMPLE - 0.02]
            line.set_data([x + end for end in ends], [y] * len(ends))
            surface.draw(line)

"""Measuring and fitting text without a renderer, so that a figure is laid out in one pass."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath, text_to_path
from matplotlib.transforms import IdentityTransform
from numpy.typing import ArrayLike

from clfuse.plots.draw.style import INK
from clfuse.plots.draw.surface import Surface

FAMILY = "DejaVu Sans"  # Ships with matplotlib, so the widths below hold everywhere.
SMALL = 8
TITLE = 9.5
# Explicit, so that neither a `$` in a user's name nor a dark style changes the text.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False, "color": INK, "family": FAMILY}
_FONT = FontProperties(family=FAMILY, size=100)
DIGIT_HEIGHT = 0.73
_LEADING = 1.15
_SMALLEST_LABEL = 5.5


@lru_cache(maxsize=1024)
def _advance(character: str) -> float:
    """The character's width in ems. The bars make its side bearings count."""
    measure = text_to_path.get_text_width_height_descent
    return (measure(f"|{character}|", _FONT, False)[0] - measure("||", _FONT, False)[0]) / 100


@lru_cache(maxsize=4096)
def width_of(text: str, size: float = SMALL) -> float:
    """The width of the longest line in inches, with slack for hinting."""
    return max(sum(map(_advance, line)) for line in text.split("\n")) * size / 72 * 1.06


def height_of(text: str, size: float = SMALL) -> float:
    """The height of all lines in inches."""
    return (text.count("\n") + 1) * size * 1.25 / 72 if text else 0.0


def shorten(text: str, inches: float, size: float = SMALL) -> str:
    """Cut `text` to a width, ending it with an ellipsis if need be."""
    if width_of(text, size) <= inches:
        return text
    text = text[:200]
    while text and width_of(text + "…", size) > inches:
        text = text[:-1]
    return text + "…"


def wrap(text: str, inches: float, size: float = SMALL) -> str:
    """Break `text` between words to fit a width."""
    lines: list[str] = []
    for paragraph in text.split("\n"):
        line = ""
        for word in paragraph.split(" "):
            if line and width_of(f"{line} {word}", size) > inches:
                lines.append(line)
                line = ""
            line = f"{line} {word}" if line else shorten(word, inches, size)
        lines.append(line)
    return "\n".join(lines)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def brief(number: float, length: int) -> str:
    """As many of its digits as fit so many characters, or else its order of magnitude."""
    if float(number).is_integer() and len(whole := str(int(number))) <= length:
        return whole
    for digits in range(length - 1, 0, -1):
        text, _, power = f"{number:.{digits}g}".partition("e")
        text += f"e{int(power)}" if power else ""
        if len(text) > length and abs(number) < 1 and digits <= 2:
            text = text.replace("0.", ".", 1)
        if len(text) <= length:
            return text
    return min(text, f"{number:.0e}".replace("e-0", "e-").replace("e+0", "e"), key=len)


class Label(NamedTuple):
    """Text for the middle of a box, in data coordinates."""

    text: str
    x: float
    y: float
    width: float = 1
    height: float = 1
    ink: str = INK


@lru_cache(maxsize=4096)
def outline(text: str) -> tuple[Path, float]:
    """The text as a path one em high and centred on the origin, and its width."""
    if len(text) == 1 and text.isspace():
        return Path([(0, 0)], [Path.MOVETO]), _advance(" ")
    if len(text) == 1:
        glyph = TextPath((0, 0), text, size=1, prop=_FONT)
        centre = (_advance(text) / 2, DIGIT_HEIGHT / 2)
        return Path(np.asarray(glyph.vertices) - centre, glyph.codes), _advance(text)
    # Joining cached glyphs is far cheaper than a TextPath for each label.
    lines = text.split("\n")
    if len(lines) > 1:
        parts = [(line, 0.0, _LEADING * ((len(lines) - 1) / 2 - i)) for i, line in enumerate(lines)]
        return joined(parts), max(outline(line)[1] for line in lines)
    widths = [_advance(character) for character in text]
    centres = np.cumsum(widths) - np.divide(widths, 2) - sum(widths) / 2
    return joined([(c, x, 0.0) for c, x in zip(text, centres, strict=True)]), sum(widths)


def joined(parts: Sequence[tuple[str, float, float]], scale: ArrayLike = 1) -> Path:
    """One path of texts, each scaled and then centred on its (x, y)."""
    paths = [(outline(text)[0], (x, y)) for text, x, y in parts]
    vertices = [np.multiply(path.vertices, scale) + centre for path, centre in paths]
    return Path(np.concatenate(vertices), np.concatenate([path.codes for path, _ in paths]))


def stamp(surface: Surface, labels: Sequence[Label]) -> None:
    """Draw the labels that have room."""
    across, down = surface.across, surface.down
    room = [
        min(
            (label.width * across - 3) / outline(label.text)[1],
            (label.height * down - 1.5) / (1 + _LEADING * label.text.count("\n")),
        )
        for label in labels
    ]
    fitting = [label for label, size in zip(labels, room, strict=True) if size >= _SMALLEST_LABEL]
    size = min([SMALL, *(size for size in room if size >= _SMALLEST_LABEL)])
    if fitting:
        # One collection: a Text for each label would cost more than the rest of a map.
        texts = PathCollection(
            [outline(label.text)[0] for label in fitting],
            sizes=[size**2],
            offsets=[(label.x, label.y) for label in fitting],
            offset_transform=surface.transform,
            facecolors=[label.ink for label in fitting],
        )
        texts.set(transform=IdentityTransform(), linewidth=0, snap=False, zorder=5)
        surface.add(texts)

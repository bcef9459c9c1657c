"""A diagram of boxes, lines and words, placed in inches and drawn as a few artists."""

from collections import defaultdict
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from numpy.typing import ArrayLike

from clfuse.plots.draw.figure import Panel, compose
from clfuse.plots.draw.style import INK, WHITE, Key, Stroke
from clfuse.plots.draw.surface import Surface, surface_of
from clfuse.plots.draw.text import SMALL, TITLE, height_of, outline, width_of, wrap

_SMALLEST_TEXT = 5.0


class Sheet:
    """x runs to the right and y down. Lines lie over boxes, and words over both."""

    def __init__(self, width: float, height: float = 0) -> None:
        self.width, self.height = width, height
        self.keys: list[Key] = []
        self.words: list[str] = []
        self._boxes: list[PolyCollection] = []
        self._lines: dict[Stroke, list[ArrayLike]] = defaultdict(list)
        self._texts: dict[str, list[tuple[ArrayLike, ArrayLike]]] = defaultdict(list)

    def boxes(
        self,
        x: ArrayLike,
        y: ArrayLike,
        width: ArrayLike,
        height: ArrayLike,
        colours: ArrayLike,
        edge: str = WHITE,
    ) -> None:
        """Any of the numbers may be an array. Edges are left out where they would hide a box."""
        x, y, width, height = (each.ravel() for each in np.broadcast_arrays(x, y, width, height))
        if len(x):
            corners = np.array([(x, y), (x + width, y), (x + width, y + height), (x, y + height)])
            thickness = 0.5 * (min(width.min(), height.min()) >= 0.05)
            boxes = PolyCollection(corners.transpose(2, 0, 1), facecolors=colours)  # type: ignore[arg-type]
            boxes.set(edgecolor=edge, linewidth=thickness, snap=True)
            self._boxes.append(boxes)

    def lines(self, points: ArrayLike, stroke: Stroke) -> None:
        """`points` is (lines, points of each, 2)."""
        points = np.asarray(points, float)
        if points.size:
            lifted = np.concatenate([points, np.full((len(points), 1, 2), np.nan)], axis=1)
            self._lines[stroke].append(lifted.reshape(-1, 2))

    def frame(self, x: float, y: float, width: float, height: float, stroke: Stroke) -> None:
        right, bottom = x + width, y + height
        self.lines([[(x, y), (right, y), (right, bottom), (x, bottom), (x, y)]], stroke)

    def arrow(self, start: tuple[float, float], end: tuple[float, float], stroke: Stroke) -> None:
        tip, back = complex(*end), complex(*start) - complex(*end)
        left, right = (tip + 0.08 * back / abs(back) * np.exp(turn) for turn in (0.4j, -0.4j))
        self.lines(
            [[start, end], [(left.real, left.imag), end], [(right.real, right.imag), end]], stroke
        )

    def text(
        self,
        text: str,
        x: float,
        y: float,
        align: Literal["left", "centre", "right"] = "centre",
        *,
        size: float = SMALL,
        ink: str = INK,
        room: float = np.inf,
        upright: bool = False,
    ) -> None:
        """Centred on y. It shrinks to a width of `room`, and is left out if then too small."""
        if not text.strip():
            return
        path, ems = outline(text)
        size = min(size, 72 * room / ems)
        if size >= _SMALLEST_TEXT:
            shift = {"left": 0.5, "centre": 0, "right": -0.5}[align] * ems
            points = (np.asarray(path.vertices) + np.array([shift, 0])) * size / 72
            points = -points[:, ::-1] if upright else points * (1, -1)
            self._texts[ink].append((points + np.array([x, y]), np.asarray(path.codes)))
            self.words.append(text)

    def draw(self, surface: Surface) -> None:
        """On a surface whose unit is the sheet's inch."""
        for boxes in self._boxes:
            surface.draw(boxes)
        for stroke, parts in self._lines.items():
            line = stroke.handle()
            line.set_data(*np.concatenate(parts).T)
            surface.draw(line)
        for ink, texts in self._texts.items():
            points, codes = (np.concatenate(column) for column in zip(*texts, strict=True))
            surface.draw(PathPatch(Path(points, codes), fc=ink, lw=0, snap=False, zorder=5))

    def panel(self, title: str) -> Panel:
        def draw(ax: Axes) -> None:
            ax.set(xlim=(0, self.width), ylim=(self.height, 0), aspect="equal")
            ax.set_axis_off()
            self.draw(surface_of(ax))

        return Panel(title, draw, self.keys, self.width, self.height, 0.1, 0.1, bottom=0.08)

    def figure(self, title: str, ax: Axes | None = None) -> Figure:
        return compose([self.panel(title)], ax=ax)


def notice(title: str, text: str, ax: Axes | None = None) -> Figure:
    """A figure that says why there is nothing to draw."""
    return notice_sheet(text).figure(title, ax)


def notice_sheet(text: str, room: tuple[float, float] = (5.5, 1.0)) -> Sheet:
    width = min(room[0], 5.5) - 0.3
    text = wrap(text, width, TITLE)
    sheet = Sheet(max(width_of(text, TITLE), width - 0.8) + 0.3, height_of(text, TITLE) + 0.4)
    sheet.boxes(0, 0, sheet.width, sheet.height, "#ECECEC")
    sheet.text(text, sheet.width / 2, sheet.height / 2, size=TITLE)
    return sheet

"""Colours, mostly from Paul Tol's colour-blind-safe schemes, and the legend keys they make."""

from dataclasses import dataclass
from typing import Any

from matplotlib.lines import Line2D
from matplotlib.patches import Patch

INK = "#222222"
GREY = "#888888"
PALE = "#E4E4E4"
WHITE = "#FFFFFF"
SKY = "#BBDDF2"
BLUE = "#4C9BD6"
NAVY = "#004488"
MINT = "#7FD1B9"
YELLOW = "#EEDD88"
ORANGE = "#F5A04C"
RED = "#CC3311"
MAGENTA = "#EE3377"
PURPLE = "#B48AC8"
# Indexed by the parity of a work-item's row and column, so that no two neighbours match.
ITEM_COLOURS = ("#8FBCE6", "#F3E6A6", "#F4B49C", "#CDEBDD")


@dataclass(frozen=True)
class Fill:
    """How cells of one meaning look. No colour leaves a hatch over whatever lies below."""

    label: str
    colour: str = "none"
    hatch: str = ""
    ink: str = INK

    def handle(self) -> Patch:
        return Patch(facecolor=self.colour, edgecolor=self.ink, hatch=self.hatch, linewidth=0.5)


@dataclass(frozen=True)
class Swatches:
    """Several colours that share one meaning."""

    label: str
    colours: tuple[str, ...]

    def handle(self) -> tuple[Patch, ...]:
        return tuple(Patch(facecolor=colour, linewidth=0) for colour in self.colours)


@dataclass(frozen=True)
class Stroke:
    """How a line or a marker of one meaning looks. With no label it stays out of the legend."""

    label: str
    colour: str = INK
    width: float = 1.0
    dashes: str = "-"
    marker: str = ""
    hollow: bool = False

    def handle(self) -> Line2D:
        look: dict[str, Any] = {"linewidth": self.width, "linestyle": self.dashes}
        line = Line2D(
            [], [], color=self.colour, marker=self.marker, solid_capstyle="projecting", **look
        )
        if self.hollow:
            line.set(markerfacecolor="none", markeredgewidth=1.6, markersize=9)
        return line


Key = Fill | Swatches | Stroke

TILE_BORDER = Stroke("tile border", "#555555", 0.7)
VIOLATION = Fill("access outside the tensor", MAGENTA, "xxxx")
LANDING = Stroke("an access outside lands here, and is counted", MAGENTA, 2.0)
PADDING = Fill("padding, really accessed", PALE, "....", "#555555")

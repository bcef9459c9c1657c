"""Somewhere to draw in data coordinates: an Axes, or a part of a bare figure."""

from collections.abc import Callable
from typing import NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D, Transform


class Surface(NamedTuple):
    add: Callable[[Artist], object]
    transform: Transform
    # How many points one data unit covers.
    across: float
    down: float

    def draw(self, artist: Artist) -> None:
        artist.set_transform(self.transform)
        artist.set_clip_on(False)
        self.add(artist)


def surface_of(ax: Axes) -> Surface:
    """For axes whose size and limits are final."""
    box, points = ax.get_position().transformed(ax.figure.transSubfigure), 72 / ax.figure.dpi
    across, down = box.width / abs(ax.viewLim.width), box.height / abs(ax.viewLim.height)
    # add_patch and add_line would walk each path to update the limits.
    return Surface(ax.add_artist, ax.transData, across * points, down * points)


def surface_at(figure: Figure, x: float, y: float, unit: float) -> Surface:
    """Its origin is (x, y) inches from the top left corner, and its y runs down.

    Making an Axes would cost as much as all that a small map draws in it.
    """
    place = Affine2D().scale(unit, -unit).translate(x, figure.get_figheight() - y)
    return Surface(figure.add_artist, place + figure.dpi_scale_trans, 72 * unit, 72 * unit)

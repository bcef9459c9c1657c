"""Artists that only pass their data to matplotlib's renderer.

A map has dozens, and making and drawing a Line2D, Patch, QuadMesh or Text for each takes longer
than all the rendering.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.artist import Artist, allow_rasterization
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.transforms import Bbox, IdentityTransform
from numpy.typing import ArrayLike, NDArray

from clfuse.plots.draw.style import INK, Fill, Stroke
from clfuse.plots.draw.text import FAMILY, SMALL

_DASHES = {"--": (3.7, 1.6), ":": (1.0, 1.65)}  # in line widths, as a Line2D has them
_rgba = lru_cache(maxsize=256)(to_rgba)


class _PathArtist(Artist):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path

    def get_window_extent(self, renderer: Any = None) -> Bbox:
        return Path(self.get_transform().transform(self.path.vertices)).get_extents()


class Lines(_PathArtist):
    """Separate straight lines. `segments` is (lines, 2 ends, 2)."""

    zorder = 2

    def __init__(self, segments: ArrayLike, stroke: Stroke) -> None:
        ends = np.asarray(segments)
        points = np.full((len(ends), 3, 2), np.nan)  # A NaN lifts the pen.
        points[:, :2] = ends
        super().__init__(Path(points.reshape(-1, 2)))
        self.stroke = stroke

    def draw(self, renderer: Any) -> None:
        stroke, gc = self.stroke, renderer.new_gc()
        gc.set_foreground(_rgba(stroke.colour), isRGBA=True)
        gc.set_linewidth(stroke.width)
        gc.set_snap(True)
        if stroke.dashes == "-":
            gc.set_capstyle("projecting")
        else:
            gc.set_dashes(0, [stroke.width * length for length in _DASHES[stroke.dashes]])
        renderer.draw_path(gc, self.path, self.get_transform().get_affine())
        gc.restore()


class Area(_PathArtist):
    """The inside of a path, with an `edge` so many points wide in the ink of its fill."""

    zorder = 1

    def __init__(self, path: Path, fill: Fill, edge: float = 0, snap: bool | None = None) -> None:
        super().__init__(path)
        self.fill, self.edge = fill, edge
        self.set_snap(snap)

    def draw(self, renderer: Any) -> None:
        fill, gc = self.fill, renderer.new_gc()
        gc.set_foreground(_rgba(fill.ink), isRGBA=True)
        gc.set_linewidth(self.edge)
        gc.set_joinstyle("miter")
        gc.set_snap(self.get_snap())
        if fill.hatch:
            gc.set_hatch(fill.hatch)
            gc.set_hatch_color(_rgba(fill.ink))
        face = None if fill.colour == "none" else _rgba(fill.colour)
        renderer.draw_path(gc, self.path, self.get_transform().get_affine(), face)
        gc.restore()


class Mesh(Artist):
    """Unit squares from the origin. An image would be resampled to every pixel, which is slower."""

    zorder = 1

    def __init__(self, colours: NDArray[Any]) -> None:
        super().__init__()
        self.colours = colours  # (rows, columns, RGBA)
        self.set_rasterized(True)

    @allow_rasterization  # type: ignore[untyped-decorator, unused-ignore]
    def draw(self, renderer: Any) -> None:
        rows, columns, _ = self.colours.shape
        corners = np.empty((rows + 1, columns + 1, 2))
        corners[..., 0], corners[..., 1] = np.arange(columns + 1), np.arange(rows + 1)[:, None]
        gc = renderer.new_gc()
        gc.set_linewidth(0)
        gc.set_snap(True)
        place, unmoved = self.get_transform().frozen(), (np.zeros((1, 2)), IdentityTransform())
        faces, no_edges = self.colours.reshape(-1, 4), np.empty((0, 4))
        renderer.draw_quad_mesh(gc, place, columns, rows, corners, *unmoved, faces, False, no_edges)
        gc.restore()


class Words(Artist):
    """One line of small text, whose baseline starts at (x, y), or else ends there."""

    zorder = 3
    _font = FontProperties(
        family=FAMILY,
        style="normal",
        variant="normal",
        weight="normal",
        stretch="normal",
        size=SMALL,
    )

    def __init__(self, text: str, x: float, y: float, ends_there: bool = False) -> None:
        super().__init__()
        self._text, self._at, self._ends_there = text, (x, y), ends_there

    def get_text(self) -> str:
        return self._text

    def _placed(self, renderer: Any) -> tuple[float, float, float, float, float]:
        """Where the baseline starts, and the text's width, height and descent."""
        x, y = self.get_transform().transform(self._at)
        width, *more = renderer.get_text_width_height_descent(self._text, self._font, False)
        return x - width * self._ends_there, y, width, *more

    def get_window_extent(self, renderer: Any = None) -> Bbox:
        canvas: Any = self.figure and self.figure.canvas
        x, y, width, height, descent = self._placed(renderer or canvas.get_renderer())
        return Bbox.from_bounds(x, y - descent, width, height)

    def draw(self, renderer: Any) -> None:
        x, y, *_ = self._placed(renderer)
        gc = renderer.new_gc()
        gc.set_foreground(_rgba(INK), isRGBA=True)
        y = renderer.get_canvas_width_height()[1] - y if renderer.flipy() else y
        renderer.draw_text(gc, x, y, self._text, self._font, 0)
        gc.restore()

"""A quick path from a figure to a small PNG, for pictures that follow a slider."""

import io
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.transforms import Affine2D
from PIL import Image

from clfuse.plots.draw.text import DIGIT_HEIGHT, FAMILY, outline

_Agg: Any = RendererAgg  # It has no type annotations.
_HEIGHT, _DESCENT = 0.97, 0.21  # Of a line of text, in ems.


class _Renderer(_Agg):  # type: ignore[misc]
    """Draws plain text from cached outlines: FreeType's hinting would double a map's time."""

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> Any:
        if not _is_plain(s, prop, ismath):
            return super().get_text_width_height_descent(s, prop, ismath)
        em = prop.get_size_in_points() * self.dpi / 72
        return outline(s)[1] * em, _HEIGHT * em, _DESCENT * em

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        if not _is_plain(s, prop, ismath):
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)
            return
        path, width = outline(s)
        place = Affine2D().translate(width / 2, DIGIT_HEIGHT / 2)
        place.scale(prop.get_size_in_points() * self.dpi / 72).rotate_deg(angle)
        place.translate(round(x), round(self.height - y))
        gc.set_linewidth(0)
        gc.set_snap(False)
        self.draw_path(gc, path, place, gc.get_rgb())


def _is_plain(text: str, prop: FontProperties, ismath: Any) -> bool:
    font = (prop.get_family(), prop.get_weight(), prop.get_style())
    return bool(text) and not ismath and font == ([FAMILY], "normal", "normal")


def quick_png(figure: Figure) -> bytes:
    """Unlike savefig, this heeds no setting that could crop the picture and move its cells."""
    renderer = _Renderer(*map(round, figure.bbox.size), figure.dpi)
    figure.draw(renderer)
    image = Image.fromarray(np.asarray(renderer.buffer_rgba())).convert("RGB")
    # 256 colours take a quarter of the bytes, and less time to encode.
    image = image.quantize(method=Image.Quantize.FASTOCTREE)
    palette = np.reshape(image.getpalette() or [], (-1, 3))
    palette[palette.min(axis=1) >= 250] = 255  # Averaging leaves the background a little grey.
    image.putpalette(palette.ravel().tolist())
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()

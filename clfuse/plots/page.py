"""A result as a notebook shows it: its text, and then its pictures."""

import base64
import html
from collections.abc import Iterable

from matplotlib.figure import Figure

from clfuse.plots.draw.figure import to_png


def html_page(text: str, figures: Iterable[Figure] = ()) -> str:
    images = (base64.b64encode(to_png(figure)).decode() for figure in figures)
    style = "white-space: pre-wrap; font-family: monospace"
    return f'<pre style="{style}">{html.escape(text)}</pre>' + "".join(
        f'<img alt="A picture of the result above" src="data:image/png;base64,{image}">'
        for image in images
    )

"""Figures: panels laid out in rows, in inches, above one legend."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.legend_handler import HandlerTuple
from matplotlib.transforms import ScaledTranslation

from clfuse.core.errors import OptionError
from clfuse.plots.draw.png import quick_png
from clfuse.plots.draw.style import INK, WHITE, Key
from clfuse.plots.draw.text import FAMILY, PLAIN, SMALL, TITLE, height_of, shorten, width_of, wrap

PAGE_WIDTH = 10.6
_MIN_WIDTH = 4.6
_PAD = 0.1
_HEADING = 10.5
_KEY_WIDTH = 0.47  # A legend entry without its text.
_KEY_HEIGHT = 0.185


class Plot(Figure):
    """A figure that shows itself in Jupyter without pyplot."""

    def __init__(self, width: float, height: float, title: str) -> None:
        size = (round(width, 2), round(height, 2))
        super().__init__(size, dpi=100, facecolor=WHITE, frameon=True)
        self.set_layout_engine("none")
        self.set_label(title)
        FigureCanvasAgg(self)

    def __repr__(self) -> str:
        # No title or size: they can hold measurements, and nbval compares reprs.
        return "<clfuse figure>"

    def _repr_png_(self) -> bytes:
        return to_png(self)


def to_png(figure: Figure) -> bytes:
    """Return the whole figure as an opaque PNG, at its own dpi."""
    if isinstance(figure, Plot):
        return quick_png(figure)
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi="figure", facecolor=WHITE, transparent=False)
    return file.getvalue()


@dataclass(frozen=True)
class Panel:
    """One axes to be: its size and the margins that its labels need, in inches."""

    title: str
    draw: Callable[[Axes], None]
    keys: Sequence[Key]
    width: float
    height: float
    left: float = 0.55
    right: float = 0.15
    top: float = 0.0
    bottom: float = 0.42

    @property
    def outer_width(self) -> float:
        return max(self.left + self.width + self.right, min(width_of(self.title, TITLE), 2.2) + 0.2)


def compose(
    panels: Sequence[Panel], title: str = "", *, ax: Axes | None = None, per_row: int = 6
) -> Figure:
    """Draw the panels in a new figure, or the only one in the user's `ax`."""
    keys = list(dict.fromkeys(key for panel in panels for key in panel.keys if key.label))
    if ax is not None:
        return _draw_into(ax, panels[0], keys)
    rows = _rows(panels, per_row)
    width = max([_MIN_WIDTH, *(sum(panel.outer_width for panel in row) for row in rows)])
    if len(panels) == 1:
        width = max(width, min(width_of(panels[0].title, TITLE) + 3 * _PAD, 6.4))
    title = wrap(title, width - 2 * _PAD, _HEADING)
    places, bottom = _places(rows, width, _PAD + height_of(title, _HEADING) + 0.05 * bool(title))
    legend, legend_height = _legend(keys, width - _PAD)
    height = bottom + legend_height + _PAD
    figure = Plot(width, height, title or "".join(panel.title for panel in panels[:1]))
    if title:
        figure.suptitle(title, y=1 - _PAD / height, fontsize=_HEADING, **PLAIN)
    for panel, x, y in places:
        box = (x / width, 1 - (y + panel.height) / height, panel.width / width)
        _draw(figure.add_axes((*box, panel.height / height)), panel)
    if keys:
        _plain(figure.legend(bbox_to_anchor=(0.5, 1 - bottom / height), **legend).get_texts())
    return figure


def name_axes(ax: Axes, columns: str, rows: str) -> None:
    ax.set_xlabel(columns, fontsize=SMALL, labelpad=2, **PLAIN)
    ax.set_ylabel(rows, fontsize=SMALL, labelpad=2, **PLAIN)


def _rows(panels: Sequence[Panel], per_row: int) -> list[list[Panel]]:
    rows: list[list[Panel]] = []
    for index, panel in enumerate(panels):
        if index % per_row == 0 or sum(p.outer_width for p in [*rows[-1], panel]) > PAGE_WIDTH:
            rows.append([])
        rows[-1].append(panel)
    return rows


def _places(
    rows: list[list[Panel]], width: float, y: float
) -> tuple[list[tuple[Panel, float, float]], float]:
    """Each panel, its title wrapped, with its top left corner; and where the last row ends."""
    places = []
    for row in rows:
        spare = (width - sum(panel.outer_width for panel in row)) / len(row)
        x, placed = 0.0, []
        for panel in row:
            room = panel.outer_width + spare
            centred = min((room - panel.width) / 2, room - panel.width - panel.right)
            left = max(panel.left, centred)
            reach = min(left + panel.width / 2, room - left - panel.width / 2)
            title = wrap(panel.title, 2 * reach - _PAD, TITLE)
            placed.append((replace(panel, title=title), x + left))
            x += room
        y += max(height_of(panel.title, TITLE) + panel.top for panel, _ in placed) + 0.08
        places += [(panel, left, y) for panel, left in placed]
        y += max(max(panel.height, 0.25) + panel.bottom for panel in row) + 0.04
    return places, y


def _draw(ax: Axes, panel: Panel) -> None:
    ax.set_facecolor(WHITE)
    ax.grid(False)
    ax.tick_params(labelsize=SMALL, labelfontfamily=FAMILY, colors=INK, length=2.5, pad=2)
    ax.spines[:].set_color(INK)
    # A given y spares matplotlib a search for a free place, which measures every tick.
    ax.set_title(panel.title, fontsize=TITLE, y=1, pad=6 + 72 * panel.top, **PLAIN)
    panel.draw(ax)


def _draw_into(ax: Axes, panel: Panel, keys: Sequence[Key]) -> Figure:
    if not isinstance(ax, Axes):
        raise OptionError(f"ax is {ax!r}, but must be one matplotlib Axes, or None.")
    parent = ax.figure
    width, height = ax.bbox.width / parent.dpi, ax.bbox.height / parent.dpi
    panel = replace(panel, title=wrap(panel.title, max(width, 1.5), TITLE))
    legend, legend_height = _legend(keys, max(width, 1.5))
    # Take the room for legend and title from the axes, as a colour bar does.
    below = min((legend_height + panel.bottom - 0.2) / height, 0.45)
    above = min(max(height_of(panel.title, TITLE) + panel.top - 0.2, 0) / height, 0.25)
    beside = min(max(panel.right - 0.4, 0) / width, 0.3)
    x, y, across, down = ax.get_position().bounds
    in_layout = ax.get_in_layout()
    ax.set_position((x, y + below * down, across * (1 - beside), down * (1 - below - above)))
    ax.set_in_layout(in_layout)
    _draw(ax, panel)
    anchor = ax.transAxes + ScaledTranslation(0, -panel.bottom, parent.dpi_scale_trans)
    if keys:
        _plain(ax.legend(bbox_to_anchor=(0.5, 0), bbox_transform=anchor, **legend).get_texts())
    while not isinstance(parent, Figure):
        parent = parent.figure
    return parent


def _legend(keys: Sequence[Key], width: float) -> tuple[dict[str, Any], float]:
    """The arguments of the flattest legend that fits `width`, and its height."""
    labels = [shorten(key.label, width - _KEY_WIDTH + 0.15) for key in keys]
    widths = [width_of(label) + _KEY_WIDTH for label in labels]
    columns = rows = 1
    for columns in range(len(keys), 0, -1):
        # matplotlib fills column by column, and makes the first `extra` ones longer.
        short, extra = divmod(len(keys), columns)
        starts = [i * short + min(i, extra) for i in range(columns + 1)]
        rows = short + bool(extra)
        if sum(max(widths[starts[i] : starts[i + 1]]) for i in range(columns)) <= width:
            break
    arguments = {
        "handles": [key.handle() for key in keys],
        # A leading underscore would hide the entry.
        "labels": [f" {label}" if label.startswith("_") else label for label in labels],
        "handler_map": {tuple: HandlerTuple(ndivide=None, pad=0)},
        "ncols": columns,
        "loc": "upper center",
        "frameon": False,
        "fontsize": SMALL,
        "borderpad": 0,
        "borderaxespad": 0,
        "handlelength": 2.2,
        "handleheight": 1.1,
        "handletextpad": 0.5,
        "labelspacing": 0.45,
        "columnspacing": 1.4,
    }
    return arguments, rows * _KEY_HEIGHT


def _plain(texts: Sequence[Any]) -> None:
    for text in texts:
        text.set(**PLAIN)

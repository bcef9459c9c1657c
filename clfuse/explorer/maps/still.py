"""A still picture of the explorer, for where no widget can be shown."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from clfuse.explorer.maps.picture import Picture, current_picture, measurement, picture_of
from clfuse.explorer.state.caption import caption
from clfuse.explorer.state.model import Model
from clfuse.explorer.state.scene import Scene
from clfuse.plots.draw import style
from clfuse.plots.draw.board import board_map
from clfuse.plots.draw.surface import surface_at
from clfuse.plots.draw.text import PLAIN, SMALL, TITLE, shorten, wrap

WAIT_SECONDS = 30

# In inches.
_WIDTH, _HEIGHT, _MAP, _LINE = 11.0, 4.7, 5.0, 0.15
PIXELS = round(100 * _WIDTH)  # explorer.css knows the picture by this width.
_LINES, _COLUMNS = 23, 96
_TAKEN = "#FBDDD3"


def still(model: Model) -> Figure:
    """It is never drawn again, so it waits for its map to be measured, or says that it was not."""
    with model.changing():
        if measurement(model):
            current_picture(model)  # This starts all that it needs.
        is_waiting = measurement(model) and not all(each.is_done for each in model.tasks.values())
    if is_waiting:
        model.worker.wait(WAIT_SECONDS)
    with model.changing():
        scene, task = model.scene, measurement(model)
        is_late = task and not task.is_done
        return _figure(scene, picture_of(scene) if is_late else current_picture(model))


def _figure(scene: Scene, picture: Picture) -> Figure:
    figure = board_map(picture.board, _MAP, _HEIGHT, beside=_WIDTH - _MAP)[0]
    surface, left, room = surface_at(figure, 0, 0, 1), _MAP + 0.1, _WIDTH - _MAP - 0.2

    def write(y: float, text: str, size: float, **more: Any) -> None:
        figure.text(left / _WIDTH, 1 - y / _HEIGHT, text, size=size, **(PLAIN | more))

    write(0.2, shorten(" → ".join(scene.chips) or scene.launch.name, room, TITLE), TITLE)
    lines, taken = scene.launch.source.splitlines(), scene.path.ending if scene.path else []
    first = max(min(min(taken, default=len(lines)) - 3, len(lines) - _LINES), 0)
    for place, line in enumerate(lines[first : first + _LINES]):
        number, y = first + place + 1, 0.48 + place * _LINE
        if number in taken:
            surface.draw(Rectangle((left, y - 0.11), room, _LINE, fc=_TAKEN))
        code = line.lstrip()
        text = f"{number:3} {' ' * ((len(line) - len(code)) // 2)}{code}"
        text = text if len(text) <= _COLUMNS else text[: _COLUMNS - 1] + "…"
        write(y, text, 7, family="DejaVu Sans Mono")
    write(_HEIGHT - 0.78, wrap(caption(scene, picture.focus.footprint), room), SMALL, va="top")
    write(_HEIGHT - 0.1, "A still picture. Run the cell to explore.", SMALL, color=style.GREY)
    return figure

"""The left half: the choice of map, the picture, and the selected work-item."""

import html
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from clfuse.explorer.maps.picking import clicked, following, zoom_target
from clfuse.explorer.maps.picture import Picture, current_picture, measurement
from clfuse.explorer.maps.table import MAPS
from clfuse.explorer.maps.windows import Zoom
from clfuse.explorer.panels import parts
from clfuse.explorer.panels.parts import control, set_number, show_if
from clfuse.explorer.panels.pointer import Pointer, hover_table
from clfuse.explorer.panels.stepper import StepView
from clfuse.explorer.state import measures
from clfuse.explorer.state.caption import caption
from clfuse.explorer.state.details import race_details, step_details
from clfuse.explorer.state.focus import known_trace
from clfuse.explorer.state.model import Model
from clfuse.explorer.state.stepping import position
from clfuse.plots import to_png
from clfuse.plots.draw.board import board_map

_USUAL_ROOM = (560, 400, 1)
_EXPORTED_ROOM = (7.2, 5.4)
_BUTTONS = 0.8  # the inches that those of the zoom take
_PLAY_MILLISECONDS = 500


def current_figure(model: Model) -> Figure:
    return board_map(current_picture(model, _EXPORTED_ROOM).board, *_EXPORTED_ROOM)[0]


class PictureView:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._drawn: tuple[Any, ...] = ()
        self._picture: Picture | None = None
        self._stepper = StepView(model)
        self.choice = control(
            model,
            "ToggleButtons",
            "tabs views",
            lambda view: model.look(view=view, mode=None),
            options=[(kind.label, name) for name, kind in MAPS.items()],
            tooltips=[
                f"{kind.title} ({'measured on the device' if kind.is_measured else 'predicted'})"
                for kind in MAPS.values()
            ],
        )
        self._pointer = parts.styled(Pointer(), "picture")
        self._pointer.observe(self._on_pointer, ["item", "room", "step", "zoom"])
        self._pointer.on_msg(lambda _, place, __: model.act(lambda: self._click(*place)))
        self._item = [
            control(
                model,
                "BoundedIntText",
                f"number item-{name}",
                partial(self._set_number, axis),
                f"The work-item's {name}, which is get_global_id({1 - axis})",
                description=label,
            )
            for axis, (name, label) in enumerate([("row", "work-item"), ("column", ",")])
        ]
        self._play = control(
            model,
            "Play",
            "play",
            lambda n: self._select(*divmod(n, model.scene.items[1])),
            interval=_PLAY_MILLISECONDS,
            show_repeat=False,
        )
        self._batch = control(
            model,
            "BoundedIntText",
            "number batch",
            lambda n: model.look(batch=n),
            description="batch",
        )
        self._kernel = control(
            model, "Dropdown", "kernel", self._set_kernel, description="kernel", options=[("", 0)]
        )
        self.caption = parts.text("caption")
        extras = (self._stepper.choice, self._batch, self._kernel)
        selection = parts.box("group", *self._item, self._play, *extras)
        self.widget = parts.box("left", self._pointer, selection, self._stepper.widget)

    def _on_pointer(self, change: Any) -> None:
        new = change["new"]
        actions = {
            "room": lambda: None,
            "item": lambda: self._select(max(int(new[0]), 0), max(int(new[1]), 0)),
            "step": lambda: self._stepper.go_to(new),
            "zoom": lambda: self._model.look(zoom=Zoom(*new) if new else None),
        }
        self._model.act(actions[change["name"]])

    def _click(self, name: str, row: int, column: int) -> None:
        model = self._model
        for sheet in self._picture.sheets if self._picture else ():
            if sheet.plane.name == name:
                model.look(**clicked(model.scene, known_trace(model), sheet.plane, row, column))

    def _select(self, row: int, col: int) -> None:
        scene = self._model.scene
        zoom = following(scene, self._picture, (row, col)) if self._picture else None
        self._model.look(work_item=(row, col), operator=None, cell=None, zoom=zoom)

    def _set_number(self, axis: int, value: int) -> None:
        row, col = self._model.scene.state.work_item
        self._select(*((row, value) if axis else (value, col)))

    def _set_kernel(self, kernel: int) -> None:
        self._model.look(kernel=kernel, operator=None)

    def show(self) -> None:
        model, scene = self._model, self._model.scene
        state, (rows, columns) = scene.state, scene.items
        self.choice.value = None if state.mode else state.view
        parts.set_style(self.choice, "untiled", not scene.launch.is_tiled)
        for number, value, size in zip(self._item, state.work_item, scene.items, strict=True):
            set_number(number, value, size - 1)
        set_number(
            self._play, state.work_item[0] * columns + state.work_item[1], rows * columns - 1
        )
        set_number(self._batch, state.batch, scene.batches - 1)
        show_if(self._batch, scene.batches > 1)
        names = scene.kernel_choices
        parts.set_choices(self._kernel, names, scene.kernel)
        show_if(self._kernel, len(names) > 1)
        self._stepper.show()
        task = measurement(model)
        drawn = (
            scene,
            task,
            [each for each in model.tasks.values() if each.is_done],
            self._pointer.room,
        )
        if drawn != self._drawn:
            self._draw()
            self._drawn = drawn
        is_run = task is model.tasks.get(measures.RUN)  # That has a panel of its own.
        failure = task.failure if task and not is_run else ""
        self.caption.value = parts.paragraph(failure, "bad") or html.escape(self._sentence())

    def _sentence(self) -> str:
        """The source and its details may be out of sight, as on the full screen."""
        if details := step_details(self._model) or race_details(self._model):
            return details.sentence
        return caption(self._model.scene, self._picture.focus.footprint if self._picture else None)

    def _draw(self) -> None:
        scene, pointer = self._model.scene, self._pointer
        width, height, ratio = pointer.room or _USUAL_ROOM
        width, height = min(max(width, 280), 1600), min(max(height, 230), 1200)
        # In a large box the text grows too, for the back of a lecture hall.
        scale = min(max(min(width / 620, height / 480), 1), 1.5)
        dpi, room = (
            round(100 * scale * min(max(ratio, 1), 2)),
            (width / 100 / scale, height / 100 / scale),
        )
        self._picture = picture = current_picture(self._model, room)
        figure, spots = board_map(
            picture.board, *room, dpi, 0, _BUTTONS / scale * bool(picture.sheets)
        )
        pairs = zip(picture.sheets, spots, strict=True)
        maps = [hover_table(sheet, spot, dpi) for sheet, spot in pairs]
        png, at = to_png(figure), position(self._model)
        is_zoomed = scene.state.zoom and [each["name"] for each in maps] == [
            scene.state.zoom.tensor
        ]
        with pointer.hold_sync():
            pointer.png, pointer.maps, pointer.alt = png, maps, picture.board.title
            pointer.item, pointer.items = list(scene.state.work_item), list(scene.items)
            pointer.step, pointer.steps = (at.number, at.count) if at else (scene.state.step, 0)
            pointer.zoom = list(scene.state.zoom) if is_zoomed else []
            pointer.target = list(zoom_target(scene, picture)) if maps else []

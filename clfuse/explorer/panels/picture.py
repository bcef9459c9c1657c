"""The left half: the choice of map, the picture, and the selected work-item."""

import html
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from clfuse.analysis.trace.run import Trace
from clfuse.explorer.maps.canvas import footprint_of
from clfuse.explorer.maps.picture import current_picture, measurement
from clfuse.explorer.maps.table import MAPS
from clfuse.explorer.panels import parts
from clfuse.explorer.panels.parts import control, set_number, show_if
from clfuse.explorer.panels.pointer import Pointer, hover_table
from clfuse.explorer.state import measures
from clfuse.explorer.state.caption import caption
from clfuse.explorer.state.model import Model
from clfuse.plots import to_png
from clfuse.plots.draw.board import board_map

_USUAL_ROOM = (560, 400, 1)
_STEP_MILLISECONDS = 500


def current_figure(model: Model) -> Figure:
    return board_map(current_picture(model).board, 7.2, 5.4)[0]


class PictureView:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._drawn: tuple[Any, ...] = ()
        self.choice = control(
            model,
            "ToggleButtons",
            "tabs views",
            lambda view: model.look(view=view),
            options=[(kind.label, name) for name, kind in MAPS.items()],
            tooltips=[
                f"{kind.title} ({'measured on the device' if kind.is_measured else 'predicted'})"
                for kind in MAPS.values()
            ],
        )
        self._pointer = parts.styled(Pointer(), "picture")
        self._pointer.observe(self._on_pointer, ["item", "room"])
        self._item = [
            control(
                model,
                "BoundedIntText",
                f"number item-{name}",
                partial(self._select, axis),
                f"The work-item's {name}, which is get_global_id({1 - axis})",
                description=label,
            )
            for axis, (name, label) in enumerate([("row", "work-item"), ("column", ",")])
        ]
        self._play = control(
            model,
            "Play",
            "play",
            lambda n: model.look(work_item=divmod(n, model.scene.items[1]), operator=None),
            interval=_STEP_MILLISECONDS,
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
        self._hint = parts.text("hint", "Click a cell, then ←↑↓→")
        extras = (self._batch, self._kernel, self._hint)
        selection = parts.box("group", *self._item, self._play, *extras)
        self.widget = parts.box("left", self._pointer, selection)

    def _on_pointer(self, change: Any) -> None:
        if change["name"] == "room":
            self._model.act(lambda: None)
        else:
            row, col = (max(int(n), 0) for n in change["new"])
            self._model.act(lambda: self._model.look(work_item=(row, col), operator=None))

    def _select(self, axis: int, value: int) -> None:
        row, col = self._model.scene.state.work_item
        self._model.look(work_item=(row, value) if axis else (value, col), operator=None)

    def _set_kernel(self, kernel: int) -> None:
        self._model.look(kernel=kernel, operator=None)

    def show(self) -> None:
        scene = self._model.scene
        state, (rows, columns) = scene.state, scene.items
        self.choice.value = state.view
        task = measurement(self._model)
        is_run = task is self._model.tasks.get(measures.RUN)  # That has a panel of its own.
        failure = task.failure if task and not is_run else ""
        trace = task.result if task and isinstance(task.result, Trace) else None
        about = caption(scene, footprint_of(scene, trace))
        self.caption.value = parts.paragraph(failure, "bad") or html.escape(about)
        for number, value, size in zip(self._item, state.work_item, scene.items, strict=True):
            set_number(number, value, size - 1)
        set_number(
            self._play, state.work_item[0] * columns + state.work_item[1], rows * columns - 1
        )
        set_number(self._batch, state.batch, scene.batches - 1)
        show_if(self._batch, scene.batches > 1)
        names = [(launch.name, n) for n, launch in enumerate(scene.plan.kernels)]
        parts.set_choices(self._kernel, names, scene.kernel)
        show_if(self._kernel, len(names) > 1)
        show_if(self._hint, len(names) == 1 and scene.tiling.batches == 1)
        drawn = (scene, task, task and task.is_done, self._pointer.room)
        if drawn != self._drawn:
            self._draw()
            self._drawn = drawn

    def _draw(self) -> None:
        scene, pointer = self._model.scene, self._pointer
        width, height, ratio = pointer.room or _USUAL_ROOM
        width, height = min(max(width, 380), 1600), min(max(height, 300), 1200)
        # In a large box the text grows too, for the back of a lecture hall.
        zoom = min(max(min(width / 620, height / 480), 1), 1.5)
        dpi = round(100 * zoom * min(max(ratio, 1), 2))
        picture = current_picture(self._model)
        figure, spots = board_map(picture.board, width / 100 / zoom, height / 100 / zoom, dpi)
        pairs = zip(picture.sheets, spots, strict=True)
        maps = [hover_table(scene, sheet, spot, dpi) for sheet, spot in pairs]
        png = to_png(figure)
        with pointer.hold_sync():
            pointer.png, pointer.maps, pointer.alt = png, maps, picture.board.title
            pointer.item, pointer.items = list(scene.state.work_item), list(scene.items)

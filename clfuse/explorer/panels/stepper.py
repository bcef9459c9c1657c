"""The controls that step through a work-item or a work-group."""

from clfuse.explorer.panels import parts
from clfuse.explorer.panels.parts import button, control, set_number, show_if
from clfuse.explorer.state.model import Model
from clfuse.explorer.state.stepping import position

_MODES = [("step…", ""), ("step item", "item"), ("step group", "group")]


class StepView:
    """`choice` turns stepping on, and `widget` then appears."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.choice = control(
            model,
            "Dropdown",
            "mode",
            lambda mode: model.look(mode=mode or None, step=0, line=None, operator=None),
            "Go through the work-item's statements, or from barrier to barrier of its group",
            options=_MODES,
        )
        self._slider = control(model, "IntSlider", "step", self.go_to, readout=False, max=0)
        back = button(model, "◀", "step-back", lambda: self._move(-1), "Back (Page Up, or comma)")
        on = button(model, "▶", "step-on", lambda: self._move(1), "On (Page Down, or full stop)")
        self.widget = parts.box("stepper", back, self._slider, on)

    def go_to(self, step: int) -> None:
        if at := position(self._model):
            self._model.look(step=min(max(step, 0), at.count - 1), line=None)

    def _move(self, by: int) -> None:
        if at := position(self._model):
            self.go_to(at.number + by)

    def show(self) -> None:
        mode, at = self._model.scene.state.mode, position(self._model)
        self.choice.value = mode or ""
        show_if(self.widget, mode)
        if at or not mode:  # While another work-item is measured, the slider waits where it is.
            set_number(self._slider, at.number if at else 0, at.count - 1 if at else 0)

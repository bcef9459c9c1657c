"""The controls for a kernel from `cf.opencl`: its launch sizes, defines and scalar arguments."""

from collections.abc import Callable
from functools import partial

import numpy as np

from clfuse.core.errors import OptionError
from clfuse.explorer.panels import parts
from clfuse.explorer.panels.parts import Widget, control, show_if
from clfuse.explorer.state.launching import LaunchChoices
from clfuse.explorer.state.model import Model

_SIZES = {"global_size": "Work-items", "local_size": "Work-items in a group"}


class LaunchView:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._sizes: dict[str, list[Widget]] = {}
        self._scalars: dict[str, Widget] = {}
        self._defines: dict[str, Widget] = {}
        self._define_box = parts.box("group")
        plan = model.scene.plan
        if plan.is_launched:
            self._sizes = {name: [self._size(name, axis) for axis in range(3)] for name in _SIZES}
            kinds = {name: scalar.dtype.kind for name, scalar in plan.scalars.items()}
            # Vectors and structs are set from code.
            self._scalars = {n: self._scalar(n, kind) for n, kind in kinds.items() if kind in "iuf"}
        groups = (*self._sizes.values(), self._scalars.values())
        boxes = (parts.box("group", *group) for group in groups)
        self.widget = parts.box("group launch", *boxes, self._define_box)
        show_if(self.widget, plan.is_launched)

    def _size(self, name: str, axis: int) -> Widget:
        def action(value: int) -> None:
            sizes = list(self._shown_sizes()[name])
            sizes[axis] = value
            self._model.want_launch(**{name: tuple(sizes)})

        tip, label = f"{_SIZES[name]}, along dimension {axis}", "×" if axis else name
        style = f"number wide {name}-{axis}"
        return control(self._model, "IntText", style, action, tip, description=label)

    def _scalar(self, name: str, kind: str) -> Widget:
        """A text box, since the browser's numbers hold neither 64-bit integers nor NaN."""

        def action(text: str) -> None:
            try:
                value = float(text) if kind == "f" else int(text)
            except ValueError:
                what = "a number" if kind == "f" else "a whole number"
                raise OptionError(f"{name} is {text!r}, but must be {what}.") from None
            self._model.want_launch(scalars={name: value})

        return self._text(f"scalar-{name}", name, action, "An argument of the kernel")

    def _text(self, style: str, label: str, action: Callable[[str], None], tip: str) -> Widget:
        traits = {"description": label, "continuous_update": False}
        return control(self._model, "Text", f"value {style}", action, tip, **traits)

    def _set_define(self, name: str, text: str) -> None:
        self._model.want_launch(defines={**self._choices.defines, name: text})

    @property
    def _choices(self) -> LaunchChoices:
        return self._model.state.launch_choices

    def _shown_sizes(self) -> dict[str, tuple[int, ...]]:
        choices = self._choices
        local = self._model.scene.launch.local_size if choices.local_size is None else None
        sizes = choices.global_size, local or choices.local_size
        return {n: tuple(np.ravel(each).tolist()) for n, each in zip(_SIZES, sizes, strict=True)}

    def show(self) -> None:
        if not self._sizes:
            return
        choices, sizes = self._choices, self._shown_sizes()
        for name, numbers in self._sizes.items():
            for axis, number in enumerate(numbers):
                show_if(number, axis < len(sizes[name]))
            for number, size in zip(numbers, sizes[name], strict=False):
                number.value = size
        for name, box in self._scalars.items():
            box.value = str(choices.scalars[name])
        for name in choices.defines:
            if name not in self._defines:
                style, action = f"define-{name.partition('(')[0]}", partial(self._set_define, name)
                self._defines[name] = self._text(style, f"-D {name}", action, "A macro")
        self._define_box.children = tuple(self._defines.values())
        for name, box in self._defines.items():
            show_if(box, name in choices.defines)
            box.value = str(choices.defines.get(name, ""))

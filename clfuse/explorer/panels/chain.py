"""The row of operators: add, remove and reorder them, and pick one to see its lines."""

from dataclasses import replace
from functools import partial

from clfuse.explorer.panels import parts
from clfuse.explorer.panels.parts import Widget, button, control, show_if
from clfuse.explorer.state.model import Model
from clfuse.explorer.state.recipe import KINDS, RecipeStep
from clfuse.explorer.state.scene import Scene


class ChainView:
    def __init__(self, model: Model) -> None:
        self._model = model
        # Chips are reused, and never dropped: a widget lives until it is closed.
        self._chips: list[Widget] = []
        self._row = parts.box("chips")
        choices = [("add operator…", ""), *((name, name) for name in KINDS)]
        self._add = control(model, "Dropdown", "add", self._insert, options=choices)
        self._number = control(model, "FloatText", "number parameter", self._set_number, step=0.1)
        self._earlier = button(model, "◀", "earlier", partial(self._move, -1), "Apply it earlier")
        self._later = button(model, "▶", "later", partial(self._move, 1), "Apply it later")
        remove = button(model, "✕", "remove", self._remove, "Remove it")
        self._tools = parts.box("tools", self._earlier, self._later, remove, self._number)
        self.widget = parts.box("chain", self._row, self._add, self._tools)

    def show(self) -> None:
        state = self._model.state
        recipe, chosen = state.recipe, state.operator
        labels = recipe.chips if recipe else self._model.scene.chips
        while len(self._chips) < len(labels):
            pick = partial(self._pick, len(self._chips))
            self._chips.append(button(self._model, "", "chip", pick, "Highlight its lines"))
        self._row.children = tuple(self._chips)
        for place, chip in enumerate(self._chips):
            show_if(chip, place < len(labels))
            parts.set_style(chip, "chosen", place == chosen)
            if place < len(labels):
                chip.description = labels[place]
        self._add.value = ""
        show_if(self._add, recipe)
        show_if(self._tools, recipe and chosen)
        if recipe and chosen:
            step = recipe.steps[chosen - 1]
            self._earlier.disabled, self._later.disabled = chosen == 1, chosen == len(recipe.steps)
            self._number.description, self._number.value = KINDS[step.name].parameter, step.value
            show_if(self._number, KINDS[step.name].parameter)

    def _pick(self, chip: int) -> None:
        model = self._model
        model.page = "source"
        chosen = None if chip == model.state.operator else chip
        model.look(operator=chosen)
        if chosen is not None and model.is_valid:
            model.look(kernel=_kernel_of(model.scene, chosen))

    def _steps(self) -> tuple[list[RecipeStep], int]:
        """The steps, and the place among them of the chosen one."""
        state = self._model.state
        assert state.recipe
        return list(state.recipe.steps), (state.operator or 0) - 1

    def _change(self, steps: list[RecipeStep], chosen: int | None) -> None:
        recipe = self._model.state.recipe
        assert recipe
        subject = recipe.with_steps(steps)
        self._model.want(subject=subject, operator=None if chosen is None else chosen + 1)

    def _insert(self, name: str) -> None:
        if name:
            steps, _ = self._steps()
            self._change([*steps, RecipeStep.of(name)], len(steps))

    def _move(self, by: int) -> None:
        steps, place = self._steps()
        if place >= 0 and 0 <= place + by < len(steps):
            steps.insert(place + by, steps.pop(place))
            self._change(steps, place + by)

    def _remove(self) -> None:
        steps, place = self._steps()
        if place >= 0:
            self._change(steps[:place] + steps[place + 1 :], None)

    def _set_number(self, value: float) -> None:
        steps, place = self._steps()
        if place >= 0:
            steps[place] = replace(steps[place], value=_as_typed(value))
            self._change(steps, place)


def _as_typed(value: float) -> float:
    """Without the noise that steps of 0.1 leave in the last digits, at any magnitude."""
    return float(f"{value:.15g}")


def _kernel_of(scene: Scene, chip: int) -> int | None:
    """The shown kernel, unless only another has lines of this operator."""
    others = (n for n, launch in enumerate(scene.plan.kernels) if scene.lines_of(chip, launch))
    own = scene.state.kernel
    return own if scene.lines_of(chip, scene.launch) else next(others, own)

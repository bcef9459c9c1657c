"""`cf.explore`, and the object that it returns."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from IPython.display import display

from clfuse import binding
from clfuse.core.errors import DTypeError, OptionError, one_of, whole_number, whole_pair
from clfuse.core.layout import Spec
from clfuse.core.options import Options
from clfuse.explorer.maps.still import PIXELS, still
from clfuse.explorer.maps.table import MAPS
from clfuse.explorer.panels import parts
from clfuse.explorer.panels.screen import Screen
from clfuse.explorer.state.choices import ACCESSES_VIEW, Given, State, edits_of
from clfuse.explorer.state.launching import LAUNCH_NAMES
from clfuse.explorer.state.model import Model
from clfuse.explorer.state.presets import DEFAULT, PRESETS
from clfuse.explorer.state.scene import Scene, next_scene, program_of
from clfuse.jitting import Jitted
from clfuse.jitting.program import JitProgram, with_examples
from clfuse.making import fuse
from clfuse.plots import to_png
from clfuse.program import Program, arguments_for, plan_of, with_plan

_SELECTION = ("kernel", "view", "batch", "work_item")  # Each may limit those after it.
_OPTIONS = tuple(Options())
# Saved with the notebook, since no script of ours runs once the widget is gone. It hides
# ipywidgets' "model not found", which is the only output that has this class itself.
_NO_ERROR_OVER_STILL = (
    "<style>.jp-OutputArea-child:has(> .jupyter-widgets)"
    f':has(+ .jp-OutputArea-child img[width="{PIXELS}"]) {{ display: none; }}</style>'
)


class Explorer:
    """Every option of `cf.fuse` is an attribute, and so are view, kernel, batch and work_item.

    For a kernel from `cf.opencl`, so are global_size, local_size, defines and scalars.
    Setting one moves the controls. A value that is refused raises, and changes nothing.
    """

    _model: Model
    _screen: Screen

    def __init__(self, model: Model) -> None:
        vars(self).update(_model=model, _screen=Screen(model))

    @property
    def program(self) -> Program:
        """The program that is on screen, with the edits that have been run."""
        return self._model.scene.program

    @property
    def widget(self) -> Any:
        """The ipywidgets box, to place among other widgets."""
        return self._screen.widget

    def set_options(self, *, kernel: int | None = None, **options: Any) -> None:
        """Set several attributes in one step, or the options of one `kernel` alone."""
        model = self._model
        with model.changing():
            scene = model.scene
            if kernel is not None:
                model.enter(
                    scene.state.with_options_of(
                        scene.unedited.program.replace(kernel=kernel, **options)
                    )
                )
            else:
                model.enter(_with_settings(scene.state, options))

    def close(self) -> None:
        """Take the explorer off the screen, and free its widgets."""
        self._model.close()
        for widget in list(parts.family(self.widget)):
            widget.close()

    def __getattr__(self, name: str) -> Any:
        if name in _OPTIONS:
            return self.program.options[name]
        if name in _SELECTION:
            scene = self._model.scene
            return scene.kernel if name == "kernel" else getattr(scene.state, name)
        if name in LAUNCH_NAMES and self._model.scene.plan.is_launched:
            scene = self._model.scene
            is_size = name.endswith("_size")
            found = getattr(scene.launch if is_size else scene.state.launch_choices, name)
            return found if is_size else dict(found)
        raise AttributeError(f"An explorer has no attribute {name!r}.")

    def __setattr__(self, name: str, value: Any) -> None:
        model = self._model
        with model.changing():
            if name in _SELECTION:
                model.show(_selected(model.scene, name, value))
            else:
                model.enter(_with_settings(model.scene.state, {name: value}))

    def __dir__(self) -> list[str]:
        launch = LAUNCH_NAMES if self._model.scene.plan.is_launched else ()
        return ["close", "program", "set_options", "widget", *_OPTIONS, *_SELECTION, *launch]

    def __repr__(self) -> str:
        return "<clfuse explorer>"

    def _ipython_display_(self) -> None:
        def show(bundle: dict[str, Any]) -> None:
            display(bundle, metadata={"image/png": {"width": PIXELS}}, raw=True)  # type: ignore[no-untyped-call]

        view = {"version_major": 2, "version_minor": 0, "model_id": self.widget.model_id}
        live = {"text/plain": repr(self), "application/vnd.jupyter.widget-view+json": view}
        if "JPY_SESSION_NAME" in os.environ:
            # JupyterLab ignores the fallback of a widget that is gone, so there the picture is
            # an output of its own. The live explorer's style sheet hides it.
            show({"text/html": _NO_ERROR_OVER_STILL})
            show(live)
            live = {}
        show(live | {"image/png": to_png(still(self._model))})


def _with_settings(state: State, settings: Mapping[str, Any]) -> State:
    launch = {name: value for name, value in settings.items() if name in LAUNCH_NAMES}
    state = state.with_options({n: value for n, value in settings.items() if n not in launch})
    return state.with_launch(launch) if launch else state


def _selected(scene: Scene, name: str, value: Any) -> Scene:
    """Unlike a control, code is told when it asks for what does not exist."""
    if name == "kernel":
        count = len(scene.plan.kernels)
        value = whole_number(name, value, -count, count - 1) % count
    elif name == "view":
        value = one_of(name, value, MAPS)
        if not (scene.launch.is_tiled or scene.plan.is_generated or MAPS[value].is_measured):
            measured = ", ".join(repr(name) for name, kind in MAPS.items() if kind.is_measured)
            raise OptionError(
                f"view={value!r} is predicted from tiles, and this kernel has none. Use {measured}."
            )
    elif name == "batch":
        value = whole_number(name, value, 0, scene.batches - 1)
    else:
        value = whole_pair(name, value, 0, (scene.items[0] - 1, scene.items[1] - 1))
    return next_scene(scene, replace(scene.state, **{name: value}, operator=None))


def _own_scene(subject: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Scene:
    """The user's program as it is, or their function fused with the options."""
    if isinstance(subject, Program):
        program = subject
    elif isinstance(subject, Jitted):
        program, args = subject.program(*args).replace(**options), ()
    elif callable(subject):
        program = fuse(subject, *args, **options)
    else:
        raise DTypeError(
            f"explore takes a function or a Program, but got one of type {type(subject).__name__}. "
            'Call cf.explore(fn, *arrays), cf.explore(prog) or cf.explore(preset="overlap").'
        )
    if isinstance(program, JitProgram):  # It holds its arguments.
        program, args = with_examples(program, args) if args else program, ()
    elif any(isinstance(each, Spec) for each in args):
        args = ()  # With no values for one argument, all are made up.
    elif args and plan_of(program).is_launched:  # Such a program holds its arguments.
        program, args = with_plan(program, binding.bound(plan_of(program), args)[0]), ()
    elif args:
        arguments_for(program, args)  # Refuse the wrong data now, rather than at the first run.
    plan = plan_of(program)
    edits = edits_of(plan)
    given = Given(with_plan(program, plan.unedited) if edits else program, args)
    state = State(given, Options(), kernel=min(edits, default=None), edits=edits)
    if not plan.main.is_tiled:
        state = replace(state, view=ACCESSES_VIEW)
    return Scene(state.with_options_of(program), program)


def explore(
    subject: Program | Callable[..., Any] | None = None,
    /,
    *args: Any,
    preset: str | None = None,
    view: str | None = None,
    kernel: int | None = None,
    batch: int | None = None,
    work_item: tuple[int, int] | None = None,
    **options: Any,
) -> Explorer:
    """Show a program's chain, tiles and source on one screen, where each answers the others.

    With no subject, compose a chain on screen, starting from `preset`. Otherwise pass a function
    with its arguments, or a program with or without data. The options are those of `cf.fuse`.
    """
    if subject is None and not args:
        state = PRESETS[DEFAULT if preset is None else one_of("preset", preset, PRESETS)].state
        state = state.with_options(options)
        model = Model(Scene(state, program_of(state)))
    elif preset is None:
        model = Model(_own_scene(subject, args, options))
        state = _with_settings(model.state, options if isinstance(subject, Program) else {})
    else:
        raise OptionError(
            f"preset={preset!r} brings a chain of its own, so it cannot go with a function or a "
            "program. Pass one or the other."
        )
    model.enter(state)  # Other options may have left the preset's item off the grid.
    for name, value in zip(_SELECTION, (kernel, view, batch, work_item), strict=True):
        if value is not None:
            model.show(_selected(model.scene, name, value))
    model.page = "edit" if model.draft or model.scene.launch.is_text else "source"
    return Explorer(model)

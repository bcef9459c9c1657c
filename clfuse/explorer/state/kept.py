"""Edits as plain values, which a browser can keep while there is no Python kernel."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from clfuse.core.errors import ClfuseError
from clfuse.explorer.state.recipe import Recipe, RecipeStep
from clfuse.explorer.state.scene import Scene, program_of

_NOT_KEPT = ("device", "out")  # These are no plain values, and no control sets the second.


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:20]


def program_key(scene: Scene) -> str:
    """The same for an explorer that is opened again, in the same folder, on the same program."""
    shapes = [(name, spec.shape, spec.dtype.name) for name, spec in scene.plan.tensors.items()]
    return _digest(os.getcwd(), [launch.source for launch in scene.plan.kernels], shapes)


def kernel_key(scene: Scene) -> str:
    """The same for every edit of the shown kernel, and another for any other kernel."""
    return _digest(scene.kernel, scene.unedited.launch.source)


def settings_of(scene: Scene) -> dict[str, Any]:
    """What `scene_with` needs to show this kernel again."""
    state = scene.state
    return {
        "recipe": state.recipe and asdict(state.recipe),
        "options": _plain(state.options),
        "kernel_options": [[key, _plain(own)] for key, own in state.kernel_options.items()],
        "kernel": scene.kernel,
    }


def _plain(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in _NOT_KEPT}


def _with_tuples(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in options.items()}


def scene_with(start: Scene, settings: Mapping[str, Any], key: str) -> Scene | None:
    """None unless they still give the kernel of `key`, as they may not after an upgrade."""
    try:
        subject = start.state.subject
        if recipe := settings["recipe"]:
            steps = tuple(RecipeStep(**step) for step in recipe["steps"])
            subject = Recipe(**{**recipe, "steps": steps})
        state = replace(
            start.state,
            subject=subject,
            options=start.state.options.updated(_with_tuples(settings["options"])),
            kernel_options={tuple(k): _with_tuples(own) for k, own in settings["kernel_options"]},
            kernel=settings["kernel"],
        )
        if not state.has_schedule_of(start.state):
            state = replace(state, edits={}, work_item=(0, 0), batch=0, operator=None)
        scene = Scene(state, program_of(state))
        return scene if kernel_key(scene) == key else None
    except (ClfuseError, LookupError, TypeError):
        return None

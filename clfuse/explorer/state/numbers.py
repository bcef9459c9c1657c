"""The tensors' values, to write in cells that are large enough."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from clfuse.analysis.cost import flops
from clfuse.core.layout import Array
from clfuse.explorer.state import measures
from clfuse.explorer.state.model import Model
from clfuse.explorer.state.scene import Scene
from clfuse.program import arguments_for, harness_for

Numbers = Mapping[str, tuple[Array, str]]  # by tensor: an array, perhaps masked, and what it is

_ARGUMENTS, _RESULTS = "arguments", "results"  # the names of tasks
_MAX_UNASKED_FLOPS = 2**28  # A zoom or a click must not start seconds of work.


def is_quick(scene: Scene) -> bool:
    """Whether the program may be run for a detail that the user did not ask to wait for."""
    return not scene.plan.is_generated or flops(scene.plan.unedited) <= _MAX_UNASKED_FLOPS


def numbers_of(model: Model) -> Numbers:
    """The arguments at once, and the results once the device has them."""
    scene = model.scene

    def arguments(_: object) -> Numbers:
        measures.check_size(scene)
        given = {**scene.plan.constants, **arguments_for(scene.program, scene.state.args)}
        return {name: (np.asarray(value), "data") for name, value in given.items()}

    def results(_: object) -> Numbers:
        with harness_for(scene.program) as harness:
            ran = harness.run_once(scene.plan, arguments_for(scene.program, scene.state.args))
        return {name: (value, "results") for name, value in ran.outcomes[0].results.items()}

    found = dict((model.tasks.get(_ARGUMENTS) or model.start(_ARGUMENTS, arguments)).result or {})
    if found and scene.state.mode is None and is_quick(scene):
        found |= (model.tasks.get(_RESULTS) or model.start(_RESULTS, results)).result or {}
    return found

"""What the measured maps need from the device."""

from typing import Any

from clfuse.explorer.state.model import RUN, Model, Task, trace_name
from clfuse.explorer.state.verdict import RunResult, check_size

__all__ = ["RUN", "RunResult", "check_size", "checked", "traced"]


def checked(model: Model) -> Task:
    """The last run, or a new one. Its result is a `RunResult`."""
    return model.tasks.get(RUN) or model.run(keeps_view=True)


def traced(model: Model) -> Task:
    """The shown kernel's trace, started if need be. Its result is a `Trace`."""
    scene = model.scene

    def trace(_: object) -> Any:
        check_size(scene)
        found = scene.program.trace(*scene.state.args, kernel=scene.kernel)
        _ = found.violations  # It is cached, and the map should not wait for it.
        return found

    name = trace_name(scene.kernel)
    return model.tasks.get(name) or model.start(name, trace)

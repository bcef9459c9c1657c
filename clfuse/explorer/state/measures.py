"""What the Run button and the measured maps do on the device."""

import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clfuse.analysis.check.report import Report
from clfuse.analysis.cost import flops
from clfuse.analysis.timing import Timing
from clfuse.core.errors import ClfuseError, LimitError
from clfuse.explorer.state.choices import ERROR_VIEW
from clfuse.explorer.state.model import Model, Task
from clfuse.explorer.state.scene import Scene
from clfuse.program import Program, arguments_for, plan_of

# A check holds several float64 copies of each tensor, and one digit too many in a size box
# must not exhaust the memory of the user's notebook.
MAX_RUN_CELLS = 2**24 + 2**22
MAX_SIMULATED_FLOPS = 2**23  # A launch cannot be stopped, and more could take hours.
_NUMPY_SECONDS = 0.3
RUN = "run"  # the name of the task that checks and times


@dataclass(frozen=True)
class RunResult:
    report: Report
    edit: str | None  # the source that ran in place of the generated one
    timing: Timing | None = None
    numpy_seconds: float = 0
    why_untimed: str = ""


def check_size(scene: Scene) -> None:
    """Only the sizes typed into the explorer are limited, and not the user's own."""
    if scene.state.recipe is None:
        return
    work = flops(scene.plan)
    if scene.plan.target.kind == "simulator" and work > MAX_SIMULATED_FLOPS:
        raise LimitError(
            f"This chain takes {work:,} operations, and on a simulator the explorer runs up to "
            f"{MAX_SIMULATED_FLOPS:,}. Use smaller sizes, or a real driver: see `clfuse doctor`."
        )
    cells = max(math.prod(spec.shape) for spec in scene.plan.tensors.values())
    if cells > MAX_RUN_CELLS:
        raise LimitError(
            f"The largest tensor has {cells:,} cells, but a chain composed here runs up to "
            f"{MAX_RUN_CELLS:,}. Use smaller sizes, or take the Python from the Export tab."
        )


def numpy_seconds(program: Program, args: Sequence[Any]) -> float:
    """The median time of the function itself, on the same data."""
    arguments, samples = arguments_for(program, args).values(), list[float]()
    fn = plan_of(program).fn
    assert fn
    with np.errstate(all="ignore"):
        while len(samples) < 21 and (len(samples) < 2 or sum(samples) < _NUMPY_SECONDS):
            start = time.perf_counter()
            fn(*arguments)
            samples.append(time.perf_counter() - start)
    return statistics.median(samples[1:])


def repeats_for(program: Program) -> int:
    return 3 if plan_of(program).target.kind == "simulator" else 21


def _judge(scene: Scene, text: str | None) -> RunResult:
    check_size(scene)
    program = scene.program if text is None else scene.program.with_source(text, scene.kernel)
    args = scene.state.args
    report = program.check(*args)
    for cells in report.results.values():
        _ = cells.error, cells.bound  # They are cached, and the error map should not wait for them.
    if not report.ok:
        return RunResult(report, text)
    try:
        timing = program.time(*args, repeats=repeats_for(program))
    except ClfuseError as error:
        return RunResult(report, text, why_untimed=str(error))
    return RunResult(report, text, timing, numpy_seconds(program, args))


def run(model: Model, text: str | None = None) -> Task:
    """Check and time the program, with `text` in place of the shown kernel if it is given."""
    scene = model.scene

    def show_errors(result: RunResult) -> None:
        if result.report.wrong or result.report.unwritten:
            model.look(view=ERROR_VIEW)

    return model.start(RUN, lambda _: _judge(scene, text), show_errors)


def checked(model: Model) -> Task:
    """The last run, or a new one. Its result is a `RunResult`."""
    scene = model.scene
    return model.tasks.get(RUN) or model.start(RUN, lambda _: _judge(scene, None))


def traced(model: Model) -> Task:
    """The shown kernel's trace, started if need be. Its result is a `Trace`."""
    scene = model.scene

    def trace(_: object) -> Any:
        check_size(scene)
        found = scene.program.trace(*scene.state.args, kernel=scene.kernel)
        _ = found.violations  # Cached, as above.
        return found

    name = f"trace {scene.kernel}"
    return model.tasks.get(name) or model.start(name, trace)

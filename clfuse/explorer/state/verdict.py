"""What a run finds: the report, the kernel at fault, what was printed, and the time."""

from __future__ import annotations

import contextlib
import functools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clfuse.analysis.check.report import Report
from clfuse.analysis.cost import flops
from clfuse.analysis.timing import Timing
from clfuse.analysis.trace.run import Trace
from clfuse.core.errors import BuildError, ClfuseError, LimitError
from clfuse.explorer.state.choices import ACCESSES_VIEW, ERROR_VIEW, RACES_VIEW
from clfuse.explorer.state.scene import Scene
from clfuse.jitting.program import JitProgram, plain_call
from clfuse.program import Program, arguments_for, harness_for, plan_of
from clfuse.runtime.printing import captured
from clfuse.runtime.session import Session

# A check holds several float64 copies of each tensor, and one digit too many in a size box
# must not exhaust the memory of the user's notebook.
MAX_RUN_CELLS = 2**24 + 2**22
MAX_SIMULATED_FLOPS = 2**23  # A launch cannot be stopped, and more could take hours.
_NUMPY_SECONDS = 0.3


@dataclass(frozen=True)
class Fault:
    """Where to look: a kernel, the map that shows what is wrong, and the trace that found it."""

    kernel: int
    view: str | None = None
    trace: Trace | None = None


@dataclass(frozen=True)
class RunResult:
    report: Report
    fault: Fault | None = None
    # Each one's line, column and message, in the text of the kernel at fault.
    build_errors: list[tuple[int, int, str]] = field(default_factory=list)
    printed: str = ""  # by one launch of each kernel
    timing: Timing | None = None
    numpy_seconds: float | None = None  # None if there is no NumPy function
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


def numpy_seconds(program: Program, args: Sequence[Any]) -> float | None:
    """The median time of the function itself, on the same data."""
    plan = plan_of(program)
    # The reference of a kernel from cf.opencl is called through a wrapper, which is not NumPy's.
    if plan.fn is None or plan.is_launched:
        return None
    arguments, samples = arguments_for(program, args).values(), list[float]()
    with np.errstate(all="ignore"):
        while len(samples) < 21 and (len(samples) < 2 or sum(samples) < _NUMPY_SECONDS):
            call: Callable[[], Any] = functools.partial(plan.fn, *arguments)
            if isinstance(program, JitProgram):  # Copying its arguments is not NumPy's time.
                call = plain_call(program, list(arguments))
            start = time.perf_counter()
            call()
            samples.append(time.perf_counter() - start)
    return statistics.median(samples[1:])


def repeats_for(program: Program) -> int:
    return 3 if plan_of(program).target.kind == "simulator" else 21


def _build(session: Session, source: str, name: str, options: tuple[str, ...]) -> None:
    session.builds.alone(source, name, options)


def _unbuilt(scene: Scene, report: Report) -> RunResult | None:
    """The result for the first text that the driver rejects, if there is one."""
    with harness_for(scene.program) as harness:
        for number, launch in enumerate(scene.plan.kernels):
            try:
                if launch.is_text:
                    own = launch.built, launch.name, launch.build_options
                    harness.call(scene.plan, _build, *own)
            except BuildError as error:
                return RunResult(report, Fault(number), list(error.places))
    return None


def _printed_once(scene: Scene) -> str:
    """A check launches each kernel several times, so its own printing repeats."""
    arguments = arguments_for(scene.program, scene.state.args)
    with (
        captured() as kept,
        contextlib.suppress(ClfuseError),
        harness_for(scene.program) as harness,
    ):
        harness.run_once(scene.plan, arguments)
    return "".join(kept)


def _fault(scene: Scene, report: Report) -> Fault | None:
    trace, has_cells = report.trace, bool(report.wrong or report.unwritten)
    if trace and (trace.races or (trace.violations and not has_cells)):
        launches = [(launch.name, launch.arguments) for launch in scene.plan.kernels]
        number = launches.index((trace.launch.name, trace.launch.arguments))
        return Fault(number, RACES_VIEW if trace.races else ACCESSES_VIEW, trace)
    if has_cells:
        return Fault(scene.kernel if report.kernel is None else report.kernel, ERROR_VIEW)
    if report.outcome == "wrong":  # The values are right, so some kernel strays.
        for number in range(len(scene.plan.kernels)):
            with contextlib.suppress(ClfuseError):
                trace = scene.program.trace(*scene.state.args, kernel=number)
                if trace.violations:
                    return Fault(number, ACCESSES_VIEW, trace)
    return None


def judge(scene: Scene) -> RunResult:
    check_size(scene)
    program, args = scene.program, scene.state.args
    with captured() as kept:
        report = program.check(*args)
    if report.outcome == "failed":
        # It may take its whole time limit to fail, so it is not run again.
        return _unbuilt(scene, report) or RunResult(report, printed="".join(kept))
    for cells in (report.results | report.temporaries).values():
        _ = cells.error, cells.bound  # They are cached, and the error map should not wait for them.
    result = RunResult(report, _fault(scene, report), printed=_printed_once(scene) if kept else "")
    if not report.ok:
        return result
    if result.printed:
        return replace(result, why_untimed="Not timed, since the kernel prints.")
    try:
        timing = program.time(*args, repeats=repeats_for(program))
    except ClfuseError as error:
        return replace(result, why_untimed=str(error))
    return replace(result, timing=timing, numpy_seconds=numpy_seconds(program, args))

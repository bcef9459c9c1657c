"""Judge a student's kernel over many shapes, from the smallest up, and on its accesses."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from clfuse.analysis.check.report import Report
from clfuse.analysis.check.run import check_once
from clfuse.analysis.harness import Harness
from clfuse.analysis.trace.run import Trace
from clfuse.core.errors import ClfuseError
from clfuse.core.layout import Spec
from clfuse.core.options import Options
from clfuse.core.target import Target
from clfuse.exercises.feedback import Verdict, solved, unsolved
from clfuse.graph.capture import parameter_names
from clfuse.graph.samples import sample_arguments
from clfuse.lowering.handwritten import plan_by_hand
from clfuse.lowering.launch import Text, clean_text
from clfuse.lowering.plan import HandWritten, Plan, Supplied
from clfuse.lowering.replan import replan
from clfuse.program import Program
from clfuse.runtime import devices

Sizes = Mapping[str, int]  # M and N, and K if there is one

_TIME_LIMIT = 10


class Objection(NamedTuple):
    text: str
    figure: Figure


# Looks at the trace of a kernel whose results are right.
Audit = Callable[[Trace, Sizes], Objection | None]


def _counting(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """1, 2, 3, ... in the first tensor and 101, 102, ... in the next: values to check by hand."""
    return {
        name: np.arange(1, math.prod(spec.shape) + 1, dtype=spec.dtype).reshape(spec.shape) + first
        for first, (name, spec) in zip(itertools.count(0, 100), parameters.items())
    }


def _run(harness: Harness, plan: Plan) -> Report:
    """Values that can be checked by hand come first, so that a plain fault is told in those."""
    report = check_once(harness, plan, _counting(plan.parameters), sweeping=True)
    if not report.ok:
        return report
    return check_once(harness, plan, sample_arguments(plan.parameters), sweeping=True)


def _named(sizes: Sizes) -> str:
    return ", ".join(f"{letter} = {size}" for letter, size in sizes.items())


@dataclass(frozen=True)
class KernelExercise:
    """The answer is a build function for `cf.kernel`, or with `in_opencl` a kernel's source.

    Source is built with M, N and K defined, and its kernel has the name of `reference`.
    """

    reference: Callable[..., Any]
    inputs: Callable[..., Sequence[Spec]]  # from m, n and perhaps k
    tile: tuple[int, int]
    hint: str
    k0: int | None = None
    in_opencl: bool = False
    audit: Audit | None = None
    largest: tuple[int, int] | None = None  # the shape that is audited

    def shapes(self) -> list[Sizes]:
        """Every pair of leftovers, shapes inside one tile, and several tiles; smallest first."""
        m0, n0 = self.tile
        pairs = {
            *itertools.product(range(m0 + 1, 2 * m0 + 1), range(n0 + 1, 2 * n0 + 1)),
            *((min(n, m0), n) for n in range(1, n0 + 1)),
            (1, n0 + 1),
            (m0 + 1, 1),
            self.largest or (3 * m0 + 1, 4 * n0 + 3),
        }
        ordered = sorted(pairs, key=lambda pair: (math.prod(pair), pair))
        if self.k0 is None:
            return [{"M": m, "N": n} for m, n in ordered]
        # Each shape has the next depth, until every tail of K has followed a whole step.
        ordered += ordered[-1:] * (2 * self.k0 + 1 - len(ordered))
        return [{"M": m, "N": n, "K": k} for k, (m, n) in enumerate(ordered, start=1)]

    def judge(self, answer: Any) -> Verdict:
        if not (isinstance(answer, str) if self.in_opencl else callable(answer)):
            form = "OpenCL source, as a string" if self.in_opencl else "the build function itself"
            return unsolved(f"The answer is {form}, but you gave {answer!r:.60}.", self.hint)
        shapes = self.shapes()
        device = devices.require(devices.choose(None), was_chosen=False)
        plan = None
        with Harness(device) as harness:
            for sizes in shapes:
                try:
                    plan = plan or self._plan(answer, sizes, devices.target_of(device))
                    plan = replan(plan, specs=self._parameters(sizes), sizes=sizes)
                except ClfuseError as error:
                    return unsolved(f"At {_named(sizes)}: {error}", self.hint)
                report, program = _run(harness, plan), Program(plan, device)
                if not report.ok:
                    return self._failure(report, sizes)
                if report.trace is None:
                    return unsolved(f"At {_named(sizes)}: {report.headline}", self.hint)
        if self.audit and (fault := self.audit(program.trace(), sizes)):
            text = f"The results are right, but at {_named(sizes)}, {fault.text}"
            return unsolved(text, self.hint, fault.figure)
        return solved(
            f"Right at all {len(shapes)} shapes, with no access outside a tensor.", self.hint
        )

    def _parameters(self, sizes: Sizes) -> dict[str, Spec]:
        inputs = self.inputs(*sizes.values())
        return dict(zip(parameter_names(self.reference, len(inputs)), inputs, strict=True))

    def _plan(self, answer: Any, sizes: Sizes, target: Target) -> Plan:
        origin = (
            Supplied(
                self.reference.__name__, Text(clean_text(answer, "This exercise"), _TIME_LIMIT)
            )
            if self.in_opencl
            else HandWritten(answer)
        )
        options = Options(tile=self.tile, work_group=(1, 1))
        return plan_by_hand(origin, self.reference, self._parameters(sizes), options, target)

    def _failure(self, report: Report, sizes: Sizes) -> Verdict:
        head = f"The smallest shape that fails is {_named(sizes)}."
        text = "\n  ".join([head, *report.problems])
        if not report.results:  # It did not build, crashed, never ended or was not safe to run.
            return unsolved(text, self.hint)
        if report.wrong or report.unwritten or report.trace is None:
            return unsolved(text, self.hint, report.plot())
        kind = "races" if report.trace.races else "counts"
        return unsolved(text, self.hint, report.trace.plot(kind))

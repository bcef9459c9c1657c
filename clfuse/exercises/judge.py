"""Run a student's kernel at each size, from the smallest up, and find the failure to show."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from clfuse import binding
from clfuse.analysis.check.audit import MAX_AUDITED, audit_of
from clfuse.analysis.check.quoting import quoted
from clfuse.analysis.check.report import Report
from clfuse.analysis.check.run import check_once
from clfuse.analysis.harness import Harness
from clfuse.analysis.trace.recorder import parsed
from clfuse.analysis.trace.run import Trace
from clfuse.core.errors import ClfuseError, DeviceError, DTypeError, ParameterError
from clfuse.core.formatting import counted
from clfuse.core.layout import Spec
from clfuse.exercises.draws import STYLES, Draw, Style
from clfuse.exercises.raised import AnswerError
from clfuse.lowering.plan import Plan
from clfuse.program import Program, harness_for, plan_of
from clfuse.runtime.guarded import build_alike
from clfuse.runtime.job import logging_call

Sizes = Mapping[str, Any]

KEEP = "Keep the starter's parameters: their names, their types and their order."
_LEAST_SHOWN = 6  # cells, for a picture to have a pattern


class Unproved(Exception):
    """No fault was found, but one could have been missed."""


class Failure(NamedTuple):
    text: str
    figure: Figure | None = None


class _Case(NamedTuple):
    program: Program
    plan: Plan
    arguments: dict[str, Any]


def named(sizes: Sizes) -> str:
    return ", ".join(f"{name} = {size}" for name, size in sizes.items()) or "its one shape"


def _drawn_for(plan: Plan, draw: Draw) -> list[Any]:
    """A `cf.kernel` keeps no values, so each tensor gets the next array drawn that fits it."""
    left, found = list(draw.drawn), list[Any]()
    for given in plan.parameters.values():
        if not isinstance(given, Spec):
            found.append(given)
            continue
        fits = [n for n, x in enumerate(left) if (x.shape, x.dtype) == (given.shape, given.dtype)]
        found.append(left.pop(fits[0]) if fits else draw(given.shape, given.dtype))
    return found


def _unproved(reports: Sequence[Report], is_last: bool) -> Iterator[str]:
    """What no draw proved. A small shape need not have varied results, nor take every branch."""
    for name in reports[0].results:
        masks = [each.results[name].status == "inconclusive" for each in reports]
        if count := int(np.all(masks, axis=0).sum()):
            yield f"rounding could hide a fault in {counted(count, 'cell')} of {name}"
    if is_last:
        yield from (x for x in reports[0].doubts if all(x in each.doubts for each in reports))


def _shows(shape: tuple[int, ...], largest: tuple[int, ...]) -> bool:
    """Whether a picture has rows, columns and a few cells, as far as the largest one has."""
    sides = zip(shape[::-1][:2], largest[::-1], strict=False)
    enough = min(_LEAST_SHOWN, math.prod(largest))
    return math.prod(shape) >= enough and all(own >= min(most, 2) for own, most in sides)


def _picture(report: Report) -> Figure | None:
    trace = report.trace
    if not report.results:  # It did not build, crashed, never ended or was not safe to run.
        return None
    if trace and trace.races:
        return trace.plot("races")
    cells = max(each.got.size for each in report.results.values())
    if (report.wrong or report.unwritten) and cells > 1:
        return report.plot()
    if trace and any(x.size > 1 for x in (*trace.loads.values(), *trace.stores.values())):
        return trace.plot("counts")
    return None


def _unset_variable(plan: Plan) -> Failure | None:
    """A record has no private memory, and one driver may happen to start it at 0."""
    unit, kernel = parsed(plan, plan.main)
    for name, line in unit.unset_variables(kernel.name):
        text = f"Line {line} reads {name} before anything has set it, so it may hold any value:"
        return Failure(text + quoted(plan.main, line))
    return None


class Trials(contextlib.ExitStack):
    """One answer's runs, which share a child process. `trace` is that of the last size."""

    trace: Trace

    def __init__(self, launch: Callable[..., Any], answer: Any, sizes: Sequence[Sizes]) -> None:
        super().__init__()
        self._launch, self._answer, self._sizes = launch, answer, sizes
        self._harness: Harness | None = None
        self._doubts: list[str] = []

    def _case(self, place: int, style: Style) -> _Case:
        draw = Draw(style, place)
        made = self._launch(self._answer, draw, **self._sizes[place])
        program, *args = made if isinstance(made, tuple) and made else (made,)
        if not isinstance(program, Program):
            raise Unproved(f"The exercise's launch returned {made!r:.60}, and not a program.")
        plan = plan_of(program)
        if plan.is_generated and not plan.has_text:
            raise Unproved("The exercise's launch does not use the answer.")
        if not args and not plan.is_launched:
            args = _drawn_for(plan, draw)
        return _Case(program, *binding.bound(plan, args))

    def _harness_for(self, program: Program) -> Harness:
        self._harness = self._harness or self.enter_context(harness_for(program))
        return self._harness

    def _prepare(self) -> Failure | None:
        """Look at text for what no run can show. Give written kernels one build, where they can."""
        program, plan, _ = self._case(0, STYLES[0])
        if plan.main.is_text:
            return _unset_variable(plan)
        harness = self._harness_for(program)
        with contextlib.suppress(AnswerError, ClfuseError):  # Its own size's turn will tell of it.
            plans = [self._case(place, STYLES[0]).plan for place in range(len(self._sizes))]
            calls = [logging_call(each, each.main, MAX_AUDITED)[0] for each in plans]
            harness.call(plan, build_alike, calls)
        return None

    def _fault_at(self, place: int) -> Report | None:
        """If there is none, it notes why that may prove nothing."""
        reports, doubts = [], []
        # The last style is for faults that have little to do with the size.
        for style in STYLES if place in (0, len(self._sizes) - 1) else STYLES[:-1]:
            program, plan, arguments = self._case(place, style)
            harness = self._harness_for(program)
            with harness.quietly():
                audit = audit_of(harness, plan, arguments, sweeping=True)
                report = check_once(harness, plan, arguments, sweeping=True, audit=audit)
            if not report.ok:
                return report
            reports.append(report)
            doubts += audit.doubts or ["its accesses were not recorded"] * (report.trace is None)
            if report.trace and style == "random":
                self.trace = report.trace
        doubts += _unproved(reports, is_last=place == len(self._sizes) - 1)
        self._doubts += [f"At {named(self._sizes[place])}, {doubt}." for doubt in doubts]
        return None

    def _shown_shape(self, place: int) -> tuple[int, ...]:
        plan = self._case(place, STYLES[0]).plan
        return max((plan.tensors[name].shape for name in plan.results), key=math.prod)

    def _clearer(self, first: int) -> tuple[int, Report] | None:
        """A later failure, if the first is too small to show anything."""
        with contextlib.suppress(AnswerError, ClfuseError):
            largest = self._shown_shape(len(self._sizes) - 1)
            for place in range(first, len(self._sizes)):
                if _shows(self._shown_shape(place), largest):
                    if place == first:
                        return None
                    report = self._fault_at(place)
                    if report is not None:
                        return (place, report) if report.results else None
        return None

    def _told(self, first: int, report: Report, picture: bool) -> Failure:
        head = f"The smallest shape that fails is {named(self._sizes[first])}."
        if picture and report.results and (clearer := self._clearer(first)):
            place, report = clearer
            head += f" It shows better at {named(self._sizes[place])}:"
        return Failure("\n  ".join([head, *report.problems]), _picture(report) if picture else None)

    def first_failure(self, picture: bool) -> Failure | None:
        """None if the answer is proved right at every size. If it cannot be, this raises."""
        for place, sizes in enumerate(self._sizes):
            try:
                if place == 0 and (failure := self._prepare()):
                    return failure
                report = self._fault_at(place)
            except AnswerError as error:
                return Failure(f"At {named(sizes)}, your function raised an error.\n  {error}")
            except ParameterError as error:
                return Failure(f"Your kernel has no parameter {error.name}. {KEEP}")
            except ClfuseError as error:
                if type(error) is DeviceError and self._harness is None:  # There is no device.
                    raise
                keep = f"\n  {KEEP}" * isinstance(error, DTypeError)
                return Failure(f"At {named(sizes)}: {error.cause}{keep}")
            if report is not None:
                return self._told(place, report, picture)
        if self._doubts:  # The last names a cause, such as a missing reference, if there is one.
            raise Unproved(f"No fault was found, but that proves nothing. {self._doubts[-1]}")
        return None

"""Run plans that may be wrong, as safely as each needs, and collect the evidence."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from clfuse.analysis.trace.log import read_log
from clfuse.analysis.trace.recorder import refuse_divergence
from clfuse.analysis.trace.touches import Touches, touches_in
from clfuse.lowering.launch import Text
from clfuse.lowering.plan import Plan
from clfuse.runtime import devices
from clfuse.runtime.child import Child
from clfuse.runtime.guarded import POISONS, Outcome, add_outcome, run_guarded
from clfuse.runtime.job import job_inputs, logging_call, plain_job
from clfuse.runtime.pool import borrowed
from clfuse.runtime.printing import emit
from clfuse.runtime.session import session_on

T = TypeVar("T")


@dataclass(frozen=True)
class Evidence:
    outcomes: list[Outcome]
    # The accesses outside a tensor, as the kernels logged them.
    strays: list[Touches] = field(default_factory=list)


def _time_limit(plan: Plan) -> float:
    limits = (k.code.time_limit for k in plan.kernels if isinstance(k.code, Text))
    return max(limits, default=math.inf)


def _stores_astray(outcomes: Sequence[Outcome]) -> bool:
    """A store that hit a guard zone, or missed its cell, may have others beyond the guards."""
    if any(outcome.damage for outcome in outcomes):
        return True
    first, last = outcomes[0].untouched, outcomes[-1].untouched
    return len(outcomes) > 1 and any((first[name] & last[name]).any() for name in first)


class Harness:
    """A device, and the child processes that users' kernels need. Use it in a `with` block."""

    def __init__(self, device: devices.Device) -> None:
        self.device = device
        self._stack = contextlib.ExitStack()
        self._child: Child | None = None
        self._may_be_corrupt = False
        self._is_quiet = False

    def __enter__(self) -> Harness:
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            if self._child and self._may_be_corrupt:
                self._child.stop()
        self._child, self._may_be_corrupt = None, False

    def call(self, plan: Plan, function: Callable[..., T], *args: Any) -> T:
        """`function(session, *args)`, in a child process if the user wrote any of the kernels."""
        if plan.is_generated and not plan.has_text:
            return function(session_on(self.device), *args)
        if self._child is None:
            self._child = self._stack.enter_context(
                borrowed(devices.describe(self.device), devices.twin_number(self.device))
            )
        return self._child.run(function, *args, time_limit=_time_limit(plan), quiet=self._is_quiet)

    @contextlib.contextmanager
    def quietly(self) -> Iterator[None]:
        """Hold back what kernels print."""
        before, self._is_quiet = self._is_quiet, True
        try:
            yield
        finally:
            self._is_quiet = before

    def rehearse(self, plan: Plan, arguments: Mapping[str, Any]) -> Evidence:
        """One contained run that prints nothing, to learn whether the plain text is safe to run."""
        with self.quietly():
            return self.run(plan, arguments, plan.may_stray, POISONS[:1])

    def run_once(self, plan: Plan, arguments: Mapping[str, Any]) -> Evidence:
        """Run the text that is shown, unless it strays: then its accesses are contained."""
        refuse_divergence(self, plan, arguments)
        if plan.is_generated:  # Only a planted mistake strays, and it is meant to.
            return self.run(plan, arguments, plan.may_stray, POISONS[:1])
        if plan.may_stray and (rehearsal := self.rehearse(plan, arguments)).strays:
            emit(self._child.printed() if self._child else "")
            return rehearsal
        return self.run(plan, arguments, False, POISONS[:1])

    def run(
        self,
        plan: Plan,
        arguments: Mapping[str, Any],
        contain: bool,
        poisons: Sequence[int] = POISONS,
        temporaries: Sequence[str] = (),
    ) -> Evidence:
        """With `contain`, kernels that have an IR log their stray accesses, and skip far ones.

        These `temporaries` come back among the results.
        """
        job, launches, recorded = plain_job(plan), plan.launches, {}
        calls = list(job.calls)
        for place, launch in enumerate(launches):
            if contain and not launch.is_text:
                calls[place], recorded[place] = logging_call(plan, launch, None)
        job = replace(job, calls=tuple(calls), results=(*job.results, *temporaries))
        inputs = job_inputs(plan, arguments)
        outcomes = self.call(plan, run_guarded, job, inputs, poisons[:1])
        with self.quietly():  # What a kernel prints is shown once.
            for poison in poisons[1:]:
                add_outcome(outcomes, *self.call(plan, run_guarded, job, inputs, [poison]))
        if self._child and (plan.has_text or not contain):
            self._may_be_corrupt |= _stores_astray(outcomes)
        strays = []
        for place, log in outcomes[0].logs.items():
            record = read_log(plan, launches[place], recorded[place], log)
            strays += touches_in(plan, launches[place], record)
        return Evidence(outcomes, strays)

"""Run a plan's launches so that they keep logs, and come to no harm whatever they do."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from clfuse.analysis.cost import flops
from clfuse.analysis.trace.barriers import find_divergence, missed_barriers
from clfuse.analysis.trace.footprint import tensor_shapes
from clfuse.analysis.trace.log import read_log
from clfuse.analysis.trace.record import Record
from clfuse.analysis.trace.violations import in_order
from clfuse.core.errors import BuildError, ClfuseError, DeviceError, LimitError, UnsupportedError
from clfuse.core.layout import span_of
from clfuse.ir import dryrun
from clfuse.ir import nodes as ir
from clfuse.ir.record import Recorded
from clfuse.lowering.launch import Launch, Text
from clfuse.lowering.plan import Plan, work_of
from clfuse.runtime.guarded import POISONS, Log, Outcome, build, run_guarded
from clfuse.runtime.job import Call, job_inputs, logging_call, plain_call, plain_job, text_call
from clfuse.source.recording import record
from clfuse.source.steering import Steering, steering_of
from clfuse.source.unit import Signature, Unit, parse

if TYPE_CHECKING:
    from clfuse.analysis.harness import Harness

# On the accesses that one kernel makes, and on the size of each of its tensors.
MAX_TRACED = 2**25
# No product does more terms than this for each access, so past it there is no need to count.
_TERMS_PER_ACCESS = 16
_MAX_TRIED = 2**20  # accesses that are recorded ahead of a plain run


def too_large(launch: Launch, count: int, limit: int, what: str = "accesses") -> LimitError:
    sizes = [*zip(launch.global_size, launch.local_size, strict=True)]
    factor = (limit / max(count, limit + 1)) ** (1 / max(sum(n > size for n, size in sizes), 1))
    smaller = tuple(max(int(n * factor) // size, 1) * size for n, size in sizes)
    remedy = f"Try sizes that need a global size of {smaller} or less"
    if smaller == launch.global_size:
        remedy = "Give each work-item less to do"
    if launch.is_tiled:
        remedy += ". A smaller shape with the same leftovers has the same edges"
    return LimitError(
        f"{launch.name} has {count:,} {what} or so, and a record holds {limit:,}. {remedy}."
    )


def _check_size(plan: Plan, launch: Launch, limit: int) -> None:
    """Refuse at once a launch that is known to be past the limit."""
    spans = (span_of(plan.tensors[name]) for name in tensor_shapes(plan, launch))
    if (largest := max(spans, default=0)) > MAX_TRACED:
        raise too_large(launch, largest, MAX_TRACED, "cells in one tensor")
    if launch.is_text:
        terms = work_of(launch.group)[1] if launch.group else flops(plan) // 2
        count = max(terms // _TERMS_PER_ACCESS, math.prod(launch.global_size))
    else:
        visits = dryrun.visits(launch.function, [range(n) for n in launch.global_size])
        found = ((visit, ir.access_in(visit.statement)) for visit in visits)
        count = sum(visit.count() * access.type.width for visit, access in found if access)
    if count > limit:
        raise too_large(launch, count, limit)


def parsed(plan: Plan, launch: Launch) -> tuple[Unit, Signature]:
    """The kernel that the launch runs: the one of its name, or else the only one."""
    text = launch.code
    assert isinstance(text, Text)
    unit = parse(text.source, text.defines, text.include, plan.target.has_float64)
    names = list(unit.kernels)
    if launch.name not in names and len(names) != 1:
        raise BuildError(
            f"The source must define the kernel {launch.name}, but has {names or 'none'}."
        )
    kernel = unit.kernels.get(launch.name, unit.kernels[names[0]])
    if [p.is_pointer for p in kernel.parameters] != [a.kind != "scalar" for a in launch.arguments]:
        raise BuildError(
            f"The kernel takes {', '.join(p.name for p in kernel.parameters) or 'nothing'}, but is "
            f"launched with {', '.join(a.name for a in launch.arguments)}. Keep its parameters."
        )
    return unit, kernel


def _steering(plan: Plan, launch: Launch) -> Steering:
    """The writer refuses a barrier that some items may miss, so only text can have one."""
    if not launch.is_text:
        return Steering.UNIFORM
    unit, kernel = parsed(plan, launch)
    return steering_of(unit, kernel.name)


def may_diverge(plan: Plan, launch: Launch) -> bool:
    return _steering(plan, launch) is not Steering.UNIFORM


def _recorded_text(plan: Plan, launch: Launch, barriers: int | None) -> Recorded:
    unit, kernel = parsed(plan, launch)
    return with_launch_names(record(unit, kernel.name, barriers=barriers), kernel, launch)


def with_launch_names(recorded: Recorded, kernel: Signature, launch: Launch) -> Recorded:
    """Its memories have the names of the launch's arguments, whatever the text calls them."""
    names = {p.name: a.name for p, a in zip(kernel.parameters, launch.arguments, strict=True)}
    memories = (replace(m, name=names[m.name]) if m.shape is None else m for m in recorded.memories)
    return replace(recorded, memories=tuple(memories))


class Recorder:
    """Add the plan's launches in their order, from the first, and then `run` them."""

    def __init__(self, harness: Harness, plan: Plan, arguments: Mapping[str, Any]) -> None:
        self._harness, self._plan, self._inputs = harness, plan, job_inputs(plan, arguments)
        self.doubts: list[str] = []
        self._calls: list[Call] = []
        self._recorded: dict[int, Recorded] = {}

    def _add(self, call: Call, recorded: Recorded) -> None:
        self._recorded[len(self._calls)] = recorded
        self._calls.append(call)

    def add_plain(self, launch: Launch) -> None:
        self._calls.append(plain_call(launch))

    def add_contained(self, launch: Launch, limit: int = MAX_TRACED) -> None:
        """It logs only its strays. Up to `limit` accesses are spent on trying its barriers."""
        if not launch.is_text:
            return self._add(*logging_call(self._plan, launch, None))
        recorded = _recorded_text(self._plan, launch, self.barriers_to_keep(launch, limit))
        return self._add(text_call(self._plan, launch, recorded, None), recorded)

    def add_recorded(self, launch: Launch, limit: int) -> None:
        """It logs everything. If it has a divergent barrier, it waits at none from there on."""
        _check_size(self._plan, launch, limit)
        if not launch.is_text:
            return self._add(*logging_call(self._plan, launch, limit))
        barriers = self._safe_barriers(launch, limit)
        recorded = _recorded_text(self._plan, launch, barriers)
        return self._add(text_call(self._plan, launch, recorded, limit, barriers), recorded)

    def add_earlier(self, launch: Launch) -> None:
        """Add all the launches before this one, as safely as each can be run."""
        for each in self._plan.launches:
            if each is launch:
                return
            try:
                contain = each.is_text or self._plan.may_stray
                (self.add_contained if contain else self.add_plain)(each)
            except UnsupportedError:
                self.add_plain(each)

    def barriers_to_keep(self, launch: Launch, limit: int = _MAX_TRIED) -> int | None:
        """Those that are safe to wait at; or None for all, also if it is too large to try."""
        try:
            return self._safe_barriers(launch, limit)
        except LimitError:
            return None

    def log_of(self, call: Call) -> Log:
        """Run what has been added, and then this call."""
        return self._run([*self._calls, call], POISONS[:1], ())[0].logs[len(self._calls)]

    def _safe_barriers(self, launch: Launch, limit: int) -> int | None:
        """How many barriers each item can really wait at, or None for all.

        A barrier that some items miss may hang the device, so the first run waits at none. If
        what items share may steer them, they may then disagree only because they read too early,
        so a disagreement is believed when all the barriers before it were real.
        """
        if not limit or not may_diverge(self._plan, launch):
            return None
        _check_size(self._plan, launch, limit)
        real, place = 0, len(self._calls)
        while True:
            recorded = _recorded_text(self._plan, launch, real)
            calls = [*self._calls, text_call(self._plan, launch, recorded, limit, real)]
            outcome = self._run(calls, POISONS[:1], ())[0]
            trial = self._read(outcome, place, calls[place], recorded)
            if (found := find_divergence(trial)) is None:
                return None
            agreed = int(found.passed.min())
            if agreed <= real or _steering(self._plan, launch) is Steering.OWN:
                return real
            if self._plan.target.kind == "cpu":
                # Its compiler makes a group take one way round any barrier in the text, even one
                # that is skipped. That hides what is sought, but neither can it hang.
                first = in_order(missed_barriers(trial, found))[0]
                self.doubts.append(
                    f"some work-items may miss the barrier on line {first.line}, which this "
                    "driver would hide"
                )
                return None
            real = agreed

    def _run(
        self, calls: Sequence[Call], poisons: Sequence[int], results: Sequence[str]
    ) -> list[Outcome]:
        plan, harness = self._plan, self._harness
        job = replace(plain_job(plan), calls=tuple(calls), results=tuple(results))
        with harness.quietly():
            try:
                return harness.call(plan, run_guarded, job, self._inputs, poisons)
            except BuildError as error:
                if not plan.has_text or isinstance(error, LimitError):
                    raise
                harness.call(plan, build, plain_job(plan))  # An error in the user's own lines.
                raise UnsupportedError(
                    f"The text builds, but not with its accesses recorded. {error}"
                ) from None

    def _read(self, outcome: Outcome, place: int, call: Call, recorded: Recorded) -> Record:
        log, launch = outcome.logs.pop(place), self._plan.launches[place]
        assert call.logging
        if not (log.is_whole or call.logging.strays_only):
            raise too_large(launch, log.needed[0], min(call.logging.max_rows, log.needed[0] - 1))
        return read_log(self._plan, launch, recorded, log)

    def run(
        self, poisons: Sequence[int] = POISONS[:1], results: Sequence[str] = ()
    ) -> tuple[list[Outcome], dict[int, Record]]:
        """The outcomes, and the record of each launch that keeps one, by its place."""
        outcomes = self._run(self._calls, poisons, results)
        return outcomes, {
            place: self._read(outcomes[0], place, self._calls[place], recorded)
            for place, recorded in self._recorded.items()
        }


def record_of(
    harness: Harness,
    plan: Plan,
    launch: Launch,
    arguments: Callable[[], Mapping[str, Any]],
    limit: int = MAX_TRACED,
) -> Record:
    _check_size(plan, launch, limit)  # Before any arguments are made up.
    recorder = Recorder(harness, plan, arguments())
    recorder.add_earlier(launch)
    recorder.add_recorded(launch, limit)
    return [*recorder.run()[1].values()][-1]


def refuse_divergence(harness: Harness, plan: Plan, arguments: Mapping[str, Any]) -> None:
    """Before plain text runs: try the barriers that are not provably safe, where that is quick."""
    for launch in plan.kernels:
        try:
            if not may_diverge(plan, launch):
                continue
            tried = record_of(harness, plan, launch, lambda: arguments, _MAX_TRIED)
        except ClfuseError:  # Whatever is wrong, the plain run will say.
            return
        if found := find_divergence(tried):
            raise DeviceError(
                f"The kernel was not run, as it may hang the device: "
                f"{in_order(missed_barriers(tried, found))[0]}. Every work-item of a group must "
                "reach each barrier."
            )

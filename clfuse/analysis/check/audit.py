"""Record the kernels that the user wrote, to find the faults that their values may not show."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from clfuse.analysis.check.stages import handed_on
from clfuse.analysis.harness import Harness
from clfuse.analysis.trace.recorder import Recorder, may_diverge
from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.touches import Touches, touches_in
from clfuse.core.errors import ClfuseError, LimitError
from clfuse.core.layout import span_of
from clfuse.lowering.launch import Launch
from clfuse.lowering.plan import Plan
from clfuse.runtime.guarded import POISONS, Outcome
from clfuse.runtime.job import GUARD_BYTES

# On the accesses of one kernel. A record of more would take far more memory than the check does.
MAX_AUDITED = 2**23
# Data may steer a kernel's accesses, so one that makes only so many is recorded on each sample.
_CHEAP = 2**18


@dataclass(frozen=True)
class Audit:
    traces: list[Trace] = field(default_factory=list)  # of the kernels that were wholly recorded
    strays: list[Touches] = field(default_factory=list)
    # Of the recorded run, where they must or may stand for those of the plain kernels.
    outcomes: list[Outcome] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    # The limit for the check's other samples: 0 for only their strays, and None for nothing.
    next_limit: int | None = None

    @property
    def faulty(self) -> Trace | None:
        return next((each for each in self.traces if each.racing or each.faults), None)

    @property
    def diverges(self) -> bool:
        return any(part.reason == "divergent" for each in self.traces for part in each.faults)


def _is_users(plan: Plan, launch: Launch) -> bool:
    return launch.is_text or not plan.is_generated


def _is_near(touched: Touches) -> bool:
    """Whether the guard zones would catch these strays."""
    size, offsets = touched.spec.dtype.itemsize, touched.accesses.offsets
    reach = GUARD_BYTES - touched.accesses.site.size
    end = span_of(touched.spec) * size + reach
    return not touched.is_local and offsets.min() >= -reach and offsets.max() <= end


def _recorded(
    harness: Harness,
    plan: Plan,
    arguments: Mapping[str, Any],
    limit: int,
    sweeping: bool,
) -> Audit:
    """With a limit of 0, only strays are looked for."""
    recorder, results = Recorder(harness, plan, arguments), (*plan.results, *handed_on(plan))
    for launch in plan.launches:
        if limit and _is_users(plan, launch):
            recorder.add_recorded(launch, limit)
        elif launch.is_text or plan.may_stray:
            recorder.add_contained(launch, 0)
        else:
            recorder.add_plain(launch)
    # A sweep is spared the build of each shape's plain text.
    outcomes, records = recorder.run(POISONS, results) if sweeping else recorder.run()
    traces, strays = [], []
    for place, record in records.items():
        launch = plan.launches[place]
        if record.overruns or (limit and _is_users(plan, launch)):
            traces.append(Trace(plan, launch, record))
        strays += [t for t in touches_in(plan, launch, record) if len(t.strays().positions)]
    if Audit(traces).diverges:  # It ran with too few barriers, so its strays prove nothing.
        return Audit(traces)
    if not all(_is_near(each) for each in strays if each.launch.is_text):
        outcomes = outcomes if sweeping else recorder.run(POISONS, results)[0]
    elif strays or not sweeping or any(record.overruns for record in records.values()):
        outcomes = []
    rows = sum(len(each.items) for record in records.values() for each in record.accesses)
    is_needed = limit and (rows <= _CHEAP or any(may_diverge(plan, k) for k in plan.kernels))
    return Audit(traces, strays, outcomes, recorder.doubts, limit if is_needed else 0)


def audit_of(
    harness: Harness,
    plan: Plan,
    arguments: Mapping[str, Any],
    sweeping: bool,
    limit: int | None = MAX_AUDITED,
) -> Audit:
    """What cannot be recorded is a doubt. If the text cannot even run, the plain run says why."""
    if not any(_is_users(plan, launch) for launch in plan.kernels):
        return Audit()
    doubts = []
    try:
        if limit:
            try:
                return _recorded(harness, plan, arguments, limit, sweeping)
            except LimitError as error:
                doubts.append(f"races were not looked for. {str(error).removesuffix('.')}")
        if limit is None or not plan.has_text:  # IR is contained whenever it runs.
            return Audit(doubts=doubts)
        return replace(_recorded(harness, plan, arguments, 0, sweeping), doubts=doubts)
    except ClfuseError as error:
        why = str(error).splitlines()[0].removesuffix(".")
        return Audit(
            doubts=[f"races and stray loads were not looked for, as no record was made. {why}"]
        )

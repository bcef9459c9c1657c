"""Put into words what a record shows besides strays: races, unset reads and missed barriers."""

from collections.abc import Iterator, Sequence

import numpy as np

from clfuse.analysis.check.audit import Audit
from clfuse.analysis.check.quoting import quoted
from clfuse.analysis.trace.races import Race, race_at
from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.violations import Violations, in_order
from clfuse.core.formatting import counted
from clfuse.lowering.plan import Plan
from clfuse.runtime.oclgrind import Finding

_MAX_TOLD = 4  # of each kind of fault, in one kernel


def _quotes(trace: Trace, *lines: int | None) -> str:
    own = dict.fromkeys(filter(None, lines))
    return "".join(quoted(trace.launch, line, numbered=len(own) > 1) for line in own)


def _kinds_of_race(trace: Trace) -> Iterator[tuple[Race, int]]:
    """For each tensor and pair of lines, the first race, and how many there are."""
    lines = np.array([each.site.line for each in trace.record.accesses], np.int64)
    for races in trace.racing:
        pairs = np.sort(lines[races.sites], axis=0)
        _, places, counts = np.unique(
            pairs[0] << 32 | pairs[1], return_index=True, return_counts=True
        )
        for place, count in zip(places, counts, strict=True):
            yield race_at(trace.record, races, place), int(count)


def _grouped(trace: Trace, reason: str) -> list[list[Violations]]:
    groups: dict[tuple[str, int], list[Violations]] = {}
    for part in trace.faults:
        if part.reason == reason:
            groups.setdefault((part.tensor, 0 if part.tensor else part.site.line), []).append(part)
    return list(groups.values())[:_MAX_TOLD]


def about_hazards(plan: Plan, traces: Sequence[Trace]) -> Iterator[str]:
    for trace in traces:
        where = f" in {trace.launch.name}" * (len(plan.kernels) > 1)
        for parts in _grouped(trace, "divergent"):
            found = in_order(parts)
            yield (
                f"In {counted(len(found), 'work-group')}, some work-items miss a barrier{where}, "
                f"which may hang a device. First, {found[0]}:"
                + _quotes(trace, found[0].line, found[0].other_line)
            )
        if _grouped(
            trace, "divergent"
        ):  # All else in its record may come of the barriers it skipped.
            continue
        kinds = list(_kinds_of_race(trace))
        for race, count in kinds[:_MAX_TOLD]:
            yield (
                f"{counted(count, 'race')} on {race.tensor}{where}. First, {race}:"
                + _quotes(trace, race.first.line, race.second.line)
            )
        if others := sum(count for _, count in kinds[_MAX_TOLD:]):
            yield f"{counted(others, 'more race')} on other lines. trace().races has them all."
        for reason, noun, what in (
            ("overrun", "access", "outside a private array or table"),
            ("unset", "read", "of unset local memory"),
            ("no start", "read", "of a result with no start"),
            ("read-only", "store", "to an input"),
            ("other part", "store", "outside the updated part"),
        ):
            for found in map(in_order, _grouped(trace, reason)):
                head = f"{counted(len(found), noun)} {what}{where}"
                yield f"{head}. First, {found[0]}:{_quotes(trace, found[0].line)}"


def findings_of(audit: Audit) -> list[Finding]:
    """One for each kind of fault on each line, in the words that Oclgrind has for it."""
    found: dict[tuple[str, int], Finding] = {}

    def add(message: str, line: int, work_item: tuple[int, int]) -> None:
        found.setdefault((message, line), Finding(message, line, work_item))

    others = (part for trace in audit.traces for part in trace.faults if part.reason != "outside")
    for part in (*(touched.outside() for touched in audit.strays), *others):
        site, first = part.site, part.at(int(part.items.argmin()))
        access = f"{'read' if site.kind == 'load' else 'write'} of size {site.size}"
        message = {
            "divergent": "Work-group divergence detected (barrier)",
            "overrun": f"Invalid {access} at private memory",
            "unset": "Uninitialized value read from local memory",
            "no start": "Uninitialized value read from global memory",
        }.get(part.reason, f"Invalid {access} at {site.space} memory")
        add(message, site.line, first.work_item)
    for trace in audit.traces:
        for race, _ in _kinds_of_race(trace):
            kind = "Read-write" if race.second.kind == "load" else "Write-write"
            add(f"{kind} data race at {race.space} memory", race.second.line, race.second.work_item)
    return list(found.values())

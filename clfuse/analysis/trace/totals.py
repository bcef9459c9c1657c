"""What some launches did in all, to set one program beside another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from clfuse.analysis.trace.run import Trace
from clfuse.core.layout import Spec


@dataclass(frozen=True)
class Totals:
    """Measured, but for the last three, which are by the model of a warp."""

    bytes_loaded: int  # from global memory. An atomic both loads and stores.
    bytes_stored: int
    local_bytes: int  # the most that a group's local arrays take
    local_accesses: int
    atomics: int
    barriers: int  # the most that a launch's work-items pass, on average
    cache_lines: int  # summed over every access of every warp
    bank_conflict: int  # the worst
    active_lanes: float  # the mean over every access of every warp


def _bytes(spec: Spec) -> int:
    return math.prod(spec.shape) * spec.dtype.itemsize


def totals(traces: Sequence[Trace]) -> Totals:
    sites = [site for trace in traces for site in trace.sites]
    records = [trace.record for trace in traces]

    def moved(other: str) -> int:
        return sum(s.count * s.size for s in sites if s.space == "global" and s.kind != other)

    accesses = sum(site.count / site.active_lanes for site in sites)
    return Totals(
        bytes_loaded=moved("store"),
        bytes_stored=moved("load"),
        local_bytes=max(
            sum(_bytes(each.specs[n]) for n, space in each.spaces.items() if space == "local")
            for each in records
        ),
        local_accesses=sum(site.count for site in sites if site.space == "local"),
        atomics=sum(site.count for site in sites if site.kind == "atomic"),
        barriers=max(
            round(sum(len(b.items) for b in each.barriers) / max(math.prod(each.global_size), 1))
            for each in records
        ),
        cache_lines=sum(cost.total_lines for trace in traces for cost in trace.site_costs),
        bank_conflict=max((site.bank_conflict for site in sites), default=1),
        active_lanes=sum(site.count for site in sites) / accesses if accesses else 0.0,
    )

"""What each access in the text costs, by the model of a warp."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from clfuse.analysis.trace import warps
from clfuse.analysis.trace.record import Accesses, Record
from clfuse.analysis.trace.warps import LANES, Groups, WarpAccesses
from clfuse.core.layout import Array
from clfuse.ir.record import Kind, Space


@dataclass(frozen=True, eq=False)
class WarpAccess:
    """One access by one warp: its active lanes, and the byte at which each starts."""

    group: tuple[int, ...]  # (batch, row, column)
    warp: int  # within that group
    lanes: Array
    offsets: Array


@dataclass(frozen=True)
class AccessSite:
    """One load, store or atomic in the text, on one tensor or local array.

    The addresses were measured. The last three figures are those of the model of a warp, which
    leaves out an asynchronous copy: it has 1, 0 and 32.
    """

    line: int
    tensor: str
    space: Space
    kind: Kind
    count: int  # the times that a work-item made it
    bank_conflict: int = 1  # the most words that a warp asks of one bank at once; 1 is none
    cache_lines: int = 0  # the most 64-byte lines that a warp touches; 0 in local memory
    active_lanes: float = LANES  # the mean number of a warp's lanes that take part
    size: int = field(default=0, repr=False)  # the bytes that a lane moves

    @property
    def what(self) -> str:
        return f"{self.kind} {'on' if self.kind == 'atomic' else 'of'} {self.tensor}"


@dataclass(frozen=True, eq=False)
class SiteCost:
    """A site, with the sums over its warps' accesses that notes and pictures are chosen by."""

    site: AccessSite
    worst: WarpAccess | None = None  # the first with its `bank_conflict` or `cache_lines`
    least_lines: int = 0  # that would hold the bytes of `worst`
    total_lines: int = 0
    total_least_lines: int = 0
    lanes: float = LANES  # the mean number that its warps have, active or not
    idle_by_group: Array | None = None  # the lanes that sat out their warp's access


def site_costs(record: Record) -> tuple[SiteCost, ...]:
    """One for each access that was made, in the order of the lines."""
    groups = Groups.of(record.global_size, record.local_size)
    made = (each for each in record.accesses if len(each.items))
    return tuple(_cost(groups, each) for each in sorted(made, key=lambda each: each.site.line))


def worst_site(
    costs: Iterable[SiteCost], space: Space, tensor: str | None = None, line: int | None = None
) -> SiteCost | None:
    """The one with the worst bank conflict, or the most cache lines wasted; then the busiest."""
    own = [
        cost
        for cost in costs
        if cost.worst and cost.site.space == space
        if tensor in (None, cost.site.tensor) and line in (None, cost.site.line)
    ]
    return max(
        own,
        key=lambda c: (c.site.bank_conflict, c.total_lines - c.total_least_lines, c.site.count),
        default=None,
    )


def _cost(groups: Groups, runs: Accesses) -> SiteCost:
    site, count = runs.site, len(runs.items)
    facts = (site.line, runs.tensor, site.space, site.kind, count)
    if site.is_copy:
        return SiteCost(AccessSite(*facts, size=site.size))
    accesses = WarpAccesses(groups, runs.items, runs.paths)
    rows = accesses.by_lane(runs.offsets)
    if site.space == "local":
        costs = np.concatenate([warps.bank_conflicts(each, site.size) for each in rows])
        lines = least = np.zeros_like(costs)
    else:
        lines, least = np.concatenate([warps.cache_lines(each, site.size) for each in rows], axis=1)
        costs = lines
    worst = _first_worst(accesses, costs, runs.order)
    conflict = int(costs[worst]) if site.space == "local" else 1
    lanes = groups.lanes_of(accesses.warps)
    idle = lanes - accesses.active
    return SiteCost(
        AccessSite(*facts, conflict, int(lines[worst]), count / len(costs), site.size),
        _access(groups, runs, np.flatnonzero(accesses.numbers == worst)),
        int(least[worst]),
        int(lines.sum()),
        int(least.sum()),
        float(lanes.mean()),
        np.bincount(accesses.warps // groups.warps, idle, math.prod(groups.counts))
        if idle.any()
        else None,
    )


def _first_worst(accesses: WarpAccesses, costs: Array, order: Array) -> int:
    """Of the dearest accesses, the fullest; then the first warp's, and its earliest."""
    chosen = np.flatnonzero(costs == costs.max())
    chosen = chosen[accesses.active[chosen] == accesses.active[chosen].max()]
    is_chosen = np.zeros(len(costs), bool)
    is_chosen[chosen[accesses.warps[chosen] == accesses.warps[chosen].min()]] = True
    own = np.flatnonzero(is_chosen[accesses.numbers])
    return int(accesses.numbers[own[order[own].argmin()]])


def _access(groups: Groups, runs: Accesses, own: Array) -> WarpAccess:
    places = groups.places[runs.items[own]]
    group, warp = divmod(int(places[0]) // LANES, groups.warps)
    by_lane = np.argsort(places)
    offsets = runs.offsets[own][by_lane].astype(np.int64)
    return WarpAccess(groups.index(group), warp, places[by_lane] % LANES, offsets)

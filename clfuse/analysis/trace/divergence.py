"""Which lanes of one work-group take part in each access, in the order of time."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from clfuse.analysis.trace.record import Accesses, Barriers, Record
from clfuse.analysis.trace.sites import SiteCost
from clfuse.analysis.trace.warps import Groups, numbered
from clfuse.core.layout import Array
from clfuse.ir.record import Site


@dataclass(frozen=True, eq=False)
class Stretch:
    """Accesses in a row, with no barrier between, that the same work-items make."""

    lines: frozenset[int]
    accesses: int
    active: Array  # for each work-item, in the group's linear order
    interval: int  # the barriers before it


def most_divergent(costs: Iterable[SiteCost]) -> int | None:
    """The number of the first group with the most idle lanes, if any has some."""
    idle = [cost.idle_by_group for cost in costs if cost.idle_by_group is not None]
    return int(np.sum(idle, axis=0).argmax()) if idle else None


def stretches(record: Record, group: int) -> list[Stretch]:
    groups = Groups.of(record.global_size, record.local_size)
    sites: list[Site] = []  # of each step, which is a site reached by one path
    parts = []
    everything: list[Accesses | Barriers] = [*record.accesses, *record.barriers]
    for runs in (each for each in everything if not each.site.is_copy):
        own, members = groups.members(group, runs.items)
        paths, count = numbered(runs.paths[own])
        parts.append(np.stack([paths + len(sites), members, runs.order[own]]))
        sites += [runs.site] * count
    if not sites:
        return []
    steps, members, order = np.concatenate(parts, axis=1)
    active = np.zeros((len(sites), groups.size), bool)
    active[steps, members] = True
    found: list[Stretch] = []
    interval = 0
    for step in _in_order(sites, steps, members, order):
        line, last = sites[step].line, found[-1] if found else None
        if sites[step].kind == "barrier":
            interval += 1
        elif last and last.interval == interval and (last.active == active[step]).all():
            found[-1] = replace(last, lines=last.lines | {line}, accesses=last.accesses + 1)
        else:
            found.append(Stretch(frozenset([line]), 1, active[step], interval))
    return found


def _in_order(sites: list[Site], steps: Array, members: Array, order: Array) -> list[int]:
    """The steps in an order that every work-item's own agrees with, and otherwise by line."""
    by_item = np.lexsort((order, members))
    steps, follows = steps[by_item], np.diff(members[by_item]) == 0
    pairs = np.unique((steps[:-1] * len(sites) + steps[1:])[follows])
    later: list[list[int]] = [[] for _ in sites]
    waits = [0] * len(sites)
    for first, second in zip(
        *(half.tolist() for half in np.divmod(pairs, len(sites))), strict=True
    ):
        later[first].append(second)
        waits[second] += 1
    queue = [(waits[step] > 0, site.line, step) for step, site in enumerate(sites)]
    heapq.heapify(queue)  # A step that still waits is taken only to break a cycle, as of a goto.
    done: dict[int, None] = {}
    while queue:
        if (step := heapq.heappop(queue)[2]) not in done:
            done[step] = None
            for second in later[step]:
                waits[second] -= 1
                if not waits[second]:
                    heapq.heappush(queue, (False, sites[second].line, second))
    return list(done)

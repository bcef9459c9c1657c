"""Find barriers that part of a work-group missed."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from clfuse.analysis.trace.items import groups_of
from clfuse.analysis.trace.record import Record
from clfuse.analysis.trace.slots import NONE, lowest
from clfuse.analysis.trace.violations import Violations
from clfuse.core.layout import Array


class Divergence(NamedTuple):
    """Each array has an entry for each group whose items disagree, at their first disagreement."""

    groups: Array
    passed: Array  # the barriers that all its items had passed together
    items: Array  # an item that waits
    sites: Array  # and where, as a place in `record.barriers`
    missed_by: Array
    other_sites: Array  # where that one waits instead, or -1


def find_divergence(record: Record) -> Divergence | None:
    """The items of a group must reach the same barriers, in the same calls and rounds of loops."""
    if not record.barriers:
        return None
    sizes = record.global_size, record.local_size
    total, size = map(math.prod, sizes)
    items = np.concatenate([each.items for each in record.barriers]).astype(np.int64)
    order = np.concatenate([each.order for each in record.barriers])
    marks = np.concatenate(
        [n << 32 | b.paths.view(np.uint32).astype(np.int64) for n, b in enumerate(record.barriers)]
    )
    by = np.argsort(items << 32 | order)
    items, marks = items[by], marks[by]
    counts = np.bincount(items, minlength=total)
    starts = np.cumsum(counts) - counts
    group_of = groups_of(np.arange(total), *sizes)
    members = np.argsort(group_of, kind="stable").reshape(-1, size)
    # Each item is compared with the one of its group that reaches the most barriers.
    leaders = members[np.arange(len(members)), counts[members].argmax(axis=1)]
    passed = np.arange(len(items)) - starts[items]
    differs = marks != marks[starts[leaders[group_of[items]]] + passed]
    parted = lowest(total, items[differs], passed[differs])
    parted = np.minimum(parted, np.where(counts < counts[leaders[group_of]], counts, NONE))
    others = members[np.arange(len(members)), parted[members].argmin(axis=1)]
    groups = np.flatnonzero(parted[others] != NONE)
    if not len(groups):
        return None
    leaders, others = leaders[groups], others[groups]
    passed = parted[others]
    sites, instead = (marks.take(starts[x] + passed, mode="clip") >> 32 for x in (leaders, others))
    instead = np.where(passed < counts[others], instead, -1)
    return Divergence(groups, passed, leaders, sites, others, instead)


def missed_barriers(record: Record, found: Divergence) -> Iterator[Violations]:
    lines = np.array([*(each.site.line for each in record.barriers), 0])
    for place in np.unique(found.sites):
        own, site = found.sites == place, record.barriers[place].site
        items, others = found.items[own], (found.missed_by[own], lines[found.other_sites[own]])
        nowhere = np.empty((len(items), 0), np.int64)
        yield Violations("", site, "divergent", record.global_size, items, nowhere, *others)

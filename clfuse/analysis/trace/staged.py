"""Staged copies, which a record shows at their start, though each may land as late as its wait."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clfuse.analysis.trace.items import groups_of
from clfuse.analysis.trace.record import Accesses, Record
from clfuse.analysis.trace.touches import Touches
from clfuse.core.layout import Array
from clfuse.ir.record import Field, Site

_NEVER = 2**31 - 1


def _paired(major: Array, minor: Array) -> Array:
    return np.asarray(major.astype(np.int64) << 32 | minor)


def with_landings(
    accesses: Sequence[Accesses], sites: Sequence[Site], rows: Array
) -> list[Accesses]:
    """Give each staged store the first wait of its work-item that covers it."""
    if not any(each.site.is_staged for each in accesses):
        return list(accesses)

    def marks(kind: str) -> Array:
        """The work-item and the place in the log of each, in that order."""
        own = [number for number, site in enumerate(sites) if site.kind == kind]
        places = np.flatnonzero(np.isin(rows[:, Field.SITE], own))
        return np.sort(_paired(rows[places, Field.ITEM], places))

    commits, waits = marks("commit"), marks("wait")

    def commits_before(moments: Array) -> Array:
        first = np.searchsorted(commits, moments >> 32 << 32)
        return np.asarray(np.searchsorted(commits, moments) - first)

    items, places = waits >> 32, waits & _NEVER
    done = np.maximum(commits_before(waits) - rows[places, Field.OFFSET], 0)  # whole batches
    covered = np.maximum.accumulate(_paired(items, done))
    intervals = rows[places, Field.LOCAL_INTERVAL]
    items, places, intervals = (np.append(x, _NEVER) for x in (items, places, intervals))

    def landed(runs: Accesses) -> Accesses:
        batches = commits_before(_paired(runs.items, runs.order))
        wait = np.searchsorted(covered, _paired(runs.items, batches), "right")
        wait[items[wait] != runs.items] = -1
        return replace(runs, landed_order=places[wait], landed_intervals=intervals[wait])

    return [landed(each) if each.site.is_staged else each for each in accesses]


class _Cells(NamedTuple):
    """Accesses, cell by cell. A place is a cell of one group's array."""

    places: Array
    sites: Array
    items: Array
    values: Array
    intervals: Array
    order: Array
    landed_intervals: Array
    landed_order: Array


def _cells(record: Record, site: int, touched: Touches, unit: int, size: int) -> _Cells:
    runs, lanes = touched.accesses, touched.inside(unit)
    groups = groups_of(runs.items, record.global_size, record.local_size)
    count = len(lanes.positions)
    values = np.zeros(count, np.uint8) if runs.values is None else lanes.values(runs.values)
    started, landed = (runs.intervals, runs.order), (runs.landed_intervals, runs.landed_order)
    times = (*started, *(x if x is not None else y for x, y in zip(landed, started, strict=True)))
    places = lanes.of(groups * np.int64(size)) + lanes.positions
    return _Cells(places, np.full(count, site), lanes.of(runs.items), values, *map(lanes.of, times))


def in_flight(
    record: Record, own: Mapping[int, Touches], unit: int, size: int, rounds: int
) -> Iterator[Array]:
    """Accesses to a cell that a copy is on its way to, as the columns of `races._search`.

    Only a wait orders a work-item after its own copy, and others need a barrier after that. Those
    in the interval in which the copy started race as they would with any store.
    """
    if not any(each.accesses.site.is_staged for each in own.values()):
        return
    cells = {site: _cells(record, site, each, unit, size) for site, each in own.items()}
    staged = (cells[site] for site, each in own.items() if each.accesses.site.is_staged)
    copies = _Cells(*map(np.concatenate, zip(*staged, strict=True)))
    for is_own in (False, True)[: 2 * bool(len(copies.places))]:

        def moments(of: _Cells, is_own: bool = is_own) -> Array:
            if is_own:
                return _paired(of.items * np.int64(size) + of.places % size, of.order)
            return _paired(of.places, of.intervals)

        ranked = np.argsort(moments(copies))
        started = moments(copies)[ranked]
        for site, later in cells.items():
            now = moments(later)
            before = np.searchsorted(started, now) - 1  # the last copy to that cell, if any
            last = ranked[before]
            hits = (before >= 0) & (started[before] >> 32 == now >> 32)
            if is_own:
                hits &= later.order < copies.landed_order[last]
            else:
                hits &= later.intervals <= copies.landed_intervals[last]
                hits &= later.items != copies.items[last]
            if own[site].kind == "store":
                hits &= later.values != copies.values[last]
            if hits.any():
                group, cell = np.divmod(later.places[hits], size)
                keys, first = (group * rounds + later.intervals[hits]) * size + cell, last[hits]
                sites = copies.sites[first], later.sites[hits]
                yield np.array([keys, *sites, copies.items[first], later.items[hits]], np.int64)

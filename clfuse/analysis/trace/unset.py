"""Find reads of local memory, or of a result with no start, that nothing stored."""

import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from clfuse.analysis.trace.items import groups_of
from clfuse.analysis.trace.record import Record
from clfuse.analysis.trace.slots import Slots, lowest
from clfuse.analysis.trace.touches import AccessParts, Touches
from clfuse.analysis.trace.violations import Reason, Violations
from clfuse.core.layout import Array, span_of


def _unset(record: Record, setters: list[Touches], readers: list[Touches]) -> Iterator[Violations]:
    """A read in the interval of another item's first store is not among these: it is a race."""
    spec, sizes = readers[0].spec, (record.global_size, record.local_size)
    unit = math.gcd(*(each.unit for each in setters + readers))
    parts = spec.dtype.itemsize // unit
    is_local = readers[0].is_local
    if not is_local:  # Nothing orders two groups, so the launch is as one group with no barriers.
        sizes = (record.global_size, record.global_size)
    cells, groups = span_of(spec) * parts, math.prod(sizes[0]) // math.prod(sizes[1])

    def intervals_of(each: Touches, lanes: AccessParts) -> Array:
        return np.asarray(lanes.of(each.accesses.intervals) * is_local)

    def keys_of(each: Touches, lanes: AccessParts) -> Array:
        first = groups_of(each.accesses.items, *sizes) * np.int64(cells)
        return np.asarray(lanes.of(first) + lanes.positions)

    columns = [[np.empty(0, np.int64)] * 4]
    for each in setters:
        runs, lanes = each.accesses, each.inside(unit)
        columns.append(
            [
                keys_of(each, lanes),
                intervals_of(each, lanes),
                *map(lanes.of, (runs.items, runs.order)),
            ]
        )
    keys, intervals, items, order = map(np.concatenate, zip(*columns, strict=True))
    slots = Slots(groups * cells, [keys])
    stored = slots(keys)
    since = lowest(slots.count, stored, intervals)
    early = intervals == since[stored]
    low, high, when = (lowest(slots.count, stored[early], x[early]) for x in (items, -items, order))
    for each in readers:
        runs, lanes = each.accesses, each.inside(unit)
        read = slots(keys_of(each, lanes))
        is_unset = intervals_of(each, lanes) <= since[read]
        if not is_unset.any():
            continue
        lanes, read = lanes.where(is_unset), read[is_unset]
        is_alone = (low[read] == lanes.of(runs.items)) & (low[read] == -high[read])
        is_early = is_alone & (lanes.of(runs.order) < when[read])
        lanes = lanes.where((intervals_of(each, lanes) < since[read]) | is_early)
        reason: Reason = "unset" if is_local else "no start"
        yield each.violations(reason, lanes._replace(positions=lanes.positions // parts))


def unset_reads(
    record: Record, touches: Sequence[Touches], poisoned: Collection[str] = ()
) -> Iterator[Violations]:
    """An atomic reads its cell too. If that was unset, the loads after it are not also blamed."""
    for name in dict.fromkeys(t.tensor for t in touches if t.is_local or t.tensor in poisoned):
        loads, stores, atomics = (
            [each for each in touches if (each.tensor, each.kind) == (name, kind)]
            for kind in ("load", "store", "atomic")
        )
        for setters, readers in ((stores + atomics, loads), (stores, atomics)):
            if readers:
                yield from _unset(record, setters, readers)

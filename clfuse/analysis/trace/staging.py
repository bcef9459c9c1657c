"""What one work-group put into local memory, where each value came from, and who read it.

A local load is followed to the store that it read, by their order. That store is followed to a
global load, by its value: the same work-item must have loaded that very value before.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clfuse.analysis.trace.items import groups_of
from clfuse.analysis.trace.record import Record
from clfuse.analysis.trace.touches import Touches
from clfuse.core.layout import Array


class Moves(NamedTuple):
    """Accesses, element by element. Each array has an entry for each."""

    sites: Array  # the place in `record.accesses`, which gives the tensor and the line
    items: Array
    positions: Array  # in the tensor's buffer or the local array, in elements
    intervals: Array
    order: Array


@dataclass(frozen=True)
class Staged:
    """One local array in one work-group. Atomics count among both its stores and its loads."""

    stores: Moves
    loads: Moves
    read_from: Array  # for each load, the place in `stores` of what it read, or -1
    # For each store, the global load whose value it holds: its place in `record.accesses`, or -1
    # if the value was computed, and the element's position in that tensor's buffer.
    origin_sites: Array
    origin_positions: Array


def _joined(parts: Sequence[Array], dtype: type = np.int64) -> Array:
    return np.concatenate([np.empty(0, dtype), *parts])


def _moves(own: dict[int, Touches]) -> Moves:
    parts = []
    for place, each in own.items():
        lanes, runs = each.inside(), each.accesses
        items, intervals, order = map(lanes.of, (runs.items, runs.intervals, runs.order))
        parts.append((np.full(len(items), place), items, lanes.positions, intervals, order))
    return Moves(*(_joined([part[n] for part in parts]) for n in range(len(Moves._fields))))


def _latest(keys: Sequence[Array], times: Sequence[Array], stores: int) -> Array:
    """For each entry after the first `stores`, the last of those before it with the same keys."""
    order = np.lexsort((*times[::-1], *keys))
    last = np.maximum.accumulate(np.where(order < stores, np.arange(len(order)), -1))
    is_found = last >= 0
    for key in keys:
        is_found &= key[order] == key[order[last]]
    found = np.empty(len(order), np.int64)
    found[order] = np.where(is_found, order[last], -1)
    return found[stores:]


def _read_from(stores: Moves, loads: Moves) -> Array:
    """An item's own store since the last barrier, or else the last one before that barrier."""
    both, count = Moves(*map(np.concatenate, zip(stores, loads, strict=True))), len(stores.items)
    is_store = np.arange(len(both.items)) < count
    own = _latest((both.positions, both.items, both.intervals), (both.order, is_store), count)
    earlier = _latest((both.positions,), (both.intervals, is_store, both.order), count)
    return np.where(own >= 0, own, earlier)


def _stored(each: Touches) -> Array | None:
    values = each.accesses.values
    if values is None or each.unit != each.spec.dtype.itemsize:
        return None
    return each.inside().values(values).view(each.spec.dtype)


def _loaded(each: Touches, record: Record) -> Array | None:
    lanes, before = each.inside(), record.before.get(each.tensor)
    if before is None:
        return None
    # The kernel's own offsets, since its buffer may be a padded copy.
    places = lanes.of(each.accesses.offsets) // before.itemsize
    if each.unit == before.itemsize:
        places = (
            places + (np.arange(len(places)) if lanes.kept is None else lanes.kept) % lanes.width
        )
    return np.asarray(before[places])


def _keys(values: Array, as_bits: bool) -> Array:
    if as_bits:
        return values.view(f"u{values.itemsize}").astype(np.uint64)
    with np.errstate(invalid="ignore"):
        return values.astype(np.float64).view(np.uint64)


def _match(items: Array, keys: Array, order: Array, loads: int) -> Array:
    """For each entry after the first `loads`, which are stores, the load that it took, or -1.

    Where an item loads one value several times and then stores it, they are paired in turn.
    """
    by = np.lexsort((order, keys, items))
    items, keys, is_load, places = items[by], keys[by], by < loads, np.arange(len(by))
    is_new = np.r_[True, (items[1:] != items[:-1]) | (keys[1:] != keys[:-1])]
    is_start = is_new | np.r_[True, is_load[1:] != is_load[:-1]]
    run, starts = np.cumsum(is_start) - 1, np.flatnonzero(is_start)
    lengths, start = np.diff(starts, append=len(by)), starts[run]
    taken = places - np.minimum(lengths[run], lengths[run - 1])
    # One load may be stored twice, but a spare zero is more likely to fill an edge.
    is_found = ~is_load & ~is_new[start] & ((taken < start) | (keys != 0))
    found = np.empty(len(by), np.int64)
    found[by] = np.where(is_found, by[np.minimum(taken, start - 1)], -1)
    return found[loads:]


def _origins(record: Record, own: dict[int, Touches]) -> tuple[Moves, Array, Array]:
    """All the local stores whose values are known, and the site and position of each's origin."""
    values = {
        place: _stored(each) if each.is_local else _loaded(each, record)
        for place, each in own.items()
        if each.kind == ("store" if each.is_local else "load")
    }
    known = {place: found for place, found in values.items() if found is not None}
    outer, inner = ([n for n in known if own[n].is_local == local] for local in (False, True))
    loads, stores = (_moves({n: own[n] for n in places}) for places in (outer, inner))
    taken = np.full(len(stores.items), -1)
    if not len(loads.items):
        return stores, taken, taken
    items, order = np.r_[loads.items, stores.items], np.r_[loads.order, stores.order]
    for as_bits in (True, False):  # A value may be widened on its way, or held as another type.
        keys = _joined([_keys(known[n], as_bits) for n in outer + inner], np.uint64)
        found = _match(items, keys, order, len(loads.items))
        taken = np.where(found >= 0, found, taken)
    sites, positions = (np.where(taken >= 0, x[taken], -1) for x in (loads.sites, loads.positions))
    return stores, sites, positions


def staging(record: Record, touches: Sequence[Touches], group: int) -> dict[str, Staged]:
    """Each local array that the work-group of this row-major number touched."""
    if not any(each.is_local for each in touches):
        return {}
    sizes = record.global_size, record.local_size
    own = {
        place: each.only(groups_of(each.accesses.items, *sizes) == group)
        for place, each in enumerate(touches)
        if each.is_local or each.kind == "load"
    }
    valued, sites, positions = _origins(record, own)
    found = {}
    for name in dict.fromkeys(t.tensor for t in own.values() if t.is_local):
        stores, loads = (
            _moves({n: t for n, t in own.items() if t.tensor == name and t.kind != other})
            for other in ("load", "store")
        )
        origins = np.full((2, len(stores.items)), -1)
        ours = np.isin(valued.sites, stores.sites)
        origins[:, np.isin(stores.sites, valued.sites)] = sites[ours], positions[ours]
        if len(stores.items) or len(loads.items):
            found[name] = Staged(stores, loads, _read_from(stores, loads), *origins)
    return found


def via_local(record: Record, touches: Sequence[Touches], item: int) -> dict[str, list[Array]]:
    """The buffer positions of each tensor whose values this item read from local memory."""
    (group,) = groups_of(np.array([item]), record.global_size, record.local_size)
    found: dict[str, list[Array]] = {}
    for staged in staging(record, touches, int(group)).values():
        read = staged.read_from[(staged.loads.items == item) & (staged.read_from >= 0)]
        sites, positions = staged.origin_sites[read], staged.origin_positions[read]
        for site in np.unique(sites[sites >= 0]):
            found.setdefault(touches[site].tensor, []).append(positions[sites == site])
    return found

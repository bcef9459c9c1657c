"""Find races in a record, whichever order the device happened to take.

A race is two work-items at one cell, at least one storing and not both atomic, with no barrier for
that address space between them. Nothing orders two groups. Two stores of the same bits are none.
Any work-item of a group may do any part of an asynchronous copy, so that is a party of its own.
A staged copy also races with all that touches its cells before it has landed: see `staged`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from clfuse.analysis.trace.items import groups_of, places_of
from clfuse.analysis.trace.listed import listed
from clfuse.analysis.trace.record import Record
from clfuse.analysis.trace.slots import Slots, place_of_lowest
from clfuse.analysis.trace.staged import in_flight
from clfuse.analysis.trace.touches import Touches
from clfuse.analysis.trace.violations import VERBS, named
from clfuse.core.layout import Array, Spec, cells_at, span_of
from clfuse.ir.record import Space

_NOBODY, _SEVERAL = -1, -2


@dataclass(frozen=True)
class Racer:
    """One side of a race. `work_item` is (row, column), and `line` counts from 1."""

    work_item: tuple[int, int]
    line: int
    kind: str  # "load", "store" or "atomic"
    batch: int = 0
    is_copy: bool = field(default=False, repr=False)  # an asynchronous one, by this item's group
    is_staged: bool = field(default=False, repr=False)  # a copy that this item started

    @property
    def who(self) -> str:
        whose = "the asynchronous copy in the group of " * self.is_copy
        return whose + "the staged copy of " * self.is_staged + named(self.work_item, self.batch)


@dataclass(frozen=True)
class Race:
    """`first` changes the cell. It need not have run first."""

    tensor: str
    index: tuple[int, ...]
    first: Racer
    second: Racer
    space: Space = "global"
    same_group: bool = True

    def __str__(self) -> str:
        a, b = self.first, self.second
        other = " other bits to" * (a.kind == b.kind)
        wait = "wait or " * (a.is_copy or b.is_copy or a.is_staged)
        why = (
            f"with no {wait}barrier for {self.space} memory between them"
            if self.same_group
            else "and nothing orders two work-groups"
        )
        return (
            f"{a.who} {VERBS[a.kind]} {self.tensor}{list(self.index)} on "
            f"line {a.line}, and {b.who} {VERBS[b.kind]}{other} it on line "
            f"{b.line}, {why}"
        )


class Races(NamedTuple):
    """Those on one tensor. `sites` and `items` have a row for `first`, and one for `second`."""

    tensor: str
    spec: Spec
    positions: Array
    sites: Array  # places in `record.accesses`
    items: Array


class _Entries(NamedTuple):
    """Accesses, lane by lane. Two race if they have one key and different parties."""

    keys: Array
    parties: Array
    sites: Array
    items: Array
    values: Array


class _Changes:
    """The stores, or the atomics, in each slot."""

    def __init__(self, parts: list[_Entries], slots: Slots) -> None:
        self.entries = _Entries(*map(np.concatenate, zip(*parts, strict=True)))
        self.slots, parties = slots(self.entries.keys), self.entries.parties
        self.ends = [place_of_lowest(slots.count, self.slots, x) for x in (parties, -parties)]
        low, high = (parties[end] for end in self.ends)
        self.party = np.where(self.ends[0] < 0, _NOBODY, np.where(low == high, low, _SEVERAL))

    def against(self, others: _Entries, slots: Array) -> tuple[Array, Array]:
        """Pairs of one of these and one of the others that race."""
        party = self.party[slots]
        hits = np.flatnonzero((party != others.parties) & (party != _NOBODY))
        low, high = (end[slots[hits]] for end in self.ends)
        return np.where(self.entries.parties[low] != others.parties[hits], low, high), hits

    def differing(self) -> Iterator[tuple[Array, Array]]:
        """If two stores differ in both party and bits, some store so differs from an end."""
        shared = np.flatnonzero(self.party[self.slots] == _SEVERAL)
        parties, values = self.entries.parties, self.entries.values
        for end in self.ends:
            ends = end[self.slots[shared]]
            hits = (parties[ends] != parties[shared]) & (values[ends] != values[shared])
            yield ends[hits], shared[hits]


def _pairs(
    by_kind: dict[str, list[_Entries]], space: int
) -> Iterator[tuple[_Entries, _Entries, Array, Array]]:
    """Two sets of entries, and the places in each of pairs that race. Each key is in some pair."""
    slots = Slots(space, [part.keys for part in by_kind["store"] + by_kind["atomic"]])
    for kind, rivals in (("store", ("load", "atomic")), ("atomic", ("load",))):
        if by_kind[kind]:
            changes = _Changes(by_kind[kind], slots)
            for part in (part for rival in rivals for part in by_kind[rival]):
                yield changes.entries, part, *changes.against(part, slots(part.keys))
            for pair in changes.differing() if kind == "store" else ():
                yield changes.entries, changes.entries, *pair


def _search(
    record: Record, own: dict[int, Touches], unit: int, within_groups: bool, rounds: int
) -> Iterator[Array]:
    """Columns of (key, two sites, two items). A key is (group, interval, cell), or a cell."""
    spec, sizes = next(iter(own.values())).spec, (record.global_size, record.local_size)
    cells = span_of(spec) * spec.dtype.itemsize // unit
    groups = math.prod(sizes[0]) // math.prod(sizes[1])
    by_kind: dict[str, list[_Entries]] = {"load": [], "store": [], "atomic": []}
    for site, each in own.items():
        runs, lanes = each.accesses, each.inside(unit)
        keys, items = lanes.positions, lanes.of(runs.items)
        parties = items
        if runs.site.is_copy and math.prod(sizes[1]) > 1:
            parties = math.prod(sizes[0]) + np.int64(site) * groups + groups_of(items, *sizes)
        if within_groups:
            first = (groups_of(runs.items, *sizes) * np.int64(rounds) + runs.intervals) * cells
            keys = keys + lanes.of(first)
        elif rounds > 1:
            parties = groups_of(items, *sizes)
        sites = np.broadcast_to(np.int32(site), len(keys))
        values = sites if runs.values is None else lanes.values(runs.values)
        if len(keys):
            by_kind[each.kind].append(_Entries(keys, parties, sites, items, values))
    space = cells * (groups * rounds if within_groups else 1)
    for a, b, in_a, in_b in _pairs(by_kind, space):
        if len(in_a):
            keys = b.keys[in_b]
            slots = Slots(space, [keys])
            picked = place_of_lowest(slots.count, slots(keys), b.items[in_b])
            in_a, in_b = (places[picked[picked >= 0]] for places in (in_a, in_b))
            columns = b.keys[in_b], a.sites[in_a], b.sites[in_b], a.items[in_a], b.items[in_b]
            yield np.array(columns, np.int64)


def _races_on(record: Record, own: dict[int, Touches]) -> Races | None:
    any_one = next(iter(own.values()))
    unit, spec = math.gcd(*(each.unit for each in own.values())), any_one.spec
    rounds = 1 + max(int(each.accesses.intervals.max()) for each in own.values())
    # With no barrier that fences it, global memory needs one search only: of item against item.
    searches = [True] if any_one.is_local else [False, True][:rounds]
    found = [part for within in searches for part in _search(record, own, unit, within, rounds)]
    found += in_flight(record, own, unit, span_of(spec) * spec.dtype.itemsize // unit, rounds)
    if not found:
        return None
    table = np.concatenate(found, axis=1)
    elements = table[0] // (spec.dtype.itemsize // unit)
    _, first = np.unique(
        elements if any_one.is_local else elements % span_of(spec), return_index=True
    )
    positions = elements[first] % span_of(spec)
    return Races(any_one.tensor, spec, positions, table[1:3, first], table[3:, first])


def find_races(record: Record, touches: Sequence[Touches]) -> list[Races]:
    """One for each cell of a tensor, and for each cell, group and interval of a local array."""
    found = []
    for name in dict.fromkeys(each.tensor for each in touches if each.kind != "load"):
        own = {
            site: each
            for site, each in enumerate(touches)
            if each.tensor == name and len(each.accesses.items)
        }
        if own and (races := _races_on(record, own)):
            found.append(races)
    return found


def race_at(record: Record, races: Races, place: int) -> Race:
    items, sizes = races.items[:, place], (record.global_size, record.local_size)
    sites = [record.accesses[site].site for site in races.sites[:, place]]
    first, second = (
        Racer((row, column), site.line, site.kind, batch, site.is_copy, site.is_staged)
        for site, (batch, row, column) in zip(
            sites, places_of(items, sizes[0]).tolist(), strict=True
        )
    )
    index = tuple(cells_at(races.spec, races.positions[place : place + 1])[0].tolist())
    groups = groups_of(items, *sizes)
    return Race(races.tensor, index, first, second, sites[0].space, bool(groups[0] == groups[1]))


def all_races(record: Record, found: Sequence[Races]) -> Sequence[Race]:
    starts = np.cumsum([0, *(len(races.positions) for races in found)])

    def make(places: Array) -> list[Race]:
        owners = np.searchsorted(starts, places, side="right") - 1
        pairs = zip(owners, places - starts[owners], strict=True)
        return [race_at(record, found[owner], place) for owner, place in pairs]

    return listed(int(starts[-1]), make)

"""One work-group, from barrier to barrier."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from clfuse.analysis.trace.record import Record
from clfuse.analysis.trace.staging import Moves, Staged, staging
from clfuse.analysis.trace.touches import Touches
from clfuse.analysis.trace.warps import Groups
from clfuse.core.deferred import plots
from clfuse.core.errors import OptionError, whole_number
from clfuse.core.formatting import counted, on_lines
from clfuse.core.layout import Array, cells_at

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIRST, _LAST = 4, 2  # The intervals that the text shows, of many.


class Copied(NamedTuple):
    """Those entries of an `Accessed` whose value is that of a global tensor's cell."""

    entries: Array
    cells: Array


@dataclass(frozen=True, eq=False)
class Accessed:
    """The loads, or the stores, of one array in one interval, with an entry for each cell moved."""

    cells: Array  # an index to a row
    work_items: Array  # by their place in the group's linear order; -1 for an asynchronous copy
    lines: Array
    order: Array  # rises through the accesses of one work-item
    origins: Mapping[str, Copied]  # for a local array, by the global tensor's name

    @property
    def makers(self) -> int:
        """How many work-items made them."""
        return len(np.unique(self.work_items[self.work_items >= 0]))


@dataclass(frozen=True, eq=False)
class BarrierInterval:
    """What a group did between two barriers, by array. An atomic is both a load and a store."""

    number: int
    barrier: int | None  # the line of the one that ends it
    loads: dict[str, Accessed]
    stores: dict[str, Accessed]


class GroupTrace:
    """`intervals` has what the group did before its first barrier, and after each.

    `shapes` has each array that it touched, and `local_arrays` names those in local memory.
    """

    def __init__(self, record: Record, touches: Sequence[Touches], index: tuple[int, ...]) -> None:
        self._groups = groups = Groups.of(record.global_size, record.local_size)
        self._touches, self._number = touches, groups.number(index)
        self.batch, self.index, self.shape = index[0], index[1:], groups.shape
        self._barriers, lines = self._barriers_in(record)
        self.intervals = [BarrierInterval(n, line, {}, {}) for n, line in enumerate([*lines, None])]
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.local_arrays: list[str] = []
        for name in dict.fromkeys(each.tensor for each in touches if not each.is_local):
            self._add("loads", self._moves(name, "store"))
            self._add("stores", self._moves(name, "load"))
        for name, staged in staging(record, touches, self._number).items():
            self.local_arrays.append(name)
            self._add(
                "stores", staged.stores, _origins(staged, np.arange(len(staged.stores.items)))
            )
            self._add("loads", staged.loads, _origins(staged, staged.read_from))

    def _barriers_in(self, record: Record) -> tuple[Array, list[int]]:
        """The times at which work-items met barriers, and the lines of the one that met most."""
        parts = [np.zeros((3, 0), np.int64)]
        for each in record.barriers:
            own, members = self._groups.members(self._number, each.items)
            parts.append(np.stack([members, each.order[own], np.full(len(own), each.site.line)]))
        members, order, lines = np.concatenate(parts, axis=1)
        times = _times(members, order)
        by_time = np.argsort(times)
        busiest = members[by_time] == np.bincount(members, minlength=1).argmax()
        return times[by_time], lines[by_time][busiest].tolist()

    def _moves(self, name: str, other_kind: str) -> Moves:
        parts = [np.zeros((len(Moves._fields), 0), np.int64)]
        for place, each in enumerate(self._touches):
            if each.tensor == name and not each.is_local and each.kind != other_kind:
                own = each.only(self._groups.members(self._number, each.accesses.items)[0])
                lanes, runs = own.inside(), own.accesses
                items, intervals, order = map(lanes.of, (runs.items, runs.intervals, runs.order))
                sites = np.full(len(items), place)
                parts.append(np.stack([sites, items, lanes.positions, intervals, order]))
        return Moves(*np.concatenate(parts, axis=1))

    def _add(self, side: str, moves: Moves, origins: Array | None = None) -> None:
        if not len(moves.items):
            return
        first = self._touches[moves.sites[0]]
        self.shapes[first.tensor] = first.spec.shape
        members = self._groups.members(self._number, moves.items)[1]
        passed = np.searchsorted(self._barriers, _times(members, moves.order))
        passed -= np.searchsorted(self._barriers, _times(members, np.array(0)))
        cells = cells_at(first.spec, moves.positions)
        lines = np.array([each.line for each in self._touches])[moves.sites]
        members[np.array([each.accesses.site.is_copy for each in self._touches])[moves.sites]] = -1
        by_interval = np.argsort(passed, kind="stable")
        for own in np.split(by_interval, np.flatnonzero(np.diff(passed[by_interval])) + 1):
            copied = {} if origins is None else self._copied(*origins[:, own])
            found = Accessed(cells[own], members[own], lines[own], moves.order[own], copied)
            getattr(self.intervals[passed[own[0]]], side)[first.tensor] = found

    def _copied(self, sites: Array, positions: Array) -> dict[str, Copied]:
        sources: dict[str, list[int]] = {}
        for site in np.flatnonzero(np.bincount(sites[sites >= 0])).tolist():
            sources.setdefault(self._touches[site].tensor, []).append(site)
        copied = {}
        for name, own in sources.items():
            entries = np.flatnonzero(np.isin(sites, own))
            copied[name] = Copied(entries, cells_at(self._touches[own[0]].spec, positions[entries]))
        return copied

    @property
    def title(self) -> str:
        size = " × ".join(str(n) for n in self.shape if n > 1) or "1"
        items = f"{size} work-item{'s' * (size != '1')}"
        return f"{group_name((self.batch, *self.index))}, of {items}, measured".capitalize()

    def __repr__(self) -> str:
        lines = [self.title]
        hidden = self.intervals[_FIRST:-_LAST] if len(self.intervals) > _FIRST + _LAST + 3 else []
        for interval in self.intervals:
            if hidden and hidden[0].number <= interval.number <= hidden[-1].number:
                lines += [f"… {len(hidden):,} more intervals"] * (interval is hidden[0])
                continue
            end = f"the barrier on line {interval.barrier}" if interval.barrier else "the end"
            lines.append(f"Interval {interval.number}, up to {end}")
            lines += [f"  {text}" for text in described(interval)] or ["  touches nothing"]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return plots.html_page(repr(self), [self.plot()])

    def plot(self, interval: int | None = None, *, work_item: int = 0) -> Figure:
        """The intervals side by side, or one of them enlarged.

        The cells of one `work_item`, by its place in the group's linear order, stand out.
        """
        work_item = whole_number("work_item", work_item, 0, self._groups.size - 1)
        if interval is None:
            return plots.group_map(self, self.intervals, work_item)
        count = len(self.intervals)
        chosen = self.intervals[whole_number("interval", interval, -count, count - 1)]
        return plots.group_map(self, [chosen], work_item)


def group_name(index: Sequence[int]) -> str:
    """Of the group at (batch, row, column)."""
    return f"work-group ({index[1]}, {index[2]})" + f" of batch {index[0]}" * bool(index[0])


def group_in(record: Record, row: int, col: int, batch: int) -> tuple[int, ...]:
    """(batch, row, column), if the launch has such a work-group."""
    batches, rows, columns = Groups.of(record.global_size, record.local_size).counts
    if not batches * rows * columns:
        raise OptionError("The launch is empty, so it has no work-group.")
    hint = " (a launch of one dimension has only row 0)" * (len(record.global_size) == 1)
    return (
        whole_number("batch", batch, 0, batches - 1),
        whole_number(f"The work-group's row{hint}", row, 0, rows - 1),
        whole_number("The work-group's column", col, 0, columns - 1),
    )


def _times(members: Array, order: Array) -> Array:
    """Keys that sort by work-item, and then by time."""
    return np.asarray(members.astype(np.int64) << 40 | order)


def _origins(staged: Staged, stores: Array) -> Array:
    """The site and position that these stores were copied from. -1 is no store, and has none."""
    return np.stack(
        [np.append(x, -1)[stores] for x in (staged.origin_sites, staged.origin_positions)]
    )


def region(name: str, cells: Array) -> str:
    """The cells as a slice, or else as a count within the slice that holds them."""
    if not cells.shape[1]:
        return name
    low, high = cells.min(axis=0), cells.max(axis=0) + 1
    count = len(np.unique(np.ravel_multi_index([*(cells - low).T], high - low)))
    steps = np.maximum(np.gcd.reduce(cells - low, axis=0), 1)
    is_slice = count == int(np.prod(-((low - high) // steps)))
    box = ", ".join(
        f"{a}" + f":{b}" * (b > a + 1) + f":{step}" * (is_slice and step > 1)
        for a, b, step in zip(low.tolist(), high.tolist(), steps.tolist(), strict=True)
    )
    return f"{name}[{box}]" if is_slice else f"{count:,} cells of {name}[{box}]"


def described(interval: BarrierInterval) -> Iterator[str]:
    for verb, side in (("load", interval.loads), ("store", interval.stores)):
        for name, found in side.items():
            count = found.makers
            who = counted(count, "work-item") if count else "an asynchronous copy"
            text = f"{who} {verb}{'s' * (count <= 1)} "
            text += f"{region(name, found.cells)} on {on_lines(found.lines.tolist())}"
            if sources := [region(source, own.cells) for source, own in found.origins.items()]:
                is_all = sum(len(own.entries) for own in found.origins.values()) == len(found.cells)
                verb_for = "from" if verb == "store" else "holding"
                text += f", {'partly ' * (not is_all)}{verb_for} {' and '.join(sources)}"
            yield text

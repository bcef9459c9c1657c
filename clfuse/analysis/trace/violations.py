"""The things that one work-item must not do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from clfuse.analysis.trace.items import places_of
from clfuse.analysis.trace.listed import listed
from clfuse.analysis.trace.record import Record
from clfuse.core.layout import Array
from clfuse.ir.record import Site

Reason = Literal["outside", "overrun", "read-only", "other part", "unset", "no start", "divergent"]

VERBS = {"load": "loads", "store": "stores", "atomic": "atomically updates"}
_ENDINGS = {
    "overrun": ", which is outside that array",
    "read-only": ", but it is an input. Pass a cf.Out, with start=array to work in place",
    "other part": ", which is outside the part that this kernel updates",
    "no start": ", which holds nothing yet. To add to a result, pass cf.Out(..., start=0)",
    "unset": ", which nothing has stored",
}


def named(work_item: tuple[int, int], batch: int) -> str:
    return f"work-item {work_item}" + f" of batch {batch}" * bool(batch)


@dataclass(frozen=True)
class Violation:
    """One bad access or barrier. `work_item` is (row, column), and `line` counts from 1."""

    tensor: str  # empty for a barrier
    index: tuple[int, ...]
    work_item: tuple[int, int]
    line: int
    kind: str  # "load", "store", "atomic" or "barrier"
    batch: int = 0
    reason: Reason = "outside"
    # For a barrier: an item of the same group that missed it, as (batch, row, column), and the
    # line of the barrier that it waits at instead, if any.
    missed_by: tuple[int, int, int] | None = field(default=None, repr=False)
    other_line: int | None = field(default=None, repr=False)

    def __str__(self) -> str:
        who = named(self.work_item, self.batch)
        if self.missed_by:
            instead = "never reaches it"
            if self.other_line == self.line:
                instead = "reaches it only in another round or call"
            elif self.other_line:
                instead = f"waits at the one on line {self.other_line}"
            other = named(self.missed_by[1:], self.missed_by[0])
            return f"{who} waits at the barrier on line {self.line}, but {other} {instead}"
        cell, ending = f"{self.tensor}{list(self.index)}", _ENDINGS.get(self.reason, "")
        return f"{who} {VERBS[self.kind]} {cell} on line {self.line}{ending}"


class Violations(NamedTuple):
    """Those of one site, as arrays with an entry for each."""

    tensor: str
    site: Site
    reason: Reason
    global_size: tuple[int, ...]
    items: Array
    indices: Array
    missed_by: Array | None = None
    other_lines: Array | None = None

    def of_item(self, item: int) -> "Violations":
        own = self.items == item
        arrays = {n: x[own] for n, x in self._asdict().items() if isinstance(x, np.ndarray)}
        return self._replace(**arrays)

    def at(self, place: int) -> Violation:
        batch, row, column = places_of(self.items[place], self.global_size).tolist()
        other, line = None, None
        if self.missed_by is not None and self.other_lines is not None:
            other = tuple(places_of(self.missed_by[place], self.global_size).tolist())
            line = int(self.other_lines[place]) or None
        index, site = tuple(self.indices[place].tolist()), self.site
        return Violation(
            self.tensor, index, (row, column), site.line, site.kind, batch, self.reason, other, line
        )


def overruns_in(record: Record) -> list[Violations]:
    return [
        Violations(o.site.array, o.site, "overrun", record.global_size, o.items, o.indices[:, None])
        for o in record.overruns
    ]


def in_order(found: Iterable[Violations]) -> Sequence[Violation]:
    """As one list, by work-item, line and index."""
    parts = [part for part in found if len(part.items)]
    if not parts:
        return []
    sizes = [len(part.items) for part in parts]
    owners, starts = np.repeat(np.arange(len(parts)), sizes), np.cumsum([0, *sizes])
    indices = np.zeros((max(part.indices.shape[1] for part in parts), len(owners)), np.int64)
    for part, start in zip(parts, starts, strict=False):
        indices[: part.indices.shape[1], start : start + len(part.items)] = part.indices.T
    lines = np.repeat([part.site.line for part in parts], sizes)
    order = np.lexsort((*indices[::-1], lines, np.concatenate([part.items for part in parts])))

    def make(places: Array) -> list[Violation]:
        return [parts[owners[n]].at(n - starts[owners[n]]) for n in order[places]]

    return listed(len(order), make)

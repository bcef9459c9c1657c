"""Measure which work-item touched which cell, from the kernel itself on the device."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from clfuse.analysis.harness import Harness
from clfuse.analysis.trace.barriers import Divergence, find_divergence, missed_barriers
from clfuse.analysis.trace.footprint import Footprint, footprint, item_in
from clfuse.analysis.trace.group import GroupTrace, group_in
from clfuse.analysis.trace.items import extents, groups_of, number_of, places_of
from clfuse.analysis.trace.margin import Annotated
from clfuse.analysis.trace.races import Race, Races, all_races, find_races
from clfuse.analysis.trace.record import Record
from clfuse.analysis.trace.recorder import record_of
from clfuse.analysis.trace.sites import AccessSite, SiteCost, site_costs
from clfuse.analysis.trace.staging import via_local
from clfuse.analysis.trace.touches import Touches, touches_in
from clfuse.analysis.trace.unset import unset_reads
from clfuse.analysis.trace.violations import Violation, Violations, in_order, overruns_in
from clfuse.core.deferred import plots
from clfuse.core.errors import whole_pair
from clfuse.core.formatting import counted
from clfuse.core.layout import (
    Array,
    span_of,
    view_of,
)
from clfuse.lowering.launch import Launch
from clfuse.lowering.parts import part_in
from clfuse.lowering.plan import Plan

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


_FAULTS = (
    ("outside", "access", "outside a tensor"),
    ("overrun", "access", "outside a private array or table"),
    ("read-only", "store", "to an input"),
    ("other part", "store", "outside the updated part"),
    ("unset", "read", "of unset local memory"),
    ("no start", "read", "of a result with no start"),
    ("divergent", "work-group", "with a barrier that some items miss"),
)


class _ByTensor(dict[str, Array]):
    """Lists the tensors that were touched, and answers for the program's others too."""

    def __init__(self, found: Mapping[str, Array], blank: Callable[[str], Array]) -> None:
        super().__init__(found)
        self._blank = blank

    def __missing__(self, name: str) -> Array:
        return self._blank(name)


class Trace:
    """`loads`, `stores` and `owner` hold an array shaped as each tensor, by its name."""

    def __init__(self, plan: Plan, launch: Launch, record: Record) -> None:
        self._plan, self._launch, self.record = plan, launch, record
        self.touches = touches_in(plan, launch, record)

    def _buffers(self, role: str, other: str, blank: int) -> dict[str, Array]:
        """For each argument of this role, and each tensor with an access not of the other kind."""
        names = [a.tensor for a in self._launch.arguments if a.kind == role]
        names += [t.tensor for t in self.touches if t.kind != other and not t.is_local]
        spans = {name: span_of(self._plan.tensors[name]) for name in names}
        return {name: np.full(span, blank, np.int64) for name, span in spans.items()}

    def _counts(self, role: str, other: str) -> dict[str, Array]:
        flats = self._buffers(role, other, 0)
        for found in self.touches:
            if found.kind != other and not found.is_local:
                np.add.at(flats[found.tensor], found.inside().positions, 1)
        return self._shaped(flats, 0)

    @cached_property
    def loads(self) -> dict[str, Array]:
        return self._counts("in", "store")

    @cached_property
    def stores(self) -> dict[str, Array]:
        return self._counts("out", "load")

    @cached_property
    def owner(self) -> dict[str, Array]:
        nobody, (_, rows, columns) = np.iinfo(np.int64).max, extents(self._launch.grid)
        flats = self._buffers("out", "load", nobody)
        for found in self.touches:
            if found.kind != "load" and not found.is_local:
                places, lanes = places_of(found.accesses.items, found.global_size), found.inside()
                numbers = lanes.of(places @ np.array([rows * columns, columns, 1]))
                np.minimum.at(flats[found.tensor], lanes.positions, numbers)
        return self._shaped({n: np.where(x == nobody, -1, x) for n, x in flats.items()}, -1)

    def _shaped(self, flats: Mapping[str, Array], blank: int) -> dict[str, Array]:
        shaped = {
            name: view_of(flat, self._plan.tensors[name]).copy() for name, flat in flats.items()
        }
        return _ByTensor(shaped, lambda name: np.full(self._plan.tensors[name].shape, blank))

    @property
    def launch(self) -> Launch:
        return self._launch

    @cached_property
    def _divergence(self) -> Divergence | None:
        return find_divergence(self.record)

    @cached_property
    def _ordered(self) -> list[Touches]:
        """Less the runs of groups that missed a barrier, in which intervals mean nothing."""
        if self._divergence is None:
            return self.touches
        sizes, lost = (self.record.global_size, self.record.local_size), self._divergence.groups
        return [t.only(~np.isin(groups_of(t.accesses.items, *sizes), lost)) for t in self.touches]

    @cached_property
    def faults(self) -> list[Violations]:
        """`violations`, as arrays."""
        arguments, touches = self._launch.arguments, self.touches
        inputs = {a.tensor for a in arguments if a.kind == "in"}
        inputs -= {a.tensor for a in arguments if a.kind == "out"}
        changes = (t for t in touches if t.kind != "load" and t.tensor in inputs)
        stores = (t for t in touches if t.kind != "load" and part_in(self._launch, t.tensor))
        plan = self._plan
        poisoned = {*plan.results} - {*plan.starts} if plan.is_launched else ()
        found = [
            *(each.outside() for each in touches),
            *overruns_in(self.record),
            *(each.violations("read-only", each.inside()) for each in changes),
            *(each.violations("other part", each.beside_part()) for each in stores),
            *unset_reads(self.record, self._ordered, poisoned),
            *(missed_barriers(self.record, self._divergence) if self._divergence else ()),
        ]
        return [part for part in found if len(part.items)]

    @cached_property
    def violations(self) -> Sequence[Violation]:
        """Accesses outside a tensor or an array, which were recorded and not made; stores to an
        input, or outside the part to update; reads of local memory that nothing stored; and
        barriers that some items missed."""
        return in_order(self.faults)

    @cached_property
    def racing(self) -> list[Races]:
        """`races`, as arrays."""
        return find_races(self.record, self._ordered)

    @cached_property
    def races(self) -> Sequence[Race]:
        """One for each cell of a tensor that has any. For a local array, one for each cell in
        each work-group, between each two barriers."""
        return all_races(self.record, self.racing)

    @cached_property
    def padding(self) -> Sequence[Violation]:
        """The accesses to the padding that the "pad" strategy adds."""
        return in_order(filter(None, (found.padding() for found in self.touches)))

    def work_item(self, row: int, col: int, *, batch: int = 0) -> Footprint:
        """One work-item's cells, and the lines on which it touched them."""
        item = item_in(self._launch, row, col, batch)
        number = number_of(item, self._launch.global_size)
        own = [t.only(mine) for t in self.touches if (mine := t.accesses.items == number).any()]
        violations = in_order(found.of_item(number) for found in self.faults)
        staged, lines = via_local(self.record, self.touches, number), (t.line for t in own)
        return footprint(self._plan, self._launch, item, own, lines, "measured", staged, violations)

    def group(self, row: int, col: int, batch: int = 0) -> GroupTrace:
        """One work-group, from barrier to barrier: what it stored where, and who read it."""
        return GroupTrace(self.record, self.touches, group_in(self.record, row, col, batch))

    @cached_property
    def site_costs(self) -> tuple[SiteCost, ...]:
        return site_costs(self.record)

    @property
    def sites(self) -> list[AccessSite]:
        """Each access in the text that was made, with its cost by the model of a warp."""
        return [cost.site for cost in self.site_costs]

    def annotated(self) -> Annotated:
        """The source, with bank conflicts, scattered accesses and idle lanes in its margin."""
        return Annotated(self.record.source, self.site_costs)

    def __repr__(self) -> str:
        lines = [f"Trace of {self._launch.name}, measured on the device"]
        for verb, found in (("load", self.loads), ("store", self.stores)):
            for name, counts in found.items():
                low, high = (int(f(counts)) if counts.size else 0 for f in (np.min, np.max))
                each = f"{low}" if low == high else f"{low} to {high}"
                lines.append(f"  {name}: {counted(int(counts.sum()), verb)}, {each} a cell")
        if self.padding:
            lines.append(f"  {counted(len(self.padding), 'access')} to padding")
        for reason, noun, what in _FAULTS:
            faults = in_order(part for part in self.faults if part.reason == reason)
            if faults or reason == "outside":
                first = f". First: {faults[0]}" if faults else ""
                lines.append(f"  {counted(len(faults), noun)} {what}{first}")
        if self.races:
            lines.append(f"  {counted(len(self.races), 'race')}. First: {self.races[0]}")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        figures = [self.plot(kind) for kind in ["races"] * bool(self.races) + ["counts"]]
        return plots.html_page(repr(self), figures) + self.annotated().section()

    def plot(
        self,
        kind: str = "counts",
        tensor: str | None = None,
        *,
        line: int | None = None,
        group: tuple[int, int] | None = None,
        batch: int = 0,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw "counts" (every tensor), or "loads", "stores", "owner", "predicted" (beside
        `Tiling`'s), "races", "coalescing", "banks", "divergence", "attention", "fragments" or
        "swizzle".

        `tensor` and `line` choose an access, and `group` and `batch` a work-group. For
        "attention", `batch` counts the heads.
        """
        chosen = (
            None if group is None else group_in(self.record, *whole_pair("group", group, 0), batch)
        )
        maps = plots.TraceMaps(self, self._plan, self._launch, chosen)
        return maps.draw(kind, tensor, line, batch, ax)


def trace(
    harness: Harness, plan: Plan, launch: Launch, arguments: Callable[[], Mapping[str, Any]]
) -> Trace:
    return Trace(plan, launch, record_of(harness, plan, launch, arguments))

"""Measure which work-item touched which cell, from the kernel itself on the device."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from clfuse.analysis.harness import Harness
from clfuse.analysis.trace.footprint import Footprint, footprint, item_in, tensor_shapes
from clfuse.analysis.trace.group import GroupTrace, group_in
from clfuse.analysis.trace.items import extents, number_of, places_of
from clfuse.analysis.trace.log import read_log
from clfuse.analysis.trace.margin import Annotated
from clfuse.analysis.trace.record import Record
from clfuse.analysis.trace.sites import AccessSite, SiteCost, site_costs
from clfuse.analysis.trace.staging import via_local
from clfuse.analysis.trace.touches import touches_in
from clfuse.analysis.trace.violations import Violation, Violations, in_order
from clfuse.core.deferred import plots
from clfuse.core.errors import LimitError, whole_pair
from clfuse.core.formatting import counted
from clfuse.core.layout import (
    Array,
    span_of,
    view_of,
)
from clfuse.ir import dryrun
from clfuse.ir import nodes as ir
from clfuse.lowering.launch import Launch
from clfuse.lowering.plan import Plan
from clfuse.runtime.guarded import POISONS, run_guarded
from clfuse.runtime.job import job_inputs, logging_call, plain_call, plain_job

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# On the cells that one kernel loads and stores, and on the size of each of its tensors.
MAX_TRACED = 2**25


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

    @cached_property
    def _violations(self) -> list[Violations]:
        return [found.outside() for found in self.touches]

    @cached_property
    def violations(self) -> Sequence[Violation]:
        """The accesses outside a tensor. They were recorded, and not made."""
        return in_order(self._violations)

    @cached_property
    def padding(self) -> Sequence[Violation]:
        """The accesses to the padding that the "pad" strategy adds."""
        return in_order(filter(None, (found.padding() for found in self.touches)))

    def work_item(self, row: int, col: int, *, batch: int = 0) -> Footprint:
        """One work-item's cells, and the lines on which it touched them."""
        item = item_in(self._launch, row, col, batch)
        number = number_of(item, self._launch.global_size)
        own = [t.only(mine) for t in self.touches if (mine := t.accesses.items == number).any()]
        violations = in_order(found.of_item(number) for found in self._violations)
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
        first = f". First: {self.violations[0]}" if self.violations else ""
        return "\n".join(
            [*lines, f"  {counted(len(self.violations), 'access')} outside a tensor{first}"]
        )

    def _repr_html_(self) -> str:
        return plots.html_page(repr(self), [self.plot()]) + self.annotated().section()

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
        `Tiling`'s), "races", "coalescing", "banks" or "divergence".

        `tensor` and `line` choose an access, and `group` and `batch` a work-group.
        """
        chosen = (
            None if group is None else group_in(self.record, *whole_pair("group", group, 0), batch)
        )
        maps = plots.TraceMaps(self, self._plan, self._launch, chosen)
        return maps.draw(kind, tensor, line, batch, ax)


def check_size(plan: Plan, launch: Launch) -> None:
    """Refuse at once a launch that is known to be past the limit."""
    cells = 0
    largest = max((span_of(plan.tensors[name]) for name in tensor_shapes(plan, launch)), default=0)
    ids = [range(n) for n in launch.global_size]
    for visit in dryrun.visits(launch.function, ids) if largest <= MAX_TRACED else ():
        if access := ir.access_in(visit.statement):
            cells += visit.count() * access.type.width
    if max(cells, largest) > MAX_TRACED:
        raise LimitError(
            f"{launch.name} touches {'about' if cells else 'at least'} "
            f"{max(cells, largest):,} cells, and a trace holds {MAX_TRACED:,}. Fuse a smaller "
            "shape with the same leftovers: it has the same edges."
        )


def trace(
    harness: Harness, plan: Plan, launch: Launch, arguments: Callable[[], Mapping[str, Any]]
) -> Trace:
    check_size(plan, launch)
    launches = plan.launches
    earlier = launches[: next(place for place, each in enumerate(launches) if each is launch)]
    calls = [
        logging_call(plan, each, None)[0] if plan.may_stray else plain_call(each)
        for each in earlier
    ]
    inputs = job_inputs(plan, arguments())
    call, recorded = logging_call(plan, launch, MAX_TRACED)
    job = replace(plain_job(plan), calls=(*calls, call), results=())
    log = harness.call(plan, run_guarded, job, inputs, POISONS[:1])[0].logs[len(calls)]
    if not log.is_whole:  # The data decided a loop's length, which a dry run cannot know.
        raise LimitError(f"The kernel makes over {MAX_TRACED:,} accesses to trace. Use less data.")
    return Trace(plan, launch, read_log(plan, launch, recorded, log))

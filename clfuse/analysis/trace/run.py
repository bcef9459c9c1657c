"""Measure which work-item touched which cell, from the kernel itself on the device."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from clfuse.analysis.harness import Harness
from clfuse.analysis.trace.footprint import Footprint, footprint, item_in, tensor_shapes
from clfuse.analysis.trace.touches import Touches, Violation, all_violations, read_log
from clfuse.core.deferred import plots
from clfuse.core.errors import LimitError
from clfuse.core.formatting import counted
from clfuse.core.layout import (
    Array,
    span_of,
    view_of,
)
from clfuse.ir import dryrun
from clfuse.ir.instrument import sites_in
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

    def __init__(self, plan: Plan, launch: Launch, touches: list[Touches]) -> None:
        self._plan, self._launch, self.touches = plan, launch, touches
        counts: dict[str, dict[str, Array]] = {"load": {}, "store": {}}
        owners: dict[str, Array] = {}
        nobody = np.iinfo(np.int64).max
        for argument in launch.arguments:
            if argument.kind != "scalar":
                span = span_of(plan.tensors[argument.tensor])
                counts["load" if argument.kind == "in" else "store"][argument.tensor] = np.zeros(
                    span, np.int64
                )
                owners |= {argument.tensor: np.full(span, nobody)} if argument.kind == "out" else {}
        for found in touches:
            if found.kind in counts and not found.view.local:
                items, positions = found.inside()
                flat = counts[found.kind].setdefault(
                    found.tensor, np.zeros(span_of(found.spec), np.int64)
                )
                np.add.at(flat, positions, 1)
                if found.kind == "store":
                    numbers = items @ np.array([math.prod(launch.grid[:2]), launch.grid[0], 1])
                    np.minimum.at(owners[found.tensor], positions, numbers)
        self.loads, self.stores = (self._shaped(flats, 0) for flats in counts.values())
        self.owner = self._shaped({n: np.where(x == nobody, -1, x) for n, x in owners.items()}, -1)

    def _shaped(self, flats: Mapping[str, Array], blank: int) -> dict[str, Array]:
        shaped = {
            name: view_of(flat, self._plan.tensors[name]).copy() for name, flat in flats.items()
        }
        return _ByTensor(shaped, lambda name: np.full(self._plan.tensors[name].shape, blank))

    @cached_property
    def violations(self) -> list[Violation]:
        """The accesses outside a tensor. They were recorded, and not made."""
        return all_violations(self.touches)

    @cached_property
    def padding(self) -> list[Violation]:
        """The accesses to the padding that the "pad" strategy adds."""
        return all_violations(self.touches, padding=True)

    def work_item(self, row: int, col: int, *, batch: int = 0) -> Footprint:
        """One work-item's cells, and the lines on which it touched them."""
        item = item_in(self._launch, row, col, batch)
        own = [mine for found in self.touches if len((mine := found.of_item(item)).items)]
        return footprint(self._plan, self._launch, item, own, (t.line for t in own), "measured")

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
        return plots.html_page(repr(self), [self.plot()])

    def plot(
        self,
        kind: str = "counts",
        tensor: str | None = None,
        *,
        batch: int = 0,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw "counts" (every tensor), or one tensor's "loads", "stores", "owner", "predicted"
        (stores and owners beside `Tiling`'s) or "coalescing". `batch` is for "predicted"."""
        return plots.TraceMaps(self, self._plan, self._launch).draw(kind, tensor, batch, ax)


def log_size(plan: Plan, launch: Launch) -> int:
    """How many records a trace needs, or an error if it is past the limit."""
    records = cells = 0
    largest = max((span_of(plan.tensors[name]) for name in tensor_shapes(plan, launch)), default=0)
    ids = [range(n) for n in launch.global_size]
    for visit in dryrun.visits(launch.function, ids) if largest <= MAX_TRACED else ():
        for site in sites_in(visit.statement):
            if not site.access.view.local:
                count = visit.count()
                records, cells = records + count, cells + count * site.access.type.width
    if max(cells, largest) > MAX_TRACED:
        raise LimitError(
            f"{launch.name} touches {'about' if cells else 'at least'} "
            f"{max(cells, largest):,} cells, and a trace holds {MAX_TRACED:,}. Fuse a smaller "
            "shape with the same leftovers: it has the same edges."
        )
    return records


def trace(
    harness: Harness, plan: Plan, launch: Launch, arguments: Callable[[], Mapping[str, Any]]
) -> Trace:
    capacity = log_size(plan, launch) + 1
    launches = plan.launches
    earlier = launches[: next(place for place, each in enumerate(launches) if each is launch)]
    calls = [
        logging_call(plan, each, None)[0] if plan.may_stray else plain_call(each)
        for each in earlier
    ]
    inputs = job_inputs(plan, arguments())
    while True:
        call, probe = logging_call(plan, launch, capacity)
        job = replace(plain_job(plan), calls=(*calls, call))
        log = harness.call(plan, run_guarded, job, inputs, POISONS[:1])[0].logs[len(calls)]
        if len(log) < capacity:
            return Trace(plan, launch, list(read_log(plan, launch, probe.sites, log)))
        # The data decided a loop's length, which a dry run cannot know.
        if capacity >= MAX_TRACED:
            raise LimitError(
                f"The kernel makes over {MAX_TRACED:,} accesses to trace. Use less data."
            )
        capacity = min(capacity * 16, MAX_TRACED)

"""Measure which work-item touched which cell, from the kernel itself on the device."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clfuse import plots
from clfuse.analysis.harness import Harness
from clfuse.analysis.trace.footprint import (
    Footprint,
    footprint,
    item_in,
    plane_cells,
    plane_shape,
    tensor_shapes,
)
from clfuse.analysis.trace.touches import Touches, Violation, all_violations, read_log
from clfuse.core.errors import LimitError, OptionError, one_of, whole_number
from clfuse.core.formatting import counted, html_page
from clfuse.core.layout import Array, Spec, layout_of, overlaps_itself, span_of, view_of
from clfuse.ir import dryrun
from clfuse.ir.instrument import sites_in
from clfuse.lowering.launch import Launch
from clfuse.lowering.plan import Plan
from clfuse.runtime.guarded import POISONS, run_guarded
from clfuse.runtime.job import job_inputs, logging_call, plain_call, plain_job

# On the cells that one kernel loads and stores, and on the size of each of its tensors.
MAX_TRACED = 2**25
_WARP = 32
_KINDS = ("counts", "loads", "stores", "owner", "predicted", "coalescing")


class _ByTensor(dict[str, Array]):
    """Lists the tensors that were touched, and answers for the program's others too."""

    def __init__(self, found: Mapping[str, Array], blank: Callable[[str], Array]) -> None:
        super().__init__(found)
        self._blank = blank

    def __missing__(self, name: str) -> Array:
        return self._blank(name)


def _row_pitch(spec: Spec) -> int | None:
    """The length of a row in memory, if the tensor has gaps that a plane of such rows can show."""
    strides = [stride for _, stride in layout_of(spec).runs]
    if span_of(spec) == math.prod(spec.shape) or len(strides) < 2 or overlaps_itself(spec):
        return None
    pitch = strides[-2]
    is_regular = (
        pitch > 0 and strides[-1] == 1 and all(s > 0 and s % pitch == 0 for s in strides[:-1])
    )
    return pitch if is_regular else None


class Trace:
    """`loads`, `stores` and `owner` hold an array shaped as each tensor, by its name."""

    def __init__(self, plan: Plan, launch: Launch, touches: list[Touches]) -> None:
        self._plan, self._launch, self._touches = plan, launch, touches
        self._shapes = tensor_shapes(plan, launch)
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
        return all_violations(self._touches)

    @cached_property
    def padding(self) -> list[Violation]:
        """The accesses to the padding that the "pad" strategy adds."""
        return all_violations(self._touches, padding=True)

    def work_item(self, row: int, col: int, *, batch: int = 0) -> Footprint:
        """One work-item's cells, and the lines on which it touched them."""
        item = item_in(self._launch, row, col, batch)
        own = [mine for found in self._touches if len((mine := found.of_item(item)).items)]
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
        return html_page(repr(self), [self.plot()])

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
        one_of("kind", kind, _KINDS)
        if kind in ("counts", "predicted") and ax is not None:
            raise OptionError(f'{kind!r} has several panels, so it takes no ax=. Use "stores".')
        if kind == "counts":
            return plots.count_maps(
                {
                    f"{verb} of {name}, measured": self._panel(name, counts, verb[:-1].lower())
                    for verb, found in (("Loads", self.loads), ("Stores", self.stores))
                    for name, counts in found.items()
                }
            )
        usual = self.loads if kind in ("loads", "coalescing") and self.loads else self.stores
        name = next(iter(usual)) if tensor is None else one_of("tensor", tensor, self._shapes)
        if kind == "coalescing":
            return self._coalescing(name, ax)
        if kind == "predicted":
            return self._beside_prediction(name, batch)
        if kind == "owner":
            owner = self.owner[name].reshape(plane_shape(self._shapes[name]))
            grid = (self._launch.grid[1], self._launch.grid[0])
            return plots.owner_map(owner, grid, f"Owners of {name}, measured", ax=ax)
        panel = self._panel(name, (self.loads if kind == "loads" else self.stores)[name], kind[:-1])
        marks = {"violations": panel.violations, "padding": panel.padding, "gaps": panel.gaps}
        return plots.count_map(panel.counts, f"{kind.title()} of {name}, measured", ax=ax, **marks)  # type: ignore[arg-type]

    def _marked(self, listed: list[Violation], name: str, kind: str) -> Array:
        found = sorted({v.index for v in listed if (v.tensor, v.kind) == (name, kind)})
        return np.array(found, np.int64).reshape(len(found), len(self._shapes[name]))

    def _panel(self, name: str, counts: Array, kind: str) -> plots.CountPanel:
        spec = self._plan.tensors[name]
        marks = [self._marked(listed, name, kind) for listed in (self.violations, self.padding)]
        if (pitch := _row_pitch(spec)) is None:
            cells = (plane_cells(indices, spec.shape) for indices in marks)
            return plots.CountPanel(counts.reshape(plane_shape(spec.shape)), *cells)
        if layout_of(spec).offset % pitch + spec.shape[-1] > pitch:
            spec = Spec(spec.shape, spec.dtype, spec.strides)  # Its rows would be drawn broken.
        memory: Array = np.full(-(-span_of(spec) // pitch) * pitch, -1)
        view_of(memory, spec)[...] = counts
        memory, layout = memory.reshape(-1, pitch), layout_of(spec)
        placed = []
        for indices in marks:
            row, start = np.divmod(layout.offsets([*indices.T[:-1], np.array(0)]), pitch)
            placed.append(np.stack([row, start + indices[:, -1]], axis=1))
        return plots.CountPanel(np.maximum(memory, 0), placed[0], placed[1], memory < 0)

    def _beside_prediction(self, name: str, batch: int) -> Figure:
        tiling = self._launch.schedule.tiling
        if (
            name not in self.stores
            or self._launch.packing
            or self.stores[name].size != math.prod(tiling.shape)
        ):
            raise OptionError(
                f"The kernel's tiling predicts stores to a result of shape {tiling.shape}, and so "
                f"says nothing of {name}."
            )
        batch = whole_number("batch", batch, 0, tiling.batches - 1)
        planes = (tiling.batches, tiling.rows.length, tiling.columns.length)
        stores, owner = (found[name].reshape(planes)[batch] for found in (self.stores, self.owner))
        own = [v for v in self.violations if v.batch == batch]
        strays = plane_cells(self._marked(own, name, "store"), self._shapes[name]) - (
            batch * planes[1],
            0,
        )
        return plots.predicted_and_measured(tiling, stores, owner, strays)

    def _neighbours(self, name: str) -> tuple[Touches, Array]:
        """The tensor's busiest access, and where a group's first items first make it."""
        own = [t for t in self._touches if t.tensor == name and t.kind != "via_local"]
        if not own:
            raise OptionError(f"The kernel never touches {name}.")
        found = max(own, key=lambda t: len(t.items))
        _, first = np.unique(found.items, axis=0, return_index=True)
        groups = found.items[first] // (*self._launch.local_size, 1)[2::-1]
        _, number, sizes = np.unique(groups, axis=0, return_inverse=True, return_counts=True)
        if sizes.max() > 1:  # With groups of one, the neighbours are those in the grid.
            first = first[number.ravel() == sizes.argmax()]
        cells = found.coordinates[first[:_WARP]]
        positions = np.broadcast_to(found.view.layout.offsets(list(cells.T)), len(cells))
        return found, positions * found.spec.dtype.itemsize

    def _coalescing(self, name: str, ax: Axes | None) -> Figure:
        found, addresses = self._neighbours(name)
        size = found.site.access.type.width * found.spec.dtype.itemsize
        title = f"One {found.kind} of {name} on line {found.line}, measured"
        # One line size on every device, so that a class sees one picture.
        return plots.coalescing_map(addresses, size, 64, title, ax=ax)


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

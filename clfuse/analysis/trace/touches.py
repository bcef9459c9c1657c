"""The cells behind a kernel's accesses, whether logged on the device or found by a dry run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clfuse.core.layout import Array, Layout, Spec, cells_at, layout_of
from clfuse.ir import nodes as ir
from clfuse.ir.instrument import Site
from clfuse.lowering.launch import Launch
from clfuse.lowering.plan import Plan


@dataclass(frozen=True)
class Violation:
    """One access outside a tensor. `work_item` is (row, column), and `line` counts from 1."""

    tensor: str
    index: tuple[int, ...]
    work_item: tuple[int, int]
    line: int
    kind: str  # "load" or "store"
    batch: int = 0

    def __str__(self) -> str:
        verb = "loads" if self.kind == "load" else "stores"
        batch = f" of batch {self.batch}" if self.batch else ""
        cell = f"{self.tensor}{list(self.index)}"
        return f"work-item {self.work_item}{batch} {verb} {cell} on line {self.line}"


@dataclass(frozen=True)
class Touches:
    """The runs of one load or store."""

    tensor: str
    spec: Spec
    site: Site
    line: int
    items: Array  # for each run, the work-item as (batch, row, column)
    coordinates: Array  # and the coordinates of its first lane

    @property
    def view(self) -> ir.BufferView:
        return self.site.access.view

    @property
    def kind(self) -> str:
        if self.site.through_local:
            return "via_local"
        return "store" if isinstance(self.site.access, ir.Store) else "load"

    @property
    def layout(self) -> Layout:
        """Where the coordinates lie in the user's tensor."""
        return self.view.unpadded or self.view.layout

    def of_item(self, item: Sequence[int]) -> Touches:
        own = (self.items == item).all(axis=1)
        return Touches(
            self.tensor, self.spec, self.site, self.line, self.items[own], self.coordinates[own]
        )

    @cached_property
    def _lanes(self) -> tuple[Array, Array, Array]:
        """Each lane's coordinates, whether it is in the tensor, and whether in the buffer."""
        width = self.site.access.type.width
        cells = np.repeat(self.coordinates, width, axis=0)
        if width > 1:
            cells[:, -1] += np.tile(np.arange(width, dtype=cells.dtype), len(self.coordinates))
        ahead = (cells >= 0).all(axis=1)
        inside, held = (
            ahead & (cells < m.shape).all(axis=1) for m in (self.layout, self.view.layout)
        )
        return cells, np.asarray(inside), np.asarray(held)

    def _pick(self, mask: Array) -> tuple[Array, Array]:
        lanes = np.flatnonzero(mask)
        return self.items[lanes // self.site.access.type.width], self._lanes[0][lanes]

    def _positions(self, cells: Array) -> Array:
        return np.broadcast_to(self.layout.offsets(list(cells.T)), len(cells))

    def inside(self) -> tuple[Array, Array]:
        """The work-item and buffer position of each lane that is in the tensor."""
        items, cells = self._pick(self._lanes[1])
        return items, self._positions(cells)

    def strays(self) -> tuple[Array, Array]:
        """The same for each lane outside it, had the access been made."""
        items, cells = self._pick(~self._lanes[2])
        return items, self._positions(cells)

    def violations(self, *, padding: bool = False, most: int | None = None) -> list[Violation]:
        if self.site.through_local:  # A staged zero is no access.
            return []
        _, inside, held = self._lanes
        items, cells = (found[:most] for found in self._pick(held & ~inside if padding else ~held))
        return [
            Violation(self.tensor, tuple(index), (row, column), self.line, self.kind, batch)
            for index, (batch, row, column) in zip(
                self._indices(cells).tolist(), items.tolist(), strict=True
            )
        ]

    def _indices(self, cells: Array) -> Array:
        """Coordinates outside the kernel's view, as an index past the tensor's edge."""
        nearest = np.clip(cells, 0, np.maximum(np.array(self.layout.shape, int) - 1, 0))
        indices = cells_at(self.spec, self._positions(nearest))
        if not self.spec.shape:
            return indices
        strides = [stride for _, stride in layout_of(self.spec).runs]
        for axis, runs in enumerate(self.layout.axes):
            stride, from_end = runs[-1][1], len(self.layout.axes) - axis
            own = min(
                range(len(strides)),
                key=lambda n: (
                    abs(abs(strides[n]) - abs(stride)),
                    abs(len(strides) - n - from_end),
                ),
            )
            indices[:, own] += (cells[:, axis] - nearest[:, axis]) * (
                stride // (strides[own] or 1) or 1
            )
        return indices


def touches(plan: Plan, launch: Launch, site: Site, items: Array, coordinates: Array) -> Touches:
    view = site.access.view
    if view.local:
        name, spec = view.buffer, Spec(view.layout.shape, view.dtype)
    else:
        name = next(a.tensor for a in launch.arguments if a.name == view.buffer)
        spec = plan.tensors[name]
    return Touches(name, spec, site, launch.listing.line_of[site.statement], items, coordinates)


def read_log(plan: Plan, launch: Launch, sites: Sequence[Site], log: Array) -> Iterator[Touches]:
    """Split a log by access. The runs of one work-item stay in their order."""
    log = log[np.lexsort((log[:, 0], log[:, 1]))]
    starts = np.searchsorted(log[:, 1], np.arange(len(sites) + 1))
    for site, start, stop in zip(sites, starts, starts[1:], strict=False):
        if start < stop:
            records = log[start:stop]
            items = np.stack(
                np.unravel_index(records[:, 0], (*launch.global_size, 1)[2::-1]), axis=1
            )
            coordinates = records[:, 2 : 2 + len(site.access.index)]
            yield touches(plan, launch, site, items.astype(np.int32), coordinates)


def all_violations(
    found: Iterable[Touches], *, padding: bool = False, most: int | None = None
) -> list[Violation]:
    listed = (each for group in found for each in group.violations(padding=padding, most=most))
    return sorted(listed, key=lambda v: (v.batch, v.work_item, v.line, v.index))

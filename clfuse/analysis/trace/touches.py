"""The cells behind a kernel's accesses, whether logged on the device or found by a dry run."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clfuse.analysis.trace.record import Accesses, Record
from clfuse.analysis.trace.violations import Reason, Violation, Violations, in_order
from clfuse.core.layout import Array, Layout, Spec, cells_at, layout_of, span_of, view_of
from clfuse.graph.parts import runs_in
from clfuse.ir import nodes as ir
from clfuse.lowering.launch import Launch
from clfuse.lowering.parts import part_in
from clfuse.lowering.plan import Plan


class AccessParts(NamedTuple):
    """Accesses cut into equal parts, of which there are `width` to a run."""

    positions: Array  # in the tensor's buffer, counted in such parts
    width: int
    kept: Array | None = None  # which of all the parts these are, unless they are all

    def of(self, column: Array) -> Array:
        """For each lane, its run's entry."""
        if self.kept is not None:
            return np.asarray(column[self.kept // self.width])
        return np.repeat(column, self.width) if self.width > 1 else column

    def values(self, stored: Array) -> Array:
        """For each lane, its bits."""
        bits = np.ascontiguousarray(stored).view(f"u{stored.shape[1] // self.width}").reshape(-1)
        return bits if self.kept is None else np.asarray(bits[self.kept])

    def where(self, mask: Array) -> AccessParts:
        if mask.all():
            return self
        kept = np.flatnonzero(mask) if self.kept is None else self.kept[mask]
        return AccessParts(self.positions[mask], self.width, kept)


@dataclass(frozen=True)
class Touches:
    """The cells of one site's runs, known by their offsets."""

    accesses: Accesses
    spec: Spec  # of the tensor as the user knows it
    launch: Launch

    @property
    def global_size(self) -> tuple[int, ...]:
        return self.launch.global_size

    @property
    def tensor(self) -> str:
        return self.accesses.tensor

    @property
    def kind(self) -> str:
        return self.accesses.site.kind

    @property
    def line(self) -> int:
        return self.accesses.site.line

    @property
    def is_local(self) -> bool:
        return self.accesses.site.space == "local"

    def only(self, runs: Array) -> Touches:
        return replace(self, accesses=self.accesses.only(runs))

    @cached_property
    def unit(self) -> int:
        """The bytes of an element, or fewer if a cast pointer cuts elements apart."""
        offsets = int(np.bitwise_or.reduce(self.accesses.offsets))
        return math.gcd(self.spec.dtype.itemsize, self.accesses.site.size, offsets)

    def _all(self, unit: int) -> AccessParts:
        width, first = self.accesses.site.size // unit, self.accesses.offsets // unit
        return AccessParts(
            (first[:, None] + np.arange(width)).reshape(-1) if width > 1 else first, width
        )

    def _is_inside(self, elements: Array) -> Array:
        inside = (elements >= 0) & (elements < span_of(self.spec))
        if not layout_of(self.spec).is_dense:
            is_cell = np.zeros(span_of(self.spec), bool)
            view_of(is_cell, self.spec)[...] = True
            inside[inside] = is_cell[elements[inside]]
        return np.asarray(inside)

    def _elements(self) -> AccessParts:
        lanes, parts = self._all(self.unit), self.spec.dtype.itemsize // self.unit
        if parts == 1:
            return lanes
        is_new = lanes.positions % parts == 0
        is_new[:: lanes.width] = True
        return lanes._replace(positions=lanes.positions // parts).where(is_new)

    def inside(self, unit: int | None = None) -> AccessParts:
        """The elements that are in the tensor, or their parts of `unit` bytes."""
        lanes = self._all(unit) if unit else self._elements()
        parts = self.spec.dtype.itemsize // unit if unit else 1
        return lanes.where(
            self._is_inside(lanes.positions // parts if parts > 1 else lanes.positions)
        )

    def strays(self) -> AccessParts:
        """The elements that are outside it."""
        lanes = self._elements()
        return lanes.where(~self._is_inside(lanes.positions))

    def landings(self) -> Array:
        """The positions of the cells that strays reach, as one past a row reaches the next row."""
        return np.zeros(0, np.int64)  # Known only by its offset, that is no stray.

    def beside_part(self) -> AccessParts:
        """The elements that are in the tensor, but not in the part that the kernel updates."""
        lanes, is_other = self.inside(), np.zeros(span_of(self.spec), bool)
        if part := part_in(self.launch, self.tensor):
            is_other[:] = True
            runs_in(is_other, part)[...] = False
        return lanes.where(is_other[lanes.positions])

    def outside(self) -> Violations:
        lanes = self.strays()
        return self.violations("outside", lanes, _past_the_edge(self.spec, lanes.positions))

    def padding(self) -> Violations | None:
        return None

    def violations(
        self, reason: Reason, lanes: AccessParts, indices: Array | None = None
    ) -> Violations:
        indices = cells_at(self.spec, lanes.positions) if indices is None else indices
        site, items = self.accesses.site, lanes.of(self.accesses.items)
        return Violations(self.tensor, site, reason, self.global_size, items, indices)


def _past_the_edge(spec: Spec, positions: Array) -> Array:
    """An index for each of these buffer positions, none of which is a cell's."""
    layout = layout_of(spec)
    rest = positions.astype(np.int64) - layout.offset
    cells = np.zeros((len(rest), len(spec.shape)), np.int64)
    axes = sorted(enumerate(layout.runs), key=lambda run: -abs(run[1][1]))
    for _, (size, stride) in axes:
        rest = rest - (size - 1) * min(stride, 0)
    for axis, (size, stride) in axes:
        if stride:
            steps, rest = np.divmod(rest, abs(stride))
            cells[:, axis] = steps if stride > 0 else size - 1 - steps
    if axes:  # What lies between two neighbours has no index, so it is shown at their row's end.
        cells[rest != 0, -1] = spec.shape[-1]
    if len(axes) > 1 and layout.is_dense:  # Just before the start is also left of the first row.
        is_left = (positions < 0) & (positions >= cells.min(axis=1))
        cells[is_left] = 0
        cells[is_left, -1] = positions[is_left]
    return cells


@dataclass(frozen=True)
class ViewTouches(Touches):
    """The same, known by their coordinates in the kernel's view of the buffer."""

    view: ir.BufferView

    @property
    def unit(self) -> int:
        return self.spec.dtype.itemsize

    @property
    def _layout(self) -> Layout:
        """Where the coordinates lie in the user's tensor."""
        return self.launch.cells_of(self.view)

    @property
    def _width(self) -> int:
        return max(self.accesses.site.size // self.unit, 1)

    def _cells(self) -> list[Array]:
        """Each lane's coordinates, an array for each axis."""
        assert self.accesses.coordinates is not None
        axes = [*self.accesses.coordinates.T]
        if self._width > 1:
            last = (axes[-1][:, None] + np.arange(self._width)).reshape(-1)
            return [*(np.repeat(axis, self._width) for axis in axes[:-1]), last]
        return axes

    def _within(self, cells: list[Array], layout: Layout) -> Array:
        within = np.ones(len(self.accesses.items) * self._width, bool)
        for axis, size in zip(cells, layout.shape, strict=True):
            within &= (axis >= 0) & (axis < int(size))
        return within

    def _pick(self, cells: list[Array], mask: Array) -> AccessParts:
        kept = None if mask.all() else np.flatnonzero(mask)
        positions = self._layout.offsets(cells if kept is None else [axis[kept] for axis in cells])
        return AccessParts(
            np.broadcast_to(positions, int(np.count_nonzero(mask))), self._width, kept
        )

    def inside(self, unit: int | None = None) -> AccessParts:
        cells = self._cells()
        return self._pick(cells, self._within(cells, self._layout))

    def strays(self) -> AccessParts:
        cells = self._cells()
        return self._pick(cells, ~self._within(cells, self.view.layout))

    def landings(self) -> Array:
        if self.view.unpadded:  # Its addresses are those of a padded copy.
            return super().landings()
        positions = self.strays().positions
        return np.asarray(positions[self._is_inside(positions)])

    def outside(self) -> Violations:
        cells = self._cells()
        return self._listed(cells, ~self._within(cells, self.view.layout))

    def padding(self) -> Violations | None:
        if not self.view.unpadded:
            return None
        cells = self._cells()
        held = self._within(cells, self.view.layout)
        return self._listed(cells, held & ~self._within(cells, self._layout))

    def _listed(self, cells: list[Array], mask: Array) -> Violations:
        picked = np.array([axis[mask] for axis in cells], np.int64)
        indices = self._indices(picked.reshape(len(cells), np.count_nonzero(mask)).T)
        return self.violations("outside", self._pick(cells, mask), indices)

    def _indices(self, cells: Array) -> Array:
        """Coordinates outside the kernel's view, as an index past the tensor's edge."""
        layout = self._layout
        nearest = np.clip(cells, 0, np.maximum(np.array(layout.shape, int) - 1, 0))
        indices = cells_at(self.spec, np.broadcast_to(layout.offsets([*nearest.T]), len(cells)))
        if not self.spec.shape:
            return indices
        strides = [stride for _, stride in layout_of(self.spec).runs]
        for axis, runs in enumerate(layout.axes):
            stride, from_end = runs[-1][1], len(layout.axes) - axis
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


def _padded_views(plan: Plan, launch: Launch) -> dict[str, ir.BufferView]:
    """For edited text, the padded copies that it is given in place of these tensors."""
    padded = {a.name: a.tensor for a in launch.arguments if a.buffer != a.tensor}
    if not (padded and launch.is_text):
        return {}
    body = plan.unedited.kernels[plan.number_of(launch)].function.body
    views = (access.view for each in ir.statements(body) if (access := ir.access_in(each)))
    return {padded[view.buffer]: view for view in views if view.unpadded}


def touches_in(plan: Plan, launch: Launch, record: Record) -> list[Touches]:
    """One for each of `record.accesses`."""
    found: list[Touches] = []
    padded = _padded_views(plan, launch)
    for each in record.accesses:
        spec = (record.specs if each.site.space == "local" else plan.tensors)[each.tensor]
        if each.statement and (access := ir.access_in(each.statement)):
            found.append(ViewTouches(each, spec, launch, access.view))
        elif view := padded.get(each.tensor):
            buffer = Spec([int(n) for n in view.layout.shape], view.dtype)
            cells = _past_the_edge(buffer, each.offsets // view.dtype.itemsize)
            placed = replace(each, coordinates=cells)
            found.append(ViewTouches(placed, spec, launch, view))
        else:
            found.append(Touches(each, spec, launch))
    return found


def landings_in(found: Iterable[Touches], spec: Spec) -> Array:
    """For each cell of their tensor, how many accesses outside it have that cell's address."""
    positions = np.concatenate([np.zeros(0, np.int64), *(each.landings() for each in found)])
    if not len(positions):
        return np.broadcast_to(np.int64(0), spec.shape)
    return view_of(np.bincount(positions, minlength=span_of(spec)), spec)


def all_violations(found: Iterable[Touches]) -> Sequence[Violation]:
    """The accesses outside their tensors."""
    return in_order(each.outside() for each in found)

"""One work-item's cells and source lines."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from clfuse.analysis.trace.items import extents, number_of
from clfuse.analysis.trace.record import Accesses
from clfuse.analysis.trace.touches import Touches, ViewTouches, all_violations
from clfuse.analysis.trace.violations import Violation
from clfuse.core.deferred import plots
from clfuse.core.errors import whole_number
from clfuse.core.formatting import counted
from clfuse.core.layout import Array, cells_at
from clfuse.ir import dryrun
from clfuse.ir import nodes as ir
from clfuse.ir.instrument import site_of
from clfuse.lowering.launch import Launch
from clfuse.lowering.plan import Plan

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Shape = tuple[int, ...]


@dataclass(frozen=True, repr=False)
class Footprint:
    """`loads`, `via_local` and `stores` give each tensor's cells as an array of one index a row."""

    work_item: tuple[int, int]
    loads: dict[str, Array]
    via_local: dict[str, Array]
    stores: dict[str, Array]
    violations: Sequence[Violation]
    lines: tuple[int, ...]
    padding: dict[str, Array]  # the cells past a tensor's edge that the "pad" strategy adds
    _shapes: Mapping[str, Shape]
    _basis: str

    def __repr__(self) -> str:
        kinds = (
            ("loads", self.loads),
            ("reads through local memory", self.via_local),
            ("stores", self.stores),
        )
        parts = [
            f"{verb} "
            + ", ".join(f"{counted(len(c), 'cell')} of {name}" for name, c in found.items())
            for verb, found in kinds
            if found
        ]
        parts += [f"strays {counted(len(self.violations), 'time')}"] * bool(self.violations)
        return f"Work-item {self.work_item} {'; '.join(parts) or 'touches nothing'}."

    def plot(self) -> Figure:
        """The cells over all the kernel's inputs and outputs."""
        return plots.work_item_map(self, self._shapes, self._basis)


def tensor_shapes(plan: Plan, launch: Launch) -> dict[str, Shape]:
    names = (a.tensor for a in launch.arguments if a.kind in ("in", "out"))
    return {name: plan.tensors[name].shape for name in names}


def item_in(launch: Launch, row: int, col: int, batch: int) -> tuple[int, int, int]:
    """(batch, row, column), if the launch has such a work-item; idle ones count."""
    batches, rows, columns = extents(launch.global_size)
    return (
        whole_number("batch", batch, 0, batches - 1),
        whole_number("The work-item's row", row, 0, rows - 1),
        whole_number("The work-item's column", col, 0, columns - 1),
    )


def _distinct(parts: list[Array]) -> Array:
    """As np.unique, whose hashing is too slow to follow a slider."""
    ordered = np.sort(np.concatenate(parts))
    return np.asarray(ordered[np.diff(ordered, prepend=ordered[0] - 1) > 0])


def footprint(
    plan: Plan,
    launch: Launch,
    item: tuple[int, int, int],
    own: list[Touches],
    lines: Iterable[int],
    basis: str,
    staged: Mapping[str, list[Array]],
    violations: Sequence[Violation],
) -> Footprint:
    loaded: dict[str, list[Array]] = {}
    stored: dict[str, list[Array]] = {}
    for found in own:
        if not found.is_local and len(inside := found.inside().positions):
            for kind in {"load": [loaded], "store": [stored]}.get(found.kind, [loaded, stored]):
                kind.setdefault(found.tensor, []).append(inside)
    loads, via_local, stores = (
        {name: cells_at(plan.tensors[name], _distinct(parts)) for name, parts in kind.items()}
        for kind in (loaded, staged, stored)
    )
    shapes, ran = tensor_shapes(plan, launch), tuple(sorted(set(lines)))
    return Footprint(
        item[1:], loads, via_local, stores, violations, ran, padding_in(own), shapes, basis
    )


def padding_in(touches: Iterable[Touches]) -> dict[str, Array]:
    """By tensor, the index of each access to its padding."""
    parts: dict[str, list[Array]] = {}
    for found in touches:
        if (padded := found.padding()) and len(padded.indices):
            parts.setdefault(found.tensor, []).append(padded.indices)
    return {name: np.concatenate(own) for name, own in parts.items()}


def predict_footprint(plan: Plan, launch: Launch, row: int, col: int, batch: int = 0) -> Footprint:
    """From a dry run, at any size and with no device. Its lines are all that the item runs.

    Only a trace can tell what reaches the item through local memory.
    """
    item = item_in(launch, row, col, batch)
    own: list[Touches] = []
    lines, listing, number = [], launch.listing, number_of(item, launch.global_size)
    tensors = {a.name: a.tensor for a in launch.arguments}
    for visit in dryrun.visits(launch.function, [range(n, n + 1) for n in reversed(item)]):
        statement = visit.statement
        lines += [listing.head_of[statement]] if statement in listing.head_of else []
        if not isinstance(statement, ir.If | ir.For):
            lines.append(listing.line_of[statement])
        access = ir.access_in(statement)
        if not access or access.view.local or (cells := visit.coordinates(access.index)) is None:
            continue
        site, name = site_of(statement, listing.line_of[statement]), tensors[access.view.buffer]
        items, unknown = (np.broadcast_to(n, len(cells)) for n in (number, 0))
        runs = Accesses(site, name, items, unknown, unknown, unknown, unknown, coordinates=cells)
        own.append(ViewTouches(runs, plan.tensors[name], launch, access.view))
    return footprint(plan, launch, item, own, lines, "predicted", {}, all_violations(own))

"""One work-item's cells and source lines."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from clfuse.analysis.trace.touches import Touches, Violation, all_violations, touches
from clfuse.core.deferred import plots
from clfuse.core.errors import whole_number
from clfuse.core.formatting import counted
from clfuse.core.layout import Array, cells_at
from clfuse.ir import dryrun
from clfuse.ir import nodes as ir
from clfuse.ir.instrument import sites_in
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
    violations: list[Violation]
    lines: tuple[int, ...]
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
    return {a.tensor: plan.tensors[a.tensor].shape for a in launch.arguments if a.kind != "scalar"}


def item_in(launch: Launch, row: int, col: int, batch: int) -> tuple[int, int, int]:
    """(batch, row, column), if the launch has such a work-item; idle ones count."""
    columns, rows, batches = (*launch.global_size, 1)[:3]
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
) -> Footprint:
    positions: dict[str, dict[str, list[Array]]] = {"load": {}, "via_local": {}, "store": {}}
    for found in own:
        if not found.view.local and len(inside := found.inside()[1]):
            positions[found.kind].setdefault(found.tensor, []).append(inside)
    loads, via_local, stores = (
        {name: cells_at(plan.tensors[name], _distinct(parts)) for name, parts in kind.items()}
        for kind in positions.values()
    )
    shapes, violations = tensor_shapes(plan, launch), all_violations(own)
    return Footprint(
        item[1:], loads, via_local, stores, violations, tuple(sorted(set(lines))), shapes, basis
    )


def predict_footprint(plan: Plan, launch: Launch, row: int, col: int, batch: int = 0) -> Footprint:
    """From a dry run, at any size and with no device. Its lines are all that the item runs."""
    item = item_in(launch, row, col, batch)
    own, lines, listing = [], [], launch.listing
    for visit in dryrun.visits(launch.function, [range(n, n + 1) for n in reversed(item)]):
        statement = visit.statement
        lines += [listing.head_of[statement]] if statement in listing.head_of else []
        if not isinstance(statement, ir.If | ir.For):
            lines.append(listing.line_of[statement])
        for site in sites_in(statement):
            if (
                not site.access.view.local
                and (found := visit.coordinates(site.access.index)) is not None
            ):
                own.append(
                    touches(plan, launch, site, np.broadcast_to(item, (len(found), 3)), found)
                )
    return footprint(plan, launch, item, own, lines, "predicted")

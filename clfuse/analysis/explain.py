"""Which operators share each kernel, and why each kernel ends where it does."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from clfuse.core.deferred import plots
from clfuse.core.errors import OptionError
from clfuse.core.formatting import abridged, counted, in_bytes, launches_of
from clfuse.core.layout import Array
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import HostValue, Node, base_of
from clfuse.ir import nodes as ir
from clfuse.lowering.generated import fusion_for
from clfuse.lowering.launch import Launch
from clfuse.lowering.plan import Generated, Plan

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_MAX_LISTED = 64


@dataclass(frozen=True)
class KernelBox:
    """One kernel, and why it could not join the one before it ("" for the first)."""

    name: str
    operators: tuple[str, ...]
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    reason: str = ""


def _traffic(groups: Sequence[Group]) -> tuple[int, int]:
    """Kernels and bytes, if each kernel reads each operand once and writes each result once."""

    def size(node: Node) -> int:
        return min(math.prod(node.shape), math.prod(base_of(node).shape)) * node.dtype.itemsize

    moved = (node for group in groups for node in (*group.reads, *(s.node for s in group.stores)))
    return len(groups), sum(size(node) for node in moved if not isinstance(node, HostValue))


def _box(launch: Launch) -> KernelBox:
    reads, writes = (
        tuple(dict.fromkeys(a.tensor for a in launch.arguments if a.kind == kind))
        for kind in ("in", "out")
    )
    if not launch.is_text:  # It may load a tensor that it also stores.
        loads = filter(None, map(ir.load_in, ir.statements(launch.function.body)))
        loaded = {load.view.buffer for load in loads}
        reads += tuple(a.tensor for a in launch.arguments if a.kind == "out" and a.name in loaded)
    operators: tuple[str, ...] = ("prepare" if launch.purpose else "written by hand",)
    if launch.group:
        operators = tuple(node.name for node in launch.group.operators)
    reason = launch.group.reason if launch.group else launch.purpose
    return KernelBox(launch.name, operators, reads, writes, reason)


class Explanation:
    """`groups` has each kernel's name, operators, reads, writes and the reason for its cut."""

    def __init__(self, plan: Plan) -> None:
        self._name = plan.name
        self.groups = [_box(launch) for launch in plan.kernels]
        # The number of each launch, by the kernel's name.
        self._numbers = {
            n: [plan.number_of(k) + 1 for k in own] for n, own in plan.distinct.items()
        }
        self.launches_saved = self.bytes_saved = 0
        if isinstance(origin := plan.unedited.origin, Generated):
            own, apart = (
                _traffic(fusion_for(origin, options).groups)
                for options in (plan.options, plan.options.updated({"fusion": False}))
            )
            self.launches_saved, self.bytes_saved = apart[0] - own[0], apart[1] - own[1]

    def _headline(self) -> str:
        saved = (
            f"{counted(self.launches_saved, 'launch')} and {in_bytes(self.bytes_saved)} of traffic"
        )
        runs = launches_of(len(self._numbers), len(self.groups))
        return f"{self._name} runs as {runs}. Fusion saved {saved}."

    def __repr__(self) -> str:
        lines = [self._headline()]
        for number, *again in list(self._numbers.values())[:_MAX_LISTED]:
            box = self.groups[number - 1]
            flow = f"{', '.join(box.reads) or 'no tensor'} -> {', '.join(box.writes)}"
            lines += [f"{number}. {box.name}: {flow}"]
            repeats = f"It is launched again as {abridged(again)}." if again else ""
            for text in filter(None, [", ".join(box.operators), box.reason, repeats]):
                lines += textwrap.wrap(text, 96, initial_indent="   ", subsequent_indent="   ")
        if (rest := len(self._numbers) - _MAX_LISTED) > 0:
            lines.append(f"... and {counted(rest, 'more kernel')}, which `groups` has too.")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return plots.html_page(repr(self), [self.plot()])

    def plot(self) -> Figure:
        return plots.fusion_map(self.groups, self._headline())


def packed_cells(launch: Launch) -> Array:
    """For each slot of one batch of a packed copy, the flat index of its source cell, or -1."""
    packing, tiling = launch.packing, launch.schedule.tiling
    assert packing
    axis, other = (
        (tiling.rows, tiling.columns) if packing.along_rows else (tiling.columns, tiling.rows)
    )
    rows = -(-axis.items // packing.factor)
    cells: Array = np.full((rows * packing.factor, axis.tile), axis.length)
    cells[: axis.items] = [axis.computed(item) for item in range(axis.items)]
    cells, k = cells.reshape(rows, 1, -1), np.arange(other.length)[:, None]
    flat = cells * other.length + k if packing.along_rows else k * axis.length + cells
    return np.where(cells < axis.length, flat, -1).reshape(rows, -1)


def plot_packing(plan: Plan) -> Figure:
    panels = {
        launch.packing.source: ((tiling.rows.length, tiling.columns.length), packed_cells(launch))
        for launch in plan.kernels
        if launch.packing and (tiling := launch.schedule.tiling)
    }
    if not panels:
        raise OptionError('This program rearranges no operand. Use gemm="reshaped" or "packed".')
    return plots.packing_map(panels)

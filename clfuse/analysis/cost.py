"""What a program costs, counted from its kernels' IR with no device."""

import math
from collections import Counter
from dataclasses import dataclass

from clfuse.core.formatting import in_bytes, text_table
from clfuse.core.layout import span_of
from clfuse.core.tiling import Axis
from clfuse.graph import roots
from clfuse.graph.nodes import COMPUTED, Elementwise
from clfuse.ir import dryrun
from clfuse.ir import nodes as ir
from clfuse.lowering.launch import Launch
from clfuse.lowering.plan import Plan
from clfuse.lowering.storage import storage_of


@dataclass(frozen=True, repr=False)
class Cost:
    """Bytes are those that work-items ask of global memory, before any cache."""

    launches: int
    work_items: int  # idle ones included
    idle_work_items: int
    cells_computed_twice: int
    bytes_loaded: int
    bytes_stored: int
    padding_bytes: int
    temporary_bytes: int  # at their peak, with the padded and packed copies of all but constants
    flops: int  # those that the function needs, with a multiply-add as two
    # True if data or a variable decides a branch or a loop, so that the bytes are a guess.
    is_estimate: bool

    @property
    def arithmetic_intensity(self) -> float:
        """Operations for each byte loaded or stored."""
        return self.flops / max(self.bytes_loaded + self.bytes_stored, 1)

    def __repr__(self) -> str:
        return text_table(list(cost_rows(self).items()))


def cost_rows(cost: Cost) -> dict[str, str]:
    return {
        "launches": f"{cost.launches:,}",
        "work-items": f"{cost.work_items:,}",
        "idle work-items": f"{cost.idle_work_items:,}",
        "cells computed twice": f"{cost.cells_computed_twice:,}",
        "loaded": "about " * cost.is_estimate + in_bytes(cost.bytes_loaded),
        "stored": "about " * cost.is_estimate + in_bytes(cost.bytes_stored),
        "padding": in_bytes(cost.padding_bytes),
        "temporaries": in_bytes(cost.temporary_bytes),
        "flops per byte": f"{cost.arithmetic_intensity:.3g}",
    }


def flops(plan: Plan) -> int:
    return sum(
        math.prod(node.shape) if isinstance(node, Elementwise) else roots.flops(node)
        for node in (plan.graph.nodes if plan.graph else ())
        if isinstance(node, COMPUTED) and getattr(node, "operator", node).name != "copy"
    )


def tensor_bytes(plan: Plan, name: str) -> int:
    spec = plan.tensors[name]
    return min(math.prod(spec.shape), span_of(spec)) * spec.dtype.itemsize


def least_bytes(plan: Plan) -> int:
    """Each input read once, and each result written once."""
    used = {a.tensor for k in plan.kernels for a in k.arguments if a.kind in ("in", "out")}
    return sum(tensor_bytes(plan, name) for name in used.difference(plan.temporaries))


def _once(axis: Axis) -> int:
    """How many cells of an axis one item alone computes."""
    overlaps = axis.items > 1 and axis.strategy in ("partial_first", "overlap")
    return axis.length - axis.shift * overlaps


def _computed_twice(launch: Launch) -> int:
    tiling = launch.schedule.tiling
    return math.prod(tiling.shape) - tiling.batches * _once(tiling.rows) * _once(tiling.columns)


def cost(plan: Plan) -> Cost:
    moved, padded, is_estimate = {ir.Load: 0, ir.Store: 0}, {}, plan.has_text
    printed = [each for each in plan.unedited.launches if not each.is_text]
    times = Counter(each.name for each in printed)
    for name, launch in {each.name: each for each in printed}.items():
        for visit in dryrun.visits(launch.function, [range(n) for n in launch.global_size]):
            if (access := ir.access_in(visit.statement)) and not (view := access.view).local:
                size = times[name] * view.dtype.itemsize
                for way in moved if isinstance(access, ir.Atomic) else [type(access)]:
                    moved[way] += visit.count() * access.type.width * size
                is_estimate |= visit.is_guess
                if view.unpadded:
                    extra = int(math.prod(view.layout.shape)) - math.prod(view.unpadded.shape)
                    padded[name, view.buffer] = extra * size
    for launch in (each for each in plan.unedited.launches if each.is_text):
        for argument in launch.arguments:  # With no IR, the least that it can move.
            if argument.kind in ("in", "out"):
                moved[ir.Load if argument.kind == "in" else ir.Store] += tensor_bytes(
                    plan, argument.tensor
                )
    items = sum(math.prod(launch.global_size) for launch in plan.launches)
    return Cost(
        launches=sum(0 not in launch.global_size for launch in plan.launches),
        work_items=items,
        idle_work_items=items - sum(math.prod(launch.grid) for launch in plan.launches),
        cells_computed_twice=sum(_computed_twice(k) for k in plan.kernels if not k.packing),
        bytes_loaded=int(moved[ir.Load]),
        bytes_stored=int(moved[ir.Store]),
        padding_bytes=sum(padded.values()),
        temporary_bytes=sum(storage_of(plan).sizes),
        flops=flops(plan),
        is_estimate=is_estimate,
    )

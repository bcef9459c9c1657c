"""The order in which a reduction takes its terms, which follows where they lie in memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from clfuse.core.layout import Layout
from clfuse.core.tiling import Tiling
from clfuse.graph import folds, roots
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import HostValue, Literal, Node, Reduce, memory_layout


def reduces_last_axis(node: Reduce) -> bool:
    return len(node.inputs[0].shape) - 1 in node.axes


def in_lanes(node: Reduce, tiling: Tiling) -> bool:
    """Whether a vector holds terms of one result, rather than one term each of several."""
    return not tiling.column_axes or (reduces_last_axis(node) and tiling.columns.length == 1)


def operands(group: Group, node: Reduce) -> list[Node]:
    """The tensors that the terms are made from, the largest in memory first."""
    prologue = group.prologues[node]
    reads = dict.fromkeys(x for step in (*prologue, node) for x in step.inputs)
    tensors = (x for x in reads if x not in prologue and not isinstance(x, Literal | HostValue))
    return sorted(tensors, key=lambda x: -math.prod(n for n, step in memory_layout(x).runs if step))


def layouts(group: Group, node: Reduce) -> list[Layout]:
    """Those of the operands, at the shape of the terms. There is always a first."""
    shape = node.inputs[0].shape
    found = [memory_layout(x).broadcast(shape) for x in operands(group, node)]
    return found or [Layout.dense(shape)]


def by_stride(layout: Layout, axes: Sequence[int]) -> list[int]:
    """These axes, with the one that has its neighbours nearest in memory last."""

    def distance(axis: int) -> float:
        stride = abs(layout.axes[axis][-1][1])
        return stride if stride and layout.shape[axis] > 1 else math.inf

    return sorted(axes, key=distance, reverse=True)


def last_run(all_layouts: Sequence[Layout], axes: Sequence[int]) -> int:
    """How many of these axes, from the last, are one run in every layout; at least one."""
    lengths = range(len(axes), 1, -1)
    runs = (n for n in lengths if all(len(x.grouped([axes[-n:]]).runs) == 1 for x in all_layouts))
    return next(runs, 1)


@dataclass(frozen=True)
class Order:
    """The terms of a result lie in `runs` runs of `length`, and a step takes `lanes` of them."""

    outer: Sequence[int]  # the axes that pick a run
    inner: Sequence[int]
    runs: int
    length: int
    lanes: int

    @property
    def steps(self) -> int:
        return self.runs * -(-self.length // self.lanes)


def order_of(group: Group, node: Reduce, lanes: int) -> Order:
    """For steps of at most `lanes` terms. A vector cannot span the gap between two runs."""
    shape, found = node.inputs[0].shape, layouts(group, node)
    if node.name in folds.SEARCHES:  # It counts the terms as it takes them.
        return Order((), node.axes, 1, roots.terms(node), lanes)
    axes = by_stride(found[0], node.axes)
    cut = len(axes) - last_run(found, axes) if lanes > 1 and axes and 0 not in shape else 0
    runs, length = (math.prod(shape[n] for n in part) for part in (axes[:cut], axes[cut:]))
    return Order(axes[:cut], axes[cut:], runs, length, min(lanes, length) if runs > 1 else lanes)


def needs_earlier_result(group: Group, node: Reduce) -> bool:
    """Whether its terms need what the same kernel works out, as a variance needs a mean."""
    return any(x in group.nodes for x in operands(group, node))

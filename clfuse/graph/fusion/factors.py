"""Which elementwise steps on a product's operands run inside its loads.

A product loads each cell of an operand many times, and would repeat the steps each time. So they
move into the loads in two cases only: where they widen 8-bit integers, which are far less to move,
and where a large operand is used so few times that storing it would cost more than the product.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from clfuse.core.layout import Layout, merge_runs
from clfuse.graph.nodes import (
    Elementwise,
    Graph,
    Input,
    Literal,
    Matmul,
    Move,
    Node,
    View,
    ancestry,
    base_of,
    memory_layout,
)

_MAX_VISITS = 24  # to the steps of one operand, and to what they read
_FEW_USES = 8  # of each cell, which one tile makes with a single load
_LARGE = 2**16  # cells; a smaller operand stays in the cache
_SLOW = frozenset(["floor_divide", "remainder", "fmod", "gcd", "lcm"])


@dataclass(frozen=True, eq=False)
class Factor:
    """An operand of a product that is never stored."""

    steps: tuple[Node, ...]  # elementwise operators and views of them; the last is the operand
    source: Node  # a value in memory with a cell for each of the operand's
    # For each value that the steps read, those that lead from it to the operand.
    paths: dict[Node, tuple[Node, ...]]

    @property
    def operators(self) -> list[Node]:
        return [step for step in self.steps if isinstance(step, Elementwise)]

    @property
    def reads(self) -> list[Node]:
        return [node for node in self.paths if not isinstance(node, Literal)]

    def spread(self, read: Node, layout: Layout) -> Layout | None:
        """Which cell of `read`, at `layout`, each cell of the operand takes, if strides can say."""
        for step in self.paths[read]:
            if not isinstance(step, View):
                layout = layout.broadcast(step.shape)
            elif step.name == "transpose":
                layout = layout.picked(axis or 0 for axis in step.sources)
            elif reshaped := layout.reshaped(step.shape):
                layout = reshaped
            else:
                return None
        return layout


Factors = Mapping[Node, Factor]  # by operand


def is_8_bit(node: Node) -> bool:
    return node.dtype.kind in "iu" and node.dtype.itemsize == 1


def _size(node: Node) -> int:
    return math.prod(node.shape)


def _only_rearranges(view: View) -> bool:
    own, before = (memory_layout(x) for x in (view, view.inputs[0]))
    is_reshape = (merge_runs(own.runs), own.offset) == (merge_runs(before.runs), before.offset)
    return view.name == "transpose" or is_reshape


def _traced(operand: Node, may_take: Callable[[Node], bool]) -> Factor | None:
    """The operand from as far back as cheap steps reach, of those that it `may_take`."""

    def is_step(node: Node) -> bool:
        if isinstance(node, View):
            return _only_rearranges(node) and is_step(node.inputs[0])
        if not isinstance(node, Elementwise) or any(isinstance(x, Move) for x in node.inputs):
            return False
        return not node.operator.is_costly and node.name not in _SLOW and may_take(node)

    def views_in(path: tuple[Node, ...]) -> list[Node]:
        return [step for step in path if isinstance(step, View)]

    paths: dict[Node, tuple[Node, ...]] = {}
    pending: list[tuple[Node, tuple[Node, ...]]] = [(operand, ())]
    for visits, (node, path) in enumerate(pending):
        # A value that is read in two arrangements would need two tiles.
        is_twofold = node.shape and views_in(paths.setdefault(node, path)) != views_in(path)
        if is_twofold or visits == _MAX_VISITS:
            return None
        paths.setdefault(node, path)
        pending += [(x, (node, *path)) for x in node.inputs] if is_step(node) else []
    reads = {node: path for node, path in paths.items() if not is_step(node)}
    whole = [node for node in reads if node.shape and _size(node) == _size(operand)]
    if operand in reads or not whole:
        return None
    source = min(whole, key=lambda node: (node.dtype.itemsize, node.number))
    factor = Factor(tuple(filter(is_step, ancestry([operand], is_step))), source, reads)
    return factor if all(factor.spread(x, memory_layout(x)) for x in reads if x.shape) else None


def _factor(product: Matmul, operand: Node) -> Factor | None:
    size, depth = _size(operand), product.inputs[0].shape[-1]
    if not size or not _size(product):
        return None

    def widens(step: Node) -> bool:
        is_narrow = is_8_bit(step) and _size(step) == size
        return not is_narrow and all(x.dtype.kind in "iu" for x in (step, *step.inputs))

    def whole(factor: Factor) -> list[Node]:
        return [node for node in factor.reads if node.shape and _size(node) == size]

    found = _traced(operand, widens) if product.dtype.kind in "iu" else None
    if found and is_8_bit(found.source) and (len(whole(found)) == 1 or depth == 1):
        return found
    # Matrix units take their float16 straight from memory.
    if size < _LARGE or _size(product) * depth > _FEW_USES * size or product.dtype.itemsize < 4:
        return None
    found = _traced(operand, lambda step: True)
    # Steps on the result of an earlier kernel cost nothing in that one.
    return found if found and all(isinstance(base_of(x), Input) for x in whole(found)) else None


def factors_in(graph: Graph) -> dict[Node, Factors]:
    """For each product, the operands that it computes as it loads them."""
    return {
        node: {x: factor for x in node.inputs if (factor := _factor(node, x))}
        for node in graph.nodes
        if isinstance(node, Matmul)
    }


def inputs_of(node: Node, factors: Factors) -> list[Node]:
    """What the node's kernel needs from outside."""
    return [read for x in node.inputs for read in (factors[x].reads if x in factors else [x])]


def absorbed(graph: Graph, factors: Mapping[Node, Factors]) -> set[Node]:
    """The steps that nothing needs but the loads of products."""
    steps = {step for own in factors.values() for each in own.values() for step in each.steps}
    needed, found = set(graph.outputs.values()), set()
    for node in reversed(graph.nodes):
        if node in steps and node not in needed:
            found.add(node)
        else:
            needed.update(inputs_of(node, factors.get(node, {})))
    return found

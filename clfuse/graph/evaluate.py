"""Walk a graph with NumPy."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from clfuse.core.layout import Array, Layout
from clfuse.graph import roots
from clfuse.graph.cells import Picker
from clfuse.graph.nodes import (
    Check,
    Elementwise,
    HostValue,
    Input,
    Literal,
    Move,
    Node,
    Update,
    View,
    ancestry,
)
from clfuse.graph.parts import runs_in

T = TypeVar("T")


def leaf_value(node: Node, arguments: Mapping[str, Any]) -> Array:
    if isinstance(node, HostValue):
        return np.asarray(node.compute(arguments))
    assert isinstance(node, Input | Literal)
    return np.asarray(arguments[node.name] if node.value is None else node.value)


def updated(old: Array, value: Array, layout: Layout) -> Array:
    """A copy of `old` with `value` at `layout`."""
    new = np.array(old, order="C")
    part = runs_in(new, layout)
    part[...] = np.broadcast_to(value, layout.shape).reshape(part.shape)
    return new


def walk(
    outputs: Sequence[Node], step: Callable[[Node, Sequence[T]], T], follow: Callable[[Node], bool]
) -> list[T]:
    """Apply `step` to each node and its inputs' values, keeping only those still needed.

    A node that is not followed is given no values.
    """
    inputs = {node: node.inputs if follow(node) else () for node in ancestry(outputs, follow)}
    uses = Counter(used for own in (*inputs.values(), outputs) for used in own)
    values: dict[Node, T] = {}
    with np.errstate(all="ignore"):
        for node, own in inputs.items():
            values[node] = step(node, [values[used] for used in own])
            for used in own:
                uses[used] -= 1
                if not uses[used]:
                    del values[used]
    return [values[node] for node in outputs]


def evaluate(
    outputs: Mapping[str, Node],
    arguments: Mapping[str, Any],
    known: Mapping[Node, Array] = {},
    observe: Callable[[Elementwise, Sequence[Array], Array], None] | None = None,
) -> dict[str, Array]:
    """What NumPy gives for the operators as they were recorded, given the `known` values."""

    def step(node: Node, operands: Sequence[Array]) -> Array:
        if node in known:
            return known[node]
        if isinstance(node, Elementwise):
            types = node.operand_types
            typed = [x.astype(t, copy=False) for x, t in zip(operands, types, strict=True)]
            result = np.asarray(node.operator.reference(*typed))
            if result.shape != node.shape:
                result = np.broadcast_to(result, node.shape)
            if observe:
                observe(node, typed, result)
            return result
        if isinstance(node, Move):
            given = dict(zip(node.inputs, operands, strict=True)).__getitem__
            return Picker(given, given).whole(node.cells, node.shape, node.dtype)
        if isinstance(node, View):
            return node.apply(operands[0])
        if isinstance(node, Update):
            return updated(operands[0], operands[1], node.layout)
        return roots.reference(node, *operands) if operands else leaf_value(node, arguments)

    values = walk(list(outputs.values()), step, lambda node: node not in known)
    return dict(zip(outputs, values, strict=True))


def judge_all(
    checks: Sequence[Check], arguments: Mapping[str, Any], stored: Mapping[str, Array] = {}
) -> None:
    """`stored` has the values that kernels computed. NumPy works out those that it lacks."""
    values = {c.node: stored[c.tensor] for c in checks if c.tensor and c.tensor in stored}
    values |= {c.node: leaf_value(c.node, arguments) for c in checks if isinstance(c.node, Input)}
    if wanted := {str(n): c.node for n, c in enumerate(checks) if c.node not in values}:
        values |= zip(wanted.values(), evaluate(wanted, arguments).values(), strict=True)
    for check in checks:
        check.judge(values[check.node])

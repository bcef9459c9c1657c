"""Walk a graph with NumPy."""

from collections import Counter
from collections.abc import Callable, Collection, Container, Mapping, Sequence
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


def updated(old: Array, value: Array, layout: Layout, in_place: bool = False) -> Array:
    """`old`, or a copy of it, with `value` at `layout`."""
    new = old if in_place else np.array(old, order="C")
    part = runs_in(new, layout)
    part[...] = np.broadcast_to(value, layout.shape).reshape(part.shape)
    return new


def overwritable(outputs: Collection[Node], known: Container[Node]) -> set[Node]:
    """The updates whose array the next may take over, if each view of it is copied at once.

    Without that, a loop over a matrix's rows would copy the matrix for each.
    """
    taken, wanted = set[Node](), {*outputs}
    for node in ancestry(outputs, lambda node: node not in known):
        for place, source in enumerate(node.inputs if node not in known else ()):
            is_next = isinstance(node, Update) and place == 0
            if source in taken or not (is_next or isinstance(node, View)):
                wanted.add(source)
            elif is_next and isinstance(source, Update) and source not in known:
                taken.add(source)
    return taken - wanted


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
    spent = overwritable(outputs.values(), known)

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
            seen = node.apply(operands[0])
            return seen.copy() if node.inputs[0] in spent else seen
        if isinstance(node, Update):
            return updated(operands[0], operands[1], node.layout, node.inputs[0] in spent)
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

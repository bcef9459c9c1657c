"""Walk a graph with NumPy."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from clfuse.core.layout import Array
from clfuse.graph import roots
from clfuse.graph.nodes import Elementwise, Graph, HostValue, Input, Literal, Node, View

T = TypeVar("T")


def walk(graph: Graph, step: Callable[[Node, Sequence[T]], T]) -> dict[str, T]:
    """Apply `step` to each node and its inputs' values, keeping only those still needed."""
    uses = Counter(used for node in graph.nodes for used in node.inputs)
    uses.update(graph.outputs.values())
    values: dict[Node, T] = {}
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            values[node] = step(node, [values[used] for used in node.inputs])
            for used in node.inputs:
                uses[used] -= 1
                if not uses[used]:
                    del values[used]
    return {name: values[node] for name, node in graph.outputs.items()}


def leaf_value(node: Node, arguments: Mapping[str, Any]) -> Array:
    if isinstance(node, HostValue):
        return np.asarray(node.compute(arguments))
    assert isinstance(node, Input | Literal)
    return np.asarray(arguments[node.name] if node.value is None else node.value)


def evaluate(graph: Graph, arguments: Mapping[str, Any]) -> dict[str, Array]:
    """What NumPy gives for the operators as they were recorded."""

    def step(node: Node, operands: Sequence[Array]) -> Array:
        if isinstance(node, Elementwise):
            typed = (
                x.astype(t, copy=False) for x, t in zip(operands, node.operand_types, strict=True)
            )
            return np.asarray(node.operator.reference(*typed))
        if isinstance(node, View):
            return node.apply(operands[0])
        return roots.reference(node, *operands) if operands else leaf_value(node, arguments)

    return walk(graph, step)

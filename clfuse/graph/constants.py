"""Tensors that are made only of constants. Their values are known while the graph is recorded."""

import itertools
import math
from collections.abc import Collection
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from clfuse.core.layout import Array, Spec
from clfuse.graph.evaluate import evaluate
from clfuse.graph.nodes import (
    Elementwise,
    HostValue,
    Input,
    Literal,
    Move,
    Node,
    Update,
    View,
    ancestry,
    base_of,
)

# A step on constants is worth no launch if it computes so few cells, in arrays of at most so many.
FEW_CELLS = 1024
SMALL_ARRAY = 2**16
# After more large steps it is a computation, which is for kernels, though no argument goes into it.
_MAX_DEPTH = 32


def _is_table(node: Node) -> bool:
    base = base_of(node)
    return isinstance(base, Input) and base.value is not None


def _varies(node: Node) -> bool:
    return isinstance(node, HostValue) or (isinstance(node, Input) and node.value is None)


def _is_large(node: Node) -> bool:
    """Whether it is worth a kernel, or its cells are worth not copying."""
    cells = math.prod(node.shape)
    is_fill = all(not x.shape or (isinstance(x, Move) and not x.inputs) for x in node.inputs)
    if is_fill or isinstance(node, View):
        return cells > SMALL_ARRAY
    if isinstance(node, Update):
        return cells > SMALL_ARRAY or math.prod(node.layout.shape) > FEW_CELLS
    return max(math.prod(x.shape) for x in (node, *node.inputs)) > FEW_CELLS


class Constants:
    """It forgets what the function no longer holds, so a loop may fill a table cell by cell."""

    def __init__(self, taken: Collection[str]) -> None:
        self._taken = taken
        self._depths: WeakKeyDictionary[Node, float] = WeakKeyDictionary()
        self._values: WeakKeyDictionary[Node, Array] = WeakKeyDictionary()
        self._by_name: WeakValueDictionary[str, Node] = WeakValueDictionary()
        self._by_value: WeakValueDictionary[object, Node] = WeakValueDictionary()

    def depth(self, node: Node) -> float:
        """The large steps in a row that lead to it, and infinity if it is no constant."""
        depths = self._depths
        for each in () if node in depths else ancestry([node], lambda x: x not in depths):
            if each not in depths:
                depth = max((depths[x] for x in each.inputs), default=0) + _is_large(each)
                depths[each] = math.inf if _varies(each) or depth > _MAX_DEPTH else depth
        return depths[node]

    def value(self, node: Node) -> Array | None:
        """Read-only, or None if it depends on an argument."""
        if self.depth(node) == math.inf:
            return None
        for each in (base_of(node), node):
            if each not in self._values:
                found = evaluate({"": each}, {}, self._values)[""]
                self._values[each] = np.broadcast_to(found, each.shape)
        return self._values[node]

    def node(self, array: Array, name: str | None = None) -> Node:
        """It holds a copy. Equal arrays are one tensor."""
        if not array.ndim:
            return Literal("literal", (), array.dtype, (), array[()])
        key = array.shape, array.dtype, array.tobytes()
        if (node := self._by_value.get(key)) is None:
            names = (f"table{number}" for number in itertools.count(len(self._by_name)))
            name = name or next(n for n in names if n not in self._by_name and n not in self._taken)
            copy = np.frombuffer(key[2], array.dtype).reshape(array.shape)
            node = Input(name, copy.shape, copy.dtype, (), Spec(copy.shape, copy.dtype), copy)
            self._by_value[key] = self._by_name[name] = node
        return node

    def folded(self, node: Node) -> Node:
        """Its value in place of a tiny step on constants. Fills and coordinates take no memory."""
        if self.depth(node) or isinstance(node, View | Move) or not node.inputs:
            return node
        if isinstance(node, Elementwise) and node.shape and not any(map(_is_table, node.inputs)):
            return node
        value = self.value(node)
        assert value is not None
        return self.node(value)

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
    Node,
    Update,
    View,
    ancestry,
    base_of,
)

# A step on constants is worth no launch if it computes so few cells, in arrays of at most so many.
FEW_CELLS = 1024
SMALL_ARRAY = 2**16


def _is_table(node: Node) -> bool:
    base = base_of(node)
    return isinstance(base, Input) and base.value is not None


class Constants:
    """It forgets what the function no longer holds, so a loop may fill a table cell by cell."""

    def __init__(self, taken: Collection[str]) -> None:
        self._taken = taken
        self._largest: WeakKeyDictionary[Node, float] = WeakKeyDictionary()
        self._values: WeakKeyDictionary[Node, Array] = WeakKeyDictionary()
        self._by_name: WeakValueDictionary[str, Node] = WeakValueDictionary()
        self._by_value: WeakValueDictionary[object, Node] = WeakValueDictionary()

    def _largest_behind(self, node: Node) -> float:
        """The cells of the largest tensor that it comes from, and infinity if it is no constant."""
        largest = self._largest
        for each in () if node in largest else ancestry([node], lambda x: x not in largest):
            if each not in largest:
                varies = isinstance(each, HostValue) or (
                    isinstance(each, Input) and each.value is None
                )
                own = math.inf if varies else math.prod(each.shape)
                largest[each] = max([own, *(largest[x] for x in each.inputs)])
        return largest[node]

    def value(self, node: Node) -> Array | None:
        """Read-only, or None if it depends on an argument."""
        if self._largest_behind(node) == math.inf:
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
        if self._largest_behind(node) > SMALL_ARRAY or isinstance(node, View) or not node.inputs:
            return node
        if isinstance(node, Elementwise) and node.shape and not any(map(_is_table, node.inputs)):
            return node
        work = [node.layout.shape] if isinstance(node, Update) else [x.shape for x in node.inputs]
        if (
            max(map(math.prod, work if isinstance(node, Update) else [node.shape, *work]))
            > FEW_CELLS
        ):
            return node
        value = self.value(node)
        assert value is not None
        return self.node(value)

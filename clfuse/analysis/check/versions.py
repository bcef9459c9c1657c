"""Follow the arrays that kernels update, on the host and as NumPy would: whole, and in no buffer.

So each kernel is judged on the values that it should have found, wherever it looked for them.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from clfuse.analysis.check.cells import RIGHT, Cells
from clfuse.core.layout import Array, Layout, Spec
from clfuse.graph.evaluate import evaluate, updated
from clfuse.graph.fusion import Group, Output
from clfuse.graph.nodes import Node, Update, buffers_of


def _read(group: Group) -> list[Node]:
    return [base for node in group.reads for base in buffers_of(node)]


def _used(group: Group) -> list[Node]:
    befores = [store.makes.before for store in group.stores if store.makes]
    return [*_read(group), *befores]


class StageValues:
    """What the kernels so far have computed, for as long as one to come has a use for it."""

    def __init__(
        self, groups: list[Group], arguments: Mapping[str, Any], results: list[Node]
    ) -> None:
        self.values: dict[Node, Array] = {}
        self._arguments = arguments
        self._uses = Counter([*results, *(node for group in groups for node in _used(group))])

    def read_by(self, group: Group) -> dict[Node, Array]:
        return {node: self.values[node] for node in _used(group) if node in self.values}

    def add(self, group: Group, stored: list[tuple[Output, Array]]) -> None:
        self._uses.subtract(_read(group))
        for store, values in stored:
            self.values[store.node] = values.reshape(store.node.shape)
            if store.makes:
                update, before, _ = store.makes
                self._uses[before] -= 1
                self.values[update] = self._taken(before)
                updated(self.values[update], values, update.layout, in_place=True)
        for node in (*_used(group), *(store.node for store, _ in stored)):
            if not self._uses[node]:
                self.values.pop(node, None)

    def _taken(self, node: Node) -> Array:
        """The node's value, in an array that may be changed."""
        if isinstance(node, Update) and not self._uses[node]:
            return self.values[node]
        return np.array(evaluate({"": node}, self._arguments, self.values)[""], order="C")


def blank_cells(spec: Spec) -> Cells:
    """For the parts of a tensor to be laid in."""
    got, expected, low, high = (np.zeros(spec.shape, spec.dtype) for _ in range(4))
    return Cells(got, expected, low, high, np.full(spec.shape, RIGHT, np.int8))


def lay_in(whole: Cells, layout: Layout, part: Cells) -> None:
    for name in (field.name for field in fields(Cells)):
        updated(getattr(whole, name), getattr(part, name), layout, in_place=True)


def as_whole(spec: Spec, store: Output, cells: Cells) -> Cells:
    """The cells that a kernel stored, in their tensor."""
    if not store.is_part:
        return cells
    lay_in(whole := blank_cells(spec), store.layout, cells)
    return whole

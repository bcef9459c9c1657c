"""A group without its tensors' names, its offsets and its numbers, which a loop's steps share."""

import functools
from collections.abc import Hashable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np

from clfuse.core.layout import Layout
from clfuse.graph.fusion import Group, Output
from clfuse.graph.nodes import HostValue, Input, Literal, Node, base_of, memory_layout
from clfuse.graph.operators import Operator

# These tell two groups or nodes apart, but leave no trace in the code of a kernel.
_UNCODED = frozenset(["reason", "key", "writes", "makes", "number", "apply"])
_PLAIN = (str, int, np.dtype, Layout, type(None))


class Access(NamedTuple):
    """A read or a store, of the tensor at this place in `Outline.tensors`."""

    of: Node | Output
    tensor: int
    offset: int


@functools.cache
def _coded_fields(kind: Any) -> tuple[str, ...]:
    return tuple(each.name for each in fields(kind) if each.name not in _UNCODED)


class Outline:
    """One kernel can serve all the groups with equal `key`s. Their lists then run in parallel."""

    def __init__(self, group: Group, tensor_of: Mapping[Node, str]) -> None:
        self.group, self._tensor_of = group, tensor_of
        self.tensors: dict[str, int] = {}
        self.accesses: list[Access] = []
        self.literals: list[Literal] = []
        self.scalars: list[HostValue] = []
        operators = group.operators
        self._operators = set(operators)
        self._numbers: dict[Node, int] = {}
        self._nodes: list[Hashable] = []
        for node in operators:  # In order, so that a long chain takes no deep recursion.
            self._describe(node)
        whole = self._fields(group)
        self.key = (whole, tuple(self._nodes))

    def _access(self, of: Node | Output, tensor: str, layout: Layout) -> Hashable:
        number = self.tensors.setdefault(tensor, len(self.tensors))
        self.accesses.append(Access(of, number, layout.offset))
        return number, layout.axes

    def _fields(self, value: Any, but: tuple[str, ...] = ()) -> Hashable:
        kind: Any = type(value)
        names = (name for name in _coded_fields(kind) if name not in but)
        return kind, *(self._describe(getattr(value, name)) for name in names)

    def _node(self, node: Node) -> Hashable:
        if isinstance(node, Literal):
            self.literals.append(node)
            return Literal, node.dtype
        if isinstance(node, HostValue):
            self.scalars.append(node)
            return HostValue, node.dtype
        base, read = base_of(node), None
        is_outside = node in self.group.reads or base not in self._operators
        if is_outside and (isinstance(base, Input) or base in self._tensor_of):
            is_constant = isinstance(base, Input) and base.value is not None
            where = self._access(node, self._tensor_of.get(base, base.name), memory_layout(node))
            read = where, node.dtype, is_constant
        return read, (not read or node in self._operators) and self._fields(node)

    def _describe(self, value: Any) -> Hashable:
        if isinstance(value, Node):
            if value not in self._numbers:
                self._nodes.append(self._node(value))
                self._numbers[value] = len(self._numbers)
            return Node, self._numbers[value]
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, tuple | list):
            return type(value), *map(self._describe, value)
        if isinstance(value, Operator):
            return id(value)
        if isinstance(value, Output):
            where = self._access(value, value.tensor, value.layout)
            return where, self._fields(value, but=("tensor", "layout"))
        if isinstance(value, set | frozenset):
            return frozenset(map(self._describe, value))
        if isinstance(value, dict):
            return self._describe(list(value.items()))
        if isinstance(value, float | np.generic | np.ndarray):  # By bits, as -0.0 == 0.0.
            return (array := np.asarray(value)).dtype, array.shape, array.tobytes()
        return self._fields(value) if is_dataclass(value) else id(value)

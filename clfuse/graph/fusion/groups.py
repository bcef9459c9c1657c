"""What fusion gives: for each kernel, its operators, what it reads and where it stores."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from clfuse.core.layout import Layout, Spec
from clfuse.graph.fusion.factors import Factors
from clfuse.graph.nodes import (
    Node,
    Shape,
    Update,
)

# Names a group at any size of its tensors: its root's name, and how many such come before it.
GroupKey = tuple[str, int]


class Write(NamedTuple):
    """An update, with its inputs as a kernel has them: in memory, and of the part's shape."""

    update: Update
    before: Node
    value: Node


@dataclass(eq=False)
class Group:
    shape: Shape
    root: Node | None
    # Why it could not be part of an earlier kernel.
    reason: str
    key: GroupKey
    nodes: list[Node] = field(default_factory=list)
    # For each reduction or product, the elementwise operators that run inside its loop.
    prologues: dict[Node, list[Node]] = field(default_factory=dict)
    factors: Factors = field(default_factory=dict)  # the operands that a product computes
    reads: set[Node] = field(default_factory=set)
    stores: list[Output] = field(default_factory=list)
    # The updates whose parts it computes. `place_updates` turns them into stores.
    writes: list[Write] = field(default_factory=list)
    # Whether it loads the very cells that it stores, so that no two tiles may share one.
    rereads: bool = False

    @property
    def operators(self) -> list[Node]:
        return [step for node in self.nodes for step in (*self.prologues.get(node, ()), node)]

    @property
    def tiled(self) -> Node:
        """One of its values that has the shape which the kernel cuts into tiles."""
        values = (*(store.node for store in self.stores), *self.nodes)
        return next(node for node in values if node.shape == self.shape)


@dataclass(frozen=True)
class Output:
    node: Node
    tensor: str
    layout: Layout
    # Whether the tensor's other cells hold values, which must stay.
    is_part: bool = False
    makes: Write | None = None  # the update that is complete once this is stored


@dataclass(frozen=True)
class Fusion:
    groups: list[Group]
    # The name under which kernels find each computed node, and each scalar argument.
    tensor_of: dict[Node, str]
    temporaries: dict[str, Spec]
    # The updates that are results, by the result's name. They have no buffer yet.
    last_versions: dict[Node, str] = field(default_factory=dict)

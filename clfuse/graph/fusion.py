"""Divide a graph into groups, each of which becomes one kernel.

A product, window or reduction is a root, and starts a group. An elementwise operator joins the
group that made its operand, if it has that shape and needs nothing from a later group. Otherwise
it floats, and is computed inside whichever kernel uses it, or in an elementwise kernel if it must
be in memory. Last, a group that reduces rows takes in the later groups that only use its results
row by row.

An update is stored by the kernel that computes its part, and no later operator joins a kernel
before that one. So a loop's steps have like kernels, and an array is read before it changes.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from clfuse.core.layout import Layout, Spec, layout_of
from clfuse.graph import rows, views
from clfuse.graph.cuts import cuts_in, is_heavy
from clfuse.graph.nodes import (
    COMPUTED,
    Elementwise,
    Graph,
    HostValue,
    Literal,
    Matmul,
    Move,
    Node,
    Reduce,
    Rows,
    Scan,
    Shape,
    Update,
    View,
    ancestry,
    base_of,
    buffers_of,
    is_fill,
)

# A value may be computed again, rather than stored, if it takes no more operators than this.
_MAX_RECOMPUTED = 16
# OpenCL promises room for 128 arguments; this leaves half of it for the results.
_MAX_READS = 64
_MAX_WRITES = 8
_MAX_AHEAD = 64  # how many later groups one that reduces rows looks at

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
    # For each reduction, the elementwise operators that run inside its loop.
    prologues: dict[Node, list[Node]] = field(default_factory=dict)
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


class _Fuser:
    def __init__(self, graph: Graph, fuse: bool) -> None:
        self.fuse = fuse
        self.groups: list[Group] = []
        self.started: Counter[str] = Counter()
        self.home: dict[Node, int] = {}
        self.leaves: dict[Node, frozenset[Node]] = {}
        self.floor = 0  # the first group after the last update, or after a long chain
        self.last_reader: dict[Node, int] = {}
        # For each value that is updated, the operators that read it while they floated.
        self.readers: dict[Node, list[Node]] = defaultdict(list)
        self.updated = {node.inputs[0] for node in graph.nodes if isinstance(node, Update)}
        self.last_use: dict[Node, float] = {x: n.number for n in graph.nodes for x in n.inputs}
        self.last_use |= dict.fromkeys(graph.outputs.values(), math.inf)
        self.last_versions: dict[Node, str] = {}
        self.cuts = cuts_in(graph, self.last_use) if fuse else set()
        self.last_cut = 0  # the first group after it
        self.floating: list[Node] = []  # the graph's operators that may not have a group yet
        self.grown: set[int] = set()  # the groups that were added to since the last cut
        self.repeated: set[Node] = set()  # the floating operators that those before it computed

    def floats(self, node: Node) -> bool:
        return isinstance(node, Elementwise) and node not in self.home

    def behind(self, node: Node) -> tuple[list[Node], list[Node]]:
        """The floating operators that make `node`, and the values that they read."""
        found = ancestry([node], self.floats)
        reads = [n for n in found if not self.floats(n) and not isinstance(n, Literal)]
        return [n for n in found if self.floats(n)], reads

    def ready(self, reads: list[Node], shape: Shape | None) -> int:
        """The first group that could use these values in tiles of a tensor of this shape."""
        return max(
            (
                self.home[base] + (isinstance(node, View | Update | Move) or node.shape != shape)
                for node in reads
                for base in buffers_of(node)
                if base in self.home
            ),
            default=0,
        )

    def earliest(self, reads: list[Node], shape: Shape | None) -> int:
        return max(self.ready(reads, shape), self.floor)

    def candidates(self, first: int, reads: list[Node]) -> Iterator[int]:
        """From `first` on, but before the last cut only the group that made an operand."""
        if self.fuse:
            if first < self.last_cut and first in map(self.home.get, reads):
                yield first
            yield from range(max(first, self.last_cut), len(self.groups))

    def cut(self, node: Node) -> None:
        """Before this node: end every kernel, if one of them has grown enough."""
        wanted = [x for x in self.floating if self.floats(x) and self.last_use[x] >= node.number]
        # A recurrence that floats is computed again in each step, from further and further back.
        stale = {x for x in self.repeated if self.floats(x) and self.last_use[x] < node.number}
        for value in wanted if stale else ():
            if not stale.isdisjoint(self.behind(value)[0]):
                self.settle(value)
        wanted = list(filter(self.floats, wanted))
        pending = list(filter(self.floats, ancestry(wanted, self.floats)))
        leaves = frozenset().union(*(self.leaves[x] for x in wanted))
        grown = [self.groups[place] for place in self.grown]
        if is_heavy(pending, len(leaves)) or any(
            is_heavy(group.operators, len(group.reads)) for group in grown
        ):
            while wanted:
                self.settle(wanted.pop(0))
            self.floor = len(self.groups)
        self.repeated = {x for group in grown for x in group.operators}.intersection(pending)
        self.floating, self.grown, self.last_cut = wanted, set(), len(self.groups)

    def outside(self, place: int, reads: list[Node]) -> set[Node]:
        return {node for node in reads if self.home.get(node) != place}

    def has_room(self, place: int, reads: list[Node]) -> bool:
        return (
            len(_with_sources(self.groups[place].reads | self.outside(place, reads))) <= _MAX_READS
        )

    def add(self, place: int, operators: list[Node], reads: list[Node]) -> None:
        group = self.groups[place]
        group.reads |= self.outside(place, reads)
        self.grown.add(place)
        for base in self.updated.intersection(x for node in reads for x in buffers_of(node)):
            self.last_reader[base] = max(place, self.last_reader.get(base, 0))
        for node in operators:
            if node.shape == group.shape:
                self.home[node] = place
            if node in self.home or node not in group.nodes:
                group.nodes.append(node)

    def key(self, name: str) -> GroupKey:
        self.started[name] += 1
        return name, self.started[name] - 1

    def start(self, shape: Shape, root: Node | None, reason: str) -> int:
        if not self.fuse:
            reason = "Fusion is off, so each operator has a kernel of its own."
        key = self.key(root.name if root else "elementwise")
        self.groups.append(Group(shape, root, reason if self.groups else "", key))
        return len(self.groups) - 1

    def settle(self, node: Node, floor: int | None = None) -> None:
        """Give a floating node a group, from `floor` on, so that it can be stored."""
        if not self.floats(node):
            return
        operators, reads = self.behind(node)
        used = {self.home.get(read) for read in reads}
        first = max(self.ready(reads, node.shape), self.floor if floor is None else floor)
        for place in self.candidates(first, reads):
            group = self.groups[place]
            fits = group.shape == node.shape and (group.root is None or place in used)
            if fits and self.has_room(place, reads):
                break
        else:
            place = self.start(node.shape, None, self.why_apart(node, reads))
        self.add(place, operators, reads)

    def why_apart(self, node: Node, reads: list[Node]) -> str:
        computed = [read for read in reads if self.home.keys() & buffers_of(read)]
        if self.floor and self.ready(reads, node.shape) <= self.floor <= len(self.groups):
            if not self.groups[self.floor - 1].writes:
                return "A long chain of operators is cut into kernels that repeat."
            return "It comes after an update of part of an array, which ends a kernel."
        if not computed:
            return f"It needs no earlier result, and no elementwise kernel has shape {node.shape}."
        last = max(computed, key=lambda read: self.ready([read], node.shape))
        source = max(buffers_of(last), key=lambda base: self.home.get(base, -1)).name
        if isinstance(last, View | Move):
            return (
                f"It reads the result of {source} through a {last.name}, so a work-item needs "
                "cells that other work-items computed."
            )
        if last.shape != node.shape:
            return (
                f"It broadcasts the result of {source} from {last.shape} to {node.shape}, and a "
                "kernel has tiles of one tensor shape."
            )
        return f"A kernel may read {_MAX_READS} tensors and scalars at most."

    def limit(self, node: Node) -> None:
        """Settle operands, if too much would float along with this node."""
        for operand in node.inputs:
            is_broadcast = operand.shape != node.shape and self.floats(operand)
            if is_broadcast and len(self.behind(operand)[0]) > _MAX_RECOMPUTED:
                self.settle(operand)
        if len(self.count_leaves(node)) > _MAX_READS:
            for operand in node.inputs:
                self.settle(operand)
            self.count_leaves(node)

    def elementwise(self, node: Node) -> None:
        self.limit(node)
        for base in self.updated.intersection(map(base_of, self.leaves[node])):
            self.readers[base].append(node)
        homes = [self.home[x] for x in node.inputs if x in self.home and x.shape == node.shape]
        if not self.fuse:
            self.settle(node)
        elif homes:
            operators, reads = self.behind(node)
            place = max(homes)
            if self.earliest(reads, node.shape) <= place and self.has_room(place, reads):
                self.add(place, operators, reads)

    def count_leaves(self, node: Node) -> frozenset[Node]:
        own = (
            self.leaves[x] if self.floats(x) else _with_sources({x})
            for x in node.inputs
            if not isinstance(x, Literal)
        )
        self.leaves[node] = frozenset().union(*own)
        return self.leaves[node]

    def reduction(self, node: Reduce) -> None:
        (operand,) = node.inputs
        if len(self.behind(operand)[0]) > _MAX_RECOMPUTED:
            self.settle(operand)
        prologue, reads = self.behind(operand)
        in_registers = node.keepdims and not _is_worth_stages(node)
        first = self.earliest(reads, node.shape if in_registers else None)
        for place in self.candidates(first, reads):
            if _reduces_alike(self.groups[place].root, node) and self.has_room(place, reads):
                break
        else:
            reason = f"{node.name} combines many cells into each of its own, so it starts a kernel."
            place = self.start(node.shape, node, reason)
        self.groups[place].prologues[node] = prologue
        self.add(place, [node], reads)

    def scan(self, node: Scan) -> None:
        (operand,) = node.inputs
        if len(self.behind(operand)[0]) > _MAX_RECOMPUTED:
            self.settle(operand)
        prologue, reads = self.behind(operand)
        reason = f"Each cell of {node.name} needs all those before it, so it starts a kernel."
        place = self.start(node.shape, node, reason)
        self.groups[place].prologues[node] = prologue
        self.add(place, [node], reads)

    def root(self, node: Node) -> None:
        for operand in node.inputs:
            self.settle(operand)
        reach = "whole rows and columns" if isinstance(node, Matmul) else "a window of neighbours"
        reason = (
            f"Each cell of {node.name} reads {reach}, which must be in memory, so it starts a "
            "kernel."
        )
        self.add(self.start(node.shape, node, reason), [node], list(node.inputs))

    def read_in_time(self, node: Update) -> None:
        """Settle what reads the old value and is used later, unless a second buffer costs less."""
        old, value = node.inputs
        most = max(math.prod(node.shape) - math.prod(node.layout.shape), math.prod(node.shape) // 2)
        along = {x for x in self.behind(value)[0] if x.shape == node.layout.shape}
        for reader in self.readers.pop(old, ()):
            is_wanted = self.last_use[reader] > node.number and reader not in along
            is_cheap = is_wanted and math.prod(reader.shape) <= most
            if is_cheap and any(old in buffers_of(x) for x in self.behind(reader)[1]):
                self.settle(reader)

    def update(self, node: Update) -> None:
        (before, value), shape = node.inputs, node.layout.shape
        if isinstance(before, View | Literal | HostValue):
            self.visit(before := views.copy(before))
        if not is_fill(before):
            self.settle(before)
        self.read_in_time(node)
        is_open = self.floor and len(self.groups[self.floor - 1].writes) < _MAX_WRITES
        first = max(
            self.floor - bool(is_open),
            self.last_reader.get(before, 0),
            self.home.get(before, -1) + 1,
        )
        is_at_hand = self.fuse and isinstance(value, COMPUTED) and self.home.get(value, -1) >= first
        if value.shape != shape or not (is_at_hand or self.floats(value)):
            self.limit(value := views.copy(value, shape))
        self.settle(value, first)
        place = self.home[node] = self.home[value]
        self.groups[place].writes.append(Write(node, before, value))
        self.floor = place + 1

    def visit(self, node: Node) -> None:
        if node in self.cuts:
            self.cut(node)
        if isinstance(node, View | Move):
            for base in buffers_of(node):
                self.settle(base)
        elif isinstance(node, Elementwise):
            self.elementwise(node)
        elif isinstance(node, Reduce):
            self.reduction(node)
        elif isinstance(node, Scan):
            self.scan(node)
        elif isinstance(node, Update):
            self.update(node)
        elif node.inputs:
            self.root(node)

    def store(self, name: str, node: Node, spec: Spec) -> Output | None:
        """Store a result. A reshape of a computed value is written straight into place."""
        base, layout = base_of(node), layout_of(spec)
        if isinstance(node, Update) and layout.is_dense and node not in self.last_versions:
            self.last_versions[node] = name
            return None
        if isinstance(base, COMPUTED) and views.is_whole_reshape(node):
            direct = layout if base.shape == node.shape else layout.reshaped(base.shape)
            if direct:
                self.settle(base)
                return Output(base, name, direct)
        copy = views.copy(node)
        self.visit(copy)
        self.settle(copy)
        return Output(copy, name, layout)

    def can_take_in(self, place: int, later: int, shape: Shape) -> bool:
        """Whether a later group uses this one's results, and those only, row by row."""
        first, second = self.groups[place], self.groups[later]
        bases = (base for node in second.reads for base in buffers_of(node))
        last = max((self.home.get(base, -1) for base in bases), default=-1)
        if last != place or (second.root and rows.rows_of(second.root) != shape):
            return False
        for _, before, _ in second.writes:
            if self.home.get(before, -1) >= place:
                return False
        if second.writes and any(group.nodes for group in self.groups[place + 1 : later]):
            return False
        operators, reads = _operators(first, second), first.reads | second.reads
        return (
            second.shape in (shape, shape[:-1], (*shape[:-1], 1))
            and len(_with_sources(reads)) <= _MAX_READS
            and all(self.home[node] == place for node in reads.intersection(operators))
            and rows.go_row_by_row(operators, shape)
        )

    def join_rows(self, place: int) -> None:
        """Make one kernel of a row's reductions and the steps that use them."""
        group = self.groups[place]
        if not (shape := rows.rows_of(group.root)):
            return
        is_joined = False
        for later in range(place + 1, len(self.groups))[:_MAX_AHEAD]:
            if group.writes or self.groups[later - 1].writes:
                break
            if self.can_take_in(place, later, shape):
                other, is_joined = self.groups[later], True
                self.home |= {node: place for node in other.nodes if self.home.get(node) == later}
                self.home |= {write.update: place for write in other.writes}
                group.nodes, group.prologues = _operators(group, other), {}
                group.writes = other.writes
                reads = group.reads | other.reads
                group.reads = {node for node in reads if self.home.get(base_of(node)) != place}
                self.groups[later] = Group((), None, "", other.key)
        operators = _operators(group)
        if is_joined or (
            rows.uses_statistics(operators, shape) and rows.go_row_by_row(operators, shape)
        ):
            assert group.root
            group.nodes, group.prologues, group.shape = operators, {}, shape
            group.root = Rows("rows", shape, group.root.dtype, ())
            group.key = self.key("rows")


def _with_sources(reads: set[Node]) -> set[Node]:
    """Each tensor that a move reads is one more argument of the kernel."""
    return reads.union(*(node.inputs for node in reads if isinstance(node, Move)))


def _operators(*groups: Group) -> list[Node]:
    found = {node for group in groups for node in group.operators}
    return sorted(found, key=lambda node: node.number)


def _is_worth_stages(node: Reduce) -> bool:
    """Whether it is long, with few results or down columns, so that it is best taken in parts.

    A first stage runs before its kernel, so what its terms need must already be in memory.
    """
    shape, results = node.inputs[0].shape, math.prod(node.shape)
    terms = math.prod(shape[axis] for axis in node.axes)
    is_long = terms >= 64 * results if len(shape) - 1 in node.axes else terms > 256
    return is_long and terms * results >= 2**18


def _reduces_alike(root: Node | None, node: Reduce) -> bool:
    return isinstance(root, Reduce) and all(
        a == b
        for a, b in [
            (root.axes, node.axes),
            (root.keepdims, node.keepdims),
            (root.inputs[0].shape, node.inputs[0].shape),
        ]
    )


def fuse(graph: Graph, results: Mapping[str, Spec], enabled: bool = True) -> Fusion:
    fuser = _Fuser(graph, enabled)
    for node in graph.nodes:
        fuser.visit(node)
        if fuser.floats(node):
            fuser.floating.append(node)
    found = (fuser.store(name, node, results[name]) for name, node in graph.outputs.items())
    stores = list(filter(None, found))
    for place in range(len(fuser.groups)) if enabled else ():
        fuser.join_rows(place)
    tensor_of = {store.node: store.tensor for store in stores if store.layout.is_dense}
    temporaries: dict[str, Spec] = {}
    read = {base for group in fuser.groups for node in group.reads for base in buffers_of(node)}
    read |= {
        write.before
        for group in fuser.groups
        for write in group.writes
        if not is_fill(write.before)
    }
    read = {node for node in read if not isinstance(node, Update)}
    for node in sorted(read & fuser.home.keys() - tensor_of.keys(), key=lambda n: n.number):
        name = tensor_of[node] = f"tmp{len(temporaries)}"
        temporaries[name] = Spec(node.shape, node.dtype)
        stores.append(Output(node, name, Layout.dense(node.shape)))
    for name, given in graph.parameters.items():
        if not isinstance(given, Node):
            tensor_of[Node(name, (), np.asarray(given).dtype, ())] = name
    for store in stores:
        fuser.groups[fuser.home[store.node]].stores.append(store)
    groups = [group for group in fuser.groups if group.nodes]
    return Fusion(groups, tensor_of, temporaries, fuser.last_versions)

"""Visit the graph's nodes in order, and give each kind its group."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from clfuse.core.layout import Layout, Spec, layout_of
from clfuse.graph import views
from clfuse.graph.cuts import cuts_in, is_heavy
from clfuse.graph.fusion.factors import absorbed, factors_in, inputs_of
from clfuse.graph.fusion.grouping import MAX_READS, Grouping, with_sources
from clfuse.graph.fusion.groups import Fusion, Output, Write
from clfuse.graph.fusion.joining import join_rows
from clfuse.graph.nodes import (
    COMPUTED,
    Elementwise,
    Graph,
    HostValue,
    Literal,
    Move,
    Node,
    Reduce,
    Scan,
    Update,
    View,
    Window,
    ancestry,
    base_of,
    buffers_of,
    is_fill,
)

# A value may be computed again, rather than stored, if it takes no more operators than this.
_MAX_RECOMPUTED = 16
_MAX_WRITES = 8


class _Fuser(Grouping):
    def __init__(self, graph: Graph, fuse: bool) -> None:
        super().__init__(graph, fuse)
        self.leaves: dict[Node, frozenset[Node]] = {}
        # For each value that is updated, the operators that read it while they floated.
        self.readers: dict[Node, list[Node]] = defaultdict(list)
        self.factors = factors_in(graph) if fuse else {}
        in_loads = absorbed(graph, self.factors)
        self.nodes = [node for node in graph.nodes if node not in in_loads]
        self.last_use: dict[Node, float] = {
            x: n.number for n in self.nodes for x in inputs_of(n, self.factors.get(n, {}))
        }
        self.last_use |= dict.fromkeys(graph.outputs.values(), math.inf)
        self.last_versions: dict[Node, str] = {}
        self.cuts = cuts_in(graph, self.last_use) if fuse else set()
        self.floating: list[Node] = []  # the graph's operators that may not have a group yet
        self.repeated: set[Node] = set()  # the floating operators that those before it computed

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

    def limit(self, node: Node) -> None:
        """Settle operands, if too much would float along with this node."""
        for operand in node.inputs:
            is_broadcast = operand.shape != node.shape and self.floats(operand)
            if is_broadcast and len(self.behind(operand)[0]) > _MAX_RECOMPUTED:
                self.settle(operand)
        if len(self.count_leaves(node)) > MAX_READS:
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
            self.leaves[x] if self.floats(x) else with_sources({x})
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
        factors = self.factors.get(node, {})
        reads = [x for x in inputs_of(node, factors) if not isinstance(x, Literal)]
        for operand in reads:
            self.settle(operand)
        reach = "a window of neighbours" if isinstance(node, Window) else "whole rows and columns"
        reason = (
            f"Each cell of {node.name} reads {reach}, which must be in memory, so it starts a "
            "kernel."
        )
        place = self.start(node.shape, node, reason)
        if factors:
            steps = (step for factor in factors.values() for step in factor.operators)
            self.groups[place].prologues[node] = list(dict.fromkeys(steps))
            self.groups[place].factors = factors
        self.add(place, [node], reads)

    def read_in_time(self, node: Update) -> None:
        """Settle what reads the old value and is used later, unless a second buffer costs less."""
        old, value = node.inputs
        most = max(math.prod(node.shape) - math.prod(node.layout.shape), math.prod(node.shape) // 2)
        along = {x for x in self.behind(value)[0] if x.shape == node.layout.shape}
        for reader in self.readers.pop(old, ()):
            # A copy that `update` made is in no graph, and has had its one use.
            is_wanted = self.last_use.get(reader, 0) > node.number and reader not in along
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
    for node in fuser.nodes:
        fuser.visit(node)
        if fuser.floats(node):
            fuser.floating.append(node)
    found = (fuser.store(name, node, results[name]) for name, node in graph.outputs.items())
    stores = list(filter(None, found))
    for place in range(len(fuser.groups)) if enabled else ():
        join_rows(fuser, place)
    tensor_of = {store.node: store.tensor for store in stores if store.layout.is_dense}
    temporaries: dict[str, Spec] = {}
    read = {base for group in fuser.groups for node in group.reads for base in buffers_of(node)}
    befores = (write.before for group in fuser.groups for write in group.writes)
    read |= {node for node in befores if not is_fill(node)}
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

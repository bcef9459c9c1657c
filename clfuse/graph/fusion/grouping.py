"""The groups so far, and the first of them in which a value can be computed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from clfuse.graph.fusion.groups import Group, GroupKey
from clfuse.graph.nodes import (
    Elementwise,
    Graph,
    Literal,
    Move,
    Node,
    Shape,
    Update,
    View,
    ancestry,
    buffers_of,
)

# OpenCL promises room for 128 arguments; this leaves half of it for the results.
MAX_READS = 64


def with_sources(reads: set[Node]) -> set[Node]:
    """Each tensor that a move reads is one more argument of the kernel."""
    return reads.union(*(node.inputs for node in reads if isinstance(node, Move)))


class Grouping:
    def __init__(self, graph: Graph, fuse: bool) -> None:
        self.fuse = fuse
        self.groups: list[Group] = []
        self.started: Counter[str] = Counter()
        self.home: dict[Node, int] = {}
        self.floor = 0  # the first group after the last update, or after a long chain
        self.last_reader: dict[Node, int] = {}
        self.updated = {node.inputs[0] for node in graph.nodes if isinstance(node, Update)}
        self.last_cut = 0  # the first group after it
        self.grown: set[int] = set()  # the groups that were added to since the last cut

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

    def outside(self, place: int, reads: list[Node]) -> set[Node]:
        return {node for node in reads if self.home.get(node) != place}

    def has_room(self, place: int, reads: list[Node]) -> bool:
        return len(with_sources(self.groups[place].reads | self.outside(place, reads))) <= MAX_READS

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
        return f"A kernel may read {MAX_READS} tensors and scalars at most."

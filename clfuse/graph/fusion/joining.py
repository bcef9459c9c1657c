"""Make one kernel of the reductions along rows and the later groups that use them."""

from __future__ import annotations

from clfuse.graph import rows
from clfuse.graph.fusion.grouping import MAX_READS, Grouping, with_sources
from clfuse.graph.fusion.groups import Group
from clfuse.graph.nodes import (
    Node,
    Rows,
    Shape,
    base_of,
    buffers_of,
)

_MAX_AHEAD = 64  # how many later groups one that reduces rows looks at


def _operators(*groups: Group) -> list[Node]:
    found = {node for group in groups for node in group.operators}
    return sorted(found, key=lambda node: node.number)


def _can_take_in(found: Grouping, place: int, later: int, shape: Shape) -> bool:
    """Whether a later group uses this one's results, and those only, row by row."""
    first, second = found.groups[place], found.groups[later]
    bases = (base for node in second.reads for base in buffers_of(node))
    last = max((found.home.get(base, -1) for base in bases), default=-1)
    if last != place or (second.root and rows.rows_of(second.root) != shape):
        return False
    for _, before, _ in second.writes:
        if found.home.get(before, -1) >= place:
            return False
    if second.writes and any(group.nodes for group in found.groups[place + 1 : later]):
        return False
    operators, reads = _operators(first, second), first.reads | second.reads
    return (
        second.shape in (shape, shape[:-1], (*shape[:-1], 1))
        and len(with_sources(reads)) <= MAX_READS
        and all(found.home[node] == place for node in reads.intersection(operators))
        and rows.go_row_by_row(operators, shape)
    )


def join_rows(found: Grouping, place: int) -> None:
    group = found.groups[place]
    if not (shape := rows.rows_of(group.root)):
        return
    is_joined = False
    for later in range(place + 1, len(found.groups))[:_MAX_AHEAD]:
        if group.writes or found.groups[later - 1].writes:
            break
        if _can_take_in(found, place, later, shape):
            other, is_joined = found.groups[later], True
            found.home |= {node: place for node in other.nodes if found.home.get(node) == later}
            found.home |= {write.update: place for write in other.writes}
            group.nodes, group.prologues = _operators(group, other), {}
            group.writes = other.writes
            reads = group.reads | other.reads
            group.reads = {node for node in reads if found.home.get(base_of(node)) != place}
            found.groups[later] = Group((), None, "", other.key)
    operators = _operators(group)
    if is_joined or (
        rows.uses_statistics(operators, shape) and rows.go_row_by_row(operators, shape)
    ):
        assert group.root
        group.nodes, group.prologues, group.shape = operators, {}, shape
        group.root = Rows("rows", shape, group.root.dtype, ())
        group.key = found.key("rows")

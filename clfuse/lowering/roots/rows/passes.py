"""The passes that a kernel makes along its rows, and what it keeps from one for the next."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Elementwise, Node, Reduce, ancestry


@dataclass(frozen=True)
class Pass:
    """One loop along the row. It ends in a reduction, or else stores the results."""

    reduction: Reduce | None
    targets: list[Node]
    operators: list[Elementwise]  # in the order to apply them
    reads: list[Node]  # what they start from
    recalls: list[Node]  # what it takes from an earlier pass
    keeps: list[Node]  # what it leaves for a later one


def steps_to(
    targets: Iterable[Node], group: Group, known: Collection[Node]
) -> tuple[list[Elementwise], list[Node]]:
    """The operators that make these values from the `known` ones, and the values that they read."""
    own = set(group.nodes).difference(known)
    found = ancestry(targets, lambda node: node in own)
    return (
        [node for node in found if node in own and isinstance(node, Elementwise)],
        [node for node in found if node not in own],
    )


def _is_costly(node: Node, group: Group, known: Collection[Node]) -> bool:
    return any(step.operator.is_costly for step in steps_to([node], group, known)[0])


def passes_of(group: Group, statistics: Collection[Node], keep: str) -> list[Pass]:
    """`keep` says which values a pass takes from an earlier one: "all", "costly" or "none"."""
    ends: list[tuple[Reduce | None, list[Node]]] = [
        (node, list(node.inputs)) for node in group.nodes if isinstance(node, Reduce)
    ]
    if stored := [store.node for store in group.stores if store.node.shape == group.shape]:
        ends.append((None, stored))
    passes: list[Pass] = []
    maker: dict[Node, Pass] = {}
    for reduction, targets in ends:
        operators, reads = steps_to(targets, group, {*statistics, *maker})
        recalls = [node for node in reads if node in maker]
        passes.append(Pass(reduction, targets, operators, reads, recalls, []))
        for node in passes[-1].recalls:
            if node not in maker[node].keeps:
                maker[node].keeps.append(node)
        for node in (*reads, *operators) if reduction else ():
            is_wanted = keep == "all" or (keep == "costly" and _is_costly(node, group, statistics))
            if node.shape == group.shape and is_wanted:
                maker.setdefault(node, passes[-1])
    return passes


def bytes_kept(passes: Sequence[Pass]) -> int:
    """For each cell of a row, the most that is kept at once, and at least a register."""
    sizes = [4]
    for place in range(1, len(passes)):
        kept = {node for each in passes[:place] for node in each.keeps}
        needed = kept.intersection(node for each in passes[place:] for node in each.recalls)
        sizes.append(sum(max(node.dtype.itemsize, 4) for node in needed))
    return max(sizes)

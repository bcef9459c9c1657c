"""Where a long graph may be cut, so that the steps of a loop fall into groups that repeat.

A graph does not say where a step began. But a place that is chosen by what lies around it, and not
by its distance from the start, falls at the same point of every step.
"""

from collections.abc import Iterable, Mapping

from clfuse.graph.nodes import Elementwise, Graph, Input, Node, Reduce, base_of

_LONG = 200  # A graph of no more operators than this is fused as a whole.
_FARTHEST = 64  # operators from one cut to the next
_CONTEXT = 8  # how many operators after a place tell it from the others
# A kernel of this much takes about twice as long to build as the smallest.
_HEAVY, _HEAVY_READS, _REDUCTION = 96, 48, 12


def is_heavy(operators: Iterable[Node], reads: int) -> bool:
    """Whether a kernel with these operators should end at the next cut."""
    weight = sum(_REDUCTION if isinstance(node, Reduce) else 1 for node in operators)
    return weight >= _HEAVY or reads >= _HEAVY_READS


def _live_before(steps: list[Node], last_use: Mapping[Node, float]) -> list[int]:
    """For each step, how many earlier results are still to be used."""
    counts, live = [], set[Node]()
    for node in steps:
        counts.append(len(live))
        live.difference_update(x for x in node.inputs if last_use[x] == node.number)
        if not isinstance(base_of(node), Input):
            live.add(node)
    return counts


def cuts_in(graph: Graph, last_use: Mapping[Node, float]) -> set[Node]:
    """The operators that follow a cut. Each is where the fewest values would have to be stored."""
    steps = [node for node in graph.nodes if node.inputs]
    if len(steps) <= _LONG:
        return set()
    names = [node.name for node in steps]
    costs = [
        (live, isinstance(node, Elementwise) and last in node.inputs, names[at : at + _CONTEXT])
        for at, (live, last, node) in enumerate(
            zip(_live_before(steps, last_use), [None, *steps], steps, strict=False)
        )
    ]
    cuts, at = set(), 0
    while ahead := range(at + 1, len(steps) - _CONTEXT)[:_FARTHEST]:
        at = min(ahead, key=costs.__getitem__)
        cuts.add(steps[at])
    return cuts

"""Which axes of a graph's tensors must have one size, so that a sweep can change them together."""

from collections import defaultdict
from collections.abc import Iterator

from clfuse.graph.cells import Choice, Read, axes_in, parts_of
from clfuse.graph.indices import Coordinate, Folded, Index, atoms_in
from clfuse.graph.nodes import (
    Attention,
    Elementwise,
    Graph,
    Matmul,
    Move,
    Node,
    Reduce,
    Scan,
    View,
    Window,
)

# An axis of a node, counted from the left. None stands for a size that cannot change.
Place = tuple[Node, int] | None


def _aligned(node: Node, rank: int, operand: Node, own: int) -> Iterator[tuple[Place, Place]]:
    """Pair the first `rank` axes of a result with the first `own` of an operand, from the right."""
    for back in range(1, own + 1):
        if operand.shape[own - back] == node.shape[rank - back]:
            yield (node, rank - back), (operand, own - back)


def _is_even(index: Index, length: int) -> bool:
    """Whether it takes one step for each of an axis of this length, as a shift or a pad does."""
    return all(abs(factor) == 1 for _, factor in index.terms) and all(
        isinstance(atom, Coordinate)
        or not axes_in(Index.of(atom))
        or (isinstance(atom, Folded) and length < 2 * atom.length and _is_even(atom.of, length))
        for atom, _ in index.terms
    )


def _moved(move: Move) -> Iterator[tuple[Place, Place]]:
    """An axis grows with the one that it runs along. Of several end to end, that is the first."""
    parts = list(parts_of(move.cells))
    joins = {n for x in parts if isinstance(x, Choice) for n in axes_in(x.test)}
    along: dict[int, list[Place]] = defaultdict(list)
    for read in (part for part in parts if isinstance(part, Read)):
        for axis, index in enumerate(read.index):
            own = [atom.number for atom in atoms_in(index) if isinstance(atom, Coordinate)]
            if len(own) == 1 and _is_even(index, move.shape[own[0]]):
                along[own[0]].append((read.node, axis))
            elif own:
                yield (read.node, axis), None
                yield from (((move, n), None) for n in own)
    for n in joins:
        places = along.pop(n, [])
        is_repeated = len(places) > len(set(places))
        yield (move, n), places[0] if places and not is_repeated else None
    yield from (((move, n), place) for n, places in along.items() for place in places)


def _links(node: Node) -> Iterator[tuple[Place, Place]]:
    rank = len(node.shape)
    if isinstance(node, Elementwise | Scan):
        for operand in node.inputs:
            yield from _aligned(node, rank, operand, len(operand.shape))
    elif isinstance(node, Move):
        yield from _moved(node)
    elif isinstance(node, View):
        (source,) = node.inputs
        for axis, own in enumerate(node.sources):
            yield (node, axis), None if own is None else (source, own)
        yield from (((source, n), None) for n in range(len(source.shape)) if n not in node.sources)
    elif isinstance(node, Reduce):
        (source,) = node.inputs
        kept = [n for n in range(len(source.shape)) if node.keepdims or n not in node.axes]
        yield from (
            ((node, n), None if own in node.axes else (source, own)) for n, own in enumerate(kept)
        )
    elif isinstance(node, Matmul):
        a, b = node.inputs
        ra, rb = len(a.shape), len(b.shape)
        yield (a, ra - 1), (b, max(rb - 2, 0))
        batch = rank - (ra > 1) - (rb > 1)
        for operand in (a, b):
            yield from _aligned(node, batch, operand, len(operand.shape) - 2)
        yield from [((node, batch), (a, ra - 2))] * (ra > 1)
        yield from [((node, rank - 1), (b, rb - 1))] * (rb > 1)
    elif isinstance(node, Attention):
        q, k, v, _ = node.inputs
        for operand in (q, k, v):
            yield from _aligned(node, rank - 2, operand, len(operand.shape) - 2)
        for (a, i), (b, j) in [
            ((node, 2), (q, 2)),
            ((node, 1), (v, 1)),
            ((q, 1), (k, 1)),
            ((k, 2), (v, 2)),
        ]:
            yield (a, len(a.shape) - i), (b, len(b.shape) - j)
    elif isinstance(node, Window):
        x, *weights = node.inputs
        yield (node, 0), (x, 0)
        for axis in (1, 2):  # With a stride of 1, the image and the result grow alike.
            yield (node, axis), (x, axis) if node.sliding.stride[axis - 1] == 1 else None
        yield from (((x, 3), (w, 2)) for w in weights)
        if node.name == "conv2d":
            yield (node, 3), (weights[0], 3)
        else:
            yield (node, 3), (x, 3) if node.shape[3] == x.shape[3] else None


def tied_to(graph: Graph, place: Place) -> set[Place]:
    """All the axes that must change with this one; None among them if it cannot change."""
    neighbours: dict[Place, list[Place]] = defaultdict(list)
    for node in graph.nodes:
        for a, b in _links(node):
            neighbours[a].append(b)
            neighbours[b].append(a)
    found: set[Place] = set()
    pending = [place]
    while pending:
        if (current := pending.pop()) not in found:
            found.add(current)
            pending += neighbours[current] if current else []
    return found

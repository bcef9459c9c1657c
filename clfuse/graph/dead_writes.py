"""Drop the writes that are never seen, or that are only read back as they were written.

Whether a write is seen depends on all that follows it, so this waits for the finished graph.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from clfuse.core.layout import Layout
from clfuse.graph import views
from clfuse.graph.boxes import (
    MAX_BOXES,
    Box,
    box_around,
    covering,
    exact_box,
    in_step,
    may_overlap,
    whole,
    without,
)
from clfuse.graph.cells import with_nodes
from clfuse.graph.nodes import Literal, Move, Node, Update, View, ancestry, is_fill


@dataclass
class _Uses:
    """What is wanted of one version of an array."""

    reads: list[View] = field(default_factory=list)
    # Boxes with every cell that is wanted otherwise, as by a later version.
    kept: list[Box] = field(default_factory=list)
    # Parts that none of those cells is in. Boxes cannot say so of a part with gaps.
    replaced: list[Layout] = field(default_factory=list)

    def keep(self, boxes: list[Box], replaced: Sequence[Layout] = ()) -> None:
        self.replaced = [] if self.kept else list(replaced[:MAX_BOXES])
        self.kept = self.kept + boxes
        if len(self.kept) > MAX_BOXES:
            self.kept = covering(self.kept, [])

    def need(self, update: Update) -> bool:
        """Whether its part has to be in the array."""
        part = update.layout
        is_seen = without(self.kept, box_around(part, update.shape)) != self.kept
        return (
            (is_seen and not any(in_step(part, later) for later in self.replaced))
            or len(self.reads) > MAX_BOXES
            or any(x.layout != part and may_overlap(x.layout, part) for x in self.reads)
        )


def _reads_of_fills(nodes: Iterable[Node]) -> dict[Node, Node]:
    """Each view of cells that still hold the number which their array was made of, with that."""
    untouched: dict[Node, tuple[Node, list[Box]]] = {}
    found: dict[Node, Node] = {}
    for node in nodes:
        if is_fill(node):
            untouched[node] = node.inputs[0], [whole(node.shape)]
        elif isinstance(node, Update) and node.inputs[0] in untouched:
            number, boxes = untouched[node.inputs[0]]
            untouched[node] = (
                number,
                without(boxes, box_around(node.layout, node.shape))[:MAX_BOXES],
            )
        elif isinstance(node, View) and node.base in untouched and isinstance(node.base, Update):
            number, boxes = untouched[node.base]
            own = box_around(node.layout, node.base.shape)
            if any(not without([own], box) for box in boxes):
                found[node] = number
    return found


class _Survey:
    """Goes from the results back to the arguments."""

    def __init__(self, nodes: Sequence[Node], results: Iterable[Node]) -> None:
        self.values = _reads_of_fills(nodes)  # what a view gives way to
        self.dropped: set[Node] = set()
        self.first: set[Node] = set()  # the updates of arrays of which nothing older is seen
        self._wanted: set[Node] = set()
        self._uses: dict[Node, _Uses] = defaultdict(_Uses)
        for node in results:
            self._want(node)
        for node in reversed(nodes):
            if isinstance(node, Update) and node in self._uses:
                self._update(node, self._uses.pop(node))
            elif node in self._wanted:
                for operand in node.inputs:
                    self._want(operand)

    def _want(self, node: Node) -> None:
        if node in self.values:
            self._want(self.values[node])
        elif isinstance(node, Update):
            self._uses[node].keep([whole(node.shape)])
        elif isinstance(node, View) and isinstance(node.base, Update):
            self._uses[node.base].reads.append(node)
        else:
            self._wanted.add(node)

    def _update(self, node: Update, uses: _Uses) -> None:
        (old, value), part = node.inputs, node.layout
        uses.reads = list(dict.fromkeys(uses.reads))
        if uses.need(node):
            self._want(value)
            seen = [*uses.kept, *(box_around(x.layout, node.shape) for x in uses.reads)]
            kept, reads = without(seen, exact_box(part, node.shape)), []
            replaced = [part, *([] if uses.reads else uses.replaced)]
            if not kept and not isinstance(old, Update) and not is_fill(old):
                self.first.add(node)
                return
        else:
            self.dropped.add(node)
            kept, reads, replaced = uses.kept, uses.reads, uses.replaced
            if exact := [x for x in reads if x.layout == part]:
                self.values |= dict.fromkeys(exact, value)
                self._want(value)
                reads = [x for x in reads if x not in exact]
        if isinstance(old, Update):
            self._uses[old].reads += reads
            self._uses[old].keep(kept, replaced)
        else:
            self._want(old)


def _rebuilt(node: Node, new: dict[Node, Node], survey: _Survey) -> Node:
    inputs = tuple(new[x] for x in node.inputs)
    if node in survey.dropped:
        return inputs[0]
    if node in survey.values:
        value = new[survey.values[node]]
        return value if value.shape == node.shape else views.copy(value, node.shape)
    if node in survey.first and isinstance(node, Update):
        nothing = views.copy(Literal("literal", (), node.dtype, (), node.dtype.type(0)), node.shape)
        return replace(node, inputs=(nothing, inputs[1]))
    if isinstance(node, View):
        if node.base in survey.dropped or node.inputs[0] in survey.values:
            return views.at(new[node.base], node.layout)
        is_same = inputs == node.inputs
        return node if is_same else replace(node, inputs=inputs, base=new[node.base])
    if inputs == node.inputs:
        return node
    if isinstance(node, Move):
        return replace(node, inputs=tuple(dict.fromkeys(inputs)), cells=with_nodes(node.cells, new))
    return replace(node, inputs=inputs)


def without_dead_writes(results: Sequence[Node]) -> dict[Node, Node]:
    """For each result, a node with the same values."""
    nodes = ancestry(results)
    new = {node: node for node in nodes}
    if any(isinstance(node, Update) for node in nodes):
        survey = _Survey(nodes, results)
        for node in nodes:
            new[node] = _rebuilt(node, new, survey)
    return new

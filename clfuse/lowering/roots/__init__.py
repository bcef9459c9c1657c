"""The table of roots. A root makes the tile that a kernel's elementwise operators then update."""

from clfuse.graph.nodes import Node
from clfuse.lowering.roots import conv, elementwise, matmul, reduction, rows, scan, window
from clfuse.lowering.roots.entry import Root

_ROOTS = (matmul.ROOT, reduction.ROOT, rows.ROOT, scan.ROOT, conv.ROOT, window.PER_CHANNEL)
_BY_OPERATOR = {name: root for root in _ROOTS for name in root.operators}


def root_of(node: Node | None) -> Root:
    """The entry for a group's root. A group with none starts from its loads."""
    return elementwise.ROOT if node is None else _BY_OPERATOR[node.name]

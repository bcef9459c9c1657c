"""The table of roots. A root makes the tile that a kernel's elementwise operators then update."""

from clfuse.graph.nodes import Node
from clfuse.lowering.roots import elementwise, scan, window
from clfuse.lowering.roots.attention.root import ROOT as ATTENTION
from clfuse.lowering.roots.conv.root import ROOT as CONV
from clfuse.lowering.roots.entry import Root
from clfuse.lowering.roots.gemm.root import ROOT as GEMM
from clfuse.lowering.roots.reduction.root import ROOT as REDUCTION
from clfuse.lowering.roots.rows.root import ROOT as ROWS

_ROOTS = (GEMM, ATTENTION, REDUCTION, ROWS, scan.ROOT, CONV, window.PER_CHANNEL)
_BY_OPERATOR = {name: root for root in _ROOTS for name in root.operators}


def root_of(node: Node | None) -> Root:
    """The entry for a group's root. A group with none starts from its loads."""
    return elementwise.ROOT if node is None else _BY_OPERATOR[node.name]

"""Divide a graph into groups, each of which becomes one kernel.

A product, window or reduction is a root, and starts a group. An elementwise operator joins the
group that made its operand, if it has that shape and needs nothing from a later group. Otherwise
it floats, and is computed inside whichever kernel uses it, or in an elementwise kernel if it must
be in memory. Last, a group that reduces rows takes in the later groups that only use its results
row by row. Some steps on the operands of a product run inside its loads, as `factors.py` decides.

An update is stored by the kernel that computes its part, and no later operator joins a kernel
before that one. So a loop's steps have like kernels, and an array is read before it changes.
"""

from clfuse.graph.fusion.factors import Factor, Factors, is_8_bit
from clfuse.graph.fusion.fuser import fuse
from clfuse.graph.fusion.groups import Fusion, Group, GroupKey, Output
from clfuse.graph.fusion.placement import place_updates

__all__ = [
    "Factor",
    "Factors",
    "Fusion",
    "Group",
    "GroupKey",
    "Output",
    "fuse",
    "is_8_bit",
    "place_updates",
]

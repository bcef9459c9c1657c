"""Take the zero points out of an 8-bit product, so that its loop multiplies the bytes themselves.

Σ (a - za)(b - zb) = Σ ab - za Σ b - zb (Σ a - K za). This holds in arithmetic that wraps too, so
it is exact for any zero points, unless a step wraps in a narrower type than the product's.
"""

from typing import NamedTuple

import numpy as np

from clfuse.core.layout import DType
from clfuse.graph import roots
from clfuse.graph.fusion import Factor, Factors, is_8_bit
from clfuse.graph.nodes import Literal, Node, View, ancestry, memory_layout
from clfuse.lowering.edges import Edge
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots.factors import computed
from clfuse.lowering.workspace import Place
from clfuse.writer.tile import Tile

_MAX_DEPTH = 2**31 // 255**2  # An int32 holds the true sum of so many products of bytes.


class Term(NamedTuple):
    """A part of a zero point."""

    node: Node
    is_subtracted: bool  # from the operand, as in `a - za`


ZeroPoint = list[Term]


def _keeps_value(node: Node) -> bool:
    """Apart from wrapping."""
    is_plain = isinstance(node, View) or node.name in ("cast", "copy", "positive")
    return is_plain and bool(node.inputs) and node.inputs[0].dtype.kind in "iu"


def _range(node: Node) -> tuple[int, int]:
    if isinstance(node, Literal):
        return int(node.value), int(node.value)
    info = np.iinfo(node.dtype)
    low, high = _range(node.inputs[0]) if _keeps_value(node) else (info.min, info.max)
    return (low, high) if info.min <= low and high <= info.max else (info.min, info.max)


def _zero_point(factor: Factor, k_axis: int, dtype: DType) -> ZeroPoint | None:
    """None unless the steps only subtract something that is the same all along K."""

    def is_level(node: Node) -> bool:
        reads = [x for x in ancestry([node], factor.steps.__contains__) if x in factor.paths]
        layouts = [factor.spread(x, memory_layout(x)) for x in reads if x.shape]
        runs = [run for layout in layouts if layout for run in layout.axes[k_axis]]
        return factor.source not in reads and not any(size > 1 and step for size, step in runs)

    terms, before = [], factor.source
    low, high = _range(before)
    for step in factor.paths[before]:
        if step.dtype.kind not in "iu":
            return None
        if step.name == "add" or (step.name == "subtract" and step.inputs[0] is before):
            other = step.inputs[step.inputs[0] is before]
            if other.dtype.kind not in "iu" or not is_level(other):
                return None
            terms.append(Term(other, step.name == "subtract"))
            least, most = _range(other)
            low, high = (
                (low + least, high + most) if step.name == "add" else (low - most, high - least)
            )
        elif not _keeps_value(step):
            return None
        info, before = np.iinfo(step.dtype), step
        if step.dtype.itemsize < dtype.itemsize and (low < info.min or high > info.max):
            return None
    return terms


def zero_points(node: Node, factors: Factors) -> list[ZeroPoint] | None:
    """Of A and of B, if this is a product of 8-bit integers less those."""
    depth = roots.terms(node)
    if node.dtype.kind not in "iu" or not depth or (node.dtype.itemsize > 4 and depth > _MAX_DEPTH):
        return None
    found = []
    for operand, k_axis in zip(node.inputs, (-1, -min(len(node.inputs[1].shape), 2)), strict=True):
        factor = factors.get(operand)
        if not is_8_bit(factor.source if factor else operand):
            return None
        if (terms := _zero_point(factor, k_axis, node.dtype) if factor else []) is None:
            return None
        found.append(terms)
    return found


def zero_tile(frame: Frame, place: Place, edge: Edge, terms: ZeroPoint, dtype: DType) -> Tile:
    """For this item's rows of A or its columns of B."""
    w, steps, is_a = frame.w, place.steps, edge is frame.rows
    assert steps
    name, total = "a_zero" if is_a else "b_zero", None

    def load(node: Node) -> Tile:
        own, (m0, n0) = steps.others[node], w.tile_shape
        if is_a:
            return frame.load(own, (None, edge, None), (frame.batch, frame.row, 0), (m0, 1))
        return frame.load(own, (None, None, edge), (frame.batch, 0, frame.col), (1, n0))

    is_step = steps.factor.steps.__contains__
    for node, is_subtracted in terms:
        if isinstance(node, Literal) and node not in frame.workspace.scalar_of:
            frame.resizable &= not node.may_hold_size
            value = w.constant(int(node.value) % 256**dtype.itemsize, dtype)
        else:
            own = filter(is_step, ancestry([node], is_step))
            value = computed(frame, own, node, load, f"{name}_point")
            # By way of the signed type, a negative one keeps its sign on every driver.
            value = w.cast(w.cast(value, f"i{dtype.itemsize}"), dtype)
        value = value if is_subtracted else -value
        total = value if total is None else total + value
    assert total is not None
    return w.let(name, total)

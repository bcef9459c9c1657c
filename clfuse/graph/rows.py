"""When reductions along the last axis can share a kernel with the steps that use them.

Such a kernel works row by row. Each of its values either has the shape of the rows, or has one
cell for each row: a *statistic*, such as the row's maximum, or the root of its variance.
"""

import math
from collections.abc import Iterable, Sequence

from clfuse.graph import folds, views
from clfuse.graph.nodes import Node, Reduce, Shape, base_of, buffers_of

# A kernel may work out the terms of each reduction afresh, so its text grows with their square.
_MAX_REDUCTIONS = 8
# One work-group takes a whole row, so a few long rows would leave most of a device idle.
_LONG, _FEW = 2**16, 64
# Some operators whose result is NaN if an operand is.
_PASS_NAN_ON = {"add", "subtract", "multiply", "divide", "exp", "log", "copy", "sum", "mean"}


def rows_of(node: Node | None) -> Shape | None:
    """The shape of what the node reduces, if it reduces rows that a kernel can take whole."""
    if not isinstance(node, Reduce) or node.name in folds.SEARCHES:
        return None
    shape = node.inputs[0].shape
    if node.axes != (len(shape) - 1,) or 0 in shape or shape[-1] == 1:
        return None
    return None if shape[-1] > _LONG and math.prod(shape[:-1]) < _FEW else shape


def is_per_row(node: Node, shape: Shape) -> bool:
    """Whether the node has one cell for each row, with or without `keepdims`."""
    return node.shape in (shape[:-1], (*shape[:-1], 1))


def source_of(node: Node, shape: Shape) -> Node:
    """The node, or if it only adds or drops the last axis, as `m[:, None]` does, its base."""
    is_alias = is_per_row(node, shape) and is_per_row(base_of(node), shape)
    return base_of(node) if is_alias and views.is_whole_reshape(node) else node


def after_reductions(operators: Iterable[Node], shape: Shape) -> set[Node]:
    """The reductions among these operators, and those that depend on one."""
    found: set[Node] = set()
    for node in operators:
        if isinstance(node, Reduce) or any(source_of(x, shape) in found for x in node.inputs):
            found.add(node)
    return found


def _stays_in_its_row(node: Node, operand: Node, shape: Shape) -> bool:
    """In a square matrix, `x - x.max(1)` has the right shape, but takes each row to a column."""
    if operand.shape == shape:
        return True
    if node.shape == shape:
        return operand.shape in ((), (*shape[:-1], 1))
    return is_per_row(node, shape) and operand.shape in ((), node.shape)


def go_row_by_row(operators: Sequence[Node], shape: Shape) -> bool:
    """Whether each row of these operators needs only the same row of the others."""
    reductions = [node for node in operators if isinstance(node, Reduce)]
    if len(reductions) > _MAX_REDUCTIONS or any(rows_of(node) != shape for node in reductions):
        return False
    own, later = set(operators), after_reductions(operators, shape)
    return all(
        _stays_in_its_row(node, operand, shape)
        if source_of(operand, shape) in later
        else operand in own or own.isdisjoint(buffers_of(operand))
        for node in operators
        for operand in node.inputs
    )


def uses_statistics(operators: Sequence[Node], shape: Shape) -> bool:
    """Whether some operator goes back along a row with what a reduction found in it."""
    return any(node.shape == shape for node in after_reductions(operators, shape))


def may_skip_nans(extreme: Reduce, operators: Sequence[Node], results: Iterable[Node]) -> bool:
    """Whether a NaN among the terms of this max or min reaches the results by another way.

    In a softmax it reaches the sum, and so the whole row, whatever the maximum is.
    """
    shape = extreme.inputs[0].shape
    nan_in_cell, nan_in_row, affected = {extreme.inputs[0]}, set[Node](), set[Node]([extreme])
    for node in operators:
        sources = {source_of(operand, shape) for operand in node.inputs}
        if sources & affected:
            affected.add(node)
        if node.name in _PASS_NAN_ON and node.dtype.kind == "f":
            if sources & nan_in_row:
                nan_in_row.add(node)
            elif sources & nan_in_cell:
                (nan_in_row if isinstance(node, Reduce) else nan_in_cell).add(node)
    return affected.intersection(results) <= nan_in_row

"""Indices that are data: which can be out of range, and the error when one is.

A kernel keeps a wrong index inside its tensor. The host looks at the indices, and raises.
"""

import itertools
import math
import operator
from collections.abc import Callable

import numpy as np

from clfuse.core.errors import IndexingError
from clfuse.core.layout import Array
from clfuse.graph.indices import Index
from clfuse.graph.interval import limits
from clfuse.graph.nodes import Input, Literal, Move, Node, Reduce, View

Ends = tuple[int, int]

_MAX_DEPTH = 8
# Each of these has its least and greatest results at the ends of its operands.
_MONOTONE: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "minimum": min,
    "maximum": max,
    "clip": lambda x, low, high: min(max(x, low), high),
    "where": lambda test, a, b: a if test else b,
    "cast": int,
    "copy": int,
}


def _derived(node: Node, depth: int) -> Ends | None:
    if isinstance(node, Literal | Input):
        values = np.asarray(() if node.value is None else node.value)
        return (int(values.min()), int(values.max())) if values.size else None
    if isinstance(node, Move) and isinstance(node.cells, Index):
        return node.cells.low, node.cells.high
    if isinstance(node, Reduce) and node.name in ("argmax", "argmin"):
        return 0, math.prod(node.inputs[0].shape[axis] for axis in node.axes) - 1
    if depth and isinstance(node, Reduce) and node.name == "sum" and node.inputs[0].dtype == bool:
        return 0, math.prod(node.inputs[0].shape)
    if not depth or any(x.dtype.kind == "f" for x in node.inputs):
        return None
    if isinstance(node, View):
        return ends_of(node.base, depth - 1)
    name = getattr(node, "operator", node).name
    if name not in (*_MONOTONE, "remainder", "floor_divide", "bitwise_and"):
        return None
    operands = [ends_of(x, depth - 1) for x in node.inputs]
    if name in _MONOTONE:
        corners = list(itertools.starmap(_MONOTONE[name], itertools.product(*operands)))
        return min(corners), max(corners)
    (low, high), (least, most) = operands
    if least < (name != "bitwise_and"):
        return None
    if name == "floor_divide":
        return min(low // least, low // most), max(high // least, high // most)
    return 0, most - (name == "remainder")


def ends_of(node: Node, depth: int = _MAX_DEPTH) -> Ends:
    """Limits that a node of integers is sure to keep."""
    low, high = map(int, limits(node.dtype))
    found = _derived(node, depth) if node.dtype.kind in "iu" else None
    return found if found and low <= found[0] and found[1] <= high else (low, high)


def judge(indices: Array, axis: int, size: int, where: str) -> None:
    """Raise what NumPy would for the first index that is out of range."""
    if not indices.size:
        return
    # Seen as unsigned, a negative one is large, so that one pass clears most arrays.
    if indices.view(f"u{indices.itemsize}").max() < min(size, np.iinfo(indices.dtype).max):
        return
    values = indices.astype(np.intp, copy=False)
    if values.min() < -size or values.max() >= size:
        index = int(values[(values < -size) | (values >= size)].flat[0])
        raise IndexingError.out_of_range(index, axis, size, where)

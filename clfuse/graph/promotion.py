"""An elementwise step: the dtypes that NumPy gives its operands, and its node."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, ShapeError, at_user_line
from clfuse.core.layout import DType
from clfuse.graph.nodes import Elementwise, Literal, Node
from clfuse.graph.operators import Kind, Operator, Promotion
from clfuse.graph.scalars import Scalar, typed, weak_kind
from clfuse.graph.stand_in import recording_of
from clfuse.graph.symbolic import SymbolicArray, computed, node_of

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")


# Typed, since the dtype float64 equals Python's weak `float`.
@functools.lru_cache(1024, typed=True)
def _promote(promotion: Promotion, *kinds: Kind) -> tuple[DType, ...]:
    return promotion(kinds)


def promoted(entry: Operator, kinds: Sequence[Kind]) -> tuple[DType, ...]:
    try:
        return _promote(entry.promote, *kinds)
    except TypeError as error:
        names = " and ".join(getattr(kind, "__name__", str(kind)) for kind in kinds)
        message = f"{entry.name} does not take {names}; convert with .astype(). NumPy says: {error}"
        raise DTypeError(at_user_line(message)) from None


def _widened_for_comparison(operand: Any, other: Kind) -> Kind:
    """NumPy compares an integer array with any Python int, even one that does not fit it."""
    if isinstance(other, type) or other.kind not in "iu":
        return int
    if isinstance(operand, Scalar):
        return np.dtype(np.int64)
    if np.iinfo(other).min <= operand <= np.iinfo(other).max:
        return int
    return np.dtype(
        np.int64 if abs(operand) < 2**63 else np.uint64 if operand >> 64 == 0 else float
    )


def _promotes_alike(entry: Operator, kinds: Sequence[Kind], place: int, kind: Kind) -> bool:
    try:
        other = _promote(entry.promote, *kinds[:place], kind, *kinds[place + 1 :])
        return other == _promote(entry.promote, *kinds)
    except TypeError:
        return False


def elementwise(entry: Operator, *operands: Any) -> SymbolicArray:
    recording = recording_of(operands)
    recording.count()
    known = [None if weak_kind(x) else node_of(recording, x) for x in operands]
    kinds: list[Kind] = [
        node.dtype if node else weak_kind(x) or float
        for x, node in zip(operands, known, strict=True)
    ]
    if entry.name in _COMPARISONS and int in [weak_kind(x) for x in operands]:
        place = [weak_kind(x) for x in operands].index(int)
        kinds[place] = _widened_for_comparison(operands[place], kinds[1 - place])
    *types, dtype = promoted(entry, kinds)

    def number(place: int) -> Node:
        x, own = operands[place], types[place]
        if not isinstance(x, Scalar):
            return Literal("literal", (), own, (), typed(x, own), recording.has_read_size)
        others = (kind for kind in (int, float) if _promotes_alike(entry, kinds, place, kind))
        return x.node(own, list(others) if own.kind == "f" else ())

    nodes = [node or number(place) for place, node in enumerate(known)]
    try:
        shape = np.broadcast_shapes(*(node.shape for node in nodes))
    except ValueError:
        shapes = " and ".join(str(node.shape) for node in nodes)
        message = (
            f"{entry.name} cannot broadcast {shapes}: from the right, sizes must match or be 1."
        )
        raise ShapeError(at_user_line(message)) from None
    made = Elementwise(entry.name, shape, dtype, tuple(nodes), entry, tuple(types))
    return computed(recording, made, operands)

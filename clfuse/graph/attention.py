"""Attention: what it takes, its node, and its NumPy reference."""

import math
from typing import Any

import numpy as np

from clfuse.core import blocks
from clfuse.core.errors import DTypeError, OptionError, ShapeError, at_user_line
from clfuse.core.layout import Array, DType
from clfuse.graph.interval import register_type
from clfuse.graph.nodes import Attention, Node, Shape


def result_shape(q: Shape, k: Shape, v: Shape) -> Shape:
    def refuse(cause: str) -> ShapeError:
        return ShapeError(at_user_line(f"attention cannot take q {q}, k {k} and v {v}: {cause}"))

    if min(map(len, (q, k, v))) < 2:
        raise refuse("each needs the axes (..., length, width). For one query, pass q[None].")
    if q[-1] != k[-1]:
        hint = " Pass k itself, and not its transpose." * (k[-2] == q[-1])
        raise refuse(f"q has width {q[-1]} and k has width {k[-1]}; they must match.{hint}")
    if k[-2] != v[-2]:
        raise refuse(f"there are {k[-2]} keys and {v[-2]} values; each key needs one value.")
    if 0 in k[-2:]:
        raise refuse("there must be at least one key, of width 1 or more.")
    try:
        batch = np.broadcast_shapes(q[:-2], k[:-2], v[:-2])
    except ValueError:
        raise refuse(
            "the axes before the last two must match or be 1. For heads that share their keys "
            "in groups, reshape q to (..., groups, heads, length, width), and give k and v an "
            "axis of 1 for the heads."
        ) from None
    return (*batch, q[-2], v[-1])


def result_type(q: DType, k: DType, v: DType) -> DType:
    for name, dtype in zip("qkv", (q, k, v), strict=True):
        if dtype.kind != "f":
            message = f"attention takes floats, but {name} is {dtype}."
            raise DTypeError(at_user_line(f"{message} Use {name}.astype(np.float32)."))
    return np.result_type(q, k, v)


def check_causal(causal: Any) -> bool:
    if not isinstance(causal, bool | np.bool_):
        message = f"causal is {causal!r:.60}, but must be True or False. It takes no mask."
        raise OptionError(at_user_line(message))
    return bool(causal)


def node(q: Node, k: Node, v: Node, scale: Node, causal: bool) -> Node:
    shape, dtype = result_shape(q.shape, k.shape, v.shape), result_type(q.dtype, k.dtype, v.dtype)
    return Attention("attention", shape, dtype, (q, k, v, scale), causal)


def seen_keys(rows: range, keys: int, causal: bool) -> Array:
    """For these queries, which keys each sees, up to the last key that any of them does."""
    if not causal:
        return np.ones((1, keys), bool)
    return np.asarray(np.arange(min(rows.stop, keys)) <= np.array(rows)[:, None])


def row_blocks(rows: range, cells_per_row: int) -> list[range]:
    step = max(4 * blocks.BLOCK_CELLS // max(cells_per_row, 1), 1)
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def reference(q: Array, k: Array, v: Array, scale: Any, causal: bool) -> Array:
    """A few queries at a time, so that long sequences take little memory."""
    shape, dtype = result_shape(q.shape, k.shape, v.shape), result_type(q.dtype, k.dtype, v.dtype)
    q, k, v, scale = (np.asarray(x, register_type(dtype)) for x in (q, k, v, scale))
    result, (queries, keys) = np.empty(shape, dtype), (q.shape[-2], k.shape[-2])
    parts = row_blocks(range(queries), math.prod(shape[:-2]) * keys)
    if causal and not np.isfinite(v).all():  # A weight of 0 would not hide such a value.
        parts = [range(row, row + 1) for row in range(queries)]
    with np.errstate(all="ignore"):
        for rows in parts:
            seen, own = seen_keys(rows, keys, causal), np.s_[..., rows.start : rows.stop, :]
            some = np.s_[..., : seen.shape[1], :]
            scores = np.where(seen, q[own] @ k[some].mT * scale, -np.inf)
            weights = np.exp(scores - scores.max(-1, keepdims=True))
            result[own] = weights / weights.sum(-1, keepdims=True) @ v[some]
    return result


def flops(node: Attention) -> int:
    """Of its two products, over the pairs of a query and a key that it sees."""
    (queries, width), (keys, depth) = node.shape[-2:], node.inputs[1].shape[-2:]
    short = min(queries, keys) if node.causal else 0
    pairs = short * (short + 1) // 2 + (queries - short) * keys
    return 2 * math.prod(node.shape[:-2]) * pairs * (depth + width)

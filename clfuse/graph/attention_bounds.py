"""The interval of a part of an attention, for a kernel with a running softmax or a stored one.

A result is the mean of some values, under weights. If weight j is off by d_j, the mean moves by at
most Σ d_j (|v_j| + |mean|) / Σ weight. An error that all the weights share cancels, so each is
measured against the largest.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clfuse.core.blocks import Region, operand_region, shape_of, whole
from clfuse.core.layout import Array, DType
from clfuse.graph.attention import row_blocks, seen_keys
from clfuse.graph.interval import NOWHERE, Interval, register_type
from clfuse.graph.nodes import Attention, Node

_ANYTHING = 1e100  # the radius of an unknown value; finite, since a mask multiplies it by zero
_EXP = 8  # roundings in an exp, which OpenCL lets be 3 ulps off, and in the product after it
_MERGES = 8  # rescalings, for a kernel that takes the keys in parts and then joins those


class _Operand(NamedTuple):
    """In float64. `size` and `radius` are 0 where the value is surely NaN or infinite."""

    centre: Array
    size: Array  # the centre's magnitude
    radius: Array | None  # how far from the centre it may be, unless it is exact

    @classmethod
    def of(cls, x: Interval) -> "_Operand":
        low, high = x.low.astype(float), x.high.astype(float)
        centre = np.where(x.is_open, low / 2 + high / 2, low)
        size = np.where(np.isfinite(centre), np.abs(centre), 0)
        if x.is_exact:
            return cls(centre, size, None)
        radius = np.fmin(np.where(x.may_be_nan, np.inf, high / 2 - low / 2), _ANYTHING)
        radius = np.where(x.is_open, radius, 0)
        return cls(np.where(radius < _ANYTHING, centre, 0), size, radius)

    @property
    def reach(self) -> Array:
        return self.size if self.radius is None else self.size + self.radius

    def rows(self, start: int, stop: int) -> "_Operand":
        own = np.s_[..., start:stop, :]
        radius = None if self.radius is None else self.radius[own]
        return _Operand(self.centre[own], self.size[own], radius)


def _scores(
    q: _Operand, k: _Operand, scale: _Operand, seen: Array, info: np.finfo, unit: float
) -> tuple[Array, Array, Array]:
    """The scores, how far each may be off, and the queries for which one may be anything."""
    scores = np.where(seen, q.centre @ k.centre.mT * scale.centre, -np.inf)
    size, depth = q.reach @ k.reach.mT, q.size.shape[-1]
    # The scale may be applied first or last, and with a factor of log2(e).
    q_most, k_most = q.reach.max(-1, keepdims=True), k.reach.max(-1)[..., None, :]
    most = np.maximum(np.maximum(size, q_most), k_most) * (4 * max(float(scale.reach), 1))
    is_wild = ~(most < min(float(info.max), _ANYTHING))
    if q.radius is not None:  # An infinite score takes its sign from q.
        is_wild |= ((q.radius >= q.size) & (q.radius > 0)) @ np.isinf(k.centre).mT
    error = size * (scale.reach * math.expm1((depth + 4) * unit))
    error += depth * float(info.tiny) * (1 + scale.reach + k_most)
    if any(x.radius is not None for x in (q, k, scale)):
        error += size * scale.reach - q.size @ k.size.mT * scale.size
    return scores, np.where(np.isfinite(scores), error, 0), (is_wild & seen).any(-1, keepdims=True)


def _weights(scores: Array, error: Array, unit: float) -> tuple[Array, Array]:
    """Each key's weight, where the largest is 1, and how far it may be off."""
    top = scores.argmax(-1, keepdims=True)
    gap = scores - np.take_along_axis(scores, top, -1)
    # The sums so far are scaled again wherever a score may be the highest yet.
    best = np.maximum.accumulate(scores - error, -1)[..., :-1]
    rises = np.count_nonzero((scores + error)[..., 1:] > best, -1, keepdims=True)
    error = error + (np.take_along_axis(error, top, -1) + (rises + _MERGES) * _EXP * unit)
    weights = np.exp(gap)
    slack = np.exp(np.minimum(gap * (1 - 4 * unit) + error, 200)) - weights
    np.put_along_axis(slack, top, 0, -1)
    return weights, slack


def _means(
    weights: Array, slack: Array, v: _Operand, seen: Array, node: Node, info: np.finfo, unit: float
) -> tuple[Array, Array, Array]:
    """The results, how far each may be off, and where an infinite one may be NaN instead."""
    total, is_finite = weights.sum(-1, keepdims=True), np.isfinite(v.centre)
    centre = weights @ np.where(is_finite, v.centre, 0) / total
    least = np.maximum(total - slack.sum(-1, keepdims=True), 1)
    # Matrix units take the weights as float16, so those may be rounded to the node's own type.
    stored = np.finfo(node.dtype if node.dtype == np.float16 else info.dtype)
    smallest = float(stored.smallest_subnormal if node.dtype == np.float16 else stored.tiny)
    counts = seen.sum(-1, keepdims=True)
    growth = np.expm1((counts + _EXP) * unit) + float(stored.eps) / 2
    off = slack + (weights + slack) * growth + seen * smallest
    error = (off @ v.reach + np.abs(centre) * off.sum(-1, keepdims=True)) / least
    if v.radius is not None:
        error += weights @ v.radius / least
    reach = seen @ v.reach  # No mean exceeds this, and no running sum.
    error = np.minimum(error, np.abs(centre) + reach * (1 + growth)) + counts * float(info.tiny)
    error = np.where(reach * (1 + growth) < min(float(info.max), _ANYTHING), error, np.inf)
    if is_finite.all():
        return centre, error, NOWHERE
    for value in (np.inf, -np.inf):
        centre = centre + np.where(seen @ (v.centre == value), value, 0)
    centre = np.where(seen @ np.isnan(v.centre), np.nan, centre)
    may_vanish = seen & (weights - slack < smallest * total)
    return centre, error, may_vanish @ np.isinf(v.centre)


def attention_bounds(
    node: Attention, region: Region, fetch: Callable[[Node, Region], Interval], precision: DType
) -> Interval:
    shape, dtype = shape_of(region), register_type(node.dtype)
    low, high, may_be_nan = np.empty(shape, dtype), np.empty(shape, dtype), np.zeros(shape, bool)
    if 0 in shape:
        return Interval(low, high)
    (*batch, rows, columns), (keys, depth) = region, whole(node.inputs[1].shape[-2:])
    spans = (rows, depth), (keys, depth), (keys, columns)
    q, k, v = (
        _Operand.of(fetch(x, operand_region(tuple(batch), x.shape[:-2]) + own))
        for x, own in zip(node.inputs, spans, strict=False)
    )
    scale, info = _Operand.of(fetch(node.inputs[3], ())), np.finfo(precision)
    # Matrix units may cut a sum short rather than round it, and a float64 reference rounds too.
    unit = float(info.eps) / (2 if node.dtype.itemsize == 4 else 1)
    is_unknown = np.zeros(shape, bool)
    for part in row_blocks(rows, 4 * math.prod(shape[:-2]) * len(keys)):
        first, last = part.start - rows.start, part.stop - rows.start
        seen, own = seen_keys(part, len(keys), node.causal), np.s_[..., first:last, :]
        some_k, some_v = (x.rows(0, seen.shape[1]) for x in (k, v))
        scores, error, is_wild = _scores(q.rows(first, last), some_k, scale, seen, info, unit)
        weights, slack = _weights(scores, error, unit)
        centre, error, may_be_nan[own] = _means(weights, slack, some_v, seen, node, info, unit)
        is_unknown[own] = is_wild | np.isinf(error)
        error = np.where(np.isfinite(centre), error, 0)
        low[own], high[own] = centre - error, centre + error
    return Interval(low, high, may_be_nan).either_zero(~NOWHERE).unknown(is_unknown)

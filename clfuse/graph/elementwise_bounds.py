"""The interval of an elementwise operator's result, from OpenCL's limits on rounding error.

Exact operators are evaluated at the intervals' ends in the kernel's own type, so exact inputs
give a single right answer. The others are evaluated in float64 and widened.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clfuse.core.layout import Array, DType
from clfuse.graph.interval import NOWHERE, Interval, register_type
from clfuse.graph.nodes import Elementwise
from clfuse.graph.operators import Operator

Operands = Sequence[Interval]


def _anywhere(masks: Sequence[Array]) -> Array:
    return np.asarray(functools.reduce(np.logical_or, masks, NOWHERE))


def _open(operands: Operands) -> Array:
    return _anywhere([operand.is_open for operand in operands])


def _size(x: Interval) -> Array:
    return np.asarray(np.fmax(np.abs(x.low), np.abs(x.high)))


def _converted(operand: Interval, dtype: DType) -> Interval:
    wanted = register_type(dtype)
    if operand.low.dtype == wanted:
        return operand
    if wanted.kind != "b":
        return operand.map(lambda end: end.astype(wanted))
    return replace(Interval.around([x != 0 for x in operand.samples()]), on_step=operand.on_step)


def _widened(exact: Interval, ulps: Any, dtype: DType) -> Interval:
    """From true values in float64 to what OpenCL may give in `dtype`."""
    info = np.finfo(dtype)
    # In float64 the reference has an error of its own.
    relative = (ulps + 4 * (dtype == np.float64)) * float(info.eps)
    # A step on the way may underflow, and a device may flush denormals.
    floor = 1024 * float(info.tiny)

    def outward(end: Array, direction: int) -> Array:
        size = np.abs(end)
        grows = np.signbit(end) == (direction < 0)
        size = np.where(grows, size * (1 + relative) + floor, size * (1 - relative) - floor)
        return np.asarray(np.copysign(np.maximum(size, 0), end).astype(dtype))

    return replace(exact, low=outward(exact.low, -1), high=outward(exact.high, 1))


def _monotone(entry: Operator, operands: Operands, dtype: DType) -> Interval:
    corners = list(itertools.product(*(x.samples(entry.turns) for x in operands)))
    if dtype.kind == "f" and entry.ulps:
        wide = [np.asarray(entry.reference(*(x.astype(float) for x in c))) for c in corners]
        ulps = entry.ulps(operands[0].low) if callable(entry.ulps) else entry.ulps
        return _widened(Interval.around(wide), ulps, dtype)
    values = [np.asarray(entry.reference(*corner), dtype) for corner in corners]
    result = Interval.around(values)
    if len(corners) == 1:
        return result
    if dtype.kind in "iu":
        # An integer that wraps somewhere in its interval can land anywhere.
        true = (entry.reference(*(x.astype(float) for x in corner)) for corner in corners)
        wraps = _anywhere([a != b for a, b in zip(values, true, strict=True)])
        return result.unknown(wraps & _open(operands))
    return result.either_zero(_open(operands))


def _extreme(entry: Operator, operands: Operands, dtype: DType) -> Interval:
    """The sign of a zero from a maximum or minimum is unspecified."""
    zeros = [np.signbit(x.low) & (x.low == 0) for x in operands if dtype.kind == "f"]
    return _monotone(entry, operands, dtype).either_zero(_anywhere(zeros))


def _bits(entry: Operator, operands: Operands, dtype: DType) -> Interval:
    if dtype.kind == "b":
        return _monotone(entry, operands, dtype)
    value = np.asarray(entry.reference(*(operand.low for operand in operands)))
    return Interval(value, value).unknown(_open(operands))


def _equality(entry: Operator, operands: Operands, dtype: DType) -> Interval:
    a, b = operands
    meet = (a.low <= b.high) & (b.low <= a.high) & ((a.low < a.high) | (b.low < b.high))
    return _monotone(entry, operands, dtype).unknown(np.asarray(meet))


def _remainder(entry: Operator, operands: Operands, dtype: DType) -> Interval:
    if dtype.kind != "f":
        return _bits(entry, operands, dtype)
    a, b = operands
    corners: Iterable[tuple[Array, Array]] = itertools.product(a.samples(), b.samples())
    if entry.name == "fmod":  # It rounds the quotient towards zero.
        corners, reach = ((np.abs(x), np.abs(y)) for x, y in corners), _size(b)
        low, high = np.where(a.low > 0, 0.0, -reach), np.where(a.high < 0, -0.0, reach)
    else:
        low, high = np.fmin(b.low, -0.0), np.fmax(b.high, 0.0)
    turns = Interval.around([np.floor_divide(x, y, dtype=float) for x, y in corners])
    wraps = _open(operands) & ~((turns.low == turns.high) & (np.abs(turns.low) < 2.0**50))
    return _monotone(entry, operands, dtype).replaced(np.asarray(wraps), low, high)


def _power(entry: Operator, operands: Operands, dtype: DType) -> Interval:
    if dtype.kind != "f":
        return _bits(entry, operands, dtype)
    base, exponent = operands
    return _monotone(entry, operands, dtype).unknown(np.signbit(base.low) & exponent.is_open)


def _reciprocal(entry: Operator, operands: Operands, dtype: DType) -> Interval:
    if dtype.kind == "f":
        return _monotone(entry, operands, dtype)
    return _bits(entry, operands, dtype).unknown(np.asarray(operands[0].low == 0))


def _wave(entry: Operator, operands: Operands, dtype: DType) -> Interval:
    """Between its ends, a sine rises above them by at most an eighth of the width squared."""
    (x,) = operands
    ends = _monotone(entry, operands, dtype)
    bulge = np.square(x.high - x.low) / 8
    low, high = np.fmax(ends.low - bulge, -1.001), np.fmin(ends.high + bulge, 1.001)
    return ends.replaced(x.is_open, low, high)


def _tangent(entry: Operator, operands: Operands, dtype: DType) -> Interval:
    """It rises from pole to pole, and the cosine changes its sign at each."""
    (x,) = operands
    low, high = x.low.astype(float), x.high.astype(float)
    has_no_pole = (high - low < 3) & (np.cos(low) * np.cos(high) > 0)
    return _monotone(entry, operands, dtype).unknown(np.asarray(x.is_open & ~has_no_pole))


def _sign_bit(entry: Operator, operands: Operands, dtype: DType) -> Interval:
    """The sign of a NaN is unspecified."""
    *others, sign = operands
    either = sign.replaced(np.asarray(np.isnan(sign.low) | sign.may_be_nan), -1, 1)
    return _monotone(entry, [*others, either], dtype)


def _log_of_sum(entry: Operator, operands: Operands, dtype: DType) -> Interval:
    """The term that is added to the larger operand has an error of its own, and may cancel it."""
    a, b = operands
    result = _monotone(entry, operands, dtype)
    gap = np.fmax(np.fmax(a.low - b.high, b.low - a.high), 0)
    error = 12 * np.finfo(dtype).eps * np.exp(-gap / 4)
    return replace(result, low=np.asarray(result.low - error), high=np.asarray(result.high + error))


def _binade(entry: Operator, operands: Operands, dtype: DType) -> Interval:
    """Each part of frexp is monotone only between two powers of two."""
    (x,) = operands
    (low, below), (high, above) = np.frexp(x.low), np.frexp(x.high)
    is_within = (below == above) & (low * high > 0) & np.isfinite(low * high)
    return _monotone(entry, operands, dtype).unknown(np.asarray(x.is_open & ~is_within))


def _fraction(entry: Operator, operands: Operands, dtype: DType) -> Interval:
    (x,) = operands
    wraps = x.is_open & (np.trunc(x.low) != np.trunc(x.high))
    return _monotone(entry, operands, dtype).replaced(np.asarray(wraps), -1, 1)


def _saturate(entry: Operator, operands: Operands, dtype: DType) -> Interval:
    return Interval.around([np.asarray(entry.reference(x), dtype) for x in operands[0].samples()])


def _cast(entry: Operator, operands: Operands, dtype: DType) -> Interval:
    (x,) = operands
    result = _saturate(entry, operands, dtype)
    if dtype.kind not in "iu" or x.low.dtype.kind == "b":
        return result.either_zero(x.is_open)
    info = np.iinfo(dtype)
    if x.low.dtype.kind == "f":
        low, high = np.trunc(x.low.astype(float)), np.trunc(x.high.astype(float))
        return result.unknown(~((low >= info.min) & (high < info.max + 1.0)) | x.may_be_nan)
    return result.unknown(x.is_open & ((x.low < info.min) | (x.high > info.max)))


_RULES: dict[str, Callable[[Operator, Operands, DType], Interval]] = {
    rule.__name__[1:]: rule
    for rule in (
        *(_monotone, _extreme, _bits, _equality, _remainder),
        *(_power, _reciprocal, _wave, _saturate, _cast),
        *(_tangent, _sign_bit, _log_of_sum, _binade, _fraction),
    )
}


def _rearranged(result: Interval, node: Elementwise, operands: Operands, dtype: DType) -> Interval:
    """Allow for a sum or product that is worked out in another order, or by fma."""
    info = np.finfo(dtype)
    sizes = [_size(x).astype(float) for x in operands]
    size = sizes[0] * sizes[1] if node.name == "multiply" else sizes[0] + sizes[1]
    is_exact = all(x.is_whole for x in operands) & (size <= 2.0 ** (info.nmant + 1))
    error = size * float(info.eps)
    low, high = (end.astype(result.low.dtype) for end in (result.low - error, result.high + error))
    return result.replaced(np.asarray(np.isfinite(error) & ~is_exact), low, high)


def elementwise_bounds(
    node: Elementwise, operands: Operands, any_order: bool, precision: DType
) -> Interval:
    entry = node.operator
    operands = [_converted(x, dtype) for x, dtype in zip(operands, node.operand_types, strict=True)]
    result = _RULES[entry.rule](entry, operands, register_type(node.dtype))
    if any_order and node.dtype.kind == "f" and node.name in ("add", "subtract", "multiply"):
        result = _rearranged(result, node, operands, min(node.dtype, precision))
    elif entry.ulps and precision != register_type(node.dtype):
        ulps = entry.ulps(operands[0].low) if callable(entry.ulps) else entry.ulps
        result = _widened(result, ulps, precision).map(lambda end: end.astype(node.dtype))
    earlier = _anywhere([operand.on_step for operand in operands])
    keeps_whole = not (entry.ulps or entry.splits)
    is_whole = entry.steps or (keeps_whole and all(x.is_whole for x in operands))
    on_step = np.asarray(result.low < result.high) if entry.steps else earlier
    return replace(result, on_step=on_step, is_whole=is_whole or node.dtype.kind != "f")

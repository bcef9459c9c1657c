"""The table of elementwise operators. Adding one is one entry here."""

from __future__ import annotations

import functools
import math
import operator as op
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clfuse.core.layout import Array, DType
from clfuse.graph import digits
from clfuse.graph import formulas as f
from clfuse.writer import internal

# An operand's dtype, or `int` or `float` for a weakly typed Python number.
Kind = DType | type
# From the operands' kinds to the dtypes they are converted to, and last the result's.
Promotion = Callable[[Sequence[Kind]], tuple[DType, ...]]


@dataclass(frozen=True)
class Operator:
    name: str
    reference: Callable[..., Any]  # on NumPy arrays
    lower: f.Lowering  # on a KernelWriter and its tiles
    promote: Promotion
    # How far OpenCL may be from the true value, in units in the last place.
    ulps: float | Callable[[Array], Array] = 0
    # Where it turns, besides at zero. Between these points it is monotone in each operand.
    turns: tuple[float, ...] = ()
    # Whether its results are whole numbers, so that a rounding error can move one by a step.
    steps: bool = False
    # The name of its rule in `bounds`, if it is not monotone in pieces.
    rule: str = "monotone"
    # Whether it makes fractions of whole numbers, though it has no rounding error.
    splits: bool = False

    @property
    def is_costly(self) -> bool:
        """The operators that need not be exact, such as exp, are those of many instructions."""
        return bool(self.ulps)


def common_type(kinds: Sequence[Kind]) -> DType:
    return np.result_type(*(kind(0) if isinstance(kind, type) else kind for kind in kinds))


def _same(kinds: Sequence[Kind]) -> tuple[DType, ...]:
    return (common_type(kinds),) * (len(kinds) + 1)


def _floating(kinds: Sequence[Kind]) -> tuple[DType, ...]:
    """As np.exp promotes: the narrowest float that holds the operands."""
    return (np.result_type(common_type(kinds), np.float16),) * (len(kinds) + 1)


def _choosing(kinds: Sequence[Kind]) -> tuple[DType, ...]:
    return (np.dtype(bool), *_same(kinds[1:]))


def _ufunc(ufunc: np.ufunc, lower: f.Lowering, reference: Any = None, **facts: Any) -> Operator:
    def promote(kinds: Sequence[Kind]) -> tuple[DType, ...]:
        return tuple(np.dtype(found.name) for found in ufunc.resolve_dtypes((*kinds, None)))

    return Operator(ufunc.__name__, reference or ufunc, lower, promote, **facts)


def _plain(operation: Callable[..., Any]) -> f.Lowering:
    return lambda _, *tiles: operation(*tiles)


def _clip_reference(x: Array, low: Array, high: Array) -> Any:
    return np.minimum(np.maximum(x, low), high)


_NUMPY = [
    _ufunc(np.add, f.wrapping(op.add, op.or_)),
    _ufunc(np.subtract, f.wrapping(op.sub)),
    _ufunc(np.multiply, f.wrapping(op.mul, op.and_)),
    _ufunc(np.divide, _plain(op.truediv), ulps=2.5),
    _ufunc(np.floor_divide, _plain(op.floordiv), turns=(-1, 1), steps=True),
    _ufunc(np.remainder, _plain(op.mod), rule="remainder"),
    _ufunc(np.power, f.power, f.power_reference, ulps=16, turns=(1,), rule="power"),
    _ufunc(np.float_power, f.power, f.power_reference, ulps=16, turns=(1,), rule="power"),
    _ufunc(np.fmod, f.fmod, rule="remainder"),
    _ufunc(np.gcd, digits.gcd, rule="bits"),
    _ufunc(np.lcm, digits.lcm, rule="bits"),
    _ufunc(np.negative, f.wrapping(op.neg)),
    _ufunc(np.positive, lambda _, x: x),
    _ufunc(np.absolute, _plain(abs)),
    _ufunc(np.conjugate, lambda _, x: x),
    _ufunc(np.fabs, _plain(abs)),
    _ufunc(np.copysign, f.builtin("copysign"), rule="sign_bit"),
    _ufunc(np.signbit, f.builtin("signbit"), steps=True, rule="sign_bit"),
    _ufunc(np.heaviside, f.heaviside),
    _ufunc(np.ldexp, digits.ldexp, splits=True),
    _ufunc(np.nextafter, f.builtin("nextafter"), splits=True),
    _ufunc(np.spacing, digits.spacing, splits=True),
    _ufunc(np.sign, f.sign, steps=True),
    _ufunc(np.square, f.wrapping(lambda x: x * x)),
    _ufunc(np.reciprocal, f.reciprocal, ulps=2.5, rule="reciprocal"),
    _ufunc(np.minimum, lambda w, a, b: w.min(a, b), rule="extreme"),
    _ufunc(np.maximum, lambda w, a, b: w.max(a, b), rule="extreme"),
    _ufunc(np.fmin, f.skipping_nan("min"), rule="extreme"),
    _ufunc(np.fmax, f.skipping_nan("max"), rule="extreme"),
    _ufunc(np.floor, f.on_floats("floor"), steps=True),
    _ufunc(np.ceil, f.on_floats("ceil"), steps=True),
    _ufunc(np.trunc, f.on_floats("trunc"), steps=True),
    _ufunc(np.rint, f.on_floats("rint"), steps=True),
    _ufunc(np.sqrt, f.builtin("sqrt"), ulps=3),
    _ufunc(np.cbrt, f.builtin("cbrt"), ulps=2),
    _ufunc(np.hypot, f.builtin("hypot"), ulps=4),
    _ufunc(np.exp2, f.builtin("exp2"), ulps=3),
    _ufunc(np.exp, f.builtin("exp"), ulps=3),
    _ufunc(np.expm1, f.builtin("expm1"), ulps=3),
    _ufunc(np.log, f.builtin("log"), ulps=3),
    _ufunc(np.log1p, f.builtin("log1p"), ulps=2, turns=(-1,)),
    _ufunc(np.log2, f.builtin("log2"), ulps=3),
    _ufunc(np.log10, f.builtin("log10"), ulps=3),
    _ufunc(np.logaddexp, f.log_of_sum("exp", 1), ulps=2, rule="log_of_sum"),
    _ufunc(np.logaddexp2, f.log_of_sum("exp2", 1 / math.log(2)), ulps=2, rule="log_of_sum"),
    _ufunc(np.deg2rad, f.times(math.pi, 180), ulps=2),
    _ufunc(np.radians, f.times(math.pi, 180), ulps=2),
    _ufunc(np.rad2deg, f.times(180, math.pi), ulps=2),
    _ufunc(np.degrees, f.times(180, math.pi), ulps=2),
    _ufunc(np.sin, f.builtin("sin"), ulps=4, rule="wave"),
    _ufunc(np.cos, f.builtin("cos"), ulps=4, rule="wave"),
    _ufunc(np.tan, f.builtin("tan"), ulps=5, rule="tangent"),
    _ufunc(np.arcsin, f.builtin("asin"), ulps=4, turns=(-1, 1)),
    _ufunc(np.arccos, f.builtin("acos"), ulps=4, turns=(-1, 1)),
    _ufunc(np.arctan, f.builtin("atan"), ulps=5),
    _ufunc(np.arctan2, f.builtin("atan2"), ulps=6),
    _ufunc(np.sinh, f.builtin("sinh"), ulps=4),
    _ufunc(np.cosh, f.builtin("cosh"), ulps=4),
    _ufunc(np.tanh, f.builtin("tanh"), ulps=5),
    _ufunc(np.arcsinh, f.builtin("asinh"), ulps=4),
    _ufunc(np.arccosh, f.builtin("acosh"), ulps=4, turns=(1,)),
    _ufunc(np.arctanh, f.builtin("atanh"), ulps=5, turns=(-1, 1)),
    _ufunc(np.isfinite, f.float_test("isfinite", of_integers=True), steps=True),
    _ufunc(np.isnan, f.float_test("isnan"), steps=True),
    _ufunc(np.isinf, f.float_test("isinf"), steps=True),
    _ufunc(np.less, f.comparison(op.lt), steps=True),
    _ufunc(np.less_equal, f.comparison(op.le), steps=True),
    _ufunc(np.greater, f.comparison(op.gt), steps=True),
    _ufunc(np.greater_equal, f.comparison(op.ge), steps=True),
    _ufunc(np.equal, f.comparison(op.eq), steps=True, rule="equality"),
    _ufunc(np.not_equal, f.comparison(op.ne), steps=True, rule="equality"),
    _ufunc(np.logical_and, f.logical(op.and_), steps=True),
    _ufunc(np.logical_or, f.logical(op.or_), steps=True),
    _ufunc(np.logical_xor, f.logical(op.xor), steps=True),
    _ufunc(np.logical_not, f.logical(op.invert), steps=True),
    _ufunc(np.bitwise_and, _plain(op.and_), rule="bits"),
    _ufunc(np.bitwise_or, _plain(op.or_), rule="bits"),
    _ufunc(np.bitwise_xor, _plain(op.xor), rule="bits"),
    _ufunc(np.invert, _plain(op.invert), rule="bits"),
    _ufunc(np.left_shift, _plain(op.lshift), rule="bits"),
    _ufunc(np.right_shift, _plain(op.rshift), rule="bits"),
    _ufunc(np.bitwise_count, digits.bit_count, rule="bits"),
    Operator("where", np.where, lambda w, c, a, b: w.select(c, a, b), _choosing),
    Operator("clip", _clip_reference, lambda w, *x: w.clamp(*x), _same, rule="extreme"),
    Operator("copy", np.array, lambda _, x: x, _same),
]

_ACTIVATIONS = [
    Operator(
        "relu",
        lambda x: np.maximum(x, x.dtype.type(0)),
        lambda w, x: w.max(x, 0),
        _same,
        rule="extreme",
    ),
    Operator("bounded_relu", _clip_reference, lambda w, *x: w.clamp(*x), _same, rule="extreme"),
    Operator(
        "leaky_relu",
        lambda x, slope: np.where(x > 0, x, slope * np.minimum(x, 0)),
        lambda w, x, slope: w.select(x > 0, x, slope * x),
        _floating,
        rule="extreme",
    ),
    Operator(
        "soft_relu",
        f.in_float64(lambda x: np.logaddexp(x, 0)),
        lambda w, x: w.max(x, 0) + internal.builtin(w, "log1p", w.exp(-abs(x))),
        _floating,
        ulps=8,
    ),
    Operator(
        "elu",
        f.in_float64(lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x))),
        lambda w, x, alpha: w.select(x > 0, x, alpha * internal.builtin(w, "expm1", x)),
        _floating,
        ulps=4,
    ),
    Operator("sigmoid", f.in_float64(f.sigmoid_reference), f.sigmoid, _floating, ulps=7),
    Operator(
        "swish",
        f.gated_reference(f.sigmoid_reference),
        f.gated(f.sigmoid),
        _floating,
        ulps=8,
        turns=(-1.278464542761074,),
    ),
    Operator(
        "hard_swish",
        f.gated_reference(lambda x: np.clip(x + 3, 0, 6) / 6),
        f.gated(lambda w, x: w.clamp(x + 3, 0, 6) / 6),
        _floating,
        ulps=4,
        turns=(-1.5,),
    ),
    Operator(
        "gelu",
        f.gated_reference(lambda x: 0.5 * f.erfc(x * -math.sqrt(0.5))),
        f.gated(lambda w, x: 0.5 * internal.builtin(w, "erfc", x * -math.sqrt(0.5))),
        _floating,
        # erfc's tail magnifies the rounding of its argument.
        ulps=lambda x: 18 + 2 * np.square(np.clip(x, -40, 0)),
        turns=(-0.7517915246935645,),
    ),
    Operator("erf", f.in_float64(f.erf), f.builtin("erf"), _floating, ulps=16),
]

OPERATORS = {entry.name: entry for entry in _NUMPY + _ACTIVATIONS}

# These operators and roots make no value of float16 that it cannot hold, so need no rounding.
EXACT_IN_HALF = frozenset(
    [
        "copy",
        "cast",
        "where",
        "positive",
        "negative",
        "absolute",
        "fabs",
        "conjugate",
        "copysign",
        "heaviside",
        "fmin",
        "fmax",
        "mantissa",
        "fraction",
        "nanmax",
        "nanmin",
        "sign",
        "floor",
        "ceil",
        "trunc",
        "rint",
        "minimum",
        "maximum",
        "clip",
        "relu",
        "bounded_relu",
        "min",
        "max",
        "max_pool2d",
    ]
)

# NumPy takes a square root for one exponent of 0.5, which differs from pow at -inf.
POWER_OR_ROOT = replace(
    OPERATORS["power"], reference=f.power_or_root_reference, lower=f.power_or_root
)

# The first result of np.modf, and the two of np.frexp.
FRACTION = Operator(
    "fraction", lambda x: np.modf(x)[0], digits.fraction, _floating, rule="fraction"
)
MANTISSA = Operator(
    "mantissa", lambda x: np.frexp(x)[0], digits.mantissa, _floating, rule="binade", splits=True
)
EXPONENT = Operator(
    "exponent",
    lambda x: np.frexp(x)[1],
    digits.exponent,
    lambda kinds: (_floating(kinds)[0], np.dtype(np.int32)),
    steps=True,
    rule="binade",
)


def _in_half(ufunc: np.ufunc, lower: f.Lowering) -> Operator:
    return _ufunc(ufunc, lower, f.in_half(ufunc), turns=(-65504, 65504), splits=True)


# These step to a neighbour, and a float16 has other neighbours than the float that holds it.
IN_HALF = {
    "nextafter": _in_half(np.nextafter, digits.next_half),
    "spacing": _in_half(np.spacing, digits.half_spacing),
}


@functools.cache
def cast_to(dtype: DType, saturate: bool) -> Operator:
    return Operator(
        "saturating_cast" if saturate else "cast",
        lambda x: f.saturating_cast(x, dtype) if saturate else x.astype(dtype),
        lambda w, x: w.cast(x, dtype, saturate),
        lambda kinds: (common_type(kinds), dtype),
        steps=dtype.kind != "f",
        rule="saturate" if saturate else "cast",
    )

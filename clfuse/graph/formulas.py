"""The operators that take more than a line: each in NumPy, and on tiles."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from clfuse.core.blocks import blocks, key_of
from clfuse.core.layout import Array, DType
from clfuse.ir import nodes as ir
from clfuse.ir.opcodes import float_function
from clfuse.writer import internal
from clfuse.writer.tile import Tile
from clfuse.writer.writer import KernelWriter

Lowering = Callable[..., Tile]

# A few multiplications and a root are far quicker than pow, and well inside its error.
_MULTIPLIED_POWERS = frozenset(halves / 2 for halves in range(-8, 17)) - {0, 0.5}


def unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def builtin(name: str) -> Lowering:
    return lambda w, *tiles: internal.builtin(w, name, *tiles)


def on_floats(name: str) -> Lowering:
    """A rounding function, which leaves integers as they are."""
    return lambda w, x: internal.builtin(w, name, x) if x.dtype.kind == "f" else x


def wrapping(
    operation: Callable[..., Tile], on_bool: Callable[..., Tile] | None = None
) -> Lowering:
    """Signed overflow is undefined in C, and wraps in NumPy; so compute without the sign."""

    def lower(w: KernelWriter, *tiles: Tile) -> Tile:
        dtype = tiles[0].dtype
        if dtype == ir.BOOL and on_bool:
            return on_bool(*tiles)
        if dtype.kind != "i":
            return operation(*tiles)
        return w.cast(operation(*(w.cast(tile, unsigned(dtype)) for tile in tiles)), dtype)

    return lower


def comparison(operation: Callable[[Any, Any], Tile]) -> Lowering:
    """NumPy compares int64 with uint64 by value."""

    def lower(w: KernelWriter, a: Tile, b: Tile) -> Tile:
        if a.dtype == b.dtype:
            return operation(a, b)
        as_unsigned = operation(w.cast(a, np.uint64), w.cast(b, np.uint64))
        if a.dtype.kind == "i":
            return w.select(a < 0, operation(-1, 0), as_unsigned)
        return w.select(b < 0, operation(0, -1), as_unsigned)

    return lower


def logical(operation: Callable[..., Tile]) -> Lowering:
    return lambda w, *tiles: operation(*(w.cast(tile, bool) for tile in tiles))


def float_test(name: str, of_integers: bool = False) -> Lowering:
    return lambda w, x: (
        internal.builtin(w, name, x) if x.dtype.kind == "f" else w.constant(of_integers, bool)
    )


def sign(w: KernelWriter, x: Tile) -> Tile:
    step = w.cast(x > 0, x.dtype) - w.cast(x < 0, x.dtype)
    return w.select(internal.builtin(w, "isnan", x), x, step) if x.dtype.kind == "f" else step


def skipping_nan(extreme: str) -> Lowering:
    """np.fmin or np.fmax, for "min" or "max"."""
    return lambda w, a, b: (
        internal.builtin(w, f"f{extreme}", a, b)
        if a.dtype.kind == "f"
        else getattr(w, extreme)(a, b)
    )


def heaviside(w: KernelWriter, x: Tile, at_zero: Tile) -> Tile:
    return w.select(x == 0, at_zero, w.select(x > 0, 1, w.select(x < 0, 0, x)))


def fmod(w: KernelWriter, a: Tile, b: Tile) -> Tile:
    """The remainder has the dividend's sign."""
    if a.dtype.kind == "f":
        return internal.builtin(w, "fmod", a, b)
    if a.dtype.kind == "u":
        return a % b
    rest = w.let("rest", magnitude(w, a) % magnitude(w, b))
    return w.cast(w.select(a < 0, -rest, rest), a.dtype)


def magnitude(w: KernelWriter, x: Tile) -> Tile:
    """The absolute value of an integer, in the unsigned type, which always holds it."""
    return w.cast(abs(x), unsigned(x.dtype))


def times(numerator: float, denominator: float) -> Lowering:
    """As NumPy does, it divides the two in the operand's own precision."""
    return lambda _, x: x * float(x.dtype.type(numerator) / x.dtype.type(denominator))


def log_of_sum(exp: str, log_e: float) -> Lowering:
    """log(exp(a) + exp(b)) without overflow, in the base whose logarithm of e is `log_e`."""

    def lower(w: KernelWriter, a: Tile, b: Tile) -> Tile:
        gap = w.let("gap", w.select(a == b, 0, abs(a - b)))  # Two infinities have none.
        excess = internal.builtin(w, "log1p", internal.builtin(w, exp, -gap))
        return w.max(a, b) + (excess if log_e == 1 else excess * log_e)

    return lower


def _multiplied_out(w: KernelWriter, base: Tile, exponent: float) -> Tile:
    root = []
    if exponent % 1:  # pow takes -0 and -infinity for positive, and sqrt does not.
        base = w.let("base", w.select(base == -np.inf, np.inf, base + 0))
        root = [w.sqrt(base)]
    result = functools.reduce(operator.mul, [base] * int(abs(exponent)) + root)
    return 1 / result if exponent < 0 else result


def power(w: KernelWriter, base: Tile, exponent: Tile) -> Tile:
    known = internal.value_of(exponent).constant
    if base.dtype.kind == "f" and known is not None and known in _MULTIPLIED_POWERS:
        return _multiplied_out(w, base, known)
    if base.dtype.kind == "f":
        return internal.builtin(w, "pow", base, exponent)
    shape = (max(base.shape[0], exponent.shape[0]), max(base.shape[1], exponent.shape[1]))
    dtype = unsigned(base.dtype)
    result = w.tile("result", shape, dtype, 1)
    square = w.tile("square", base.shape, dtype, w.cast(base, dtype))
    bits = w.tile("bits", exponent.shape, dtype, w.cast(w.max(exponent, 0), dtype))
    with w.for_("bit", 0, 8 * dtype.itemsize if known is None else int(known).bit_length()):
        result[:] = w.select((bits & 1) != 0, result * square, result)
        square *= square
        bits >>= 1
    return w.cast(result, base.dtype)


def power_reference(base: Array, exponent: Array) -> Any:
    """A kernel cannot raise, so it takes a negative integer exponent as 0."""
    if base.dtype.kind != "f":
        return np.power(base, np.maximum(exponent, 0))
    # This is C's pow, whether or not NumPy takes its shortcut to sqrt.
    return np.power(np.where((exponent == 0.5) & np.isinf(base), np.abs(base), base), exponent)


def power_or_root(w: KernelWriter, base: Tile, exponent: Tile) -> Tile:
    return w.select(exponent == 0.5, internal.builtin(w, "sqrt", base), power(w, base, exponent))


def power_or_root_reference(base: Array, exponent: Array) -> Any:
    return np.where(exponent == 0.5, np.sqrt(base), np.power(base, exponent))


def reciprocal(w: KernelWriter, x: Tile) -> Tile:
    return 1 / x if x.dtype.kind == "f" else w.select(abs(x) == 1, x, 0)


def saturating_cast(x: Array, dtype: DType) -> Array:
    """Clamp to the range of an integer `dtype`. NaN becomes 0."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if x.dtype.kind == "f":
        x = np.trunc(np.where(np.isnan(x), 0, x).astype(np.float64))
    elif x.dtype.kind == "b":
        return x.astype(dtype)
    inside = np.where((x > low) & (x < high), x, 0).astype(dtype)
    return np.where(x >= high, dtype.type(high), np.where(x <= low, dtype.type(low), inside))


def in_float64(formula: Callable[..., Any]) -> Callable[..., Array]:
    """A reference that is right to its dtype's last place, and quiet at extreme inputs."""

    def reference(x: Array, *more: Array) -> Array:
        operands = np.broadcast_arrays(x, *more)
        result = np.empty(operands[0].shape, x.dtype)
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            for key in map(key_of, blocks(result.shape)):
                result[key] = formula(*(np.asarray(each[key], np.float64) for each in operands))
        return result

    return reference


def in_half(ufunc: np.ufunc) -> Callable[..., Array]:
    return lambda x, *more: ufunc(*(each.astype(np.float16) for each in (x, *more))).astype(x.dtype)


def meaning(name: str) -> Callable[..., Any]:
    """What one of OpenCL's functions computes, for those that NumPy lacks."""
    function = float_function(name).meaning
    assert function is not None
    return function


erf, erfc = meaning("erf"), meaning("erfc")


def gated_reference(gate: Callable[[Array], Array]) -> Callable[..., Array]:
    return in_float64(lambda x: np.maximum(x, np.finfo(float).min) * gate(x))


def gated(gate: Lowering) -> Lowering:
    """x times a gate that closes far to the left, where -inf × 0 must not become NaN."""
    return lambda w, x: w.max(x, float(np.finfo(x.dtype).min)) * gate(w, x)


def sigmoid_reference(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def sigmoid(w: KernelWriter, x: Tile) -> Tile:
    return 1 / (1 + w.exp(-x))

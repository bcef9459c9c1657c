"""Operators on the make-up of a number, on tiles: its bits, exponent, neighbours and divisors."""

import math

import numpy as np

from clfuse.graph.formulas import magnitude
from clfuse.ir import nodes as ir
from clfuse.ir.opcodes import Opcode
from clfuse.writer import internal
from clfuse.writer.internal import builtin
from clfuse.writer.tile import Tile
from clfuse.writer.writer import KernelWriter

_HALF = np.finfo(np.float16)
_FARTHEST = 4096  # A scale by more powers of two than this takes any float out of range.


def bit_count(w: KernelWriter, x: Tile) -> Tile:
    return internal.operation(Opcode.POPCOUNT, magnitude(w, x))


def _any_bits(w: KernelWriter, tile: Tile) -> Tile:
    """The bits that are set in any cell."""
    while (rows := tile.shape[0]) > 1:
        tile = w.let("left", tile[: -(-rows // 2)] | tile[rows // 2 :])
    while (columns := tile.shape[1]) > 1:
        tile = w.let("left", tile[:, : -(-columns // 2)] | tile[:, columns // 2 :])
    return tile


def _euclid(w: KernelWriter, a: Tile, b: Tile) -> Tile:
    shape = (max(a.shape[0], b.shape[0]), max(a.shape[1], b.shape[1]))
    larger, smaller = w.tile("larger", shape, a.dtype, a), w.tile("smaller", shape, b.dtype, b)
    w.comment("Euclid's algorithm. It takes longest on two Fibonacci numbers.")
    rounds = math.ceil(8 * a.dtype.itemsize / math.log2((1 + 5**0.5) / 2)) + 1
    with w.for_("turn", 0, w.define("MOST_TURNS", rounds)), w.if_(_any_bits(w, smaller) != 0):
        rest = w.let("remainder", larger % smaller)
        larger[:] = w.select(smaller == 0, larger, smaller)
        smaller[:] = rest
    return larger


def gcd(w: KernelWriter, a: Tile, b: Tile) -> Tile:
    return w.cast(_euclid(w, magnitude(w, a), magnitude(w, b)), a.dtype)


def lcm(w: KernelWriter, a: Tile, b: Tile) -> Tile:
    first, second = w.let("first", magnitude(w, a)), w.let("second", magnitude(w, b))
    return w.cast(first // _euclid(w, first, second) * second, a.dtype)


def ldexp(w: KernelWriter, x: Tile, power: Tile) -> Tile:
    """Drivers add the power to the exponent, which an extreme one would overflow."""
    power = w.let("power", w.cast(w.clamp(power, -_FARTHEST, _FARTHEST), ir.INT))
    scaled = w.let("scaled", internal.operation(Opcode.LDEXP, x, power))
    w.comment("ldexp may round a denormal twice, and a multiplication rounds once.")
    denormal = internal.operation(Opcode.LDEXP, x, power + 64) * 2.0**-64
    return w.select(abs(scaled) <= float(np.finfo(x.dtype).tiny), denormal, scaled)


def exponent(w: KernelWriter, x: Tile) -> Tile:
    """The second result of np.frexp, which is 0 for zero, infinity and NaN."""
    log = w.let("log", builtin(w, "logb", x))
    return w.cast(w.select(builtin(w, "isfinite", log), log + 1, 0), ir.INT)


def mantissa(w: KernelWriter, x: Tile) -> Tile:
    return internal.operation(Opcode.LDEXP, x, -exponent(w, x))


def fraction(w: KernelWriter, x: Tile) -> Tile:
    rest = w.select(builtin(w, "isinf", x), 0, x - builtin(w, "trunc", x))
    return builtin(w, "copysign", rest, x)


def spacing(w: KernelWriter, x: Tile) -> Tile:
    outward = w.select(x < 0, w.constant(-np.inf, x.dtype), np.inf)
    return builtin(w, "nextafter", x, outward) - x


def next_half(w: KernelWriter, x: Tile, goal: Tile) -> Tile:
    """Add a little over half a float16's last place, and let rounding do the rest."""
    top, least = float(_HALF.max), float(_HALF.smallest_subnormal)
    nudge = w.let("nudge", w.max(abs(x) * (1.001 * float(_HALF.eps) / 2), 0.75 * least))
    moved = w.select(x < goal, x + nudge, x - nudge)
    moved = w.select(builtin(w, "isinf", x), builtin(w, "copysign", top, x), moved)
    return w.select(x == goal, x, w.select(builtin(w, "isnan", goal), goal, moved))


def half_spacing(w: KernelWriter, x: Tile) -> Tile:
    """In float16 alone, NumPy measures upward on both sides of zero."""
    above = w.cast(w.cast(next_half(w, x, w.constant(np.inf)), ir.HALF), x.dtype)
    return w.select(builtin(w, "isinf", x), np.nan, above - x)

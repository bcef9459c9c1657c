"""Arithmetic on values. Where NumPy and C disagree, it follows NumPy."""

import functools
import math
from typing import Any

import numpy as np

from clfuse.core.layout import DType
from clfuse.ir import nodes as ir
from clfuse.ir.opcodes import Opcode, Typing
from clfuse.writer.builder import Builder, misuse
from clfuse.writer.value import Value, named

_KINDS = {"b": "bool", "i": "integer", "u": "integer", "f": "float"}
_ROUNDED = (Opcode.ADD, Opcode.SUB, Opcode.MUL, Opcode.DIV)
_KEEPS_SIGN = (Opcode.ADD, Opcode.MUL, Opcode.DIV, Opcode.MOD, Opcode.MIN)


def constant(builder: Builder, number: Any, dtype: DType) -> Value:
    """A Python or NumPy number as a 1×1 value of this dtype."""
    if not isinstance(number, int | float | np.bool_ | np.integer | np.floating):
        raise misuse(f"Expected a tile or a number, but got {number!r}.")
    if dtype.kind != "f" and isinstance(number, float | np.floating):
        raise misuse(f"{number!r} is a float, but the tile is {dtype}. Convert it with w.cast().")
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= int(number) <= np.iinfo(dtype).max:
        raise misuse(f"{number!r} does not fit {dtype}. Widen the tile with w.cast().")
    with np.errstate(over="ignore"):
        exact = dtype.type(number).item()
    expr: ir.Expr = ir.Const(ir.Type(dtype), exact)
    if isinstance(number, ir.Size) and dtype == ir.INT:
        expr = number.expr
    value = Value(builder, (1, 1), dtype, lambda *_: expr)
    value.constant, value.never_negative = exact, exact >= 0
    return value


def require(what: str, kinds: str, *values: Value) -> None:
    """Raise unless the values share one dtype, of one of these kinds."""
    dtypes = list(dict.fromkeys(value.dtype for value in values))
    if len(dtypes) > 1:
        raise misuse(
            f"{what} got {' and '.join(map(str, dtypes))} tiles, but needs one type. "
            "Convert one with w.cast()."
        )
    if dtypes[0].kind not in kinds:
        allowed = " or ".join(dict.fromkeys(_KINDS[kind] for kind in kinds))
        remedy = "Use // for integers, or w.cast()" if what == "/" else "Convert it with w.cast()"
        raise misuse(f"{what} takes {allowed} tiles, but got {dtypes[0]}. {remedy}.")


def apply(op: Opcode, *values: Value, dtype: DType | None = None) -> Value:
    """C's `op` on each cell, with broadcasting."""
    builder = values[0].builder
    values = tuple(value.ready(builder, as_operand=True) for value in _steered(op, values))
    shape = (max(v.shape[0] for v in values), max(v.shape[1] for v in values))
    if any(n not in (1, full) for v in values for n, full in zip(v.shape, shape, strict=True)):
        shapes = " and ".join(f"{v.shape[0]}×{v.shape[1]}" for v in values)
        raise misuse(f"Tiles of {shapes} do not broadcast: on each axis, sizes must match or be 1.")
    result = dtype or (ir.BOOL if op.typing is Typing.TEST else values[-1].dtype)

    def spell(row: ir.Expr, start: int, width: int) -> ir.Expr:
        args = tuple(value.at(row, start, width) for value in values)
        for place, own in enumerate(values) if op in (Opcode.AND, Opcode.OR) else ():
            if own.constant is not None:  # `x || true` is true, which Oclgrind gets wrong.
                return args[place if own.constant == (op == Opcode.OR) else 1 - place]
        if (result, width) == (ir.INT, 1) and op in ir.INDEX_OPS:
            return ir.index_op(op, *args)
        return ir.Op(ir.Type(result, width), op, args)

    value = Value(builder, shape, result, spell, values)
    signs = [operand.never_negative for operand in values]
    if result.kind == "i":
        value.never_negative = any(signs) if op == Opcode.MAX else op in _KEEPS_SIGN and all(signs)
        if op == Opcode.MUL and any(factor.is_positive for factor in values):
            value.is_positive = all(v.is_positive or (v.constant or 0) > 0 for v in values)
    return value


def _steered(op: Opcode, values: tuple[Value, ...]) -> tuple[Value, ...]:
    """The same operands, in a form that the target's driver does not get wrong."""
    target, dtype = values[0].builder.target, values[-1].dtype
    if target.widens_int32_by_hand and op == Opcode.SELECT and dtype.itemsize == 8:
        wide = cast(cast(values[0], np.dtype(np.uint32)), np.dtype(np.uint64))
        # Named, so that the test is short enough to stay inside the selection.
        return _test(named("wide_mask", wide), Opcode.NE, 0), *values[1:]
    if target.hides_float_zeros and op in _ROUNDED and dtype.kind == "f":
        return tuple(_hidden(value) if value.constant == 0 else value for value in values)
    if target.hides_nans and op != Opcode.SELECT and dtype.kind == "f":
        if op == Opcode.FMOD and values[1].constant == 0:
            return values[0], _hidden(values[1])
        return tuple(_hidden(v) if v.constant != v.constant else v for v in values)
    return values


def _hidden(number: Value) -> Value:
    """A constant that the compiler cannot foresee: no work-item lies past its launch."""
    axis = ir.as_expr(2)  # On the others, a test for idle work-items may give the id away.
    item, size = (ir.Op(ir.INDEX, op, (axis,)) for op in (Opcode.GLOBAL_ID, Opcode.GLOBAL_SIZE))
    is_never = ir.Op(ir.FLAG, Opcode.EQ, (item, size))
    flag = Value(number.builder, (1, 1), ir.BOOL, lambda *_: is_never)
    return apply(Opcode.SELECT, flag, _like(number, 1), number)


def _like(value: Value, number: float) -> Value:
    return constant(value.builder, number, value.dtype)


def _test(value: Value, op: Opcode, number: float) -> Value:
    return apply(op, value, _like(value, number))


def _reused(name: str, value: Value) -> Value:
    """A value that is about to be read several times."""
    value.ready(value.builder)
    return named(name, value) if value.terms > 1 else value


def compare(op: Opcode, a: Value, b: Value) -> Value:
    require(op.spelling, "biuf", a, b)
    if a.dtype == ir.BOOL and op not in (Opcode.EQ, Opcode.NE):
        a, b = cast(a, ir.UCHAR), cast(b, ir.UCHAR)
    return apply(op, a, b)


def bitwise(op: Opcode, a: Value, b: Value) -> Value:
    require(op.spelling, "biu", a, b)
    return apply(
        {Opcode.BIT_AND: Opcode.AND, Opcode.BIT_OR: Opcode.OR, Opcode.BIT_XOR: Opcode.NE}[op]
        if a.dtype == ir.BOOL
        else op,
        a,
        b,
    )


def shift(op: Opcode, a: Value, b: Value) -> Value:
    """C takes the count modulo the width; NumPy shifts every bit out."""
    require(op.spelling, "iu", a, b)
    bits = 8 * a.dtype.itemsize
    unsigned = np.dtype(f"uint{bits}")
    if op == Opcode.SHL and a.dtype != unsigned:
        return cast(shift(op, cast(a, unsigned), cast(b, unsigned)), a.dtype)
    if b.constant is not None and 0 <= b.constant < bits:
        return apply(op, a, b)
    a, b = _reused("bits", a), _reused("count", b)
    emptied = _like(a, 0) if a.dtype == unsigned else apply(Opcode.SHR, a, _like(a, bits - 1))
    return apply(Opcode.SELECT, _test(cast(b, unsigned), Opcode.LT, bits), apply(op, a, b), emptied)


def divide(op: Opcode, a: Value, b: Value) -> Value:
    """NumPy's // (for "/") or % (for "%"): rounded down, with the divisor's sign."""
    require("//" if op == Opcode.DIV else op.spelling, "iuf", a, b)
    if a.dtype.kind != "f" and a.never_negative and (b.is_positive or (b.constant or 0) > 0):
        return apply(op, a, b)
    a, b = _reused("dividend", a), _reused("divisor", b)
    if a.dtype.kind == "f":
        return _divide_floats(op, a, b)
    safe = b
    if b.constant in (None, 0, -1):
        # x / 0 and INT_MIN / -1 can kill the process on a CPU.
        traps = _test(b, Opcode.EQ, 0)
        if a.dtype.kind == "i":
            lowest = _test(a, Opcode.EQ, np.iinfo(a.dtype).min)
            traps = apply(Opcode.OR, traps, apply(Opcode.AND, lowest, _test(b, Opcode.EQ, -1)))
        safe = named("safe_divisor", apply(Opcode.SELECT, traps, _like(b, 1), b))
    result = apply(op, a, safe)
    if a.dtype.kind == "i":
        rest = named("rest", apply(Opcode.MOD, a, safe))
        truncated = _signs_differ(rest, safe)
        if op == Opcode.MOD:
            return apply(Opcode.ADD, rest, apply(Opcode.SELECT, truncated, safe, _like(a, 0)))
        result = apply(Opcode.SUB, result, cast(truncated, a.dtype))
    if op == Opcode.MOD or safe is b:
        return result
    return apply(Opcode.SELECT, _test(b, Opcode.EQ, 0), _like(a, 0), result)


def _signs_differ(rest: Value, divisor: Value) -> Value:
    opposed = apply(Opcode.NE, _test(rest, Opcode.LT, 0), _test(divisor, Opcode.LT, 0))
    return apply(Opcode.AND, _test(rest, Opcode.NE, 0), opposed)


def _divide_floats(op: Opcode, a: Value, b: Value) -> Value:
    if a.dtype == ir.HALF:
        return cast(_divide_floats(op, cast(a, ir.FLOAT), cast(b, ir.FLOAT)), ir.HALF)
    rest = named("rest", apply(Opcode.FMOD, a, b))
    truncated = _signs_differ(rest, b)
    if op == Opcode.MOD:
        wrapped = apply(Opcode.SELECT, truncated, apply(Opcode.ADD, rest, b), rest)
        return apply(Opcode.COPYSIGN, wrapped, b)
    exact = apply(
        Opcode.SUB, apply(Opcode.DIV, apply(Opcode.SUB, a, rest), b), cast(truncated, a.dtype)
    )
    quotient, ratio = named("quotient", exact), named("ratio", apply(Opcode.DIV, a, b))
    # The quotient is whole but for the rounding of its division.
    whole = named("whole", apply(Opcode.FLOOR, quotient))
    low = cast(_test(apply(Opcode.SUB, quotient, whole), Opcode.GT, 0.5), a.dtype)
    return apply(
        Opcode.SELECT,
        _test(b, Opcode.EQ, 0),
        ratio,
        apply(Opcode.COPYSIGN, apply(Opcode.ADD, whole, low), ratio),
    )


def extreme(op: Opcode, a: Value, b: Value) -> Value:
    """NumPy's "min" or "max", which unlike fmin and fmax pass a NaN on."""
    require(op.spelling, "biuf", a, b)
    if a.dtype == ir.BOOL:
        return apply(Opcode.AND if op == Opcode.MIN else Opcode.OR, a, b)
    if a.dtype.kind != "f":
        return apply(op, a, b)
    if a.constant is not None:
        a, b = b, a
    a, b = _reused("left", a), _reused("right", b)
    takes_b = apply(Opcode.GT if op == Opcode.MIN else Opcode.LT, a, b)
    if b.constant is None or math.isnan(b.constant):
        takes_b = apply(Opcode.OR, takes_b, apply(Opcode.ISNAN, b))
    return apply(Opcode.SELECT, takes_b, b, a)


def absolute(a: Value) -> Value:
    require("abs", "biuf", a)
    if a.dtype.kind == "i":
        # OpenCL's abs is undefined at the lowest value in some compilers; NumPy's wraps.
        a = _reused("signed_value", a)
        negated = cast(apply(Opcode.NEG, cast(a, np.dtype(f"u{a.dtype.itemsize}"))), a.dtype)
        return apply(Opcode.SELECT, _test(a, Opcode.LT, 0), negated, a)
    return apply(Opcode.FABS, a) if a.dtype.kind == "f" else a.snapshot()


def _sign_extended(a: Value, dtype: DType) -> Value:
    """A signed value as a wider unsigned one, with the upper bits set by an addition."""
    low = cast(cast(a, np.dtype(f"u{a.dtype.itemsize}")), dtype)
    upper_bits = _like(low, 256**dtype.itemsize - 256**a.dtype.itemsize)
    return apply(Opcode.SELECT, _test(a, Opcode.LT, 0), apply(Opcode.ADD, low, upper_bits), low)


def cast(a: Value, dtype: DType, saturate: bool = False) -> Value:
    if saturate and dtype.kind not in "iu":
        raise misuse(f"A saturating cast needs an integer type, but got {dtype}.")
    if dtype == a.dtype != ir.HALF:
        return a.snapshot()
    if dtype == ir.BOOL:
        return _test(a, Opcode.NE, 0)
    if a.dtype == ir.BOOL:
        return apply(Opcode.SELECT, a, constant(a.builder, 1, dtype), constant(a.builder, 0, dtype))
    if a.constant is not None and dtype.kind == "f" and isinstance(a.at(), ir.Const):
        return constant(a.builder, a.constant, dtype)
    target = a.builder.target
    widens_sign = (a.dtype.kind, dtype.kind) == ("i", "u") and a.dtype.itemsize < dtype.itemsize
    if target.extends_sign_by_hand and widens_sign and not (saturate or a.never_negative):
        return _sign_extended(a, dtype)
    if target.widens_int32_by_hand and a.dtype == ir.INT and dtype == np.int64:
        return cast(_sign_extended(a, np.dtype(np.uint64)), dtype)
    if target.converts_int8_through_int32 and a.dtype == np.int8 and dtype.kind == "f":
        a = cast(a, ir.INT)
    keeps_nan = a.dtype == ir.DOUBLE or dtype.itemsize >= target.zeroes_nan_from_bytes
    if saturate and a.dtype.kind == "f" and keeps_nan:
        a = _reused("unbounded", a)
        a = apply(Opcode.SELECT, apply(Opcode.ISNAN, a), _like(a, 0), a)
    # Out of range, a plain float-to-integer conversion is undefined, so these always saturate.
    saturate = saturate or (a.dtype.kind == "f" and dtype.kind != "f")
    result = apply(Opcode.SATURATE if saturate else Opcode.CONVERT, a, dtype=dtype)
    if (a.dtype, dtype) == (ir.HALF, ir.FLOAT):
        result.terms = a.terms  # Nothing is printed for it.
    return result


def product(a: Value, b: Value) -> Value:
    require("@", "iuf", a, b)
    a, b = (value.ready(a.builder, as_operand=True) for value in (a, b))
    if a.shape[1] != b.shape[0]:
        raise misuse(
            f"@ got tiles of {a.shape[0]}×{a.shape[1]} and {b.shape[0]}×{b.shape[1]}, but the "
            "first's columns must match the second's rows. Use .T to transpose either."
        )

    def spell(row: ir.Expr, start: int, width: int) -> ir.Expr:
        kind = ir.Type(a.dtype, width)
        terms = (
            ir.Op(
                kind,
                Opcode.MUL,
                (ir.pack([a.at(row, k)], width), b.at(ir.as_expr(k), start, width)),
            )
            for k in range(a.shape[1])
        )
        return functools.reduce(lambda total, term: ir.Op(kind, Opcode.ADD, (total, term)), terms)

    value = Value(a.builder, (a.shape[0], b.shape[1]), a.dtype, spell, [a, b])
    value.reads_at(None)
    value.rolls, value.terms = a.rolls, value.terms * a.shape[1]
    value.factors = (a, b) if a.dtype.kind == "f" else None
    return value

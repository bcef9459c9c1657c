"""`Tile`: a small block of values in registers, with Python's operators."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from clfuse.core.layout import DType
from clfuse.ir import nodes as ir
from clfuse.ir.opcodes import Opcode
from clfuse.writer import arithmetic
from clfuse.writer.builder import Builder, misuse
from clfuse.writer.value import Value

Operation = Callable[[Opcode, Value, Value], Value]


def values_of(builder: Builder, *operands: Any, dtype: DType | None = None) -> list[Value]:
    """The operands' values. Numbers take the type of the tiles among them."""
    tiles = [operand for operand in operands if isinstance(operand, Tile)]
    if tiles:
        dtype = tiles[0].dtype
    elif dtype is None:
        dtype = max(map(_natural_type, operands), key=lambda found: "biuf".index(found.kind))
    return [
        operand._value.ready(builder)
        if isinstance(operand, Tile)
        else arithmetic.constant(builder, operand, dtype)
        for operand in operands
    ]


def _natural_type(number: Any) -> DType:
    if isinstance(number, np.generic) and number.dtype.kind in "biuf":
        return number.dtype
    return ir.BOOL if isinstance(number, bool) else ir.INT if isinstance(number, int) else ir.FLOAT


def fitted(source: Any, target_shape: tuple[int, int], dtype: DType, builder: Builder) -> Value:
    """`source` as a value that can be written to a tile of this shape and dtype."""
    (value,) = values_of(builder, source, dtype=dtype)
    if value.dtype != dtype:
        raise misuse(f"Cannot put {value.dtype} values into {dtype}. Convert them with w.cast().")
    if any(n not in (1, full) for n, full in zip(value.shape, target_shape, strict=True)):
        raise misuse(
            f"Cannot put a {value.shape[0]}×{value.shape[1]} tile into a "
            f"{target_shape[0]}×{target_shape[1]} one: on each axis, sizes must match or be 1."
        )
    return value


def _plain(op: Opcode, a: Value, b: Value) -> Value:
    arithmetic.require(op.spelling, "iuf", a, b)
    return arithmetic.apply(op, a, b)


def _true_divide(op: Opcode, a: Value, b: Value) -> Value:
    arithmetic.require(op.spelling, "f", a, b)
    return arithmetic.apply(op, a, b)


Method = Callable[["Tile", Any], "Tile"]


def _operators(op: Opcode, operation: Operation) -> tuple[Method, Method, Method]:
    """The forward, reflected and in-place methods of one operator."""

    def forward(self: Tile, other: Any) -> Tile:
        return Tile(operation(op, *values_of(self._value.builder, self, other)))

    def reflected(self: Tile, other: Any) -> Tile:
        return Tile(operation(op, *values_of(self._value.builder, other, self)))

    def in_place(self: Tile, other: Any) -> Tile:
        value = self._value
        if value.variable is None and value.block is value.builder.block:
            # No branch or loop lies between, so giving the Python name a new value is right.
            return forward(self, other)
        if op == Opcode.ADD and isinstance(other, Tile) and self._can_accumulate(other._value):
            assert other._value.factors
            value.ready(value.builder).add_product(*other._value.factors)
        else:
            self[:] = forward(self, other)
        return self

    return forward, reflected, in_place


class Tile:
    """Rows × columns of one type. A scalar is a 1×1 tile, and a single row or column broadcasts."""

    # Makes a NumPy scalar on the left defer to the reflected operators.
    __array_ufunc__ = None

    def __init__(self, value: Value) -> None:
        self._value = value

    @property
    def shape(self) -> tuple[int, int]:
        return self._value.shape

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def T(self) -> Tile:
        return Tile(self._ready().transposed())

    def __repr__(self) -> str:
        return f"<Tile {self.shape[0]}×{self.shape[1]} {self.dtype}>"

    def _ready(self) -> Value:
        return self._value.ready(self._value.builder)

    def _can_accumulate(self, term: Value) -> bool:
        value = self._value
        alike = (term.shape, term.dtype, term.block) == (
            self.shape,
            self.dtype,
            value.builder.block,
        )
        return bool(value.variable and term.factors and alike and not term.is_stale())

    def __getitem__(self, key: Any) -> Tile:
        """A view: `t[1]` is a row, `t[1, 2]` an element, and `t[:, :2]` two columns."""
        keys = key if isinstance(key, tuple) else (slice(None) if key is ... else key, slice(None))
        if len(keys) != 2:
            raise misuse(
                f"A tile has rows and columns, but the index {key!r} has {len(keys)} parts."
            )
        rows, columns = (_span(part, n) for part, n in zip(keys, self.shape, strict=True))
        height = self.shape[0] if len(rows) == self.shape[0] else len(rows)
        if (height, len(columns)) == self.shape:
            return self
        return Tile(self._ready().window(rows.start, columns.start, (height, len(columns))))

    def __setitem__(self, key: Any, source: Any) -> None:
        target = self[key]._ready()
        if target.variable is None:
            raise misuse(
                "This tile is the value of an expression, so it cannot change. Make a variable "
                "with w.tile(name, shape, dtype, value), and change that."
            )
        target.assign(fitted(source, target.shape, target.dtype, target.builder))

    def __len__(self) -> int:
        return self.shape[0]

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"A tile has no attribute {name!r}.")
        raise misuse(
            f"A tile is no NumPy array, and has no .{name}. Use the writer's functions, such as "
            "w.cast() and w.max(), and add up rows as in t[0] + t[1]."
        )

    def __iter__(self) -> Any:
        return (self[row] for row in range(self.shape[0]))

    def __bool__(self) -> NoReturn:
        raise misuse(
            "A tile has no value until the kernel runs, so Python cannot branch on it. Use "
            "`with w.if_(condition):` or w.select(), and & | ~ in place of and, or, not."
        )

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise misuse(
            "A tile has no values until the kernel runs, so NumPy's functions cannot take it. Use "
            "the writer's, such as w.select(condition, a, b) for np.where."
        )

    def __index__(self) -> NoReturn:
        raise misuse(
            "A tile has no value until the kernel runs, so it is no Python number. To loop up to "
            "it, use `with w.for_(name, start, stop) as k:`."
        )

    __add__, __radd__, __iadd__ = _operators(Opcode.ADD, _plain)
    __sub__, __rsub__, __isub__ = _operators(Opcode.SUB, _plain)
    __mul__, __rmul__, __imul__ = _operators(Opcode.MUL, _plain)
    __truediv__, __rtruediv__, __itruediv__ = _operators(Opcode.DIV, _true_divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(Opcode.DIV, arithmetic.divide)
    __mod__, __rmod__, __imod__ = _operators(Opcode.MOD, arithmetic.divide)
    __and__, __rand__, __iand__ = _operators(Opcode.BIT_AND, arithmetic.bitwise)
    __or__, __ror__, __ior__ = _operators(Opcode.BIT_OR, arithmetic.bitwise)
    __xor__, __rxor__, __ixor__ = _operators(Opcode.BIT_XOR, arithmetic.bitwise)
    __lshift__, __rlshift__, __ilshift__ = _operators(Opcode.SHL, arithmetic.shift)
    __rshift__, __rrshift__, __irshift__ = _operators(Opcode.SHR, arithmetic.shift)
    __lt__ = _operators(Opcode.LT, arithmetic.compare)[0]
    __le__ = _operators(Opcode.LE, arithmetic.compare)[0]
    __gt__ = _operators(Opcode.GT, arithmetic.compare)[0]
    __ge__ = _operators(Opcode.GE, arithmetic.compare)[0]
    __eq__ = _operators(Opcode.EQ, arithmetic.compare)[0]  # type: ignore[assignment]
    __ne__ = _operators(Opcode.NE, arithmetic.compare)[0]  # type: ignore[assignment]

    def __matmul__(self, other: Tile) -> Tile:
        return Tile(arithmetic.product(*values_of(self._value.builder, self, other)))

    def __neg__(self) -> Tile:
        arithmetic.require("-", "iuf", self._value)
        return Tile(arithmetic.apply(Opcode.NEG, self._value))

    def __pos__(self) -> Tile:
        return Tile(self._ready().snapshot())

    def __pow__(self, exponent: Any) -> NoReturn:
        raise misuse("Tiles have no **. Multiply, or use w.sqrt(), or w.exp(y * w.log(x)).")

    def __invert__(self) -> Tile:
        arithmetic.require("~", "biu", self._value)
        return Tile(
            arithmetic.apply(Opcode.NOT if self.dtype == ir.BOOL else Opcode.BIT_NOT, self._value)
        )

    def __abs__(self) -> Tile:
        return Tile(arithmetic.absolute(self._ready()))


def _span(part: Any, size: int) -> range:
    """The rows or columns that one part of an index picks."""
    try:
        if isinstance(part, Tile):
            raise TypeError
        picked = range(size)[part if isinstance(part, slice) else operator.index(part)]
    except (IndexError, TypeError):
        picked = range(0)
    span = range(picked, picked + 1) if isinstance(picked, int) else picked
    if not span or span.step != 1:
        raise misuse(
            f"{part!r} picks nothing from {size} rows or columns. A tile lives in registers, so "
            "its index must be a Python int in range, or a slice with no step."
        )
    return span

"""The frozen IR of a kernel. A tile is an array of rows, and a row is a few OpenCL vectors."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from clfuse.core.layout import DType, Layout
from clfuse.ir.errors import unknown_node
from clfuse.ir.opcodes import AtomicOp, Opcode, WarpOp

BOOL, UCHAR, INT, UINT, HALF, FLOAT, DOUBLE = (
    np.dtype(name) for name in ("bool", "uint8", "int32", "uint32", "f2", "f4", "f8")
)


class Type(NamedTuple):
    dtype: DType
    width: int = 1


INDEX, FLAG = Type(INT), Type(BOOL)


@dataclass(frozen=True)
class BufferView:
    """A buffer as a kernel addresses it."""

    buffer: str
    dtype: DType
    layout: Layout
    local: bool = False
    # For a padded copy: where the same coordinates lie in the tensor that it copies.
    unpadded: Layout | None = None
    # Names the number that each launch adds to the offset in that tensor, if there is one.
    start: str | None = None
    swizzled: bool = False  # whether the chunks of 8 cells in each row have traded places


@dataclass(frozen=True)
class Const:
    type: Type
    value: Any


@dataclass(frozen=True)
class Name:
    """A variable, a scalar argument or a #define, known to be a multiple of `multiple`."""

    type: Type
    name: str
    multiple: int = 1


@dataclass(frozen=True)
class Op:
    """An operation from the table in `opcodes`."""

    type: Type
    op: Opcode
    args: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Load:
    """`type.width` neighbours along the last axis. It never stands in a branch of a select."""

    type: Type
    view: BufferView
    index: tuple[Expr, ...]


Expr = Const | Name | Op | Load


@dataclass(frozen=True, eq=False)
class Statement:
    # The operator or section that the statement belongs to.
    tag: str = field(default="", kw_only=True)


Body = tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Declare(Statement):
    name: Name
    rows: Expr | None = None
    value: Expr | None = None


@dataclass(frozen=True, eq=False)
class Assign(Statement):
    target: Expr
    value: Expr


@dataclass(frozen=True, eq=False)
class Store(Statement):
    view: BufferView
    index: tuple[Expr, ...]
    value: Expr
    is_staged: bool = False  # In the twin of a staged copy, it stands for one that may land later.

    @property
    def type(self) -> Type:
        return self.value.type


@dataclass(frozen=True, eq=False)
class Atomic(Statement):
    """Read and change one 32-bit cell in one step. `target`, if any, takes what the cell held."""

    op: AtomicOp
    view: BufferView
    index: tuple[Expr, ...]
    operands: tuple[Expr, ...]
    target: Expr | None = None

    @property
    def type(self) -> Type:
        return Type(self.view.dtype)


class Branch(NamedTuple):
    condition: Expr | None  # None for the final else
    body: Body
    note: str = ""


@dataclass(frozen=True, eq=False)
class If(Statement):
    branches: tuple[Branch, ...]


@dataclass(frozen=True, eq=False)
class For(Statement):
    counter: Name
    start: Expr
    stop: Expr
    step: Expr
    body: Body
    unroll: bool = False
    descending: bool = False
    advance: Opcode = Opcode.ADD  # how the step changes the counter; or MUL, or DIV


@dataclass(frozen=True, eq=False)
class Comment(Statement):
    text: str


@dataclass(frozen=True, eq=False)
class Print(Statement):
    parts: tuple[str | Expr, ...]


class Return(Statement):
    pass


@dataclass(frozen=True, eq=False)
class Barrier(Statement):
    """It always fences local memory."""

    fences_global: bool = False


class FirstCell(NamedTuple):
    """Where the piece of a buffer that a warp call touches starts."""

    view: BufferView
    at: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class WarpCall(Statement):
    """A call of a helper in `warps.cl`.

    If it has `places`, `twin` makes the same accesses, to the same effect, in plain statements.
    Those are never printed: they are what is recorded, and what a dry run follows.
    """

    op: WarpOp
    operands: tuple[Expr, ...] = ()
    target: Expr | None = None
    places: tuple[FirstCell, ...] = ()
    twin: Body = ()


def exchanges(statement: Statement) -> bool:
    """Whether lanes pass values to each other here, for which a twin has barriers of its own."""
    return isinstance(statement, WarpCall) and statement.op.exchanges


def waits(statement: Statement) -> bool:
    """Whether the whole work-group may meet here."""
    return isinstance(statement, Barrier) or exchanges(statement)


Access = Load | Store | Atomic
_STATEMENTS = (Declare, Assign, Store, Atomic, If, For, Comment, Print, Return, Barrier, WarpCall)


class Argument(NamedTuple):
    name: str  # as spelt in the source
    tensor: str  # as the user knows it
    buffer: str  # what is bound to it: the tensor, or its padded copy
    dtype: DType
    kind: str  # "in", "out", "scalar", or for text "local"


class Define(NamedTuple):
    name: str
    value: int
    # If set, -D may give any value that has the same leftover by this step.
    step: int | None = None


@dataclass(frozen=True)
class Function:
    name: str
    summary: str
    arguments: tuple[Argument, ...]
    defines: tuple[Define, ...]
    local_arrays: tuple[BufferView, ...]
    body: Body
    local_size: tuple[int, ...]
    computes_in_half: bool = False  # or else float16 is held in float, and rounded when it is set


def pieces(width: int) -> list[tuple[int, int]]:
    """Cut `width` lanes into OpenCL vectors, as (first lane, width): 7 = 4 + 3."""
    found, start = [], 0
    while start < width:
        size = next(size for size in (16, 8, 4, 3, 2, 1) if size <= width - start)
        found.append((start, size))
        start += size
    return found


class Size(int):
    """An int that prints by its name, so that M * N stays readable in the source."""

    expr: Expr

    def __new__(cls, value: int, expr: Expr) -> Size:
        size = super().__new__(cls, value)
        size.expr = expr
        return size

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)

    def __add__(self, other: int) -> int:
        return _sized(Opcode.ADD, self, other)

    def __radd__(self, other: int) -> int:
        return _sized(Opcode.ADD, other, self)

    def __sub__(self, other: int) -> int:
        return _sized(Opcode.SUB, self, other)

    def __mul__(self, other: int) -> int:
        return _sized(Opcode.MUL, self, other)

    def __rmul__(self, other: int) -> int:
        return _sized(Opcode.MUL, other, self)

    def __floordiv__(self, other: int) -> int:
        return _sized(Opcode.DIV, self, other)

    def __mod__(self, other: int) -> int:
        return _sized(Opcode.MOD, self, other)


# The operations of index arithmetic, on Python's ints that are not negative.
INDEX_OPS = {
    Opcode.ADD: int.__add__,
    Opcode.SUB: int.__sub__,
    Opcode.MUL: int.__mul__,
    Opcode.DIV: int.__floordiv__,
    Opcode.MOD: int.__mod__,
}


def _sized(op: Opcode, left: int, right: int) -> int:
    if not isinstance(left, int) or not isinstance(right, int):
        return NotImplemented
    value = INDEX_OPS[op](left, right)
    # C and Python divide negative numbers differently.
    if op in (Opcode.DIV, Opcode.MOD) and min(left, right) < 0:
        return value
    return Size(value, index_op(op, left, right))


def as_expr(value: Expr | int) -> Expr:
    if isinstance(value, Size):
        return value.expr
    return Const(INDEX, value) if isinstance(value, int) else value


ZERO, ONE = as_expr(0), as_expr(1)


def index_op(op: Opcode, left: Expr | int, right: Expr | int) -> Expr:
    """Arithmetic on int scalars, without the steps that change nothing."""
    a, b = as_expr(left), as_expr(right)
    if isinstance(a, Const) and isinstance(b, Const) and min(a.value, b.value) >= 0:
        return as_expr(INDEX_OPS[op](a.value, b.value))
    if (op in (Opcode.ADD, Opcode.SUB) and b == ZERO) or (
        op in (Opcode.MUL, Opcode.DIV) and b == ONE
    ):
        return a
    if (op, a) in ((Opcode.ADD, ZERO), (Opcode.MUL, ONE)):
        return b
    if (a == ZERO != b and op in (Opcode.MUL, Opcode.DIV, Opcode.MOD)) or (op, b) in (
        (Opcode.MUL, ZERO),
        (Opcode.MOD, ONE),
    ):
        return ZERO
    if op in (Opcode.ADD, Opcode.SUB) and isinstance(b, Const) and -(2**31) < b.value < 0:
        return Op(INDEX, Opcode.SUB if op == Opcode.ADD else Opcode.ADD, (a, as_expr(-b.value)))
    if op == Opcode.ADD and isinstance(b, Op) and b.op in (Opcode.ADD, Opcode.SUB):
        return index_op(b.op, index_op(Opcode.ADD, a, b.args[0]), b.args[1])
    if op == Opcode.MUL and isinstance(b, Op) and b.op == Opcode.MUL:
        return index_op(Opcode.MUL, index_op(Opcode.MUL, a, b.args[0]), b.args[1])
    return Op(INDEX, op, (a, b))


def compare(op: Opcode, left: Expr | int, right: Expr | int) -> Expr:
    return Op(FLAG, op, (as_expr(left), as_expr(right)))


def all_of(conditions: Iterable[Expr]) -> Expr | None:
    """The conjunction, or None if there is no condition."""
    result: Expr | None = None
    for condition in conditions:
        result = condition if result is None else Op(FLAG, Opcode.AND, (result, condition))
    return result


def lanes(vector: Expr, start: int, width: int) -> Expr:
    if width == vector.type.width:
        return vector
    return Op(Type(vector.type.dtype, width), Opcode.LANES, (vector, as_expr(start)))


def pack(parts: list[Expr], width: int) -> Expr:
    if parts[0].type.width == width:
        return parts[0]
    return Op(Type(parts[0].type.dtype, width), Opcode.PACK, tuple(parts))


def address(layout: Layout, index: Iterable[Expr]) -> Expr:
    """The buffer position of these coordinates, in elements."""
    total = as_expr(layout.offset)
    for axis, coordinate in zip(layout.axes, index, strict=True):
        for place, (size, stride) in enumerate(axis):
            part = index_op(Opcode.DIV, coordinate, math.prod(n for n, _ in axis[place + 1 :]))
            if place:
                part = index_op(Opcode.MOD, part, size)
            total = index_op(Opcode.ADD, total, index_op(Opcode.MUL, part, stride))
    return total


def matrix_start(view: BufferView, index: tuple[Expr, ...]) -> Expr:
    """Of the last two axes. Kept out of the swizzle, it lets a loop over stages hoist the rest."""
    return address(view.layout, (*index[:-2], ZERO, ZERO))


def position(view: BufferView, index: tuple[Expr, ...]) -> Expr:
    """As `address`, after the view's swizzle."""
    if not view.swizzled:
        return address(view.layout, index)
    columns = as_expr(view.layout.shape[-1])
    cell = Op(INDEX, Opcode.SWIZZLED, (*index[-2:], columns))
    return index_op(Opcode.ADD, matrix_start(view, index), cell)


def multiple_of(expr: Expr) -> int:
    """A number that surely divides `expr`; 0 if `expr` is zero."""
    match expr:
        case Const(value=int(value)):
            return abs(value)
        case Name():
            return expr.multiple
        case Op(op=Opcode.ROW):
            return multiple_of(expr.args[0])
        case Op(op=Opcode.SWIZZLED):
            return math.gcd(multiple_of(expr.args[1]), 8)
        case Op(op=Opcode.MUL):
            return math.prod(map(multiple_of, expr.args))
        case Op(op=Opcode.ADD | Opcode.SUB | Opcode.MOD | Opcode.MIN | Opcode.MAX):
            return math.gcd(*map(multiple_of, expr.args))
        case Const() | Op() | Load():
            return 1
    raise unknown_node(expr)


def statements(body: Body) -> Iterator[Statement]:
    """Every statement, nested ones too."""
    for statement in body:
        if not isinstance(statement, _STATEMENTS):
            raise unknown_node(statement)
        yield statement
        if isinstance(statement, For):
            yield from statements(statement.body)
        elif isinstance(statement, If):
            for branch in statement.branches:
                yield from statements(branch.body)
        elif isinstance(statement, WarpCall):
            yield from statements(statement.twin)


def assignments(body: Body) -> Counter[str]:
    """How many statements assign to each variable."""
    names: Counter[str] = Counter()
    for statement in statements(body):
        if isinstance(statement, Assign | Atomic | WarpCall) and (target := statement.target):
            while isinstance(target, Op):
                target = target.args[0]
            assert isinstance(target, Name)
            names[target.name] += 1
    return names


def load_in(statement: Statement) -> Load | None:
    """The statement's load; it has one at most."""
    pending = [statement.value] if isinstance(statement, Assign | Declare) else []
    while pending:
        expr = pending.pop()
        if isinstance(expr, Load):
            return expr
        if isinstance(expr, Op):
            pending.extend(expr.args)
        elif not isinstance(expr, Const | Name | None):
            raise unknown_node(expr)
    return None


def access_in(statement: Statement) -> Access | None:
    return statement if isinstance(statement, Store | Atomic) else load_in(statement)


def substitute(expr: Expr, old: Expr | Access, new: Expr) -> Expr:
    if isinstance(expr, Op):
        return replace(expr, args=tuple(substitute(arg, old, new) for arg in expr.args))
    return new if expr is old else expr

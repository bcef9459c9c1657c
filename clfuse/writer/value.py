"""What lies behind a tile: an expression that is spelt on demand, or a variable."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from clfuse.core.layout import DType
from clfuse.ir import nodes as ir
from clfuse.ir.opcodes import Opcode
from clfuse.writer.builder import Builder, misuse

# Spells `width` lanes of one row, from a first lane.
Spelling = Callable[[ir.Expr, int, int], ir.Expr]
Shape = tuple[int, int]

# A longer expression gets a variable, which keeps lines short and nesting shallow.
_MAX_TERMS = 16
# These leave a float16 a float16.
_MOVES = (Opcode.CONVERT, Opcode.LANES, Opcode.ROW, Opcode.EVEN, Opcode.ODD)


@dataclass(eq=False)
class Variable:
    name: str
    written_at: int = -1
    varies: bool = False


# A variable, with the origin and shape of the cells that are read in step; None if out of step.
Region = tuple[Variable, tuple[Shape, Shape] | None]


class Value:
    """A tile's value at the moment it was made, as in Python.

    An expression is printed where it is used. If a variable that it reads may have changed by
    then, it is first saved at the place where it was made.
    """

    def __init__(
        self,
        builder: Builder,
        shape: Shape,
        dtype: DType,
        spell: Spelling,
        operands: Sequence[Value] = (),
    ) -> None:
        self.builder, self.shape, self.dtype, self.spell = builder, shape, dtype, spell
        self.block, self.slot, self.made_at = builder.block, builder.slot(), builder.now()
        self.terms: int = 1 + sum(value.terms for value in operands)
        self.reads: frozenset[Variable] = frozenset().union(*(v.reads for v in operands))
        self.regions: frozenset[Region] = frozenset().union(*(v.regions for v in operands))
        # Whether its rows can be spelt by a loop counter.
        self.rolls: bool = all(value.rolls or value.shape[0] == 1 for value in operands)
        self._varies: bool = any(value.varies for value in operands)
        self.never_negative = dtype.kind in "ub"
        self.is_positive = False  # Only known of indices, which need no guard as divisors then.
        self.constant: float | None = None
        self.factors: tuple[Value, Value] | None = None
        # Set for a variable and for its views, with the first row and lane of the view.
        self.variable: Variable | None = None
        self.origin = (0, 0)
        self.segments = ir.pieces(shape[1])

    @property
    def varies(self) -> bool:
        """Whether it may differ among the items of a work-group."""
        return self._varies or any(variable.varies for variable in self.reads)

    @varies.setter
    def varies(self, varies: bool) -> None:
        self._varies = varies

    def at(self, row: ir.Expr = ir.ZERO, start: int = 0, width: int = 1) -> ir.Expr:
        """Spell these lanes, broadcasting a single row or column."""
        row = ir.ZERO if self.shape[0] == 1 else row
        if self.shape[1] == 1:
            return ir.pack([self.spell(row, 0, 1)], width)
        return self.spell(row, start, width)

    def reads_at(self, place: tuple[Shape, Shape] | None) -> None:
        self.regions = frozenset((variable, place) for variable in self.reads)

    def is_stale(self) -> bool:
        if self.variable or not self.reads:
            return False
        in_later_loop = self.builder.block.loop_began > self.made_at
        return in_later_loop or any(read.written_at > self.made_at for read in self.reads)

    def ready(self, builder: Builder, *, as_operand: bool = False) -> Value:
        """Make the value usable at the current place, and if it is an operand, short."""
        if builder is not self.builder:
            raise misuse("This tile belongs to another kernel, or to an earlier run of build().")
        if not self.block.is_open:
            raise misuse(
                "This tile was made inside a `with` block that has ended. To carry a value out, "
                "make a variable with w.tile() before the block, and update it in place: "
                "`acc += x` or `acc[:] = x`, not `acc = acc + x`."
            )
        if self.is_stale() or (as_operand and self.terms > _MAX_TERMS):
            with builder.nested(slot=self.slot):
                saved = named(builder.name("t", everywhere=True), self, taken=True)
            self.spell, self.terms, self.rolls, self.factors = saved.spell, 1, True, None
            self.varies, self.reads, self.regions = self.varies, frozenset(), frozenset()
        return self

    def window(self, top: int, left: int, shape: Shape) -> Value:
        """A view of some rows and columns."""
        whole = self.spell
        view = Value(
            self.builder,
            shape,
            self.dtype,
            lambda row, start, width: whole(ir.index_op(Opcode.ADD, top, row), left + start, width),
            [self],
        )
        view.never_negative, view.terms = self.never_negative, self.terms
        view.variable, view.origin = self.variable, (self.origin[0] + top, self.origin[1] + left)
        view.reads_at((view.origin, shape) if self.variable else None)
        view.segments = [(s - left, w) for _, s, w in _overlap(self.segments, left, shape[1])]
        return view

    def snapshot(self) -> Value:
        """The value as it is now, which later changes to a variable do not reach."""
        if self.variable is None:
            return self
        copy = Value(self.builder, self.shape, self.dtype, self.spell, [self])
        copy.terms, copy.segments = self.terms, self.segments
        return copy

    def transposed(self) -> Value:
        whole = self.spell

        def spell(row: ir.Expr, start: int, width: int) -> ir.Expr:
            column = row.value if isinstance(row, ir.Const) else 0
            return ir.pack([whole(ir.as_expr(start + i), column, 1) for i in range(width)], width)

        flipped = Value(self.builder, (self.shape[1], self.shape[0]), self.dtype, spell, [self])
        flipped.reads_at(None)
        flipped.rolls = False
        return flipped

    def unzipped(self, lanes: Opcode) -> Value:
        """The EVEN or ODD lanes of each pair of rows, side by side. A row must be one vector."""
        whole, (height, size) = self.spell, self.shape

        def spell(row: ir.Expr, start: int, width: int) -> ir.Expr:
            first, half = ir.index_op(Opcode.MUL, 2, row), ir.Type(self.dtype, size // 2)
            pair = (whole(ir.index_op(Opcode.ADD, first, n), 0, size) for n in range(2))
            return ir.lanes(ir.pack([ir.Op(half, lanes, (r,)) for r in pair], size), start, width)

        value = Value(self.builder, (height // 2, size), self.dtype, spell, [self])
        value.reads_at(None)
        return value

    def rounded(self, expr: ir.Expr) -> ir.Expr:
        """float16 lives in float registers, so a variable is rounded whenever it is set."""
        if self.dtype != ir.HALF or not _computes(expr):
            return expr
        return ir.Op(expr.type, Opcode.CONVERT, (expr,))

    def mark_written(self, varies: bool) -> None:
        assert self.variable
        self.variable.written_at = self.builder.now()
        self.variable.varies |= varies or self.builder.block.divergent

    def assign(self, source: Value) -> None:
        """Write `source` into this variable or view."""
        is_in_place = (source.origin, source.shape) == (self.origin, self.shape)
        if source.spell is self.spell or (source.variable is self.variable and is_in_place):
            return
        # As in `t[:] = t.T`, the first rows written may be read for the later ones.
        overwrites = any(read is self.variable for read, _ in source.regions - self.regions)
        if overwrites and self.shape[0] * len(self.segments) > 1:
            source = named("t", source)
        self.write(source)
        self.mark_written(source.varies)

    def write(self, source: Value) -> None:
        def write_row(row: ir.Expr) -> None:
            for start, width in self.segments:
                value = self.rounded(source.at(row, start, width))
                self.builder.emit(ir.Assign(self.spell(row, start, width), value))

        rolls = self.shape[0] > 1 and (source.rolls or source.shape[0] == 1)
        self.builder.each_row(self.shape[0], rolls, write_row)

    def add_product(self, left: Value, right: Value) -> None:
        """`self += left @ right`, as one fma for each row, vector and step."""
        left, right = (named("t", v) if self.variable in v.reads else v for v in (left, right))

        def write_row(row: ir.Expr) -> None:
            for k in range(left.shape[1]):
                for start, width in self.segments:
                    total = self.spell(row, start, width)
                    factor = ir.pack([left.at(row, k)], width)
                    args = (factor, right.at(ir.as_expr(k), start, width), total)
                    self.builder.emit(
                        ir.Assign(total, self.rounded(ir.Op(total.type, Opcode.FMA, args)))
                    )

        self.builder.each_row(self.shape[0], self.shape[0] > 1 and left.rolls, write_row)
        self.mark_written(left.varies or right.varies)


def _computes(expr: ir.Expr) -> bool:
    if not isinstance(expr, ir.Op) or expr.op in _MOVES:
        return False
    return expr.op != Opcode.PACK or any(map(_computes, expr.args))


def _overlap(
    segments: Sequence[tuple[int, int]], start: int, width: int
) -> list[tuple[int, int, int]]:
    """The vectors that hold these lanes, as (segment number, first lane, width)."""
    found = []
    for number, (first, size) in enumerate(segments):
        low, high = max(first, start), min(first + size, start + width)
        found += [(number, low + lane, count) for lane, count in ir.pieces(high - low)]
    return found


def first_lanes(segments: Sequence[tuple[int, int]], count: int) -> list[tuple[int, int]]:
    """The narrower vectors that hold the first `count` lanes."""
    return [(start, width) for _, start, width in _overlap(segments, 0, count)]


def declare(
    builder: Builder,
    name: str,
    shape: Shape,
    dtype: DType,
    source: Value | None = None,
    *,
    mutable: bool = True,
) -> Value:
    """A new variable under a `name` that is already reserved."""
    segments = ir.pieces(shape[1])
    multiple, everywhere = 1, name in builder.blocks[0].names
    if source and not mutable and (dtype, shape[1]) == (ir.INT, 1):
        row = ir.Name(ir.INDEX, "i")
        multiple = ir.multiple_of(source.at(row)) if source.rolls else 1
    vectors = [
        ir.Name(
            ir.Type(dtype, width),
            builder.name(f"{name}_{start}", everywhere=everywhere) if len(segments) > 1 else name,
            multiple,
        )
        for start, width in segments
    ]

    def spell(row: ir.Expr, start: int, width: int) -> ir.Expr:
        parts = []
        for number, first, count in _overlap(segments, start, width):
            vector: ir.Expr = vectors[number]
            if shape[0] > 1:
                vector = ir.Op(vector.type, Opcode.ROW, (vector, row))
            parts.append(ir.lanes(vector, first - segments[number][0], count))
        return ir.pack(parts, width)

    value = Value(builder, shape, dtype, spell)
    for vector, (start, width) in zip(vectors, segments, strict=True):
        if shape[0] > 1:
            builder.emit(ir.Declare(vector, rows=ir.as_expr(shape[0])))
        else:
            first = value.rounded(source.at(ir.ZERO, start, width)) if source else None
            builder.emit(ir.Declare(vector, value=first))
    if source and shape[0] > 1:
        value.write(source)
    if mutable:
        value.variable = Variable(name, varies=bool(source and source.varies))
        value.reads = frozenset([value.variable])
        value.reads_at((value.origin, shape))
    elif source:
        value.varies, value.never_negative = source.varies, source.never_negative
        value.is_positive = source.is_positive
    return value


def named(name: str, source: Value, *, taken: bool = False) -> Value:
    """`source` in a variable that never changes."""
    builder = source.builder
    name = name if taken else builder.name(name)
    return declare(builder, name, source.shape, source.dtype, source, mutable=False)

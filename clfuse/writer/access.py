"""Loads and stores of whole tiles, with the edge code that a sampler's modes ask for."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from clfuse.core.tiling import REGIONS
from clfuse.ir import nodes as ir
from clfuse.ir.opcodes import AtomicOp, Opcode
from clfuse.ir.warps import CHUNK
from clfuse.writer import arithmetic
from clfuse.writer.builder import Builder, misuse
from clfuse.writer.sampler import FOLDING, Sampler, folded
from clfuse.writer.value import Shape, Value, Variable, first_lanes, named

_MAY_SKIP = ("skip", "clamp_to_border", "partial_last", "overlapping_min")


@dataclass(frozen=True)
class Case:
    """How many rows or columns move, if `condition` holds."""

    condition: ir.Expr | None
    count: int


@dataclass(frozen=True)
class Element:
    """One vector of a transfer."""

    start: int
    width: int
    index: tuple[ir.Expr, ...]
    tests: list[ir.Expr]
    skips: list[ir.Expr]  # the tests that leave a tile as it was, rather than give the border


@dataclass(frozen=True)
class Transfer:
    """A tile's worth of cells at `at`. A coordinate with a value for each row is indirect."""

    builder: Builder
    sampler: Sampler
    at: Sequence[Value]
    shape: Shape
    dilation: tuple[int, int] = (1, 1)
    where: Value | None = None

    @property
    def _inputs(self) -> list[Value]:
        return [*self.at, *([self.where] if self.where else [])]

    @property
    def _memory_type(self) -> ir.Type:
        dtype = self.sampler.view.dtype
        return ir.Type(ir.UCHAR if dtype == ir.BOOL else dtype)

    def saving(self, variable: Variable) -> Transfer:
        """The same, with the coordinates and mask that read `variable` worked out first."""

        def saved(value: Value) -> Value:
            return named("place", value) if variable in value.reads else value

        return replace(self, at=list(map(saved, self.at)), where=self.where and saved(self.where))

    def _cases(self, axis: int) -> list[Case]:
        """The partial case, if any, and then the whole one. `axis` is -2 or -1."""
        tile = self.shape[axis]
        whole = Case(None, tile)
        if len(self.at) < -axis or not self.sampler.modes[axis].is_partial:
            return [whole]
        action, length = self.sampler.modes[axis].action, self.sampler.shape[axis]
        if self.at[axis].shape[0] > 1 or self.dilation[axis] > 1:
            raise misuse(f"{action!r} needs neighbouring cells. Use 'skip' with this access.")
        leftover = length % tile
        if not leftover:
            return [whole]
        if isinstance(tile, ir.Size) and isinstance(tile.expr, ir.Name):
            leftover = self.builder.define(f"PARTIAL_{tile.expr.name}", leftover)
        if length < tile:
            return [Case(None, leftover)]
        start = self.at[axis].at()
        if action == "overlapping_min":
            return [Case(ir.compare(Opcode.EQ, start, 0), leftover), whole]
        return [
            Case(ir.compare(Opcode.GE, ir.index_op(Opcode.ADD, start, tile), length), leftover),
            whole,
        ]

    def _branches(self) -> Iterator[tuple[int, int]]:
        """Open one branch for each region, and yield its rows and columns."""
        pairs = list(itertools.product(self._cases(-2), self._cases(-1)))
        if len(pairs) == 1:
            yield pairs[0][0].count, pairs[0][1].count
            return
        branches = []
        for rows, columns in pairs:
            with self.builder.nested() as block:
                yield rows.count, columns.count
            condition = ir.all_of(case.condition for case in (rows, columns) if case.condition)
            region = REGIONS[(rows.count < self.shape[0]) + 2 * (columns.count < self.shape[1])]
            branches.append(ir.Branch(condition, block.body, region))
        self.builder.emit(ir.If(tuple(branches)))

    def _element(self, row: ir.Expr, start: int, width: int, axes: range) -> Element:
        """The coordinates of one vector, with the tests on `axes`."""
        index, tests, skips = [], [], []
        rank = len(self.at)
        for axis, (value, mode) in enumerate(zip(self.at, self.sampler.modes, strict=True)):
            coordinate, length = value.at(row), self.sampler.shape[axis]
            if axis == rank - 1:
                coordinate = ir.index_op(Opcode.ADD, coordinate, start * self.dilation[1])
            elif axis == rank - 2 and value.shape[0] == 1:
                coordinate = ir.index_op(
                    Opcode.ADD, coordinate, ir.index_op(Opcode.MUL, row, self.dilation[0])
                )
            tests_low = mode.low and not value.never_negative
            if mode.action in FOLDING:
                coordinate = folded(coordinate, mode.action, length, tests_low, mode.high)
            elif axis in axes:
                own = [ir.compare(Opcode.GE, coordinate, 0)] * tests_low
                own += [ir.compare(Opcode.LT, coordinate, length)] * mode.high
                tests += own
                skips += own * (mode.action == "skip")
            index.append(coordinate)
        if self.where and 0 in axes:
            tests.append(self.where.at(row))
            skips.append(tests[-1])
        return Element(start, width, tuple(index), tests, skips)

    def _row_tests(self, row: ir.Expr) -> Element:
        return self._element(row, 0, 1, range(len(self.at) - 1))

    def _half_lanes(self, row: ir.Expr) -> int:
        """The most in one access. A driver's limit is for addresses that may not be aligned."""
        target, first = self.builder.target, self._element(row, 0, 1, range(0)).index
        is_aligned = ir.multiple_of(ir.position(self.sampler.view, first)) % 8 == 0
        return 8 if target.casts_for_wide_access and is_aligned else target.max_half_lanes

    def _elements(
        self, row: ir.Expr, segments: Sequence[tuple[int, int]], columns: int
    ) -> list[Element]:
        vectors = [(lane, 1) for lane in range(columns)]
        if self.at:
            mode, runs = self.sampler.modes[-1], self.sampler.view.layout.axes[-1]
            if [stride for _, stride in runs] == [1] == [self.dilation[1]] and not (
                mode.low or mode.high
            ):
                vectors = first_lanes(segments, columns)
        if self.sampler.view.dtype == ir.HALF:
            most = self._half_lanes(row)
            if self.sampler.view.swizzled:  # Only within a chunk are neighbours side by side.
                column = ir.multiple_of(self.at[-1].at(row))
                most = math.gcd(most, CHUNK, column, *(start for start, _ in vectors))
            vectors = [(s + n, min(w - n, most)) for s, w in vectors for n in range(0, w, most)]
        last = range(max(len(self.at) - 1, 0), max(len(self.at), 1))
        return [self._element(row, start, width, last) for start, width in vectors]

    def _read(self, row: ir.Expr, element: Element) -> ir.Expr:
        kind = self._memory_type._replace(width=element.width)
        load = ir.Load(kind, self.sampler.view, element.index)
        if self.sampler.view.dtype != ir.BOOL:
            return load
        zero = ir.pack([ir.Const(self._memory_type, 0)], element.width)
        return ir.Op(ir.Type(ir.BOOL, element.width), Opcode.NE, (load, zero))

    def load(self, tile: Value, *, is_new: bool) -> None:
        """Read into a variable. Cells that are not read hold the border, if the tile is new."""
        builder = self.builder
        border = arithmetic.constant(builder, self.sampler.border, tile.dtype)
        actions = {mode.action for mode in self.sampler.modes}
        tested = self.where is not None or bool(actions & {"skip", "clamp_to_border"})
        if is_new and tested:
            tile.write(border)

        def load_row(row: ir.Expr, columns: int) -> None:
            outer, elements = self._row_tests(row), self._elements(row, tile.segments, columns)
            if not is_new and "clamp_to_border" in actions:
                for element in elements:
                    with builder.only_if(ir.all_of(outer.skips + element.skips)):
                        target = tile.spell(row, element.start, element.width)
                        builder.emit(ir.Assign(target, border.at(width=element.width)))
            with builder.only_if(ir.all_of(outer.tests)):
                for element in elements:
                    with builder.only_if(ir.all_of(element.tests)):
                        target = tile.spell(row, element.start, element.width)
                        builder.emit(ir.Assign(target, self._read(row, element)))

        rolls = self.shape[0] > 1 and all(value.rolls for value in self._inputs)
        for rows, columns in self._branches():
            if is_new and not tested and (rows, columns) != self.shape:
                tile.write(border)
            builder.each_row(rows, rolls, partial(load_row, columns=columns))
        tile.mark_written(any(value.varies for value in self._inputs))

    def store(self, tile: Value) -> None:
        builder = self.builder
        tile = arithmetic.cast(tile, ir.UCHAR) if tile.dtype == ir.BOOL else tile

        def store_row(row: ir.Expr, columns: int) -> None:
            with builder.only_if(ir.all_of(self._row_tests(row).tests)):
                for element in self._elements(row, ir.pieces(self.shape[1]), columns):
                    with builder.only_if(ir.all_of(element.tests)):
                        value = tile.at(row, element.start, element.width)
                        builder.emit(ir.Store(self.sampler.view, element.index, value))

        rolls = self.shape[0] > 1 and all(value.rolls for value in [tile, *self._inputs])
        for rows, columns in self._branches():
            builder.each_row(rows, rolls, partial(store_row, columns=columns))

    def update(self, op: AtomicOp, operands: Sequence[Value], old: Value) -> None:
        """One atomic for each cell. Where none is made, `old` holds the border."""
        builder = self.builder
        modes = self.sampler.modes
        if self.where is not None or any(mode.action in _MAY_SKIP for mode in modes):
            old.write(arithmetic.constant(builder, self.sampler.border, old.dtype))

        def update_row(row: ir.Expr, columns: int) -> None:
            with builder.only_if(ir.all_of(self._row_tests(row).tests)):
                for cell in self._elements(row, [(n, 1) for n in range(columns)], columns):
                    with builder.only_if(ir.all_of(cell.tests)):
                        given = tuple(value.at(row, cell.start) for value in operands)
                        target = old.spell(row, cell.start, 1)
                        builder.emit(ir.Atomic(op, self.sampler.view, cell.index, given, target))

        rolls = self.shape[0] > 1 and all(value.rolls for value in [*operands, *self._inputs])
        for rows, columns in self._branches():
            builder.each_row(rows, rolls, partial(update_row, columns=columns))
        old.mark_written(True)

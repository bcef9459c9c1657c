"""Follow a kernel's index arithmetic with NumPy, to learn what it will access with no device.

Each id and each loop counter has an array axis of its own, so a whole launch costs little. A
condition that depends on data, or that would take a huge array, counts as true.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clfuse.core.layout import Array
from clfuse.ir import nodes as ir
from clfuse.ir.errors import unknown_node
from clfuse.ir.opcodes import Opcode, Typing

_MAX_CELLS = 2**25
# Stands among the masks for a condition or a loop's length that is not known.
_GUESS = np.array(True)


@dataclass(frozen=True)
class Visit:
    """A statement, run for each combination of ids and counters where all `masks` hold."""

    statement: ir.Statement
    extents: tuple[int, ...]  # innermost loop first, then the ids
    masks: tuple[Array, ...]
    evaluate: Callable[[ir.Expr], Array | None]

    @property
    def is_guess(self) -> bool:
        return any(mask is _GUESS for mask in self.masks)

    def count(self) -> int:
        """How many times it runs."""
        rank = len(self.extents)
        joined: dict[frozenset[int], Array] = {}  # by the axes that they vary along
        for mask in sorted(self.masks, key=np.size, reverse=True):
            own = frozenset(rank - mask.ndim + axis for axis, n in enumerate(mask.shape) if n != 1)
            key = next((axes for axes in joined if own <= axes), own)
            joined[key] = joined[key] & mask if key in joined else mask
        uses = Counter(axis for axes in joined for axis in axes)
        operands: list[Any] = []
        for axes, mask in joined.items():  # A product of large masks is slow, so shrink each first.
            counts = mask.sum(tuple(axis - rank for axis in axes if uses[axis] == 1), np.float64)
            operands += [counts.squeeze(), sorted(axis for axis in axes if uses[axis] > 1)]
        free = set(range(rank)) - uses.keys()
        inside = round(float(np.einsum(*operands, [], optimize=True))) if operands else 1
        return inside * math.prod(self.extents[axis] for axis in free)

    def coordinates(self, index: Sequence[ir.Expr]) -> Array | None:
        """The coordinates of each run, one row each; None if they depend on data."""
        taken = np.ones(self.extents, bool)
        for mask in self.masks:
            taken &= mask
        columns = np.zeros((int(taken.sum()), len(index)), np.int64)
        for axis, expr in enumerate(index):
            if (values := self.evaluate(expr)) is None:
                return None
            columns[:, axis] = np.broadcast_to(values, self.extents)[taken]
        return columns


class _Walk:
    def __init__(self, function: ir.Function, ids: Sequence[range]) -> None:
        self.assignments = ir.assignments(function.body)
        self.values: dict[str, Array | None] = {d.name: np.array(d.value) for d in function.defines}
        # For a column of coordinates: its row counter, and the expression for that row.
        self.columns: dict[str, tuple[ir.Name, ir.Expr]] = {}
        self.ids, self.local_size = ids, (*function.local_size, 1, 1)

    def evaluate(self, expr: ir.Expr) -> Array | None:
        if not isinstance(expr, ir.Expr):
            raise unknown_node(expr)
        if expr.type.width > 1 or expr.type.dtype.kind == "f" or isinstance(expr, ir.Load):
            return None
        if isinstance(expr, ir.Const):
            return np.array(expr.value)
        if isinstance(expr, ir.Name):
            return self.values.get(expr.name)
        if expr.op.typing is Typing.ID:
            return self._id(expr)
        if expr.op == Opcode.ROW:
            return self._row(*expr.args)
        args = [value for arg in expr.args if (value := self.evaluate(arg)) is not None]
        if len(args) < len(expr.args) or expr.op.meaning is None:
            return None
        if math.prod(np.broadcast_shapes(*(arg.shape for arg in args))) > _MAX_CELLS:
            return None
        with np.errstate(all="ignore"):
            return np.asarray(expr.op.meaning(*args)).astype(expr.type.dtype, copy=False)

    def _id(self, call: ir.Op) -> Array | None:
        dimension = call.args[0].value if isinstance(call.args[0], ir.Const) else 0
        ids, size = self.ids[dimension], self.local_size[dimension]
        if len(ids) > _MAX_CELLS or call.op == Opcode.GLOBAL_SIZE:
            return None
        values = np.arange(ids.start, ids.stop, dtype=np.int32).reshape(-1, *[1] * dimension)
        if call.op == Opcode.GLOBAL_ID:
            return values
        return values % size if call.op == Opcode.LOCAL_ID else values // size

    def _row(self, array: ir.Expr, row: ir.Expr) -> Array | None:
        if not isinstance(array, ir.Name) or array.name not in self.columns:
            return None
        counter, expr = self.columns[array.name]
        outer, self.values[counter.name] = self.values.get(counter.name), self.evaluate(row)
        result = self.evaluate(expr)
        self.values[counter.name] = outer
        return result

    def _factors(self, condition: ir.Expr, holds: bool) -> tuple[Array, ...]:
        """Masks that all hold if `condition` is as `holds` says; apart, to keep them small."""
        if isinstance(condition, ir.Op) and condition.op == (Opcode.AND if holds else Opcode.OR):
            return tuple(mask for arg in condition.args for mask in self._factors(arg, holds))
        value = self.evaluate(condition)
        if value is None:
            return (_GUESS,)
        return () if np.all(value == holds) else (np.asarray(value == holds),)

    def visit(
        self, body: ir.Body, extents: tuple[int, ...], masks: tuple[Array, ...]
    ) -> Iterator[Visit]:
        for statement in body:
            if not all(mask.any() for mask in masks):
                return
            yield Visit(statement, extents, masks, self.evaluate)
            if isinstance(statement, ir.Declare):
                name = statement.name.name
                is_fixed = statement.value and name not in self.assignments
                self.values[name] = (
                    self.evaluate(statement.value) if statement.value and is_fixed else None
                )
                self.columns.pop(name, None)
            elif isinstance(statement, ir.For):
                yield from self._loop(statement, extents, masks)
            elif isinstance(statement, ir.WarpCall):
                yield from self.visit(statement.twin, extents, masks)
            elif isinstance(statement, ir.If):
                rest = masks
                for condition, inner, _ in statement.branches:
                    taken = self._factors(condition, True) if condition else ()
                    yield from self.visit(inner, extents, rest + taken)
                    rest += self._factors(condition, False) if condition else ()
                only, *others = statement.branches
                if not others and only.body and isinstance(only.body[-1], ir.Return):
                    masks = rest
            if _may_return_within(statement):
                masks += (_GUESS,)

    def _loop(
        self, loop: ir.For, extents: tuple[int, ...], masks: tuple[Array, ...]
    ) -> Iterator[Visit]:
        match loop.body:
            case [ir.Assign(ir.Op(op=Opcode.ROW, args=(ir.Name(name=name), loop.counter)), value)]:
                if self.assignments[name] == 1:
                    self.columns[name] = (loop.counter, value)
        start, stop, step = map(self.evaluate, (loop.start, loop.stop, loop.step))
        trips, counter = 1, None
        if start is None or stop is None or step is None:
            masks += (_GUESS,)
        elif loop.advance != Opcode.ADD:
            rounds = _scaled(loop, start, stop, int(step))
            trips = len(rounds)
            if 0 < trips * max(start.size, stop.size) <= _MAX_CELLS:
                shape = (1,) * (len(extents) - start.ndim) + start.shape
                counter = np.stack(rounds).reshape(trips, *shape)
                masks += (counter > stop if loop.descending else counter < stop,)
        else:
            counts = np.asarray(-((start - stop) // step))
            trips = max(int(counts.max()), 0)
            if trips * max(start.size, counts.size) <= _MAX_CELLS:
                trip = np.arange(trips).reshape(-1, *[1] * len(extents))
                counter = start + trip * step
                masks += (trip < counts,) if counts.min() < trips else ()
        self.values[loop.counter.name] = counter
        if trips:
            yield from self.visit(loop.body, (trips, *extents), masks)


def _scaled(loop: ir.For, start: Array, stop: Array, factor: int) -> list[Array]:
    """The counter of a loop that multiplies or divides it, in each round that some item runs."""
    rounds, counter = list[Array](), start.astype(np.int64)
    while len(rounds) < 32 and np.any(counter > stop if loop.descending else counter < stop):
        rounds.append(counter)
        counter = counter // factor if loop.descending else counter * factor
    return rounds


def _may_return_within(statement: ir.Statement) -> bool:
    """Whether it holds a return that masks do not follow: any but the end of a lone `if`."""
    inner = list(ir.statements((statement,)))[1:]
    if isinstance(statement, ir.If) and len(statement.branches) == 1:
        inner = [each for each in inner if each not in statement.branches[0].body[-1:]]
    return any(isinstance(each, ir.Return) for each in inner)


def visits(function: ir.Function, ids: Sequence[range]) -> Iterator[Visit]:
    """The statements that the items with these global ids run. Use each before the next."""
    ids = (*ids, range(1), range(1))[:3]
    if all(ids):
        yield from _Walk(function, ids).visit(function.body, tuple(map(len, reversed(ids))), ())

"""The coordinates in a move's formula, as code."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from clfuse.graph.cells import Cells, axes_in
from clfuse.graph.indices import Atom, Coordinate, Folded, Index, Lookup, Quotient
from clfuse.graph.nodes import Move
from clfuse.ir import nodes as ir
from clfuse.lowering.runs import Limit
from clfuse.writer import internal
from clfuse.writer.tile import Tile

if TYPE_CHECKING:
    from clfuse.lowering.frame import Frame

_VERBS = {"wrap": "wrapped", "clamp_to_nearest": "clamped"}


def _plus(tile: Tile, number: int) -> Tile:
    return tile + number if number >= 0 else tile - -number


@dataclass(frozen=True)
class Addresses(ABC):
    frame: Frame
    move: Move
    at: tuple[Tile | int, ...]  # the cell's own coordinates, of which the last is its column

    @abstractmethod
    def cell(self, cells: Cells, name: str) -> Tile:
        """Load the one cell that a formula names."""

    def once(self, key: Any, make: Callable[[], Tile]) -> Tile:
        """What the kernel already has in a variable is not worked out again."""
        known = self.frame.worked_out.get(key)
        if known is None or not internal.value_of(known).block.is_open:
            known = self.frame.worked_out[key] = make()
        return known

    def has_column(self, cells: Cells) -> bool:
        return len(self.at) - 1 in axes_in(cells)

    def length(self, length: int, is_columns: bool) -> int:
        """A size under the name that it has in the result or a source, if it has one."""
        frame = self.frame
        if length == (own := (frame.columns if is_columns else frame.rows).length) > 1:
            return own
        for node in self.move.inputs:
            sides = zip(
                node.shape[::-1], ["COLS", "ROWS"] if node.shape[1:] else ["SIZE"], strict=False
            )
            for size, side in list(sides)[:: 1 if is_columns else -1]:
                if size == length > 1:
                    name = frame.workspace.place(node).tensor.upper()
                    return frame.w.define(f"{name}_{side}", length)
        return length

    def _lookup(self, atom: Lookup) -> Tile:
        w = self.frame.w
        if atom.is_inside:
            given = self.cell(atom.cells, "picked")
            return given if given.dtype == ir.INT else w.cast(given, ir.INT)
        length = self.length(atom.length, False)
        w.comment("A negative index counts from the end. A wrong one is kept inside.")
        given = self.cell(atom.cells, "index")
        if given.dtype != ir.INT:
            given = w.let("index32", w.cast(given, ir.INT))
        return w.let("picked", w.clamp(w.select(given < 0, given + length, given), 0, length - 1))

    def _work_out(self, atom: Quotient | Folded | Lookup) -> Tile:
        if isinstance(atom, Lookup):
            return self._lookup(atom)
        w, of = self.frame.w, atom.of
        noun = {-1: "col", -2: "row"}.get(max(axes_in(of), default=-3) - len(self.at), "index")
        if isinstance(atom, Quotient):
            return w.let(
                f"divided_{noun}", self.index(of) // self.length(atom.divisor, noun == "col")
            )
        length = self.length(atom.length, noun == "col")
        if atom.mode == "wrap" and atom.length < 2 * of.offset:  # a step back, as in col + N - 1
            given = _plus(self.index(of - of.offset) + length, of.offset - atom.length)
        else:
            given = self.index(of)
        inside = internal.addressed(given, atom.mode, length, of.low < 0, of.high >= atom.length)
        return w.let(f"{_VERBS.get(atom.mode, 'mirrored')}_{noun}", inside)

    def own(self, axis: int) -> Tile:
        own = self.at[axis]
        return own if isinstance(own, Tile) else self.frame.w.constant(own, ir.INT)

    def atom(self, atom: Atom) -> Tile:
        if isinstance(atom, Coordinate):
            return self.own(atom.number)
        used = (internal.value_of(self.own(n)).at() for n in sorted(axes_in(Index.of(atom))))
        return self.once((atom, *used), partial(self._work_out, atom))

    def index(self, index: Index) -> Tile:
        terms = sorted(index.terms, key=lambda term: term[1] < 0)
        leads = not terms or terms[0][1] < 0
        total = self.frame.w.constant(index.offset * leads, ir.INT)
        for atom, factor in terms:
            term = self.atom(atom) * abs(factor)
            total = total + term if factor > 0 else total - term
        total = total if leads else _plus(total, index.offset)
        internal.value_of(total).never_negative = index.low >= 0
        return total

    def holds(self, limit: Limit, width: int) -> Tile:
        """Whether all the lanes of a vector keep the limit."""
        first, step = self.index(limit.first), limit.step
        bound = self.length(limit.bound, self.has_column(limit.first))
        if not limit.is_upper:
            return (first - (width - 1) * -step if step < 0 else first) >= bound
        if step == 1:
            return first + width <= bound
        return (first + (width - 1) * step if step > 0 else first) < bound

"""Tensor arguments, and samplers, which say what an access does at a tensor's edges."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from clfuse.core.errors import one_of, whole_number
from clfuse.core.layout import DType
from clfuse.ir import nodes as ir
from clfuse.ir.opcodes import Opcode
from clfuse.writer.builder import misuse


class Mode(NamedTuple):
    action: str = "none"
    low: bool = False  # whether it tests for coordinates under 0
    high: bool = False  # and for those past the end

    @property
    def is_partial(self) -> bool:
        return self.action in ("overlapping_min", "partial_last")


_EDGES = {"": (True, True), "_min": (True, False), "_max": (False, True)}
MODES = {name: Mode(name) for name in ("none", "overlapping_min", "partial_last")} | {
    action + edge: Mode(action, *tests)
    for action in ("skip", "clamp_to_nearest", "clamp_to_border")
    for edge, tests in _EDGES.items()
}
MODES |= {action: Mode(action, True, True) for action in ("wrap", "reflect", "symmetric")}
# These move a coordinate that is outside to a cell that is inside.
FOLDING = ("clamp_to_nearest", "wrap", "reflect", "symmetric")


def brought_inside(at: ir.Expr, action: str, length: int, low: bool, high: bool) -> ir.Expr:
    """For a coordinate that may be too `low` or too `high`. A mirror reflects it only once."""

    def pick(op: Opcode, a: ir.Expr, b: ir.Expr | int) -> ir.Expr:
        return ir.Op(ir.INDEX, op, (a, ir.as_expr(b)))

    if action == "wrap":
        rest = ir.index_op(Opcode.MOD, at, length)
        return (
            ir.index_op(Opcode.MOD, ir.index_op(Opcode.ADD, rest, length), length) if low else rest
        )
    below, above = ir.ZERO, ir.as_expr(length - 1)
    if action != "clamp_to_nearest":
        is_reflect = action == "reflect"  # which does not repeat the cell at the edge
        below = (
            ir.Op(ir.INDEX, Opcode.NEG, (at,)) if is_reflect else ir.index_op(Opcode.SUB, -1, at)
        )
        above = ir.index_op(Opcode.SUB, 2 * length - (2 if is_reflect else 1), at)
    inside = pick(Opcode.MAX, at, below) if low else at
    return pick(Opcode.MIN, inside, above) if high else inside


def folded(at: ir.Expr, action: str, length: int, low: bool, high: bool) -> ir.Expr:
    """As `brought_inside`, from any distance."""
    if action in ("reflect", "symmetric"):
        period = max(2 * length - 2, 1) if action == "reflect" else 2 * length
        at, low = brought_inside(at, "wrap", period, low, high), False
    return brought_inside(at, action, length, low, high)


@dataclass(frozen=True)
class Sampler:
    """A tensor with an address mode for each axis."""

    view: ir.BufferView
    modes: tuple[Mode, ...]
    writable: bool
    border: float = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.view.layout.shape


@dataclass(frozen=True, repr=False)
class Tensor:
    """An array in global or local memory. Tiles are loaded from it and stored to it."""

    name: str
    _view: ir.BufferView
    _writable: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.layout.shape

    @property
    def dtype(self) -> DType:
        return self._view.dtype

    def __repr__(self) -> str:
        return f"<Tensor {self.name} {self.shape} {self.dtype}>"

    def __getitem__(self, key: object) -> None:
        raise misuse(f"{self.name} is in memory. Read it with w.load({self.name}, (row, col)).")

    def __setitem__(self, key: object, value: object) -> None:
        raise misuse(f"{self.name} is in memory. Write it with w.store({self.name}, at, tile).")

    def sampler(
        self,
        *,
        cols: str = "none",
        rows: str = "none",
        planes: str = "none",
        batch: str = "none",
        collapse: int = 1,
        border: float = 0,
    ) -> Sampler:
        """Give address modes to the last four axes, of which `cols` is the last.

        `collapse` axes before the last merge into the rows, which then take one coordinate.
        """
        layout, rank = self._view.layout, len(self.shape)
        if whole_number("collapse", collapse, 1, max(rank - 1, 1)) > 1:
            first = rank - 1 - collapse
            groups = [*([axis] for axis in range(first)), range(first, rank - 1), [rank - 1]]
            layout, rank = layout.grouped(groups), first + 2
        names = {"cols": cols, "rows": rows, "planes": planes, "batch": batch}
        modes = [MODES[one_of(axis, name, MODES)] for axis, name in names.items()]
        for place, (axis, name) in enumerate(names.items()):
            if place >= rank and name != "none":
                raise misuse(f"{axis}={name!r} names an axis that {self!r} does not have.")
            if place >= 2 and modes[place].is_partial:
                raise misuse(f"{name!r} is for rows and cols, which a tile spans; not for {axis}.")
        modes += [Mode()] * rank
        view = replace(self._view, layout=layout)
        return Sampler(view, tuple(reversed(modes[:rank])), self._writable, border)

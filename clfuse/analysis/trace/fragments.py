"""Which lane of a warp holds which cell of the matrices that `mma` multiplies.

No layout is assumed. Each cell is the one that the lane was seen to load for a place of its
fragment, or to store from a place of its sums.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clfuse.analysis.trace.record import Record
from clfuse.analysis.trace.registers import Places, VectorElement, Wiring, is_mma, wirings_of
from clfuse.analysis.trace.staging import staging
from clfuse.analysis.trace.touches import Touches
from clfuse.analysis.trace.warps import LANES, Groups
from clfuse.core.errors import OptionError
from clfuse.core.layout import Array, cells_at
from clfuse.ir import nodes as ir
from clfuse.lowering.launch import Launch


@dataclass(frozen=True, eq=False)
class LaneCells:
    """The first cell that each lane moved for each place. Each array has an entry for each."""

    tensor: str
    line: int
    lanes: Array
    places: Array
    cells: Array  # an index in each row
    copied_from: str = ""  # for a local array, the tensor whose values it holds


class Multiplication(NamedTuple):
    """One `mma` of the text. In place of a piece that no access shows, there are words on why."""

    line: int
    a: LaneCells | str
    b: LaneCells | str
    sums: LaneCells | str

    @property
    def pieces(self) -> list[LaneCells]:
        return [piece for piece in (self.a, self.b, self.sums) if isinstance(piece, LaneCells)]

    @property
    def lines(self) -> list[int]:
        return [self.line, *(piece.line for piece in self.pieces)]


class _Move(NamedTuple):
    order: int
    position: int
    site: int  # a place in the touches


def require_ir(launch: Launch) -> ir.Function:
    if launch.is_text:
        raise OptionError(
            f"{launch.name} is OpenCL text, in which nothing marks a fragment. Trace the kernel "
            'as cf.fuse(..., gemm="mma") or cf.kernel makes it, or plot "banks" or "owner".'
        )
    return launch.function


def no_fragments(launch: Launch) -> OptionError:
    return OptionError(
        f"{launch.name} has no fragments. A float16 product, convolution or attention has them "
        'under gemm="mma", and so has a cf.kernel that calls w.load_fragment() and w.mma().'
    )


class _Warp:
    def __init__(self, record: Record, touches: Sequence[Touches], group: int, warp: int) -> None:
        self._touches, self._groups = touches, Groups.of(record.global_size, record.local_size)
        self._first = (group * self._groups.warps + warp) * LANES
        self._sites = {each.accesses.statement: n for n, each in enumerate(touches)}
        self._staged = staging(record, touches, group)

    def _first_moves(self, part: VectorElement) -> Iterator[tuple[int, _Move]]:
        if (site := self._sites.get(part.statement)) is None:
            return
        lanes = self._groups.places[self._touches[site].accesses.items] - self._first
        is_own = (lanes >= 0) & (lanes < LANES)
        own = self._touches[site].only(is_own)
        moved = own.inside()
        numbers = np.arange(len(moved.positions)) if moved.kept is None else moved.kept
        moved = moved.where(numbers % moved.width == part.element)
        found, firsts = np.unique(moved.of(lanes[is_own]), return_index=True)
        orders, positions = moved.of(own.accesses.order)[firsts], moved.positions[firsts]
        for lane, order, position in np.stack([found, orders, positions], 1).tolist():
            yield lane, _Move(order, position, site)

    def _moves(self, places: Places, place: int) -> dict[int, _Move]:
        by_lane: dict[int, list[_Move]] = {}
        for part in places[place]:
            for lane, move in self._first_moves(part):
                by_lane.setdefault(lane, []).append(move)
        # A transposed load fetches a pair's two halves in either order, and then sorts them.
        is_sorted = places[place] == places[place ^ 1]
        chosen = {}
        for lane, moves in by_lane.items():
            pair = sorted(moves)[:2]
            if is_sorted and self._touches[pair[0].site].spec.dtype == ir.HALF:
                pair = sorted(pair, key=lambda move: move.position, reverse=bool(place % 2))
            chosen[lane] = pair[0]
        return chosen

    def _copied_from(self, tensor: str) -> str:
        sites = self._staged[tensor].origin_sites if tensor in self._staged else np.zeros(0, int)
        names = Counter(self._touches[site].tensor for site in sites[sites >= 0].tolist())
        return names.most_common(1)[0][0] if names else ""

    def piece(self, places: Places) -> LaneCells | None:
        found = [
            (move, lane, place)
            for place in range(len(places))
            for lane, move in self._moves(places, place).items()
        ]
        if not found:
            return None
        first = self._touches[min(found)[0].site]
        own = [
            (lane, place, move.position)
            for move, lane, place in found
            if self._touches[move.site].tensor == first.tensor
        ]
        lanes, numbers, positions = np.array(own).T
        source = self._copied_from(first.tensor) if first.kind == "load" else ""
        cells = cells_at(first.spec, positions)
        return LaneCells(first.tensor, first.line, lanes, numbers, cells, source)


def _calls_in(places: Places) -> set[ir.Statement]:
    return {part.statement for parts in places for part in parts if is_mma(part.statement)}


def _unloaded(places: Places, lines: dict[ir.Statement, int]) -> str:
    if calls := _calls_in(places):
        line = min(lines[call] for call in calls)
        return f"Never in memory: each lane makes it of its own sums from line {line}."
    return "This warp loads none of its cells."


def _unstored(
    call: ir.Statement, wirings: dict[ir.Statement, Wiring], lines: dict[ir.Statement, int]
) -> str:
    for other, wiring in wirings.items():
        for name, places in (("A", wiring.a), ("B", wiring.b)):
            if call in _calls_in(places):
                return (
                    f"Never in memory: each lane keeps its sums, as {name} on line {lines[other]}."
                )
    return "This warp stores none of these sums singly."


def multiplications(
    record: Record, touches: Sequence[Touches], launch: Launch, group: int = 0, warp: int = 0
) -> list[Multiplication]:
    """One for each `mma` of the text, by one warp of the work-group of this row-major number."""
    if not (wirings := wirings_of(require_ir(launch))):
        raise no_fragments(launch)
    seen, lines = _Warp(record, touches, group, warp), launch.listing.line_of

    def operand(places: Places) -> LaneCells | str:
        # What went into a sum before it became an operand, such as a scale, is not that operand.
        return (not _calls_in(places) and seen.piece(places)) or _unloaded(places, lines)

    return [
        Multiplication(
            lines[call],
            operand(wiring.a),
            operand(wiring.b),
            seen.piece(wiring.sums) or _unstored(call, wirings, lines),
        )
        for call, wiring in wirings.items()
    ]


def chosen(found: Sequence[Multiplication], line: int | None) -> list[Multiplication]:
    """The first that has a statement on this line; or else the first of each set of arrays."""
    firsts: dict[tuple[str, ...], Multiplication] = {}
    for each in found:
        if line in each.lines:
            return [each]
        firsts.setdefault(tuple(piece.tensor for piece in each.pieces), each)
    return list(firsts.values())

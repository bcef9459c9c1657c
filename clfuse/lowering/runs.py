"""When the lanes of a vector lie evenly spaced in one piece of a move, for one load to fetch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from clfuse.graph.cells import Cells, Choice, Read, axes_in, index_at, may_stray
from clfuse.graph.indices import Atom, Coordinate, Index, Lookup, Quotient


class Limit(NamedTuple):
    """In every lane, `first + step * lane` is at least `bound`, or if `is_upper` below it."""

    first: Index
    step: int
    bound: int
    is_upper: bool


class LaneRun(NamedTuple):
    """Within the `limits`, lane 0 has `first`, whose coordinates move on by `steps` each lane."""

    limits: tuple[Limit, ...]
    first: Read | Index
    steps: tuple[int, ...]


class _NoRunError(Exception):
    """The lanes are never evenly spaced."""


def _between(first: Index, step: int, start: int | None, stop: int | None) -> list[Limit]:
    ends = ((start, False), (stop, True))
    return [Limit(first, step, bound, is_upper) for bound, is_upper in ends if bound is not None]


class Lanes(NamedTuple):
    """`width` neighbours along the last of some axes."""

    starts: list[Index]  # the coordinates that lane 0 may have, in a vector that is all inside
    width: int

    def _vary(self, atom: Atom) -> bool:
        return self.width > 1 and len(self.starts) - 1 in axes_in(Index.of(atom))

    def _atom(self, atom: Atom, limits: list[Limit]) -> tuple[Index, int]:
        if isinstance(atom, Coordinate) or not self._vary(atom):
            return Index.of(atom), int(self._vary(atom))
        if isinstance(atom, Lookup):
            raise _NoRunError
        first, step = self._index(atom.of, limits)
        if isinstance(atom, Quotient):
            limits += _between(first % atom.divisor, step, 0, atom.divisor)
            return first // atom.divisor, 0
        first = first % atom.length if atom.mode == "wrap" else first
        limits += _between(first, step, 0, atom.length)
        return first, step

    def _index(self, index: Index, limits: list[Limit]) -> tuple[Index, int]:
        first, step = Index(index.offset), 0
        for atom, factor in index.terms:
            own, pace = self._atom(atom, limits)
            first, step = first + own * factor, step + pace * factor
        return first, step

    def _tightest(self, limits: Sequence[Limit], least_cells: int) -> Iterator[Limit]:
        """Of limits on one value, those that decide. They must let enough cells through."""
        terms, step = Index(0, limits[0].first.terms), limits[0].step
        known, reach = index_at(terms, self.starts), step * (self.width - 1)
        ends: dict[bool, tuple[int, Any]] = {False: (known.low, None), True: (-known.high, None)}
        for limit in limits:
            bound = limit.bound - limit.first.offset
            end = max(reach, 0) + 1 - bound if limit.is_upper else bound - min(reach, 0)
            if end > ends[limit.is_upper][0]:
                ends[limit.is_upper] = end, limit
        deciding = [limit for _, limit in ends.values() if limit]
        count = 1 - ends[True][0] - ends[False][0]
        # A lookup may only be made in its own piece, which the limits come before.
        if deciding and (count < 1 or count + abs(reach) < least_cells or may_stray(terms)):
            raise _NoRunError
        yield from deciding

    def _leaf(self, cells: Read | Index, limits: list[Limit]) -> LaneRun:
        given = cells.index if isinstance(cells, Read) else [cells]
        found = [self._index(index, limits) for index in given]
        index, steps = tuple(first for first, _ in found), tuple(step for _, step in found)
        if sum(map(bool, steps)) > 1:
            raise _NoRunError
        alike = defaultdict(list)
        for limit in limits:
            alike[limit.first.terms, limit.step].append(limit)
        least = 1 if given else self.width  # A thin border is not worth a branch of its own.
        deciding = tuple(limit for each in alike.values() for limit in self._tightest(each, least))
        return LaneRun(
            deciding, Read(cells.node, index) if isinstance(cells, Read) else index[0], steps
        )

    def runs(self, cells: Cells, before: Sequence[Limit] = ()) -> Iterator[LaneRun]:
        """One for each piece that can hold a whole vector."""
        limits = list(before)
        with suppress(_NoRunError):
            if not isinstance(cells, Choice):
                yield self._leaf(cells, limits)
                return
            first, step = self._index(cells.test, limits)
            for piece, *ends in zip(
                cells.pieces, (None, *cells.cuts), (*cells.cuts, None), strict=True
            ):
                yield from self.runs(piece, limits + _between(first, step, *ends))

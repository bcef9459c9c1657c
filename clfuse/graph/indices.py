"""Arithmetic on coordinates, which knows the range of each value and drops what changes nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from clfuse.core.layout import Layout

if TYPE_CHECKING:
    from clfuse.graph.cells import Cells


@dataclass(frozen=True)
class Coordinate:
    """A cell's own coordinate along an axis."""

    number: int
    length: int


@dataclass(frozen=True)
class Quotient:
    of: Index  # never negative
    divisor: int


@dataclass(frozen=True)
class Folded:
    """An index that a sampler's address mode brings inside `length`."""

    of: Index  # never negative for "wrap", and for a mirror less than a length outside
    length: int
    mode: str


@dataclass(frozen=True)
class Lookup:
    """An index that is data. A negative one counts from the end, and a wrong one is kept inside."""

    cells: Cells
    length: int
    is_inside: bool = False  # whether it is sure to be, and so is taken as it is


Atom = Coordinate | Quotient | Folded | Lookup


def _ends(atom: Atom) -> tuple[int, int]:
    if isinstance(atom, Quotient):
        return atom.of.low // atom.divisor, atom.of.high // atom.divisor
    return 0, atom.length - 1


@dataclass(frozen=True)
class Index:
    """`offset`, plus each atom times its factor."""

    offset: int = 0
    terms: tuple[tuple[Atom, int], ...] = ()

    @classmethod
    def of(cls, atom: Atom) -> Index:
        low, high = _ends(atom)
        return cls(0, ((atom, 1),)) if low < high else cls(low)

    @cached_property
    def low(self) -> int:
        return self.offset + sum(factor * _ends(atom)[factor < 0] for atom, factor in self.terms)

    @cached_property
    def high(self) -> int:
        return self.offset + sum(factor * _ends(atom)[factor > 0] for atom, factor in self.terms)

    def __add__(self, other: Index | int) -> Index:
        other = other if isinstance(other, Index) else Index(int(other))
        factors = dict(self.terms)
        for atom, factor in other.terms:
            factors[atom] = factors.get(atom, 0) + factor
        return Index(self.offset + other.offset, tuple(term for term in factors.items() if term[1]))

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __mul__(self, factor: int) -> Index:
        factor = int(factor)
        terms = tuple((atom, own * factor) for atom, own in self.terms if factor)
        return Index(self.offset * factor, terms)

    def _split(self, divisor: int) -> tuple[Index, Index]:
        """As `whole * divisor + rest`, where the least `rest` is a true remainder."""
        parts = ((atom, abs(n) // divisor * (1 if n > 0 else -1)) for atom, n in self.terms)
        whole = Index(0, tuple(term for term in parts if term[1]))
        whole += (self - whole * divisor).low // divisor
        return whole, self - whole * divisor

    def __floordiv__(self, divisor: int) -> Index:
        whole, rest = self._split(int(divisor))
        return whole + Index.of(Quotient(rest, int(divisor)))

    def __mod__(self, length: int) -> Index:
        length, same = int(length), Index(self.offset)
        for atom, factor in self.terms:  # Two rolls make one.
            if isinstance(atom, Folded) and atom.mode == "wrap" and atom.length % length == 0:
                same += atom.of * factor
            else:
                same += Index.of(atom) * factor
        rests = self._split(length)[1], same._split(length)[1]
        inside = (rest for rest in rests if rest.high < length)
        return next(inside, Index.of(Folded(rests[1], length, "wrap")))

    def folded(self, length: int, mode: str) -> Index:
        """Brought inside by "wrap", "clamp_to_nearest", "reflect" or "symmetric"."""
        if mode == "wrap" or length == 1:
            return self % length
        if self.low >= 0 and self.high < length:
            return self
        if mode == "clamp_to_nearest":
            if self.high <= 0 or self.low >= length - 1:
                return Index(0 if self.high <= 0 else length - 1)
            return Index.of(Folded(self, length, mode))
        period = 2 * length - 2 * (mode == "reflect")
        if self.low <= -length or self.high >= period:
            return (self % period).folded(length, mode)
        if self.high < 0 or self.low >= length:
            return self * -1 + (period if self.low > 0 else 0) - (mode == "symmetric")
        return Index.of(Folded(self, length, mode))


def axes(shape: Sequence[int]) -> list[Index]:
    """A cell's own coordinates."""
    return [Index.of(Coordinate(number, int(length))) for number, length in enumerate(shape)]


def position(layout: Layout, index: Iterable[Index]) -> Index:
    """Where the cell at these coordinates lies."""
    total = Index(int(layout.offset))
    for axis, rest in zip(layout.axes, index, strict=True):
        for size, stride in reversed(axis[1:]):
            total, rest = total + rest % size * stride, rest // size
        total += rest * axis[0][1]
    return total


def coordinates(place: Index, shape: Sequence[int]) -> list[Index]:
    """Those of the cell at this place in a dense tensor."""
    found: list[Index] = []
    for size in reversed(shape[1:]):
        found.insert(0, place % size)
        place //= size
    return [place, *found][: len(shape)]


def atoms_in(index: Index) -> Iterator[Atom]:
    """Nested ones too, but not those inside a lookup."""
    for atom, _ in index.terms:
        yield atom
        if isinstance(atom, Quotient | Folded):
            yield from atoms_in(atom.of)

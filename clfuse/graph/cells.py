"""Formulas that say where each cell of a move comes from, and what NumPy makes of them."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from clfuse.core.layout import Array, DType
from clfuse.graph.indices import Atom, Coordinate, Folded, Index, Lookup, Quotient, atoms_in

if TYPE_CHECKING:
    from clfuse.graph.nodes import Node


@dataclass(frozen=True)
class Read:
    """A cell of a tensor in memory, or a number."""

    node: Node
    index: tuple[Index, ...]


@dataclass(frozen=True)
class Choice:
    """The first piece while `test` is below the first of the `cuts`, then the second, and so on.

    A piece's coordinates are inside its tensors only where it is chosen.
    """

    test: Index
    cuts: tuple[int, ...]
    pieces: tuple[Cells, ...]


# An `Index` stands for cells that hold their own coordinates.
Cells = Read | Choice | Index


def choice(test: Index, cuts: Sequence[int], pieces: Sequence[Cells]) -> Cells:
    """Without the pieces that are never chosen."""
    first, last = (bisect.bisect(cuts, end) for end in (test.low, test.high))
    if first == last:
        return pieces[first]
    return Choice(test, tuple(cuts[first:last]), tuple(pieces[first : last + 1]))


def _atom_at(atom: Atom, at: Sequence[Index]) -> Index:
    if isinstance(atom, Coordinate):
        return at[atom.number]
    if isinstance(atom, Quotient):
        return index_at(atom.of, at) // atom.divisor
    if isinstance(atom, Folded):
        return index_at(atom.of, at).folded(atom.length, atom.mode)
    return Index.of(replace(atom, cells=cells_at(atom.cells, at)))


def index_at(index: Index, at: Sequence[Index]) -> Index:
    return sum((_atom_at(atom, at) * factor for atom, factor in index.terms), Index(index.offset))


def cells_at(cells: Cells, at: Sequence[Index]) -> Cells:
    """The formula, with these coordinates in place of a cell's own."""
    if isinstance(cells, Index):
        return index_at(cells, at)
    if isinstance(cells, Read):
        return Read(cells.node, tuple(index_at(index, at) for index in cells.index))
    pieces = [cells_at(piece, at) for piece in cells.pieces]
    return choice(index_at(cells.test, at), cells.cuts, pieces)


def _index_with(index: Index, new: Mapping[Node, Node]) -> Index:
    def atom_with(atom: Atom) -> Atom:
        if isinstance(atom, Lookup):
            return replace(atom, cells=with_nodes(atom.cells, new))
        return atom if isinstance(atom, Coordinate) else replace(atom, of=_index_with(atom.of, new))

    return Index(index.offset, tuple((atom_with(atom), factor) for atom, factor in index.terms))


def with_nodes(cells: Cells, new: Mapping[Node, Node]) -> Cells:
    """The formula, with other tensors of the same shapes in place of those that it reads."""
    if isinstance(cells, Index):
        return _index_with(cells, new)
    if isinstance(cells, Read):
        return Read(new[cells.node], tuple(_index_with(index, new) for index in cells.index))
    pieces = tuple(with_nodes(piece, new) for piece in cells.pieces)
    return Choice(_index_with(cells.test, new), cells.cuts, pieces)


def parts_of(cells: Cells) -> Iterator[Read | Choice | Atom]:
    """Everything in the formula, as often as it stands there."""
    if isinstance(cells, Index):
        for atom in atoms_in(cells):
            yield atom
            yield from parts_of(atom.cells) if isinstance(atom, Lookup) else ()
    else:
        yield cells
        for inner in cells.index if isinstance(cells, Read) else (cells.test, *cells.pieces):
            yield from parts_of(inner)


def nodes_in(cells: Cells) -> tuple[Node, ...]:
    return tuple(dict.fromkeys(part.node for part in parts_of(cells) if isinstance(part, Read)))


def axes_in(cells: Cells) -> set[int]:
    return {part.number for part in parts_of(cells) if isinstance(part, Coordinate)}


def lookups_in(cells: Cells) -> list[Lookup]:
    return list(dict.fromkeys(part for part in parts_of(cells) if isinstance(part, Lookup)))


def may_stray(index: Index) -> bool:
    """Whether working it out may read outside a tensor, in a piece that is not chosen."""
    reads = (part for part in parts_of(index) if isinstance(part, Read))
    return any(own.terms for read in reads for own in read.index)


@dataclass(frozen=True)
class Picker:
    """Works formulas out in NumPy. `data` gives the cells to move, and `indices` the lookups'."""

    data: Callable[[Node], Array]
    indices: Callable[[Node], Array]

    def whole(self, cells: Cells, shape: Sequence[int], dtype: DType) -> Array:
        found = self._cells(cells, np.indices(shape, sparse=True), dtype)
        return found if found.shape == shape else np.array(np.broadcast_to(found, shape))

    def _atom(self, atom: Atom, at: Sequence[Array]) -> Array:
        if isinstance(atom, Coordinate):
            return at[atom.number]
        if isinstance(atom, Quotient):
            return self._index(atom.of, at) // atom.divisor
        if isinstance(atom, Lookup):
            given = Picker(self.indices, self.indices)._cells(atom.cells, at, np.dtype(np.intp))
            return np.asarray(np.clip(given + atom.length * (given < 0), 0, atom.length - 1))
        index, last = self._index(atom.of, at), atom.length - 1
        if atom.mode == "wrap":
            return index % atom.length
        if atom.mode == "clamp_to_nearest":
            return np.clip(index, 0, last)
        repeats_edge = atom.mode == "symmetric"
        mirrored = np.where(index < 0, 0, 2 * (last + repeats_edge)) - repeats_edge - index
        return np.where((index < 0) | (index > last), mirrored, index)

    def _index(self, index: Index, at: Sequence[Array]) -> Array:
        terms = (self._atom(atom, at) * factor for atom, factor in index.terms)
        return np.asarray(sum(terms, index.offset))

    def _cells(self, cells: Cells, at: Sequence[Array], dtype: DType) -> Array:
        if isinstance(cells, Index):
            return self._index(cells, at).astype(dtype)
        if isinstance(cells, Read):
            sizes = zip(cells.index, cells.node.shape, strict=True)
            key = tuple(np.clip(self._index(index, at), 0, size - 1) for index, size in sizes)
            return np.asarray(self.data(cells.node)[key], dtype)
        which = np.asarray(np.searchsorted(cells.cuts, self._index(cells.test, at), "right"))
        found = np.empty(np.broadcast_shapes(*(own.shape for own in at)), dtype)
        along = [axis for axis, size in enumerate(which.shape) if size != 1]
        for number, piece in enumerate(cells.pieces):
            if len(along) == 1:  # Each piece is worked out for its own cells only.
                chosen = (slice(None),) * along[0] + (which.ravel() == number,)
                part = [own[chosen] if axis == along[0] else own for axis, own in enumerate(at)]
                found[chosen] = self._cells(piece, part, dtype)
            else:
                np.copyto(found, self._cells(piece, at, dtype), where=which == number)
        return found

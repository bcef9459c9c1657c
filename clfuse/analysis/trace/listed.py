"""Lists of faults that stay usable when there are millions."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar, overload

import numpy as np

from clfuse.core.layout import Array

T = TypeVar("T")

_BLOCK = 2**12


class _Lazy(Sequence[T]):
    def __init__(self, count: int, make: Callable[[Array], list[T]]) -> None:
        self._places, self._make = range(count), make

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, key: int) -> T: ...
    @overload
    def __getitem__(self, key: slice) -> list[T]: ...
    def __getitem__(self, key: int | slice) -> T | list[T]:
        picked = self._places[key]
        if isinstance(picked, range):
            return self._make(np.arange(picked.start, picked.stop, picked.step))
        return self._make(np.array([picked]))[0]

    def __iter__(self) -> Iterator[T]:
        for start in range(0, len(self), _BLOCK):
            yield from self[start : start + _BLOCK]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(other) == len(self) and [*self] == [*other]

    def __add__(self, other: Sequence[T]) -> list[T]:
        return [*self, *other]

    def __radd__(self, other: Sequence[T]) -> list[T]:
        return [*other, *self]

    def __repr__(self) -> str:
        return f"[{', '.join(map(repr, self[:3]))}, and {len(self) - 3:,} more]"


def listed(count: int, make: Callable[[Array], list[T]]) -> Sequence[T]:
    """`make` gives the entries at some places. A long list makes them only when they are read."""
    return make(np.arange(count)) if count <= _BLOCK else _Lazy(count, make)

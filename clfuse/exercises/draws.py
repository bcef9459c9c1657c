"""Seeded values that tell an array's cells apart, for an exercise's launch to draw."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from clfuse.core.errors import DTypeError, whole_number
from clfuse.core.layout import Array, Spec

Style = Literal["round", "random", "negative"]

# Round values come first, so that a plain fault is told in numbers that can be checked by hand.
# Negative ones show a maximum that starts from 0, and the branch that mixed ones may miss.
STYLES: tuple[Style, ...] = ("round", "random", "negative")

_LARGEST = 16  # So that exp() stays finite, and sums of products fit in a half.


class Draw:
    """`draw(shape, dtype=np.float32, below=None)`. It keeps what it has `drawn`, in order."""

    def __init__(self, style: Style, seed: int) -> None:
        self._style, self._rng = style, np.random.default_rng([STYLES.index(style), seed])
        self.drawn: list[Array] = []

    def __call__(
        self, shape: int | Sequence[int], dtype: Any = np.float32, below: int | None = None
    ) -> Array:
        spec = Spec(shape, dtype)
        count = math.prod(spec.shape)
        if below is not None:
            is_whole = spec.dtype.kind in "iu"
            most = int(np.iinfo(spec.dtype).max) + 1 if is_whole else None
            values = self._below(count, whole_number("below", below, 1, most))
        elif spec.dtype.kind == "f":
            values = self._floats(count)
        elif spec.dtype.kind in "iu":
            values = self._integers(count, np.iinfo(spec.dtype))
        else:
            raise DTypeError(f"draw makes floats and integers, but not {spec.dtype}.")
        self.drawn.append(values.astype(spec.dtype).reshape(spec.shape))
        return self.drawn[-1]

    def _distinct(self, count: int) -> Array:
        """Shuffled, so that no formula in a cell's place gives its value. None is 0 or 1."""
        sizes = self._rng.permutation(max(count, 8))[:count] + 2
        is_mixed = self._style != "negative"
        signs = np.where(self._rng.permutation(count) % 2, -1, 1) if is_mixed else -1
        return np.asarray(sizes * signs)

    def _floats(self, count: int) -> Array:
        if self._style == "round":
            values = self._distinct(count)
            halvings = math.ceil(math.log2(np.abs(values).max(initial=_LARGEST) / _LARGEST))
            return np.asarray(values / 2**halvings)
        values = self._rng.standard_normal(count)
        return values if self._style == "random" else -np.abs(values) - 0.125

    def _integers(self, count: int, limits: np.iinfo[Any]) -> Array:
        values = self._distinct(count)
        sizes = (np.abs(values) - 1) % min(int(limits.max), 2**62) + 1
        return np.asarray(sizes * np.sign(values) if limits.min else sizes)

    def _below(self, count: int, below: int) -> Array:
        if self._style == "negative":  # Most cells are equal, as when atomics meet at one bin.
            rare = self._rng.random(count) < 0.25
            return np.where(rare, self._rng.integers(below, size=count), below - 1)
        values = self._rng.integers(below, size=count)
        if self._style == "round":
            values[self._rng.permutation(count)[:2]] = [below - 1, 0][:count]
        return values

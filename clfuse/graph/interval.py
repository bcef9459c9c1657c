"""For each cell, the range of values that a right kernel may give."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clfuse.core.blocks import Region, key_of
from clfuse.core.layout import Array, DType

NOWHERE: Any = np.False_  # a mask, which broadcasts to any shape


def register_type(dtype: DType) -> DType:
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def limits(dtype: DType) -> tuple[Any, Any]:
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min), dtype.type(np.iinfo(dtype).max)
    return (np.False_, np.True_) if dtype.kind == "b" else (dtype.type(-np.inf), dtype.type(np.inf))


@dataclass(frozen=True)
class Interval:
    """`low` and `high` are both NaN where the value must be NaN."""

    low: Array
    high: Array
    may_be_nan: Array = NOWHERE
    # Where a rounding error before a step, such as floor's, leaves more than one right answer.
    on_step: Array = NOWHERE
    is_whole: bool = False  # whether every value is a whole number

    @classmethod
    def exactly(cls, values: Array) -> Interval:
        values = np.asarray(values, register_type(values.dtype))
        is_whole = values.dtype.kind != "f" or bool((values == np.rint(values)).all())
        return cls(values, values, is_whole=is_whole)

    @classmethod
    def around(cls, samples: Sequence[Array]) -> Interval:
        """The smallest interval that holds all the samples."""
        if len(samples) == 1:
            return cls(samples[0], samples[0])
        low, high = (np.asarray(functools.reduce(pick, samples)) for pick in (np.fmin, np.fmax))
        nan = functools.reduce(np.logical_or, map(np.isnan, samples))
        return cls(low, high, np.asarray(nan))

    @property
    def is_exact(self) -> bool:
        return self.low is self.high

    @functools.cached_property
    def is_open(self) -> Array:
        """Where there is more than one possible value; -0 and +0 count as two."""
        if self.is_exact:
            return np.asarray(NOWHERE)
        signs = (
            np.signbit(self.low) != np.signbit(self.high) if self.low.dtype.kind == "f" else False
        )
        return np.asarray(((self.low < self.high) | signs | self.may_be_nan) & ~np.isnan(self.low))

    def samples(self, turns: Sequence[float] = ()) -> list[Array]:
        """The ends, and the places between them where a function may turn or fail."""
        if self.is_exact:
            return [self.low]
        found, dtype = [self.low, self.high], self.low.dtype
        if dtype.kind == "f":  # A function that fails at infinity may be largest just before it.
            turns = (-0.0, *turns, float(np.finfo(dtype).min), float(np.finfo(dtype).max))
        for turn in (0.0, *turns) if dtype.kind != "b" else ():
            inside = self.is_open & (self.low <= turn) & (turn <= self.high)
            if inside.any():
                found.append(np.where(inside, dtype.type(turn), self.low))
        if (self.may_be_nan & self.is_open).any():
            found.append(np.where(self.may_be_nan, np.nan, self.low))
        return found

    def map(self, function: Callable[[Array], Any]) -> Interval:
        """Apply a function that keeps order to both ends."""
        low = np.asarray(function(self.low))
        return replace(
            self, low=low, high=low if self.is_exact else np.asarray(function(self.high))
        )

    def rearranged(self, arrange: Callable[[Array], Array]) -> Interval:
        nan, step = (
            arrange(np.broadcast_to(x, self.low.shape)) for x in (self.may_be_nan, self.on_step)
        )
        return replace(self.map(arrange), may_be_nan=nan, on_step=step)

    def reshaped(self, shape: tuple[int, ...]) -> Interval:
        return self if shape == self.low.shape else self.rearranged(lambda x: x.reshape(shape))

    def part(self, region: Region) -> Interval:
        key = key_of(region)
        nan, step = (
            np.broadcast_to(mask, self.low.shape)[key] if np.ndim(mask) else mask
            for mask in (self.may_be_nan, self.on_step)
        )
        return replace(self.map(lambda end: end[key]), may_be_nan=nan, on_step=step)

    def replaced(self, where: Array, low: Any, high: Any, may_be_nan: Any = False) -> Interval:
        if not where.any():
            return self
        return replace(
            self,
            low=np.where(where, low, self.low),
            high=np.where(where, high, self.high),
            may_be_nan=np.asarray(self.may_be_nan | (where & may_be_nan)),
        )

    def unknown(self, where: Array) -> Interval:
        """Allow any value at these cells."""
        return self.replaced(where, *limits(self.low.dtype), self.low.dtype.kind == "f")

    def either_zero(self, where: Array) -> Interval:
        """At these cells, allow a zero at either end to have either sign."""
        if self.low.dtype.kind != "f":
            return self
        low, high = (where & (end == 0) for end in (self.low, self.high))
        if not (low | high).any():
            return self
        return replace(self, low=np.where(low, -0.0, self.low), high=np.where(high, 0.0, self.high))

    def maybe_half(self) -> Interval:
        """Allow each value to be rounded to float16, or not."""
        low, high = (end.astype(np.float16).astype(end.dtype) for end in (self.low, self.high))
        return replace(
            self,
            low=np.where(low < self.low, low, self.low),
            high=np.where(high > self.high, high, self.high),
        )

    def maybe_flushed(self) -> Interval:
        """Allow each denormal float32 to become zero, or not."""
        if self.low.dtype != np.float32:
            return self
        tiny = np.finfo(np.float32).tiny
        low, high = (self.low > 0) & (self.low < tiny), (self.high < 0) & (self.high > -tiny)
        if not (low | high).any():
            return self
        return replace(self, low=np.where(low, 0.0, self.low), high=np.where(high, -0.0, self.high))

    def holds(self, values: Array) -> Array:
        inside = (self.low <= values) & (values <= self.high)
        if values.dtype.kind != "f":
            return np.asarray(inside)
        if self.is_whole:
            inside &= values == np.rint(values)
        return np.asarray(inside | (np.isnan(values) & (self.may_be_nan | np.isnan(self.low))))

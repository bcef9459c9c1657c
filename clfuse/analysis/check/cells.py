"""Judge each cell of a result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clfuse.analysis.check.reference import Reference
from clfuse.core.layout import Array
from clfuse.graph.interval import Interval
from clfuse.runtime.guarded import Outcome

STATUSES = ("right", "on a step", "inconclusive", "wrong", "unwritten")
RIGHT, ON_A_STEP, INCONCLUSIVE, WRONG, UNWRITTEN = range(len(STATUSES))


@dataclass(frozen=True, repr=False)
class Cells:
    """One result, cell by cell. A right kernel gives a value from `low` to `high`."""

    got: Array
    expected: Array
    low: Array
    high: Array
    codes: Array  # places in STATUSES

    def __repr__(self) -> str:
        return f"<Cells {self.got.shape}>"

    @property
    def status(self) -> Array:
        """For each cell: "right", "on a step", "inconclusive", "wrong" or "unwritten"."""
        return np.asarray(np.array(STATUSES)[self.codes])

    @property
    def written(self) -> Array:
        return np.asarray(self.codes != UNWRITTEN)

    @cached_property
    def error(self) -> Array:
        return _distance(self.got, self.expected)

    @cached_property
    def bound(self) -> Array:
        """The largest error that rounding can explain."""
        return np.asarray(
            np.maximum(*(_distance(end, self.expected) for end in (self.low, self.high)))
        )


def _distance(a: Array, b: Array) -> Array:
    """Zero between equal infinities and between NaNs, and infinite between NaN and a number."""
    with np.errstate(all="ignore"):
        gap = np.abs(a.astype(float) - b.astype(float))
    return np.where((a == b) | ((a != a) & (b != b)), 0, np.where(np.isnan(gap), np.inf, gap))


def codes_for(expected: Array, allowed: Interval) -> Array:
    """How much a cell inside its interval proves."""
    codes = np.full(expected.shape, RIGHT, np.int8)
    if allowed.is_exact or not expected.size:
        return codes
    with np.errstate(all="ignore"):
        sizes = np.abs(expected[np.isfinite(expected) & (expected != 0)].astype(float))
        typical = float(sizes.mean()) if sizes.size else 1.0
        width = allowed.high.astype(float) - allowed.low.astype(float)
    is_open = allowed.low < allowed.high
    on_step = allowed.on_step & is_open
    codes[np.broadcast_to(on_step, codes.shape)] = ON_A_STEP
    is_wide = (width > 2 * typical) & ~(on_step & (width <= 1))
    codes[np.broadcast_to(is_open & is_wide, codes.shape)] = INCONCLUSIVE
    return codes


def judge(outcomes: Sequence[Outcome], reference: Reference) -> dict[str, Cells]:
    """A cell is unwritten if it kept its poison in every run, and must be right in all."""
    judged = {}
    for name, allowed in reference.allowed.items():
        expected, got = reference.expected[name], outcomes[0].results[name]
        codes = codes_for(expected, allowed)
        for outcome in reversed(outcomes):
            wrong = ~allowed.holds(outcome.results[name])
            if wrong.any():
                codes[wrong], got = WRONG, np.where(wrong, outcome.results[name], got)
        codes[np.logical_and.reduce([outcome.untouched[name] for outcome in outcomes])] = UNWRITTEN
        low, high = (np.broadcast_to(end, expected.shape) for end in (allowed.low, allowed.high))
        judged[name] = Cells(got, expected, low, high, codes)
    return judged

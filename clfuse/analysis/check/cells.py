"""Judge each cell of a result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clfuse.core.blocks import blocks, key_of
from clfuse.core.layout import Array
from clfuse.graph.interval import Interval, limits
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
    def _counts(self) -> list[int]:
        return [int(np.count_nonzero(self.codes == code)) for code in range(len(STATUSES))]

    def is_(self, status: str) -> Array:
        return np.asarray(self.codes == STATUSES.index(status))

    def count(self, status: str) -> int:
        return self._counts[STATUSES.index(status)]

    @cached_property
    def error(self) -> Array:
        return distance(self.got, self.expected)

    @cached_property
    def bound(self) -> Array:
        """The largest error that rounding can explain."""
        return np.asarray(
            np.maximum(*(distance(end, self.expected) for end in (self.low, self.high)))
        )


def distance(a: Array, b: Array) -> Array:
    """Zero between equal infinities and between NaNs, and infinite between NaN and a number."""
    with np.errstate(all="ignore"):
        gap = np.abs(a.astype(float) - b.astype(float))
    return np.where((a == b) | ((a != a) & (b != b)), 0, np.where(np.isnan(gap), np.inf, gap))


def worst_cell(cells: Cells) -> int:
    """The flat index of the cell that is furthest off; an unwritten one only if none is wrong."""
    code = next((code for code in (WRONG, UNWRITTEN) if (cells.codes == code).any()), None)
    worst, flat, first = -1.0, 0, 0
    for key in map(
        key_of, blocks(cells.got.shape)
    ):  # Blocks of whole rows follow one another in memory.
        error = distance(cells.got[key], cells.expected[key]).ravel()
        if code is not None:
            error[cells.codes[key].ravel() != code] = -1
        if error.max(initial=-1) > worst:
            worst, flat = error.max(), first + int(error.argmax())
        first += error.size
    return flat


def _typical_size(values: Array) -> float:
    total, count = 0.0, 0
    for key in map(key_of, blocks(values.shape)):
        sizes = np.abs(values[key].astype(float))
        sizes = sizes[np.isfinite(sizes) & (sizes != 0)]
        total, count = total + float(sizes.sum()), count + sizes.size
    return total / count if count else 1.0


def codes_for(expected: Array, allowed: Interval) -> Array:
    """How much each cell would prove, if it lay in its interval."""
    codes = np.full(expected.shape, RIGHT, np.int8)
    if allowed.is_exact or not expected.size:
        return codes
    with np.errstate(all="ignore"):
        typical = _typical_size(expected)
        for region in blocks(expected.shape):
            part, own = allowed.part(region), codes[key_of(region)]
            width, is_open = part.high.astype(float) - part.low.astype(float), part.low < part.high
            on_step = part.on_step & is_open
            own[on_step] = ON_A_STEP
            own[is_open & (width > 2 * typical) & ~(on_step & (width <= 1))] = INCONCLUSIVE
    return codes


def judge(outcomes: Sequence[Outcome], name: str, expected: Array, allowed: Interval) -> Cells:
    """A cell is unwritten if it kept its poison in every run, and must be right in all."""
    got, codes = outcomes[0].results[name], codes_for(expected, allowed)
    runs = {id(outcome.results[name]): outcome.results[name] for outcome in reversed(outcomes)}
    shown = got.copy() if len(runs) > 1 else got
    for region in blocks(got.shape):
        key, part = key_of(region), allowed.part(region)
        for values in runs.values():
            if (wrong := ~part.holds(values[key])).any():
                codes[key][wrong] = WRONG
                np.copyto(shown[key], values[key], where=wrong)
        codes[key][np.logical_and.reduce([o.untouched[name][key] for o in outcomes])] = UNWRITTEN
    return Cells(shown, expected, allowed.low, allowed.high, codes)


def judge_writing(outcomes: Sequence[Outcome], name: str) -> Cells:
    """With no reference, a cell is either unwritten or inconclusive."""
    got = outcomes[0].results[name]
    untouched = np.logical_and.reduce([outcome.untouched[name] for outcome in outcomes])
    low, high = (np.broadcast_to(end, got.shape) for end in limits(got.dtype))
    return Cells(
        got, got, low, high, np.where(untouched, np.int8(UNWRITTEN), np.int8(INCONCLUSIVE))
    )

"""The result of a sweep."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from clfuse.analysis.check.report import Report
from clfuse.analysis.sweep.dimensions import LETTERS, Dimension, Shape
from clfuse.analysis.sweep.shapes import Grid, smallness
from clfuse.core.deferred import plots
from clfuse.core.formatting import counted
from clfuse.lowering.schedule import Schedule

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# What a check's outcome counts as, in the picture's numbers.
_CODES = {"right": 1, "wrong": 0, "failed": 0, "inconclusive": 2}
_NOT_RUN = -1


@dataclass
class Tally:
    """What a sweep has found so far."""

    dimensions: Sequence[Dimension]
    grid: Grid
    further: dict[str, list[Shape]]  # the shapes beyond the grid, by what they are for
    notes: list[str]
    outcomes: dict[Shape, str] = field(default_factory=dict)
    failures: dict[Shape, Report] = field(default_factory=dict)
    # Whether the check at the program's own shape was true, which a sweep cannot overrule.
    own_is_ok: bool = True

    def spelt(self, shape: Shape) -> str:
        """The sizes that the program has, by name. Of the lesser ones, only those that moved."""
        return ", ".join(
            f"{each.name} = {size:,}"
            for each, size in zip(self.dimensions, shape, strict=True)
            if each.extent.axes and (each.name in LETTERS or size != each.extent.size)
        )


class Sweep:
    """`results` says for each size tried, as (M, N, K) or (M, N), whether it showed no fault."""

    def __init__(self, tally: Tally, schedule: Schedule, is_complete: bool) -> None:
        self._tally, self._schedule = tally, schedule
        self._counts = Counter(_CODES[outcome] for outcome in tally.outcomes.values())
        self._has_depth = bool(tally.dimensions[2].extent.axes)
        length = 2 + self._has_depth
        self.results = {shape[:length]: True for shape in tally.outcomes}
        self.results |= {shape[:length]: False for shape in tally.failures}
        self.interrupted = not is_complete
        self._smallest = min(tally.failures, key=smallness, default=None)
        self.smallest_failure = self._smallest and self._smallest[:length]
        # The check at that size.
        self.report = tally.failures[self._smallest] if self._smallest else None

    @property
    def ok(self) -> bool:
        is_clean = not self.interrupted and not self._tally.failures
        return is_clean and self._tally.own_is_ok and self._counts[_CODES["right"]] > 0

    def __bool__(self) -> bool:
        return self.ok

    @property
    def _headline(self) -> str:
        shapes = counted(len(self._tally.outcomes), "shape")
        passed, unsure = (self._counts[_CODES[name]] for name in ("right", "inconclusive"))
        if self._tally.failures:
            return f"{len(self._tally.failures)} of {shapes} fail."
        if not passed:
            return f"Inconclusive: no fault was found at {shapes}, but each could hide one."
        if not self._tally.own_is_ok:
            return f"Inconclusive: {passed} of {shapes} pass, but not the program's own."
        if unsure:
            return f"{passed} of {shapes} pass, and the rest are inconclusive."
        return f"All {shapes} pass."

    def __repr__(self) -> str:
        text = "Interrupted. So far: " * self.interrupted + self._headline
        if self._smallest:
            text += f" The smallest is {self._tally.spelt(self._smallest)}:\n{self.report!r}"
        return "\n".join([text, *self._tally.notes])

    def _repr_html_(self) -> str:
        figures = [] if self.report is None else self.report._figures()
        return plots.html_page(repr(self), [self.plot(), *figures])

    def _codes(self, shapes: Sequence[Shape]) -> list[int]:
        outcomes = self._tally.outcomes
        return [_CODES[outcomes[shape]] if shape in outcomes else _NOT_RUN for shape in shapes]

    def _further(self, shown: set[Shape]) -> Mapping[str, list[int]]:
        tally = self._tally
        shown = shown.union(*tally.further.values())
        rest = sorted(tally.outcomes.keys() - shown, key=smallness)
        groups = {**tally.further, "in search of a smaller failure": rest}
        return {
            f"{purpose}: "
            + (tally.spelt(shapes[0]) if len(shapes) == 1 else counted(len(shapes), "shape")): (
                self._codes(shapes)
            )
            for purpose, shapes in groups.items()
            if shapes
        }

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Pass or fail over M and N, a strip for K, and one for each further kind of shape."""
        grid = self._tally.grid
        m, n, k = grid.ragged[:3]
        plane, strip = grid.plane(k), grid.strip(m, n) if self._has_depth else []
        return plots.sweep_map(
            grid.ranges[0],
            grid.ranges[1],
            np.array([self._codes(row) for row in plane], int),
            grid.ranges[2] if strip else [],
            np.array(self._codes(strip), int),
            tile=self._schedule.tiling.tile,
            k0=self._schedule.k0,
            crossing=(m, n, k) if strip else None,
            further=self._further(set(strip).union(*plane)),
            counts=self._counts,
            ax=ax,
        )

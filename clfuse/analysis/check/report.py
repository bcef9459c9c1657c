"""The result of a check."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from clfuse.analysis.check import cells as status
from clfuse.analysis.check.cells import Cells
from clfuse.analysis.check.diagnosis import writer_of
from clfuse.core.deferred import plots
from clfuse.core.errors import CheckError, one_of
from clfuse.core.formatting import counted
from clfuse.lowering.plan import Plan
from clfuse.runtime.oclgrind import Finding

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Report:
    """True if nothing is wrong. `results` has each result's cells, and is empty if none ran."""

    def __init__(
        self,
        plan: Plan,
        results: dict[str, Cells],
        problems: list[str],
        notes: list[str],
        findings: list[Finding],
    ) -> None:
        self._plan, self._notes = plan, notes
        self.results, self.problems, self.findings = results, problems, findings
        totals = sum(
            np.bincount(c.codes.ravel(), minlength=len(status.STATUSES)) for c in results.values()
        )
        counts = np.broadcast_to(totals, len(status.STATUSES)).tolist()
        self._cells: int = sum(counts)
        self.on_a_step: int = counts[status.ON_A_STEP]
        self.inconclusive: int = counts[status.INCONCLUSIVE]
        self.wrong: int = counts[status.WRONG]
        self.unwritten: int = counts[status.UNWRITTEN]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def raise_if_wrong(self) -> None:
        if not self.ok:
            raise CheckError(repr(self))

    @property
    def outcome(self) -> Literal["right", "wrong", "inconclusive", "failed"]:
        if self.problems:
            return "wrong" if self.results else "failed"
        return "inconclusive" if 2 * self.inconclusive > self._cells else "right"

    @property
    def headline(self) -> str:
        cells = counted(self._cells - self.inconclusive, "cell")
        return {
            "right": f"Right: {cells} within the bound of NumPy's result.",
            "wrong": "Wrong.",
            "inconclusive": "Inconclusive: no fault was found, but these inputs could hide one.",
            "failed": "The kernel did not run to its end.",
        }[self.outcome]

    @property
    def details(self) -> list[str]:
        lines = list(self.problems)
        if self.on_a_step:
            cells = counted(self.on_a_step, "cell")
            lines.append(f"{cells} on a step, where rounding may rightly fall either way.")
        if self.inconclusive:
            cells = counted(self.inconclusive, "cell")
            lines.append(f"{cells} inconclusive: the bound exceeds the result's typical size.")
        return [*lines, *self._notes]

    def __repr__(self) -> str:
        return "\n  ".join([self.headline, *self.details])

    def _repr_html_(self) -> str:
        return plots.html_page(repr(self), [self.plot()] if self._cells else [])

    def plot(self, result: str | None = None, *, ax: Axes | None = None) -> Figure:
        """The error map of one result, by default the worst, in the batch with its worst cell."""
        if not self.results:
            raise CheckError(f"There is no result to draw. {self!r}")
        name = max(self.results, key=lambda name: self.results[name].codes.max(initial=0))
        name = name if result is None else one_of("result", result, self.results)
        cells, tiling = self.results[name], writer_of(self._plan, name).schedule.tiling
        return plots.result_map(name, cells, tiling, ax)

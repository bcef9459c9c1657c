"""The result of a check."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clfuse import plots
from clfuse.analysis.check import cells as status
from clfuse.analysis.check.cells import Cells
from clfuse.analysis.check.diagnosis import worst_cell, writer_of
from clfuse.analysis.trace.footprint import plane_shape
from clfuse.core.errors import CheckError, one_of
from clfuse.core.formatting import counted, html_page
from clfuse.lowering.plan import Plan
from clfuse.runtime.oclgrind import Finding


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
            np.bincount(c._codes.ravel(), minlength=len(plots.STATUSES)) for c in results.values()
        )
        counts = np.broadcast_to(totals, len(plots.STATUSES)).tolist()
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

    def __repr__(self) -> str:
        if self.problems:
            head = "Wrong." if self.results else "The kernel did not run to its end."
        elif 2 * self.inconclusive > self._cells:
            head = "Inconclusive: no fault was found, but these inputs could hide one."
        else:
            cells = counted(self._cells - self.inconclusive, "cell")
            head = f"Right: {cells} within the bound of NumPy's result."
        lines = list(self.problems)
        if self.on_a_step:
            cells = counted(self.on_a_step, "cell")
            lines.append(f"{cells} on a step, where rounding may rightly fall either way.")
        if self.inconclusive:
            cells = counted(self.inconclusive, "cell")
            lines.append(f"{cells} inconclusive: the bound exceeds the result's typical size.")
        return "\n  ".join([head, *lines, *self._notes])

    def _repr_html_(self) -> str:
        return html_page(repr(self), [self.plot()] if self._cells else [])

    def plot(self, result: str | None = None, *, ax: Axes | None = None) -> Figure:
        """The error map of one result, by default the worst, in the batch with its worst cell."""
        if not self.results:
            raise CheckError(f"There is no result to draw. {self!r}")
        name = max(self.results, key=lambda name: self.results[name]._codes.max(initial=0))
        name = name if result is None else one_of("result", result, self.results)
        cells, tiling = self.results[name], writer_of(self._plan, name).schedule.tiling
        with np.errstate(all="ignore"):
            ratio = np.where(cells.error == 0, 0, cells.error / cells.bound)
        title, maps = f"Error of {name}, measured", (ratio, cells._codes, cells.error)
        if tiling.column_axes > 1 or not ratio.size or ratio.size != np.prod(tiling.shape):
            shape = plane_shape(ratio.shape)
            ratio, codes, error = (values.reshape(shape) for values in maps)
            return plots.error_map(ratio, codes, title, ax=ax, error=error)
        planes = (tiling.batches, tiling.rows.length, tiling.columns.length)
        batch = worst_cell(cells) // (planes[1] * planes[2])
        title += f" in batch {batch}" * (tiling.batches > 1)
        ratio, codes, error = (values.reshape(planes)[batch] for values in maps)
        return plots.error_map(ratio, codes, title, ax=ax, tiling=tiling, error=error)

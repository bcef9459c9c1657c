"""The result of a check."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from clfuse.analysis.check.cells import WRONG, Cells
from clfuse.analysis.trace.run import Trace
from clfuse.core.deferred import plots
from clfuse.core.errors import CheckError, one_of
from clfuse.core.formatting import counted
from clfuse.core.tiling import Tiling
from clfuse.lowering.parts import changing_tensors
from clfuse.lowering.plan import Plan
from clfuse.runtime.oclgrind import Finding

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _tiling_of(plan: Plan, name: str) -> Tiling | None:
    """That of the kernel which stores this tensor, if one kernel stores it all by tiles."""
    launch = next(
        kernel
        for kernel in plan.kernels
        if any((a.tensor, a.kind) == (name, "out") for a in kernel.arguments)
    )
    is_tiled = launch.is_tiled and name not in changing_tensors(plan)
    return launch.schedule.tiling if is_tiled else None


class Report:
    """True if nothing is wrong. `results` has each result's cells, and is empty if none ran.

    `kernel` is the place of the first kernel whose values are wrong, and `temporaries` has the
    cells of those that it stored. `doubts` say why finding nothing may prove nothing.
    `trace` is that of a kernel that the user wrote: the first with a fault, or else the last.
    """

    def __init__(
        self,
        plan: Plan,
        results: dict[str, Cells],
        problems: list[str],
        notes: list[str],
        findings: list[Finding],
        *,
        doubts: Sequence[str] = (),
        kernel: int | None = None,
        temporaries: Mapping[str, Cells] = {},
        has_right_values: bool = False,
        has_failed: bool = False,
        trace: Trace | None = None,
    ) -> None:
        self._plan, self._notes, self._has_right_values = plan, notes, has_right_values
        self._has_failed, self.trace = has_failed, trace
        self.results, self.problems, self.findings = results, problems, findings
        self.doubts, self.kernel, self.temporaries = list(doubts), kernel, dict(temporaries)

        def count(status: str, tensors: Mapping[str, Cells]) -> int:
            return sum(cells.count(status) for cells in tensors.values())

        self._cells = sum(cells.got.size for cells in results.values())
        self.on_a_step, self.inconclusive = (
            count("on a step", results),
            count("inconclusive", results),
        )
        # Later kernels may blur a fault until no result shows it.
        faulty = results if count("wrong", results) or count("unwritten", results) else temporaries
        self.wrong, self.unwritten = count("wrong", faulty), count("unwritten", faulty)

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
            return "failed" if self._has_failed else "wrong"
        return "inconclusive" if self.doubts else "right"

    @property
    def headline(self) -> str:
        if self.outcome == "wrong":
            return "Wrong, though the values are right." if self._has_right_values else "Wrong."
        if self.outcome == "failed":
            return "The kernel did not run to its end."
        if self.outcome == "inconclusive":
            return f"Inconclusive: no fault was found, but {'; '.join(self.doubts)}."
        return f"Right: {counted(self._cells, 'cell')} within the bound of NumPy's result."

    @property
    def details(self) -> list[str]:
        lines = list(self.problems)
        if self.on_a_step:
            cells = counted(self.on_a_step, "cell")
            lines.append(f"{cells} on a step, where rounding may rightly fall either way.")
        if self.inconclusive and self._plan.fn is not None and not self.temporaries:
            cells = counted(self.inconclusive, "cell")
            proved = " Other samples proved them." * (self.outcome == "right")
            lines.append(
                f"{cells} inconclusive: the bound exceeds the result's typical size.{proved}"
            )
        return [*lines, *self._notes]

    def __repr__(self) -> str:
        return "\n  ".join([self.headline, *self.details])

    def _repr_html_(self) -> str:
        return plots.html_page(repr(self), self._figures())

    def _figures(self) -> list[Figure]:
        trace = self.trace
        figures = [trace.plot("races")] if trace and trace.races else []
        if self.problems and self._has_right_values:  # An error map would show no fault.
            return figures + ([trace.plot("counts")] if trace and trace.violations else [])
        return figures + ([self.plot()] if self._cells else [])

    def plot(self, result: str | None = None, *, ax: Axes | None = None) -> Figure:
        """The error map of one tensor, by default the first to go wrong or else the worst."""
        if not self.results:
            raise CheckError(f"There is no result to draw. {self!r}")
        tensors = self.temporaries | self.results
        name = max(tensors, key=lambda name: min(tensors[name].codes.max(initial=0), WRONG))
        name = name if result is None else one_of("result", result, tensors)
        return plots.result_map(name, tensors[name], _tiling_of(self._plan, name), ax)

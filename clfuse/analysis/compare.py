"""Several programs side by side."""

from __future__ import annotations

import difflib
import html
from collections.abc import Sequence
from typing import TYPE_CHECKING

from clfuse.analysis.cost import cost, cost_rows
from clfuse.core.deferred import plots
from clfuse.core.errors import whole_number
from clfuse.core.formatting import text_table
from clfuse.lowering.plan import Plan, source_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _labels(plans: Sequence[Plan]) -> list[str]:
    """Name each program by what sets it apart."""
    options = [plan.resolved for plan in plans]
    differing = [name for name in options[0] if len({repr(each[name]) for each in options}) > 1]
    chosen = [name for name in differing if any(plan.options[name] is not None for plan in plans)]
    labels = [
        ", ".join(
            own[name] if isinstance(own[name], str) else f"{name}={own[name]}"
            for name in chosen or differing
        )
        or plan.name
        for plan, own in zip(plans, options, strict=True)
    ]
    labels = [
        label + " (edited)" * plan.has_text for label, plan in zip(labels, plans, strict=True)
    ]
    return (
        labels
        if len(set(labels)) == len(labels)
        else [f"{n + 1}: {label}" for n, label in enumerate(labels)]
    )


class Comparison:
    """`costs` holds each program's `Cost`, by a label that says what sets it apart."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self._plans = dict(zip(_labels(plans), plans, strict=True))
        self.costs = {label: cost(plan) for label, plan in self._plans.items()}

    def diff(self, first: int = 0, second: int = 1) -> str:
        """The difference between two of the programs' sources."""
        labels = list(self._plans)
        a, b = (
            labels[whole_number("The program's number", n, -len(labels), len(labels) - 1)]
            for n in (first, second)
        )
        sources = (source_of(self._plans[label]).splitlines() for label in (a, b))
        return "\n".join(difflib.unified_diff(next(sources), next(sources), a, b, n=1, lineterm=""))

    def plot(self, kind: str = "regions") -> Figure:
        """Each program's tiling, of a kind that `Tiling.plot` draws."""
        return plots.tiling_maps(
            {n: plan.main.schedule.tiling for n, plan in self._plans.items()}, kind
        )

    def __repr__(self) -> str:
        columns = [cost_rows(each) for each in self.costs.values()]
        return text_table(
            [["", *self.costs], *([row, *(c[row] for c in columns)] for row in columns[0])]
        )

    def _repr_html_(self) -> str:
        labels = [html.escape(label) for label in self._plans]
        diffs = (
            f"<details><summary>Source, from {labels[0]} to {label}</summary>"
            f"{plots.html_page(self.diff(0, n))}</details>"
            for n, label in enumerate(labels)
            if n
        )
        return plots.html_page(repr(self), [self.plot()]) + "".join(diffs)

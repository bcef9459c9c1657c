"""Several programs side by side."""

from __future__ import annotations

import difflib
import html
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from clfuse.analysis.cost import cost, cost_rows
from clfuse.analysis.trace.margin import source_lines
from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.totals import Totals, totals
from clfuse.core.deferred import plots
from clfuse.core.errors import ClfuseError, one_of, whole_number
from clfuse.core.formatting import in_bytes, text_table
from clfuse.lowering.launch import Text
from clfuse.lowering.plan import Launched, Plan, source_of
from clfuse.source.unit import parse

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROWS: dict[str, Callable[[Totals], str]] = {
    "loaded": lambda t: in_bytes(t.bytes_loaded),
    "stored": lambda t: in_bytes(t.bytes_stored),
    "local memory": lambda t: in_bytes(t.local_bytes),
    "local accesses": lambda t: f"{t.local_accesses:,}",
    "atomics": lambda t: f"{t.atomics:,}",
    "barriers a work-item": lambda t: f"{t.barriers:,}",
    "cache lines touched*": lambda t: f"{t.cache_lines:,}",
    "worst bank conflict*": lambda t: f"{t.bank_conflict}-way" if t.bank_conflict > 1 else "none",
    "active lanes of 32*": lambda t: f"{t.active_lanes:.1f}",
}


class Compared(NamedTuple):
    name: str | None  # if the user gave one
    plan: Plan
    trace: Callable[..., Trace]  # takes `kernel=`


def _settings(plan: Plan) -> Mapping[str, Any]:
    """What might set a launched kernel apart from another."""
    launch = plan.main
    defines = dict(launch.code.defines) if isinstance(launch.code, Text) else {}
    return defines | {"local_size": launch.local_size}


def _launched_labels(plans: Sequence[Plan]) -> list[str]:
    labels = []
    for plan in plans:
        namesakes = [_settings(each) for each in plans if each.name == plan.name]
        apart = [
            f"{name}={value}"
            for name, value in _settings(plan).items()
            if any(each.get(name) != value for each in namesakes)
        ]
        labels.append(", ".join([plan.name, *apart[:2]]))
    return labels


def _tiled_labels(plans: Sequence[Plan]) -> list[str]:
    options = [plan.resolved for plan in plans]
    differing = [name for name in options[0] if len({repr(each[name]) for each in options}) > 1]
    chosen = [name for name in differing if any(plan.options[name] is not None for plan in plans)]
    return [
        ", ".join(
            own[name] if isinstance(own[name], str) else f"{name}={own[name]}"
            for name in chosen or differing
        )
        or plan.name
        for plan, own in zip(plans, options, strict=True)
    ]


def _labels(programs: Sequence[Compared], are_tiled: bool) -> list[str]:
    """Name each program that has no name by what sets it apart."""
    found = (_tiled_labels if are_tiled else _launched_labels)([each.plan for each in programs])
    labels = [
        each.name or label + " (edited)" * (each.plan is not each.plan.unedited)
        for label, each in zip(found, programs, strict=True)
    ]
    if max(Counter(labels).values()) == 1:
        return labels
    return [f"{n + 1}: {label}" for n, label in enumerate(labels)]


def _text_of(plan: Plan) -> list[str]:
    """The lines to compare. A launched kernel has its launch, and not the file's other kernels."""
    launch, code = plan.main, plan.main.code
    if not (isinstance(plan.unedited.origin, Launched) and isinstance(code, Text)):
        return source_of(plan).splitlines()
    head = [f"// global_size={launch.global_size}, local_size={launch.local_size}"]
    head += [f"// -D{name}={value}" for name, value in code.defines]
    lines = dict(enumerate(source_lines(code.source), start=1))
    try:
        unit = parse(code.source, code.defines, code.include, plan.target.has_float64)
    except ClfuseError:  # An edit need not parse to be compared.
        return [*head, *lines.values()]

    def span(name: str) -> set[int]:
        node = unit.definition(name)
        first, last = (unit.expanded.position(at).user_line for at in (node.start, node.end - 1))
        return set(range(first, last + 1))

    others = {line for name in unit.kernels if name != launch.name for line in span(name)}
    others -= span(launch.name) if launch.name in unit.kernels else others
    return head + [text for line, text in lines.items() if line not in others and text.strip()]


class Comparison:
    """`costs` holds each program's `Cost`, by its name or by a label that says what sets it apart.

    If a kernel has no tiling to count from, every program is traced for the table and the plot.
    """

    def __init__(self, programs: Sequence[Compared]) -> None:
        self._are_tiled = all(k.is_tiled for each in programs for k in each.plan.kernels)
        self._programs = dict(zip(_labels(programs, self._are_tiled), programs, strict=True))
        self.costs = {label: cost(each.plan) for label, each in self._programs.items()}

    @cached_property
    def _totals(self) -> dict[str, Totals | ClfuseError]:
        found: dict[str, Totals | ClfuseError] = {}
        for label, each in self._programs.items():
            try:
                found[label] = totals([each.trace(kernel=n) for n in range(len(each.plan.kernels))])
            except ClfuseError as error:
                found[label] = error.with_traceback(None)
        return found

    def diff(self, first: int | str = 0, second: int | str = 1) -> str:
        """The difference between two programs' sources, by their places or their labels."""
        labels = list(self._programs)
        a, b = (
            one_of("The program's label", n, labels)
            if isinstance(n, str)
            else labels[whole_number("The program's number", n, -len(labels), len(labels) - 1)]
            for n in (first, second)
        )
        old, new = (_text_of(self._programs[label].plan) for label in (a, b))
        return "\n".join(difflib.unified_diff(old, new, a, b, n=1, lineterm=""))

    def plot(self, kind: str = "regions") -> Figure:
        """Each program's tiling, of a kind that `Tiling.plot` draws; or else its traced totals."""
        if self._are_tiled:
            tilings = {n: each.plan.main.schedule.tiling for n, each in self._programs.items()}
            return plots.tiling_maps(tilings, kind)
        one_of("kind", kind, plots.KINDS)
        known = {n: each if isinstance(each, Totals) else None for n, each in self._totals.items()}
        return plots.totals_map(known)

    def _traced_rows(self, label: str) -> dict[str, str]:
        found, counted = self._totals[label], cost_rows(self.costs[label])
        group = str(self._programs[label].plan.main.local_size)
        rows = {row: counted[row] for row in ("launches", "work-items")} | {"local_size": group}
        return rows | {
            row: f(found) if isinstance(found, Totals) else "?" for row, f in _ROWS.items()
        }

    def __repr__(self) -> str:
        if self._are_tiled:
            columns, notes = [cost_rows(each) for each in self.costs.values()], []
        else:
            columns = [self._traced_rows(label) for label in self.costs]
            notes = ["Accesses are measured on the device. * Warps are a model."] + [
                f"{label} could not be traced: {found}"
                for label, found in self._totals.items()
                if not isinstance(found, Totals)
            ]
        rows = [["", *self.costs], *([row, *(c[row] for c in columns)] for row in columns[0])]
        return "\n".join([text_table(rows), *notes])

    def _repr_html_(self) -> str:
        labels = [html.escape(label) for label in self._programs]
        diffs = (
            f"<details><summary>Source, from {labels[0]} to {label}</summary>"
            f"{plots.html_page(self.diff(0, n))}</details>"
            for n, label in enumerate(labels)
            if n
        )
        return plots.html_page(repr(self), [self.plot()]) + "".join(diffs)

"""`Steps` and `Step`, and how they show."""

from __future__ import annotations

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

from clfuse.analysis.steps.cells import Touched
from clfuse.analysis.steps.replay import Replay
from clfuse.analysis.steps.values import spelt
from clfuse.analysis.trace.violations import Violation
from clfuse.core.formatting import counted
from clfuse.core.layout import Array

_HEAD, _TAIL = 40, 10  # A longer list shows so many of its first and last steps.
_TEXT_WIDTH = 60
_MAX_CELLS = 2  # that a step names, for each tensor


@dataclass(frozen=True)
class Run:
    """What all the steps of one work-item share."""

    title: str
    lines: list[str]
    replay: Replay
    cells: Touched


class Step:
    """One statement that has run. The test of a branch or a loop is one too."""

    def __init__(self, run: Run, number: int) -> None:
        self._run, self.number = run, number
        statement = run.replay.statements[number]
        self.line, self.function = statement.line, statement.function
        self.text = run.lines[self.line - 1].strip()
        self.condition = run.replay.outcomes[number]  # whether a test held; else None

    @cached_property
    def values(self) -> dict[str, Any]:
        """The variables in scope afterwards. One that is not yet set is None."""
        return self._run.replay.values(self.number)

    @property
    def written(self) -> tuple[str, ...]:
        """The names of those that it wrote to."""
        return self._run.replay.written(self.number)

    @property
    def loads(self) -> dict[str, Array]:
        """By tensor or local array, an index in each row."""
        return self._run.cells.loads(self.number, self.number)

    @property
    def stores(self) -> dict[str, Array]:
        return self._run.cells.stores(self.number, self.number)

    @property
    def loads_so_far(self) -> dict[str, Array]:
        """Those of this step and all before it, in order."""
        return self._run.cells.loads(0, self.number)

    @property
    def stores_so_far(self) -> dict[str, Array]:
        return self._run.cells.stores(0, self.number)

    @property
    def violations(self) -> list[Violation]:
        """Its accesses outside a tensor, which were not made."""
        return self._run.cells.violations(self.number)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Step) and other._run is self._run and other.number == self.number

    def __hash__(self) -> int:
        return self.number

    def __repr__(self) -> str:
        written = self.written
        rows = [f"{'*' if n in written else ' '} {n} = {spelt(x)}" for n, x in self.values.items()]
        rows += [f"  {effect}" for effect in effects(self)]
        return "\n".join([f"Step {self.number}, line {self.line}: {self.text}", *rows])


def effects(step: Step) -> Iterator[str]:
    """All that it did but write to variables."""
    if step.condition is not None:
        yield str(step.condition).lower()
    for verb, found in (("loads", step.loads), ("stores", step.stores)):
        for name, cells in found.items():
            if len(cells) <= _MAX_CELLS:
                yield f"{verb} " + ", ".join(f"{name}{cell}" for cell in cells.tolist())
            else:
                first, last = cells[[0, -1]].tolist()
                yield f"{verb} {len(cells)} cells, {name}{first} … {name}{last}"
    if strays := step.violations:
        more = f" and {len(strays) - 1} more" * (len(strays) > 1)
        yield f"OUTSIDE: {strays[0].kind} of {strays[0].tensor}{list(strays[0].index)}{more}"


def _cut(text: str) -> str:
    return text if len(text) <= _TEXT_WIDTH else text[: _TEXT_WIDTH - 1] + "…"


class Steps(Sequence[Step]):
    """One work-item's steps, in the order that it ran them. A slice shows as a table too."""

    def __init__(self, run: Run, numbers: range) -> None:
        self._run, self._numbers = run, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, key: int) -> Step: ...
    @overload
    def __getitem__(self, key: slice) -> Steps: ...
    def __getitem__(self, key: int | slice) -> Step | Steps:
        if isinstance(key, slice):
            return Steps(self._run, self._numbers[key])
        return Step(self._run, self._numbers[key])

    def _shown(self) -> tuple[list[Step], str, list[Step]]:
        """The first steps, what is left out, and the last steps."""
        if len(self) <= _HEAD + _TAIL:
            return [*self], "", []
        gap = f"… {counted(len(self) - _HEAD - _TAIL, 'step')} more; a slice shows any of them"
        return [*self[:_HEAD]], gap, [*self[-_TAIL:]]

    def _title(self) -> str:
        return f"{counted(len(self), 'step')} of {self._run.title}"

    def __repr__(self) -> str:
        head, gap, tail = self._shown()
        width = max((len(_cut(step.text)) for step in head + tail), default=0)

        def row(step: Step) -> str:
            did = [*(f"{n} = {spelt(step.values[n])}" for n in step.written), *effects(step)]
            text = _cut(step.text.replace("\t", " "))
            return f"{step.number:>6} {step.line:>5}  {text:<{width}}  {'; '.join(did)}".rstrip()

        rows = [*map(row, head), *[f"  {gap}"] * bool(gap), *map(row, tail)]
        return "\n".join([self._title(), "  step  line", *rows])

    def _repr_html_(self) -> str:
        head, gap, tail = self._shown()
        # A variable that no step here writes to, such as an argument, gets no column.
        names = list(dict.fromkeys(name for step in head + tail for name in step.written))

        def cell(text: str, tag: str = "td", is_marked: bool = False) -> str:
            shown = html.escape(_cut(text))
            shown = f"<mark>{shown}</mark>" if is_marked else shown
            style = "text-align: left; white-space: pre; font-family: monospace; padding: 0 .6em"
            return f'<{tag} style="{style}" title="{html.escape(text)}">{shown}</{tag}>'

        def row(step: Step) -> str:
            values, written = step.values, step.written
            fixed = [str(step.number), str(step.line), step.text, "; ".join(effects(step))]
            own = (cell(spelt(values[n]) if n in values else "", "td", n in written) for n in names)
            return f"<tr>{''.join([*map(cell, fixed), *own])}</tr>"

        titles = "".join(cell(name, "th") for name in ("step", "line", "", "", *names))
        between = f'<tr><td colspan="{len(names) + 4}" style="text-align: left">{gap}</td></tr>'
        rows = "".join([*map(row, head), between * bool(gap), *map(row, tail)])
        return (
            f'<p>{html.escape(self._title())}</p><div style="overflow-x: auto">'
            f"<table><thead><tr>{titles}</tr></thead><tbody>{rows}</tbody></table></div>"
        )

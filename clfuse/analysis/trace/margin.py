"""Notes on what is slow, in the margin of a kernel's source."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from clfuse.analysis.trace.sites import SiteCost
from clfuse.analysis.trace.warps import BANKS, CACHE_LINE, LANES, WORD

_MODEL = (
    f"Addresses are measured. Warps are a model: {LANES} lanes, {BANKS} banks of {WORD} bytes, "
    f"cache lines of {CACHE_LINE}."
)
_NOTHING = "No bank conflicts, scattered accesses or idle lanes to note."
_WHOLE = 40  # A longer source is cut to the lines around its notes.
_COLOURS = {"banks": "#CC3311", "coalescing": "#EE7733", "divergence": "#0077BB"}


@dataclass(frozen=True)
class Note:
    """`kind` is that of the trace's picture which shows it."""

    kind: Literal["banks", "coalescing", "divergence"]
    text: str


def source_lines(source: str) -> list[str]:
    """As a compiler counts them: a form feed, at which `splitlines` breaks, ends none."""
    return re.split("\r\n|\r|\n", source.removeprefix("\ufeff").rstrip())


def quoted_line(source: str, line: int) -> str:
    """On one line, with single spaces."""
    return " ".join("".join(source_lines(source)[line - 1 : line]).split())


def is_scattered(cost: SiteCost) -> bool:
    """A warp that only starts in the middle of a line touches one more, and is not."""
    is_wide = cost.site.cache_lines > cost.least_lines + 1
    return is_wide and cost.total_lines > 1.5 * cost.total_least_lines


def _notes(cost: SiteCost) -> Iterator[Note]:
    site, what = cost.site, cost.site.what
    if site.bank_conflict > 1:
        yield Note("banks", f"{what}: {site.bank_conflict}-way bank conflict")
    if is_scattered(cost):
        lines = f"{site.cache_lines} cache lines for a warp, where {cost.least_lines} would do"
        yield Note("coalescing", f"{what}: {lines}")
    if site.active_lanes <= 0.75 * cost.lanes:
        yield Note("divergence", f"{site.active_lanes:.3g} of {LANES} lanes active, on average")


class Annotated:
    """A kernel's source. `notes` has what is slow on each line that has something, by number."""

    def __init__(self, source: str, costs: Iterable[SiteCost]) -> None:
        self._lines = source_lines(source)
        self.notes: dict[int, list[Note]] = {}
        for cost in costs:
            for note in _notes(cost):
                own = self.notes.setdefault(cost.site.line, [])
                own += [note] * (note not in own)

    def _rows(self) -> Iterator[tuple[str, str, list[Note]]]:
        """Each line's number, text and notes."""
        last = 0
        for number, text in enumerate(self._lines, start=1):
            if len(self._lines) <= _WHOLE or any(number + d in self.notes for d in range(-2, 3)):
                yield from [("⋮", "", [])] * (number > last + 1)
                yield str(number), text.expandtabs(4).rstrip(), self.notes.get(number, [])
                last = number
        yield from [("⋮", "", [])] * (last < len(self._lines))

    def __repr__(self) -> str:
        if not self.notes:
            return f"{_NOTHING}\n{_MODEL}"
        rows, digits = list(self._rows()), len(str(len(self._lines)))
        margin = digits + 2 + min(max(len(text) for _, text, notes in rows if notes), 96)
        lines = []
        for number, text, notes in rows:
            starts = [f"{number:>{digits}}  {text}".rstrip()]
            starts += [""] * (len(notes) - (len(starts[0]) <= margin))
            ends = [""] * (len(starts) - len(notes)) + [f"  ◀ {note.text}" for note in notes]
            lines += [(a.ljust(margin) + b).rstrip() for a, b in zip(starts, ends, strict=True)]
        return "\n".join([*lines, _MODEL])

    def _repr_html_(self) -> str:
        if not self.notes:
            return f"<p>{_NOTHING} {_MODEL}</p>"
        cell = '<td style="text-align: {}; vertical-align: top; padding: 0 0.6em; {}">{}</td>'
        rows = []
        for number, text, notes in self._rows():
            margin = "".join(
                f'<div style="border-left: 4px solid {_COLOURS[note.kind]}; padding-left: 0.5em">'
                f"{html.escape(note.text)}</div>"
                for note in notes
            )
            rows.append(
                f'<tr style="background: {"#F5A04C26" if notes else "none"}">'
                + cell.format("right", "opacity: 0.6", number)
                + cell.format(
                    "left", "white-space: pre-wrap; font-family: monospace", html.escape(text)
                )
                + cell.format("left", "", margin)
                + "</tr>"
            )
        return (
            '<table style="border-collapse: collapse; table-layout: auto; margin-left: 0">'
            f"{''.join(rows)}</table><p>{_MODEL}</p>"
        )

    def section(self) -> str:
        """As HTML for a trace's own view: nothing if there are no notes, and folded if long."""
        if not self.notes:
            return ""
        state = " open" * (len(list(self._rows())) <= _WHOLE)
        return f"<details{state}><summary>What is slow</summary>{self._repr_html_()}</details>"

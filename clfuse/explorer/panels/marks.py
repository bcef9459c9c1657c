"""Marks and notes on the lines of the shown kernel, for the source pane and the editor alike.

To add a kind, write a function from the model to its marks and list it in `MARKERS`. Its lines
get the style class `clfuse-<kind>`.
"""

import html
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from clfuse.analysis.trace.run import Trace
from clfuse.explorer.state.details import chosen_details, race_details, step_details
from clfuse.explorer.state.model import RUN, Model, trace_name

_MAX_RACES = 200  # A trace may have millions, and the first have their lines.


@dataclass(frozen=True)
class Mark:
    """source.css styles the kinds "current", "touched", "picked", "race" and those of notes."""

    kind: str
    lines: Sequence[int]  # counted from 1
    label: str = ""  # for the key under the source
    note: str = ""  # written beside each line
    pull: int = 0  # The pane scrolls to the mark with the most, if that is above 0.


def _of_selection(model: Model) -> Iterator[Mark]:
    scene = model.scene
    chip, verb = scene.state.operator, "stores" if scene.has_tile else "returns"
    taken = scene.path.ending if scene.path else []
    yield Mark("taken", taken, f"where work-item {scene.state.work_item} {verb}", pull=1)
    if chip is not None:
        yield Mark("operator", scene.lines_of(chip, scene.launch), scene.chips[chip], pull=2)
    if scene.state.line is not None:
        yield Mark("picked", [scene.state.line])


def _of_build(model: Model) -> Iterator[Mark]:
    task = model.tasks.get(RUN)
    result = task.result if task else None
    if result and result.fault and result.fault.kernel == model.scene.kernel:
        for place, (line, _, message) in enumerate(result.build_errors):
            yield Mark("build-error", [line], "does not build", message, pull=9 * (place == 0))


def _of_trace(model: Model) -> Iterable[Mark]:
    """Only if some map has asked for a trace: marks start no work on the device."""
    task = model.tasks.get(trace_name(model.scene.kernel))
    return _found_in(task.result) if task and task.result else ()


def _found_in(trace: Trace) -> list[Mark]:
    if trace not in _FOUND:
        racers = ((r.tensor, s) for r in trace.races[:_MAX_RACES] for s in (r.first, r.second))
        races = dict.fromkeys((side.line, f"race: {side.kind} of {name}") for name, side in racers)
        _FOUND[trace] = [Mark("race", [line], "a race", note, pull=3) for line, note in races] + [
            Mark(note.kind, [line], note=note.text)
            for line, notes in trace.annotated().notes.items()
            for note in notes
        ]
    return _FOUND[trace]


def _of_details(model: Model) -> Iterator[Mark]:
    if step := step_details(model):
        yield Mark("touched", step.lines, "accesses in this interval", pull=5)
        yield Mark("current", [step.line] * bool(step.line), "reached", pull=6)
    if chosen := chosen_details(model):
        # In a generated kernel the click also chose a work-item, whose branch stays in view.
        pull = 4 * (model.scene.path is None or race_details(model) is not None)
        yield Mark("touched", chosen.lines, "touches the cell", pull=pull)
    if line := model.scene.state.line:
        yield Mark("picked", [line], pull=7 * (step is None))


_FOUND: WeakKeyDictionary[Trace, list[Mark]] = WeakKeyDictionary()

MARKERS: list[Callable[[Model], Iterable[Mark]]] = [
    _of_selection,
    _of_build,
    _of_trace,
    _of_details,
]


def marks_of(model: Model) -> list[Mark]:
    return [mark for marker in MARKERS for mark in marker(model) if mark.lines]


def as_traits(marks: Sequence[Mark]) -> dict[str, Any]:
    """Each kind's lines, each line's notes, and the lines to keep in view."""
    kinds: dict[str, list[int]] = {}
    notes: dict[str, list[list[str]]] = {}
    for mark in marks:
        kinds.setdefault(mark.kind, []).extend(map(int, mark.lines))
        for line in mark.lines if mark.note else ():
            notes.setdefault(str(line), []).append([mark.kind, mark.note])
    most = max((mark.pull for mark in marks), default=0)
    shown = {int(line) for mark in marks if mark.pull == most > 0 for line in mark.lines}
    return {"marks": kinds, "notes": notes, "revealed": sorted(shown)}


def key_html(marks: Sequence[Mark]) -> str:
    labels = dict.fromkeys((mark.kind, mark.label) for mark in marks if mark.label)
    return "".join(
        f'<span class="clfuse-key clfuse-{kind}">{html.escape(label)}</span>'
        for kind, label in labels
    )

"""In words: the step that was reached, the cell that was clicked, or what a line touches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from clfuse.analysis.steps.result import effects
from clfuse.analysis.steps.values import spelt
from clfuse.analysis.trace.group import described, group_name
from clfuse.analysis.trace.margin import quoted_line
from clfuse.analysis.trace.races import Race
from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.violations import VERBS, named
from clfuse.core.formatting import counted
from clfuse.explorer.state.choices import RACES_VIEW
from clfuse.explorer.state.focus import known_trace
from clfuse.explorer.state.model import Model, trace_name
from clfuse.explorer.state.stepping import GroupPosition, ItemPosition, position
from clfuse.explorer.state.touching import Cell, Toucher, group_of, local_specs, race_on, touchers

_MAX_NAMED, _MAX_ROWS = 4, 12


class Row(NamedTuple):
    text: str
    code: str = ""


class ShownVariable(NamedTuple):
    name: str
    value: str
    is_new: bool  # whether the step wrote to it


class Details(NamedTuple):
    head: str
    rows: list[Row]
    lines: tuple[int, ...] = ()  # those of the source that make the accesses
    variables: tuple[ShownVariable, ...] = ()
    line: int = 0  # the one that has just run, or the barrier that was reached

    @property
    def sentence(self) -> str:
        said = "; ".join(row.text for row in self.rows if row.text)
        new = ", ".join(f"{each.name} = {each.value}" for each in self.variables if each.is_new)
        return f"{self.head} {'; '.join(filter(None, (said[:1].upper() + said[1:], new)))}"


def step_details(model: Model) -> Details | None:
    at = position(model)
    if isinstance(at, ItemPosition):
        step, state = at.step, model.scene.state
        who = named(state.work_item, state.batch).capitalize()
        written = step.written
        variables = tuple(ShownVariable(n, spelt(x), n in written) for n, x in step.values.items())
        head = f"{who}, step {at.number}: line {step.line} has run."
        did = [*effects(step)]
        if step.condition is not None:
            did[0] = f"the test is {did[0]}"
        return Details(head, [Row("; ".join(did), step.text)], (), variables, step.line)
    if isinstance(at, GroupPosition):
        barrier, who = at.interval.barrier, group_name(group_of(model.scene)).capitalize()
        end = f"the barrier on line {barrier}" if barrier else "the end"
        rows = [*map(Row, described(at.interval))] or [Row("It touches nothing.")]
        sides = (*at.interval.loads.values(), *at.interval.stores.values())
        lines = tuple({line for side in sides for line in side.lines.tolist()})
        head = f"{who}, interval {at.number}: it has run up to {end}."
        return Details(head, rows, lines, line=barrier or 0)
    return None


def race_details(model: Model) -> Details | None:
    """The chosen cell's, or on the map of races with no cell chosen, the one that is ringed."""
    trace, state = known_trace(model), model.scene.state
    if trace is None or state.view != RACES_VIEW or state.mode:
        return None
    race = race_on(trace, state.cell, group_of(model.scene))
    return _both_sides(race, model.scene.launch.source) if race else None


def chosen_details(model: Model) -> Details | None:
    """Of the race, the cell or the line that was clicked."""
    scene, trace = model.scene, known_trace(model)
    cell, line, source = scene.state.cell, scene.state.line, scene.launch.source
    if trace and line and (rows := [*_line_rows(trace, line)]):
        return Details(f"Line {line}, measured", rows)
    if race := race_details(model):
        return race
    if cell is None:
        return None
    if trace:
        return _cell_details(trace, cell, group_of(scene), source)
    task = model.tasks.get(trace_name(scene.kernel))
    why = (task.failure or "Measuring…") if task else "Choose Accesses to measure who touches it."
    return Details(_name(cell), [Row(why)])


def _name(cell: Cell) -> str:
    return f"{cell[0]}{list(cell[1])}"


def _both_sides(race: Race, source: str) -> Details:
    why = "they are in two work-groups, which nothing orders"
    if race.same_group:
        why = f"no barrier for {race.space} memory lies between them"
    rows = [
        Row(
            f"{named(side.work_item, side.batch)} {VERBS[side.kind]} it on line {side.line}",
            quoted_line(source, side.line),
        )
        for side in (race.first, race.second)
    ]
    return Details(
        f"A race for {_name((race.tensor, race.index))}: {why}.",
        rows,
        (race.first.line, race.second.line),
    )


def _cell_details(trace: Trace, cell: Cell, group: tuple[int, ...], source: str) -> Details:
    found = touchers(trace, cell, group)
    rows = [Row(_deed(each), quoted_line(source, each.line)) for each in found]
    if len(rows) > _MAX_ROWS:
        rows[_MAX_ROWS:] = [Row(f"and {counted(len(rows) - _MAX_ROWS, 'more line')}")]
    where = f" in {group_name(group)}" * (cell[0] in local_specs(trace))
    return Details(
        f"{_name(cell)}{where}, measured",
        rows or [Row("No work-item touches it.")],
        tuple(each.line for each in found),
    )


def _deed(toucher: Toucher) -> str:
    items = toucher.items
    names = [
        f"{row, col}{f' of batch {batch}' * bool(batch)}" for batch, row, col in items[:_MAX_NAMED]
    ]
    more = f" and {len(items) - _MAX_NAMED:,} more" * (len(items) > _MAX_NAMED)
    often = f", {toucher.times:,} times in all" * (toucher.times > len(items))
    who = f"work-item{'s' * (len(items) > 1)} {', '.join(names)}{more}"
    return f"{toucher.kind} on line {toucher.line} by {who}{often}"


def _line_rows(trace: Trace, line: int) -> Iterator[Row]:
    for site in (each for each in trace.sites if each.line == line):
        cost = f"up to {counted(site.cache_lines, 'cache line')} a warp"
        if site.space == "local":
            ways = site.bank_conflict
            cost = f"{ways}-way bank conflict" if ways > 1 else "no bank conflict"
        yield Row(f"{site.what}, {counted(site.count, 'time')}; by the model of a warp, {cost}")

"""What follows from a state with no device: its program, its kernel, and one work-item's part."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from clfuse.analysis.trace.footprint import Footprint, predict_footprint
from clfuse.analysis.trace.items import extents
from clfuse.core.errors import ClfuseError
from clfuse.core.tiling import Axis, Tiling
from clfuse.explorer.state.choices import Anchor, Given, State, kernel_options_of
from clfuse.explorer.state.launching import origin_of, relaunched
from clfuse.explorer.state.path import ItemPath, path_of
from clfuse.explorer.state.recipe import Recipe
from clfuse.explorer.state.remembering import remembered
from clfuse.graph.capture import capture
from clfuse.graph.nodes import COMPUTED
from clfuse.lowering.launch import Launch
from clfuse.lowering.launched import with_includes
from clfuse.lowering.plan import Generated, Plan
from clfuse.lowering.replan import edit
from clfuse.making import fuse
from clfuse.program import Program, plan_of, with_plan

_MAX_CHIPS = 24
_NEAR_LAUNCHES = 2
# A footprint with more cells would hold up the sliders for seconds.
_MAX_FOOTPRINT = 2**21


class _Tag(NamedTuple):
    place: int  # among the graph's operators
    name: str


def _operators_by_line(launch: Launch) -> dict[int, _Tag]:
    """An operator's lines are tagged as in "relu#3". Other tags have no number."""
    if launch.is_text:
        return {}
    parts = {line: tag.partition("#") for line, tag in launch.listing.tags.items()}
    return {line: _Tag(int(place), name) for line, (name, _, place) in parts.items() if place}


@remembered
def _path(program: Program, kernel: int, row: int, col: int, batch: int) -> ItemPath:
    return path_of(plan_of(program).kernels[kernel], row, col, batch)


@remembered
def _footprint(program: Program, kernel: int, row: int, col: int, batch: int) -> Footprint:
    plan = plan_of(program)
    return predict_footprint(plan, plan.kernels[kernel], row, col, batch)


@dataclass(frozen=True, eq=False)
class Scene:
    state: State
    program: Program

    @property
    def plan(self) -> Plan:
        return plan_of(self.program)

    @cached_property
    def kernel(self) -> int:
        if self.state.kernel is not None:
            return self.state.kernel
        return self.plan.number_of(self.plan.main)

    @property
    def launch(self) -> Launch:
        return self.plan.kernels[self.kernel]

    def edited(self, text: str, **limit: float) -> Plan:
        """With `text` in place of the shown kernel, in every launch of it."""
        is_shared = len(self.plan.distinct[self.launch.name]) > 1
        kernel = -1 if is_shared and self.launch.name in text else self.kernel
        return plan_of(self.program.with_source(text, kernel, **limit))

    @property
    def tiling(self) -> Tiling:
        return self.launch.schedule.tiling

    @property
    def axes(self) -> tuple[Axis, Axis]:
        return self.tiling.rows, self.tiling.columns

    @cached_property
    def unedited(self) -> Scene:
        """The same selection in the program that the edits were made from."""
        if not self.state.edits:
            return self
        return Scene(replace(self.state, edits={}), with_plan(self.program, self.plan.unedited))

    @property
    def is_edited(self) -> bool:
        """Whether the shown kernel is."""
        return self.kernel in self.state.edits

    @property
    def items(self) -> tuple[int, int]:
        """The rows and columns that can be selected: tiles, and idle work-items."""
        _, rows, columns = extents(self.launch.global_size)
        tiles = self.tiling.grid if self.launch.is_tiled else (1, 1)
        return max(rows, tiles[0], 1), max(columns, tiles[1], 1)

    @property
    def batches(self) -> int:
        """Without tiles, those of the launch or of the result, whichever has more."""
        launched = 1 if self.launch.is_tiled else extents(self.launch.global_size)[0]
        return max(self.tiling.batches, launched, 1)

    @property
    def has_tile(self) -> bool:
        pairs = zip(self.state.work_item, self.tiling.grid, strict=True)
        return self.launch.is_tiled and all(n < size for n, size in pairs)

    @property
    def is_launched(self) -> bool:
        """Whether the selected work-item is."""
        item = (self.state.batch, *self.state.work_item)
        return all(n < size for n, size in zip(item, extents(self.launch.global_size), strict=True))

    @cached_property
    def path(self) -> ItemPath | None:
        """None if the selected work-item is not launched, or if the kernel is only text."""
        if self.launch.is_text or not self.is_launched:
            return None
        return _path(self.program, self.kernel, *self.state.work_item, self.state.batch)

    @cached_property
    def footprint(self) -> Footprint | None:
        if self.path is None or self.path.cells > _MAX_FOOTPRINT:
            return None
        return _footprint(self.program, self.kernel, *self.state.work_item, self.state.batch)

    @cached_property
    def kernel_choices(self) -> list[tuple[str, int]]:
        """Labels and numbers. Of a loop's many launches, the first, the last and those near by."""
        choices = []
        for name, launches in self.plan.distinct.items():
            numbers = [self.plan.number_of(launch) for launch in launches]
            near = bisect_left(numbers, self.kernel)
            for place, number in enumerate(numbers):
                if place in (0, len(numbers) - 1) or abs(place - near) <= _NEAR_LAUNCHES:
                    step = f" ({place + 1:,} of {len(numbers):,})" * (len(numbers) > 1)
                    choices.append((name + step, number))
        return sorted(choices, key=lambda choice: choice[1])

    @property
    def chips(self) -> list[str]:
        """The chain's steps, or the operators of the user's own function."""
        recipe = self.state.recipe
        return recipe.chips if recipe else [tag.name for tag in self._own_tags]

    @cached_property
    def _own_tags(self) -> list[_Tag]:
        """If the whole program has too many, the first of this kernel."""
        distinct = [launches[0] for launches in self.unedited.plan.distinct.values()]
        for launches in (distinct, [self.unedited.launch]):
            tags = {tag for k in launches for tag in _operators_by_line(k).values()}
            if len(tags) <= _MAX_CHIPS:
                break
        return sorted(tags)[:_MAX_CHIPS]

    @cached_property
    def _places(self) -> list[range]:
        """For each chip, the places of its operators in the graph."""
        recipe = self.state.recipe
        if recipe is None:
            return [range(tag.place, tag.place + 1) for tag in self._own_tags]
        ends = [_operator_count(recipe, steps) for steps in range(len(recipe.steps) + 1)]
        return list(map(range, [0, *ends], ends))

    def lines_of(self, chip: int, launch: Launch) -> list[int]:
        tags = _operators_by_line(launch).items()
        return [line for line, tag in tags if tag.place in self._places[chip]]

    def chip_at(self, line: int) -> int | None:
        chips = range(len(self.chips))
        return next((chip for chip in chips if line in self.lines_of(chip, self.launch)), None)


def _operator_count(recipe: Recipe, steps: int) -> int:
    start = replace(recipe, steps=recipe.steps[:steps])
    graph = capture(start.function(), start.arguments)
    return sum(isinstance(node, COMPUTED) for node in graph.nodes)


def program_of(state: State) -> Program:
    program = _unedited_program(state)
    if not state.edits:
        return program
    plan, texts = plan_of(program), state.edits
    if plan.is_launched:  # An edit is built with the defines that are set now.
        defines = origin_of(plan).text.defines
        texts = {n: with_includes(replace(text, defines=defines)) for n, text in texts.items()}
    return with_plan(program, edit(plan, texts))


def _unedited_program(state: State) -> Program:
    subject = state.subject
    if isinstance(subject, Given) and plan_of(subject.program).is_launched:
        program, plan = subject.program, plan_of(subject.program)
        if changes := {n: v for n, v in state.options.items() if v != plan.options[n]}:
            program = program.replace(**changes)
        if state.launch is None:
            return program
        return with_plan(program, relaunched(plan_of(program), state.launch))
    if not isinstance(subject, Recipe):
        return _rescheduled(subject.program, state)
    # The options for every kernel may be valid only together with the kernels' own.
    options = {"device": state.options.device} if state.kernel_options else state.options
    try:
        return _rescheduled(fuse(subject.function(), *subject.arguments.values(), **options), state)
    except ClfuseError as error:
        # The user wrote no code, so the line that the message points at is not theirs.
        raise type(error)(error.cause) from None


def _rescheduled(program: Program, state: State) -> Program:
    """The program with all the state's options, set in one step."""
    plan = plan_of(program)
    if (plan.options, kernel_options_of(plan)) == (state.options, state.kernel_options):
        return program
    origin, device = plan.origin, state.options.device
    if isinstance(origin, Generated):
        origin = replace(origin, kernel_options=state.kernel_options)
    wanted = with_plan(program, replace(plan, origin=origin, options=state.options))
    return wanted.replace() if device == plan.options.device else wanted.replace(device=device)


def next_scene(old: Scene, state: State) -> Scene:
    """The scene of a new state, with a selection that still exists."""
    before = old.state
    if state.edits == before.edits and not state.has_schedule_of(before):
        state = replace(state, edits={})  # Edited text fits only the launch that it was made from.
    program = old.program if state.has_program_of(before) else program_of(state)
    if len(plan_of(program).kernels) != len(old.plan.kernels) and state.kernel == before.kernel:
        state = replace(state, kernel=None)
    if state.kernel is not None and state.kernel >= len(plan_of(program).kernels):
        state = replace(state, kernel=None)
    new = Scene(state, program)
    item, anchor = state.work_item, state.anchor
    if item != before.work_item:
        anchor = None
    elif new.tiling != old.tiling and new.launch.is_tiled:
        # Going by the last selection would round down at each change, and so drift.
        anchor = anchor or (_anchor(item[0], old.axes[0]), _anchor(item[1], old.axes[1]))
        item = _item_at(anchor[0], new.axes[0]), _item_at(anchor[1], new.axes[1])
    row, col = (min(n, size - 1) for n, size in zip(item, new.items, strict=True))
    batch = min(state.batch, new.batches - 1)
    state = replace(state, work_item=(row, col), anchor=anchor, batch=batch, **_outdated(old, new))
    return Scene(state, program)


def _outdated(old: Scene, new: Scene) -> dict[str, Any]:
    """Defaults for what was chosen in the old scene, and means nothing in the new one."""
    found: dict[str, Any] = {}
    if new.launch.source != old.launch.source:
        found |= {"line": None, "step": 0}
    if new.kernel != old.kernel or new.tiling.shape != old.tiling.shape:
        found |= {"cell": None, "zoom": None}
    if new.state.view != old.state.view:
        found["mode"] = None
    found = {n: v for n, v in found.items() if getattr(new.state, n) == getattr(old.state, n)}
    if new.state.operator is not None and new.state.operator >= len(new.chips):
        found["operator"] = None
    return found


def _edge_item(axis: Axis) -> int:
    return 0 if axis.strategy == "partial_first" else max(axis.items - 1, 0)


def _anchor(item: int, axis: Axis) -> Anchor:
    """Stay on the ragged edge, or at the far end, or else on the same cells."""
    if item == _edge_item(axis):
        return "edge"
    return "end" if item >= axis.items - 1 else axis.stored(item).start


def _item_at(anchor: Anchor, axis: Axis) -> int:
    if anchor == "edge":
        return _edge_item(axis)
    last = max(axis.items - 1, 0)
    if anchor == "end":
        return last
    shift = axis.shift if axis.strategy == "partial_first" else 0
    return min((anchor + shift) // axis.tile, last)

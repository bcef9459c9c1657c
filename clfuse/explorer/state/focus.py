"""What is marked over any map: one work-item's cells, one line's, or one step's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from clfuse.analysis.trace.footprint import Footprint
from clfuse.analysis.trace.group import group_name
from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.violations import Violation, named
from clfuse.core.layout import Array
from clfuse.explorer.state.model import Model, trace_name
from clfuse.explorer.state.numbers import Numbers, numbers_of
from clfuse.explorer.state.scene import Scene
from clfuse.explorer.state.stepping import GroupPosition, ItemPosition, position
from clfuse.explorer.state.touching import CellSets, group_of, item_cells, item_of, line_cells

Cells = Mapping[str, Array]  # by tensor or local array, an index in each row


@dataclass(frozen=True)
class Focus:
    who: str  # whose accesses these are
    loads: Cells = field(default_factory=dict)
    stores: Cells = field(default_factory=dict)
    via_local: Cells = field(default_factory=dict)
    # Some of them that stand out, and their name in the legend.
    stressed: Cells = field(default_factory=dict)
    stress: str = ""
    # The cells to keep in view, if they are more than the above.
    reach: Cells = field(default_factory=dict)
    violations: Sequence[Violation] = ()
    footprint: Footprint | None = None  # if these are all of one work-item's
    numbers: Numbers = field(default_factory=dict)


def _joined(*sets: Cells) -> Cells:
    names = dict.fromkeys(name for each in sets for name in each)
    return {name: np.concatenate([each[name] for each in sets if name in each]) for name in names}


def item_focus(scene: Scene, trace: Trace | None = None) -> Focus:
    """From the trace if there is one, and otherwise from a dry run."""
    who = named(scene.state.work_item, scene.state.batch)
    found, local = scene.footprint, CellSets({}, {})
    if trace and scene.is_launched:
        found, local = item_cells(trace, item_of(scene))
    if found is None:
        return Focus(who)
    results = {each.tensor for each in scene.launch.arguments if each.kind == "out"}
    padding = found.padding.items()
    loads = _joined(found.loads, local.loads, {n: at for n, at in padding if n not in results})
    stores = _joined(found.stores, local.stores, {n: at for n, at in padding if n in results})
    return Focus(who, loads, stores, found.via_local, violations=found.violations, footprint=found)


def _line_focus(scene: Scene, trace: Trace, line: int) -> Focus:
    item = item_of(scene) if scene.is_launched else None
    everyone, own = line_cells(trace, line, group_of(scene), item)
    stress = f"by {named(scene.state.work_item, scene.state.batch)}"
    return Focus(
        f"line {line}", everyone.loads, everyone.stores, stressed=_joined(*own), stress=stress
    )


def _step_focus(scene: Scene, at: ItemPosition) -> Focus:
    step, last = at.step, at.steps[-1]
    return Focus(
        f"{named(scene.state.work_item, scene.state.batch)} so far",
        step.loads_so_far,
        step.stores_so_far,
        stressed=_joined(step.loads, step.stores),
        stress="in this step",
        reach=_joined(last.loads_so_far, last.stores_so_far),
        violations=step.violations,
    )


def _interval_focus(scene: Scene, at: GroupPosition) -> Focus:
    index = group_of(scene)
    member = np.ravel_multi_index(np.mod(item_of(scene), at.group.shape), at.group.shape)
    sides = at.interval.loads, at.interval.stores
    loads, stores = ({name: found.cells for name, found in side.items()} for side in sides)
    own = ({n: found.cells[found.work_items == member] for n, found in s.items()} for s in sides)
    return Focus(
        group_name(index),
        loads,
        stores,
        stressed=_joined(*own),
        stress=f"by {named(scene.state.work_item, 0)}",
        reach=at.reach,
        numbers={name: (held, "stored so far") for name, held in at.contents().items()},
    )


def known_trace(model: Model) -> Trace | None:
    """The shown kernel's trace, if anything has asked for it and it is there."""
    task = model.tasks.get(trace_name(model.scene.kernel))
    return task.result if task else None


def focus_of(model: Model, trace: Trace | None) -> Focus:
    """`trace` is given if the picture rests on one."""
    scene, state = model.scene, model.scene.state
    at, known = position(model), known_trace(model)
    if isinstance(at, ItemPosition):
        focus = _step_focus(scene, at)
    elif isinstance(at, GroupPosition):
        focus = _interval_focus(scene, at)
    elif state.mode:
        focus = Focus(named(state.work_item, state.batch))
    elif state.line and known and any(each.line == state.line for each in known.touches):
        focus = _line_focus(scene, known, state.line)
    else:
        focus = item_focus(scene, trace)
    if state.zoom or state.mode:
        return replace(focus, numbers={**numbers_of(model), **focus.numbers})
    return focus

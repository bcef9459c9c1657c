"""Stepping: through one work-item's statements, or from barrier to barrier of one work-group."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from clfuse.analysis.steps.result import Step, Steps
from clfuse.analysis.trace.group import BarrierInterval, GroupTrace
from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.touches import Touches
from clfuse.core.layout import Array, cells_at
from clfuse.explorer.state import measures
from clfuse.explorer.state.model import Model, Task
from clfuse.explorer.state.remembering import remembered
from clfuse.explorer.state.touching import group_of, is_in_group, item_of

_STEPS = "steps of "


class _Stores(NamedTuple):
    """A group's stores to one array, in the order in which they take effect."""

    intervals: Array
    cells: Array
    values: Array


@dataclass(frozen=True)
class ItemPosition:
    steps: Steps
    number: int

    @property
    def count(self) -> int:
        return len(self.steps)

    @property
    def step(self) -> Step:
        return self.steps[self.number]


@dataclass(frozen=True)
class GroupPosition:
    group: GroupTrace
    stores: dict[str, _Stores]
    reach: dict[str, Array]  # the cells that it touches in any interval
    number: int = 0

    @property
    def count(self) -> int:
        return len(self.group.intervals)

    @property
    def interval(self) -> BarrierInterval:
        return self.group.intervals[self.number]

    def contents(self) -> dict[str, Array]:
        """What the group has stored by the end of the interval. Other cells are masked."""
        found: dict[str, Array] = {}
        for name, (intervals, cells, values) in self.stores.items():
            shape, done = self.group.shapes[name], np.searchsorted(intervals, self.number, "right")
            flat = np.ma.masked_all(math.prod(shape), values.dtype)  # type: ignore[no-untyped-call]
            flat[cells[:done]] = values[:done]
            found[name] = flat.reshape(shape)
        return found


def _stores_to(trace: Trace, group: GroupTrace, name: str, own: list[Touches]) -> _Stores | None:
    """None unless the trace has each new value whole: it has none of an atomic's."""
    spec, index, parts = own[0].spec, (group.batch, *group.index), []
    for each in (t.only(is_in_group(trace, t.accesses.items, index)) for t in own):
        runs, lanes = each.accesses, each.inside()
        if runs.values is None or runs.site.size != lanes.width * spec.dtype.itemsize:
            return None
        values = lanes.values(runs.values).view(spec.dtype)
        parts.append((lanes.of(runs.order), lanes.positions, values))
    order, positions, values = (np.concatenate(column) for column in zip(*parts, strict=True))
    intervals = np.zeros(len(order), int)
    for interval in (each for each in group.intervals if name in each.stores):
        intervals[np.isin(order, interval.stores[name].order)] = interval.number
    by_time, shape = np.lexsort((order, intervals)), spec.shape
    weights = np.array([math.prod(shape[n + 1 :]) for n in range(len(shape))], np.int64)
    return _Stores(
        intervals[by_time], cells_at(spec, positions[by_time]) @ weights, values[by_time]
    )


@remembered
def _group(trace: Trace, index: tuple[int, ...]) -> GroupPosition:
    group, stores = trace.group(index[1], index[2], batch=index[0]), {}
    for name in group.shapes:
        own = [each for each in trace.touches if each.tensor == name and each.kind != "load"]
        if own and (found := _stores_to(trace, group, name, own)):
            stores[name] = found
    sides = [side for each in group.intervals for side in (each.loads, each.stores)]
    reach = {
        name: np.unique(
            np.concatenate([side[name].cells for side in sides if name in side]), axis=0
        )
        for name in group.shapes
    }
    return GroupPosition(group, stores, reach)


def stepped(model: Model) -> Task | None:
    """The work behind the chosen way of stepping, started if need be."""
    scene = model.scene
    if scene.state.mode is None or not scene.is_launched:
        return None
    if scene.state.mode == "group":
        return measures.traced(model)

    def steps(_: object) -> Steps:
        measures.check_size(scene)
        state = scene.state
        return scene.program.steps(
            *state.args, work_item=state.work_item, batch=state.batch, kernel=scene.kernel
        )

    name = f"{_STEPS}{item_of(scene)} in {scene.kernel}"
    if name not in model.tasks:
        # A held arrow key passes many work-items, and only the last is worth a run.
        model.tasks = {n: task for n, task in model.tasks.items() if not n.startswith(_STEPS)}
        model.start(name, steps)
    return model.tasks[name]


def position(model: Model) -> ItemPosition | GroupPosition | None:
    """None until there is something to step through."""
    task, step = stepped(model), model.scene.state.step
    if task is None or not task.result:
        return None
    if isinstance(task.result, Steps):
        return ItemPosition(task.result, min(step, len(task.result) - 1))
    start = _group(task.result, group_of(model.scene))
    return replace(start, number=min(step, start.count - 1))

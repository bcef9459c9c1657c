"""Run a kernel on the device so that one work-item notes each of its statements."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from clfuse.analysis.harness import Harness
from clfuse.analysis.steps.cells import Touched
from clfuse.analysis.steps.replay import Replay
from clfuse.analysis.steps.result import Run, Steps
from clfuse.analysis.trace.items import extents, number_of
from clfuse.analysis.trace.log import read_log
from clfuse.analysis.trace.recorder import Recorder, parsed, with_launch_names
from clfuse.analysis.trace.touches import Touches, touches_in
from clfuse.analysis.trace.violations import named
from clfuse.core.errors import LimitError
from clfuse.core.layout import Array
from clfuse.ir.record import Field
from clfuse.lowering.launch import Launch, Text
from clfuse.lowering.plan import Plan
from clfuse.lowering.replan import edit
from clfuse.runtime.job import Call, text_call
from clfuse.source.events import Reached
from clfuse.source.steps import NOTE, Stepped, stepped

MAX_STEPS = 100_000
_MAX_ROWS = 16 * MAX_STEPS  # A step also has a row for each write and each access.
_DIVERGES = "part of a group misses a barrier, so the work-items did not all wait"


def _as_text(plan: Plan, launch: Launch) -> tuple[Plan, Launch]:
    """IR is stepped as the text that the user reads, and so runs in the child process too."""
    limits = (each.code.time_limit for each in plan.kernels if isinstance(each.code, Text))
    place = plan.number_of(launch)
    edited = edit(plan, {place: Text(launch.source, max(limits, default=np.inf))})
    return edited, edited.kernels[place]


def _number_in_group(item: tuple[int, int, int], local_size: tuple[int, ...]) -> int:
    return number_of(np.mod(item, extents(local_size)).tolist(), local_size)


def _for_one_group(call: Call, item: tuple[int, int, int]) -> Call:
    """With the cursors that `source/steps.py` describes."""
    assert call.logging
    sizes = extents(call.local_size)
    group, groups = ((np.array(n) // sizes)[::-1] for n in (item, extents(call.global_size)))
    place = _number_in_group(item, call.local_size), *group.tolist(), *groups.tolist()
    logging = replace(call.logging, sizes=(*call.logging.sizes, *place))
    return replace(call, global_size=call.local_size, logging=logging)


def _with_steps(
    touches: list[Touches], ends: Array, statements: list[Reached], text: Stepped
) -> Iterator[tuple[Touches, Array]]:
    """An access belongs to the next step to end in its own function: in `y = f(x[i])`, not f's.

    `ends` has the number of accesses that were made before each step ended.
    """
    functions = np.array([statement.function for statement in statements])
    for found in touches:
        owners = [name for name, lines in text.lines.items() if found.line in lines]
        own = np.flatnonzero(np.isin(functions, owners))
        own = own if len(own) else np.arange(len(ends))
        places = np.searchsorted(ends[own], found.accesses.order, "right")
        yield found, own[np.minimum(places, len(own) - 1)]


def steps(
    harness: Harness,
    plan: Plan,
    launch: Launch,
    arguments: Mapping[str, Any],
    item: tuple[int, int, int],
) -> Steps:
    """`item` is (batch, row, column)."""
    who = f"{named(item[1:], item[0])} in {launch.name}"
    is_users_text = launch.is_text
    plan, launch = (plan, launch) if is_users_text else _as_text(plan, launch)
    recorder = Recorder(harness, plan, arguments)
    recorder.add_earlier(launch)
    barriers = recorder.barriers_to_keep(launch) if is_users_text else None
    unit, kernel = parsed(plan, launch)
    text = stepped(unit, kernel.name, barriers)
    recorded = with_launch_names(text.recorded, kernel, launch)
    call = _for_one_group(text_call(plan, launch, recorded, _MAX_ROWS, barriers), item)
    log = recorder.log_of(call)

    rows = log.rows[log.rows[:, Field.ITEM] == _number_in_group(item, launch.local_size)]
    rows[:, Field.ITEM] = number_of(item, launch.global_size)
    is_note = rows[:, Field.SITE] == NOTE
    is_step = np.array([isinstance(event, Reached) for event in text.events], bool)
    ends = np.cumsum(~is_note)[is_note][is_step[rows[is_note, Field.PATH]]]
    if not log.is_whole or len(ends) > MAX_STEPS:
        raise LimitError(
            f"There is too much to note for {who}: the limit is {MAX_STEPS:,} steps, with "
            f"{_MAX_ROWS:,} writes and accesses. Use sizes at which its loops are shorter."
        )
    record = read_log(plan, launch, recorded, replace(log, rows=rows[~is_note]))
    names = (memory.name for memory in text.recorded.memories)
    replay = Replay(
        text.events, rows[is_note], log.values, dict(zip(names, record.specs.items(), strict=True))
    )
    touches = touches_in(plan, launch, record) if len(ends) else []
    cells = Touched(_with_steps(touches, ends, replay.statements, text))
    doubts = [*recorder.doubts, *[_DIVERGES] * (barriers is not None)]
    title = "; but ".join([f"{who}, measured on the device", *doubts])
    return Steps(Run(title, launch.source.split("\n"), replay, cells), range(len(ends)))

"""Run a job on poisoned buffers between guard zones, to see what it really wrote."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from clfuse.core.blocks import blocks
from clfuse.core.errors import LimitError
from clfuse.core.formatting import in_bytes
from clfuse.core.layout import Array, Spec, bytes_of, layout_of, span_of, view_of
from clfuse.ir.record import Cursor
from clfuse.runtime.job import GUARD_BYTES, MAX_STRAYS, Call, Job, flat_array
from clfuse.runtime.parts import PartWatch
from clfuse.runtime.session import Session

# Every byte of a buffer starts as one of these. The first is NaN in every float type.
POISONS = (0xFF, 0x5A)

# The rows and bytes that a log has at first. One that needs more is counted, and run again.
_FIRST_ROWS, _FIRST_BYTES = MAX_STRAYS, 2**19
_MAX_BYTES = 2**31 - 2**10
_LONG = 64  # launches. With fewer, only the driver can say whether they fit.

Room = tuple[int, int]


@dataclass(frozen=True)
class Log:
    """As `ir.record` describes it. Past the limit it is empty, unless it is one of strays."""

    rows: Array
    values: Array
    needed: Room
    before: dict[str, Array]  # each of the call's buffers, as it was before the call

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == self.needed[0]


@dataclass(frozen=True)
class Outcome:
    results: dict[str, Array]
    # Which cells of each result still hold the poison.
    untouched: dict[str, Array]
    # For each tensor or part, the buffer positions that changed but should not have.
    damage: dict[str, Array]
    # For each call that keeps a log, by its place in the job. Only the first run has them.
    logs: dict[int, Log]


class _Guarded:
    """One tensor's buffer, between its guard zones. Positions are in elements, from its start."""

    def __init__(self, session: Session, spec: Spec, value: Any, byte: int, guard: int) -> None:
        self.session, self.spec, self.span = session, spec, span_of(spec)
        size = spec.dtype.itemsize
        self.bits, self.guard = np.dtype(f"u{size}"), guard // size
        self.poison = np.full(size, byte, np.uint8).view(self.bits)[0]
        self.whole = self.buffer = session.filled(max(self.span, 1) * size + 2 * guard, byte)
        self.given = None if value is None else flat_array(value, spec, byte).view(self.bits)
        if self.given is not None:
            self.write(0, self.given)
        if guard:
            self.buffer = self.whole.get_sub_region(guard, max(self.span, 1) * size)

    def write(self, start: int, bits: Array) -> None:
        if bits.size:
            offset = (self.guard + start) * self.bits.itemsize
            cl.enqueue_copy(self.session.queue, self.whole, bits, dst_offset=offset)

    def read(self, part: range) -> Array:
        found = np.empty(len(part), self.bits)
        if len(part):
            start = (self.guard + part.start) * self.bits.itemsize
            cl.enqueue_copy(self.session.queue, found, self.whole, src_offset=start)
        return found

    def damage(self, is_written: bool) -> Array:
        """The positions that changed but should not have."""
        zones = range(-self.guard, 0), range(self.span, max(self.span, 1) + self.guard)
        found = [np.flatnonzero(self.read(zone) != self.poison) + zone.start for zone in zones]
        if not is_written:
            for (part,) in blocks([self.span]):
                before = self.poison if self.given is None else self.given[part.start : part.stop]
                found.append(np.flatnonzero(self.read(part) != before) + part.start)
        elif not layout_of(self.spec).is_dense:
            changed = self.read(range(self.span)) != self.poison
            view_of(changed, self.spec)[...] = False
            found.append(np.flatnonzero(changed))
        return np.sort(np.concatenate(found))

    def result(self) -> tuple[Array, Array]:
        """The tensor, and which of its cells still hold the poison."""
        spec, bits = self.spec, view_of(self.read(range(self.span)), self.spec)
        untouched = np.asarray(bits == self.poison)
        if not untouched.any():
            untouched = np.broadcast_to(False, spec.shape)
        return self.values(bits), untouched

    def values(self, bits: Array) -> Array:
        return np.asarray(bits != 0) if self.spec.dtype == bool else bits.view(self.spec.dtype)


def _launch_logging(
    session: Session, job: Job, call: Call, given: Mapping[str, Any], room: Room
) -> Log:
    assert call.logging
    logging, before = call.logging, {}
    for name in (a.buffer for a in call.arguments if room[0] and not logging.strays_only):
        if spec := job.tensors.get(name):
            before[name] = session.download(np.empty(span_of(spec), spec.dtype), given[name])
    sizes = (min(size, 2**32 - 1) for size in logging.sizes)
    cursors = np.array([0, 0, *room, logging.strays_only, *sizes], np.uint32)
    rows, values = np.empty((room[0], logging.row_length), np.int32), np.empty(room[1], np.uint8)
    # On a CPU the kernel writes straight into these arrays.
    row_buffer, value_buffer = (session.lend(x.reshape(-1), writable=True) for x in (rows, values))
    cursor_buffer = session.upload(cursors)
    extra = [row_buffer, *[value_buffer] * logging.value_arguments, cursor_buffer]
    try:
        session.launch(call, [*(given[argument.buffer] for argument in call.arguments), *extra])
    finally:
        session.finish()
    session.download(cursors, cursor_buffer)
    count, size = needed = int(cursors[Cursor.ROWS]), int(cursors[Cursor.BYTES])
    if logging.strays_only:
        size = 0
    elif count > room[0] or size > room[1]:
        count = size = 0
    rows, values = rows[:count], values[:size]
    return Log(
        session.download(rows, row_buffer), session.download(values, value_buffer), needed, before
    )


def _launch_all(
    session: Session,
    job: Job,
    given: Mapping[str, Any],
    rooms: Mapping[int, Room],
    watch: PartWatch,
) -> dict[int, Log]:
    logs = {}
    with session.builds.starting(session.queue, job.calls) as launched:
        for place, call in enumerate(job.calls):
            watch.before(place)
            if call.logging:
                logs[place] = _launch_logging(session, job, call, given, rooms.get(place, (0, 0)))
            else:
                session.launch(call, [given[argument.buffer] for argument in call.arguments])
            watch.after(place)
            launched(call)
    session.finish()
    return {place: logs[place] for place in rooms}


def _run(
    session: Session,
    job: Job,
    inputs: Mapping[str, Any],
    poison: int,
    guard: int,
    rooms: Mapping[int, Room],
) -> Outcome:
    # A cell that is given a stray load's value must not pass for unwritten in both runs.
    tensors = {
        name: _Guarded(session, spec, inputs.get(name), poison | (name in inputs), guard)
        for name, spec in job.tensors.items()
    }
    given = {**inputs, **job.numbers, **{name: tensor.buffer for name, tensor in tensors.items()}}
    parts = {name: job.parts[name] for name in job.results if name in job.parts}
    watch = PartWatch(parts, tensors)
    logs = _launch_all(session, job, given, rooms, watch)
    written = {a.buffer for call in job.calls for a in call.arguments if a.kind == "out"}
    damage = {n: found for n, t in tensors.items() if len(found := t.damage(n in written))}
    stored = {name: tensors[parts[name].tensor].values(x) for name, x in watch.bits.items()}
    outcome = Outcome(stored, watch.untouched, watch.damage() | damage, logs)
    # Each buffer is freed as soon as it has been read.
    del watch
    tensors = {name: tensors[name] for name in job.results if name not in parts}
    for name in list(tensors):
        outcome.results[name], outcome.untouched[name] = tensors.pop(name).result()
    return outcome


def _run_with_room(
    session: Session, job: Job, inputs: Mapping[str, Any], poison: int, guard: int
) -> Outcome:
    """Run until each log is whole, or known to be past its limit."""
    loggings = {place: call.logging for place, call in enumerate(job.calls) if call.logging}
    rooms = {
        place: (min(logging.max_rows, _FIRST_ROWS), _FIRST_BYTES * (not logging.strays_only))
        for place, logging in loggings.items()
    }
    largest = min(session.device.max_mem_alloc_size, _MAX_BYTES)
    while True:
        outcome, wider = _run(session, job, inputs, poison, guard, rooms), {}
        for place, log in outcome.logs.items():
            logging = loggings[place]
            # With a margin, as a kernel that races or retries may do more the next time.
            rows, size = (n + n // 16 for n in log.needed)
            if not logging.counts_all:
                rows, size = min(8 * rows, logging.max_rows + rows // 16), 8 * size
            fits = max(4 * rows * logging.row_length, size) <= largest
            if fits and log.needed[0] <= logging.max_rows and not log.is_whole:
                wider[place] = rows, size
        if not wider:
            return outcome
        rooms |= wider


def build(session: Session, job: Job) -> None:
    for call in job.calls:
        session.builds.kernel(call)


def build_alike(session: Session, calls: Sequence[Call]) -> None:
    session.builds.alike(calls)


def same_bits(a: Array, b: Array) -> bool:
    return a is b or np.array_equal(a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}"))


def add_outcome(outcomes: list[Outcome], new: Outcome) -> None:
    """Runs share the array of a result on which they agree."""
    for first in outcomes[:1]:
        new.results.update({n: x for n, x in first.results.items() if same_bits(x, new.results[n])})
    outcomes.append(new)


def _check_room(session: Session, job: Job, guard: int) -> None:
    """No two tensors share a buffer here, and parts are kept, so a long loop may not fit."""
    parts = (job.parts[name] for name in job.results if name in job.parts)
    size = sum(bytes_of(spec) + 2 * guard for spec in job.tensors.values())
    size += sum(math.prod(x.layout.shape) * job.tensors[x.tensor].dtype.itemsize for x in parts)
    if len(job.calls) >= _LONG and size > (room := session.device.global_mem_size):
        raise LimitError(
            f"A check or a trace keeps the results of all {len(job.calls):,} launches, which take "
            f"{in_bytes(size)}, but the device has {in_bytes(room)}. Use fewer steps, or smaller "
            "arrays with the same leftovers."
        )


def run_guarded(
    session: Session,
    job: Job,
    inputs: Mapping[str, Any],
    poisons: Sequence[int] = POISONS,
    guard: int = GUARD_BYTES,
) -> list[Outcome]:
    """One run for each poison."""
    outcomes: list[Outcome] = []
    _check_room(session, job, guard)
    session.builds.together(job.calls)
    with session.working():
        for poison in poisons:
            run = session, job, inputs, poison, guard
            add_outcome(outcomes, _run(*run, {}) if outcomes else _run_with_room(*run))
    return outcomes

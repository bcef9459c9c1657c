"""Run a job on poisoned buffers between guard zones, to see what it really wrote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from clfuse.core.blocks import blocks
from clfuse.core.layout import Array, Spec, layout_of, span_of, view_of
from clfuse.runtime.job import GUARD_BYTES, Job, flat_array
from clfuse.runtime.session import Session

# Every byte of a buffer starts as one of these. The first is NaN in every float type.
POISONS = (0xFF, 0x5A)


@dataclass(frozen=True)
class Outcome:
    results: dict[str, Array]
    # Which cells of each result still hold the poison.
    untouched: dict[str, Array]
    # For each tensor, the buffer positions that changed but should not have.
    damage: dict[str, Array]
    # For each call that keeps a log, by its place in the job: its records.
    logs: dict[int, Array]


class _Guarded:
    """One tensor's buffer, between its guard zones. Positions are in elements, from its start."""

    def __init__(self, session: Session, spec: Spec, value: Any, byte: int, guard: int) -> None:
        self.session, self.spec, self.span = session, spec, span_of(spec)
        size = spec.dtype.itemsize
        self.bits, self.guard = np.dtype(f"u{size}"), guard // size
        self.poison = np.full(size, byte, np.uint8).view(self.bits)[0]
        self.whole = self.buffer = session.filled(max(self.span, 1) * size + 2 * guard, byte)
        self.given = None if value is None else flat_array(value, spec, byte).view(self.bits)
        if self.given is not None and self.span:
            cl.enqueue_copy(session.queue, self.whole, self.given, dst_offset=guard)
        if guard:
            self.buffer = self.whole.get_sub_region(guard, max(self.span, 1) * size)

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
        return np.asarray(bits != 0) if spec.dtype == bool else bits.view(spec.dtype), untouched


def _launch_all(session: Session, job: Job, given: Mapping[str, Any]) -> dict[int, Array]:
    logs = {}
    for place, call in enumerate(job.calls):
        arguments = [given[argument.buffer] for argument in call.arguments]
        if call.log_shape is None:
            session.launch(call, arguments)
            continue
        capacity, length = call.log_shape
        log, cursor = session.empty(4 * capacity * length), session.filled(4, 0)
        session.launch(call, [*arguments, log, cursor])
        count = min(int(session.download(np.empty(1, np.uint32), cursor)[0]), capacity)
        logs[place] = session.download(np.empty((count, length), np.int32), log)
    session.finish()
    return logs


def _run(session: Session, job: Job, inputs: Mapping[str, Any], poison: int, guard: int) -> Outcome:
    # A cell that is given a stray load's value must not pass for unwritten in both runs.
    tensors = {
        name: _Guarded(session, spec, inputs.get(name), poison | (name in inputs), guard)
        for name, spec in job.tensors.items()
    }
    logs = _launch_all(session, job, {**inputs, **{n: t.buffer for n, t in tensors.items()}})
    written = {a.buffer for call in job.calls for a in call.arguments if a.kind == "out"}
    damage = {n: found for n, t in tensors.items() if len(found := t.damage(n in written))}
    # Each buffer is freed as soon as it has been read.
    tensors, outcome = {name: tensors[name] for name in job.results}, Outcome({}, {}, damage, logs)
    for name in job.results:
        outcome.results[name], outcome.untouched[name] = tensors.pop(name).result()
    return outcome


def same_bits(a: Array, b: Array) -> bool:
    return a is b or np.array_equal(a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}"))


def run_guarded(
    session: Session,
    job: Job,
    inputs: Mapping[str, Any],
    poisons: Sequence[int] = POISONS,
    guard: int = GUARD_BYTES,
) -> list[Outcome]:
    """One run for each poison. Runs share the array of a result on which they agree."""
    outcomes: list[Outcome] = []
    with session.working():
        for poison in poisons:
            outcomes.append(_run(session, job, inputs, poison, guard))
            first, last = outcomes[0].results, outcomes[-1].results
            last |= {name: x for name, x in first.items() if same_bits(x, last[name])}
    return outcomes

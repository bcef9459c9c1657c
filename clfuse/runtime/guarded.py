"""Run a job on poisoned buffers between guard zones, to see what it really wrote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clfuse.core.layout import Array, span_of, view_of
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


def _as_bits(data: Array, itemsize: int) -> Array:
    return data.view(f"u{itemsize}")


def _run(session: Session, job: Job, inputs: Mapping[str, Any], poison: int, guard: int) -> Outcome:
    given = {name: value for name, value in inputs.items() if name not in job.tensors}
    images, whole = {}, {}
    for name, spec in job.tensors.items():
        size = span_of(spec) * spec.dtype.itemsize
        # A cell that is given a stray load's value must not pass for unwritten in both runs.
        byte = poison | (name in inputs)
        image = images[name] = np.full(max(size, spec.dtype.itemsize) + 2 * guard, byte, np.uint8)
        if name in inputs:
            image[guard : guard + size] = flat_array(inputs[name], spec, byte).view(np.uint8)
        whole[name] = session.upload(image)
        given[name] = (
            whole[name].get_sub_region(guard, len(image) - 2 * guard) if guard else whole[name]
        )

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

    written = {a.buffer for call in job.calls for a in call.arguments if a.kind == "out"}
    outcome = Outcome({}, {}, {}, logs)
    for name, spec in job.tensors.items():
        size, first = spec.dtype.itemsize, guard // spec.dtype.itemsize
        after = _as_bits(session.download(np.empty_like(images[name]), whole[name]), size)
        changed = after != _as_bits(images[name], size)
        if name in job.results:
            bits = view_of(after[first:], spec)
            outcome.results[name] = bits != 0 if spec.dtype == bool else bits.view(spec.dtype)
            outcome.untouched[name] = ~view_of(changed[first:], spec)
        if name in written:
            view_of(changed[first:], spec)[...] = False
        if changed.any():
            outcome.damage[name] = np.flatnonzero(changed) - first
    return outcome


def run_guarded(
    session: Session,
    job: Job,
    inputs: Mapping[str, Any],
    poisons: Sequence[int] = POISONS,
    guard: int = GUARD_BYTES,
) -> list[Outcome]:
    """One run for each poison."""
    with session.working():
        return [_run(session, job, inputs, poison, guard) for poison in poisons]

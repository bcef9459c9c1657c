"""A plan as plain data: what to allocate and launch. It can be sent to another process."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clfuse.core.layout import Array, Spec, is_dense, span_of, view_of
from clfuse.ir import nodes as ir
from clfuse.ir.instrument import instrument, site_of
from clfuse.ir.printer import listing
from clfuse.ir.record import Recorded
from clfuse.lowering.launch import Launch
from clfuse.lowering.limits import must_unroll_recording
from clfuse.lowering.parts import StoredPart, parts_of
from clfuse.lowering.plan import Plan
from clfuse.lowering.storage import Storage, storage_of

# A multiple of every device's alignment for sub-buffers.
GUARD_BYTES = 2**16
MAX_STRAYS = 2**16


@dataclass(frozen=True)
class Logging:
    """What a call needs to keep its log."""

    row_length: int
    max_rows: int
    strays_only: bool
    sizes: tuple[int, ...] = ()  # for text, the bytes of each memory
    value_arguments: int = 1  # how many times it takes VALUES
    counts_all: bool = True  # Text that skips barriers leaves its loops when the log is full.


@dataclass(frozen=True)
class Call:
    source: str
    name: str
    options: tuple[str, ...]
    arguments: tuple[ir.Argument, ...]
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    is_text: bool = False
    logging: Logging | None = None
    # Those that the source defines, if it may be built in one program with others.
    macros: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Job:
    tensors: Mapping[str, Spec]
    results: tuple[str, ...]
    calls: tuple[Call, ...]
    locals: Mapping[str, Spec]
    constants: tuple[str, ...]
    storage: Storage
    numbers: Mapping[str, np.generic]
    parts: Mapping[str, StoredPart]  # A guarded run gives back those that are among the results.


def plain_call(launch: Launch) -> Call:
    return Call(
        launch.built,
        launch.name,
        launch.build_options,
        launch.arguments,
        launch.global_size,
        launch.local_size,
        launch.is_text,
        macros=None if launch.is_text else launch.listing.macros,
    )


def memory_specs(plan: Plan, launch: Launch, recorded: Recorded) -> list[Spec]:
    specs, buffers = {**plan.tensors, **plan.locals}, {a.name: a.buffer for a in launch.arguments}
    return [
        specs[buffers[memory.name]]
        if memory.shape is None
        else Spec(memory.shape, memory.dtype or ir.UCHAR)
        for memory in recorded.memories
    ]


def logging_call(plan: Plan, launch: Launch, rows: int | None) -> tuple[Call, Recorded]:
    """Log up to `rows` accesses of IR; or with None, only stray ones, made within the guards."""
    function, reach = launch.function, None
    if rows is None:
        reach = {
            argument.name: range(-guard, span_of(plan.tensors[argument.buffer]) + guard)
            for argument in launch.arguments
            if argument.kind != "scalar" and (guard := GUARD_BYTES // argument.dtype.itemsize)
        }
    probe = instrument(function, reach)
    slow = launch.listing.slow_functions
    target = replace(plan.target.with_plain_accesses(), slow_functions=slow)
    source = listing(probe.function, target, unroll=must_unroll_recording(function, target)).text
    sites = tuple(site_of(each, launch.listing.line_of[each]) for each in probe.statements)
    recorded = Recorded(
        source, function.name, sites, probe.memories, probe.row_length, probe.statements
    )
    values = len(probe.function.arguments) - len(function.arguments) - 2
    logging = Logging(probe.row_length, rows or MAX_STRAYS, rows is None, value_arguments=values)
    return replace(plain_call(launch), source=source, logging=logging, macros=None), recorded


def text_call(
    plan: Plan, launch: Launch, recorded: Recorded, rows: int | None, barriers: int | None = None
) -> Call:
    """Log up to `rows` accesses of recorded text; or with None, only stray ones. None is made."""
    specs = memory_specs(plan, launch, recorded)
    sizes = tuple(span_of(spec) * spec.dtype.itemsize for spec in specs)
    logging = Logging(
        recorded.row_length, rows or MAX_STRAYS, rows is None, sizes, counts_all=barriers is None
    )
    changes: dict[str, Any] = {"source": recorded.source, "name": recorded.name, "options": ()}
    return replace(plain_call(launch), **changes, logging=logging, macros=None)


def plain_job(plan: Plan) -> Job:
    calls, constants = tuple(map(plain_call, plan.launches)), tuple(plan.constants)
    facts = storage_of(plan), plan.numbers, parts_of(plan)
    return Job(plan.tensors, plan.results, calls, plan.locals, constants, *facts)


def checked_job(plan: Plan) -> Job:
    """Its results also have the temporaries that the host must check."""
    checked = (check.tensor for check in plan.checks if check.tensor)
    return plain_job(replace(plan, results=(*plan.results, *checked)))


def flat_array(value: Array, spec: Spec, gap: int = 0) -> Array:
    """The tensor as its buffer holds it. Each byte of a gap is `gap`."""
    if is_dense(spec):
        flat = np.asarray(value).ravel()
        return flat if flat.flags.aligned else flat.copy()
    flat = np.full(span_of(spec) * spec.dtype.itemsize, gap, np.uint8).view(spec.dtype)
    view_of(flat, spec)[...] = value
    return flat


def scalar_values(plan: Plan, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The numbers to pass by value. A half travels as a float."""
    return {
        name: np.float32(value) if node.dtype == ir.HALF else value
        for name, node in plan.scalars.items()
        for value in [node.compute(arguments)]
    }


def job_inputs(plan: Plan, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Every array and number that a job needs from the host, and the spec of each local."""
    arrays = {name: value for name, value in arguments.items() if name in plan.tensors}
    return {
        **arrays,
        **plan.constants,
        **plan.starts,
        **plan.locals,
        **scalar_values(plan, arguments),
    }

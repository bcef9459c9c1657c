"""A plan as plain data: what to allocate and launch. It can be sent to another process."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clfuse.core.layout import Array, Spec, layout_of, span_of, view_of
from clfuse.ir import nodes as ir
from clfuse.ir.instrument import Instrumented, instrument
from clfuse.ir.printer import listing
from clfuse.lowering.launch import Launch
from clfuse.lowering.limits import must_unroll_recording
from clfuse.lowering.plan import Plan

# A multiple of every device's alignment for sub-buffers.
GUARD_BYTES = 2**16
MAX_STRAYS = 2**16


@dataclass(frozen=True)
class Call:
    source: str
    name: str
    options: tuple[str, ...]
    arguments: tuple[ir.Argument, ...]
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    is_text: bool = False
    # The (records, ints in each) of its log, if it keeps one.
    log_shape: tuple[int, int] | None = None


@dataclass(frozen=True)
class Job:
    tensors: Mapping[str, Spec]
    results: tuple[str, ...]
    calls: tuple[Call, ...]
    locals: Mapping[str, Spec] = field(default_factory=dict)


def plain_call(launch: Launch) -> Call:
    sizes = launch.global_size, launch.local_size
    return Call(
        launch.built, launch.name, launch.build_options, launch.arguments, *sizes, launch.is_text
    )


def logging_call(plan: Plan, launch: Launch, records: int | None) -> tuple[Call, Instrumented]:
    """Log all of `records` accesses; or with None, only the stray ones, made within the guards."""
    reach = None
    if records is None:
        reach = {
            argument.name: range(-guard, span_of(plan.tensors[argument.buffer]) + guard)
            for argument in launch.function.arguments
            if argument.kind != "scalar" and (guard := GUARD_BYTES // argument.dtype.itemsize)
        }
    capacity = MAX_STRAYS if records is None else records
    probe = instrument(launch.function, capacity, reach)
    target = replace(plan.target, casts_for_wide_access=False)
    unroll = must_unroll_recording(launch.function, target)
    source = listing(probe.function, target, unroll=unroll).text
    arguments, sizes = launch.function.arguments, (launch.global_size, launch.local_size)
    shape = (capacity, probe.record_length)
    return Call(source, probe.function.name, (), arguments, *sizes, log_shape=shape), probe


def plain_job(plan: Plan) -> Job:
    return Job(plan.tensors, plan.results, tuple(map(plain_call, plan.launches)), plan.locals)


def flat_array(value: Array, spec: Spec, gap: int = 0) -> Array:
    """The tensor as its buffer holds it. Each byte of a gap is `gap`."""
    if layout_of(spec).is_dense:
        return np.require(value, requirements=["C", "A"]).reshape(-1)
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

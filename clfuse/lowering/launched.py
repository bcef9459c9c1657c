"""The plan for an OpenCL kernel that comes with its own arguments and launch."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clfuse.core.buffers import Local, Out, as_cells, cells_spec, from_cells
from clfuse.core.errors import (
    ClfuseError,
    DTypeError,
    LimitError,
    OptionError,
    ShapeError,
    whole_number,
)
from clfuse.core.layout import MAX_ELEMENTS, Array, Spec
from clfuse.core.options import Options
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph.capture import capture
from clfuse.graph.nodes import Graph, HostValue
from clfuse.ir import nodes as ir
from clfuse.lowering.launch import Launch, Text
from clfuse.lowering.named_reference import NamedReference
from clfuse.lowering.parameters import fitted
from clfuse.lowering.plan import Launched, Plan
from clfuse.lowering.schedule import Schedule
from clfuse.source.unit import Parameter, Signature, parse

_DEFAULT_GROUP = 64


def _signature(origin: Launched, target: Target) -> tuple[str, Signature, str | None]:
    """The kernel's name and signature, and the text with its includes if it has any."""
    text = origin.text
    unit = parse(text.source, text.defines, text.include, target.has_float64)
    names = ", ".join(unit.kernels)
    if not unit.kernels:
        raise OptionError("The text has no __kernel function.")
    if origin.name is None and len(unit.kernels) > 1:
        raise OptionError(f"The text has several kernels, {names}. Choose one with name=.")
    name = next(iter(unit.kernels)) if origin.name is None else origin.name
    if not isinstance(name, str) or name not in unit.kernels:
        raise OptionError(f"name is {name!r}, but the text has no such kernel. It has {names}.")
    return name, unit.kernels[name], unit.self_contained if unit.files else None


def with_includes(text: Text) -> Text:
    """An edit of a launched kernel. If it cannot be parsed, its build will say why."""
    try:
        unit = parse(text.source, text.defines, text.include)
    except ClfuseError:
        return text
    return replace(text, inlined=unit.self_contained if unit.files else None)


def _sizes(name: str, value: Any) -> tuple[int, ...]:
    sizes = list(value) if np.iterable(value) and not isinstance(value, str) else [value]
    if not 1 <= len(sizes) <= 3:
        raise OptionError(f"{name} is {value!r}, but must have one to three sizes.")
    return tuple(whole_number(f"In {name}={value!r}, a size", size, 1) for size in sizes)


def _default_group(global_size: tuple[int, ...], target: Target) -> tuple[int, ...]:
    """Drivers choose as they please, and a picture should be the same on each."""
    room, sizes = min(_DEFAULT_GROUP, target.max_work_group), []
    for place, size in enumerate(global_size):
        most = math.isqrt(room) if place == 0 and math.prod(global_size[1:]) > 1 else room
        sizes.append(next(n for n in range(most, 0, -1) if size % n == 0))
        room //= sizes[-1]
    return tuple(sizes)


def _launch_sizes(
    origin: Launched, signature: Signature, target: Target
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    total, required = _sizes("global_size", origin.global_size), signature.required_local_size
    if math.prod(total) > MAX_ELEMENTS:
        raise LimitError(
            f"global_size={total} has {math.prod(total):,} work-items; the limit is "
            f"{MAX_ELEMENTS:,}."
        )
    if origin.local_size is None:
        group = tuple(required[: len(total)]) if required else _default_group(total, target)
    else:
        group = _sizes("local_size", origin.local_size)
    if len(group) != len(total):
        raise OptionError(f"local_size={group} and global_size={total} must be equally long.")
    if required and tuple(required) != (*group, 1, 1)[:3]:
        raise OptionError(
            f"local_size is {group}, but the kernel has reqd_work_group_size{tuple(required)}."
        )
    if any(map(operator.mod, total, group)):
        rounded = tuple(-(-n // size) * size for n, size in zip(total, group, strict=True))
        raise OptionError(
            f"local_size={group} does not divide global_size={total}. Round that up to {rounded}, "
            "and have the kernel test for the work-items past the end."
        )
    if math.prod(group) > target.max_work_group:
        raise OptionError(
            f"local_size={group} has {math.prod(group)} work-items, but {target.name} allows "
            f"{target.max_work_group}. Choose a smaller one."
        )
    return total, group


def _by_name(kernel: str, parameters: Sequence[Parameter], given: Sequence[Any]) -> dict[str, Any]:
    if len(given) != len(parameters):
        missing = ", ".join(p.name for p in parameters[len(given) :])
        raise DTypeError(
            f"The kernel {kernel} takes {len(parameters)} arguments "
            f"({', '.join(p.name for p in parameters)}), but got {len(given)}"
            + f": nothing for {missing}" * bool(missing)
            + ". Give a cf.Out for each result, and a cf.Local for each __local pointer."
        )
    return {p.name: fitted(p, value) for p, value in zip(parameters, given, strict=True)}


def _scalar(parameter: Parameter) -> HostValue:
    name, dtype = parameter.name, parameter.dtype
    if dtype is None or parameter.lanes > 1:
        whole = np.dtype((np.void, parameter.size))
        return HostValue(name, (), whole, (), lambda given: np.void(given[name].tobytes()))

    def compute(given: Mapping[str, Any]) -> Any:
        with np.errstate(over="ignore"):
            return dtype.type(given[name])

    return HostValue(name, (), dtype, (), compute)


def _graph(
    reference: NamedReference, parameters: Mapping[str, Any], results: Sequence[str]
) -> Graph | None:
    """A reference that clfuse could fuse gives exact bounds. Any other is only run."""
    placed = {name: given if isinstance(given, Spec) else 0 for name, given in parameters.items()}
    try:
        graph = capture(reference, placed)
    except Exception:  # If the fault is the function's own, it shows when that is run.
        return None
    return replace(graph, outputs=dict(zip(results, graph.outputs.values(), strict=True)))


def plan_launched(origin: Launched, options: Options, target: Target) -> Plan:
    name, signature, inlined = _signature(origin, target)
    given = _by_name(name, signature.parameters, origin.arguments)
    total, group = _launch_sizes(origin, signature, target)
    origin = replace(origin, name=name, arguments=tuple(given.values()))

    scalars = {p.name: _scalar(p) for p in signature.parameters if not p.is_pointer}
    specs = {n: cells_spec(x.shape, x.dtype) for n, x in given.items() if n not in scalars}
    kinds = {
        n: "scalar" if n in scalars else {Out: "out", Local: "local"}.get(type(x), "in")
        for n, x in given.items()
    }
    parameters = {n: specs.get(n, x) for n, x in given.items() if kinds[n] in ("in", "scalar")}
    results = tuple(n for n in given if kinds[n] == "out")
    local = {n: specs.pop(n) for n in given if kinds[n] == "local"}
    local_bytes = sum(math.prod(spec.shape) * spec.dtype.itemsize for spec in local.values())
    if local_bytes > target.local_bytes:
        raise LimitError(
            f"{' and '.join(local)} would take {local_bytes:,} bytes of local memory, but "
            f"{target.name} has {target.local_bytes:,}."
        )

    dtypes = {n: each.dtype for n, each in {**specs, **local, **scalars}.items()}  # type: ignore[attr-defined]
    arguments = tuple(ir.Argument(n, n, n, dtypes[n], kind) for n, kind in kinds.items())
    tiling = Tiling(specs[results[0]].shape if results else (), (1, 1))
    schedule = Schedule(tiling, ((*group, 1)[1], group[0]))
    code = replace(origin.text, inlined=inlined)
    launch = Launch(name, code, arguments, total, group, schedule, is_tiled=False)
    reference = (
        None if origin.reference is None else NamedReference(origin.reference, given, list(specs))
    )
    return Plan(
        origin,
        reference,
        None if reference is None else _graph(reference, parameters, results),
        parameters,
        results,
        len(results) != 1,
        options,
        target,
        specs,
        {},
        scalars,
        (launch,),
        local,
        {n: as_cells(given[n].start) for n in results if given[n].start is not None},
    )


def held_arguments(plan: Plan) -> dict[str, Any]:
    """By name, the arguments that a launched plan was made with."""
    origin = plan.unedited.origin
    assert isinstance(origin, Launched)
    return {a.name: x for a, x in zip(plan.main.arguments, origin.arguments, strict=True)}


def with_arguments(plan: Plan, args: Sequence[Any], named: Mapping[str, Any]) -> tuple[Any, ...]:
    """All the kernel's arguments, given new ones for those that are no `Out` and no `Local`."""
    held, names = held_arguments(plan), list(plan.parameters)
    if len(args) > len(names) or named.keys() != set(names[len(args) :]):
        raise DTypeError(
            f"The program takes ({', '.join(names)}), but got {len(args)} by position and "
            f"{', '.join(named) or 'none'} by name. Each cf.Out and cf.Local is left out of a call."
        )
    given = {**dict(zip(names, args, strict=False)), **named}
    for name, value in given.items():
        if isinstance(value, Out | Local | Spec):
            raise DTypeError(f"{name} is cf.{value!r}, which has no values to run on.")
        if name in plan.tensors and np.ndim(value) and np.shape(value) != held[name].shape:
            raise ShapeError(
                f"{name} has shape {np.shape(value)}, but the launch was made for "
                f"{held[name].shape}. Call cf.opencl again with this array."
            )
    return tuple((held | given).values())


def given_cells(plan: Plan) -> dict[str, Any]:
    """The arguments of a call that have values, as kernels are given them."""
    held = held_arguments(plan)
    return {
        name: as_cells(held[name]) if name in plan.tensors else held[name]
        for name in plan.parameters
        if not isinstance(held[name], Spec)
    }


def returned(plan: Plan, results: Mapping[str, Array]) -> dict[str, Array]:
    """The results in the dtypes of their `Out`s, which may be structs."""
    held = held_arguments(plan)
    return {name: from_cells(cells, held[name].dtype) for name, cells in results.items()}

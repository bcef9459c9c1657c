"""The plan for a kernel that the user writes with a `KernelWriter`."""

import inspect
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from clfuse.core.errors import LimitError, OptionError, UnsupportedError, WriterError
from clfuse.core.layout import DType, Spec, layout_of
from clfuse.core.options import Options
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph.capture import Argument, capture, function_name, result_names
from clfuse.graph.nodes import COMPUTED, Elementwise, Graph, HostValue, Scalars
from clfuse.graph.samples import sample_arguments
from clfuse.graph.scalars import typed
from clfuse.ir import nodes as ir
from clfuse.ir import warps
from clfuse.lowering.grids import grid_sizes, starts_of
from clfuse.lowering.launch import Launch
from clfuse.lowering.plan import HandWritten, Plan, natural_results, result_specs
from clfuse.lowering.schedule import Schedule, check_work_group
from clfuse.lowering.sizes import Extent, graph_extents, guessed_extents
from clfuse.lowering.workspace import Workspace, with_names
from clfuse.writer import internal
from clfuse.writer.fragments import check_fragment_places
from clfuse.writer.sampler import Tensor

OPTIONS = ("tile", "boundary", "work_group", "accumulate", "collapse", "out", "device")


def _results(
    reference: Callable[..., Any], parameters: Mapping[str, Argument]
) -> tuple[Graph | None, dict[str, Spec], bool]:
    """A reference that clfuse could fuse gives a graph, and so exact bounds. Any other is run."""
    try:
        graph = capture(reference, parameters)
    except UnsupportedError:
        arguments = sample_arguments(parameters)
        # Integer arrays may be indices, and zero is in range for any.
        zeroed = [x * 0 if np.ndim(x) and x.dtype.kind in "iu" else x for x in arguments.values()]
        with np.errstate(all="ignore"):
            results, returns_tuple = result_names(reference(*zeroed))
        arrays = {name: np.asarray(result) for name, result in results.items()}
        return None, {name: Spec(x.shape, x.dtype) for name, x in arrays.items()}, returns_tuple
    return graph, natural_results(graph), graph.returns_tuple


def handwritten_extents(
    graph: Graph | None, tensors: Mapping[str, Spec], tiling: Tiling
) -> dict[str, Extent]:
    if graph is None:
        guessed = guessed_extents(tensors, tiling)
        if len({name for extent in guessed.values() for name, _ in extent.axes}) > 1:
            return guessed
        # The result shares no size with another tensor, as in a histogram.
        return guessed_extents(tensors, Tiling(next(iter(tensors.values())).shape, tiling.tile))
    found = (n for n in graph.nodes if isinstance(n, COMPUTED) and not isinstance(n, Elementwise))
    return graph_extents(graph, next(iter(graph.outputs.values())), next(found, None), tiling)


def _scalar(name: str, example: Any, has_double: bool) -> HostValue:
    dtype: DType = ir.DOUBLE if has_double else ir.FLOAT
    if isinstance(example, int):
        dtype = ir.BOOL if isinstance(example, bool) else ir.INT

    def compute(given: Scalars) -> Any:
        return typed(operator.getitem(given, name), dtype, name)

    return HostValue(name, (), dtype, (), compute)


def _work_group(grid: tuple[int, ...], target: Target) -> tuple[int, int]:
    """One that divides the grid, so that the kernel need not expect idle work-items."""
    side = 1 if target.kind != "gpu" else math.isqrt(min(target.max_work_group, 256))
    columns, rows = (next(n for n in range(side, 0, -1) if items % n == 0) for items in grid[:2])
    return rows, columns


def _in_opencl_order(batches: int, rows: int, columns: int) -> tuple[int, ...]:
    return (columns, rows, batches)[: 2 if batches == 1 else 3]


def _grid(tiling: Tiling) -> tuple[int, ...]:
    return _in_opencl_order(tiling.batches, *tiling.grid)


def _written(
    origin: HandWritten,
    grid: tuple[int, ...],
    graph: Graph | None,
    parameters: Mapping[str, Argument],
    results: Mapping[str, Spec],
    schedule: Schedule,
    workspace: Workspace,
) -> Launch:
    build, tiling, work_group = origin.build, schedule.tiling, schedule.work_group
    target, tensors = workspace.target, workspace.tensors
    w = internal.new_writer(tiling.tile, work_group, target)
    steps = dict(zip("MN", w.tile_shape, strict=True))
    extents = handwritten_extents(graph, tensors, tiling)
    sizes = {
        place: internal.size(w, letter, extent.size, steps.get(letter, 1))
        for letter, extent in extents.items()
        for place in extent.axes
        if place[0] in tensors and tensors[place[0]].shape[place[1]] == extent.size
    }
    arguments: list[Any] = []
    for name, given in {**parameters, **results}.items():
        if isinstance(given, Spec):
            spelt = internal.argument(
                w, name, name, given.dtype, "out" if name in results else "in"
            )
            named = [sizes.get((name, axis)) for axis in range(len(given.shape))]
            view = ir.BufferView(spelt, given.dtype, with_names(layout_of(given), named)[0])
            arguments.append(Tensor(name, view, name in results))
        else:
            arguments.append(internal.scalar_argument(w, name, workspace.scalars[name].dtype))
    try:
        inspect.signature(build).bind(w, *arguments)
    except TypeError as error:
        wanted = ", ".join(["writer", *parameters, *results])
        raise WriterError(f"cf.kernel calls build({wanted}), and cannot: {error}.") from None
    if build(w, *arguments) is not None:
        raise WriterError(f"{function_name(build)} returned a value. Write results with w.store().")

    rows, columns = tiling.tile
    summary = f"There is one work-item for each {rows} x {columns} tile of a {tiling.shape} result."
    if origin.grid:
        summary = f"There is a grid of {grid[1]} x {grid[0]} work-items"
        summary += f" for each of {grid[2]} batches." if grid[2:] else "."
    for name, start in starts_of(origin.start, results).items():
        summary += f"\nFirst fill {name} with {start.flat[0]}." if start.size else ""
    function = internal.finish(w, function_name(build).strip("<>"), summary, len(grid))
    check_fragment_places(function)
    local_bytes = sum(math.prod(v.layout.shape) * v.dtype.itemsize for v in function.local_arrays)
    local_bytes += warps.exchange_bytes(function) * (not target.has_mma)
    if local_bytes > target.local_bytes:
        raise LimitError(
            f"The kernel takes {local_bytes:,} bytes of local memory, but {target.name} has "
            f"{target.local_bytes:,}. Use smaller local tensors."
        )
    # Python may have branched on the sizes, so the text is right for these alone.
    schedule = Schedule(tiling, work_group, k0=min(internal.longest_step(w), 16))
    launch = workspace.launch(function, schedule, grid, resizing=None)
    return replace(launch, is_tiled=origin.grid is None)


def plan_by_hand(
    origin: HandWritten,
    reference: Callable[..., Any],
    parameters: Mapping[str, Argument],
    options: Options,
    target: Target,
) -> Plan:
    """One kernel, with a work-item for each tile of the first result unless it has a grid."""
    for name in options.keys() - {*OPTIONS}:
        if options[name] is not None:
            raise OptionError(
                f"{name} is an option of the generator, and this kernel is written by hand. Its "
                f"options are {', '.join(OPTIONS)}."
            )
    graph, natural, returns_tuple = _results(reference, parameters)
    results = result_specs(natural, options)
    tensors = {name: p for name, p in parameters.items() if isinstance(p, Spec)} | results
    shape, boundary = next(iter(results.values())).shape, options.boundary or "partial_last"
    tiling = Tiling(shape, options.tile or (1, 1), boundary, collapse=options.collapse or 1)
    grid = _in_opencl_order(*grid_sizes(origin.grid, parameters)) if origin.grid else _grid(tiling)
    starts = starts_of(origin.start, results)
    work_group = options.work_group or _work_group(grid, target)
    check_work_group(work_group, target)

    has_double = any(spec.dtype == ir.DOUBLE for spec in tensors.values())
    scalars = {
        name: _scalar(name, given, has_double)
        for name, given in parameters.items()
        if not isinstance(given, Spec)
    }
    workspace, schedule = Workspace(target, tensors, scalars=scalars), Schedule(tiling, work_group)
    launch = _written(origin, grid, graph, parameters, results, schedule, workspace)
    return Plan(
        origin,
        reference,
        graph,
        parameters,
        tuple(results),
        returns_tuple,
        options,
        target,
        tensors,
        {},
        scalars,
        (launch,),
        starts=starts,
    )

"""`cf.fuse` and `cf.kernel`: from a Python function to a program."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from clfuse import binding
from clfuse.core.options import Options
from clfuse.graph.capture import Argument, capture, parameter_names
from clfuse.graph.nodes import Graph
from clfuse.lowering.generated import plan_generated
from clfuse.lowering.grids import grid_function
from clfuse.lowering.handwritten import plan_by_hand
from clfuse.lowering.plan import Generated, HandWritten
from clfuse.program import Program
from clfuse.runtime import arguments as held
from clfuse.runtime import devices


def _prepare(
    names: Sequence[str], args: Sequence[Any], given: Mapping[str, Any]
) -> tuple[dict[str, Argument], Options, devices.Device | None]:
    options, arguments = Options().updated(given), dict(zip(names, args, strict=True))
    parameters = {name: held.describe_argument(value, name) for name, value in arguments.items()}
    own = [held.device_of(array) for array in held.device_arrays(arguments).values()]
    return (
        parameters,
        options,
        own[0] if own and options.device is None else devices.choose(options.device),
    )


def fuse(fn: Callable[..., Any], /, *args: Any, **options: Any) -> Program:
    """Call `fn` once on symbolic tensors, and fuse what it does into tiled OpenCL kernels.

    An argument is an array, a Python scalar or a `Spec`. The options are tile, boundary,
    work_group, k0, gemm, v0, h0, accumulate, collapse, out, fusion, mistake and device.
    """
    parameters, checked, device = _prepare(parameter_names(fn, len(args)), args, options)
    origin = Generated(capture(fn, parameters))
    plan = plan_generated(origin, fn, checked, devices.target_of(device))
    binding.check_types(plan, dict(zip(parameters, args, strict=True)), captured_too=True)
    return Program(plan, device)


def kernel(
    build: Callable[..., Any],
    /,
    *args: Any,
    reference: Callable[..., Any],
    grid: int | Sequence[int] | Callable[..., Any] | None = None,
    start: float | Sequence[float | None] | None = None,
    **options: Any,
) -> Program:
    """A program from `build(writer, *arguments, *results)`, which writes one kernel by hand.

    `reference` is the NumPy function that it must equal, and gives the results' shapes. There is
    one work-item for each `tile` of the first result, unless `grid` gives their (rows, columns),
    or is a function of the arguments that does. Results hold `start` at first. The options are
    tile, boundary (for the predicted pictures only), accumulate (for the check only), work_group,
    collapse, out and device.
    """
    parameters, checked, device = _prepare(parameter_names(reference, len(args)), args, options)
    origin, target = (
        HandWritten(build, grid_function(grid, parameters), start),
        devices.target_of(device),
    )
    return Program(plan_by_hand(origin, reference, parameters, checked, target), device)


def generated(graph: Graph, fn: Callable[..., Any], options: Options) -> Program:
    """For a function that has been recorded already."""
    device = devices.choose(options.device)
    return Program(plan_generated(Generated(graph), fn, options, devices.target_of(device)), device)

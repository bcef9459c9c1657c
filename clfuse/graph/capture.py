"""Call a user's function on symbolic tensors, and keep the graph."""

import inspect
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import clfuse.graph.numpy_api  # noqa: F401 - registers NumPy's functions
from clfuse.core.errors import DTypeError, UnsupportedError
from clfuse.core.layout import Array, Spec
from clfuse.graph.dead_writes import without_dead_writes
from clfuse.graph.nodes import Graph, Input, ScalarSpec, ancestry
from clfuse.graph.recording import Recording, free_name
from clfuse.graph.scalars import Scalar
from clfuse.graph.stand_in import Symbolic, recording_of
from clfuse.graph.symbolic import SymbolicArray, node_of
from clfuse.graph.watch import watching

Argument = Spec | bool | int | float


def parameter_names(fn: Callable[..., Any], count: int) -> list[str]:
    """Names for `count` arguments of `fn`; none is a result's name."""
    if not callable(fn):
        raise DTypeError(f"Expected a function, such as lambda a, b: a @ b, but got {fn!r}.")
    try:
        signature = inspect.signature(fn)
    except ValueError:  # NumPy's ufuncs have none.
        return [f"x{place}" for place in range(count)]
    try:
        bound = signature.bind(*range(count)).arguments
    except TypeError as error:
        raise DTypeError(
            f"{function_name(fn)}{signature} cannot take {count} by position: {error}. Pass one "
            "array, scalar or cf.Spec for each parameter."
        ) from None
    wanted = [
        spelt
        for name, value in bound.items()
        for spelt in (
            [f"{name}{n}" for n in range(len(value))] if isinstance(value, tuple) else [name]
        )
    ]
    taken: set[str] = set()
    return [free_name(name, taken) for name in wanted]


def function_name(fn: Callable[..., Any]) -> str:
    return str(getattr(fn, "__name__", "function"))


def result_names(result: Any) -> tuple[dict[str, Any], bool]:
    """The results by name, and whether they came as a tuple."""
    if not isinstance(result, tuple | list):
        return {"out": result}, False
    return {f"out{place}": value for place, value in enumerate(result)}, True


def _call(fn: Callable[..., Any], stand_ins: Iterable[Symbolic], recording: Recording) -> Any:
    """Once a stand-in has been refused, nothing that follows is what NumPy would have done."""
    try:
        with recording.as_current(), watching(recording):
            result = fn(*stand_ins)
    except Exception as error:  # The user's function may raise anything.
        if recording.refusal in (None, error):
            raise
    if recording.refusal:
        raise recording.refusal
    return result


def capture(
    fn: Callable[..., Any],
    arguments: Mapping[str, Argument],
    stand_ins_for_captured: Iterable[Array] = (),
) -> Graph:
    recording = Recording(fn, set(arguments), stand_ins_for_captured)
    parameters = {
        name: Input(name, given.shape, given.dtype, (), given) if isinstance(given, Spec) else given
        for name, given in arguments.items()
    }
    stand_ins = [
        SymbolicArray(recording, given, isinstance(given.spec, ScalarSpec), is_argument=True)
        if isinstance(given, Input)
        else Scalar(recording, name, given, operator.itemgetter(name))
        for name, given in parameters.items()
    ]
    try:
        results, returns_tuple = result_names(_call(fn, stand_ins, recording))
        for result in results.values() or [()]:
            if result is None or isinstance(result, tuple | list | dict | str):
                raise UnsupportedError(
                    f"{function_name(fn)} returned {result!r}, but must return a tensor or a flat "
                    "tuple of tensors."
                )
            if isinstance(result, Symbolic):
                recording_of([result, *stand_ins])
        outputs = {name: node_of(recording, result) for name, result in results.items()}
    finally:
        recording.is_open = False
    live = without_dead_writes([*outputs.values(), *(check.node for check in recording.checks)])
    outputs = {name: live[node] for name, node in outputs.items()}
    checks = tuple(check._replace(node=live[check.node]) for check in recording.checks)
    captured = tuple(recording.captured)
    nodes = tuple(ancestry([*outputs.values(), *(check.node for check in checks)]))
    name, lines = function_name(fn), tuple(recording.lines)
    return Graph(name, parameters, outputs, returns_tuple, nodes, captured, checks, lines)

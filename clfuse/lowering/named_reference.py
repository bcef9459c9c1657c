"""The reference of an OpenCL kernel, whose parameters are matched to the kernel's by name."""

import inspect
import keyword
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from clfuse.core.buffers import Local, Out, as_cells, field_type, from_cells
from clfuse.core.errors import DTypeError, ParameterError, ShapeError, UnsupportedError
from clfuse.graph.capture import function_name


def _in_python(name: str, taken: Mapping[str, Any]) -> str:
    """Kernels often have a parameter `in`, which a Python function can only call `in_`."""
    spelt = name.replace("$", "_")
    while keyword.iskeyword(spelt) or (spelt != name and spelt in taken):
        spelt += "_"
    return spelt


def _wanted(fn: Callable[..., Any], arguments: Mapping[str, Any]) -> list[inspect.Parameter]:
    offered = [name for name, value in arguments.items() if not isinstance(value, Local)]
    example = f"lambda {', '.join(n for n in offered if not isinstance(arguments[n], Out))}: ..."
    try:
        parameters = list(inspect.signature(fn).parameters.values())
    except (TypeError, ValueError):
        raise DTypeError(
            f"reference is {fn!r:.60}, but must be a function such as {example}"
        ) from None
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if unknown := [p.name for p in named if p.name not in offered and p.default is p.empty]:
        error = ParameterError(
            f"The reference takes {unknown[0]}, but the kernel has no such parameter. They are "
            f"matched by name, so write it as {example}"
        )
        error.name = unknown[0]
        raise error
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        rest = (name for name in offered if name not in {p.name for p in named})
        named += [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in rest]
    return [p for p in named if p.name in offered]


class NamedReference:
    """Takes the arguments of a call, in order, and gives one array of cells for each `Out`.

    Numbers are those that it was made with, so that the user's function may use them as sizes.
    """

    def __init__(
        self, fn: Callable[..., Any], arguments: Mapping[str, Any], tensors: list[str]
    ) -> None:
        tensors = [_in_python(name, arguments) for name in tensors]
        arguments = {_in_python(name, arguments): value for name, value in arguments.items()}
        self._fn, self._arguments, self._tensors = fn, arguments, tensors
        self._wanted, self.__name__ = _wanted(fn, arguments), function_name(fn)
        self._outs = {name: value for name, value in arguments.items() if isinstance(value, Out)}
        self._taken = [n for n, value in arguments.items() if not isinstance(value, Out | Local)]
        if not self._outs:
            raise DTypeError(
                "There is a reference, but no argument is a cf.Out to compare it with."
            )
        for name, out in self._outs.items():
            if field_type(out.dtype) is None:
                raise UnsupportedError(
                    f"{name} is a struct with fields of several types, or with padding, and check "
                    "cannot judge such values. Leave out the reference to have its accesses judged."
                )

    def __call__(self, *args: Any) -> tuple[Any, ...]:
        given = dict(self._arguments)
        for name, value in zip(self._taken, args, strict=True):
            if name in self._tensors:
                given[name] = from_cells(value, given[name].dtype)
        for name in self._outs.keys() & {p.name for p in self._wanted}:
            out = self._outs[name]
            given[name] = np.zeros(out.shape, out.dtype) if out.start is None else out.start.copy()
        results = self._fn(
            *(given[p.name] for p in self._wanted if p.kind is p.POSITIONAL_ONLY),
            **{p.name: given[p.name] for p in self._wanted if p.kind is not p.POSITIONAL_ONLY},
        )
        if results is None:  # It may have filled them in, as the kernel does.
            results = tuple(
                given[name] for name in self._outs if given[name] is not self._outs[name]
            )
        elif not isinstance(results, tuple) and (
            len(self._outs) == 1 or not isinstance(results, list)
        ):
            results = (results,)
        if len(results) != len(self._outs):
            raise ShapeError(
                f"The reference gives {len(results)} of the kernel's results. It must return "
                f"{', '.join(self._outs)}."
            )
        return tuple(map(self._as_out, self._outs, results))

    def _as_out(self, name: str, result: Any) -> Any:
        out = self._outs[name]
        result = result if hasattr(result, "shape") else np.asarray(result)
        if result.dtype.names:
            result = as_cells(np.asarray(result, out.dtype))
        cells = as_cells(np.empty((0,), out.dtype)).shape[1:]
        shape, dtype = (*out.shape, *cells), field_type(out.dtype)
        if result.shape != shape:
            # A flat buffer holds any shape, but (n, m) for (m, n) is a slip.
            sides = [[n for n in each if n != 1] for each in (shape, result.shape)]
            is_alike = sides[0] == sides[1] or min(map(len, sides)) <= 1
            if math.prod(result.shape) != math.prod(shape) or not is_alike:
                raise ShapeError(
                    f"The reference gives shape {result.shape} for {name}, which is cf.{out}."
                )
            result = result.reshape(shape)
        return result if result.dtype == dtype else result.astype(dtype)

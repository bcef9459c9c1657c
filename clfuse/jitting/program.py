"""The program of a jitted function, which knows that function's own arguments."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from clfuse.core.errors import ShapeError
from clfuse.core.layout import Spec
from clfuse.graph.samples import sample_arguments
from clfuse.jitting.call import split
from clfuse.jitting.compiling import Compiled
from clfuse.lowering.plan import Plan
from clfuse.program import Program
from clfuse.runtime import devices

# From the function's arguments to the entries of their first row.
FirstEntries = Callable[[Any, Any], dict[Any, Any]]


def _with_own_arguments(name: str, *options: str) -> Any:
    method = getattr(Program, name)

    def call(self: JitProgram, /, *args: Any, **named: Any) -> Any:
        own = {option: named.pop(option) for option in options if option in named}
        return method(self, *self._tensors(args, named), **own)

    call.__name__, call.__doc__ = name, method.__doc__
    return call


class JitProgram(Program):
    """It changes no argument: its results are those of the function, then the changed cells."""

    _compiled: Compiled
    _first_entries: FirstEntries
    _examples: Sequence[Any]
    _fn: Callable[..., Any]

    def _with(self, plan: Plan, device: devices.Device | None) -> Program:
        made = object.__new__(JitProgram)
        vars(made).update(vars(self))
        Program.__init__(made, plan, device)
        return made

    def _tensors(self, args: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
        """The arguments of the kernels, from none, from the function's own, or from themselves."""
        if not args and not named:
            return self._examples
        parameters = self._plan.parameters
        given = dict(zip(parameters, args, strict=False)) | dict(named)
        is_flat = len(args) + len(named) == len(parameters) and all(
            name in given
            and isinstance(kind, Spec) != isinstance(given[name], float | np.floating)
            and (isinstance(given[name], float) or hasattr(given[name], "shape"))
            for name, kind in parameters.items()
        )
        own = self._compiled.matched(self._first_entries(args, named))
        if own is None and not is_flat:
            raise ShapeError(
                f"This program is for another call of {self._plan.name}: a shape, a dtype, a "
                "fixed value or a variable that it uses differs. Call .program again with these "
                "arguments."
            )
        return [given[name] for name in parameters] if own is None else own

    def _arguments(self, args: Sequence[Any]) -> dict[str, Any]:
        return super()._arguments(args or self._examples)

    __call__ = _with_own_arguments("__call__")
    on_device = _with_own_arguments("on_device")
    check = _with_own_arguments("check")
    trace = _with_own_arguments("trace", "kernel")
    steps = _with_own_arguments("steps", "work_item", "batch", "kernel")
    time = _with_own_arguments("time", "repeats")
    tune = _with_own_arguments("tune", "budget", "progress")

    def export(self, folder: str | os.PathLike[str], /, *args: Any, **named: Any) -> Path:  # type: ignore[override]
        return super().export(folder, *self._tensors(args, named))


def program_of(
    compiled: Compiled,
    things: Sequence[Any],
    fn: Callable[..., Any],
    first_entries: FirstEntries,
) -> JitProgram:
    assert compiled.program
    made = object.__new__(JitProgram)
    # It runs with the buffers and kernels that the function's calls use.
    vars(made).update(
        vars(compiled.program), _compiled=compiled, _first_entries=first_entries, _fn=fn
    )
    made._examples = _copies(compiled.arguments(things))
    return made


def _copies(arguments: Sequence[Any]) -> list[Any]:
    """With no values for one argument, all are made up."""
    return [] if any(isinstance(x, Spec) for x in arguments) else list(map(copy.copy, arguments))


def with_examples(program: JitProgram, args: Sequence[Any]) -> JitProgram:
    """The same program, with a copy of these arguments for its methods."""
    made = object.__new__(JitProgram)
    vars(made).update(vars(program), _examples=_copies(program._tensors(args, {})))
    return made


def plain_call(program: JitProgram, values: Sequence[Any]) -> Callable[[], Any]:
    """The user's function, ready to run once on copies of these arguments of the kernels."""
    return program._compiled.pure.copy_for(values).run


def own_call(program: JitProgram) -> tuple[Callable[..., Any], list[Any], dict[str, Any]]:
    """The user's function, and arguments of its own that give this program."""
    pure = program._compiled.pure
    values = program._examples or list(sample_arguments(program._plan.parameters).values())
    return program._fn, *split(pure.copy_for(values).entries)

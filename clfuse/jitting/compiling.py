"""From a call to its program. A value that the function turns out to need is fixed, and is
then part of the key."""

from __future__ import annotations

import math
import traceback
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from clfuse.core.errors import ClfuseError, LimitError, UnsupportedError, at_line, at_user_line
from clfuse.core.layout import Spec
from clfuse.core.options import Options
from clfuse.graph.capture import capture
from clfuse.graph.constants import FEW_CELLS
from clfuse.graph.holding import Held, holding
from clfuse.graph.nodes import HostValue, Input, Scalars, ancestry
from clfuse.graph.scalars import Scalar
from clfuse.jitting.call import Invocation
from clfuse.jitting.code import is_installed, package_of
from clfuse.jitting.copies import show
from clfuse.jitting.kinds import ARRAY, CONSTANT, FLOAT, UNKNOWN
from clfuse.jitting.kinds.base import Link
from clfuse.jitting.outcome import CallOutcome, CallRun
from clfuse.jitting.pure import Pure
from clfuse.jitting.stand_ins import unfit
from clfuse.jitting.structure import is_value, take_apart
from clfuse.jitting.write_back import Staging
from clfuse.making import generated
from clfuse.program import Program, call_into, plan_of


def bits_of(things: Sequence[Any], numbers: Sequence[int]) -> tuple[Any, ...]:
    """Unlike floats, bits tell 0.0 from -0.0, and find a NaN equal to itself."""
    found = map(things.__getitem__, numbers)
    return tuple([x.hex() if isinstance(x, float) else x.tobytes() for x in found])


@dataclass(frozen=True, eq=False)
class Compiled:
    pure: Pure
    outcome: CallOutcome
    program: Program | None  # None if there is nothing to compute
    fixed: tuple[int, ...]
    values: tuple[Any, ...]  # those that are fixed
    floats: Mapping[str, int]  # the run-time ones
    changes_arrays: bool

    def arguments(self, things: Sequence[Any]) -> list[Any]:
        """The program's."""
        given = [things[number] for number in self.pure.parameters]
        for place in self._float_places:
            given[place] = float(given[place])
        return given

    @cached_property
    def _float_places(self) -> list[int]:
        return [n for n, each in enumerate(self.pure.parameters.values()) if type(each) is float]

    def matched(self, first: dict[Any, Any]) -> list[Any] | None:
        """The program's arguments, if this call differs from its own only in the arrays."""
        call = self.pure.call
        rows, things = take_apart(first, call.attributes, call.home)
        own, arrays = call.rows, set(call.arrays)
        is_like = len(rows) == len(own) and all(
            row == own[number] or (number in arrays and hasattr(things[number], "shape"))
            for number, row in enumerate(rows)
        )
        unread = arrays - self.pure.parameters.keys()
        if not is_like or any(things[n].shape != own[n][1][0] for n in unread):
            return None
        return self.arguments(things) if bits_of(things, self.fixed) == self.values else None

    @cached_property
    def _staging(self) -> Staging:
        plan = self.program and plan_of(self.program)
        names = (plan.results[write.result] for write in self.outcome.writes if plan)
        return Staging({name: plan.tensors[name] for name in names} if plan else {})

    def run(self, things: Sequence[Any]) -> Any:
        """Do all that the function does. If the program fails, nothing has changed."""
        if self.program is None:
            return self._finish(things, ())
        if not self._staging.specs:
            return self._finish(things, self.program(*self.arguments(things)))
        with self._staging.borrowed() as into:
            return self._finish(things, call_into(self.program, self.arguments(things), into))

    def _finish(self, things: Sequence[Any], results: Any) -> Any:
        results = results if type(results) is tuple else (results,)
        return self.outcome.finish(CallRun(things, results, self.floats))


class _Asked(dict[str, Any]):
    """It notes which of the scalars are asked for."""

    def __init__(self, values: Scalars) -> None:
        self._values = values

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, self._values[name])


def _wanted(pure: Pure) -> set[int]:
    """The arrays and floats behind the stand-ins whose values the function asked for."""
    wanted = pure.recording.wanted if pure.recording else []
    scalars, names = _Asked(pure.named(list(pure.parameters.values()))), set()
    nodes = ancestry(x for x in wanted if not isinstance(x, Scalar))
    for each in (*nodes, *wanted):
        if isinstance(each, Scalar | HostValue):
            each.compute(scalars)
        elif isinstance(each, Input):
            names.add(each.name)
    return {n for n in pure.parameters if pure.call.names[n] in names | scalars.keys()}


def _may_be_fixed(pure: Pure, number: int) -> bool:
    """Data is never fixed: the function would be run by NumPy, again at each change."""
    kind, facts, _, _ = pure.call.rows[number]
    if kind is not ARRAY or number not in pure.arrays:
        return kind is FLOAT
    is_table = math.prod(facts[0]) <= FEW_CELLS or facts[1].kind != "f"
    is_setting = not facts[0] or (is_table and not pure.call.is_passed(number))
    return is_setting and not pure.arrays[number].memory.is_written


def _more_to_fix(pure: Pure, error: Exception) -> set[int]:
    if isinstance(error, LimitError):
        return set()
    free = {number for number in pure.parameters if _may_be_fixed(pure, number)}
    wanted = _wanted(pure)
    # A stand-in can also fail where it is not told, as in `type(x) is float`, or in a library.
    return wanted & free if wanted else free


def _located(error: Exception) -> Exception:
    """An error of ours that has no line of the user's gets the last that it passed through."""
    if isinstance(error, ClfuseError) and error.cause == str(error):
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            is_ours = package_of(frame.f_globals.get("__name__")) == "clfuse"
            if not is_installed(path := frame.f_code.co_filename) and not is_ours:
                error.args = (at_line((path, line), error.cause),)
                break
    return error


def _facts(arrays: Sequence[Any], are_apart: bool) -> Iterator[Held]:
    arrays = [np.empty(x.shape, x.dtype) if isinstance(x, Spec) else x for x in arrays]
    if not are_apart:
        return iter(holding(arrays))
    return (holding([x])[0]._replace(memory=place) for place, x in enumerate(arrays))


def _check_followed(call: Invocation) -> None:
    """Refuse at once an argument that cannot be followed, and objects that are held as keys."""
    for number, (kind, facts, keys, _) in enumerate(call.rows):
        if kind is UNKNOWN and call.is_argument(number):
            raise unfit(facts, call.name_of(number))
        held = [key for key in keys if not isinstance(key, str | int | Link)]
        if kind is CONSTANT and facts[0] is frozenset:
            held = list(facts[1])
        if not all(is_value(key, call.home) for key in held):
            message = (
                f"{call.name_of(number)} has objects or functions as its keys or members, and "
                "cf.jit cannot follow those. Keep them in a list, or as a dict's values."
            )
            raise UnsupportedError(at_user_line(message))


def compile_call(
    name: str,
    call: Invocation,
    things: Sequence[Any],
    options: Options,
    fixed: Collection[int],
    are_apart: bool,
) -> Compiled:
    """With `are_apart`, the arrays are taken to share no memory."""
    _check_followed(call)
    facts = list(_facts([things[number] for number in call.arrays], are_apart))
    fixed, refusals = set(fixed), dict[int, Exception]()
    while True:
        values = {n: things[n].copy() if n in call.arrays else things[n] for n in fixed}
        parameters = {
            n: Spec(things[n].shape, things[n].dtype) if n in call.arrays else float(things[n])
            for n in call.names
            if n not in fixed
        }
        pure = Pure(name, call, facts, values, parameters)
        try:
            graph = capture(pure, pure.named(list(parameters.values())))
            break
        except Exception as error:  # The user's function may raise anything.
            if not (more := _more_to_fix(pure, error)):
                show(pure.printed)  # It may be there to explain this very error.
                raise _located(error) from error.__cause__
            fixed |= more
            refusals |= dict.fromkeys(more, error)
    written = {number for number, x in pure.arrays.items() if x.memory.is_written}
    for number in sorted(written & fixed):
        raise _located(refusals[number])

    outcome, used = pure.outcome(list(parameters.values())), set(graph.nodes)
    kept = [
        number
        for number, given in zip(parameters, graph.parameters.values(), strict=True)
        if not isinstance(given, Input)
        or given in used
        or number in written
        or call.is_argument(number)
    ]
    pure = pure.taking(kept)
    names = [call.names[number] for number in kept]
    graph = replace(graph, parameters={name: graph.parameters[name] for name in names})
    program = generated(graph, pure, options) if outcome.outputs or graph.checks else None
    floats = {call.names[number]: number for number in kept if number not in call.arrays}
    order = tuple(sorted(fixed))
    return Compiled(pure, outcome, program, order, bits_of(things, order), floats, bool(written))

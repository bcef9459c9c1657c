"""A copy of a function and of all that it can reach, to run in place of the user's own."""

import builtins
import functools
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

import numpy as np

from clfuse.jitting.call import CALLEE, Invocation, codes_in, split
from clfuse.jitting.effects import Snapshot
from clfuse.jitting.kinds import CONSTANT, MODULE, UNKNOWN
from clfuse.jitting.stand_ins import StandIns, unfit, unusable
from clfuse.jitting.structure import UNKNOWN_METHOD, ObjectBuilder, is_users_module


class NewModule(BaseException):
    """The function imports a module of the user's that the call's rows do not cover yet."""


def _as_now(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_as_now, value))
    if type(value) is dict:
        return {key: _as_now(each) for key, each in value.items()}
    return value.copy() if isinstance(value, np.ndarray) else value


def show(printed: Iterable[Any]) -> None:
    for values, sep, end, is_error in printed:
        print(*values, sep=sep, end=end, file=sys.stderr if is_error else None)


class Copy:
    """`leaf(number)` gives each array and float. NumPy is itself unless the copy `is_recorded`."""

    def __init__(self, call: Invocation, leaf: Callable[[int], Any], is_recorded: bool) -> None:
        self._call, self._given = call, leaf
        compares_types = any(code.compares_types for code in codes_in(call.rows))
        self.stand_ins = StandIns(is_recorded, keeps_types=compares_types)
        self.printed: list[Any] = []  # It is shown after each run, when the values are known.
        own = {"__import__": self._import, "print": self._print}
        self.built_ins = self.stand_ins.built_ins() | own
        builder = ObjectBuilder(call.rows, self._leaf, self.built_ins)
        self.entries, self.made = builder.build(), builder.made
        self.watched = Snapshot(call.rows, self.made)

    def run(self) -> Any:
        args, named = split(self.entries)
        return self.entries[CALLEE](*args, **named)

    def _leaf(self, number: int) -> Any:
        kind, facts, _, _ = self._call.rows[number]
        if kind is CONSTANT:
            return self.stand_ins.of(facts[1])
        if kind in (UNKNOWN, UNKNOWN_METHOD):
            return unusable(facts[0], functools.partial(unfit, facts, self._call.name_of(number)))
        return self._given(number)

    def _print(
        self, *values: Any, sep: Any = " ", end: Any = "\n", file: Any = None, flush: bool = False
    ) -> None:
        if file is None or file is sys.stdout or file is sys.stderr:
            self.printed.append((_as_now(values), sep, end, file is sys.stderr))
        else:
            print(*values, sep=sep, end=end, file=file)

    def _import(self, *args: Any, **options: Any) -> ModuleType:
        before = len(sys.modules)
        module = builtins.__import__(*args, **options)
        if not is_users_module(module, self._call.home):
            return self.stand_ins.of(module)  # type: ignore[no-any-return]
        for number in self._call.numbers_of(MODULE):
            if self._call.rows[number][1][0][0] == id(vars(module)) and len(sys.modules) == before:
                return self.made[number]  # type: ignore[no-any-return]
        raise NewModule(module.__name__)

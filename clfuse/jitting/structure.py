"""All that a call can reach, as a table that is the key of its program, and copies made from that.

A row describes one object: its kind, its facts, and for each entry a value or another row's number.
"""

from __future__ import annotations

import abc
import argparse
import builtins
import datetime
import decimal
import enum
import fractions
import functools
import logging
import re
import types
import typing
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from clfuse.core.errors import LimitError, at_user_line
from clfuse.core.layout import Spec
from clfuse.graph.foreign import has_own_meaning
from clfuse.graph.stand_in import Symbolic
from clfuse.jitting import kinds
from clfuse.jitting.code import is_installed, is_library, package_of
from clfuse.jitting.kinds import ARRAY, BY_TYPE, CONSTANT, KNOWN, UNKNOWN
from clfuse.jitting.kinds.base import Holder, Kind, Leaf
from clfuse.jitting.kinds.objects import is_in_python
from clfuse.jitting.numpy_names import Ufunc

MAX_OBJECTS = 200_000
REAL_CODES = "?bBhHiIlLqQefd"  # of the dtypes that kernels take

Row = tuple[Kind, Any, tuple[Any, ...], tuple[Any, ...]]
Rows = tuple[Row, ...]
Path = tuple[tuple[int, Any], ...]  # from the first row: each step's row and key

SPEC = Leaf(lambda spec: (spec.shape, spec.dtype, True, None))
UNKNOWN_METHOD = Leaf(lambda method: (type(method.__self__), None))

_SIMPLE = frozenset([int, bool, str, type(None)])
# Whether two of these are the same object means nothing, and must not be part of a key.
UNSHARED = frozenset([tuple, float, np.float16, np.float32, np.float64])
_IMMUTABLE = (
    *(int, str, bytes, complex, range, frozenset, enum.Enum, type(...), re.Pattern),
    *(np.integer, np.bool_, np.complexfloating, np.dtype, np.ufunc, Ufunc, type(np.sum), np.finfo),
    *(fractions.Fraction, decimal.Decimal, datetime.timedelta, logging.Logger),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.GetSetDescriptorType),
    *(types.GenericAlias, types.UnionType, types.ClassMethodDescriptorType),
    *(type(np.mgrid), type(np.ogrid), type(np.s_), type(np.r_), type(np.c_), np.iinfo),
    type(vars(typing.NamedTuple("Pair", [("x", int)]))["x"]),
)
_REAL = frozenset(np.dtype(order + code) for order in "<>" for code in REAL_CODES)
_PLAIN_BASES = (object, typing.Generic, tuple, dict)


@functools.lru_cache(1024)
def _is_users_class(cls: type, home: str) -> bool:
    """One whose objects have no state that Python cannot see."""
    # A class that is defined under `exec` says that it is from builtins.
    is_own = package_of(cls.__module__) in (home, "builtins") or not is_library(cls.__module__)
    is_own &= is_in_python(cls)
    is_plain = all(is_in_python(base) or base in _PLAIN_BASES for base in cls.__mro__)
    return is_own and is_plain and type(cls) in (type, abc.ABCMeta)


def is_users_module(module: types.ModuleType, home: str) -> bool:
    return not is_library(module.__name__) or package_of(module.__name__) == home


def _is_users_function(function: Any, home: str) -> bool:
    if type(function) is not types.FunctionType:
        return False
    if not is_installed(function.__code__.co_filename):
        return True
    return package_of(function.__globals__.get("__name__")) == home


@functools.lru_cache(1024)
def _kind_by_class(cls: Any, home: str) -> Kind:
    if issubclass(cls, Symbolic):
        return kinds.TENSOR
    if issubclass(cls, Spec):
        return SPEC
    if issubclass(cls, _IMMUTABLE) or cls is object or cls.__module__ == "typing":
        return CONSTANT
    if cls.__name__ == "cython_function_or_method":
        return CONSTANT
    if issubclass(cls, tuple):
        return kinds.NAMED_TUPLE if hasattr(cls, "_fields") else UNKNOWN
    is_plain = cls in (types.SimpleNamespace, argparse.Namespace) or _is_users_class(cls, home)
    if not is_plain:
        return UNKNOWN
    return kinds.DICT_INSTANCE if issubclass(cls, dict) else kinds.INSTANCE


def kind_of(thing: Any, home: str) -> Kind:
    """For a type that is not in the table. `home` is the package of the jitted function."""
    cls: Any = type(thing)
    if cls is types.FunctionType:
        return _kind_of_function(thing, home)
    if issubclass(cls, np.ndarray):
        return ARRAY if thing.dtype in _REAL and not has_own_meaning(cls) else UNKNOWN
    if issubclass(cls, types.ModuleType):
        return kinds.MODULE if is_users_module(thing, home) else CONSTANT
    if issubclass(cls, type):
        return kinds.CLASSES if _is_users_class(thing, home) else CONSTANT
    if cls in (types.BuiltinFunctionType, types.MethodType):
        owner = thing.__self__
        if owner is None or type(owner) is types.ModuleType:
            return CONSTANT
        if type(owner) not in BY_TYPE and kind_of(owner, home) is UNKNOWN:
            return UNKNOWN_METHOD
        return kinds.METHOD if cls is types.MethodType else kinds.BUILT_IN_METHOD
    return _kind_by_class(cls, home)


def _kind_of_function(function: Any, home: str) -> Kind:
    if _is_users_function(function, home):
        return kinds.FUNCTION
    if not _is_users_function(getattr(function, "__wrapped__", None), home):
        return CONSTANT
    # A library's decorator. NumPy's own, errstate, changes no value.
    return kinds.WRAPPER if package_of(function.__globals__["__name__"]) == "numpy" else UNKNOWN


def is_value(thing: Any, home: str) -> bool:
    """Whether it never changes, and is equal to its copy."""
    if isinstance(thing, tuple):
        return all(is_value(each, home) for each in thing)
    return thing is None or (BY_TYPE.get(type(thing)) or kind_of(thing, home)) in (
        CONSTANT,
        kinds.FLOAT,
    )


def take_apart(
    first: dict[Any, Any], names: frozenset[str], home: str, known: Mapping[int, int] = {}
) -> tuple[Rows, list[Any]]:
    """The rows for all that the entries of `first` lead to, and the object behind each.

    `known` has, by id, the objects that are only to be named, by their number in another table.
    """
    things: list[Any] = [first]
    numbers: dict[int, int] = {}
    rows: list[Row] = []
    for thing in things:  # It grows meanwhile.
        if known and id(thing) in known:
            rows.append((KNOWN, known[id(thing)], (), ()))
            continue
        kind = BY_TYPE.get(type(thing)) or kind_of(thing, home)
        facts, entries = kind.parts(thing, names)
        if not entries:
            rows.append((kind, facts, (), ()))
            continue
        values: list[Any] = []
        for value in entries.values():
            cls, count = type(value), len(things)
            if cls in _SIMPLE:
                values.append((cls, value))
                continue
            number = count if cls in UNSHARED else numbers.setdefault(id(value), count)
            if number == count:
                things.append(value)
            values.append(number)
        rows.append((kind, facts, tuple(entries), tuple(values)))
        if len(things) > MAX_OBJECTS:
            message = (
                f"The function's arguments and variables hold over {MAX_OBJECTS:,} Python objects, "
                "which is the limit. Keep numbers in NumPy arrays rather than in lists."
            )
            raise LimitError(at_user_line(message))
    return tuple(rows), things


def paths_of(rows: Rows, start: Callable[[Any], bool] = lambda key: True) -> dict[int, Path]:
    """The shortest way to each row that the chosen entries of the first row lead to."""
    paths: dict[int, Path] = {0: ()}
    pending = [0]
    for number in pending:
        for key, value in zip(*rows[number][2:], strict=True):
            if type(value) is int and value not in paths and (number or start(key)):
                paths[value] = (*paths[number], (number, key))
                pending.append(value)
    return paths


def in_written_order(rows: Rows, paths: Mapping[int, Path]) -> list[int]:
    """The numbers, in the order in which their objects would be printed."""
    places = [{key: place for place, key in enumerate(row[2])} for row in rows]
    return sorted(paths, key=lambda number: [places[row][key] for row, key in paths[number]])


class ObjectBuilder:
    """Makes the objects of a table anew, with `leaf(number)` for each that has no parts."""

    def __init__(
        self, rows: Rows, leaf: Callable[[int], Any], built_ins: Mapping[str, Any] = vars(builtins)
    ) -> None:
        self._rows, self._leaf, self._built_ins = rows, leaf, built_ins
        self._scopes: dict[int, types.ModuleType] = {}
        self._unfilled: list[int] = []
        self._making: list[Row] = []
        self.made: dict[int, Any] = {}

    def build(self) -> dict[Any, Any]:
        """The entries of the first row."""
        first = dict(self._entries(self._rows[0]))
        for number in self._unfilled:  # It grows meanwhile.
            row = self._rows[number]
            for key, value in self._entries(row):
                typing.cast(Holder, row[0]).put(self.made[number], key, value)
        return first

    def _entries(self, row: Row) -> Iterator[tuple[Any, Any]]:
        return zip(row[2], map(self._value, row[3]), strict=True)

    def _value(self, number: Any) -> Any:
        if type(number) is not int:
            return number[1]
        if number not in self.made:
            kind, facts, _, _ = row = self._rows[number]
            if isinstance(kind, Leaf):
                self.made[number] = self._leaf(number)
            else:
                self._making.append(row)
                self.made[number] = kind.make(facts, self)
                self._making.pop()
                self._unfilled += [number] * isinstance(kind, Holder)
        return self.made[number]

    def part(self, key: Hashable) -> Any:
        _, _, keys, values = self._making[-1]
        return self._value(values[keys.index(key)])

    def parts(self) -> list[Any]:
        return list(map(self._value, self._making[-1][3]))

    def scope(self, label: int, name: str, package: str | None) -> types.ModuleType:
        if label not in self._scopes:
            self._scopes[label] = types.ModuleType(str(name))
            vars(self._scopes[label]).update(__package__=package, __builtins__=self._built_ins)
        return self._scopes[label]

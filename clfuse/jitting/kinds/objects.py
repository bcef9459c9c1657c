"""The user's objects, classes, modules and functions."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping
from types import FunctionType, MemberDescriptorType
from typing import Any, NoReturn

from clfuse.jitting.code import Code, read
from clfuse.jitting.kinds.base import (
    ATTRIBUTES,
    BASES,
    CELLS,
    CLASS,
    DEFAULTS,
    KEYWORD_DEFAULTS,
    NOTHING,
    OF_A_FUNCTION,
    Entries,
    Holder,
    Maker,
    Parts,
)

# These members of classes and modules are copied as they are.
_SPECIAL = """repr str hash module doc dict weakref slots annotations getnewargs match_args
    dataclass_fields dataclass_params abstractmethods orig_bases parameters firstlineno del
    static_attributes annotate_func init_subclass builtins name package loader spec file cached
    path all"""
_UNFOLLOWED = frozenset(f"__{name}__" for name in _SPECIAL.split())


@functools.lru_cache(1024)
def _slots(cls: type) -> tuple[str, ...]:
    members = (vars(base).items() for base in cls.__mro__ if "__slots__" in vars(base))
    return tuple(n for own in members for n, x in own if isinstance(x, MemberDescriptorType))


def is_in_python(cls: type) -> bool:
    heap_type, immutable_type = 1 << 9, 1 << 8
    return cls.__flags__ & (heap_type | immutable_type) == heap_type


class InstanceKind(Holder):
    """Its own __setattr__ has run on the copy, so changes go round it."""

    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        cls: type = type(thing)
        entries = {CLASS: cls, **(vars(thing) if cls.__dictoffset__ else NOTHING)}
        for name in _slots(cls):
            with contextlib.suppress(AttributeError):
                entries[name] = object.__getattribute__(thing, name)
        return None, entries

    def make(self, facts: Any, maker: Maker) -> Any:
        cls = maker.part(CLASS)
        native = next(base for base in cls.__mro__ if not is_in_python(base))
        return native.__new__(cls)

    def put(self, thing: Any, key: Any, value: Any) -> None:
        cls: type = type(thing)
        if key is CLASS:
            if value is not cls:
                thing.__class__ = value
        elif key in _slots(cls):
            object.__setattr__(thing, key, value)
        else:
            vars(thing)[key] = value

    def drop(self, thing: Any, key: Any) -> None:
        object.__delattr__(thing, key)


class DictInstanceKind(Holder):
    """Of a subclass of dict, which may be its own __dict__."""

    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        cls: type = type(thing)
        own = {ATTRIBUTES: vars(thing)} if cls.__dictoffset__ else NOTHING
        return tuple(map(type, dict.keys(thing))), {CLASS: cls, **own, **dict(dict.items(thing))}

    def make(self, facts: Any, maker: Maker) -> Any:
        return dict.__new__(maker.part(CLASS))

    def put(self, thing: Any, key: Any, value: Any) -> None:
        if key is ATTRIBUTES:
            object.__setattr__(thing, "__dict__", value)
        elif key is not CLASS:
            dict.__setitem__(thing, key, value)

    def drop(self, thing: Any, key: Any) -> None:
        dict.__delitem__(thing, key)


@functools.lru_cache(1024)
def _followed(members: tuple[str, ...], names: frozenset[str]) -> list[str]:
    used = (name for name in members if name in names or name[:2] == "__")
    return [name for name in used if name not in _UNFOLLOWED]


def _members(thing: Any, names: frozenset[str]) -> dict[Any, Any]:
    members = vars(thing)
    return {name: members[name] for name in _followed(tuple(members), names)}


class NewName(BaseException):
    """The function uses a member of a class or module whose name its code does not spell."""


class _Unfollowed:
    """It stands for such a member in the copy of a class."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, *_: Any) -> NoReturn:
        raise NewName(self._name)


class _UnfollowedProperty(_Unfollowed):
    __set__ = _Unfollowed.__get__


class _Namespace(Holder):
    def state(self, thing: Any) -> Entries:
        return {name: value for name, value in vars(thing).items() if name[:2] != "__"}

    def put(self, thing: Any, key: Any, value: Any) -> None:
        if key is not BASES:
            setattr(thing, key, value)

    def drop(self, thing: Any, key: Any) -> None:
        delattr(thing, key)


class ClassKind(_Namespace):
    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        members = _members(thing, names)
        for name in _slots(thing):
            members.pop(name, None)
        if thing.__bases__ == (tuple,):
            members.pop("__new__", None)  # A named tuple's only puts its arguments together.
        elif thing.__bases__ != (object,):
            members[BASES] = thing.__bases__
        return thing, members

    def make(self, facts: Any, maker: Maker) -> Any:
        made_by_python = {"__dict__", "__weakref__", "_abc_impl", *_slots(facts)}
        # These hooks would act on the world for each copy.
        left_out = made_by_python | {"__init_subclass__", "__del__"}
        members = {name: value for name, value in vars(facts).items() if name not in left_out}
        for name, value in members.items() if facts.__bases__ != (tuple,) else ():
            if name[:2] != "__":  # Those that are followed are put in later.
                members[name] = (_UnfollowedProperty if hasattr(value, "__set__") else _Unfollowed)(
                    name
                )
        bases = facts.__bases__ if facts.__bases__ in [(object,), (tuple,)] else maker.part(BASES)
        return type(facts)(facts.__name__, bases, members)


def _label(scope: Mapping[str, Any]) -> tuple[int, Any, Any]:
    return id(scope), scope.get("__name__"), scope.get("__package__")


class ModuleKind(_Namespace):
    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        return (_label(vars(thing)), tuple(vars(thing))), _members(thing, names)

    def make(self, facts: Any, maker: Maker) -> Any:
        def unfollowed(name: str) -> NoReturn:
            if name in facts[1] and name[:2] != "__":
                raise NewName(name)
            raise AttributeError(f"module {facts[0][1]!r} has no attribute {name!r}")

        module = maker.scope(*facts[0])
        vars(module)["__getattr__"] = unfollowed
        return module


class FunctionKind(Holder):
    """Its entries are the globals that it uses, and its closure, defaults and attributes."""

    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        code, scope = read(thing.__code__), thing.__globals__
        entries: dict[Any, Any] = {name: scope[name] for name in code.globals if name in scope}
        if thing.__closure__:
            entries[CELLS] = thing.__closure__
        if thing.__defaults__:
            entries[DEFAULTS] = thing.__defaults__
        if thing.__kwdefaults__:
            entries[KEYWORD_DEFAULTS] = thing.__kwdefaults__
        if thing.__dict__:
            entries[ATTRIBUTES] = thing.__dict__
        return (code, _label(scope)), entries

    def make(self, facts: tuple[Code, Any], maker: Maker) -> Any:
        code = facts[0].code
        cells = maker.part(CELLS) if code.co_freevars else None
        return FunctionType(code, vars(maker.scope(*facts[1])), closure=cells)

    def state(self, thing: Any) -> Entries:
        scope, assigned = thing.__globals__, read(thing.__code__).assigned
        own = {name: scope[name] for name in assigned if name in scope}
        return own | {ATTRIBUTES: thing.__dict__} if thing.__dict__ else own

    def put(self, thing: Any, key: Any, value: Any) -> None:
        if key in OF_A_FUNCTION:
            setattr(thing, OF_A_FUNCTION[key], value)
        elif key is not CELLS:
            thing.__globals__[key] = value

    def drop(self, thing: Any, key: Any) -> None:
        thing.__globals__.pop(key, None)

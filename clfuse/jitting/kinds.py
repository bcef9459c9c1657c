"""How each kind of Python object is taken apart, made again, and changed."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable, Mapping
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, Protocol

import numpy as np

from clfuse.jitting.code import Code, read

Entries = Mapping[Any, Any]
Parts = tuple[Any, Entries]  # what never changes, and the objects that it refers to
NOTHING: Entries = {}


class Link:
    """The key of an entry that is no item or attribute."""


CLASS, BASES, CELLS, CONTENTS, FACTORY = (Link() for _ in range(5))
DEFAULTS, KEYWORD_DEFAULTS, ATTRIBUTES = (Link() for _ in range(3))
OF_A_FUNCTION = {
    DEFAULTS: "__defaults__",
    KEYWORD_DEFAULTS: "__kwdefaults__",
    ATTRIBUTES: "__dict__",
}
# A class's members that the code cannot be seen to use are copied as they are, and so are these.
_UNFOLLOWED = frozenset(
    f"__{name}__"
    for name in [
        "repr",
        "str",
        "hash",
        "module",
        "doc",
        "dict",
        "weakref",
        "slots",
        "annotations",
        "getnewargs",
        "match_args",
        "dataclass_fields",
        "dataclass_params",
        "abstractmethods",
        "orig_bases",
        "parameters",
        "firstlineno",
        "static_attributes",
        "annotate_func",
        "init_subclass",
        "builtins",
        "name",
        "package",
        "loader",
        "spec",
        "file",
        "cached",
        "path",
        "all",
    ]
)


class Maker(Protocol):
    def part(self, key: Any) -> Any:
        """The copy of an entry of the object that is being made. It may not be filled yet."""

    def parts(self) -> list[Any]: ...

    def scope(self, label: int, name: str, package: str | None) -> ModuleType:
        """The copy of a module, which its functions share."""


class Kind:
    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        """`names` are the attributes that the code may use."""
        raise NotImplementedError

    def make(self, facts: Any, maker: Maker) -> Any:
        raise NotImplementedError


class Holder(Kind):
    """It is made empty and filled afterwards, so it can be part of a cycle, and can change."""

    def state(self, thing: Any) -> Entries:
        """The entries that a function can change."""
        return self.parts(thing, frozenset())[1]

    def put(self, thing: Any, key: Any, value: Any) -> None:
        thing[key] = value

    def drop(self, thing: Any, key: Any) -> None:
        del thing[key]


class _Fixed(Kind):
    """It never changes, and is made from its entries, in order."""

    def __init__(self, split: Callable[[Any], Any], join: Callable[..., Any]) -> None:
        self._split, self._join = split, join

    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        return None, dict(enumerate(self._split(thing)))

    def make(self, facts: Any, maker: Maker) -> Any:
        return self._join(*maker.parts())


class _Wrapper(Kind):
    """It is replaced by the function that it wraps."""

    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        return None, {CONTENTS: thing.__wrapped__}

    def make(self, facts: Any, maker: Maker) -> Any:
        return maker.part(CONTENTS)


class _NamedTuple(Kind):
    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        return None, {CLASS: type(thing), **dict(zip(thing._fields, thing, strict=True))}

    def make(self, facts: Any, maker: Maker) -> Any:
        cls, *items = maker.parts()
        return tuple.__new__(cls, items)


class _Sequence(Holder):
    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        return (type(thing), getattr(thing, "maxlen", None)), dict(enumerate(thing))

    def make(self, facts: Any, maker: Maker) -> Any:
        return [] if facts[0] is list else collections.deque(maxlen=facts[1])

    def put(self, thing: Any, key: Any, value: Any) -> None:
        if key < len(thing):
            thing[key] = value
        else:
            thing.append(value)


class _Dict(Holder):
    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        facts = type(thing), tuple(map(type, thing))  # 1, 1.0 and True are equal keys.
        if type(thing) is collections.defaultdict:
            return facts, {FACTORY: thing.default_factory, **thing}
        return facts, thing

    def make(self, facts: Any, maker: Maker) -> Any:
        return facts[0]()

    def put(self, thing: Any, key: Any, value: Any) -> None:
        if key is FACTORY:
            thing.default_factory = value
        else:
            thing[key] = value


class _Set(Holder):
    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        return tuple(map(type, thing)), dict.fromkeys(thing)

    def make(self, facts: Any, maker: Maker) -> Any:
        return set()

    def put(self, thing: Any, key: Any, value: Any) -> None:
        thing.add(key)

    def drop(self, thing: Any, key: Any) -> None:
        thing.discard(key)


class _Cell(Holder):
    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        try:
            return None, {CONTENTS: thing.cell_contents}
        except ValueError:  # The variable has no value yet.
            return None, NOTHING

    def make(self, facts: Any, maker: Maker) -> Any:
        return CellType()

    def put(self, thing: Any, key: Any, value: Any) -> None:
        thing.cell_contents = value

    def drop(self, thing: Any, key: Any) -> None:
        del thing.cell_contents


@functools.lru_cache(1024)
def _slots(cls: type) -> tuple[str, ...]:
    members = (item for base in cls.__mro__ if "__slots__" in vars(base) for item in vars(base))
    return tuple(n for n in members if isinstance(getattr(cls, n), MemberDescriptorType))


def is_in_python(cls: type) -> bool:
    heap_type, immutable_type = 1 << 9, 1 << 8
    return cls.__flags__ & (heap_type | immutable_type) == heap_type


class _Instance(Holder):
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


class _DictInstance(Holder):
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
    used = (name for name in members if "getattr" in names or name in names or name[:2] == "__")
    return [name for name in used if name not in _UNFOLLOWED]


def _members(thing: Any, names: frozenset[str]) -> dict[Any, Any]:
    members = vars(thing)
    return {name: members[name] for name in _followed(tuple(members), names)}


class _Namespace(Holder):
    def state(self, thing: Any) -> Entries:
        return {name: value for name, value in vars(thing).items() if name[:2] != "__"}

    def put(self, thing: Any, key: Any, value: Any) -> None:
        if key is not BASES:
            setattr(thing, key, value)

    def drop(self, thing: Any, key: Any) -> None:
        delattr(thing, key)


class _Class(_Namespace):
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
        # The hook would tell the user's registry, if there is one, about the copies.
        left_out = made_by_python | {"__init_subclass__"}
        members = {name: value for name, value in vars(facts).items() if name not in left_out}
        bases = facts.__bases__ if facts.__bases__ in [(object,), (tuple,)] else maker.part(BASES)
        return type(facts)(facts.__name__, bases, members)


def _label(scope: Mapping[str, Any]) -> tuple[int, Any, Any]:
    return id(scope), scope.get("__name__"), scope.get("__package__")


class _Module(_Namespace):
    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        return _label(vars(thing)), _members(thing, names)

    def make(self, facts: Any, maker: Maker) -> Any:
        return maker.scope(*facts)


class _Function(Holder):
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


class Leaf(Kind):
    """It has no entries. What takes its place in a copy is for the caller to say."""

    def __init__(self, facts: Callable[[Any], Any]) -> None:
        self._facts = facts

    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        return self._facts(thing), NOTHING


def array_facts(array: Any) -> Any:
    flags = array.flags
    return array.shape, array.dtype, flags.writeable, None if flags.c_contiguous else array.strides


def _cached_property(function: Any, name: str) -> Any:
    made = functools.cached_property(function)
    made.attrname = name
    return made


ARRAY = Leaf(array_facts)
FLOAT = Leaf(type)
TENSOR = Leaf(lambda thing: None)  # any stand-in
CONSTANT = Leaf(lambda thing: (type(thing), thing))
UNKNOWN = Leaf(lambda thing: (type(thing), thing.dtype if type(thing) is np.ndarray else None))
KNOWN = Leaf(lambda thing: None)  # a copy that an earlier structure's builder made

TUPLE = _Fixed(lambda thing: thing, lambda *items: items)
METHOD = _Fixed(lambda method: (method.__func__, method.__self__), MethodType)
BUILT_IN_METHOD = _Fixed(lambda method: (method.__self__, method.__name__), getattr)
SEQUENCE, DICT, INSTANCE, NAMED_TUPLE = _Sequence(), _Dict(), _Instance(), _NamedTuple()
DICT_INSTANCE = _DictInstance()
CLASSES, MODULE, FUNCTION, WRAPPER = _Class(), _Module(), _Function(), _Wrapper()

BY_TYPE: dict[type, Kind] = {
    tuple: TUPLE,
    list: SEQUENCE,
    collections.deque: SEQUENCE,
    dict: DICT,
    collections.OrderedDict: DICT,
    collections.defaultdict: DICT,
    set: _Set(),
    CellType: _Cell(),
    slice: _Fixed(lambda part: (part.start, part.stop, part.step), slice),
    staticmethod: _Fixed(lambda method: [method.__func__], staticmethod),
    classmethod: _Fixed(lambda method: [method.__func__], classmethod),
    property: _Fixed(lambda each: (each.fget, each.fset, each.fdel), property),
    functools.cached_property: _Fixed(lambda each: (each.func, each.attrname), _cached_property),
    functools.partial: _Fixed(
        lambda partial: (partial.func, partial.args, partial.keywords),
        # The keywords are not filled yet.
        lambda function, args, named: (
            lambda *more, **others: function(*args, *more, **named | others)
        ),
    ),
    type(functools.cache(len)): WRAPPER,
    **dict.fromkeys([float, np.float16, np.float32, np.float64], FLOAT),
}

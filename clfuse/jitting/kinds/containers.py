"""Python's own containers, and objects that never change."""

from __future__ import annotations

import collections
from collections.abc import Callable
from types import CellType
from typing import Any

from clfuse.jitting.kinds.base import (
    CLASS,
    CONTENTS,
    FACTORY,
    NOTHING,
    Holder,
    Kind,
    Maker,
    Parts,
)


class FixedKind(Kind):
    """It never changes, and is made from its entries, in order."""

    def __init__(self, split: Callable[[Any], Any], join: Callable[..., Any]) -> None:
        self._split, self._join = split, join

    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        return None, dict(enumerate(self._split(thing)))

    def make(self, facts: Any, maker: Maker) -> Any:
        return self._join(*maker.parts())


class WrapperKind(Kind):
    """It is replaced by the function that it wraps."""

    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        return None, {CONTENTS: thing.__wrapped__}

    def make(self, facts: Any, maker: Maker) -> Any:
        return maker.part(CONTENTS)


class NamedTupleKind(Kind):
    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        return None, {CLASS: type(thing), **dict(zip(thing._fields, thing, strict=True))}

    def make(self, facts: Any, maker: Maker) -> Any:
        cls, *items = maker.parts()
        return tuple.__new__(cls, items)


class SequenceKind(Holder):
    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        return (type(thing), getattr(thing, "maxlen", None)), dict(enumerate(thing))

    def make(self, facts: Any, maker: Maker) -> Any:
        return [] if facts[0] is list else collections.deque(maxlen=facts[1])

    def put(self, thing: Any, key: Any, value: Any) -> None:
        if key < len(thing):
            thing[key] = value
        else:
            thing.append(value)


class DictKind(Holder):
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


class SetKind(Holder):
    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        return tuple(map(type, thing)), dict.fromkeys(thing)

    def make(self, facts: Any, maker: Maker) -> Any:
        return set()

    def put(self, thing: Any, key: Any, value: Any) -> None:
        thing.add(key)

    def drop(self, thing: Any, key: Any) -> None:
        thing.discard(key)


class CellKind(Holder):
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

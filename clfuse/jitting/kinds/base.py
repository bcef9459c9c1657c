"""What every kind of object can do."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, Protocol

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


class Leaf(Kind):
    """It has no entries. What takes its place in a copy is for the caller to say."""

    def __init__(self, facts: Callable[[Any], Any]) -> None:
        self._facts = facts

    def parts(self, thing: Any, names: frozenset[str]) -> Parts:
        return self._facts(thing), NOTHING

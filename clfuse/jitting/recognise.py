"""A quick test of whether a call has the rows of an earlier one, with no need to take it apart.

It is straight-line Python, written for those rows. No text of the user's is part of it.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from clfuse.jitting import kinds
from clfuse.jitting.call import Invocation
from clfuse.jitting.kinds.base import BASES, CELLS, OF_A_FUNCTION
from clfuse.jitting.structure import UNSHARED, Row, kind_of

# From the entries of a first row to the objects behind all rows, or to None.
Recogniser = Callable[[dict[Any, Any]], list[Any] | None]
_OF_A_FUNCTION = {CELLS: "__closure__", **OF_A_FUNCTION}


class _Writer:
    def __init__(self, call: Invocation) -> None:
        self._call = call
        self.lines: list[str] = []
        self.scope: dict[str, Any] = {}

    def name(self, value: Any) -> str:
        name = f"c{len(self.scope)}"
        self.scope[name] = value
        return name

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return None")

    def entries(self, own: str, row: Row, thing: Any) -> list[str]:
        """Test one object, and give an expression for each of its entries."""
        (kind, facts, keys, _), name, cls = row, self.name, type(thing)
        self.require(f"type({own}) is {name(cls)}")
        if kind is kinds.FLOAT:
            return []
        if kind is kinds.ARRAY:
            for fact in ("shape", "dtype", "strides", "flags.writeable"):
                self.require(f"{own}.{fact} == {name(operator.attrgetter(fact)(thing))}")
            return []
        if kind is kinds.CONSTANT:
            self.require(f"{own} is {name(thing)} or {own} == {name(thing)}")
            return []
        if cls in (tuple, list):
            self.require(f"len({own}) == {len(keys)}")
            return [f"{own}[{place}]" for place in keys]
        if kind is kinds.FUNCTION:
            return self._of_function(own, facts, keys)
        if own == "t0" or (cls is dict and all(type(key) is str for key in keys)):
            self.require(f"tuple({own}) == {name(keys)}")
            return [f"{own}[{name(key)}]" for key in keys]
        if kind in (kinds.MODULE, kinds.CLASSES):
            self.require(f"{own} is {name(thing)}")
            self.require(f"tuple(m := vars({own})) == {name(tuple(vars(thing)))}")
            return [f"{own}.__bases__" if k is BASES else f"m[{name(k)}]" for k in keys]
        if kind not in (kinds.INSTANCE, kinds.NAMED_TUPLE, kinds.BY_TYPE.get(cls)):
            self.require(f"{name(kind_of)}({own}, {name(self._call.home)}) is {name(kind)}")
        self.lines.append(f"f, m = {name(kind.parts)}({own}, {name(self._call.attributes)})")
        self.require(f"f == {name(facts)} and tuple(m) == {name(keys)}")
        return [f"m[{name(key)}]" for key in keys]

    def _of_function(self, own: str, facts: Any, keys: Sequence[Any]) -> list[str]:
        (code, (scope, *_)), name = facts, self.name
        self.require(
            f"{own}.__code__ is {name(code.code)} and id(m := {own}.__globals__) == {scope}"
        )
        for absent in (each for each in code.globals if each not in keys):
            self.require(f"{name(absent)} not in m")
        for attribute in (each for key, each in _OF_A_FUNCTION.items() if key not in keys):
            self.require(f"not {own}.{attribute}")
        return [
            f"{own}.{_OF_A_FUNCTION[key]}" if key in _OF_A_FUNCTION else f"m[{name(key)}]"
            for key in keys
        ]


def recogniser(call: Invocation, things: Sequence[Any]) -> Recogniser:
    """It keeps none of the arrays in `things`."""
    writer, met = _Writer(call), 0
    for number, (row, thing) in enumerate(zip(call.rows, things, strict=True)):
        for value, entry in zip(row[3], writer.entries(f"t{number}", row, thing), strict=True):
            if type(value) is not int:
                cls, simple = map(writer.name, value)
                writer.require(f"type(v := {entry}) is {cls} and v == {simple}")
            elif value > met:
                writer.lines.append(f"t{value} = {entry}")
                met = value
            else:
                writer.require(f"{entry} is t{value}")
    apart = [f"id(t{n})" for n, thing in enumerate(things) if type(thing) not in UNSHARED]
    writer.require(f"len({{{', '.join(apart)}}}) == {len(apart)}")
    writer.lines.append(f"return [{', '.join(f't{number}' for number in range(len(things)))}]")
    body = "".join(f"  {line}\n" for line in writer.lines)
    exec(f"def recognise(t0):\n try:\n{body} except KeyError: return None", writer.scope)
    found: Recogniser = writer.scope["recognise"]
    return found

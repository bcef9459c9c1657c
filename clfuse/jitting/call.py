"""One call of a jitted function: the names and roles of all that it can reach."""

import inspect
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from clfuse.graph.recording import free_name
from clfuse.jitting.code import Code
from clfuse.jitting.kinds import (
    ARRAY,
    DICT,
    DICT_INSTANCE,
    FLOAT,
    FUNCTION,
    NAMED_TUPLE,
    SEQUENCE,
    TUPLE,
)
from clfuse.jitting.kinds.base import CELLS, Link
from clfuse.jitting.structure import SPEC, Path, Rows, in_written_order, paths_of

# The keys of the first row, besides the places and keywords of the arguments.
CALLEE, IMPORTED = Link(), Link()
# A longer list of floats is data, and each would be an argument of the kernels.
MAX_LISTED_FLOATS = 32


def split(entries: dict[Any, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The arguments by position and by name, from the first row's entries."""
    args = [value for key, value in entries.items() if type(key) is int]
    return args, {key: value for key, value in entries.items() if type(key) is str}


def codes_in(rows: Rows) -> list[Code]:
    return [facts[0] for kind, facts, _, _ in rows if kind is FUNCTION]


def _parameter_at(signature: inspect.Signature, place: int) -> str:
    for number, each in enumerate(signature.parameters.values()):
        if each.kind is each.VAR_POSITIONAL:
            return f"{each.name}{place - number}"
        if number == place:
            return each.name
    return f"x{place}"


@dataclass(frozen=True)
class Invocation:
    """It holds no array and no float, so it stands for every call with the same rows."""

    rows: Rows
    attributes: frozenset[str]  # the names that the code may use
    home: str
    signature: inspect.Signature

    def numbers_of(self, *kinds: Any) -> list[int]:
        return [number for number, row in enumerate(self.rows) if row[0] in kinds]

    @cached_property
    def arrays(self) -> list[int]:
        return self.numbers_of(ARRAY, SPEC)

    @cached_property
    def _from_arguments(self) -> dict[int, Path]:
        return paths_of(self.rows, lambda key: not isinstance(key, Link))

    @cached_property
    def _paths(self) -> dict[int, Path]:
        return paths_of(self.rows) | self._from_arguments

    def is_passed(self, number: int) -> bool:
        """Whether it is an argument, or is in a list, tuple or dict that is one."""
        path = self._from_arguments.get(number, ())
        containers = (DICT, DICT_INSTANCE, SEQUENCE, TUPLE, NAMED_TUPLE)
        return bool(path) and all(self.rows[row][0] in containers for row, _ in path)

    def is_argument(self, number: int) -> bool:
        return len(self._from_arguments.get(number, ())) == 1

    def listed_floats(self) -> set[int]:
        """Those in long lists."""
        lists = (self.rows[number][3] for number in self.numbers_of(SEQUENCE, TUPLE))
        items = {item for own in lists if len(own) > MAX_LISTED_FLOATS for item in own}
        return items.intersection(self.numbers_of(FLOAT))

    def captured_floats(self) -> list[int]:
        """Those of the function's surroundings and defaults."""
        return [number for number in self.numbers_of(FLOAT) if number not in self._from_arguments]

    def name_of(self, number: int) -> str:
        """As in `params_w1`. A variable's name starts afresh, whichever function has it."""
        words: list[str] = []
        path = self._paths[number]
        for step, (row, key) in enumerate(path):
            if not row and type(key) is int:
                words = [_parameter_at(self.signature, key)]
            elif step and path[step - 1][1] is CELLS:
                words = [self.rows[path[step - 1][0]][1][0].code.co_freevars[key]]
            elif not isinstance(key, Link):
                words = [*words * (self.rows[row][0] is not FUNCTION), str(key)]
        name = re.sub(r"\W+", "_", "_".join(words))[:60]
        return name if name.isidentifier() else f"x{name}" if name.isascii() else "x"

    @cached_property
    def names(self) -> dict[int, str]:
        """Of the arrays and floats, in the order in which they are written in the arguments."""
        leaves, taken = set(self.numbers_of(ARRAY, SPEC, FLOAT)), set[str]()
        numbers = [n for n in in_written_order(self.rows, self._paths) if n in leaves]
        numbers.sort(key=lambda number: number not in self._from_arguments)
        return {number: free_name(self.name_of(number), taken) for number in numbers}

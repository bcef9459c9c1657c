"""One build for many kernels whose texts differ only in numbers, as a triangular loop's do.

Each keeps its own source, with its sizes written out. The driver gets that text once, with the
numbers that differ as further arguments, so it computes the same.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from clfuse.core.layout import DType
from clfuse.ir import nodes as ir
from clfuse.ir.spelling import memory_type
from clfuse.lowering.workspace import MAX_ARGUMENTS

NAME = "general_kernel"
# A few are worth their own builds, in which the compiler knows every size.
_LEAST = 4

_GUARD = re.compile(r"^#if .*\n#error .*\n#endif\n|^ *\n", re.M)
_NUMBER = re.compile(r'"(?:\\.|[^"\\])*"|(?<![\w.$])\d(?:[eEpP][+-]|[\w.])*')
_LITERAL = re.compile(r"(\d+(\.\d+)?(e[+-]\d+)?)([Lfu]?)")
_SUFFIXES: dict[str, DType] = {"L": np.dtype(np.int64), "f": ir.FLOAT, "u": np.dtype(np.uint32)}
_DEFINE = re.compile(r"^#define ([\w$]+) -?\d+$", re.M)
# The compiler must know the length of an array, and that of a loop which it is to unroll.
_CONSTANT = re.compile(r"^ *(?:__local )?\w+ [\w$]+\[.*\].*;|UNROLL for \([^;]*;[^;]*;[^)]*", re.M)


class General(NamedTuple):
    source: str
    # The further arguments, by the place of each text that it stands for.
    numbers: dict[int, tuple[np.generic, ...]]


def _apart(text: str) -> tuple[tuple[Any, ...], list[np.generic]]:
    """The text, with a suffix and a dtype for each number that could vary; and those numbers."""
    text = _GUARD.sub("", text)
    body = text.index("__kernel void (")
    fixed = [found.span() for found in _CONSTANT.finditer(text, body)]
    needed = {word for start, end in fixed for word in re.findall(r"[\w$]+", text[start:end])}
    free = [found.span() for found in _DEFINE.finditer(text, 0, body) if found[1] not in needed]
    pieces: list[Any] = []
    numbers, done = list[np.generic](), 0
    for found in _NUMBER.finditer(text):
        at = found.start()
        is_within = any(start <= at < end for start, end in (fixed if at > body else free))
        if is_within == (at < body) and (literal := _LITERAL.fullmatch(found[0])):
            digits, suffix = literal[1], literal[4]
            dtype = _SUFFIXES.get(suffix, ir.INT if digits.isdigit() else ir.DOUBLE)
            pieces += [text[done:at], suffix, dtype]
            numbers.append(dtype.type(digits))
            done = found.end()
    return (*pieces, text[done:]), numbers


def _general(pieces: tuple[Any, ...], rows: dict[int, list[np.generic]]) -> General:
    names: dict[tuple[Any, ...], str] = {}  # by their type, and their value in each text
    source = pieces[0]
    columns = zip(*rows.values(), strict=True)
    for at, column in zip(range(1, len(pieces), 3), columns, strict=True):
        suffix, dtype, after = pieces[at : at + 3]
        if len(set(column)) == 1:
            source += str(column[0]) + suffix + after
        else:
            source += names.setdefault((dtype, *column), f"cl_number{len(names)}") + after
    further = "".join(f", const {memory_type(key[0])} {name}" for key, name in names.items())
    source = re.sub(r"(?<=__kernel void )(\([^)]*)", rf"{NAME}\1{further}", source)
    numbers = {place: tuple(key[n] for key in names) for n, place in enumerate(rows, start=1)}
    return General(source.replace("$", "cl_name"), numbers)


def generalised(texts: Sequence[str], arguments: Sequence[int]) -> Iterator[General]:
    """For printed kernels without their names, and with so many `arguments` each."""
    alike: dict[tuple[Any, ...], dict[int, list[np.generic]]] = {}
    for place, text in enumerate(texts):
        pieces, numbers = _apart(text)
        alike.setdefault(pieces, {})[place] = numbers
    for pieces, rows in alike.items():
        if len(rows) >= _LEAST:
            general, first = _general(pieces, rows), next(iter(rows))
            if arguments[first] + len(general.numbers[first]) <= MAX_ARGUMENTS:
                yield general

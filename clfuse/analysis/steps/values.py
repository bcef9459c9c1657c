"""A variable's bytes as a Python value, and that value as text."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from clfuse.analysis.steps.memory import Contents
from clfuse.source.tree import AddressSpace, CType

_MAX_SHOWN = 16  # items of an array


@dataclass(frozen=True, repr=False)
class Address:
    """`offset` elements past the start of a tensor's buffer, a local array or a variable.

    `tensor` is None for a pointer that is near none of them, and `offset` is then its address.
    """

    tensor: str | None
    offset: int

    def __repr__(self) -> str:
        if self.tensor is None:
            return hex(self.offset) if self.offset else "NULL"
        return f"{self.tensor} {'+-'[self.offset < 0]} {abs(self.offset)}"


Locate = Callable[[int, AddressSpace], Address]


def innermost(ctype: CType) -> CType:
    return innermost(ctype.inner) if ctype.kind in ("array", "vector") else ctype


def _part(held: Contents, offset: int, ctype: CType) -> Contents:
    return Contents(*(each[offset : offset + ctype.size] for each in held))


def _numbers(held: Contents, ctype: CType) -> Any:
    shape, strides = [], []
    while ctype.kind != "scalar":
        shape.append(ctype.count)
        ctype = ctype.inner
        strides.append(ctype.size)
    assert ctype.dtype is not None
    numbers = np.ndarray(shape, ctype.dtype, held.data, strides=strides).copy()
    is_set = np.ndarray([*shape, ctype.size], bool, held.is_set, strides=[*strides, 1]).all(-1)
    if is_set.all():
        return numbers[()]
    numbers[~is_set] = 0
    return np.ma.masked_array(numbers, ~is_set) if is_set.any() else None


def value_of(held: Contents, ctype: CType, locate: Locate) -> Any:
    """None if it is not set. An array that is set in part is masked."""
    if not any(held.is_set):
        return None
    if innermost(ctype).kind == "scalar":
        return _numbers(held, ctype)
    if ctype.kind == "array":
        parts = (_part(held, n * ctype.inner.size, ctype.inner) for n in range(ctype.count))
        return [value_of(part, ctype.inner, locate) for part in parts]
    if ctype.kind == "struct":
        return {
            name: value_of(_part(held, offset, member), member, locate)
            for name, offset, member in ctype.members
        }
    if ctype.kind == "pointer":
        return locate(int.from_bytes(held.data, "little"), ctype.inner.space)
    return None


def spelt(value: Any) -> str:
    """On one line, with ? for whatever is not set."""
    if value is None or value is np.ma.masked:
        return "?"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {spelt(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list | np.ndarray):
        most = max(_MAX_SHOWN // max(np.size(value[0]), 1), 4)
        return "[" + ", ".join([*map(spelt, value[:most]), *["…"] * (len(value) > most)]) + "]"
    return str(value).lower() if isinstance(value, np.bool_) else str(value)

"""The parts of the key in `x[key]`."""

from typing import Any

import numpy as np


def parts_of(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def is_range(part: Any) -> bool:
    return part is None or part is ... or isinstance(part, slice)


def is_int(part: Any) -> bool:
    return issubclass(type(part), int | np.integer) and type(part) is not bool


def is_basic(key: Any) -> bool:
    return all(is_range(part) or is_int(part) for part in parts_of(key))


def is_cell(key: Any, rank: int) -> bool:
    """Whether it picks one cell, as a scalar."""
    return len(parts_of(key)) == rank and all(map(is_int, parts_of(key)))

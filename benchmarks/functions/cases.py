"""A function with its inputs, and what it means to give NumPy's answer."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

Sizes = tuple[int, ...]

# Sums go in another order, and exp and its kin differ in their last bits. So at the small sizes,
# floats may be off by this many roundings of their array's largest cell. All else must be equal.
ROUNDINGS = 16


@dataclass(frozen=True)
class Case:
    fn: Callable[..., Any]
    inputs: Callable[..., tuple[Any, ...]]  # from a random generator and the sizes
    small: Sizes
    large: Sizes  # where NumPy takes 50 ms or more
    is_whole: bool

    def arguments(self, sizes: Sizes) -> tuple[Any, ...]:
        return self.inputs(np.random.default_rng(0), *sizes)


CASES: dict[str, Case] = {}


def _listed(is_whole: bool, inputs: Callable[..., Any], small: Sizes, large: Sizes) -> Any:
    def add(fn):
        CASES[fn.__name__] = Case(fn, inputs, small, large, is_whole)
        return fn

    return add


def whole(inputs: Callable[..., Any], small: Sizes, large: Sizes) -> Any:
    """It works on whole arrays: its loops, if any, are over time, taps, heads or directions."""
    return _listed(True, inputs, small, large)


def looped(inputs: Callable[..., Any], small: Sizes, large: Sizes) -> Any:
    """It has a Python loop along an axis of its data: over rows, columns, levels or cells."""
    return _listed(False, inputs, small, large)


def outcome(fn: Callable[..., Any], args: tuple[Any, ...]) -> dict[str, Any]:
    """All that a call on copies of `args` leaves behind."""
    args = copy.deepcopy(args)
    return {"result": fn(*args), "arguments": args}


def _leaves(value: Any, where: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{where}[{key!r}]")
    else:
        yield where, value


def _types(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_types, value))
    return type(value).__name__, getattr(value, "dtype", None), np.shape(value)


def wrong_values(got: Any, expected: Any, roundings: float = ROUNDINGS) -> Iterator[str]:
    for (where, ours), (_, theirs) in zip(_leaves(got), _leaves(expected), strict=True):
        if np.asarray(theirs).dtype.kind == "f":
            # A NaN or an infinity on either side fails: no function here should give one.
            error, unit = np.max(abs(ours - theirs)), np.spacing(np.max(abs(theirs)))
            if not error <= roundings * unit:
                yield f"{where} is off by {error:.3g}, which is {error / unit:.3g} roundings"
        elif wrong := np.count_nonzero(ours != theirs):
            yield f"{where} differs in {wrong} of {np.size(theirs)} cells"


def differences(got: Any, expected: Any, roundings: float = ROUNDINGS) -> list[str]:
    """Each way in which one outcome is not the other."""
    if _types(got) != _types(expected):
        return [f"the types are {_types(got)}, not {_types(expected)}"]
    return list(wrong_values(got, expected, roundings))

"""The `grid=` and `start=` of a kernel that is written by hand, checked."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from clfuse.core.errors import OptionError, UnsupportedError, whole_number
from clfuse.core.layout import Array, Spec
from clfuse.graph.capture import Argument

_MAX_ITEMS = 2**31 - 1  # Ids are ints.


@dataclass(frozen=True)
class _Fixed:
    """A grid that was given as numbers, and so is right for one set of shapes."""

    sizes: Any
    shapes: list[tuple[int, ...]]

    def __call__(self, *arguments: Argument) -> Any:
        if _shapes(*arguments) != self.shapes:
            raise UnsupportedError(
                f"grid={self.sizes!r} is for these arguments alone, so no other shape can be "
                "tried. Give a function of the arguments, as in grid=lambda x: x.shape[0]."
            )
        return self.sizes


def _shapes(*arguments: Argument) -> list[tuple[int, ...]]:
    return [given.shape for given in arguments if isinstance(given, Spec)]


def grid_function(grid: Any, parameters: Mapping[str, Argument]) -> Callable[..., Any] | None:
    is_fixed = grid is not None and not callable(grid)
    return _Fixed(grid, _shapes(*parameters.values())) if is_fixed else grid


def grid_sizes(grid: Callable[..., Any], parameters: Mapping[str, Argument]) -> tuple[int, ...]:
    """The (batches, rows, columns) of work-items."""
    try:
        inspect.signature(grid).bind(*parameters.values())
    except TypeError as error:
        raise OptionError(
            f"cf.kernel calls grid({', '.join(parameters)}), and cannot: {error}."
        ) from None
    given = grid(*parameters.values())
    sizes = tuple(given) if isinstance(given, tuple | list) else (given,)
    if not 1 <= len(sizes) <= 3:
        raise OptionError(
            f"grid is {given!r}, but must be a number of work-items, (rows, columns), or "
            "(batches, rows, columns)."
        )
    checked = (whole_number(f"In grid={given!r}, a size", n, 0, _MAX_ITEMS) for n in sizes)
    return (1, 1, *checked)[-3:]


def starts_of(start: Any, results: Mapping[str, Spec]) -> dict[str, Array]:
    """What each result holds at first, for those that `start` gives a number."""
    numbers = start if isinstance(start, tuple | list) else [start] * len(results)
    if len(numbers) != len(results):
        raise OptionError(
            f"start is {start!r}, but must be a number, or one for each of {', '.join(results)}."
        )
    return {
        name: np.broadcast_to(_held(number, name, spec), spec.shape)
        for (name, spec), number in zip(results.items(), numbers, strict=True)
        if number is not None
    }


def _held(number: Any, name: str, spec: Spec) -> Array:
    if not isinstance(number, int | float | np.bool_ | np.integer | np.floating):
        raise OptionError(f"start is {number!r:.60}, but must be a number.")
    exact = number.item() if isinstance(number, np.generic) else number
    try:
        with np.errstate(over="raise"):
            held = np.array(exact, spec.dtype)
    except (ArithmeticError, ValueError):
        held = None
    if held is None or (spec.dtype.kind != "f" and held.item() != exact):
        raise OptionError(f"start is {number!r}, which does not fit {name}, of {spec.dtype}.")
    return held

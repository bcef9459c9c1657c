"""Every error that a user can cause."""

import inspect
import linecache
import operator
from collections.abc import Collection
from typing import Any

_LIBRARIES = ("clfuse", "numpy", "contextlib")

Line = tuple[str, int]  # a file, and a line's number in it


class _Located(str):
    """A message that ends with the user's line."""

    cause: str

    def __radd__(self, before: str) -> "_Located":
        """So that a line noted earlier, by `at_user_line("")`, can be added to a message."""
        joined = _Located(f"{before}{self}")
        joined.cause = before + self.cause
        return joined


class ClfuseError(Exception):
    """The base of all clfuse errors."""

    @property
    def cause(self) -> str:
        """The message, without the user's line."""
        message = self.args[0] if self.args else ""
        return message.cause if isinstance(message, _Located) else str(self)


class OptionError(ClfuseError, ValueError):
    """An option or parameter has a value that is not allowed."""


class ShapeError(ClfuseError, ValueError):
    """Shapes or strides do not fit together."""


class IndexingError(ShapeError, IndexError):
    """An index does not fit its tensor. If it is out of range, the fields say how."""

    index: int | None = None
    axis: int | None = None
    size: int | None = None

    @classmethod
    def out_of_range(cls, index: int, axis: int, size: int, where: str) -> "IndexingError":
        """In NumPy's words. `where` is what `at_user_line` added where the index was used."""
        error = cls(f"index {index} is out of bounds for axis {axis} with size {size}" + where)
        error.index, error.axis, error.size = index, axis, size
        return error


class DTypeError(ClfuseError, TypeError):
    """A value has a type that does not fit."""


class ParameterError(DTypeError):
    """A reference takes `name`, and the kernel has no such parameter."""

    name: str = ""


class UnsupportedError(ClfuseError, TypeError):
    """The request is reasonable, but clfuse or the device cannot do it."""


class LimitError(ClfuseError, ValueError):
    """The input is past a stated limit."""


class WriterError(ClfuseError, ValueError):
    """A `KernelWriter` was misused."""


class DeviceError(ClfuseError, RuntimeError):
    """There is no such device, or a kernel could not run on it."""


class BuildError(DeviceError):
    """The driver rejected a kernel's source."""

    places: tuple[tuple[int, int, str], ...] = ()  # each error's line, column and message


class KernelLimitError(BuildError, LimitError):
    """A kernel was built, and needs more than the device has."""


class CrashError(DeviceError):
    """A kernel killed the process that ran it."""


class CheckError(ClfuseError, AssertionError):
    """A kernel's result is wrong."""


def user_line() -> Line | None:
    """The innermost line of the user's own code that is running."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else None


def at_line(where: Line | None, message: str, after: str = "") -> str:
    """Add that line to `message`, and then `after`."""
    if where is None:
        return message + after
    path, number = where
    line = linecache.getline(path, number).strip()
    located = _Located(f"{message}\n  at {path}, line {number}: {line}{after}")
    located.cause = message
    return located


def at_user_line(message: str, after: str = "") -> str:
    return at_line(user_line(), message, after)


def whole_number(name: str, value: Any, low: int, high: int | None = None) -> int:
    """Return `value` as an int in [low, high], or raise an error that names it."""
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None or number < low or (high is not None and number > high):
        allowed = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise OptionError(f"{name} is {value!r}, but must be a whole number {allowed}.")
    return number


def whole_pair(
    name: str, value: Any, low: int, high: tuple[int | None, int | None] = (None, None)
) -> tuple[int, int]:
    """Return `value` as a (rows, columns) pair of ints."""
    try:
        rows, columns = value
    except (TypeError, ValueError):
        raise OptionError(
            f"{name} is {value!r}, but must be a (rows, columns) pair such as (4, 8)."
        ) from None
    return (
        whole_number(f"In {name}={value!r}, the number of rows", rows, low, high[0]),
        whole_number(f"In {name}={value!r}, the number of columns", columns, low, high[1]),
    )


def one_of(name: str, value: Any, allowed: Collection[str]) -> str:
    """Return `value` if it is one of the `allowed` names."""
    if not isinstance(value, str) or value not in allowed:
        choices = ", ".join(map(repr, allowed))
        raise OptionError(f"{name} is {value!r}, but must be one of {choices}.")
    return value

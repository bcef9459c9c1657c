"""Put an exception into words, with the line of the user's own code that it came from."""

import functools
import linecache
import traceback
from collections.abc import Callable
from typing import Any

from clfuse.core.errors import ClfuseError

_LIBRARIES = ("clfuse", "numpy", "contextlib")
_LONGEST = 600


class AnswerError(Exception):
    """The student's own function raised. The message says what, and where."""


def described(error: BaseException) -> str:
    """With no path, since a notebook's cell has another on each run."""
    if isinstance(error, ClfuseError):
        text = error.cause
    else:
        text = traceback.format_exception_only(error)[-1].strip()
    frames = [
        (frame, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).split(".")[0] not in _LIBRARIES
    ]
    if not frames:
        return text[:_LONGEST]
    # Deeper frames may be those of any library that the first one's code has called.
    home = frames[0][0].f_globals
    frame, number = next(each for each in reversed(frames) if each[0].f_globals is home)
    line = linecache.getline(frame.f_code.co_filename, number).strip()
    where = f"line {number}, in {frame.f_code.co_name}"
    return f"{text[:_LONGEST]}\n  On {where}" + (f":\n    {line}" if line else ".")


def watched(build: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, whose exceptions can be told from those of the exercise."""

    @functools.wraps(build)
    def call(*args: Any) -> Any:
        try:
            return build(*args)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # Also exit(), which would end the notebook's cell.
            raise AnswerError(described(error)) from error

    return call

"""The exercises by name: the course's, and those that a teacher has defined."""

import difflib
import functools
import importlib
import pkgutil
from typing import Any

from clfuse.core.errors import DTypeError, OptionError
from clfuse.exercises import course
from clfuse.exercises.feedback import Verdict, unanswered
from clfuse.exercises.kernels import OpenCLKernel, WriterKernel
from clfuse.exercises.number import Number

Exercise = Number | OpenCLKernel | WriterKernel

_defined: dict[str, Exercise] = {}


@functools.cache
def built_in() -> dict[str, Exercise]:
    found: dict[str, Exercise] = {}
    for module in pkgutil.iter_modules(course.__path__):
        if not module.name.startswith("_"):
            own = importlib.import_module(f"{course.__name__}.{module.name}").EXERCISES
            assert not (twice := own.keys() & found.keys()), f"Two lessons set {twice}."
            found |= own
    return found


def known() -> dict[str, Exercise]:
    return built_in() | _defined


def define(name: str, exercise: Exercise) -> None:
    """Make `attempt(name, ...)` judge by this exercise. It replaces any of yours of that name."""
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise OptionError(f"An exercise's name is one line of text, but got {name!r:.60}.")
    if not isinstance(exercise, Exercise):
        raise DTypeError(
            f"define takes a Number, an OpenCLKernel or a WriterKernel, but got {exercise!r:.60}."
        )
    if name in built_in():
        raise OptionError(f"The course has an exercise {name!r} already. Choose another name.")
    _defined[name] = exercise


def attempt(name: str, answer: Any) -> Verdict:
    """Judge an answer to the exercise of this name. `...` stands for no answer yet.

    A wrong answer raises nothing, so that a notebook runs on past it.
    """
    exercises = known()
    if not isinstance(name, str) or name not in exercises:
        close = difflib.get_close_matches(str(name), exercises, 1)
        raise OptionError(
            f"There is no exercise {name!r:.60}. "
            + "".join(f"Did you mean {each!r}? " for each in close)
            + "If it is your teacher's, first import the file that defines it."
        )
    if answer is ... or answer is None:
        return unanswered(exercises[name].hint)
    return exercises[name].judge(answer)

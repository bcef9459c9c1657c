"""What the lessons need: exercises that check themselves, and excerpts of a program's source."""

from typing import Any

from clfuse.core.errors import one_of
from clfuse.exercises.feedback import Verdict
from clfuse.exercises.kernels import KERNELS
from clfuse.exercises.predictions import PREDICTIONS
from clfuse.exercises.source import excerpt

__all__ = ["attempt", "excerpt"]


def attempt(name: str, answer: Any) -> Verdict:
    """Judge an answer to the exercise of this name. `...` stands for no answer yet.

    A wrong answer raises nothing, so that a notebook runs on past it.
    """
    one_of("The exercise", name, [*PREDICTIONS, *KERNELS])
    exercise = PREDICTIONS.get(name) or KERNELS[name]
    if answer is ... or answer is None:
        return Verdict(False, "Not answered yet. Replace the three dots.", exercise.hint)
    return exercise.judge(answer)

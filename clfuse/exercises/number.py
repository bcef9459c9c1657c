"""An exercise whose answer is a number, or a few."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, OptionError
from clfuse.exercises.feedback import Verdict, solved, unsolved

Answer = float | tuple[float, ...]


def _as_numbers(answer: Any) -> tuple[Any, ...]:
    """Empty if it is not a number or a sequence of them."""
    answer = answer.tolist() if isinstance(answer, np.ndarray) else answer
    parts = answer if isinstance(answer, tuple | list) else [answer]
    is_numeric = all(isinstance(p, numbers.Real) and not isinstance(p, bool) for p in parts)
    return tuple(parts) if is_numeric else ()


def _is_close(given: Any, known: Any) -> bool:
    """Loose enough for arithmetic in floats, and too tight for any count that is off by one."""
    try:
        a, b = float(given), float(known)
    except OverflowError:
        return False
    if isinstance(given, numbers.Integral) and isinstance(known, numbers.Integral):
        return int(given) == int(known)
    is_count = isinstance(known, numbers.Integral)
    return math.isclose(a, b, rel_tol=1e-6) and not (is_count and abs(a - b) >= 0.5)


def _agree(given: tuple[Any, ...], known: Answer) -> bool:
    return all(_is_close(a, b) for a, b in zip(given, _as_numbers(known), strict=True))


def _shown(answer: Any) -> str:
    try:
        return f"{answer!r:.60}" if not _as_numbers(answer) else f"{answer!s:.60}"
    except Exception:  # As for an int of thousands of digits.
        return f"that {type(answer).__name__}"


@dataclass(frozen=True)
class Number:
    """`because` is shown once it is solved. `slips` has a reply for each likely wrong answer."""

    answer: Answer
    because: str = ""
    hint: str = ""
    slips: Mapping[Answer, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        own = _as_numbers(self.answer)
        if not own or not _agree(own, self.answer):
            raise DTypeError(
                f"A Number's answer is a number or a tuple of them, but got {_shown(self.answer)}."
            )
        if not isinstance(self.slips, Mapping):
            raise DTypeError('slips is a dict, as in {3840: "That is the number of cells."}.')
        if not all(isinstance(x, str) for x in (self.because, self.hint, *self.slips.values())):
            raise DTypeError("because, hint and the replies to slips must be text.")
        for slip in self.slips:
            if len(_as_numbers(slip)) != len(own) or _agree(own, slip):
                raise OptionError(
                    f"The slip {slip!r:.60} must have the form of the answer, {self.answer!r}, "
                    "and differ from it."
                )

    def judge(self, answer: Any) -> Verdict:
        given, length = _as_numbers(answer), len(_as_numbers(self.answer))
        if len(given) != length:
            forms = {1: "one number", 2: "a pair of numbers, such as (2, 7)"}
            form = forms.get(length, f"a tuple of {length} numbers")
            return unsolved(f"The answer is {form}, but you gave {_shown(answer)}.", self.hint)
        if _agree(given, self.answer):
            return solved(self.because, self.hint)
        found = (text for slip, text in self.slips.items() if _agree(given, slip))
        other = f"It is not {_shown(answer)}." + " Try the hint." * bool(self.hint)
        return unsolved(next(found, other), self.hint)

"""What an exercise says of an answer."""

import html
from dataclasses import dataclass
from typing import Literal

from matplotlib.figure import Figure

from clfuse.plots.page import html_page


@dataclass(frozen=True, repr=False)
class Verdict:
    """True if the exercise is solved. A notebook shows the hint folded away.

    The `outcome` is "unjudged" where no fault was found, but the check proves nothing.
    """

    outcome: Literal["solved", "unsolved", "unanswered", "unjudged"]
    text: str
    hint: str
    figure: Figure | None = None

    @property
    def ok(self) -> bool:
        return self.outcome == "solved"

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        page = html_page(self.text, [self.figure] if self.figure else [])
        hint = f"<details><summary>Hint</summary>{html.escape(self.hint)}</details>"
        return page if self.ok or not self.hint else page + hint


def solved(text: str, hint: str) -> Verdict:
    return Verdict("solved", f"Solved. {text}".rstrip(), hint)


def unsolved(text: str, hint: str, figure: Figure | None = None) -> Verdict:
    return Verdict("unsolved", f"Not solved yet. {text}", hint, figure)


def unanswered(hint: str, text: str = "Replace the three dots.") -> Verdict:
    return Verdict("unanswered", f"Not answered yet. {text}", hint)


def unjudged(text: str, hint: str) -> Verdict:
    return Verdict("unjudged", f"Not judged. {text}", hint)

"""What an exercise says of an answer."""

import html
from dataclasses import dataclass

from matplotlib.figure import Figure

from clfuse.plots.page import html_page


@dataclass(frozen=True, repr=False)
class Verdict:
    """True if the exercise is solved. A notebook shows the hint folded away."""

    ok: bool
    text: str
    hint: str
    figure: Figure | None = None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        page = html_page(self.text, [self.figure] if self.figure else [])
        hint = f"<details><summary>Hint</summary>{html.escape(self.hint)}</details>"
        return page if self.ok else page + hint


def solved(text: str, hint: str) -> Verdict:
    return Verdict(True, f"Solved. {text}", hint)


def unsolved(text: str, hint: str, figure: Figure | None = None) -> Verdict:
    return Verdict(False, f"Not solved yet. {text}", hint, figure)

"""The few lines of a kernel that a lesson is about, picked by their words."""

from __future__ import annotations

import itertools
import textwrap
from typing import TYPE_CHECKING

from clfuse.core.errors import OptionError

if TYPE_CHECKING:
    from clfuse.program import Program


class Excerpt(str):
    """OpenCL, which a notebook shows highlighted."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_markdown_(self) -> str:
        fence = "`" * max(3, self.count("`") + 1)  # Longer than any in a user's comments.
        return f"{fence}c\n{self}\n{fence}"


def _sections(body: list[str]) -> list[str]:
    """Runs of lines between blank ones, each with the blank line that ends it."""
    return [f"{section}\n" for section in "\n".join(body).split("\n\n")]


def excerpt(program: Program, *words: str, lines: bool = False) -> Excerpt:
    """The sections of the last kernel's body that hold any of `words`, or with `lines` the lines.

    With no words, the whole kernel without the constants above it.
    """
    source = program.kernels[-1].source.splitlines()
    start = next((n for n, line in enumerate(source) if "__kernel" in line), 0)
    if not words:
        return Excerpt("\n".join(source[start:]).strip())
    if "{" in source[start:]:
        source = source[source.index("{", start) + 1 : -1]
    parts = source if lines else _sections(source)
    for word in words:
        if not any(word in part for part in parts):
            raise OptionError(f"The kernel's body has no {word!r}. Print .source to see it all.")
    runs = itertools.groupby(parts, key=lambda part: any(word in part for word in words))
    shown = [textwrap.dedent("\n".join(run)).rstrip() for is_wanted, run in runs if is_wanted]
    # The branches of an edge often repeat a line.
    return Excerpt("\n// ...\n".join(dict.fromkeys(shown)))

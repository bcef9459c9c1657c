"""Everything that the user has chosen, as one frozen value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from clfuse.core.options import Options
from clfuse.explorer.state.recipe import Recipe
from clfuse.program import Program

PREDICTED = ("work_items", "regions", "compute_counts")
MEASURED = ("owners", "accesses", "error")
VIEWS = PREDICTED + MEASURED


@dataclass(frozen=True, eq=False)
class Given:
    """The user's own program, and their data if they gave any."""

    program: Program
    args: tuple[Any, ...] = ()


@dataclass(frozen=True)
class State:
    subject: Recipe | Given
    options: Options
    view: str = "work_items"
    kernel: int | None = None  # None is the kernel with the most work
    batch: int = 0
    work_item: tuple[int, int] = (0, 0)
    operator: int | None = None  # the place in the chain of the one whose lines are highlighted

    @property
    def recipe(self) -> Recipe | None:
        return self.subject if isinstance(self.subject, Recipe) else None

    @property
    def args(self) -> tuple[Any, ...]:
        return self.subject.args if isinstance(self.subject, Given) else ()

"""Everything that the user has chosen, as one frozen value."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from clfuse.core.options import Options
from clfuse.explorer.state.recipe import Recipe
from clfuse.graph.fusion import GroupKey
from clfuse.lowering.plan import Generated, Plan
from clfuse.program import Program, plan_of

ERROR_VIEW = "error"  # the map that a wrong run turns to

# What was set for one kernel alone. The keys outlast options that add or remove other kernels.
KernelOptions = Mapping[GroupKey, Mapping[str, Any]]


def kernel_options_of(plan: Plan) -> KernelOptions:
    origin = plan.unedited.origin
    found = origin.kernel_options if isinstance(origin, Generated) else {}
    return {key: own for key, own in found.items() if own}


@dataclass(frozen=True, eq=False)
class Given:
    """The user's own program, and their data if they gave any."""

    program: Program
    args: tuple[Any, ...] = ()


@dataclass(frozen=True)
class State:
    subject: Recipe | Given
    options: Options  # for every kernel
    view: str = "work_items"
    kernel: int | None = None  # None is the kernel with the most work
    batch: int = 0
    work_item: tuple[int, int] = (0, 0)
    operator: int | None = None  # the place in the chain of the one whose lines are highlighted
    kernel_options: KernelOptions = field(default_factory=dict)

    @property
    def recipe(self) -> Recipe | None:
        return self.subject if isinstance(self.subject, Recipe) else None

    @property
    def args(self) -> tuple[Any, ...]:
        return self.subject.args if isinstance(self.subject, Given) else ()

    def has_program_of(self, other: State) -> bool:
        """Whether the two differ at most in what is looked at."""
        ours, theirs = ((s.subject, s.options, s.kernel_options) for s in (self, other))
        return ours == theirs

    def with_options(self, changes: Mapping[str, Any]) -> State:
        """These options for every kernel, in place of any kernel's own."""
        kept = {
            key: rest
            for key, own in self.kernel_options.items()
            if (rest := {name: value for name, value in own.items() if name not in changes})
        }
        return replace(self, options=self.options.updated(changes), kernel_options=kept)

    def with_options_of(self, program: Program) -> State:
        plan = plan_of(program)
        return replace(self, options=plan.options, kernel_options=kernel_options_of(plan))

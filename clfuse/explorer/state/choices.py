"""Everything that the user has chosen, as one frozen value."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from clfuse.core.errors import OptionError
from clfuse.core.options import PROGRAM_WIDE, Options
from clfuse.explorer.state.launching import LaunchChoices, launch_of
from clfuse.explorer.state.recipe import Recipe
from clfuse.graph.fusion import GroupKey
from clfuse.lowering.launch import Text
from clfuse.lowering.plan import Edited, Generated, Plan
from clfuse.program import Program, plan_of

# The maps that a failed check turns to.
ERROR_VIEW, RACES_VIEW, ACCESSES_VIEW = "error", "races", "accesses"

# What a selection stays on along one axis as the tiles change: a cell, or a place among the tiles.
Anchor = int | Literal["edge", "end"]

# What was set for one kernel alone. The keys outlast options that add or remove other kernels.
KernelOptions = Mapping[GroupKey, Mapping[str, Any]]


def kernel_options_of(plan: Plan) -> KernelOptions:
    origin = plan.unedited.origin
    found = origin.kernel_options if isinstance(origin, Generated) else {}
    return {key: own for key, own in found.items() if own}


def edits_of(plan: Plan) -> Mapping[int, Text]:
    return plan.origin.texts if isinstance(plan.origin, Edited) else {}


@dataclass(frozen=True, eq=False)
class Given:
    """The user's own program before any edit, and their data if they gave any."""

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
    edits: Mapping[int, Text] = field(default_factory=dict)  # by the kernel's number
    launch: LaunchChoices | None = None  # None is the launch that cf.opencl was given
    anchor: tuple[Anchor, Anchor] | None = None
    mode: Literal["item", "group"] | None = None  # what is stepped through
    step: int = 0
    zoom: Any = None  # a frozen value, which only the maps read
    cell: tuple[str, tuple[int, ...]] | None = None  # a tensor's name, and an index
    line: int | None = None

    @property
    def recipe(self) -> Recipe | None:
        return self.subject if isinstance(self.subject, Recipe) else None

    @property
    def args(self) -> tuple[Any, ...]:
        return self.subject.args if isinstance(self.subject, Given) else ()

    @property
    def launch_choices(self) -> LaunchChoices:
        subject = self.subject
        found = self.launch or (isinstance(subject, Given) and launch_of(plan_of(subject.program)))
        if not found:
            raise OptionError("Only a kernel from cf.opencl has sizes, defines and scalars to set.")
        return found

    def with_launch(self, changes: Mapping[str, Any]) -> State:
        return replace(self, launch=self.launch_choices.updated(changes))

    def has_program_of(self, other: State) -> bool:
        """Whether the two differ at most in what is looked at."""
        ours, theirs = ((s.options.device, s.edits, s.launch) for s in (self, other))
        return self.has_schedule_of(other) and ours == theirs

    def has_schedule_of(self, other: State) -> bool:
        """Whether an edit of either one's kernels fits the other's."""
        ours, theirs = (
            (s.subject, replace(s.options, device=None), s.kernel_options) for s in (self, other)
        )
        return ours == theirs

    def with_options(self, changes: Mapping[str, Any]) -> State:
        """These options for every kernel, in place of any kernel's own."""
        kept = {
            key: rest
            for key, own in self.kernel_options.items()
            if (rest := {name: value for name, value in own.items() if name not in changes})
        }
        return replace(self, options=self.options.updated(changes), kernel_options=kept)

    def with_kernel_options(self, key: GroupKey, changes: Mapping[str, Any]) -> State:
        """These options for one kernel, but for those that only a whole program has."""
        state = self.with_options({n: v for n, v in changes.items() if n in PROGRAM_WIDE})
        checked = Options().updated(changes)
        own = {name: checked[name] for name in changes if name not in PROGRAM_WIDE}
        if not own:
            return state
        known = state.kernel_options
        return replace(state, kernel_options={**known, key: {**known.get(key, {}), **own}})

    def with_options_of(self, program: Program) -> State:
        plan = plan_of(program)
        return replace(self, options=plan.options, kernel_options=kernel_options_of(plan))

"""Which launches need run only once, and which temporaries can share a buffer."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from clfuse.core.layout import Spec, bytes_of
from clfuse.ir import nodes as ir
from clfuse.lowering.launch import Role
from clfuse.lowering.plan import Plan

# The arguments of each launch, in the order that they run.
Uses = Sequence[Sequence[ir.Argument]]


@dataclass(frozen=True)
class Storage:
    # The places of the launches that pack or pad constants. What they store is a constant too.
    once: frozenset[int]
    # The bytes of each buffer, and the buffer of each temporary that the other launches store.
    sizes: tuple[int, ...]
    buffer_of: Mapping[str, int]


def _run_once(uses: Uses, fixed: set[str], preparing: Collection[int]) -> set[int]:
    """`fixed` starts with every buffer that might never change, and loses those that do."""
    stored = [{a.buffer for a in arguments if a.kind == "out"} for arguments in uses]
    fixed.difference_update(*(names for at, names in enumerate(stored) if at not in preparing))
    once, before = set(preparing), None
    while once != before:  # A later launch may store another part of the same temporary.
        before = set(once)
        for place in sorted(once):
            if any(a.buffer not in fixed for a in uses[place]):
                once.remove(place)
                fixed -= stored[place]
    return once


def storage_for(
    uses: Uses,
    temporaries: Mapping[str, Spec],
    constants: Collection[str],
    preparing: Collection[int],
) -> Storage:
    """Largest first, each temporary takes the first buffer that is free for all its life."""
    fixed = {*temporaries, *constants}
    once = _run_once(uses, fixed, preparing)
    first: dict[str, int] = {}
    lives: dict[str, int] = {}  # a bit for each launch, from the first that uses it to the last
    for place, arguments in enumerate(uses):
        for name in (a.buffer for a in arguments):
            if name in temporaries and name not in fixed:
                lives[name] = (2 << place) - (1 << first.setdefault(name, place))
    needs = {name: bytes_of(temporaries[name]) for name in lives}
    sizes: list[int] = []
    busy: list[int] = []
    buffer_of = {}
    for name in sorted(needs, key=needs.__getitem__, reverse=True):
        number = next((n for n, taken in enumerate(busy) if not taken & lives[name]), len(busy))
        if number == len(busy):
            sizes.append(needs[name])
            busy.append(0)
        busy[number] |= lives[name]
        buffer_of[name] = number
    return Storage(frozenset(once), tuple(sizes), buffer_of)


def storage_of(plan: Plan) -> Storage:
    """A kernel that computes runs in every call, even on constants: its time is the function's."""
    return storage_for(
        [launch.arguments for launch in plan.launches],
        {name: plan.tensors[name] for name in plan.temporaries},
        [*plan.constants, *plan.numbers],
        {place for place, launch in enumerate(plan.launches) if launch.role is not Role.COMPUTE},
    )

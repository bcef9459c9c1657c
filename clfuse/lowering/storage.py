"""Which launches need run only once, and which temporaries can share a buffer."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from clfuse.core.layout import Spec, bytes_of
from clfuse.ir import nodes as ir

# The arguments of each launch, in the order that they run.
Uses = Sequence[Sequence[ir.Argument]]


@dataclass(frozen=True)
class Storage:
    # The places of the launches that depend on constants alone. What they store is a constant too.
    once: frozenset[int]
    # The bytes of each buffer, and the buffer of each temporary that the other launches store.
    sizes: tuple[int, ...]
    buffer_of: Mapping[str, int]


def _run_once(uses: Uses, fixed: set[str]) -> set[int]:
    """`fixed` starts with every buffer that might never change, and loses those that do."""
    stored = [{a.buffer for a in arguments if a.kind == "out"} for arguments in uses]
    once, before = {place for place, names in enumerate(stored) if names}, None
    while once != before:  # A later launch may store another part of the same temporary.
        before = set(once)
        for place in sorted(once):
            if any(a.buffer not in fixed for a in uses[place]):
                once.remove(place)
                fixed -= stored[place]
    return once


def storage_for(uses: Uses, temporaries: Mapping[str, Spec], constants: Collection[str]) -> Storage:
    """Largest first, each temporary takes the first buffer that is free for all its life."""
    fixed = {*temporaries, *constants}
    once = _run_once(uses, fixed)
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

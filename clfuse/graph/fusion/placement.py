"""Give each version of an array that changes a buffer, so that an update costs only its part.

A kernel stores its part into the buffer of the version before, if no later kernel and no other
work-item still needs that. Else it takes the cheaper of two ways: through a temporary of the part's
size, or into a second buffer, which is first given the cells that it lacks. A buffer has to hold
only the cells of its version that something will read.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from clfuse.core.layout import Layout, Spec
from clfuse.graph import views
from clfuse.graph.boxes import (
    MAX_BOXES,
    Box,
    box_around,
    cells_in,
    covering,
    exact_box,
    in_step,
    may_overlap,
    whole,
    without,
)
from clfuse.graph.fusion.copies import copies_of
from clfuse.graph.fusion.groups import Fusion, Group, Output, Write
from clfuse.graph.nodes import (
    Input,
    Literal,
    Move,
    Node,
    Update,
    base_of,
    buffers_of,
    is_fill,
    memory_layout,
)

_COPIES = (
    "The next update goes to another buffer, since the array is an argument or is still to be "
    "read. That buffer first needs the cells which stay as they are."
)
_FILLS = "A new array is filled only where no update replaces its cells."
_WAITS = (
    "The kernel before it reads cells that this part replaces, and its work-items run in any "
    "order. So the part waits in a temporary until all have read."
)


class _Spare(NamedTuple):
    """The buffer of an earlier version, and the boxes in which it still agrees with this one."""

    version: Node
    agrees: list[Box]


def _reads(group: Group) -> Iterator[tuple[Node, Layout]]:
    """Each value that the kernel reads, and the cells of it."""
    for node in sorted(group.reads, key=lambda node: node.number):
        for source in node.inputs if isinstance(node, Move) else (node,):
            yield base_of(source), memory_layout(source)


def _may_change(node: Node) -> bool:
    """Whether the value has a buffer that an update could take over."""
    return not (isinstance(node, Input) or is_fill(node))


def _needed(groups: list[Group], results: Mapping[Node, str]) -> dict[Node, list[Box]]:
    """For each update, the cells that are read before they are replaced."""
    read: dict[Node, list[Box]] = defaultdict(list, {n: [whole(n.shape)] for n in results})
    needed: dict[Node, list[Box]] = {}
    kept: dict[Node, list[Box]] = defaultdict(list)  # what a later version needs of it
    for group in reversed(groups):
        for update, before, _ in group.writes:
            needed[update] = covering(read.pop(update, ()), kept.pop(update, []))
            kept[before] += without(needed[update], exact_box(update.layout, update.shape))
        for base, layout in _reads(group):
            if isinstance(base, Update):
                read[base].append(box_around(layout, base.shape))
    return needed


class _Placer:
    def __init__(self, fusion: Fusion, may_reread: Callable[[Group], bool]) -> None:
        self.may_reread = may_reread
        self.groups: list[Group] = []
        self.tensor_of, self.temporaries = dict(fusion.tensor_of), dict(fusion.temporaries)
        self.needed = _needed(fusion.groups, fusion.last_versions)
        self.spares: dict[Node, _Spare] = {}
        self.copies = 0
        # How many kernels and updates have yet to use each value. A result is never done with.
        self.uses = Counter(node for group in fusion.groups for node, _ in _reads(group))
        self.uses.update(write.before for group in fusion.groups for write in group.writes)
        self.uses.update([*fusion.last_versions])
        self.uses.update(
            node for node, name in self.tensor_of.items() if name not in self.temporaries
        )
        self.replaced: set[Node] = set()  # the versions whose buffer another now has

    def temporary(self, node: Node) -> str:
        name = self.tensor_of[node] = f"tmp{len(self.temporaries)}"
        self.temporaries[name] = Spec(node.shape, node.dtype)
        return name

    def take_over(self, version: Node, update: Update) -> None:
        self.tensor_of[update] = self.tensor_of[version]
        self.replaced.add(version)

    def is_done_with(self, version: Node, read: Container[Node]) -> bool:
        return not (self.uses[version] or version in read or version in self.replaced)

    def copy(self, part: Output, reason: str) -> Group:
        """A kernel for a part whose node is a plain copy."""
        node, key = part.node, ("copy", self.copies)
        self.copies += 1
        reads = {source for source in node.inputs if not isinstance(source, Literal)}
        return Group(node.shape, None, reason, key, [node], reads=reads, stores=[part])

    def is_in_step(self, group: Group, write: Write, reads: list[Layout]) -> bool:
        """Whether no other work-item than the one that stores a cell loads it."""
        is_moved = any(isinstance(x, Move) and write.before in buffers_of(x) for x in group.reads)
        if group.root or is_moved or not self.may_reread(group):
            return False
        return all(in_step(read.broadcast(group.shape), write.update.layout) for read in reads)

    def lacking(self, update: Update, spare: _Spare | None) -> list[Box]:
        """What a buffer other than that of the version before must be given, besides the part."""
        rest = without(self.needed[update], exact_box(update.layout, update.shape))
        return without(rest, *spare.agrees) if spare else rest

    def move(self, write: Write, spare: _Spare | None) -> None:
        """Put the update in another buffer than the version before."""
        update, before, _ = write
        if spare:
            self.take_over(spare.version, update)
        else:
            self.temporary(update)
        held = self.needed.get(before, [whole(before.shape)])
        reason = _FILLS if is_fill(before) else _COPIES
        for node, layout in copies_of(before, self.lacking(update, spare), held):
            part = Output(node, self.tensor_of[update], layout, is_part=True)
            self.groups.append(self.copy(part, reason))
        self.pass_on(update, _Spare(before, held) if _may_change(before) else None)

    def pass_on(self, update: Update, spare: _Spare | None) -> None:
        if spare:
            agrees = without(spare.agrees, box_around(update.layout, update.shape))
            self.spares[update] = _Spare(spare.version, agrees[:MAX_BOXES])

    def write(self, group: Group, write: Write) -> Group | None:
        """Add the copies that must run before the kernel, and give one that must follow it."""
        update, before, value = write
        self.uses[before] -= 1
        read = list(_reads(group))
        met = [own for base, own in read if base is before and may_overlap(own, update.layout)]
        clashes = bool(met) and not self.is_in_step(group, write, met)
        spare = self.spares.pop(before, None)
        usable = spare if spare and self.is_done_with(spare.version, dict(read)) else None
        stays = _may_change(before) and not self.uses[before]
        if stays and clashes:
            stays = cells_in(*self.lacking(update, usable)) > math.prod(value.shape)
        if stays:
            self.take_over(before, update)
            self.pass_on(update, spare)
        else:
            self.move(write, usable)
        part = Output(value, self.tensor_of[update], update.layout, is_part=True, makes=write)
        if not (stays and clashes):
            group.stores.append(part)
            group.rereads |= stays and bool(met)
            return None
        if value not in self.tensor_of:
            group.stores.append(Output(value, self.temporary(value), Layout.dense(value.shape)))
        return self.copy(replace(part, node=views.copy(value)), _WAITS)

    def add(self, group: Group) -> None:
        self.uses.subtract(node for node, _ in _reads(group))
        after = [self.write(group, write) for write in group.writes]
        self.groups += [group, *filter(None, after)]


def place_updates(fusion: Fusion, may_reread: Callable[[Group], bool]) -> Fusion:
    """`may_reread` says whether a group's tiles can be laid so that no two share a cell."""
    if not any(group.writes for group in fusion.groups):
        return fusion
    placer = _Placer(fusion, may_reread)
    for group in fusion.groups:
        placer.add(group)
    # The buffer in which an array ends up is the result itself.
    names = {placer.tensor_of[node]: name for node, name in fusion.last_versions.items()}
    kept = [name for name in placer.temporaries if name not in names]
    names |= {name: f"tmp{number}" for number, name in enumerate(kept)}
    for group in placer.groups:
        group.stores = [replace(s, tensor=names.get(s.tensor, s.tensor)) for s in group.stores]
    return Fusion(
        placer.groups,
        {node: names.get(name, name) for node, name in placer.tensor_of.items()},
        {names[name]: placer.temporaries[name] for name in kept},
    )

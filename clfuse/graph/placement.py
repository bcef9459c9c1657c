"""Give each version of an array that changes a buffer, so that an update costs only its part.

A kernel stores its part into the buffer of the version before, if no later kernel and no other
work-item still needs that. Else it takes the cheaper of two ways: through a temporary of the part's
size, or into a second buffer, which is first given the cells that it lacks. A buffer has to hold
only the cells of its version that something will read.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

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
    separate,
    slices_of,
    whole,
    without,
)
from clfuse.graph.fusion import Fusion, Group, Output, Write
from clfuse.graph.nodes import Input, Move, Node, Update, View, base_of, buffers_of, memory_layout


class _Spare(NamedTuple):
    """The buffer of an earlier version, and the boxes in which it still agrees with this one."""

    version: Node
    agrees: list[Box]


def _reads(group: Group) -> Iterator[tuple[Node, Layout]]:
    """Each value that the kernel reads, and the cells of it."""
    for node in sorted(group.reads, key=lambda node: node.number):
        for source in node.inputs if isinstance(node, Move) else (node,):
            yield base_of(source), memory_layout(source)


def _needed(groups: list[Group], results: Mapping[Node, str]) -> dict[Node, list[Box]]:
    """For each update, the cells that are read before they are replaced."""
    read: dict[Node, list[Box]] = defaultdict(list, {n: [whole(n.shape)] for n in results})
    needed: dict[Node, list[Box]] = {}
    for group in reversed(groups):
        for update, before, _ in group.writes:
            needed[update] = covering(read.pop(update, ()))
            read[before] += without(needed[update], exact_box(update.layout, update.shape))
        for base, layout in _reads(group):
            if isinstance(base, Update):
                read[base].append(box_around(layout, base.shape))
    return needed


def _in_pairs(boxes: list[Box]) -> Iterator[list[Box]]:
    """Two boxes of one shape, such as a first and a last row, are one stride apart."""
    alike = defaultdict(list)
    for box in boxes:
        alike[tuple(map(len, box))].append(box)
    for own in alike.values():
        yield from (own[start : start + 2] for start in range(0, len(own), 2))


def _stacked(layout: Layout, boxes: list[Box]) -> Layout:
    """One box or two of this layout, without their axes of size 1."""
    first, *others = (layout.indexed(slices_of(box)) for box in boxes)
    assert first
    pair = [((2, other.offset - first.offset),) for other in others if other]
    return Layout((*pair, *(axis for axis in first.axes if axis[0][0] > 1)), first.offset)


def _view_of(node: Node, boxes: list[Box]) -> View:
    layout = _stacked(memory_layout(node), boxes)
    shape = layout.shape
    return View(
        "slice",
        shape,
        node.dtype,
        (node,),
        node,
        layout,
        lambda x: np.stack([x[slices_of(box)] for box in boxes]).reshape(shape),
        (None,) * len(shape),
    )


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

    def is_done_with(self, version: Node, read: set[Node]) -> bool:
        return not (self.uses[version] or version in read or version in self.replaced)

    def copy(self, source: Node, part: Output, reason: str) -> Group:
        node, key = views.copy(source), ("copy", self.copies)
        self.copies += 1
        stores = [replace(part, node=node)]
        return Group(node.shape, None, reason, key, [node], reads={source}, stores=stores)

    def clash(self, group: Group, write: Write) -> tuple[bool, bool]:
        """Whether the kernel loads cells of its part, and whether another item may store them."""
        part = write.update.layout
        own = [m for base, m in _reads(group) if base is write.before and may_overlap(m, part)]
        is_moved = any(isinstance(x, Move) and write.before in buffers_of(x) for x in group.reads)
        is_safe = group.root is None and not is_moved and self.may_reread(group)
        return bool(own), any(
            not (is_safe and in_step(m.broadcast(group.shape), part)) for m in own
        )

    def write(self, group: Group, write: Write, read: set[Node]) -> Iterator[Group]:
        """Add the copies that must run before the kernel, and give those that must follow it."""
        update, before, value = write
        self.uses[before] -= 1
        is_free = not (self.uses[before] or isinstance(before, Input))
        rereads, clashes = self.clash(group, write) if is_free else (False, False)
        spare = self.spares.pop(before, None)
        lacking: list[Box] = []
        usable = spare if spare and self.is_done_with(spare.version, read) else None
        if clashes or not is_free:
            lacking = without(self.needed[update], exact_box(update.layout, update.shape))
            for box in usable.agrees if usable else ():
                lacking = without(lacking, box)
        stays = is_free and (not clashes or cells_in(*lacking) > math.prod(value.shape))
        if stays:
            self.take_over(before, update)
        else:
            if usable:
                self.take_over(usable.version, update)
            else:
                self.temporary(update)
            self.fill(update, before, lacking)
            held = self.needed.get(before, [whole(before.shape)])
            spare = None if isinstance(before, Input) else _Spare(before, held)
        if spare:
            agrees = without(spare.agrees, box_around(update.layout, update.shape))
            self.spares[update] = _Spare(spare.version, agrees[:MAX_BOXES])
        part = Output(value, self.tensor_of[update], update.layout, is_part=True, makes=write)
        if stays and clashes:
            if value not in self.tensor_of:
                group.stores.append(Output(value, self.temporary(value), Layout.dense(value.shape)))
            reason = (
                "The kernel before it reads cells that this part replaces, and its work-items run "
                "in any order. So the part waits in a temporary until all have read."
            )
            yield self.copy(value, part, reason)
        else:
            group.stores.append(part)
            group.rereads |= stays and rereads

    def fill(self, update: Update, before: Node, lacking: list[Box]) -> None:
        why = "may not be changed" if isinstance(before, Input) else "is still to be read"
        reason = (
            f"The array before the update {why}, so the update goes to another buffer. That first "
            "needs the cells which stay as they are."
        )
        for boxes in _in_pairs(separate(lacking)):
            source, layout = _view_of(before, boxes), _stacked(Layout.dense(update.shape), boxes)
            part = Output(source, self.tensor_of[update], layout, is_part=True)
            self.groups.append(self.copy(source, part, reason))

    def add(self, group: Group) -> None:
        read = [node for node, _ in _reads(group)]
        self.uses.subtract(read)
        after = [copy for write in group.writes for copy in self.write(group, write, set(read))]
        self.groups += [group, *after]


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

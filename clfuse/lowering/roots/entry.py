"""What the table of roots holds for each kind."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from clfuse.core.target import Target
from clfuse.graph import roots
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Node
from clfuse.lowering.chain import Chain
from clfuse.lowering.frame import Frame
from clfuse.lowering.schedule import Schedule, Wanted
from clfuse.lowering.workspace import Workspace
from clfuse.writer.tile import Tile


def _terms(group: Group) -> int:
    return math.prod(group.shape) * (roots.terms(group.root) if group.root else 1)


def _plain_frame(workspace: Workspace, schedule: Schedule, group: Group) -> Frame:
    return Frame(workspace, schedule)


@dataclass(frozen=True)
class Root:
    operators: tuple[str, ...]  # the names of the nodes that start such a kernel
    schedule: Callable[[Group, Wanted, Target], Schedule]
    # Writes the code for one of those nodes, and gives its tile.
    lower: Callable[[Chain, Group, Node], Tile]
    # A kernel of a higher rank counts as having more work, and of equal ranks, one with more terms.
    rank: int
    terms: Callable[[Group], int] = _terms
    # The axis of its first operand that is its K, if a sweep can change that.
    depth_axis: Callable[[Node], int | None] = lambda node: None
    # The operand and axis of its KEYS, if it has such a fourth size, which it takes in blocks.
    keys_axis: Callable[[Node], tuple[Node, int] | None] = lambda node: None
    # Whether it keeps a tile of sums in registers, and adds the last K mod k0 terms on their own.
    is_product: bool = False
    # What a tuner may try, besides tiles and work-groups.
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    # Makes the kernel's frame, which says how work-items find their tiles.
    frame: Callable[[Workspace, Schedule, Group], Frame] = _plain_frame
    # The node's part in the name of its kernel, if that is not the node's own name.
    label: Callable[[Schedule], str] | None = None
    # How its operands are drawn: as the factors of a product, as images, as those of an attention,
    # or like any tensor.
    operands: Literal["factors", "images", "queries and keys", "tensors"] = "tensors"
    # Writes and finishes the whole kernel, under this name, if that is more than one tile's chain.
    kernel: Callable[[Group, Schedule, Workspace, str], None] | None = None


STEPS = (1, 2, 4, 8, 16)  # the values of k0 that are worth trying

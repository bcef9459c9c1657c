"""The root of an attention: which of its forms to take."""

from collections.abc import Callable
from typing import NamedTuple

from clfuse.core.errors import OptionError
from clfuse.core.target import Target
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Node
from clfuse.lowering.chain import Chain
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots.attention import by_key, cpu, dot, gpu, local, mma, packed
from clfuse.lowering.roots.attention.blocks import BlockFrame
from clfuse.lowering.roots.attention.operands import sizes_of
from clfuse.lowering.roots.entry import STEPS, Root
from clfuse.lowering.schedule import Schedule, Wanted, domain_of
from clfuse.lowering.workspace import Workspace
from clfuse.writer.tile import Tile


class _Form(NamedTuple):
    lower: Callable[[Chain, Node], Tile]
    frame: Callable[[Workspace, Schedule], Frame] = Frame


# By the name that a schedule has as `gemm`.
_FORMS = {
    "native": _Form(by_key.lower),
    "packed": _Form(packed.lower, BlockFrame),
    "dot": _Form(dot.lower, BlockFrame),
    "local": _Form(local.lower),
    "mma": _Form(mma.lower),
    "mma_unswizzled": _Form(mma.lower),
}


def _schedule(group: Group, options: Wanted, target: Target) -> Schedule:
    assert group.root
    if (options.collapse or 1) > 1:
        raise OptionError(
            f"collapse={options.collapse} lets a tile span the heads of an attention, but each "
            "head counts its own queries. Use collapse=1 for that kernel."
        )
    sizes, domain = sizes_of(group.root), domain_of(group, options)
    if found := gpu.schedule(group.root, domain, options, target):
        return found
    if found := cpu.schedule(group.root, domain, options, target):
        return found
    return by_key.schedule(domain, sizes, options, target)


def _lower(chain: Chain, group: Group, node: Node) -> Tile:
    return _FORMS[chain.frame.schedule.gemm].lower(chain, node)


def _label(schedule: Schedule) -> str:
    return "attention" if schedule.gemm == "native" else f"attention_{schedule.gemm}"


ROOT = Root(
    ("attention",),
    _schedule,
    _lower,
    rank=3,
    depth_axis=lambda node: len(node.inputs[0].shape) - 1,
    keys_axis=lambda node: (node.inputs[1], len(node.inputs[1].shape) - 2),
    choices={"gemm": tuple(_FORMS), "k0": STEPS},
    frame=lambda workspace, schedule, group: _FORMS[schedule.gemm].frame(workspace, schedule),
    label=_label,
    operands="queries and keys",
)

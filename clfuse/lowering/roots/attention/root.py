"""The root of an attention: which of its forms to take."""

from clfuse.core.errors import OptionError
from clfuse.core.target import Target
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Node
from clfuse.lowering.chain import Chain
from clfuse.lowering.roots.attention import by_key
from clfuse.lowering.roots.attention.operands import sizes_of
from clfuse.lowering.roots.entry import STEPS, Root
from clfuse.lowering.schedule import Schedule, Wanted, domain_of
from clfuse.writer.tile import Tile

# Each form's code, by the name that its schedule has as `gemm`.
_FORMS = {"native": by_key.lower}


def _schedule(group: Group, options: Wanted, target: Target) -> Schedule:
    assert group.root
    if (options.collapse or 1) > 1:
        raise OptionError(
            f"collapse={options.collapse} lets a tile span the heads of an attention, but each "
            "head counts its own queries. Use collapse=1 for that kernel."
        )
    sizes, domain = sizes_of(group.root), domain_of(group, options)
    return by_key.schedule(domain, sizes, options, target)


def _lower(chain: Chain, group: Group, node: Node) -> Tile:
    return _FORMS[chain.frame.schedule.gemm](chain, node)


def _label(schedule: Schedule) -> str:
    return "attention" if schedule.gemm == "native" else f"attention_{schedule.gemm}"


ROOT = Root(
    ("attention",),
    _schedule,
    _lower,
    rank=3,
    depth_axis=lambda node: len(node.inputs[0].shape) - 1,
    choices={"k0": STEPS},
    label=_label,
)

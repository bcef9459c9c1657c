"""Which form of attention a CPU takes, and the refusals of those that keep blocks to themselves."""

from clfuse.core.errors import LimitError, OptionError
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph.nodes import Node
from clfuse.lowering.roots.attention import dot, packed
from clfuse.lowering.roots.attention.operands import is_open, sizes_of
from clfuse.lowering.schedule import Schedule, Wanted

_FITTING = {"packed": packed.fitting, "dot": dot.fitting}


def _as_asked(form: str, node: Node, domain: Tiling, options: Wanted, target: Target) -> Schedule:
    if options.work_group not in (None, (1, 1)):
        raise OptionError(
            f'With gemm="{form}" each work-item of an attention has the local memory to itself, '
            f'but work_group is {options.work_group}. Use work_group=(1, 1), or gemm="native".'
        )
    if found := _FITTING[form](node, domain, options, target):
        return found
    sizes = sizes_of(node)
    raise LimitError(
        f'With gemm="{form}", an attention of widths {sizes.depth} and {sizes.width} needs more '
        f"than the {target.local_bytes:,} bytes of local memory that {target.name} has. Use "
        'gemm="native", which takes any width.'
    )


def schedule(node: Node, domain: Tiling, options: Wanted, target: Target) -> Schedule | None:
    """None leaves it to the plain form."""
    if options.gemm in _FITTING:
        return _as_asked(options.gemm, node, domain, options, target)
    sizes = sizes_of(node)
    if target.kind != "cpu" or not is_open(sizes, options):
        return None
    # With a query in each lane, at least half of a vector should be in use.
    fills_lanes = 2 * sizes.queries > target.vector_bytes // max(node.dtype.itemsize, 4)
    found = packed.fitting(node, domain, options, target) if fills_lanes else None
    return found or dot.fitting(node, domain, options, target)

"""Which attentions take one of the forms for GPUs."""

from clfuse.core.options import MMA_FORMS
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph.interval import register_type
from clfuse.graph.nodes import Node
from clfuse.lowering.roots.attention import local_schedule, mma_schedule
from clfuse.lowering.roots.attention.operands import is_open, sizes_of, tiling_of
from clfuse.lowering.schedule import Schedule, Wanted


def schedule(node: Node, domain: Tiling, options: Wanted, target: Target) -> Schedule | None:
    """The form that is asked for, or the default for a large attention on a GPU; else None."""
    sizes, itemsize = sizes_of(node), register_type(node.dtype).itemsize
    may_choose = target.kind == "gpu" and is_open(sizes, options)
    # Tiles that move would take the blocks of queries off those of keys, and off aligned addresses.
    domain = tiling_of(domain, domain.tile, options)
    if options.gemm in MMA_FORMS or (may_choose and mma_schedule.suits(node, options, target)):
        return mma_schedule.schedule(node, domain, options, target)
    if options.gemm == "local" or (
        may_choose and local_schedule.best_block(sizes, options, target, itemsize)
    ):
        return local_schedule.schedule(domain, sizes, options, target, itemsize)
    return None

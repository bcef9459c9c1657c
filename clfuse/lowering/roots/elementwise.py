"""A kernel with no root: its operators start from what they load."""

import math

from clfuse.core.target import Target
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import memory_layout
from clfuse.lowering.roots.entry import Root
from clfuse.lowering.schedule import (
    Schedule,
    Wanted,
    domain_of,
    fitted,
    retiled,
    streaming_group,
    vector_width,
)

# Under this size a tensor keeps its rows and columns, which make a better picture.
_FLATTEN_FROM = 2**16


def _is_flat(group: Group) -> bool:
    layouts = [memory_layout(n).broadcast(group.shape) for n in group.reads]
    layouts += [store.layout for store in group.stores]
    return all(m.is_dense or not any(step for _, step in m.runs) for m in layouts)


def _schedule(group: Group, options: Wanted, target: Target) -> Schedule:
    is_large = math.prod(group.shape) >= _FLATTEN_FROM
    flattens = is_large and options.may_flatten and _is_flat(group)
    domain = domain_of(group, options, column_axes=len(group.shape) if flattens else 1)
    # Where rows need not be aligned, a second one keeps enough of a GPU's loads in flight.
    rows = 2 if target.kind == "gpu" and is_large else 1
    tiling = retiled(domain, options.tile or fitted((rows, vector_width(group, target)), domain))
    return Schedule(tiling, options.work_group or streaming_group(tiling, target), options.k0 or 1)


ROOT = Root((), _schedule, lambda chain, group, node: chain.value(node), rank=1)

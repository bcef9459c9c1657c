"""Which keys an attention loaded for which queries, from its record."""

import math
from typing import NamedTuple

import numpy as np

from clfuse.analysis.trace.items import groups_of
from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.touches import Touches, ViewTouches
from clfuse.core.errors import OptionError, whole_number
from clfuse.core.layout import Array, Layout, span_of
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Node, base_of, memory_layout
from clfuse.lowering.generated import fusion_for
from clfuse.lowering.plan import Generated, Plan
from clfuse.lowering.roots import root_of
from clfuse.lowering.roots.attention.operands import sizes_of


class KeyVisits(NamedTuple):
    """For one head. A block's edges are its first query or key, and the last block's end."""

    query_edges: Array  # between the queries whose results different workers stored
    key_edges: Array
    visited: Array  # by block of queries and block of keys
    causal: bool
    worker: str  # "work-group" or "work-item"

    @property
    def needed(self) -> Array:
        """The blocks in which some query sees some key."""
        return np.asarray((self.key_edges[:-1] < self.query_edges[1:, None]) | (not self.causal))

    @property
    def unmasked(self) -> Array:
        """Those in which every query sees every key."""
        is_below = self.key_edges[1:] - 1 <= self.query_edges[:-1, None]
        return np.asarray(is_below | (not self.causal))


def _attention_in(trace: Trace) -> tuple[Group, Node]:
    group = trace.launch.group
    if not (group and group.root and root_of(group.root).operands == "queries and keys"):
        raise OptionError(
            f'"attention" draws the kernel of a cf.attention, but {trace.launch.name} has none. '
            "Choose that kernel with trace(kernel=...)."
        )
    if 0 in group.shape:
        raise OptionError(f"The result has shape {group.shape}, so no key is visited.")
    return group, group.root


def _rows_by_position(layout: Layout, heads: tuple[int, ...], head: int, span: int) -> Array:
    """For each position in a buffer, the row of this head that lies there, or else -1."""
    rows, columns = np.indices(layout.shape[-2:])
    index = [np.asarray(n) for n in np.unravel_index(head, heads)] if heads else []
    found = np.full(span, -1)
    found[layout.broadcast(heads + rows.shape).offsets([*index, rows, columns])] = rows
    return found


def _reads(touches: Touches, layout: Layout) -> bool:
    """One tensor may hold the queries too, which the kernel then sees through another view."""
    if not isinstance(touches, ViewTouches):
        return True
    seen = touches.launch.cells_of(touches.view)
    runs = {run for axis in layout.axes[-2:] for run in axis if run[0] > 1}
    return seen.offset == layout.offset and runs <= set(seen.runs)


def key_visits(trace: Trace, plan: Plan, head: int) -> KeyVisits:
    group, node = _attention_in(trace)
    sizes, launch, origin = sizes_of(node), trace.launch, plan.unedited.origin
    head = whole_number("batch", head, 0, sizes.batches - 1)
    assert isinstance(origin, Generated)
    keys, result = base_of(node.inputs[1]), group.stores[0]
    tensor = fusion_for(origin, plan.options).tensor_of.get(keys, keys.name)
    # Items that share local memory load keys for each other.
    by_group = math.prod(launch.local_size) > 1 and any(t.is_local for t in trace.touches)

    def pairs(name: str, layout: Layout, kind: str) -> Array:
        """Each worker, over a row that it touched."""
        rows = _rows_by_position(layout, node.shape[:-2], head, span_of(plan.tensors[name]))
        found = [np.zeros((2, 0), np.int64)]
        for each in trace.touches:
            if (each.tensor, each.kind) == (name, kind) and (
                kind == "store" or _reads(each, layout)
            ):
                lanes, workers = each.inside(), each.accesses.items
                if by_group:
                    workers = groups_of(workers, launch.global_size, launch.local_size)
                both = np.stack([lanes.of(workers), rows[lanes.positions]])
                found.append(both[:, both[1] >= 0])
        return np.concatenate(found, axis=1)

    owner = np.full(sizes.queries, -1)
    workers, rows = pairs(result.tensor, result.layout, "store")
    np.maximum.at(owner, rows, workers)
    starts = np.flatnonzero(np.diff(owner, prepend=-2))
    owners, own = np.unique(owner[starts], return_inverse=True)
    key_edges = np.append(np.arange(0, sizes.keys, launch.schedule.block[1]), sizes.keys)
    workers, rows = pairs(tensor, memory_layout(node.inputs[1]), "load")
    visited, is_own = np.zeros((len(owners), len(key_edges) - 1), bool), np.isin(workers, owners)
    visited[owners.searchsorted(workers[is_own]), rows[is_own] // launch.schedule.block[1]] = True
    worker = "work-group" if by_group else "work-item"
    return KeyVisits(
        np.append(starts, sizes.queries), key_edges, visited[own], sizes.causal, worker
    )

"""A kernel with no root: its operators start from what they load."""

import math
from dataclasses import replace

from clfuse.core.layout import Layout
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Elementwise, memory_layout
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots.entry import Root
from clfuse.lowering.roots.transposes import StagingFrame, TurningFrame, can_stage, is_transposed
from clfuse.lowering.schedule import (
    WARP,
    Pair,
    Schedule,
    Wanted,
    domain_of,
    fitted,
    group_side,
    retiled,
    streaming_group,
    vector_width,
)
from clfuse.lowering.workspace import Workspace

# Under this size a tensor keeps its rows and columns, which make a better picture.
_LARGE = 2**16


def _layouts(group: Group) -> list[Layout]:
    reads = sorted(group.reads, key=lambda node: node.number)
    layouts = [memory_layout(node).broadcast(group.shape) for node in reads]
    return layouts + [store.layout for store in group.stores]


def _is_flat(group: Group) -> bool:
    return all(m.is_dense or not any(step for _, step in m.runs) for m in _layouts(group))


def _is_costly(group: Group) -> bool:
    return any(isinstance(node, Elementwise) and node.operator.is_costly for node in group.nodes)


def _streaming(group: Group, options: Wanted, target: Target) -> Schedule:
    is_large = math.prod(group.shape) >= _LARGE
    flattens = is_large and options.may_flatten and _is_flat(group)
    domain = domain_of(group, options, column_axes=len(group.shape) if flattens else 1)
    # Where rows need not be aligned, a second one keeps enough of a GPU's loads in flight.
    rows = 2 if target.kind == "gpu" and is_large else 1
    width = vector_width(group, target)
    if target.kind == "cpu" and is_large and domain.columns.length >= 16 * width:
        # In a polynomial each step waits for the last, so a core needs more vectors to turn to.
        width *= 2 if _is_costly(group) else 1
    tiling = retiled(domain, options.tile or fitted((rows, width), domain))
    return Schedule(tiling, options.work_group or streaming_group(tiling, target), options.k0 or 1)


def _transposing_domain(group: Group, options: Wanted) -> Tiling | None:
    """The division of the axes in which some tensor's memory runs down the columns, if any."""
    rank, domains = len(group.shape), [domain_of(group, options)]
    if options.may_regroup:
        # The longest rows come first, as height times width does for NCHW to NHWC.
        cuts = ((rows, rank - end) for end in range(rank - 1, 0, -1) for rows in range(end, 0, -1))
        domains = [domain_of(group, options, collapse=m, column_axes=n) for m, n in cuts]
    layouts = _layouts(group)
    return next((d for d in domains if any(is_transposed(m, d) for m in layouts)), None)


def _block_group(tiling: Tiling, width: int, size: int, target: Target) -> Pair:
    """About `size` items, in rows of `width` unless the grid is too low or too narrow for that."""
    size, (rows, columns) = min(size, target.max_work_group), tiling.grid
    height = min(max(size // min(width, columns), 1), rows)
    return height, min(size // height, columns)


def _staged(group: Group, domain: Tiling, options: Wanted, target: Target) -> Schedule | None:
    """Each warp stores a run of one row, and loads a run of one column."""
    for height in (8, 4, 2):
        tiling = retiled(domain, options.tile or fitted((height, 1), domain))
        work_group = options.work_group or _block_group(tiling, WARP, 256, target)
        if can_stage(group, found := Schedule(tiling, work_group, gemm="local"), target):
            return found
    return None


def _turned(group: Group, domain: Tiling, options: Wanted, target: Target) -> Schedule:
    """A square tile moves whole vectors, whichever way a tensor lies."""
    side = vector_width(group, target)
    tiling = retiled(domain, options.tile or fitted((side, side), domain))
    if target.kind == "cpu":
        work_group = group_side(4, tiling.grid[0]), group_side(16, tiling.grid[1])
    else:
        work_group = _block_group(tiling, 8, 256, target)
    return Schedule(tiling, options.work_group or work_group)


def _schedule(group: Group, options: Wanted, target: Target) -> Schedule:
    is_large = math.prod(group.shape) >= _LARGE
    asks_for_blocks = options.gemm == "local" or (options.tile or (1, 1))[0] > 1
    if (is_large or asks_for_blocks) and (domain := _transposing_domain(group, options)):
        prefers_local = target.kind == "gpu" and is_large and options.may_regroup
        is_local = options.gemm == "local" or (prefers_local and options.gemm != "native")
        staged = is_local and not options.mistake and _staged(group, domain, options, target)
        return replace(staged or _turned(group, domain, options, target), k0=options.k0 or 1)
    return _streaming(group, options, target)


def _frame(workspace: Workspace, schedule: Schedule, group: Group) -> Frame:
    if schedule.gemm == "local":
        return StagingFrame(workspace, schedule, group)
    return (TurningFrame if schedule.tiling.tile[0] > 1 else Frame)(workspace, schedule)


ROOT = Root((), _schedule, lambda chain, group, node: chain.value(node), rank=1, frame=_frame)

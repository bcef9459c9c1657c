"""A reduction's defaults: its tile, which items share one, and whether it takes two stages."""

import math

from clfuse.core.target import Target
from clfuse.core.tiling import MAX_TILE, Tiling
from clfuse.graph import folds
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Reduce
from clfuse.lowering.roots.reduction import order
from clfuse.lowering.roots.reduction.frame import most_items, shared_dimension
from clfuse.lowering.schedule import (
    Pair,
    Schedule,
    Wanted,
    domain_of,
    fitted,
    group_side,
    looping,
    power_of_two_within,
    register_bytes,
    retiled,
    vector_width,
)

# With fewer terms in all, the plainest kernel will do. A second launch takes more to pay off.
_LARGE_FROM, _SPLIT_FROM = 2**14, 2**16

# A GPU's unit runs this many items at once, in groups that any kernel has the registers for.
_ITEMS_PER_UNIT, _GROUP = 2048, 256
# The steps of a GPU's item: the least that are worth a fold, and the most before a second stage.
_FEW_STEPS, _MANY_STEPS = 4, 32
# Neighbours should read a whole line together. Parts are in the cache, where a sector will do.
_LINE_BYTES, _SECTOR_BYTES = 128, 32

# On a CPU: the rows that stay in the cache between strips, and the bytes that suit one group.
_BAND, _BLOCK_BYTES = 128, 2**17
# Sums of this many bytes hide each other's latency, unless so many operators already do.
_SUMS_BYTES, _MANY_OPERATORS = 256, 5
_WIDEST = 16  # lanes of a vector


def _terms_in_all(node: Reduce) -> int:
    return math.prod(node.inputs[0].shape)


def _tiles(tiling: Tiling) -> int:
    return tiling.batches * math.prod(tiling.grid)


def _term_bytes(group: Group, node: Reduce) -> int:
    return next((x.dtype.itemsize for x in order.operands(group, node)), 4)


def _gpu_group(
    group: Group, node: Reduce, tiling: Tiling, steps: int, target: Target, line: int = _LINE_BYTES
) -> Pair:
    """As many sharers as fill the device and read whole lines, if they have enough to do."""
    size = max(min(_GROUP, target.max_work_group, most_items(group, tiling, target)), 1)
    dimension, (rows, columns) = shared_dimension(node, tiling), tiling.grid
    to_fill = _ITEMS_PER_UNIT * target.compute_units / _tiles(tiling)
    if dimension == 0:
        wanted = max(min(to_fill, steps / 2), steps / _FEW_STEPS)
        sharers = power_of_two_within(min(wanted, size))
        return min(size // sharers, rows), sharers
    in_line = max(line // (tiling.tile[1] * _term_bytes(group, node)), 1)
    # A short row is taken whole, so that the next row's items go on where its own end.
    across = min(columns if columns <= 4 * in_line else in_line, size)
    wanted = min(max(to_fill, 64 / columns), steps / _FEW_STEPS, size // across)
    sharers = power_of_two_within(wanted) if dimension else 1
    width = columns if columns * sharers <= size else max(size // sharers, 1)
    return (sharers, width) if dimension else (group_side(size // width, rows), width)


def _cpu_group(group: Group, node: Reduce, tiling: Tiling, terms: int, target: Target) -> Pair:
    """Enough items to be worth starting, while that leaves several groups for each core."""
    item_bytes = terms * math.prod(tiling.tile) * _term_bytes(group, node)
    size = min(_BLOCK_BYTES // item_bytes, _tiles(tiling) // (8 * target.compute_units), 64)
    size, (rows, columns) = max(min(size, target.max_work_group), 1), tiling.grid
    width = group_side(size, columns)
    return group_side(size // width, rows), width


def lanes_of(group: Group, node: Reduce, tiling: Tiling, k0: int, target: Target) -> int:
    """The terms of one result in a step: k0, or on a CPU several of the widest vectors."""
    if not order.in_lanes(node, tiling):
        return 1
    is_light = len(group.prologues[node]) < _MANY_OPERATORS and tiling.tile[0] == 1
    is_light &= node.name not in folds.SEARCHES  # Their places take as many registers again.
    if target.kind == "cpu" and k0 == _WIDEST and is_light and _terms_in_all(node) >= _LARGE_FROM:
        several = _SUMS_BYTES // register_bytes(group)
        return several if order.order_of(group, node, k0).length >= several else k0
    return k0


def steps_per_part(group: Group, node: Reduce, tiling: Tiling, k0: int, target: Target) -> int:
    """How many steps of the loop a first stage takes for one part; 0 if there is no such stage."""
    if _terms_in_all(node) < _SPLIT_FROM or order.needs_earlier_result(group, node):
        return 0
    lanes = lanes_of(group, node, tiling, k0, target)
    steps = order.order_of(group, node, lanes).steps
    if target.kind != "cpu":
        dimension = shared_dimension(node, tiling)
        work_group = _gpu_group(group, node, tiling, steps, target)
        sharers = 1 if dimension is None else work_group[1 - dimension]
        parts = _ITEMS_PER_UNIT * target.compute_units // (_tiles(tiling) * sharers)
        if parts < 3 or steps <= _MANY_STEPS * sharers:
            return 0
        return max(-(-steps // (parts * sharers)), 2 * _FEW_STEPS) * sharers
    step_bytes = lanes * tiling.columns.length * _term_bytes(group, node)
    length = max(min(_BLOCK_BYTES // step_bytes, steps // (8 * target.compute_units)), _BAND)
    # A strip of columns misses the cache at each row, unless it ends after a band of rows.
    walks_a_strip = tiling.columns.items > 1 and _terms_in_all(node) >= 4 * _SPLIT_FROM
    starves = _tiles(tiling) < 4 * target.compute_units
    if steps <= 2 * length or not (walks_a_strip or starves):
        return 0
    return -(-steps // -(-steps // length))


def first_stage(
    group: Group, node: Reduce, tiling: Tiling, k0: int, steps: int, target: Target
) -> Schedule:
    """For a kernel whose tiles, and their terms, are spread in this way."""
    if target.kind == "cpu":
        work_group = _cpu_group(
            group, node, tiling, steps * lanes_of(group, node, tiling, k0, target), target
        )
    else:
        work_group = _gpu_group(group, node, tiling, steps, target)
    return Schedule(tiling, work_group, k0, always_tests_idle=target.needs_branch_before_loop)


def _domain_by_memory(group: Group, node: Reduce, options: Wanted) -> Tiling:
    """Vectors run along the axis that is contiguous, and all the axes before them are rows."""
    shape, layouts = node.inputs[0].shape, order.layouts(group, node)
    nearest = order.by_stride(layouts[0], range(len(shape)))[-1]
    own = [n for n in range(len(shape)) if node.keepdims or n not in node.axes]
    kept = [n for n in range(len(shape)) if n not in node.axes and shape[n] > 1]
    column_axes = 0
    if nearest in kept:
        column_axes = len(own) - own.index(kept[-order.last_run(layouts, kept)])
    return domain_of(group, options, collapse=len(own) - column_axes, column_axes=column_axes)


def _columns_per_tile(group: Group, length: int, target: Target) -> int:
    width = vector_width(group, target)
    if target.kind != "cpu":  # A GPU splits a vector that is not aligned.
        return math.gcd(width, length)
    # Four vectors of sums hide each other's latency. Equal tiles overlap least.
    vectors = -(-length // width)
    return min(-(-vectors // -(-vectors // 4)) * width, MAX_TILE[1])


def _large(group: Group, node: Reduce, domain: Tiling, options: Wanted, target: Target) -> Schedule:
    tile = options.tile or fitted(
        (1, _columns_per_tile(group, domain.columns.length, target)), domain
    )
    along = order.in_lanes(node, domain)
    tiling = retiled(domain, (tile[0], 1) if along else tile)
    k0 = options.k0 or (_WIDEST if target.kind == "cpu" else min(16 // _term_bytes(group, node), 8))
    lanes = lanes_of(group, node, tiling, k0, target)
    steps = order.order_of(group, node, lanes).steps
    if target.kind != "cpu" and options.may_flatten and not along:
        # With the rows in the batch, a group's rows are free to share.
        apart = domain_of(group, options, collapse=0, column_axes=domain.column_axes)
        sharers, width = _gpu_group(group, node, retiled(apart, tile), steps, target)
        tiling = retiled(apart, tile) if sharers > 1 and sharers * width >= 32 else tiling
    if length := steps_per_part(group, node, tiling, k0, target):
        steps = -(-steps // (length * lanes))
    if target.kind == "cpu":
        work_group = _cpu_group(group, node, tiling, steps * lanes, target)
    else:
        line = _SECTOR_BYTES if length else _LINE_BYTES
        work_group = _gpu_group(group, node, tiling, steps, target, line)
    tests_idle = target.needs_branch_before_loop
    return Schedule(tiling, options.work_group or work_group, k0, always_tests_idle=tests_idle)


def schedule(group: Group, options: Wanted, target: Target) -> Schedule:
    node = group.root
    assert isinstance(node, Reduce)
    is_last = order.reduces_last_axis(node)
    domain = domain_of(group, options, column_axes=int(node.keepdims or not is_last))
    if _terms_in_all(node) >= _LARGE_FROM:
        domain = _domain_by_memory(group, node, options) if options.may_flatten else domain
        return _large(group, node, domain, options, target)
    tile = options.tile or fitted((1, vector_width(group, target)), domain)
    # Along the last axis, the vectors are K0 terms wide.
    return looping(retiled(domain, (tile[0], 1) if is_last else tile), options, target, k0=_WIDEST)

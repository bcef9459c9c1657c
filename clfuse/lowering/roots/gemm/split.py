"""The GEMM roots that cut K into parts, for products with too few results to fill a device.

A first kernel multiplies the parts as if they were a batch, and the root adds them up in a fixed
order. That also helps a product with one row: an item that walks all of K reads a thin strip of B,
a cache miss at every step, where the parts are read in the order of B's memory.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from clfuse.core.layout import DType, Layout
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Node
from clfuse.lowering.frame import Frame
from clfuse.lowering.launch import Role
from clfuse.lowering.roots import product
from clfuse.lowering.roots.gemm.blocks import blocks_for
from clfuse.lowering.roots.gemm.dot import dot_schedule, multiply_dot
from clfuse.lowering.roots.gemm.local import local_schedule, multiply_local
from clfuse.lowering.roots.gemm.sharers import find_sharers
from clfuse.lowering.roots.product import Sizes
from clfuse.lowering.schedule import (
    Pair,
    Schedule,
    Wanted,
    fitted,
    power_of_two_within,
    retiled,
    streaming_group,
)
from clfuse.lowering.workspace import Place
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile

_MAX_TERMS = 4096  # for one running sum, whose rounding error grows with its length
_LEAST_DOT = 256  # terms in a part, to pay for folding the lanes

# From the frames of the root and of the first kernel, an item's tile of a part with so many terms.
Multiply = Callable[[Frame, Frame, Node, DType, int], Tile]


def _adding_group(tiling: Tiling, parts: int, target: Target) -> Pair:
    """Neighbouring items take neighbouring results, and with many parts, several share each."""
    rows, columns = tiling.grid
    if min(rows, columns) > 1 or parts < 16:
        return streaming_group(tiling, target)
    size = min(512, target.max_work_group)
    results = min(max(rows, columns), 16, size)
    sharers = power_of_two_within(min(size // results, parts // 4))
    return (sharers, results) if rows == 1 < columns else (results, sharers)


def split_schedule(
    group: Group, domain: Tiling, sizes: Sizes, options: Wanted, target: Target, form: str
) -> Schedule:
    """That of the kernel which adds up the parts."""
    if target.kind == "cpu" and form == "split":
        return product.schedule(group, domain, options, target, form)
    k0 = options.k0 or 16
    if form == "local_split":
        k0 = _local_parts(sizes, options.k0, target)[0].k0
        if options.may_flatten:  # With its rows as a batch, the result is one tile high.
            domain = Tiling(
                domain.shape, (1, 1), domain.boundary, collapse=0, column_axes=domain.column_axes
            )
    is_aligned = sizes.columns % 4 == 0 and sizes.batches * sizes.rows * sizes.columns >= 1024
    height = 1 if form == "local_split" else min(sizes.rows, sizes.columns, product.FEW)
    tiling = retiled(domain, options.tile or fitted((height, 4 if is_aligned else 1), domain))
    found = Schedule(tiling, (1, 1), k0, form)
    parts = -(-sizes.depth // _first_kernel(found, sizes, target)[1])
    return replace(found, work_group=options.work_group or _adding_group(tiling, parts, target))


def _plane(sizes: Sizes) -> Tiling:
    return Tiling((sizes.batches, sizes.rows, sizes.columns), (1, 1))


def _terms(sizes: Sizes, parts: int, k0: int) -> int:
    """In each of about so many parts: whole steps of `k0`."""
    return max(-(-sizes.depth // (max(parts, 1) * k0)), 1) * k0


def _local_parts(sizes: Sizes, k0: int | None, target: Target) -> tuple[Schedule, int]:
    blocks = blocks_for(sizes, target, range(2, max(sizes.depth, 3)))
    wanted = Wanted(tile=blocks.tile, work_group=blocks.work_group, k0=k0)
    found = local_schedule(_plane(sizes), wanted, target, sizes.itemsize, blocks.k0)
    return found, _terms(sizes, blocks.parts, found.k0)


def _first_kernel(last: Schedule, sizes: Sizes, target: Target) -> tuple[Schedule, int]:
    """How the parts are multiplied, and the terms in each."""
    if last.gemm == "local_split":
        return _local_parts(sizes, last.k0, target)
    is_cpu, k0 = target.kind == "cpu", last.k0
    is_tiny = max(sizes.rows, sizes.columns) <= product.FEW and not is_cpu
    if (all(sizes.along_k) or is_tiny) and sizes.depth >= 2 * _LEAST_DOT and not last.mistake:
        found = dot_schedule(_plane(sizes), sizes, Wanted(), target)
        tiles = max(sizes.batches * math.prod(found.tiling.grid), 1)
        lanes = found.k0 * (1 if is_cpu else max(found.work_group))
        parts = max(8 * target.compute_units // tiles, sizes.depth // (lanes * _MAX_TERMS))
        return found, max(_terms(sizes, parts, lanes), -(-_LEAST_DOT // lanes) * lanes)
    tiling = retiled(_plane(sizes), last.tiling.tile)
    rows, columns = streaming_group(tiling, target)
    if not is_cpu:
        items = max(sizes.batches * math.prod(tiling.grid), 1)
        terms = _terms(sizes, product.ITEMS_PER_UNIT * target.compute_units // items, k0)
    elif tiling.grid[0] == 1 or sizes.columns == 1:
        terms = k0  # Each term is a stream of its own, and a core can prefetch only so many.
    else:  # Every tile reads the same part, which should stay in a core's own cache.
        fitting = product.CORE_CACHE_BYTES // ((sizes.rows + sizes.columns) * sizes.itemsize)
        terms = _terms(sizes, max(8 * target.compute_units, sizes.depth // max(fitting, 256)), k0)
    found = Schedule(tiling, (rows, columns), k0, always_tests_idle=True)
    return found, min(terms, _MAX_TERMS // k0 * k0)


def _multiply_singly(
    frame: Frame, node: Node, a: Place, b: Place, dtype: DType, terms: int
) -> Tile:
    w, (m0, n0) = frame.w, frame.w.tile_shape
    length, step = product.depth_of(frame, a.layout.shape[2])
    load_a, load_b = product.loaders(frame, a, b, length)
    frame.find_tile()
    with frame.section(frame.workspace.tags[node], f"One part of {product.spelt(frame, node)}."):
        part = product.find_part(frame, terms, product.end_of(frame, length, step))
        acc = w.tile("acc", w.tile_shape, dtype)

        def write(tested: bool) -> None:
            with w.for_("k", *part) as k:
                x = load_a(frame.row, k, (m0, 1), tested)
                product.add_product(frame, acc, x, load_b(k, frame.col, (1, n0), tested))

        frame.inside_or_at_edge([frame.rows, frame.columns], write)
    return acc


def _multiply_part(outer: Frame, frame: Frame, node: Node, dtype: DType, terms: int) -> Tile:
    parts = frame.tiling.batches // product.sizes_of(node, outer.tiling).batches
    takes_steps = frame.schedule.gemm != "local"
    operands = product.operands(outer, node, with_steps=(takes_steps, takes_steps))
    a, b = (_for_each_part(frame, x, parts) for x in operands)
    forms = {"local": multiply_local, "dot": multiply_dot}
    return forms.get(frame.schedule.gemm, _multiply_singly)(frame, node, a, b, dtype, terms)


def _partial_sums(outer: Frame, node: Node, dtype: DType, multiply: Multiply) -> tuple[str, int]:
    """The tensor of sums, which is (batch × part of K, M, N), and the number of parts."""
    workspace, last = outer.workspace, outer.schedule
    sizes = product.sizes_of(node, outer.tiling, workspace.factors)
    first, terms = _first_kernel(last, sizes, workspace.target)
    parts = -(-product.end_of(outer, sizes.depth, last.k0) // terms)
    if not parts:
        return "", 0
    shape = (sizes.batches * parts, sizes.rows, sizes.columns)
    sums = Place(workspace.temporary("parts", shape, dtype), dtype, Layout.dense(shape))
    tiling = Tiling(shape, first.tiling.tile, outer.tiling.boundary)
    mistake = last.mistake if last.mistake == "k_tail_dropped" else None
    frame = Frame(workspace, replace(first, tiling=tiling, mistake=mistake))
    acc = multiply(outer, frame, node, dtype, terms)
    with frame.section("store", f"Store the tile in {sums.tensor}."):
        frame.store_tile(sums, acc)
    frame.resizable = False
    whole = product.spelt(frame, node)
    purpose = f"It computes {whole}, with {terms:,} terms of the sum to a part."
    summary = (
        f"Each work-item sums PART_K terms of {whole} for one M0 x N0 tile, and "
        f"stores them in {sums.tensor}.\nK is cut into PARTS such parts, which lie along the "
        "batch, and the next kernel adds them up."
    )
    frame.finish("partial_sums", summary, Role.PREPARE, purpose=purpose)
    return sums.tensor, parts


def _for_each_part(frame: Frame, operand: Place, parts: int) -> Place:
    """Each matrix of the batch, once for each part."""
    repeats = (frame.w.define("PARTS", parts), 0)
    return operand.arranged(lambda x: Layout(((*x.axes[0], repeats), *x.axes[1:]), x.offset))


def gemm_split(frame: Frame, node: Node, multiply: Multiply = _multiply_part) -> Tile:
    w, dtype = frame.w, product.accumulator_type(frame, node)
    name, parts = _partial_sums(frame, node, dtype, multiply)
    frame.resizable = False
    if parts:
        internal.describe(w, f"It adds the PARTS partial sums over K that {name} holds.")
    sharers = find_sharers(frame, dtype.itemsize)
    with frame.section(
        frame.workspace.tags[node], f"{product.spelt(frame, node)}: add up its parts."
    ):
        acc = w.tile("acc", w.tile_shape, dtype)
        if parts:
            sizes, count = product.sizes_of(node, frame.tiling), w.define("PARTS", parts)
            stacked = Layout.dense((sizes.batches, parts, sizes.rows, sizes.columns))
            has_rows = frame.tiling.collapse > 0
            layout = stacked.grouped([[0], [1], [2], [3]] if has_rows else [[0, 2], [1], [], [3]])
            sums, roles = Place(name, dtype, layout), (None, count, frame.rows, frame.columns)

            def add_parts(into: Tile, first: Index, last: Index) -> None:
                with w.for_("part", first + sharers.own, last, sharers.count) as part:
                    at = (frame.batch, part, frame.row, frame.col)
                    into += frame.load(sums, roles, at, w.tile_shape)

            product.add_long(frame, acc, count, sharers.count, add_parts)
        sharers.add_up(acc)
    return product.result_of(frame, acc, node)

"""The GEMM root whose vectors run along K, as in a matrix times a vector, or in x @ w.T.

The other forms keep a vector of neighbouring results, which needs neighbouring columns of B. Here
each result is a dot product with a vector of partial sums, and both operands are read along K.
"""

from functools import partial

from clfuse.core.layout import DType
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph.nodes import Node
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots import product
from clfuse.lowering.roots.fold import combiner, fold_lanes
from clfuse.lowering.roots.gemm.sharers import find_sharers
from clfuse.lowering.roots.product import Part, Sizes
from clfuse.lowering.schedule import (
    WARP,
    Pair,
    Schedule,
    Wanted,
    fitted,
    power_of_two_within,
    retiled,
)
from clfuse.lowering.workspace import Place
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile

_MAX_VECTORS = 64  # A larger tile would spill its partial sums, so it takes its terms singly.
_MAX_SHARERS = 256
_LINES = 4


def _tile(sizes: Sizes, target: Target) -> Pair:
    if target.kind != "cpu":
        # The whole of the short side, and a few lines of the long one, to have loads in flight.
        lines = (
            _LINES
            if sizes.batches * max(sizes.rows, sizes.columns) >= 16 * target.compute_units
            else 1
        )
        short = min(sizes.rows, sizes.columns, product.FEW)
        if max(sizes.rows, sizes.columns) <= product.FEW:
            lines = product.FEW
        return (lines, short) if sizes.columns <= sizes.rows else (short, lines)
    if sizes.columns < 4:
        return 4, sizes.columns
    # The registers hold the partial sums, a vector for each column of B, and one of A.
    registers = 32 if target.vector_bytes >= 64 else 16
    heights = {width: (registers - 1) // width - 1 for width in (3, 4)}
    width = 4 if registers > 16 or sizes.rows <= heights[4] or sizes.columns == 4 else 3
    return heights[width], width


def _work_group(tiling: Tiling, steps: int, target: Target) -> Pair:
    rows, columns = tiling.grid
    if target.kind == "cpu":
        # The rows of a group take their turns while their columns of B are in the cache.
        return (min(rows, 16), 1) if 1 < rows <= columns else (1, 1)
    if min(rows, columns) > 1:
        return 1, min(columns, WARP)
    wanted = (
        product.ITEMS_PER_UNIT * target.compute_units // max(tiling.batches * rows * columns, 1)
    )
    most = min(steps // 2, _MAX_SHARERS, target.max_work_group)
    sharers = power_of_two_within(min(max(wanted, WARP), most))
    if columns > 1:
        return sharers, 1
    return max(min(min(128, target.max_work_group) // sharers, rows), 1), sharers


def dot_schedule(domain: Tiling, sizes: Sizes, options: Wanted, target: Target) -> Schedule:
    tiling = retiled(domain, options.tile or fitted(_tile(sizes, target), domain))
    lanes = min(target.vector_bytes // sizes.itemsize, 16)
    # A GPU splits a vector that is not aligned, and its items then read far apart.
    is_whole = sizes.depth % lanes == 0 or target.kind == "cpu"
    k0 = options.k0 or (lanes if is_whole and all(sizes.along_k) else 1)
    work_group = options.work_group or _work_group(tiling, sizes.depth // k0, target)
    return Schedule(
        tiling, work_group, k0, "dot", always_tests_idle=target.needs_branch_before_loop
    )


def _add_lanes(frame: Frame, lanes: Tile, a: Tile, b: Tile) -> None:
    """`a` is M0 x K0 and `b` is N0 x K0. Each pair of their rows has a row of `lanes`."""
    a, b = (product.converted(frame, n, t, lanes.dtype) for n, t in (("a_wide", a), ("b_wide", b)))
    height, width = a.shape[0], b.shape[0]
    pairs = [(a[i], internal.rows_at(lanes, i * width, width)) for i in range(height)]
    for row, sums in pairs if width > 1 else [(a, lanes)]:
        sums[:] = frame.w.fma(row, b, sums) if sums.dtype.kind == "f" else sums + row * b


def multiply_dot(
    frame: Frame, node: Node, a: Place, b: Place, dtype: DType, in_parts: int = 0
) -> Tile:
    """This item's tile of the product, or with `in_parts` of one part with so many terms."""
    w, (m0, n0) = frame.w, frame.w.tile_shape
    length, step = product.depth_of(frame, a.layout.shape[2])
    load_a, load_b = product.loaders(frame, a, b, length)
    end = product.end_of(frame, length, step)
    width = step if m0 * n0 <= _MAX_VECTORS and end >= step else 1
    sharers = find_sharers(frame, dtype.itemsize)
    edges = [frame.rows, frame.columns] * bool(end)

    def add(into: Tile, first: Index, last: Index, count: int, tested: bool) -> None:
        with w.for_("k", first + sharers.own * count, last, sharers.count * count) as k:
            x = load_a(frame.row, k, (m0, count), tested)
            if count == 1:
                product.add_product(frame, into, x, load_b(k, frame.col, (1, n0), tested))
            else:
                _add_lanes(frame, into, x, load_b(frame.col, k, (n0, count), tested, turned=True))

    def add_all(into: Tile, last: Index, tested: bool) -> None:
        run = partial(add, count=width, tested=tested)
        if isinstance(last, int):
            product.add_long(frame, into, last, sharers.count * width, run)
        else:
            run(into, first, last)

    tag, name = frame.workspace.tags[node], product.spelt(frame, node)
    way = ". Each result has a row of lanes, with a sum for each of K0 neighbouring terms."
    with frame.section(tag, name + way * (width > 1)):
        first, last = product.find_part(frame, in_parts, end) if in_parts else Part(0, end)
        if width == 1:
            acc = w.tile("acc", w.tile_shape, dtype)
            frame.inside_or_at_edge(edges, partial(add_all, acc, last))
        else:
            whole = last - last % step if end % step else last
            lanes = w.tile("lanes", (m0 * n0, step), dtype)
            frame.inside_or_at_edge(edges, partial(add_all, lanes, whole))
            acc = _folded(frame, lanes)
            if end % step:
                w.comment("The terms that fill no vector, singly.")
                add(acc, whole, last, 1, True)
        sharers.add_up(acc)
    return acc


def _folded(frame: Frame, lanes: Tile) -> Tile:
    w, (m0, n0) = frame.w, frame.w.tile_shape
    sums = fold_lanes(w, lanes, combiner(w, "sum"), "sums" if n0 > 1 else "acc")
    if n0 == 1:
        return sums
    acc = internal.unset_tile(w, "acc", w.tile_shape, lanes.dtype)
    for i in range(m0):
        acc[i] = sums[i * n0 : (i + 1) * n0].T
    return acc


def gemm_dot(frame: Frame, node: Node) -> Tile:
    a, b = product.operands(frame, node, with_steps=(True, True))
    acc = multiply_dot(frame, node, a, b, product.accumulator_type(frame, node))
    return product.result_of(frame, acc, node)

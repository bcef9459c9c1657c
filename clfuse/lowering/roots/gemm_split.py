"""The GEMM root that shares K among work-items, for products with few rows.

With one row, a work-item that walks all of K reads a thin strip of B, a cache miss at every step.
Here a first kernel sums K0 terms at a time, in the order of B's memory, and the root adds those.
"""

from clfuse.core.layout import Layout
from clfuse.core.tiling import Tiling
from clfuse.graph.nodes import Node
from clfuse.lowering.frame import Frame
from clfuse.lowering.launch import Role
from clfuse.lowering.roots import product
from clfuse.lowering.schedule import Schedule, streaming_group
from clfuse.lowering.workspace import Place
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile


def _partial_sums(outer: Frame, node: Node, a: Place, b: Place, sums: Place) -> None:
    """`sums` is (batch × part of K, M, N)."""
    tiling = Tiling(sums.layout.shape, outer.tiling.tile, outer.tiling.boundary)
    group = (1, streaming_group(tiling, outer.workspace.target)[1])
    frame = Frame(
        outer.workspace, Schedule(tiling, group, outer.schedule.k0, always_tests_idle=True)
    )
    w, (m0, n0) = frame.w, frame.w.tile_shape
    length, step = product.depth_of(frame, a.layout.shape[2])
    parts = w.define("PARTS", tiling.batches // outer.tiling.batches)
    left = frame.tensor(a, (None, frame.rows, length))
    right = frame.tensor(b, (None, length, frame.columns))
    frame.resizable = False
    frame.find_tile()
    comment = f"One part of {a.tensor} @ {b.tensor}. Each matrix has PARTS places in the batch."
    with frame.section(outer.workspace.tags[node], comment):
        matrix = w.let("matrix", frame.batch // parts) if outer.tiling.batches > 1 else 0
        part = w.let("part", frame.batch % parts)
        start = w.let("k_start", part * step)
        stop = w.let("k_stop", w.min(start + step, length) if length % step else start + step)
        acc = w.tile("acc", w.tile_shape, sums.dtype)

        def write(tested: bool) -> None:
            rows, cols = frame.load_modes(tested)
            with w.for_("k", start, stop) as k:
                x = w.load(left.sampler(rows=rows), (matrix, frame.row, k), (m0, 1))
                y = w.load(right.sampler(cols=cols), (matrix, k, frame.col), (1, n0))
                product.add_product(frame, acc, x, y)

        frame.inside_or_at_edge([frame.rows, frame.columns], write)
    with frame.section("store", f"Store the tile in {sums.tensor}."):
        frame.store_tile(sums, acc)
    purpose = f"It multiplies {a.tensor} and {b.tensor}, with K0 terms of the sum to a work-item."
    summary = (
        f"Each work-item sums K0 terms of {a.tensor} @ {b.tensor} for one M0 x N0 tile, and stores "
        f"them in {sums.tensor}.\nK is cut into PARTS such parts, which the next kernel adds up."
    )
    frame.finish("partial_sums", summary, Role.PREPARE, purpose=purpose)


def gemm_split(frame: Frame, node: Node) -> Tile:
    w, tiling = frame.w, frame.tiling
    a, b = product.operands(frame, node)
    dtype = product.accumulator_type(frame, node)
    parts, rest = divmod(a.layout.shape[2], frame.schedule.k0)
    parts += rest > 0 and frame.schedule.mistake != "k_tail_dropped"
    frame.resizable = False
    frame.find_tile()
    with frame.section(frame.workspace.tags[node], f"{a.tensor} @ {b.tensor}: add up its parts."):
        acc = w.tile("acc", w.tile_shape, dtype)
        if parts:
            shape = (tiling.batches, parts, tiling.rows.length, tiling.columns.length)
            stacked = (shape[0] * parts, *shape[2:])
            name = frame.workspace.temporary("parts", stacked, dtype)
            _partial_sums(frame, node, a, b, Place(name, dtype, Layout.dense(stacked)))
            internal.describe(w, f"It adds the PARTS partial sums over K that {name} holds.")
            roles = (None, w.define("PARTS", parts), frame.rows, frame.columns)
            sums = Place(name, dtype, Layout.dense(shape))

            def add_parts(into: Tile, first: Index, last: Index) -> None:
                with w.for_("part", first, last) as part:
                    at = (frame.batch, part, frame.row, frame.col)
                    into += frame.load(sums, roles, at, w.tile_shape)

            product.add_long(frame, acc, w.define("PARTS", parts), 1, add_parts)
    return product.result_of(frame, acc, node)

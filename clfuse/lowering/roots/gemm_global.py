"""The GEMM roots that keep their operands in global memory: native, packed and reshaped."""

from clfuse.core.layout import Layout, merge_runs
from clfuse.core.tiling import Tiling
from clfuse.graph.nodes import Node
from clfuse.lowering.frame import Frame
from clfuse.lowering.launch import Packing, Role
from clfuse.lowering.roots import product
from clfuse.lowering.schedule import Schedule, streaming_group
from clfuse.lowering.workspace import Place
from clfuse.writer.sampler import Tensor
from clfuse.writer.tile import Tile


def _pack(frame: Frame, source: Place, along_rows: bool) -> Place:
    """Copy each tile's rows of A, or columns of B, so that the K loop reads them in order.

    The copy is (batch, tile, K, cell in the tile). `factor` tiles share a row of it, which
    holds their cells for k = 0, then for k = 1.
    """
    workspace, schedule = frame.workspace, frame.schedule
    axis = frame.tiling.rows if along_rows else frame.tiling.columns
    factor = schedule.v0 if along_rows else schedule.h0
    depth = source.layout.shape[2 if along_rows else 1]
    own = merge_runs(run for run in source.layout.axes[0] if run[1])
    source = source._replace(layout=Layout((own, *source.layout.axes[1:]), source.layout.offset))
    batches, rows, width = source.layout.shape[0], -(-axis.items // factor), factor * axis.tile
    shape = (batches, rows, depth * width)
    name = workspace.temporary(
        f"{source.tensor}_{'interleaved' if along_rows else 'transposed'}",
        shape if batches > 1 else shape[1:],
        source.dtype,
    )
    tiles = merge_runs([(rows, depth * width), (factor, axis.tile)])
    inner = (tiles, ((depth, width),), ((axis.tile, 1),))
    packed = Place(name, source.dtype, Layout((((batches, rows * depth * width),), *inner)))

    # The copy has whole tiles, zero past the edge, so it needs no padding of its own.
    strategy = "partial_last" if axis.strategy == "pad" else axis.strategy
    order = 1 if along_rows else -1
    step = 16 if workspace.target.kind == "cpu" and not along_rows else 4
    tiling = Tiling(
        source.layout.shape, (axis.tile, step)[::order], (strategy, "partial_last")[::order]
    )
    own_frame = Frame(workspace, Schedule(tiling, streaming_group(tiling, workspace.target)))
    w = own_frame.w
    own_frame.find_tile()
    comment = f"{'Transpose' if along_rows else 'Move'} the tile, so that it has a row for each k."
    with own_frame.section("store", comment):
        roles = (None, own_frame.rows, own_frame.columns)
        sampler = own_frame.tensor(source, roles).sampler(
            rows=own_frame.rows.strategy.load, cols=own_frame.columns.strategy.load
        )
        tile = w.load(sampler, (own_frame.batch, own_frame.row, own_frame.col), w.tile_shape)
        target = own_frame.tensor(packed, [None] * 4, "out").sampler(rows="partial_last")
        strip = w.let("strip", w.global_id(int(along_rows)))
        k, moved = (own_frame.col, tile.T) if along_rows else (own_frame.row, tile)
        w.store(target, (own_frame.batch, strip, k, 0), moved)
    own_frame.resizable = False
    verb = "interleave" if along_rows else "transpose"
    own_frame.finish(
        f"{verb}_{source.tensor}",
        f"Rearranges {source.tensor} as {name}: {factor} x {axis.tile} cells for each k in turn.",
        Role.PREPARE,
        purpose=f"It rearranges {source.tensor}, so that the product reads it in order.",
        packing=Packing(source.tensor, name, along_rows, factor),
    )
    return packed


def _packed_tensor(frame: Frame, original: Place, packed: Place) -> Tensor:
    """The copy as the product sees it, with the batches that the original shares still shared."""
    runs, stride = [], packed.layout.axes[0][0][1]
    for size, own in reversed(original.layout.axes[0]):
        runs.append((size, stride if own else 0))
        stride *= size if own else 1
    frame.resizable = False
    layout = Layout((tuple(reversed(runs)), *packed.layout.axes[1:]))
    return frame.tensor(packed._replace(layout=layout), [None] * 4)


def gemm(frame: Frame, node: Node) -> Tile:
    w, form = frame.w, frame.schedule.gemm
    a, b = product.operands(frame, node)
    depth = product.depth_of(frame, a.layout.shape[2])
    packs = (form == "reshaped" and depth[0] > 0, form != "native" and depth[0] > 0)
    tensors = []
    for place, is_packed, along_rows in zip((a, b), packs, (True, False), strict=True):
        if is_packed:
            tensors.append(_packed_tensor(frame, place, _pack(frame, place, along_rows)))
        else:
            roles = (None, frame.rows, depth[0]) if along_rows else (None, depth[0], frame.columns)
            tensors.append(frame.tensor(place, roles))
    left, right = tensors
    m0, n0 = w.tile_shape

    def write(tested: bool) -> None:
        rows, cols = frame.load_modes(tested)

        def load(k: Tile, count: int) -> tuple[Tile, Tile]:
            if packs[0]:
                x = w.load(left, (frame.batch, a_strip, k, 0), (count, m0), name="a_tile").T
            else:
                x = w.load(left.sampler(rows=rows), (frame.batch, frame.row, k), (m0, count))
            if packs[1]:
                return x, w.load(right, (frame.batch, b_strip, k, 0), (count, n0), name="b_tile")
            return x, w.load(right.sampler(cols=cols), (frame.batch, k, frame.col), (count, n0))

        product.multiply(frame, acc, depth, load)

    frame.find_tile()
    with frame.tagged("place"):
        a_strip = w.let("a_strip", w.global_id(1)) if packs[0] else 0
        b_strip = w.let("b_strip", w.global_id(0)) if packs[1] else 0
    steps = "K0 terms at a time" + ", then the rest singly" * bool(depth[0] % depth[1])
    description = f"{a.tensor} @ {b.tensor}" + f", {steps}." * (depth[1] > 1)
    with frame.section(frame.workspace.tags[node], description):
        acc = w.tile("acc", w.tile_shape, product.accumulator_type(frame, node))
        edges = [
            e
            for e, is_packed in zip((frame.rows, frame.columns), packs, strict=True)
            if not is_packed
        ]
        frame.inside_or_at_edge(edges if depth[0] else [], write)
    return product.result_of(frame, acc, node)

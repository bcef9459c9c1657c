"""The GEMM roots that keep their operands in global memory: native, packed and reshaped."""

from collections.abc import Sequence

from clfuse.core.layout import Layout, merge_runs
from clfuse.core.tiling import Tiling
from clfuse.graph.nodes import Node
from clfuse.lowering.frame import Frame
from clfuse.lowering.launch import Packing, Role
from clfuse.lowering.roots import product
from clfuse.lowering.schedule import Schedule, group_side, streaming_group
from clfuse.lowering.workspace import Place
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.sampler import Tensor
from clfuse.writer.tile import Tile
from clfuse.writer.writer import KernelWriter


def _strip_width(w: KernelWriter, along_rows: bool, factor: int) -> int:
    tile = w.tile_shape[not along_rows]
    return _factor(w, along_rows, factor) * tile if factor > 1 else tile


def _factor(w: KernelWriter, along_rows: bool, factor: int) -> int:
    return product.constant(w, "V0" if along_rows else "H0", factor)


def find_strip(w: KernelWriter, along_rows: bool, factor: int, prefix: str) -> tuple[Tile, Index]:
    """The strip that holds this item's tile, and where the tile starts in each of its rows."""
    item, tiles = w.global_id(int(along_rows)), _factor(w, along_rows, factor)
    strip = w.let(f"{prefix}strip", item // tiles)
    if factor == 1:
        return strip, 0
    return strip, w.let(f"{prefix}offset", item % tiles * w.tile_shape[not along_rows])


def _strips_layout(w: KernelWriter, prefix: str, shape: Sequence[int]) -> Layout:
    """(batch, strip, k, cell in the strip), with the sizes named."""
    batches, strips, depth, width = shape
    return Layout.dense((batches, product.constant(w, f"{prefix}STRIPS", strips), depth, width))


def _explain_strips(source: str, packed: str, along_rows: bool, factor: int) -> str:
    tile, tiles, lines = ("M0", "V0", "rows") if along_rows else ("N0", "H0", "columns")
    width = f"{tiles} * {tile}" if factor > 1 else tile
    return (
        f"{packed} is {source} in strips of {width} {lines}, each strip stored one k after another."
    )


def _pack(frame: Frame, source: Place, along_rows: bool, factor: int) -> Place:
    """Copy A in strips of rows, or B in strips of columns, so that the K loop reads in order.

    The copy is (batch, strip, K, cell in the strip), and a strip is `factor` tiles wide.
    """
    workspace = frame.workspace
    axis = frame.tiling.rows if along_rows else frame.tiling.columns
    depth = source.layout.shape[2 if along_rows else 1]
    own = merge_runs(run for run in source.layout.axes[0] if run[1])
    source = source._replace(layout=Layout((own, *source.layout.axes[1:]), source.layout.offset))
    batches, strips, width = source.layout.shape[0], -(-axis.items // factor), factor * axis.tile
    shape = (batches, strips, depth * width)
    name = workspace.temporary(
        f"{source.tensor}_{'interleaved' if along_rows else 'transposed'}",
        shape if batches > 1 else shape[1:],
        source.dtype,
    )

    # The copy has whole tiles, zero past the edge, so it needs no padding of its own.
    strategy = "partial_last" if axis.strategy == "pad" else axis.strategy
    order = 1 if along_rows else -1
    step, turns_b = 4, False
    if workspace.target.kind == "cpu" and not along_rows:
        turns_b = source.layout.axes[2][-1][1] != 1
        # Whole vectors gain nothing from a taller tile, which PoCL takes a second to build.
        step = 16 if turns_b or axis.tile < 16 else 1
    tiling = Tiling(
        source.layout.shape, (axis.tile, step)[::order], (strategy, "partial_last")[::order]
    )
    work_group = streaming_group(tiling, workspace.target)
    if turns_b:  # Both B and its copy then lie along K.
        work_group = group_side(min(64, workspace.target.max_work_group), tiling.grid[0]), 1
    own_frame = Frame(workspace, Schedule(tiling, work_group))
    w, k_edge = own_frame.w, own_frame.columns if along_rows else own_frame.rows
    own_frame.find_tile()
    with own_frame.section("store", "Load the tile."):
        roles = (None, own_frame.rows, own_frame.columns)
        sampler = own_frame.tensor(source, roles).sampler(
            rows=own_frame.rows.strategy.load, cols=own_frame.columns.strategy.load
        )
        tile = w.load(sampler, (own_frame.batch, own_frame.row, own_frame.col), w.tile_shape)
        if along_rows:
            w.comment("Transpose it, so that it has a row for each k.")
            tile = w.let("transposed", tile.T)
        w.comment("Store it in its strip.")
        sizes = (batches, strips, k_edge.length, _strip_width(w, along_rows, factor))
        packed = Place(name, source.dtype, _strips_layout(w, "", sizes))
        target = own_frame.tensor(packed, [None] * 4, "out").sampler(rows="partial_last")
        strip, offset = find_strip(w, along_rows, factor, "")
        k = own_frame.col if along_rows else own_frame.row
        w.store(target, (own_frame.batch, strip, k, offset), tile)
    own_frame.resizable = False
    verb = "interleave" if along_rows else "transpose"
    own_frame.finish(
        f"{verb}_{source.tensor}",
        f"Each work-item copies one M0 x N0 tile of {source.tensor} to {name}. "
        f"Here {k_edge.letter} is the product's K.\n"
        + _explain_strips(source.tensor, name, along_rows, factor),
        Role.PREPARE,
        purpose=f"It rearranges {source.tensor}, so that the product reads it in order.",
        packing=Packing(source.tensor, name, along_rows, factor),
    )
    return packed._replace(layout=Layout.dense((batches, strips, depth, width)))


def packed_tensor(frame: Frame, source: Place, along_rows: bool, factor: int, depth: int) -> Tensor:
    """A copy as the product sees it, with the batches that the source shares still shared."""
    w, packed = frame.w, _pack(frame, source, along_rows, factor)
    internal.describe(w, _explain_strips(source.tensor, packed.tensor, along_rows, factor))
    sizes = (*packed.layout.shape[:2], depth, _strip_width(w, along_rows, factor))
    ((_, stride),), *inner = _strips_layout(w, "A_" if along_rows else "B_", sizes).axes
    runs = []
    for size, own in reversed(source.layout.axes[0]):
        runs.append((size, stride if own else 0))
        stride *= size if own else 1
    frame.resizable = False
    return frame.tensor(packed._replace(layout=Layout((tuple(reversed(runs)), *inner))), [None] * 4)


def gemm(frame: Frame, node: Node) -> Tile:
    w, form = frame.w, frame.schedule.gemm
    a, b = product.operands(frame, node, with_steps=(form != "reshaped", form == "native"))
    depth = product.depth_of(frame, a.layout.shape[2])
    packs = (form == "reshaped" and depth[0] > 0, form != "native" and depth[0] > 0)
    v0, h0 = frame.schedule.v0, frame.schedule.h0
    if packs[0]:
        left = packed_tensor(frame, a, True, v0, depth[0])
    else:
        load_a = product.Loader(frame, a, (None, frame.rows, depth[0]))
    if packs[1]:
        right = packed_tensor(frame, b, False, h0, depth[0])
    else:
        load_b = product.Loader(frame, b, (None, depth[0], frame.columns), product.right_name(a, b))
    m0, n0 = w.tile_shape

    def write(tested: bool) -> None:
        def load(k: Tile, count: int) -> tuple[Tile, Tile]:
            if packs[0] and count == 1:  # As a column, each cell is broadcast straight from memory.
                by_row = internal.with_axes(left, (0, 1, 3, 2))
                x = w.load(by_row, (frame.batch, a_strip, a_offset, k), (m0, 1), name="a_tile")
            elif packs[0]:
                at = (frame.batch, a_strip, k, a_offset)
                x = w.load(left, at, (count, m0), name="a_tile").T
            else:
                x = load_a(frame.row, k, (m0, count), tested)
            if packs[1]:
                at = (frame.batch, b_strip, k, b_offset)
                return x, w.load(right, at, (count, n0), name="b_tile")
            return x, load_b(k, frame.col, (count, n0), tested)

        product.multiply(frame, acc, depth, load)

    frame.find_tile()
    with frame.tagged("place"):
        a_strip, a_offset = find_strip(w, True, v0, "a_") if packs[0] else (0, 0)
        b_strip, b_offset = find_strip(w, False, h0, "b_") if packs[1] else (0, 0)
    steps = "K0 terms at a time" + ", then the rest singly" * bool(depth[0] % depth[1])
    description = product.spelt(frame, node) + f", {steps}." * (depth[1] > 1)
    with frame.section(frame.workspace.tags[node], description):
        acc = w.tile("acc", w.tile_shape, product.accumulator_type(frame, node))
        edges = [
            e
            for e, is_packed in zip((frame.rows, frame.columns), packs, strict=True)
            if not is_packed
        ]
        frame.inside_or_at_edge(edges if depth[0] else [], write)
    return product.result_of(frame, acc, node)

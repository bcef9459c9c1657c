"""What clfuse's own kernels do by warps, beyond the writer's public methods for fragments."""

from collections.abc import Sequence

from clfuse.ir import nodes as ir
from clfuse.ir import warps
from clfuse.ir.opcodes import Opcode, WarpOp
from clfuse.writer.builder import misuse
from clfuse.writer.control import Index
from clfuse.writer.sampler import Tensor
from clfuse.writer.tile import Tile
from clfuse.writer.value import Value, declare, named
from clfuse.writer.writer import KernelWriter

SCRATCH_BYTES = warps.EXCHANGE_BYTES  # of local memory for each work-item, which only twins use


def warp(w: KernelWriter) -> Tile:
    """The warp's number in its work-group."""
    return w._item() // warps.LANES


def can_stage(source: Tensor) -> bool:
    view = source._view
    strides = [stride for _, stride in view.layout.axes[-1]]
    return not view.local and view.dtype == ir.HALF and (strides == [1] or source.shape[-1] <= 1)


def _source_place(w: KernelWriter, source: Tensor, at: Sequence[Index]) -> ir.FirstCell:
    view = source._view
    if not can_stage(source):
        raise misuse(f"A staged copy takes neighbours in global float16, which {source!r} lacks.")
    return ir.FirstCell(view, tuple(each.at() for each in w._transfer(source, at, (1, 1)).at))


def is_aligned(source: Tensor, at: Sequence[Index]) -> bool:
    """Whether `stage` would copy from here in the background."""
    index = (each._ready().at() if isinstance(each, Tile) else ir.as_expr(each) for each in at)
    return warps.is_aligned(ir.FirstCell(source._view, tuple(index)))


def stage(
    w: KernelWriter,
    block: Tensor,
    at: Sequence[Index],
    source: Tensor,
    source_at: Sequence[Index],
    count: Index = warps.CHUNK,
) -> None:
    """Start to fill 8 cells of a row of `block`, with `count` (0 to 8) of `source` and then zeros.

    They are there after `commit` and `wait`, and for other work-items after a barrier too.
    """
    to = w._chunk_places("A staged copy", block, at, 1)(ir.ZERO)
    cells = w._scalar("A staged copy's count", count, ir.INT).at()
    w._builder.emit(warps.chunk_copy(to, _source_place(w, source, source_at), cells))


def commit(w: KernelWriter) -> None:
    """The copies started since the last commit become one batch, even if there are none."""
    w._builder.emit(ir.WarpCall(WarpOp.COMMIT))


def wait(w: KernelWriter, pending: int = 0) -> None:
    """For all of this work-item's batches but the newest `pending`."""
    w._builder.emit(ir.WarpCall(WarpOp.WAIT, (ir.as_expr(pending),)))


def _of_each_row(op: Opcode, sums: Tile, kind: ir.Type) -> Tile:
    """The helper takes all 8 sums, however few of its results are used."""
    given = sums._ready()
    if (given.dtype, given.shape[1]) != warps.SUMS:
        raise misuse(f"{op.spelling} takes 8 float32 columns, not {sums!r}.")

    def spell(row: ir.Expr, start: int, width: int) -> ir.Expr:
        return ir.lanes(ir.Op(kind, op, (given.at(row, 0, 8),)), start, width)

    results = Value(given.builder, (given.shape[0], kind.width), kind.dtype, spell, [given])
    results.reads_at(None)
    return Tile(results)


def to_fragment(sums: Tile) -> Tile:
    """Each row of 8 sums, rounded to float16, as a fragment of the same piece."""
    return _of_each_row(Opcode.TO_FRAGMENT, sums, warps.FRAGMENT)


def exp2_flushed(sums: Tile) -> Tile:
    """exp2, in which a denormal result may be zero."""
    return _of_each_row(Opcode.EXP2_FLUSHED, sums, warps.SUMS)


def shuffle_xor(w: KernelWriter, name: str, tile: Tile, mask: Index) -> Tile:
    """The float32 tile of the lane whose number is this lane's XOR `mask`."""
    w._all_together("a shuffle")
    builder, given, (rows, columns) = w._builder, tile._ready(), tile.shape
    given = given if given.rolls or rows == 1 else named("own", given)
    partner = w._scalar("A shuffle's mask", mask, ir.INT).at()
    other = declare(builder, builder.name(name), tile.shape, ir.FLOAT)

    def shuffle(row: ir.Expr) -> None:
        for column in range(columns):
            operands = given.at(row, column), partner
            builder.emit(ir.WarpCall(WarpOp.SHUFFLE_XOR, operands, other.at(row, column)))

    builder.each_row(rows, rows > 1, shuffle)
    other.mark_written(True)
    return Tile(other)

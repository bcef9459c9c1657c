"""The matrix unit in `KernelWriter`: pieces of 16×16 cells, which the 32 lanes of a warp share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clfuse.core.errors import WriterError
from clfuse.ir import dryrun, warps
from clfuse.ir import nodes as ir
from clfuse.ir.opcodes import Opcode, WarpOp
from clfuse.writer.atomics import Atomics
from clfuse.writer.builder import misuse
from clfuse.writer.control import Control, Index
from clfuse.writer.sampler import Sampler, Tensor
from clfuse.writer.tile import Tile, fitted
from clfuse.writer.value import Shape, Value, declare, named


def check_swizzle(name: str, view: ir.BufferView) -> None:
    shape = tuple(map(int, view.layout.shape))
    if view.dtype != ir.HALF or len(shape) < 2:
        raise misuse(f"Only a float16 matrix can be swizzled, but {name} is {shape} {view.dtype}.")
    nearest = warps.swizzled_width(shape[-1])
    if shape[-1] != nearest:
        raise misuse(
            f"A swizzled row has 16 or 32 cells, or a multiple of 64, but those of {name} have "
            f"{shape[-1]}. Give it {nearest} columns."
        )


def check_fragment_places(function: ir.Function) -> None:
    """Refuse a piece whose place differs within a warp, for which the PTX and the twin disagree."""
    if not any(_loads_fragment(each) for each in ir.statements(function.body)):
        return
    group = function.local_size[1::-1]
    for visit in dryrun.visits(function, [range(n) for n in function.local_size]):
        call = visit.statement
        if not (isinstance(call, ir.WarpCall) and _loads_fragment(call)):
            continue
        for values in map(visit.evaluate, call.places[0].at):
            if values is None:
                continue
            spread = np.broadcast_to(values, np.broadcast_shapes(values.shape, group))
            if np.ptp(spread.reshape(-1, warps.LANES), axis=1).any():
                raise WriterError(
                    f"The lanes of a warp ask for different pieces of {call.places[0].view.buffer}"
                    ", but load_fragment takes the first cell of the one piece that they share. "
                    "That may depend on the warp (item // 32), but not on the lane."
                )


def _loads_fragment(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.WarpCall) and bool(statement.op.turn)


class Fragments(Control, Atomics):
    """With g = lane // 4 and t = lane % 4, a lane holds four pairs of neighbours in a row.

    They start at (g, 2t), (g + 8, 2t), (g, 2t + 8) and (g + 8, 2t + 8) of the piece.
    """

    work_group: Shape

    def _item(self) -> Tile:
        """The work-item's place in its group, of which each 32 are a warp."""
        rows, columns = self.work_group
        if rows * columns % warps.LANES:
            nearest = max(round(rows * columns / warps.LANES), 1) * warps.LANES
            raise misuse(
                f"Fragments are shared by warps of {warps.LANES} work-items, but a work_group of "
                f"{self.work_group} has {rows * columns}. Use work_group=(1, {nearest})."
            )
        column, row = (ir.Op(ir.INDEX, Opcode.LOCAL_ID, (axis,)) for axis in (ir.ZERO, ir.ONE))
        first = ir.index_op(Opcode.MUL, row, columns) if rows > 1 else ir.ZERO
        item = Value(
            self._builder, (1, 1), ir.INT, lambda *_: ir.index_op(Opcode.ADD, first, column)
        )
        item.never_negative = item.varies = True
        return Tile(item)

    def _all_together(self, what: str) -> None:
        self._item()
        self._reached_by_all(what)

    def _chunk_places(
        self, what: str, block: Any, at: Any, rows: int
    ) -> Callable[[ir.Expr], ir.FirstCell]:
        """For each row of the coordinates, a local address that is a multiple of 16 bytes."""
        view = block._view if isinstance(block, Tensor) else None
        if not (view and view.local and view.dtype == ir.HALF and len(block.shape) > 1):
            raise misuse(
                f"{what} takes a float16 matrix in local memory, but got {block!r}. Copy it to a "
                "w.local(name, (rows, columns), np.float16) first."
            )
        if block.shape[-1] % warps.CHUNK or not view.layout.is_dense:
            raise misuse(
                f"{what} needs rows that are multiples of 16 bytes, but {block.name} has "
                f"{block.shape[-1]} columns. Give it {-(-block.shape[-1] // 8) * 8}."
            )
        coordinates = self._transfer(block, at, (rows, 1)).at
        coordinates = [each if each.rolls else named("place", each) for each in coordinates]
        if ir.multiple_of(coordinates[-1].at(ir.Name(ir.INDEX, "i"))) % warps.CHUNK:
            raise misuse(
                f"{what} needs a column that is sure to be a multiple of 8. Write it as 8 * n, "
                "or loop over it in steps of 16."
            )
        return lambda row: ir.FirstCell(view, tuple(each.at(row) for each in coordinates))

    def _rows_of(self, what: str, tile: Any, kind: ir.Type, maker: str) -> Value:
        if not isinstance(tile, Tile) or (tile.dtype, tile.shape[1]) != kind:
            raise misuse(
                f"{what} must be a tile of {kind.width} {kind.dtype} columns, with a row for each "
                f"piece, but is {tile!r}. Make it with {maker}."
            )
        value = tile._value.ready(self._builder)
        return value if value.rolls or value.shape[0] == 1 else named("pieces", value)

    def load_fragment(
        self,
        block: Tensor,
        at: Sequence[Index],
        *,
        transposed: bool = False,
        name: str | None = None,
        into: Tile | None = None,
    ) -> Tile:
        """A warp loads the 16×16 piece at `at` of a local float16 tensor, or its transpose.

        Each lane gets its 8 cells, as 4 uint32. A coordinate that is a column gives a row for each.
        """
        self._all_together("w.load_fragment()")
        given = at if isinstance(at, tuple | list) else (at,)
        rows = max([1, *(each.shape[0] for each in given if isinstance(each, Tile))])
        place, builder = self._chunk_places("load_fragment", block, at, rows), self._builder
        if min(block.shape[-2:]) < warps.PIECE:
            raise misuse(f"A piece is 16×16, but {block.name} has shape {block.shape}.")
        if into is None:
            own = builder.name(name or f"{block._view.buffer.rstrip('_')}_fragment")
            value = declare(builder, own, (rows, 4), ir.UINT)
        else:
            value = into._value.ready(builder)
            if value.variable is None or (value.shape, value.dtype) != ((rows, 4), ir.UINT):
                raise misuse(f"into= needs a {rows}×4 uint32 variable, not {into!r}.")
        lane = (self._item() % warps.LANES)._value.at()

        def load(row: ir.Expr) -> None:
            builder.emit(warps.fragment_load(value.at(row, 0, 4), place(row), transposed, lane))

        builder.each_row(rows, rows > 1, load)
        value.mark_written(True)
        return Tile(value)

    def mma(self, sums: Tile, a: Tile, b: Tile) -> None:
        """`sums += a @ b.T` on 16×16 pieces, by a whole warp. `sums` is a 1×8 float32 variable.

        With m fragments in `a` and n in `b`, it has m * n rows, and row i * n + j takes a[i], b[j].
        """
        self._all_together("w.mma()")
        builder = self._builder
        left, right = (
            self._rows_of(f"mma's {what}", tile, warps.FRAGMENT, "w.load_fragment()")
            for what, tile in (("a", a), ("b", b))
        )
        m, n = left.shape[0], right.shape[0]
        maker = f'w.tile("sums", ({m * n}, 8))'
        total = self._rows_of("mma's sums", sums, warps.SUMS, maker)
        if total.variable is None or total.shape[0] != m * n:
            raise misuse(f"{m} by {n} fragments add to a variable of {m * n} rows. Use {maker}.")

        def multiply(i: ir.Expr, j: ir.Expr) -> None:
            own = total.at(ir.index_op(Opcode.ADD, ir.index_op(Opcode.MUL, i, n), j), 0, 8)
            builder.emit(ir.WarpCall(WarpOp.MMA, (own, left.at(i, 0, 4), right.at(j, 0, 4)), own))

        def multiply_row(i: ir.Expr) -> None:
            if n == 1:
                return multiply(i, ir.ZERO)
            with builder.nested() as block:
                multiply(i, j := ir.Name(ir.INDEX, builder.name("j")))
            return builder.emit(ir.For(j, ir.ZERO, ir.as_expr(n), ir.ONE, block.body, unroll=True))

        builder.each_row(m, m > 1, multiply_row)
        total.mark_written(True)

    def store_fragment(self, target: Tensor | Sampler, at: Sequence[Index], sums: Tile) -> None:
        """A warp stores a 1×8 tile of sums as the 16×16 piece whose first cell is `at`."""
        builder, item = self._builder, self._item()
        if not isinstance(sums, Tile) or sums.shape != (1, 8):
            raise misuse(f"store_fragment takes one row of 8 sums, as sums[0], but got {sums!r}.")
        *outer, row, column = map(Tile, self._transfer(target, at, (2, 1)).at)
        if row.shape != column.shape or row.shape != (1, 1):
            raise misuse("store_fragment stores one piece, so each coordinate is a single number.")
        row = Tile(
            named("pair_row", fitted(row + item % warps.LANES // 4, (1, 1), ir.INT, builder))
        )
        column = Tile(named("pair_col", fitted(column + item % 4 * 2, (1, 1), ir.INT, builder)))
        for pair in range(4):
            place = *outer, row + pair % 2 * 8, column + pair // 2 * 8
            self.store(target, place, sums[:, 2 * pair : 2 * pair + 2])

    def store(self, target: Tensor | Sampler, at: Sequence[Index], tile: Any) -> None:
        raise NotImplementedError

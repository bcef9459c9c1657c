"""What clfuse's own code may do with a writer, beyond the methods that users are promised."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from clfuse.core.layout import DType
from clfuse.core.target import Target
from clfuse.ir import nodes as ir
from clfuse.ir.opcodes import Opcode
from clfuse.ir.verify import verify
from clfuse.writer import arithmetic
from clfuse.writer.atomics import without_unread
from clfuse.writer.control import Index
from clfuse.writer.functions import Operand
from clfuse.writer.sampler import Sampler, Tensor, brought_inside
from clfuse.writer.tile import Tile
from clfuse.writer.value import Shape, Value
from clfuse.writer.writer import KernelWriter


def new_writer(tile: Shape, work_group: Shape, target: Target) -> KernelWriter:
    """A writer whose code steers round the quirks of `target`."""
    w = KernelWriter(tile, work_group)
    w._builder.target = target
    return w


def size(w: KernelWriter, name: str, value: int, step: int) -> int:
    """A size that -D may change to any other with the same leftover by `step`."""
    return w._builder.define(name, value, step)


@contextmanager
def tagged(w: KernelWriter, tag: str) -> Iterator[None]:
    """The line map gives these statements to `tag`."""
    outer, w._builder.tag = w._builder.tag, tag
    yield
    w._builder.tag = outer


def argument(w: KernelWriter, tensor: str, buffer: str, dtype: DType, kind: str) -> str:
    """Add a parameter to the kernel, once, and return its name in the source.

    A buffer that is both loaded and stored has one pointer, as `restrict` promises.
    """
    for place, known in enumerate(w._arguments):
        if known.buffer == buffer and (known.kind == "scalar") == (kind == "scalar"):
            if kind == "out":
                w._arguments[place] = known._replace(kind=kind)
            return known.name
    name = w._builder.name(tensor, everywhere=True)
    w._arguments.append(ir.Argument(name, tensor, buffer, dtype, kind))
    return name


def scalar_argument(w: KernelWriter, name: str, dtype: DType) -> Tile:
    spelt = ir.Name(ir.Type(dtype), argument(w, name, name, dtype, "scalar"))
    return Tile(Value(w._builder, (1, 1), dtype, lambda *_: spelt))


def describe(w: KernelWriter, text: str) -> None:
    """Add to the kernel's header, after its summary."""
    w._descriptions.append(text)


def finish(w: KernelWriter, name: str, summary: str, rank: int) -> ir.Function:
    w._close()
    function = ir.Function(
        w._builder.name(name, everywhere=True),
        "\n".join([summary, *w._descriptions]),
        tuple(sorted(w._arguments, key=lambda argument: argument.kind == "out")),
        tuple(w._builder.defines.values()),
        tuple(w._local_arrays),
        without_unread(w._builder.block.body, w._old_values),
        (w.work_group[1], w.work_group[0], 1)[:rank],
    )
    return verify(function)


def longest_step(w: KernelWriter) -> int:
    """The longest step of any loop so far."""
    return w._longest_step


def builtin(w: KernelWriter, name: str, *operands: Operand) -> Tile:
    """One of OpenCL's functions of floats, on each cell."""
    return w._call(name, *operands)


def operation(op: Opcode, *tiles: Tile) -> Tile:
    """An opcode that the writer has no method for. Its result has the first tile's dtype."""
    return Tile(arithmetic.apply(op, *(tile._ready() for tile in tiles), dtype=tiles[0].dtype))


def cast_for_sum(tile: Tile, dtype: DType) -> Tile:
    """`w.cast` for the terms of a sum or product, whose inner loop needs no cure for sign bits."""
    value = tile._ready()
    if value.dtype != dtype and (value.dtype.kind, dtype.kind) == ("i", "u"):
        return Tile(arithmetic.apply(Opcode.CONVERT, value, dtype=dtype))
    return Tile(arithmetic.cast(value, dtype))


def turned(w: KernelWriter, name: str, tile: Tile) -> Tile:
    """`tile.T` under a name. A large square takes a few shuffles a row, not one for each cell."""
    side = tile.shape[1]
    if tile.shape not in ((8, 8), (16, 16)):
        return w.let(name, tile.T)
    w.comment(
        "Transpose by unzipping: the even cells go to the top half, and the odd ones below.\n"
        "Each round moves one bit of a cell's column number into its row number."
    )
    result = w.tile(name, tile.shape[::-1], tile.dtype, tile)
    with w.for_("unzip", 0, w.define("UNZIPS", side.bit_length() - 1), unroll=True):
        even = w.let("even", Tile(result._ready().unzipped(Opcode.EVEN)))
        odd = w.let("odd", Tile(result._ready().unzipped(Opcode.ODD)))
        result[: side // 2], result[side // 2 :] = even, odd
    return result


def row_totals(w: KernelWriter, square: Tile) -> Tile:
    """The sum of each row of a variable, side by side in its first. Its side is a power of two."""
    side = square.shape[1]
    if side == 2:  # Half of such a row is no vector.
        square[0] = (square[:, 0] + square[:, 1]).T
    elif side > 2:
        w.comment(
            "Add the even lanes to the odd ones, so that two rows fit in one.\n"
            "After the last round, each lane of the first row has the sum of one row."
        )
        with w.for_("fold", 0, w.define("FOLDS", side.bit_length() - 1), unroll=True):
            even = w.let("even", Tile(square._ready().unzipped(Opcode.EVEN)))
            odd = w.let("odd", Tile(square._ready().unzipped(Opcode.ODD)))
            rows_at(square, 0, even.shape[0])[:] = even + odd
    return square[0]


def as_words(tile: Tile) -> Tile:
    """The same bits as uint32, the first cells lowest. A row must be one vector."""
    cells = tile._ready()
    height, size = cells.shape
    kind = ir.Type(np.dtype(np.uint32), int(size) * cells.dtype.itemsize // 4)

    def spell(row: ir.Expr, start: int, width: int) -> ir.Expr:
        return ir.lanes(ir.Op(kind, Opcode.AS_WORDS, (cells.at(row, 0, int(size)),)), start, width)

    return Tile(Value(cells.builder, (height, kind.width), kind.dtype, spell, [cells]))


def unset_tile(w: KernelWriter, name: str, shape: Shape, dtype: DType) -> Tile:
    """A variable with no first value."""
    return w._unset_tile(name, shape, dtype)


def numbers(w: KernelWriter, name: str, values: Sequence[int]) -> Tile:
    """A row of constants, under a name."""

    def spell(row: ir.Expr, start: int, width: int) -> ir.Expr:
        return ir.pack([ir.as_expr(value) for value in values[start : start + width]], width)

    return w.let(name, Tile(Value(w._builder, (1, len(values)), ir.INT, spell)))


def lane_numbers(w: KernelWriter, count: int) -> Tile:
    """The row 0, 1, ... `count` - 1."""
    return numbers(w, "lane", range(count))


def rows_at(tile: Tile, first: Index, count: int) -> Tile:
    """A view of `count` rows of a variable, from a row that may be known only at run time.

    Unlike a slice, it keeps the names of its sizes.
    """
    whole = tile._value
    if not isinstance(first, Tile):
        return Tile(tile._ready().window(first, 0, (count, whole.shape[1])))
    top = first._ready().at()

    def spell(row: ir.Expr, start: int, width: int) -> ir.Expr:
        return whole.spell(ir.index_op(Opcode.ADD, top, row), start, width)

    view = Value(whole.builder, (count, whole.shape[1]), whole.dtype, spell, [whole])
    view.variable, view.terms = whole.variable, whole.terms
    return Tile(view)


def picked_columns(tile: Tile, columns: Sequence[int]) -> Tile:
    """`tile[:, columns]`, as NumPy has it."""
    given = tile._ready()

    def spell(row: ir.Expr, start: int, width: int) -> ir.Expr:
        return ir.pack([given.at(row, column) for column in columns[start : start + width]], width)

    picked = Value(given.builder, (given.shape[0], len(columns)), given.dtype, spell, [given])
    picked.reads_at(None)
    return Tile(picked)


def fill(
    w: KernelWriter,
    tile: Tile,
    source: Tensor | Sampler,
    at: Sequence[Index],
    *,
    where: Tile | None = None,
) -> None:
    """Load all of an unset tile."""
    w._transfer(source, at, tile.shape, where=where).load(tile._value, is_new=True)


def each_row(w: KernelWriter, write: Callable[..., None], *tiles: Tile) -> None:
    """One unrolled loop, in which `write` is given a row of each tile, as a view."""
    values = [tile._ready() for tile in tiles]

    def view(value: Value, row: ir.Expr) -> Tile:
        one = value.window(0, 0, (1, value.shape[1]))
        one.spell = lambda _, start, width: value.spell(row, start, width)
        return Tile(one)

    rolls = values[0].shape[0] > 1 and all(value.rolls for value in values)
    w._builder.each_row(
        values[0].shape[0], rolls, lambda row: write(*(view(value, row) for value in values))
    )


def addressed(at: Tile, action: str, length: int, low: bool, high: bool) -> Tile:
    """A coordinate, as a sampler with this address mode would take it."""
    given = at._ready()

    def spell(row: ir.Expr, start: int, width: int) -> ir.Expr:
        return brought_inside(given.at(row), action, length, low, high)

    value = Value(given.builder, given.shape, ir.INT, spell, [given])
    value.never_negative = True
    return Tile(value)


def value_of(tile: Tile) -> Value:
    return tile._value


def store_tile(
    w: KernelWriter, target: Sampler, at: Sequence[Index], tile: Tile, shape: Shape | None = None
) -> None:
    """Store a tile of `shape`, or else of `w.tile_shape`, to which `tile` broadcasts."""
    w._transfer(target, at, shape or w.tile_shape).store(tile._ready())


def with_axes(tensor: Tensor, order: Sequence[int]) -> Tensor:
    """The same memory, with its axes in another order."""
    return replace(tensor, _view=replace(tensor._view, layout=tensor._view.layout.picked(order)))

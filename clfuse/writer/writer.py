"""`KernelWriter`: write a tiled OpenCL kernel as Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from clfuse.core.errors import whole_number, whole_pair
from clfuse.core.layout import DType, Layout, element_type
from clfuse.core.tiling import whole_shape
from clfuse.ir import nodes as ir
from clfuse.ir.opcodes import Opcode
from clfuse.writer import arithmetic
from clfuse.writer.access import Transfer
from clfuse.writer.builder import misuse
from clfuse.writer.control import Index
from clfuse.writer.fragments import Fragments, check_swizzle
from clfuse.writer.functions import Functions, Operand
from clfuse.writer.sampler import Sampler, Tensor
from clfuse.writer.tile import Tile, fitted, values_of
from clfuse.writer.value import Shape, Value, declare, named

_MAX_SIDE = 64


def _tile_shape(shape: Any) -> Shape:
    whole_pair("A tile's shape", shape, 1, (_MAX_SIDE, _MAX_SIDE))
    rows, columns = (size if isinstance(size, int) else int(size) for size in shape)
    return rows, columns


class KernelWriter(Functions, Fragments):
    """Each call adds statements to one kernel. `cf.kernel` makes a writer and hands it over.

    `tile_shape` and `work_group` hold those options, as (rows, columns).
    """

    def __init__(self, tile: Shape = (1, 1), work_group: Shape = (1, 1)) -> None:
        super().__init__()
        self._arguments: list[ir.Argument] = []
        self._local_arrays: list[ir.BufferView] = []
        self._descriptions: list[str] = []
        self._old_values = set()
        self.tile_shape = (self.define("M0", tile[0]), self.define("N0", tile[1]))
        self.work_group = work_group

    # Names and values

    def define(self, name: str, value: int) -> int:
        """An int that appears in the source as a #define."""
        return self._builder.define(name, whole_number(name, value, 1 - 2**31, 2**31 - 1))

    def tile(
        self, name: str, shape: Shape = (1, 1), dtype: DTypeLike = np.float32, value: Operand = 0
    ) -> Tile:
        """A variable. Change it in place: `t += x`, `t[:] = x`, `t[0, 1] = x`."""
        shape, dtype = _tile_shape(shape), element_type(dtype)
        source, self._last_if = fitted(value, shape, dtype, self._builder), None
        return Tile(declare(self._builder, self._builder.name(name), shape, dtype, source))

    def let(self, name: str, value: Operand) -> Tile:
        """Give a value a name in the source. It cannot change."""
        self._last_if = None
        return Tile(named(name, *values_of(self._builder, value)))

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> Tile:
        """A number, a row of numbers, or rows of numbers."""
        dtype, table = element_type(dtype), np.atleast_2d(np.array(values, object))
        shape = _tile_shape(table.shape)
        cells = [[arithmetic.constant(self._builder, n, dtype) for n in row] for row in table]
        if shape == (1, 1):
            return Tile(cells[0][0])

        def spell(row: ir.Expr, start: int, width: int) -> ir.Expr:
            own = cells[row.value if isinstance(row, ir.Const) else 0]
            return ir.pack([cell.at() for cell in own[start : start + width]], width)

        value = Value(self._builder, shape, dtype, spell)
        value.rolls = shape[0] == 1
        return Tile(named("table", value))

    def row_numbers(self, rows: int) -> Tile:
        """The column 0, 1, ... `rows` - 1, from which to compute coordinates for each row."""
        value = Value(self._builder, _tile_shape((rows, 1)), ir.INT, lambda row, *_: row)
        value.never_negative = True
        return Tile(value)

    # The work-item's place

    def _id(self, op: Opcode, dimension: int) -> Tile:
        number = ir.as_expr(whole_number("The dimension", dimension, 0, 2))
        call = ir.Op(ir.INDEX, op, (number,))
        value = Value(self._builder, (1, 1), ir.INT, lambda *_: call)
        # A group of one item is a CPU's default, and is held to the rules of larger ones.
        is_spread = (*self.work_group[::-1], 1)[dimension] > 1 or (
            dimension < 2 and max(self.work_group) == 1
        )
        value.never_negative, value.varies = True, op != Opcode.GROUP_ID and is_spread
        return Tile(value)

    def global_id(self, dimension: int) -> Tile:
        """In OpenCL's order: dimension 0 runs along the columns, 1 the rows, and 2 the batch."""
        return self._id(Opcode.GLOBAL_ID, dimension)

    def local_id(self, dimension: int) -> Tile:
        """The work-item's place in its work-group, in OpenCL's order."""
        return self._id(Opcode.LOCAL_ID, dimension)

    def group_id(self, dimension: int) -> Tile:
        """The work-group's place in the launch, in OpenCL's order."""
        return self._id(Opcode.GROUP_ID, dimension)

    def coordinate(self, name: str, dimension: int, step: int) -> Tile:
        """Where this item's tile starts: its global id times `step`."""
        return self.let(name, self.global_id(dimension) * step)

    def tile_origin(self) -> tuple[Tile, Tile]:
        """The row and column at which this item's tile of `tile_shape` starts."""
        rows, columns = self.tile_shape
        return self.coordinate("row", 1, rows), self.coordinate("col", 0, columns)

    def overlapping_coordinate(self, name: str, dimension: int, step: int, length: int) -> Tile:
        """The same with the partial tile first, as the mode "overlapping_min" expects."""
        shift = -int(length) % whole_number("step", step, 1)
        return self.let(name, self.max(self.global_id(dimension) * step - shift, 0))

    # Memory

    def local(
        self,
        name: str,
        shape: Sequence[int],
        dtype: DTypeLike = np.float32,
        *,
        swizzled: bool = False,
    ) -> Tensor:
        """A tensor that the items of one work-group share. Its first contents are undefined.

        If `swizzled`, its cells keep their coordinates, but lie where fragments load fastest.
        """
        if 0 in whole_shape(shape):
            raise misuse(f"{name} has shape {shape}, but local memory cannot be empty.")
        sizes = shape if isinstance(shape, tuple) else whole_shape(shape)
        layout = Layout.dense([n if isinstance(n, int) else int(n) for n in sizes])
        own = self._builder.name(name, everywhere=True)
        view = ir.BufferView(own, element_type(dtype), layout, local=True, swizzled=bool(swizzled))
        if swizzled:
            check_swizzle(name, view)
        self._local_arrays.append(view)
        return Tensor(name, view, True)

    def load(
        self,
        source: Tensor | Sampler,
        at: Sequence[Index],
        shape: Shape = (1, 1),
        *,
        name: str | None = None,
        into: Tile | None = None,
        dilation: Shape = (1, 1),
        where: Tile | None = None,
    ) -> Tile:
        """Read the tile whose first cell is `at` into a new variable, or `into` an old one.

        A coordinate that is a column of int32 gives each row of the tile its own place.
        Rows for which `where` is false are skipped.
        """
        transfer = self._transfer(
            source, at, into.shape if into is not None else shape, dilation, where
        )
        view = transfer.sampler.view
        if into is None:
            name = name or f"{view.buffer.rstrip('_')}_tile"
            value = self._unset_tile(name, transfer.shape, view.dtype)._value
        else:
            value = into._value.ready(self._builder)
            if value.variable is None or value.dtype != view.dtype:
                raise misuse(f"into= needs a {view.dtype} variable from w.tile(), not {into!r}.")
            # The first cells loaded must not change where the later ones come from.
            transfer = transfer.saving(value.variable)
        transfer.load(value, is_new=into is None)
        return Tile(value)

    def store(
        self,
        target: Tensor | Sampler,
        at: Sequence[Index],
        tile: Operand,
        *,
        dilation: Shape = (1, 1),
        where: Tile | None = None,
    ) -> None:
        """Write a tile with its first cell at `at`. The coordinates are as in `load`."""
        shape = tile.shape if isinstance(tile, Tile) else (1, 1)
        transfer = self._transfer(target, at, shape, dilation, where)
        view = transfer.sampler.view
        if not transfer.sampler.writable:
            raise misuse(f"{view.buffer} is an input, which a kernel never changes. Store to out.")
        # The store itself rounds to float16, so a float32 tile needs no cast.
        narrows = isinstance(tile, Tile) and (tile.dtype, view.dtype) == (ir.FLOAT, ir.HALF)
        transfer.store(fitted(tile, shape, ir.FLOAT if narrows else view.dtype, self._builder))

    def _transfer(
        self, tensor: Any, at: Any, shape: Any, dilation: Any = (1, 1), where: Tile | None = None
    ) -> Transfer:
        sampler = tensor.sampler() if isinstance(tensor, Tensor) else tensor
        if not isinstance(sampler, Sampler):
            raise misuse(f"Expected a tensor argument or its .sampler(), but got {tensor!r}.")
        at, shape = at if isinstance(at, tuple | list) else (at,), _tile_shape(shape)
        rank, name = len(sampler.shape), sampler.view.buffer
        if len(at) != rank:
            raise misuse(
                f"{name} has shape {sampler.shape}: give {rank} coordinates, not {len(at)}."
            )
        places = [fitted(place, (shape[0], 1), ir.INT, self._builder) for place in at]
        indirect = any(place.shape[0] > 1 for place in places)
        if (shape[0] > 1 and rank < 2 and not indirect) or (shape[1] > 1 and rank < 1):
            raise misuse(f"{name} has shape {sampler.shape}: too few axes for a {shape} tile.")
        mask = None if where is None else fitted(where, (shape[0], 1), ir.BOOL, self._builder)
        steps = whole_pair("dilation", dilation, 1)
        return Transfer(self._builder, sampler, places, shape, steps, mask)

    # Words

    def comment(self, text: str) -> None:
        """Start a section of the source with a comment."""
        self._builder.emit(ir.Comment(str(text)))

    def print(self, label: str, *tiles: Operand) -> None:
        """Print a line from the device. Every work-item that gets here prints."""
        parts: list[str | ir.Expr] = [str(label)]
        for tile in tiles:
            (value,) = values_of(self._builder, tile)
            rows, columns = value.shape
            parts.append(" " + "[" * (rows > 1))
            for row in range(rows):
                parts.append(" " * (row > 0) + "[" * (value.shape != (1, 1)))
                for column in range(columns):
                    parts += [" " * (column > 0), value.at(ir.as_expr(row), column)]
                parts.append("]" * (value.shape != (1, 1)))
            parts.append("]" * (rows > 1))
        self._builder.emit(ir.Print((*parts, "\n")))

    def _unset_tile(self, name: str, shape: Shape, dtype: DType) -> Tile:
        return Tile(declare(self._builder, self._builder.name(name), shape, dtype))

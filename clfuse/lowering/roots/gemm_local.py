"""The GEMM root whose work-groups stage blocks of A and B in local memory.

There are two buffers for each operand. While the items multiply from one, the next block is on
its way from global memory to their registers, and from there to the other.
"""

import math
from dataclasses import replace
from functools import reduce
from operator import and_

from clfuse.core.errors import OptionError
from clfuse.core.layout import DType
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph.interval import register_type
from clfuse.graph.nodes import Node
from clfuse.lowering.edges import Edge
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots import product
from clfuse.lowering.schedule import (
    Pair,
    Schedule,
    Wanted,
    retiled,
)
from clfuse.lowering.workspace import Place
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.sampler import Tensor
from clfuse.writer.tile import Tile

_VECTOR = 4
_MAX_ROWS = 64
# Staged rows are this much longer than their block, which spreads them over the memory banks.
LOCAL_PADDING = 4


def local_bytes(tile: Pair, work_group: Pair, k0: int, itemsize: int) -> int:
    """Two buffers for each of A and B."""
    sides = sum(t * g + LOCAL_PADDING for t, g in zip(tile, work_group, strict=True))
    return 2 * k0 * sides * itemsize


def local_schedule(domain: Tiling, options: Wanted, target: Target, size: int) -> Schedule:
    # Small groups and short blocks leave a GPU the registers to run several groups on each unit.
    side = min(16, math.isqrt(target.max_work_group))
    work_group = options.work_group or (max(side // 2, 1), side)
    blocks = retiled(domain, (16, 16))
    fills_device = blocks.batches * math.prod(blocks.grid) >= 64 * target.compute_units
    tile = options.tile or (
        (8, 8) if size == 4 and fills_device and target.kind == "gpu" else (4, 4)
    )
    depths = [options.k0] if options.k0 else [8, 4, 2, 1]
    fitting = [k0 for k0 in depths if local_bytes(tile, work_group, k0, size) <= target.local_bytes]
    if not fitting:
        raise OptionError(
            f'gemm="local" with tile={tile}, work_group={work_group} and k0={depths[-1]} needs '
            f"{local_bytes(tile, work_group, depths[-1], size):,} bytes of local memory, but "
            f"{target.name} has {target.local_bytes:,}. Make one of the three smaller."
        )
    return Schedule(retiled(domain, tile), work_group, fitting[0], "local")


class _Stage:
    """One operand's way through local memory, where it lies as (buffer, k, cell in the block)."""

    def __init__(
        self,
        frame: Frame,
        name: str,
        place: Place,
        edge: Edge,
        depth: tuple[int, int],
        dtype: DType,
    ) -> None:
        """`place` is the operand as (batch, M or N, K)."""
        self.frame, self.w, self.name, self.edge, self.step = frame, frame.w, name, edge, depth[1]
        self.items = frame.w.work_group[1 - edge.dimension]
        self.block = frame.w.define(f"BLOCK_{edge.letter}", edge.tile * self.items)
        # Global loads run along whichever axis is contiguous.
        self.along_k = place.layout.axes[2][-1][1] == 1
        self.by_cell = frame.tensor(place, (None, edge.length, depth[0]))
        self.by_k = _flipped(self.by_cell)
        shape = (2, self.step, self.block + LOCAL_PADDING)
        self.shared = frame.w.local(f"{name}_block", shape, register_type(dtype))
        # A tile lies in vectors a block's width apart, so that neighbours read neighbours.
        self.chunk = _VECTOR if edge.tile % _VECTOR == 0 else edge.tile

    def start_of(self, item: Tile) -> Tile:
        first = self.w.group_id(self.edge.dimension) * self.items
        return replace(self.edge, mistake=None).start(first + item)

    def is_inside(self) -> Tile | None:
        """Whether the group's whole block is inside the tensor; None if every group's is."""
        if self.edge.length % self.block == 0:
            return None
        last = self.w.constant(self.items - 1, "int32")
        return self.start_of(last) + self.edge.tile <= self.edge.length

    def share_out(self, item: Tile) -> None:
        """Decide which vectors of a block this work-item fetches, and which it reads."""
        w, name, tile = self.w, self.name, self.edge.tile
        self.width = next(
            n for n in (_VECTOR, 2, 1) if (self.step if self.along_k else tile) % n == 0
        )
        group, vectors = w.work_group[0] * w.work_group[1], self.block * self.step // self.width
        count = -(-int(vectors) // group)
        self.mine = w.let(f"{name}_mine", w.local_id(self.edge.dimension) * self.chunk)
        self.turns: list[tuple[Tile, Tile, Tile, Tile | None]] = []
        for first in range(0, count, _MAX_ROWS):
            rows = min(count - first, _MAX_ROWS)
            number = w.let(f"{name}_vector", item + (w.row_numbers(rows) + first) * group)
            if self.along_k:
                per_row = self.step // self.width
                cell, k = number // per_row, number % per_row * self.width
            else:
                per_row = self.block // self.width
                cell, k = number % per_row * self.width, number // per_row
            cell = w.let(f"{name}_cell", cell)
            source = w.let(f"{name}_from", self.start_of(cell // tile) + cell % tile)
            if self.chunk < tile:
                apart = cell % tile // self.chunk * (self.items * self.chunk)
                cell = w.let(f"{name}_to", apart + cell // tile * self.chunk + cell % self.chunk)
            needed = number < vectors if (first + rows) * group > vectors else None
            self.turns.append((source, w.let(f"{name}_k", k), cell, needed))

    def fetch(self, start: Index, *, test_edge: bool, test_k: bool) -> list[Tile]:
        """Load this item's share of the block at k = `start`; zero where it is outside."""
        edge = "skip_max" if test_edge and self.edge.length % self.block else "none"
        depth = "skip_max" if test_k else "none"
        tiles = []
        for source, k, _, needed in self.turns:
            if self.along_k:
                sampler, at = self.by_cell.sampler(rows=edge, cols=depth), (source, start + k)
            else:
                sampler, at = self.by_k.sampler(rows=depth, cols=edge), (start + k, source)
            shape = (source.shape[0], self.width)
            at3 = (self.frame.batch, *at)
            tiles.append(self.w.load(sampler, at3, shape, name=f"{self.name}_next", where=needed))
        return tiles

    def stash(self, tiles: list[Tile], buffer: Index) -> None:
        for tile, (_, k, cell, needed) in zip(tiles, self.turns, strict=True):
            target, at = (
                (_flipped(self.shared), (cell, k)) if self.along_k else (self.shared, (k, cell))
            )
            self.w.store(target, (buffer, *at), self.w.cast(tile, self.shared.dtype), where=needed)

    def read(self, buffer: Index, k: Tile, start: Index) -> Tile:
        """The cells of this item's own tile for one k, as a row."""
        w, item = self.w, self.w.local_id(self.edge.dimension)
        row = internal.unset_tile(w, f"{self.name}_tile", (1, self.edge.tile), self.shared.dtype)
        for first in range(0, self.edge.tile, self.chunk):
            shape = (1, int(self.chunk))
            here = internal.transfer(
                w, self.shared, (buffer, k, self.mine + first * self.items), shape
            )
            origin = (self.frame.batch, start + k, self.start_of(item) + first)
            mirrors = internal.transfer(w, self.by_k, origin, shape)
            replace(here, mirrors=mirrors).load(
                internal.value_of(row[:, first : first + self.chunk]), is_new=False
            )
        return row


def _flipped(tensor: Tensor) -> Tensor:
    return internal.with_axes(tensor, (0, 2, 1))


def gemm_local(frame: Frame, node: Node) -> Tile:
    w = frame.w
    a, b = product.operands(frame, node)
    length, step = depth = product.depth_of(frame, a.layout.shape[2])
    dtype = product.accumulator_type(frame, node)
    b = b._replace(layout=b.layout.picked((0, 2, 1)))
    stages = [
        _Stage(frame, "a", a, frame.rows, depth, dtype),
        _Stage(frame, "b", b, frame.columns, depth, dtype),
    ]
    whole = length - length % step if length % step else length
    has_tail = whole < length and frame.schedule.mistake != "k_tail_dropped"
    # The block that K leaves partial goes first, which keeps its tests out of the loop.
    first, second = (whole, 0) if has_tail else (0, step)

    def multiply(acc: Tile, start: Index) -> None:
        with w.for_("j", 0, step, unroll=True) as j:
            left, right = (
                product.converted(frame, "rounded", stage.read(buffer, j, start), dtype)
                for stage in stages
            )
            acc += left.T @ right

    def loop(test_edge: bool) -> None:
        with w.for_("k", second, whole, step) as k:
            blocks = [stage.fetch(k, test_edge=test_edge, test_k=False) for stage in stages]
            multiply(acc, w.select(k == 0, first, k - step) if has_tail else k - step)
            buffer[:] = buffer ^ 1
            for stage, block in zip(stages, blocks, strict=True):
                stage.stash(block, buffer)
            w.barrier()

    tag = frame.workspace.tags[node]
    with frame.section(tag, "Share out the loads of one block among the work-group."):
        frame.find_batch()
        item = w.let("item", w.local_id(1) * w.work_group[1] + w.local_id(0))
        for stage in stages:
            stage.share_out(item)
        acc = w.tile("acc", w.tile_shape, dtype)
    if whole or has_tail:
        with frame.section(tag, f"Stage the {'partial' if has_tail else 'first'} block of K."):
            buffer = w.tile("buffer", dtype="int32")
            for stage in stages:
                stage.stash(stage.fetch(first, test_edge=True, test_k=has_tail), 0)
            w.barrier()
        with frame.section(
            tag, f"{a.tensor} @ {b.tensor}: multiply one block while fetching the next."
        ):
            inside = [test for stage in stages if (test := stage.is_inside()) is not None]
            if inside and all(stage.edge.length >= stage.block for stage in stages):
                with w.if_(reduce(and_, inside)):
                    w.comment("The whole group is inside the tensor, so the loop needs no tests.")
                    loop(test_edge=False)
                with w.else_():
                    loop(test_edge=True)
            elif whole:
                loop(test_edge=True)
            multiply(acc, whole - step if whole else 0)
    frame.find_tile()  # Only now, since the idle items had to reach every barrier.
    return product.result_of(frame, acc, node)

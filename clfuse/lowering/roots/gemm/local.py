"""The GEMM root whose work-groups stage blocks of A and B in local memory.

Each operand's array has two halves. While the items multiply from one, the next block is on
its way from global memory to their registers, and from there to the other.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import and_
from typing import NamedTuple

from clfuse.core.errors import OptionError
from clfuse.core.layout import DType
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph.interval import register_type
from clfuse.graph.nodes import Node
from clfuse.lowering.edges import STRATEGIES, Edge
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots import product
from clfuse.lowering.roots.product import Part
from clfuse.lowering.schedule import (
    Pair,
    Schedule,
    Wanted,
    retiled,
)
from clfuse.lowering.workspace import Place
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile
from clfuse.writer.writer import KernelWriter

_VECTOR = 4
_MAX_ROWS = 64
# Staged rows are this much longer than their block, which spreads them over the memory banks.
LOCAL_PADDING = 4


def local_bytes(tile: Pair, work_group: Pair, k0: int, itemsize: int) -> int:
    """Two halves for each of A and B."""
    sides = sum(t * g + LOCAL_PADDING for t, g in zip(tile, work_group, strict=True))
    return 2 * k0 * sides * itemsize


def local_schedule(
    domain: Tiling, options: Wanted, target: Target, size: int, k0: int = 8
) -> Schedule:
    """`k0` is the longest step to take, unless the options set one."""
    # Small groups and short blocks leave a GPU the registers to run several groups on each unit.
    side = min(16, math.isqrt(target.max_work_group))
    work_group = options.work_group or (max(side // 2, 1), side)
    blocks = retiled(domain, (16, 16))
    fills_device = blocks.batches * math.prod(blocks.grid) >= 64 * target.compute_units
    tile = options.tile or (
        (8, 8) if size == 4 and fills_device and target.kind == "gpu" else (4, 4)
    )
    depths = [options.k0] if options.k0 else [step for step in (16, 8, 4, 2, 1) if step <= k0]
    fitting = [n for n in depths if local_bytes(tile, work_group, n, size) <= target.local_bytes]
    if not fitting:
        raise OptionError(
            f'gemm="local" with tile={tile}, work_group={work_group} and k0={depths[-1]} needs '
            f"{local_bytes(tile, work_group, depths[-1], size):,} bytes of local memory, but "
            f"{target.name} has {target.local_bytes:,}. Make one of the three smaller."
        )
    return Schedule(retiled(domain, tile), work_group, fitting[0], "local")


def _spelt(step: int) -> str:
    return "K0" if step > 1 else "1"


class _Share(NamedTuple):
    """Some vectors of a block that one work-item copies, with a row for each."""

    turns: int
    k: Tile  # within the block
    source: Tile  # the row of A, or the column of B
    slot: Tile  # where that lies in local memory
    needed: Tile | None  # if the block has too few vectors to go round


class StagedOperand:
    """One operand's way through local memory, where it lies as (half + k, slot)."""

    always_tests = False  # so that its loads are the same inside as at an edge

    def __init__(
        self, frame: Frame, place: Place, edge: Edge, depth: tuple[int, int], dtype: DType
    ) -> None:
        """`place` is the operand as (batch, M or N, K)."""
        w = frame.w
        self.frame, self.w, self.edge, self.step = frame, w, edge, depth[1]
        self.name, self.axis = ("a", "row") if edge is frame.rows else ("b", "col")
        self.items = w.define(f"GROUP_{edge.letter}", w.work_group[1 - edge.dimension])
        self.block = w.define(f"BLOCK_{edge.letter}", edge.tile * self.items)
        self.dtype = place.dtype
        self.along_k, run = self.open(place, depth[0])
        self.width = math.gcd(_VECTOR, run)
        pitch = self._define("PITCH", self.block + LOCAL_PADDING)
        self.shared = w.local(f"{self.name}_block", (2 * self.step, pitch), register_type(dtype))
        self.chunk = _VECTOR if edge.tile % _VECTOR == 0 else int(edge.tile)
        # Neighbouring items read the same rows of A, so only B's reads could meet in a bank.
        self.is_interleaved = edge is frame.columns and self.chunk < edge.tile

    def open(self, place: Place, depth: int) -> tuple[bool, int]:
        """Whether global loads run along K, and how many neighbouring cells one may take."""
        self.by_cell = self.frame.tensor(place, (None, self.edge.length, depth))
        self.by_k = internal.with_axes(self.by_cell, (0, 2, 1))
        along_k = place.layout.axes[2][-1][1] == 1
        return along_k, self.step if along_k else self.edge.tile

    def _define(self, name: str, value: int) -> int:
        return product.constant(self.w, f"{self.name.upper()}_{name}", value)

    @property
    def _vector(self) -> int:
        return self.w.define("VECTOR", _VECTOR)

    @property
    def _tiles_move(self) -> bool:
        """Whether the strategy moves some tiles off the multiples of their size."""
        return self.edge.strategy.start is not STRATEGIES["guard"].start

    def _start_of(self, item: Index) -> Tile:
        """The first row or column of the tile of one of this group's items."""
        first = self.w.group_id(self.edge.dimension) * self.items
        return replace(self.edge, mistake=None).start(first + item)

    def is_inside(self) -> Tile | None:
        """Whether the group's whole block is inside the tensor; None if every group's is."""
        if self.edge.length % self.block == 0:
            return None
        w = self.w
        if self._tiles_move:
            end = self._start_of(self.items - 1) + self.edge.tile
        else:
            end = (w.group_id(self.edge.dimension) + 1) * self.block
        w.comment(f"Where the group's block ends on {self.edge.letter}, perhaps past the edge.")
        return w.let(f"group_{self.axis}_end", end) <= self.edge.length

    def _explain_share(self, operand: str, count: int) -> None:
        name, step = self.name, _spelt(self.step)
        sides = f"BLOCK_M x {step}" if name == "a" else f"{step} x BLOCK_N"
        corner = "a_row, a_k" if name == "a" else "b_k, b_col"
        cells = f"{name.upper()}_WIDTH cells" if self.width > 1 else "one cell"
        way = "K" if self.along_k else self.edge.letter
        lines = [f"From each {sides} block of {operand}, this item copies {cells} at ({corner})."]
        lines += [f"Neighbouring items copy neighbouring cells along {way}."]
        lines += ["It takes several turns, each further on in the block."] * (count > 1)
        if self._tiles_move:
            lines += ["Tiles move at the edge, so a cell is found from the start of its tile."]
        self.w.comment("\n".join(lines))

    def share_out(self, item: Tile, operand: str) -> None:
        """Decide which vectors of a block this work-item copies."""
        w, width = self.w, self._define("WIDTH", self.width)
        group, vectors = math.prod(w.work_group), int(self.block * self.step) // self.width
        count = -(-vectors // group)
        self._explain_share(operand, count)
        # A line is one row of the block as it lies in global memory.
        per_line = (self.step if self.along_k else self.block) // width
        per_line = per_line if per_line > 1 else 1
        names = [f"{self.name}_{self.axis}", f"{self.name}_k"]
        line_name, across_name = names if self.along_k else names[::-1]
        self.shares: list[_Share] = []
        for first in range(0, count, _MAX_ROWS):
            rows = self._define("TURNS", count) if count <= _MAX_ROWS else count - first
            rows = min(rows, _MAX_ROWS)
            turn = w.row_numbers(rows) + first
            number = item + turn * w.define("GROUP_SIZE", group)
            if count == 1 or group % per_line == 0:
                # Each turn is then the same place in a later line.
                line = w.let(line_name, item // per_line)
                across = w.let(across_name, item % per_line * width)
                if count > 1:
                    line = line + turn * self._define("TURN_STEP", group // per_line)
            else:
                line = w.let(line_name, number // per_line)
                across = w.let(across_name, number % per_line * width)
            cell, k = (line, across) if self.along_k else (across, line)
            is_spare = (first + rows) * group > vectors
            needed = line < (self.block if self.along_k else self.step) if is_spare else None
            self.shares.append(_Share(rows, k, self._source(cell), self._slot(cell), needed))

    def _source(self, cell: Tile) -> Tile:
        tile = self.edge.tile
        if self._tiles_move:
            source = self._start_of(cell // tile) + cell % tile
        else:
            source = self.w.group_id(self.edge.dimension) * self.block + cell
        return self.w.let(f"{self.name}_global_{self.axis}", source)

    def _slot(self, cell: Tile) -> Tile:
        if not self.is_interleaved:
            return cell
        w, tile, vector = self.w, self.edge.tile, self._vector
        w.comment(
            f"A row of {self.shared.name} holds the first VECTOR columns of every tile, then the "
            "next, and so on.\nNeighbouring items then read neighbouring banks of local memory."
        )
        owner = w.let(f"{self.name}_owner", cell // tile)
        part = w.let(f"{self.name}_part", cell % tile // vector)
        slot = (part * self.items + owner) * vector
        is_whole = self.width == _VECTOR and not self.along_k
        return w.let(f"{self.name}_slot", slot if is_whole else slot + cell % vector)

    def find_own_cells(self) -> None:
        stride = self._vector if self.is_interleaved else self.edge.tile
        self.own = self.w.let(f"{self.name}_start", self.w.local_id(self.edge.dimension) * stride)

    def declare_registers(self) -> None:
        self.registers = [
            internal.unset_tile(self.w, f"{self.name}_next", (share.turns, self.width), self.dtype)
            for share in self.shares
        ]

    def fetch(self, start: Tile, *, test_edge: bool, test_k: bool) -> None:
        """Load this item's share of the block at k = `start`; zero where it is outside."""
        edge = "skip_max" if test_edge and self.edge.length % self.block else "none"
        depth = "skip_max" if test_k else "none"
        for tile, (_, k, source, _, needed) in zip(self.registers, self.shares, strict=True):
            if self.along_k:
                sampler, at = self.by_cell.sampler(rows=edge, cols=depth), (source, start + k)
            else:
                sampler, at = self.by_k.sampler(rows=depth, cols=edge), (start + k, source)
            internal.fill(self.w, tile, sampler, (self.frame.batch, *at), where=needed)

    def stash(self, half: Tile) -> None:
        for tile, (_, k, _, slot, needed) in zip(self.registers, self.shares, strict=True):
            target, at = self.shared, (half + k, slot)
            if self.along_k:
                target, at = internal.with_axes(target, (1, 0)), (slot, half + k)
            self.w.store(target, at, self.w.cast(tile, self.shared.dtype), where=needed)

    def read(self, half: Tile, k: Tile) -> Tile:
        """The cells of this item's own tile for one k of the block, as a row."""
        w = self.w
        row = internal.unset_tile(w, f"{self.name}_tile", (1, self.edge.tile), self.shared.dtype)
        for part, first in enumerate(range(0, self.edge.tile, self.chunk)):
            stride = self.items * self._vector if self.is_interleaved else self._vector
            slot = self.own + part * stride
            cells = row[:, first : first + self.chunk]
            internal.fill(w, cells, self.shared, (half + k, slot))
        return row


_OVERVIEW = """\
A work-group of {rows} x {columns} items computes one BLOCK_M x BLOCK_N block of the result.
It walks along K in steps of {step}. At each step its items together copy a block of each operand to
local memory, and each item then reads from there the rows and columns of its own tile.
{a} and {b} have a row for each k, padded to their pitch against bank conflicts, and two
halves: the group fills one while it multiplies from the other."""

_PIPELINE = """\
{product}, as a pipeline: copy one block of K while multiplying the one before.
FILL only copies the first block, STEADY does both, and DRAIN only multiplies the last.
The compiler unrolls the phases, so no test of the phase is left when the kernel runs."""


def _fetch(
    w: KernelWriter, stages: list[StagedOperand], k: Tile, end: int, inside: Tile | None
) -> None:
    """Load the blocks at `k` into registers, with tests only for those that cross an edge."""
    step = stages[0].step
    has_tail = end % step != 0
    for stage in stages:
        if stage.always_tests:
            stage.fetch(k, test_edge=True, test_k=has_tail)
    stages = [stage for stage in stages if not stage.always_tests]
    tests = [test for test in (inside, k + step <= end if has_tail else None) if test is not None]

    def load(tested: bool) -> None:
        for stage in stages:
            stage.fetch(k, test_edge=tested, test_k=tested and has_tail)

    if not tests or end < step or any(stage.edge.length < stage.block for stage in stages):
        load(tested=True)
        return
    with w.if_(reduce(and_, tests)):
        load(tested=False)
    with w.else_():
        w.comment("The blocks cross an edge, so test each cell. Those outside count as zero.")
        load(tested=True)


def _multiply(frame: Frame, stages: list[StagedOperand], acc: Tile, half: Tile) -> None:
    with frame.w.for_("j", 0, stages[0].step, unroll=True) as j:
        left, right = (
            product.converted(frame, f"{stage.name}_rounded", stage.read(half, j), acc.dtype)
            for stage in stages
        )
        acc += left.T @ right


def _pipeline(
    frame: Frame,
    stages: list[StagedOperand],
    acc: Tile,
    end: int,
    inside: Tile | None,
    part: Part | None = None,
) -> None:
    """The loop over K. Without phases, tests for the first and last round cost a GPU a tenth."""
    w, step = frame.w, stages[0].step
    fill, steady, drain = (w.define(name, n) for n, name in enumerate(("FILL", "STEADY", "DRAIN")))
    start, terms = (part.first, part.last - part.first) if part else (0, end)
    if isinstance(terms, Tile):
        internal.value_of(terms).never_negative = True
    blocks = w.let("k_blocks", (terms + (step - 1)) // step if end % step else terms // step)
    with w.for_("phase", fill, w.define("PHASES", 3), unroll=True) as phase:
        first = w.let("first", w.select(phase == drain, blocks, phase))
        stop = w.let("stop", w.select(phase == steady, blocks, first + 1))
        internal.value_of(first).never_negative = True
        with w.for_("k_block", first, stop) as block:
            k = w.let("k", start + block * step)
            write_half = w.let("write_half", block % 2 * step)
            # NVIDIA's compiler makes slower code of K0 - write_half.
            read_half = w.let("read_half", (block + 1) % 2 * step)
            w.comment("Start to load the blocks at k. They arrive during the multiplying.")
            for stage in stages:
                stage.declare_registers()
            with w.if_(phase != drain):
                _fetch(w, stages, k, end, inside)
            w.comment("Multiply the blocks before those: an outer product for each of their k.")
            with w.if_(phase != fill):
                _multiply(frame, stages, acc, read_half)
            w.comment("Put the new blocks in the other half, and wait until all items have.")
            with w.if_(phase != drain):
                for stage in stages:
                    stage.stash(write_half)
            w.barrier()


def multiply_local(
    frame: Frame,
    node: Node,
    a: Place,
    b: Place,
    dtype: DType,
    in_parts: int = 0,
    a_stage: Callable[..., StagedOperand] = StagedOperand,
) -> Tile:
    """This item's tile of the product, or with `in_parts` of one part with so many terms."""
    w = frame.w
    length, step = depth = product.depth_of(frame, b.layout.shape[1])
    b = b._replace(layout=b.layout.picked((0, 2, 1)))
    stages = [
        a_stage(frame, a, frame.rows, depth, dtype),
        StagedOperand(frame, b, frame.columns, depth, dtype),
    ]
    end = product.end_of(frame, length, step)
    left, right = (stage.shared.name for stage in stages)
    rows, columns = w.work_group
    internal.describe(
        w, _OVERVIEW.format(a=left, b=right, rows=rows, columns=columns, step=_spelt(step))
    )

    with frame.section(frame.workspace.tags[node], "Number the items of the work-group."):
        item = w.let("item", w.local_id(1) * stages[1].items + w.local_id(0))
        frame.find_batch(by_group=in_parts > 0)
        part = product.find_part(frame, in_parts, end) if in_parts else None
        for stage, place in zip(stages, (a, b), strict=True):
            stage.share_out(item, place.tensor)
        tests = [test for stage in stages if (test := stage.is_inside()) is not None]
        inside = w.let("is_inside", reduce(and_, tests)) if tests else None
        w.comment("Where this item's own tile starts in a row of a_block, and of b_block.")
        for stage in stages:
            stage.find_own_cells()
        w.comment(_PIPELINE.format(product=product.spelt(frame, node)))
        acc = w.tile("acc", w.tile_shape, dtype)
        if end:
            _pipeline(frame, stages, acc, end, inside, part)
    frame.find_tile()  # Only now, since the idle items had to reach every barrier.
    return acc


def gemm_local(frame: Frame, node: Node) -> Tile:
    a, b = product.operands(frame, node)
    acc = multiply_local(frame, node, a, b, product.accumulator_type(frame, node))
    return product.result_of(frame, acc, node)

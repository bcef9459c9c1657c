"""An operand's way to the matrix units: from global memory to a local block, then to fragments."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import reduce
from operator import and_

from clfuse.core.layout import Layout
from clfuse.ir import nodes as ir
from clfuse.ir.warps import CHUNK, PIECE
from clfuse.lowering.edges import Edge
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots.gemm.aligned import has_neighbours, in_chunks
from clfuse.lowering.workspace import Place
from clfuse.writer import internal, warps
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile


class Operand:
    """A or B. Its block has lines as the operand has in memory: along K, or along M or N."""

    def __init__(self, frame: Frame, edge: Edge, place: Place, depth: int) -> None:
        """`place` is the operand as (batch, M or N, K), of which `depth` terms count."""
        w = self.w = frame.w
        self.frame, self.edge, self.depth = frame, edge, depth
        self.name, self.axis = ("a", "row") if edge is frame.rows else ("b", "col")
        items = w.work_group[1 - edge.dimension]
        self.side = w.define(f"BLOCK_{edge.letter}", int(edge.tile) * items)
        self.step = w.define("K0", frame.schedule.k0)
        self.along_k = self.open(place)
        self.lines, self.width = (self.side, self.step)[:: 1 if self.along_k else -1]
        stages = w.define("STAGES", frame.schedule.stages)
        shape, swizzled = (stages, self.lines, self.width), frame.schedule.gemm == "mma"
        self.block = w.local(f"{self.name}_block", shape, ir.HALF, swizzled=swizzled)

    def open(self, place: Place) -> bool:
        """Make the kernel's argument, and say whether its lines run along K."""
        by_side, by_k = (has_neighbours(place.layout, axis) for axis in (1, 2))
        along_k = by_k if by_side != by_k else self.name == "a"
        place = place._replace(layout=place.layout.picked((0, 1, 2) if along_k else (0, 2, 1)))
        found = in_chunks(self.frame.workspace, place)
        self.is_padded = found is not place
        batch, lines, cells = found.layout.axes
        if len(lines) == 1 and lines[0][1] > 1:
            pitch = self._define("PITCH", lines[0][1])
            lines, cells = (
                ((lines[0][0], pitch),),
                ((pitch, 1),) if cells == ((pitch, 1),) else cells,
            )
        layout = Layout((batch, lines, cells), found.layout.offset)
        self.source = self.frame.tensor(found._replace(layout=layout), [None] * 3)
        return along_k

    def _define(self, name: str, value: int) -> int:
        return self.w.define(f"{self.name.upper()}_{name}", value)

    def _tile_start(self, item: Index) -> Tile:
        """For an item of this group, under a strategy that moves tiles."""
        items = self.w.define(f"GROUP_{self.edge.letter}", int(self.side) // int(self.edge.tile))
        return replace(self.edge, mistake=None).start(self.number * items + item)

    def find_origin(self, number: Tile) -> None:
        """Where the block of this number starts on M or N: with its first tile."""
        self.number = number
        start = self._tile_start(0) if self.edge.moves_tiles else number * self.side
        self.origin = self.w.let(f"block_{self.axis}", start)

    def own_start(self) -> Tile:
        """Where this item's tile starts in the block."""
        item = self.w.local_id(self.edge.dimension)
        start = (
            self._tile_start(item) - self.origin if self.edge.moves_tiles else item * self.edge.tile
        )
        internal.value_of(start).never_negative = True
        return self.w.let(f"own_{self.axis}", start)

    def share_out(self, item: Tile) -> None:
        """Find this work-item's chunks in a block."""
        w = self.w
        way = "K" if self.along_k else self.edge.letter
        per_turn = math.prod(w.work_group) * CHUNK // int(self.width)
        self.has_spare_items = per_turn > self.lines
        self.turns = max(int(self.lines) // per_turn, 1)
        w.comment(
            f"The lines of {self.block.name} run along {way}. Neighbouring items copy "
            "neighbouring chunks of them"
            + (",\nand take several turns, each further down." if self.turns > 1 else ".")
        )
        chunks = self._define("CHUNKS", self.width // w.define("CHUNK", CHUNK))
        self.line = w.let(f"{self.name}_line", item // chunks)
        self.cell = w.let(f"{self.name}_cell", item % chunks * w.define("CHUNK", CHUNK))
        if self.turns > 1:
            self.turns = self._define("TURNS", self.turns)
            self.turn_step = self._define("TURN_STEP", per_turn)

    def line_at(self, turn: Index) -> Tile:
        return self.line + turn * self.turn_step if self.turns > 1 else self.line

    @contextmanager
    def each_turn(self) -> Iterator[Index]:
        with ExitStack() as stack:
            if self.has_spare_items:
                stack.enter_context(self.w.if_(self.line < self.lines))
            loop = self.w.for_("turn", 0, self.turns, unroll=True) if self.turns > 1 else None
            yield stack.enter_context(loop) if loop else 0

    def count_where(self, tests: Sequence[Tile], count: Index | None = None) -> Index:
        """How many cells of a chunk to read: `count` or all, but none unless every test holds."""
        count = self.w.define("CHUNK", CHUNK) if count is None else count
        if tests:
            count = self.w.select(reduce(and_, tests), count, 0)
        return self.w.let("count", count) if isinstance(count, Tile) else count

    def copy(self, stage: Tile, k: Tile) -> None:
        """Start to copy this item's chunks of the block at `k`. Cells past an edge are zero."""
        w, order = self.w, 1 if self.along_k else -1
        top, left = (self.origin, k)[::order]
        height, width = (self.edge.length, self.depth)[::order]
        with self.each_turn() as turn:
            line = self.line_at(turn)
            down, across = top + line, left + self.cell
            tests, count = [down < height] if height % self.lines else [], None
            is_shifted = self.edge.moves_tiles and not self.along_k
            if is_shifted or (width % CHUNK and not self.is_padded):
                count = w.min(w.max(width - across, 0), w.define("CHUNK", CHUNK))
            elif width % self.width:
                tests.append(across < width)
            to, at = (stage, line, self.cell), (self.frame.batch, down, across)
            warps.stage(w, self.block, to, self.source, at, self.count_where(tests, count))

    def fragments(self, stage: Tile, first: Index, pieces: int, k: Index) -> Tile:
        """The lane's cells of some pieces, which follow each other on M or N from `first`."""
        w = self.w
        starts = first + w.row_numbers(pieces) * w.define("PIECE", PIECE)
        at = (stage, starts, k) if self.along_k else (stage, k, starts)
        name = f"{self.name}_fragments"
        return w.load_fragment(self.block, at, transposed=not self.along_k, name=name)

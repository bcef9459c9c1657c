"""A block of an 8-bit operand in local memory, with neighbouring terms packed in words."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import reduce
from operator import and_, or_

import numpy as np

from clfuse.core.layout import DType
from clfuse.core.target import Target
from clfuse.ir import dots
from clfuse.ir import nodes as ir
from clfuse.lowering.edges import Edge
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots import product
from clfuse.lowering.schedule import Pair
from clfuse.lowering.workspace import Place
from clfuse.writer import internal
from clfuse.writer.tile import Tile

RUN = 16  # bytes in a load along K. A block is k0 of them deep.
WORD = np.dtype(np.uint32)


def _terms(target: Target) -> int:
    """In a word."""
    return 2 if target.kind == "cpu" else 4


def _lanes(target: Target) -> int:
    """The words that an item moves at once."""
    return 16 if target.kind == "cpu" else 4


def local_bytes(tile: Pair, work_group: Pair, k0: int, target: Target) -> int:
    lanes = _lanes(target)
    pitches = sum((-(-t * g // lanes) + 1) * lanes for t, g in zip(tile, work_group, strict=True))
    return (k0 * RUN // _terms(target) + 1) * pitches * WORD.itemsize


class WordBlock:
    """A block in local memory, as (word, line). A line is a row of A or a column of B."""

    def __init__(self, frame: Frame, place: Place, edge: Edge, depth: int, block_k: int) -> None:
        w, target = frame.w, frame.workspace.target
        self.frame, self.w, self.edge, self.block_k = frame, w, edge, block_k
        self.name, self.axis = ("a", "row") if edge is frame.rows else ("b", "col")
        self.place = place if edge is frame.rows else place.arranged(lambda x: x.picked((0, 2, 1)))
        self.tensor = frame.tensor(self.place, (None, edge.length, depth))
        self.is_cpu = target.kind == "cpu"
        self.terms, self.lanes = (
            w.define("TERMS", _terms(target)),
            w.define("LANES", _lanes(target)),
        )
        self.words = w.define("BLOCK_WORDS", block_k // self.terms)
        self.items = w.define(f"GROUP_{edge.letter}", w.work_group[1 - edge.dimension])
        self.block = w.define(f"BLOCK_{edge.letter}", edge.tile * self.items)
        self.lines = self.block
        if self.block % self.lanes:
            self.lines = self._define("LINES", int(self.block + -self.block % self.lanes))
        pitch = self._define("PITCH", self.lines + self.lanes)
        self.shared = w.local(f"{self.name}_block", (self.words, pitch), WORD)
        self.dtype = np.dtype(np.int16) if self.terms == 2 else place.dtype  # of a term in a word

    def _define(self, name: str, value: int) -> int:
        return product.constant(self.w, f"{self.name.upper()}_{name}", value)

    def find_lines(self) -> None:
        w, edge = self.w, replace(self.edge, mistake=None)
        first = edge.start(w.group_id(edge.dimension) * self.items)
        self.first = w.let(f"group_{self.axis}", first)
        own = w.local_id(edge.dimension) * edge.tile
        if edge.moves_tiles:
            own = edge.start(w.global_id(edge.dimension)) - self.first
        self.own = w.let(f"{self.name}_start", own)

    def _cells(self, line: Tile, k: Tile, shape: Pair, along_k: bool, end: int) -> Tile:
        """`shape` is (lines, terms), and the tile lies as the operand does."""
        w, length, order = self.w, self.edge.length, 1 if along_k else -1
        tensor = self.tensor if along_k else internal.with_axes(self.tensor, (0, 2, 1))
        cells = internal.unset_tile(
            w, "cells", shape if along_k else (shape[1], shape[0]), self.place.dtype
        )
        at = (self.frame.batch, *(line, k)[::order])
        is_ragged = (length % self.block != 0 or self.lines != self.block, end % self.block_k != 0)
        tests = [line + shape[0] <= length] * is_ragged[0] + [k + shape[1] <= end] * is_ragged[1]
        if not tests:
            internal.fill(w, cells, tensor, at)
            return cells
        with w.if_(reduce(and_, tests)):
            internal.fill(w, cells, tensor, at)
        with w.else_():
            w.comment("Past an edge, cells count as zero.")
            rows, cols = ["skip_max" if each else "none" for each in is_ragged][::order]
            internal.fill(w, cells, tensor.sampler(rows=rows, cols=cols), at)
            if end < self.tensor.shape[2]:  # by a planted mistake
                terms = (internal.lane_numbers(w, RUN) if along_k else w.row_numbers(shape[1])) + k
                cells[:] = w.select(terms < end, cells, 0)
        return cells

    def stage(self, item: Tile, k: Tile, end: int) -> None:
        """The items share out the pieces of the block at `k`."""
        w, along_k = self.w, self.place.layout.axes[2][-1][1] == 1
        # A piece along K is turned in registers, which a CPU does best with a square of words.
        lines = (RUN // self.terms if self.is_cpu else 1) if along_k else self.lanes
        terms = w.define("RUN", RUN) if along_k else self.terms
        across = self._define(
            "ACROSS", int(self.block_k // terms if along_k else self.lines // lines)
        )
        pieces = self._define("PIECES", int(self.lines * self.block_k) // int(lines * terms))
        group = w.define("GROUP_SIZE", math.prod(w.work_group))
        turns = self._define("TURNS", -(-int(pieces) // int(group)))
        what = f"{int(lines)} {'row' if self.name == 'a' else 'column'}{'s' * (lines > 1)}"
        w.comment(
            f"Copy the block of {self.place.tensor}, in pieces of {what} by {int(terms)} terms."
        )
        with w.for_("turn", 0, turns, unroll=not self.is_cpu and turns <= 8) as turn:
            piece = w.let("piece", item * turns + turn if self.is_cpu else turn * group + item)
            # On a CPU, the test also keeps PoCL from running the group's items in lockstep.
            with w.if_(piece < pieces) if self.is_cpu or pieces % group else nullcontext():
                down, along = (piece // across, piece % across)[:: 1 if along_k else -1]
                line, term = w.let("line", down * lines), w.let("term", along * terms)
                cells = self._cells(self.first + line, k + term, (lines, terms), along_k, end)
                w.store(self.shared, (term // self.terms, line), self._packed(cells, along_k))

    def _packed(self, cells: Tile, along_k: bool) -> Tile:
        w, cells = self.w, self.w.cast(cells, self.dtype)
        if along_k:
            return internal.turned(w, "turned", w.let("words", internal.as_words(cells)))
        size = self.dtype.itemsize
        bits = w.let("bits", w.cast(w.cast(cells, f"u{size}"), WORD))
        shifted = (bits[n] << 8 * size * n for n in range(1, self.terms))
        return w.let("words", reduce(or_, shifted, bits[0]))

    def declare_sums(self, item: Tile) -> None:
        w = self.w
        self.sums = w.local(f"{self.name}_sums", (self.lines,), WORD)
        with self._own_lines(item) as line:
            internal.store_tile(
                w, self.sums.sampler(), (line,), w.constant(0, WORD), (1, self.lanes)
            )

    def _own_lines(self, item: Tile) -> AbstractContextManager[Tile]:
        step = self.w.define("GROUP_SIZE", math.prod(self.w.work_group)) * self.lanes
        return self.w.for_("line", item * self.lanes, self.lines, step)

    def add_to_sums(self, item: Tile) -> None:
        w = self.w
        w.comment(f"Add up each line of {self.shared.name}, as its product with a word of ones.")
        ones = w.cast(
            w.constant(w.define("ONES", 0x10001 if self.terms == 2 else 0x1010101), ir.INT), WORD
        )
        op = dots.opcode(self.dtype, self.dtype)
        with self._own_lines(item) as line:
            total = w.load(self.sums, (line,), (1, self.lanes), name="total")
            with w.for_("word", 0, self.words) as word:
                words = w.load(self.shared, (word, line), (1, self.lanes), name="words")
                total[:] = internal.operation(op, words, ones, total)
            w.store(self.sums, (line,), total)

    def own_words(self, word: Tile) -> Tile:
        """A column for A, and a row for B."""
        w, name, count = self.w, f"{self.name}_words", self.edge.tile
        if self.name == "a" and self.is_cpu:  # Each is then broadcast straight from memory.
            return w.load(
                internal.with_axes(self.shared, (1, 0)), (self.own, word), (count, 1), name=name
            )
        row = w.load(self.shared, (word, self.own), (1, count), name=name)
        return w.let("a_column", row.T) if self.name == "a" else row

    def own_sums(self, dtype: DType) -> Tile:
        w, count = self.w, self.edge.tile
        if self.name == "a":
            found = w.load(self.sums, (self.own + w.row_numbers(count),), (count, 1), name="a_sum")
        else:
            found = w.load(self.sums, (self.own,), (1, count), name="b_sum")
        return widened(self.frame, found, dtype)


def widened(frame: Frame, sums: Tile, dtype: DType) -> Tile:
    if dtype == WORD:
        return sums
    return frame.w.cast(frame.w.cast(frame.w.cast(sums, ir.INT), np.int64), dtype)

"""The convolution for matrix units: gemm="mma", whose groups gather blocks of A from the image.

A chunk of 8 channels never spans two pixels, so the channels are first padded to a multiple of 8.
"""

from functools import partial

from clfuse.graph.nodes import Window
from clfuse.ir.warps import CHUNK
from clfuse.lowering.edges import Edge
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots.conv.local import describe_windows, find_tap
from clfuse.lowering.roots.gemm.aligned import in_chunks, padded
from clfuse.lowering.roots.gemm.mma import multiply_mma
from clfuse.lowering.roots.gemm.mma_operands import Operand
from clfuse.lowering.roots.window import Image
from clfuse.lowering.schedule import rounded_up
from clfuse.lowering.workspace import Place
from clfuse.writer import internal, warps
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile


def _row(column: Index, turn: Index) -> Index:
    return internal.rows_at(column, turn, 1) if isinstance(column, Tile) else column


class _Windows(Operand):
    """A line is a pixel, and k counts (ky, kx, channel)."""

    def __init__(self, image: Image, frame: Frame, edge: Edge, place: Place, depth: int) -> None:
        self.image = image
        super().__init__(frame, edge, place, depth)

    def open(self, place: Place) -> bool:
        self.channels = self.w.define("C", place.layout.shape[3])
        roles = (None, self.image.height, self.image.width, self.channels)
        self.source = self.frame.tensor(place, roles)
        return True

    def share_out(self, item: Tile) -> None:
        super().share_out(item)
        row = self.origin + self.line_at(self.w.row_numbers(self.turns))
        if self.edge.length % self.side:
            row = self.image.kept_inside(row)
        self.w.comment("Find where each line's window begins. The rows count (image, y, x).")
        self.corner = self.image.corner_of(row, [range(0), range(3)])

    def copy(self, stage: Tile, k: Tile) -> None:
        w, image = self.w, self.image
        down, across, channel = find_tap(image, self.channels, self.step, k, self.cell)
        with self.each_turn() as turn:
            number, top, left = (_row(column, turn) for column in self.corner)
            y, x = w.let("in_y", top + down), w.let("in_x", left + across)
            tests = [k + self.cell < self.depth] if self.depth % self.step else []
            sides = zip((y, x), (image.height, image.width), image.how.padding, strict=True)
            for place, length, (before, after) in sides:
                tests += [place >= 0] * (before > 0) + [place < length] * (after > 0)
            at, count = (stage, self.line_at(turn), self.cell), self.count_where(tests)
            warps.stage(w, self.block, at, self.source, (number, y, x, channel), count)


def conv_mma(frame: Frame, node: Window) -> Tile:
    workspace = frame.workspace
    a, b = map(workspace.place, node.inputs)
    describe_windows(frame, a, b)
    own, outputs = b.layout.shape[2:]
    if (channels := rounded_up(own, CHUNK)) > own:
        a = padded(workspace, a, a.layout.shape[2], channels)
        b = padded(workspace, b, channels, rounded_up(outputs, CHUNK))
    else:
        a = in_chunks(workspace, a, may_lengthen=False)
    matrix = b.layout.grouped([range(3), [3]])
    b = b._replace(layout=matrix.broadcast((frame.tiling.batches, *matrix.shape)))
    return multiply_mma(frame, node, a, b, partial(_Windows, Image(frame, node)))

"""The convolution for a GPU: the local GEMM, whose groups gather their blocks of A from the image.

Its rows are all the pixels of all the images. Where those are too few, K is cut into parts.
"""

import math
from dataclasses import replace
from functools import partial, reduce
from operator import and_

from clfuse.core.layout import DType
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Node, Window
from clfuse.lowering.edges import Edge
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots import product
from clfuse.lowering.roots.gemm.blocks import blocks_for
from clfuse.lowering.roots.gemm.local import StagedOperand, local_schedule, multiply_local
from clfuse.lowering.roots.gemm.split import gemm_split, split_schedule
from clfuse.lowering.roots.window import Corner, Image
from clfuse.lowering.schedule import Schedule, Wanted, register_bytes
from clfuse.lowering.workspace import Place
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile

_OVERVIEW = """\
The convolution is a product of A and {weights}. A has a row for each pixel, with the
K = KH * KW * C cells of its window. It is never stored, but gathered in blocks from {image}."""


def staged_schedule(
    group: Group, domain: Tiling, options: Wanted, target: Target, form: str
) -> Schedule:
    assert group.root
    sizes = product.sizes_of(group.root, domain)
    if form == "local_split":
        options = replace(options, may_regroup=False)  # The rows must stay pixels.
        return split_schedule(group, domain, sizes, options, target, form)
    size = register_bytes(group)
    if options.tile or options.work_group:
        return local_schedule(domain, options, target, size)
    blocks = blocks_for(sizes._replace(itemsize=size), target, range(1, 2))
    options = replace(options, tile=blocks.tile, work_group=blocks.work_group)
    return local_schedule(domain, options, target, size, blocks.k0)


def describe_windows(frame: Frame, image: Place, weights: Place) -> None:
    internal.describe(frame.w, _OVERVIEW.format(image=image.tensor, weights=weights.tensor))


def find_tap(
    image: Image, channels: int, step: int, start: Tile, k: Tile
) -> tuple[Index, Index, Tile]:
    """How far down and across the window a block's term `k` lies, and its channel."""
    w, (height, width), (down, across) = image.w, image.window, image.dilation
    if height * width == 1:
        return 0, 0, start + k
    if channels % step == 0:  # The whole block is then in one cell of the window.
        tap, channel = w.let("tap", start // channels), w.let("channel", start % channels + k)
    else:
        term = w.let("term", start + k)
        tap, channel = w.let("tap", term // channels), w.let("channel", term % channels)
    return w.let("ky", tap // width) * down, w.let("kx", tap % width) * across, channel


class _Windows(StagedOperand):
    """A's way to local memory. A row is a pixel, and k counts (ky, kx, channel)."""

    always_tests = True  # for the padding

    def __init__(
        self,
        image: Image,
        frame: Frame,
        place: Place,
        edge: Edge,
        depth: tuple[int, int],
        dtype: DType,
    ) -> None:
        self.image = image
        super().__init__(frame, place, edge, depth, dtype)

    def open(self, place: Place, depth: int) -> tuple[bool, int]:
        self.depth, self.channels = depth, self.w.define("C", place.layout.shape[3])
        self.pixels = self.image.sampler(self.channels)
        return True, math.gcd(self.step, self.channels)

    def is_inside(self) -> None:
        """No row needs a test, since those past the edge repeat the last."""

    def share_out(self, item: Tile, operand: str) -> None:
        super().share_out(item, "A")
        self.corners = [self._corner(share.source) for share in self.shares]

    def _corner(self, row: Tile) -> Corner:
        if self.edge.length % self.block:
            row = self.image.kept_inside(row)
        self.w.comment("Find where the row's window begins. The rows count (image, y, x).")
        return self.image.corner_of(row, [range(0), range(3)])

    def fetch(self, start: Tile, *, test_edge: bool, test_k: bool) -> None:
        w = self.w
        for tile, share, corner in zip(self.registers, self.shares, self.corners, strict=True):
            down, across, channel = find_tap(self.image, self.channels, self.step, start, share.k)
            tests = [share.needed, start + share.k < self.depth if test_k else None]
            wanted = [test for test in tests if test is not None]
            at = (corner.image, corner.top + down, corner.left + across, channel)
            internal.fill(w, tile, self.pixels, at, where=reduce(and_, wanted) if wanted else None)


def _multiply(outer: Frame, frame: Frame, node: Node, dtype: DType, in_parts: int = 0) -> Tile:
    assert isinstance(node, Window)
    a, b = map(frame.workspace.place, node.inputs)
    matrix = b.layout.grouped([range(3), [3]])
    b = b._replace(layout=matrix.broadcast((frame.tiling.batches, *matrix.shape)))
    windows = partial(_Windows, Image(frame, node))
    describe_windows(frame, a, b)
    return multiply_local(frame, node, a, b, dtype, in_parts, windows)


def conv_local(frame: Frame, node: Window) -> Tile:
    acc = _multiply(frame, frame, node, product.accumulator_type(frame, node))
    return product.result_of(frame, acc, node)


def conv_local_split(frame: Frame, node: Window) -> Tile:
    return gemm_split(frame, node, _multiply)

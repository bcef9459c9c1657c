"""Windows that slide over images, and the root for those that keep the channels apart.

Address modes supply the padding.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from clfuse.core.layout import Layout, merge_runs
from clfuse.core.target import Target
from clfuse.graph.fusion import Group
from clfuse.graph.interval import limits, register_type
from clfuse.graph.nodes import Node, Window, base_of
from clfuse.lowering.chain import Chain
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots import product
from clfuse.lowering.roots.entry import Root
from clfuse.lowering.schedule import (
    Schedule,
    Wanted,
    domain_of,
    fitted,
    looping,
    retiled,
    vector_width,
)
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.sampler import Sampler
from clfuse.writer.tile import Tile

# The axes of a result that pick a pixel.
_PIXEL_AXES = ("image", "y", "x")


class _Tap(NamedTuple):
    """A cell of the window, and the input pixel under it."""

    ky: Tile
    kx: Tile
    y: Tile
    x: Tile


class Corner(NamedTuple):
    """The first cell of a window. In the padding, `top` or `left` is negative."""

    image: Index
    top: Tile
    left: Tile


class Image:
    """The input pixels behind the rows of this work-item's tile."""

    def __init__(self, frame: Frame, node: Window) -> None:
        self.frame, self.w, self.node, self.how = frame, frame.w, node, node.sliding
        frame.resizable = False
        frame.notes.append("The tile is M0 pixels by N0 of the result's N channels.")
        self.height, self.width = (
            frame.w.define(name, size)
            for name, size in zip(("IN_H", "IN_W"), node.inputs[0].shape[1:3], strict=True)
        )
        self.window = (
            frame.w.define("KH", self.how.size[0]),
            frame.w.define("KW", self.how.size[1]),
        )

    def _named(self, name: str, value: int, neutral: int) -> int:
        """A named constant, unless it changes nothing and so is left out of the source."""
        return value if value == neutral else self.w.define(name, value)

    @property
    def dilation(self) -> tuple[int, int]:
        down, across = self.how.dilation
        return self._named("DILATION_H", down, 1), self._named("DILATION_W", across, 1)

    def numbering(self) -> str:
        """Which of the result's axes `batch` and `row` run over."""
        groups = zip(("batch", "row"), self.frame.axis_groups(), strict=False)
        counted = {
            name: [_PIXEL_AXES[axis] for axis in axes if self.node.shape[axis] > 1]
            for name, axes in groups
        }
        told = [
            f"{name} counts ({', '.join(axes)})" if len(axes) > 1 else f"{name} is {axes[0]}"
            for name, axes in counted.items()
            if axes
        ]
        return f"\nIn the result, {' and '.join(told)}." if told else ""

    def kept_inside(self, row: Tile) -> Tile:
        self.w.comment("A row past the edge repeats the last pixel, and is no part of the result.")
        pixel = self.w.let("pixel", self.w.min(row, self.frame.rows.length - 1))
        internal.value_of(pixel).never_negative = True
        return pixel

    def corner_of(self, pixel: Tile, groups: Sequence[range], *, is_padded: bool = False) -> Corner:
        """Where the windows begin for these rows of the result, in the image or a padded copy.

        `groups` has the result's axes that the batch counts, and those that the rows do.
        """
        frame, w, how = self.frame, self.w, self.how
        sizes = [
            self.node.shape[0],
            w.define("OUT_H", self.node.shape[1]),
            w.define("OUT_W", self.node.shape[2]),
        ]
        places: list[Index] = []
        for axes, number in zip(groups, (frame.batch, pixel), strict=False):
            for axis in axes:
                place = number // math.prod(sizes[axis + 1 : axes.stop])
                wraps = math.prod(self.node.shape[axes.start : axis]) > 1
                places.append(place % sizes[axis] if wraps else place)
        image = w.let("image_number", places[0]) if sizes[0] > 1 else 0
        top, left = (
            w.let(
                side,
                places[1 + axis] * self._named(f"STRIDE_{'HW'[axis]}", how.stride[axis], 1)
                - self._named(f"PAD_{side.upper()}", 0 if is_padded else how.padding[axis][0], 0),
            )
            for axis, side in enumerate(("top", "left"))
        )
        return Corner(image, top, left)

    def locate(self) -> None:
        """Find this work-item's tile, and the windows of its pixels."""
        frame, w = self.frame, self.w
        frame.find_tile()
        with self.section("Find where each pixel's window begins." + self.numbering()):
            pixel = frame.row + w.row_numbers(w.tile_shape[0])
            is_outside = frame.rows.overhangs or frame.rows.strategy.pads
            self.wanted = pixel < frame.rows.length if is_outside else None
            self.image, self.top, self.left = self.corner_of(pixel, frame.axis_groups())

    def section(self, comment: str) -> AbstractContextManager[None]:
        return self.frame.section(self.frame.workspace.tags[self.node], comment)

    def sampler(self, channels: int, cols: str = "none", border: float = 0) -> Sampler:
        """The images, with each channel repeated if the result has more."""
        place = self.frame.workspace.place(self.node.inputs[0])
        *outer, own = place.layout.axes
        if channels > place.layout.shape[3]:
            repeats = self.w.define("MULTIPLIER", channels // place.layout.shape[3])
            if len(own) == 1:
                own = ((self.w.define("IN_CHANNELS", own[0][0]), own[0][1]),)
            own = merge_runs([*own, (repeats, 0)])
        place = place._replace(layout=Layout((*outer, own), place.layout.offset))
        planes, rows = (
            {(0, 0): "none", (1, 0): "clamp_to_border_min", (0, 1): "clamp_to_border_max"}.get(
                (min(before, 1), min(after, 1)), "clamp_to_border"
            )
            for before, after in self.how.padding
        )
        tensor = self.frame.tensor(place, (None, self.height, self.width, channels))
        return tensor.sampler(planes=planes, rows=rows, cols=cols, border=border)

    @contextmanager
    def taps(self) -> Iterator[_Tap]:
        """Loop over the window."""
        w, (down, across) = self.w, self.dilation
        with w.for_("ky", 0, self.window[0]) as ky:
            y = w.let("in_y", self.top + ky * down)
            with w.for_("kx", 0, self.window[1]) as kx:
                x = w.let("in_x", self.left + kx * across)
                yield _Tap(ky, kx, y, x)

    def load(self, sampler: Sampler, tap: _Tap, channel: Index, count: int) -> Tile:
        at = (self.image, tap.y, tap.x, channel)
        return self.w.load(sampler, at, (tap.x.shape[0], count), where=self.wanted)

    def cells_inside(self) -> Tile | int:
        """How many of the window's cells are not padding."""
        if not any(map(any, self.how.padding)):
            return math.prod(self.window)
        w = self.w
        w.comment("The padding does not count towards the average.")
        axes = zip((self.top, self.left), self.window, (self.height, self.width), strict=True)
        rows, columns = (
            w.let(name, w.min(start + size, length) - w.max(start, 0))
            for name, (start, size, length) in zip(
                ("rows_inside", "cols_inside"), axes, strict=True
            )
        )
        return rows * columns


def _per_channel(frame: Frame, node: Window, image: Image) -> Tile:
    w, columns, is_max = frame.w, frame.columns, node.name == "max_pool2d"
    dtype = register_type(node.dtype) if is_max else product.accumulator_type(frame, node)
    start = limits(node.dtype)[0] if is_max else 0
    # A window reads the image itself, never a padded copy.
    mode = "partial_last" if columns.strategy.pads else columns.strategy.load
    pixels = image.sampler(columns.length, mode, start)
    name = {"max_pool2d": "window_max", "avg_pool2d": "window_mean"}.get(node.name, "acc")
    if name != "acc":
        name = frame.workspace.label(node, name, f"{name}_of_{base_of(node.inputs[0]).name}")
    acc = w.tile(name, w.tile_shape, dtype, start)
    with image.taps() as tap:
        seen = product.converted(
            frame, "wide", image.load(pixels, tap, frame.col, w.tile_shape[1]), dtype
        )
        if is_max:
            acc[:] = w.max(acc, seen)
        elif node.name == "avg_pool2d":
            acc += seen
        else:
            place = frame.workspace.place(node.inputs[1])
            place = place._replace(layout=place.layout.grouped([[0], [1], [2, 3]]))
            weight = frame.load(
                place, (*image.window, columns), (tap.ky, tap.kx, frame.col), (1, w.tile_shape[1])
            )
            weight = product.converted(frame, "weight", weight, dtype)
            acc[:] = w.fma(seen, weight, acc) if dtype.kind == "f" else acc + seen * weight
    if node.name == "avg_pool2d":
        acc /= w.cast(image.cells_inside(), dtype)
    return product.result_of(frame, acc, node)


def _lower(chain: Chain, group: Group, node: Node) -> Tile:
    assert isinstance(node, Window)
    image = Image(chain.frame, node)
    image.locate()
    axes = "The input's axes are (image, y, x, channel)."
    with image.section(f"{node.name}: slide over the KH x KW window. {axes}"):
        return _per_channel(chain.frame, node, image)


def _schedule_per_channel(group: Group, options: Wanted, target: Target) -> Schedule:
    domain = domain_of(group, options)
    lanes = vector_width(group, target)
    # A core tests each cell of the window once for several vectors, and has more loads in flight.
    needed = max(-(-domain.columns.length // lanes), 1)
    vectors = -(-needed // -(-needed // 4)) if target.kind == "cpu" else 1
    tile = options.tile or fitted((1, vectors * lanes), domain)
    return looping(retiled(domain, tile), options, target, k0=1)


PER_CHANNEL = Root(
    ("depthwise_conv2d", "max_pool2d", "avg_pool2d"),
    _schedule_per_channel,
    _lower,
    rank=2,
    operands="images",
)

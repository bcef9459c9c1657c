"""The roots with halos: convolutions and pooling. Address modes supply their padding."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from clfuse.core.layout import Layout, merge_runs
from clfuse.core.target import Target
from clfuse.graph.fusion import Group
from clfuse.graph.interval import limits, register_type
from clfuse.graph.nodes import Node, Window, base_of
from clfuse.lowering.chain import Chain
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots import product
from clfuse.lowering.roots.entry import STEPS, Root
from clfuse.lowering.schedule import (
    Schedule,
    Wanted,
    domain_of,
    fitted,
    looping,
    retiled,
    vector_width,
)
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


class _Image:
    """The input pixels behind the rows of this work-item's tile."""

    def __init__(self, frame: Frame, node: Window) -> None:
        self.frame, self.w, self.node, self.how = frame, frame.w, node, node.sliding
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

    def locate(self) -> None:
        frame, w, how = self.frame, self.w, self.how
        pixel = frame.row + w.row_numbers(w.tile_shape[0])
        is_outside = frame.rows.overhangs or frame.rows.strategy.pads
        self.wanted = pixel < frame.rows.length if is_outside else None
        sizes = [
            self.node.shape[0],
            w.define("OUT_H", self.node.shape[1]),
            w.define("OUT_W", self.node.shape[2]),
        ]
        places: list[Index] = []
        for axes, number in zip(frame.axis_groups(), (frame.batch, pixel), strict=False):
            for axis in axes:
                place = number // math.prod(sizes[axis + 1 : axes.stop])
                wraps = math.prod(self.node.shape[axes.start : axis]) > 1
                places.append(place % sizes[axis] if wraps else place)
        self.image = w.let("image", places[0]) if sizes[0] > 1 else 0
        self.top, self.left = (
            w.let(
                side,
                places[1 + axis] * self._named(f"STRIDE_{'HW'[axis]}", how.stride[axis], 1)
                - self._named(f"PAD_{side.upper()}", how.padding[axis][0], 0),
            )
            for axis, side in enumerate(("top", "left"))
        )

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
        w, (down, across) = self.w, self.how.dilation
        with w.for_("ky", 0, self.window[0]) as ky:
            y = w.let("in_y", self.top + ky * self._named("DILATION_H", down, 1))
            with w.for_("kx", 0, self.window[1]) as kx:
                x = w.let("in_x", self.left + kx * self._named("DILATION_W", across, 1))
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


def _convolve(frame: Frame, node: Window, image: _Image) -> Tile:
    w = frame.w
    depth = product.depth_of(frame, node.inputs[0].shape[3])
    pixels = image.sampler(depth[0])
    weights = frame.tensor(
        frame.workspace.place(node.inputs[1]), (*image.window, depth[0], frame.columns)
    )
    acc = w.tile("acc", w.tile_shape, product.accumulator_type(frame, node))

    def write(tested: bool) -> None:
        sampler = weights.sampler(cols=frame.columns.strategy.load if tested else "none")
        with image.taps() as tap:

            def load(k: Tile, count: int) -> tuple[Tile, Tile]:
                a = image.load(pixels, tap, k, count)
                at = (tap.ky, tap.kx, k, frame.col)
                return a, w.load(sampler, at, (count, w.tile_shape[1]))

            product.multiply(frame, acc, depth, load)

    frame.inside_or_at_edge([frame.columns], write)
    return product.result_of(frame, acc, node)


def _per_channel(frame: Frame, node: Window, image: _Image) -> Tile:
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
    frame = chain.frame
    frame.resizable = False
    frame.find_tile()
    image, tag = _Image(frame, node), frame.workspace.tags[node]
    frame.notes.append("The tile is M0 pixels by N0 of the result's N channels.")
    with frame.section(tag, "Find where each pixel's window begins." + image.numbering()):
        image.locate()
    mixes_channels = node.name == "conv2d"
    text = f"{node.name}: slide over the KH x KW window"
    if mixes_channels:
        text += ", and sum over the K input channels.\nThe input's axes are (image, y, x, k), "
        text += "and the weights' are (ky, kx, k, col)."
    else:
        text += ". The input's axes are (image, y, x, channel)."
    with frame.section(tag, text):
        return (_convolve if mixes_channels else _per_channel)(frame, node, image)


def _schedule_convolution(group: Group, options: Wanted, target: Target) -> Schedule:
    return product.schedule(group, domain_of(group, options), options, target)


def _schedule_per_channel(group: Group, options: Wanted, target: Target) -> Schedule:
    domain = domain_of(group, options)
    tile = options.tile or fitted((1, vector_width(group, target)), domain)
    return looping(retiled(domain, tile), options, target, k0=1)


CONVOLUTION = Root(
    ("conv2d",),
    _schedule_convolution,
    _lower,
    rank=3,
    depth_axis=lambda node: 3,
    is_product=True,
    choices={"k0": STEPS},
    operands="images",
)
PER_CHANNEL = Root(
    ("depthwise_conv2d", "max_pool2d", "avg_pool2d"),
    _schedule_per_channel,
    _lower,
    rank=2,
    operands="images",
)

"""The convolution for a CPU, whose inner loop has no tests and reads both operands in order.

The image is first copied with its border of zeros, and large weights in strips of H0 tiles.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext

from clfuse.core.layout import Layout
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Input, Window, base_of, memory_layout
from clfuse.lowering.frame import Frame
from clfuse.lowering.launch import Role
from clfuse.lowering.roots import product
from clfuse.lowering.roots.gemm import global_memory
from clfuse.lowering.roots.window import Image
from clfuse.lowering.schedule import (
    Pair,
    Schedule,
    Wanted,
    fitted,
    register_bytes,
    retiled,
    streaming_group,
)
from clfuse.lowering.workspace import Place, Workspace
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile

_CACHED_BYTES = 2**19  # Weights up to this size stay in a core's own cache.
_PACKING_PIXELS = 512  # With fewer, a copy of the weights in each call takes more than it saves.
_MOST_TILES_IN_A_STRIP = 64
_MOST_ROWS = 12  # Each has an address of its own, in a register.


def _tile(domain: Tiling, lanes: int, target: Target, is_cached: bool) -> Pair:
    """The one that takes the least time, counted in multiplications of vectors."""
    # The sums may fill the vector registers but for a few: 12 of 16, or with AVX-512 24 of 32.
    sums = 24 if target.vector_bytes >= 64 else 12

    def time(tile: Pair) -> float:
        rows, vectors = tile[0], -(-tile[1] // lanes)
        # A step waits for its multiplications, for its loads, or for the step before.
        step = max(rows * vectors, 1.15 * (rows + vectors), 8) + 0.1 * (rows + vectors)
        return math.prod(retiled(domain, tile).grid) * (step + (0 if is_cached else vectors))

    tiles = (
        fitted((rows, vectors * lanes), domain)
        for vectors in range(1, sums // 6 + 1)
        for rows in range(1, min(sums // vectors, _MOST_ROWS) + 1)
    )
    return min(tiles, key=time)


def _work_group(tiling: Tiling, target: Target, is_cached: bool) -> Pair:
    """A core runs a group's items in turn, and they share one strip of the weights."""
    (rows, columns), units = tiling.grid, target.compute_units
    least = -(-rows // min(16 if is_cached else 48, target.max_work_group))
    # Every core should get as many groups, and at least two.
    strips = max(tiling.batches * columns, 1)
    whole = units // math.gcd(strips, units)
    groups = -(-max(least, -(-2 * units // strips)) // whole) * whole
    return max(-(-rows // groups), 1), 1


def packed_schedule(group: Group, domain: Tiling, options: Wanted, target: Target) -> Schedule:
    assert group.root
    weights, lanes = group.root.inputs[1], max(target.vector_bytes // register_bytes(group), 1)
    is_cached = math.prod(weights.shape) * weights.dtype.itemsize <= _CACHED_BYTES
    tiling = retiled(domain, options.tile or _tile(domain, lanes, target, is_cached))
    base, columns = base_of(weights), tiling.columns.items
    is_constant = isinstance(base, Input) and base.value is not None  # and so is packed only once
    pays = is_constant or tiling.batches * tiling.rows.length >= _PACKING_PIXELS
    packs = (pays and not is_cached) or not memory_layout(weights).is_dense
    return Schedule(
        tiling,
        options.work_group or _work_group(tiling, target, is_cached),
        gemm="packed",
        h0=options.h0 or (1 if packs or columns > _MOST_TILES_IN_A_STRIP else columns),
        always_tests_idle=target.needs_branch_before_loop,
    )


def _with_border(workspace: Workspace, node: Window) -> Place:
    """The image with its padding written out, and its cells in order."""
    source, padding = workspace.place(node.inputs[0]), node.sliding.padding
    if source.layout.is_dense and not any(map(any, padding)):
        return source
    images, height, width, channels = source.layout.shape
    shape = (images, height + sum(padding[0]), width + sum(padding[1]), channels)
    name = workspace.temporary(f"{source.tensor}_bordered", shape, source.dtype)
    copy = Place(name, source.dtype, Layout.dense(shape))
    tiling = Tiling(shape, (1, min(channels, 64)), "partial_last")
    frame = Frame(workspace, Schedule(tiling, streaming_group(tiling, workspace.target)))
    w, frame.resizable = frame.w, False
    frame.find_tile()
    with frame.section("store", "Copy the pixel's channels. Outside the image they are zero."):
        lines = w.define("PADDED_H", shape[1])
        image = w.let("image_number", frame.batch // lines) if images > 1 else 0
        y = w.let("in_y", frame.batch % lines - w.define("PAD_TOP", padding[0][0]))
        x = w.let("in_x", frame.row - w.define("PAD_LEFT", padding[1][0]))
        roles = (None, w.define("IN_H", height), w.define("IN_W", width), frame.columns)
        sampler = frame.tensor(source, roles).sampler(
            planes="clamp_to_border", rows="clamp_to_border", cols=frame.columns.strategy.load
        )
        frame.store_tile(copy, w.load(sampler, (image, y, x, frame.col), w.tile_shape))
    frame.finish(
        f"add_border_{source.tensor}",
        f"Each work-item writes N0 channels of one pixel of {name}, of shape {shape}.\n"
        f"That is {source.tensor} with its padding written out. batch counts (image, y).",
        Role.PREPARE,
        purpose=f"It pads {source.tensor} with zeros, so that the convolution needs no tests.",
    )
    return copy


def _weights(frame: Frame, node: Window, depth: int) -> Callable[[Tile], Tile]:
    """Loads a row of this item's columns of the weights, as a matrix of `depth` rows."""
    w, columns, h0 = frame.w, frame.columns, frame.schedule.h0
    place = frame.workspace.place(node.inputs[1])
    place = place._replace(layout=place.layout.grouped([[], range(3), [3]]))
    at: tuple[Index, ...]
    # A strip that holds all the columns is the weights as they lie.
    if h0 >= columns.items and place.layout.is_dense and not columns.overhangs:
        tensor, at, offset = frame.tensor(place, (None, depth, columns)), (0,), frame.col
    else:
        tensor = global_memory.packed_tensor(frame, place, False, h0, depth)
        strip, offset = global_memory.find_strip(w, False, h0, "")
        at = (0, strip)
    return lambda row: w.load(tensor, (*at, row, offset), (1, columns.tile), name="weights_tile")


def conv_packed(frame: Frame, node: Window) -> Tile:
    w, image = frame.w, Image(frame, node)
    (kh, kw), (down, across) = image.window, image.dilation
    pixels = _with_border(frame.workspace, node)
    _, height, width, channels = pixels.layout.shape
    height, width = w.define("PADDED_H", height), w.define("PADDED_W", width)
    channels = w.define("C", channels)
    cells = frame.tensor(pixels._replace(layout=pixels.layout.grouped([range(4)])), [None])

    frame.find_tile()
    with frame.tagged("place"):
        load_weights = _weights(frame, node, kh * kw * channels)
    with image.section(
        f"Find where each pixel's window begins. {cells.name} is (image, y, x, channel)."
        + image.numbering()
    ):
        pixel = frame.row + w.row_numbers(w.tile_shape[0])
        if frame.rows.overhangs or frame.rows.strategy.pads:
            pixel = image.kept_inside(pixel)
        number, top, left = image.corner_of(pixel, frame.axis_groups(), is_padded=True)
        start = w.let("start", ((number * height + top) * width + left) * channels)

    is_one_run = across == 1
    text = "conv2d: sum over the KH x KW window and the C input channels."
    text += (
        "\nA row of the window is KW * C cells side by side. k counts from the window's start."
        * is_one_run
    )
    with image.section(text):
        acc = w.tile("acc", w.tile_shape, product.accumulator_type(frame, node))
        with (
            w.for_("ky", 0, kh) as ky,
            nullcontext(0) if is_one_run else w.for_("kx", 0, kw) as kx,
        ):
            pixels_on = ky * down * width + (0 if is_one_run else kx * across)
            offset = w.let("image_offset", pixels_on * channels)
            shift = w.let("weights_shift", (ky * kw + kx) * channels - offset)

            # Counted from anywhere but the offset, or with all the image's cells loaded first, the
            # loop runs out of registers.
            def add(into: Tile, first: Index, last: Index) -> None:
                with w.for_("k", offset + first, offset + last) as k:
                    weights = product.converted(frame, "wide", load_weights(k + shift), acc.dtype)

                    def add_row(sums: Tile, own_start: Tile) -> None:
                        cell = w.load(cells, (own_start + k,), (1, 1), name="cell")
                        product.add_product(frame, sums, cell, weights)

                    internal.each_row(w, add_row, into, start)

            product.add_long(frame, acc, kw * channels if is_one_run else channels, 1, add)
    return product.result_of(frame, acc, node)

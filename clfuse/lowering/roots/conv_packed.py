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
from clfuse.graph.nodes import Window
from clfuse.lowering.frame import Frame
from clfuse.lowering.launch import Role
from clfuse.lowering.roots import gemm_global, product
from clfuse.lowering.roots.window import Image
from clfuse.lowering.schedule import (
    Pair,
    Schedule,
    Wanted,
    fitted,
    group_side,
    register_bytes,
    retiled,
    streaming_group,
)
from clfuse.lowering.workspace import Place, Workspace
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile

# Weights up to this size stay in a core's caches as they lie, so a copy gains nothing.
_CACHED_BYTES = 2**21
_MOST_TILES_IN_A_STRIP = 64


def _tile(columns: int, lanes: int, target: Target) -> Pair:
    """Nearly all the vector registers, in strips of equal width."""
    most = 4 if target.vector_bytes >= 64 else 2
    needed = -(-columns // lanes)
    vectors = -(-needed // -(-needed // most))
    # Each row has an address of its own, and more than eight of those spill.
    return 6 if vectors == most else 8, vectors * lanes


def packed_schedule(group: Group, domain: Tiling, options: Wanted, target: Target) -> Schedule:
    assert group.root
    lanes = max(target.vector_bytes // register_bytes(group), 1)
    tile = options.tile or fitted(_tile(domain.columns.length, lanes, target), domain)
    tiling, weights = retiled(domain, tile), group.root.inputs[1]
    rows, columns = tiling.grid
    is_cached = math.prod(weights.shape) * weights.dtype.itemsize <= _CACHED_BYTES
    # A core runs a group's items in turn, and they share one strip of the weights.
    sharers = tiling.batches * rows * columns // (4 * target.compute_units)
    return Schedule(
        tiling,
        options.work_group or (group_side(min(sharers, 16, target.max_work_group), rows), 1),
        options.k0 or 1,
        "packed",
        h0=options.h0 or (columns if is_cached and columns <= _MOST_TILES_IN_A_STRIP else 1),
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
        lines = w.define("OUT_H", shape[1])
        image = w.let("image", frame.batch // lines) if images > 1 else 0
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


def _weights(frame: Frame, node: Window, depth: int) -> Callable[[Tile, int], Tile]:
    """Loads rows of this item's columns of the weights, as a matrix of `depth` rows."""
    w, columns, h0 = frame.w, frame.columns, frame.schedule.h0
    place = frame.workspace.place(node.inputs[1])
    place = place._replace(layout=place.layout.grouped([[], range(3), [3]]))
    at: tuple[Index, ...]
    # A strip that holds all the columns is the weights as they lie.
    if h0 >= columns.items and place.layout.is_dense and not columns.overhangs:
        tensor, at, offset = frame.tensor(place, (None, depth, columns)), (0,), frame.col
    else:
        tensor = gemm_global._packed_tensor(frame, place, False, h0, depth)
        strip, offset = gemm_global._find_strip(w, False, h0, "")
        at = (0, strip)
    return lambda row, count: w.load(
        tensor, (*at, row, offset), (count, columns.tile), name="weights_tile"
    )


def conv_packed(frame: Frame, node: Window) -> Tile:
    w, image = frame.w, Image(frame, node)
    (kh, kw), (down, across) = image.window, image.dilation
    pixels = _with_border(frame.workspace, node)
    _, height, width, channels = pixels.layout.shape
    height, width = w.define("PADDED_H", height), w.define("PADDED_W", width)
    channels, step = product.depth_of(frame, channels)
    cells = frame.tensor(pixels._replace(layout=pixels.layout.grouped([range(4)])), [None])

    frame.find_tile()
    with frame.tagged("place"):
        load_weights = _weights(frame, node, kh * kw * channels)
    with image.section(
        f"Find where each pixel's window begins in {cells.name}, whose axes are (image, y, x, k)."
        + image.numbering()
    ):
        pixel = frame.row + w.row_numbers(w.tile_shape[0])
        if frame.rows.overhangs or frame.rows.strategy.pads:
            pixel = image.kept_inside(pixel)
        number, top, left = image.corner_of(pixel, frame.axis_groups(), is_padded=True)
        start = w.let("start", ((number * height + top) * width + left) * channels)

    is_one_run = across == 1
    text = "conv2d: sum over the KH x KW window and the K input channels."
    text += "\nA row of the window is KW * K cells side by side, which k counts." * is_one_run
    with image.section(text):
        acc = w.tile("acc", w.tile_shape, product.accumulator_type(frame, node))
        with (
            w.for_("ky", 0, kh) as ky,
            nullcontext(0) if is_one_run else w.for_("kx", 0, kw) as kx,
        ):
            pixels_on = ky * down * width + (0 if is_one_run else kx * across)
            offset = w.let("image_offset", pixels_on * channels)
            first_row = w.let("weights_row", (ky * kw + kx) * channels)

            def load(k: Tile, count: int) -> tuple[Tile, Tile]:
                shape = (w.tile_shape[0], count)
                a = w.load(cells, (start + offset + k,), shape, name="image_tile")
                return a, load_weights(first_row + k, count)

            product.multiply(frame, acc, (kw * channels if is_one_run else channels, step), load)
    return product.result_of(frame, acc, node)

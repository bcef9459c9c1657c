"""How a kernel's tensors are laid flat for the picture, and which of them line up."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from clfuse.analysis.trace.footprint import tensor_shapes
from clfuse.core.layout import Array, layout_of, plane_shape
from clfuse.explorer.state.scene import Scene
from clfuse.graph.nodes import base_of, memory_layout
from clfuse.ir import nodes as ir
from clfuse.lowering.roots import root_of
from clfuse.plots.draw.viewport import WHOLE, Viewport

Placement = Literal["main", "left", "above", "aside"]
_MAX_ABOVE, _MAX_ASIDE = 3, 6
_MAX_COLOURS = 4
_LONGEST_ROW = 32
_WRAPS = ((256, 16), (4096, 32), (math.inf, 64))  # Up to such a length, rows of such a width.


@dataclass(frozen=True)
class Plane:
    """Some rows of a tensor whose elements, in C order, are cut into rows of `shape[1]`."""

    tensor: str  # "" if the tiles are not those of any tensor as it lies in memory
    tensor_shape: tuple[int, ...]
    shape: tuple[int, int]
    first_row: int = 0
    placement: Placement = "aside"
    # An image's last axis. Its channels lie side by side, so that a window is a rectangle in each.
    channels: int = 1
    length: int | None = None  # of one long row, if that is wrapped as text is
    is_local: bool = False

    @property
    def name(self) -> str:
        return self.tensor or "tiles"

    @property
    def remark(self) -> str:
        """To follow its name."""
        return " (local)" * self.is_local + " by channel" * (self.channels > 1)

    def of(self, array: Array, blank: int = 0) -> Array:
        """This plane of an array shaped as the tensor."""
        rows, width = self.shape
        if self.length is not None:
            array = np.pad(array.reshape(-1), (0, -self.length % width), constant_values=blank)
        if self.channels > 1:
            array = array.swapaxes(-1, -2)
        return array.reshape(-1, width)[self.first_row : self.first_row + rows]

    def flat(self, rows: Array, columns: Array) -> Array:
        """The place in C order of each of these cells, or -1 if it is outside the plane."""
        channel, column = np.divmod(columns, self.shape[1] // self.channels)
        flat = (self.first_row + rows) * self.shape[1] + column * self.channels + channel
        is_inside = (
            (rows >= 0) & (rows < self.shape[0]) & (columns >= 0) & (columns < self.shape[1])
        )
        return np.where(is_inside & (flat < math.prod(self.tensor_shape)), flat, -1)

    def take(self, array: Array, window: Viewport, blank: int) -> Array:
        """The shown cells of an array shaped as the tensor. It copies no others."""
        flat = self.flat(window.rows.cells[:, None], window.columns.cells)
        values = np.full(flat.shape, blank, array.dtype)
        values[flat >= 0] = array.flat[flat[flat >= 0]]
        return values

    def cells(self, indices: Any) -> Array:
        """The (row, column) of each index. Those outside the tensor stay outside the plane."""
        shape, width = self.tensor_shape, self.shape[1]
        indices = np.asarray(indices, np.int64)
        if (
            self.is_local and indices.shape[1:] == (1,) and len(shape) > 1
        ):  # Generated text declares it flat.
            return np.stack(np.divmod(indices[:, 0], width), axis=1)
        indices = indices.reshape(len(indices), len(shape))
        if shape == self.shape:
            return np.asarray(indices)
        flat = indices @ np.array([math.prod(shape[n + 1 :]) for n in range(len(shape))], np.int64)
        if self.channels > 1:
            x, channel = indices[:, -2:].T
            row, column = (flat - x * self.channels - channel) // width, channel * shape[-2] + x
            column = np.where(x < 0, x, np.where(x < shape[-2], column, width + x - shape[-2]))
            return np.stack([row - self.first_row, column], axis=1)
        column = indices[:, -1] if shape[-1:] == (width,) else flat % width
        return np.stack([(flat - column) // width - self.first_row, column], axis=1)

    def in_tiling(self, window: Viewport) -> tuple[Array, Array]:
        """The row and the column that each shown cell has before any wrapping. They broadcast."""
        rows, columns = window.rows.cells[:, None], window.columns.cells
        if self.length is None:
            return rows, columns
        return np.zeros((1, 1), np.int64), rows * self.shape[1] + columns

    def blocks(self, window: Viewport) -> Array:
        """For each shown cell, a number that differs between stacked matrices and channels."""
        shape, (rows, width) = self.tensor_shape, self.shape
        sizes = (math.prod(shape[n:]) // width for n in reversed(range(len(shape))))
        height = rows if self.length else next((size for size in sizes if size > 1), rows)
        down = (window.rows.cells[:, None] + self.first_row) // height
        return np.asarray(1 + down * self.channels + window.columns.cells * self.channels // width)


def _wrapped(name: str, shape: tuple[int, ...]) -> Plane:
    length = math.prod(shape)
    width = next(width for most, width in _WRAPS if length <= most)
    return Plane(name, shape, (-(-length // width), width), length=length)


def _by_itself(name: str, shape: tuple[int, ...], is_image: bool = False) -> Plane:
    """The plane of a tensor that lines up with no other."""
    if is_image:
        rows, width = math.prod(shape[:-2]), math.prod(shape[-2:])
        return Plane(name, shape, (rows, width), channels=shape[-1])
    rows, width = plane_shape(shape)
    if rows == 1 and width > _LONGEST_ROW:
        return _wrapped(name, shape)
    return Plane(name, shape, (rows, width))


def _tiled_tensor(scene: Scene) -> str:
    """The tensor whose cells, in order, are those of the tiling."""
    launch, tensors = scene.launch, scene.plan.tensors
    if launch.group:
        for store in launch.group.stores:
            own = layout_of(tensors[store.tensor])
            if not store.is_part and (
                store.layout == own or (store.layout.is_dense and own.is_dense)
            ):
                return store.tensor
        return ""
    if launch.packing:
        accesses = map(ir.access_in, ir.statements(scene.unedited.launch.function.body))
        loads = [access for access in accesses if isinstance(access, ir.Load)]
        names = [launch.packing.source] * all(load.view.layout.is_dense for load in loads)
    else:
        names = [a.tensor for a in launch.arguments if a.kind == "out"]
    cells = math.prod(scene.tiling.shape)
    return next((name for name in names if math.prod(tensors[name].shape) == cells), "")


def _factors(scene: Scene) -> tuple[str, str]:
    """The names of a product's A and B, where each is a whole tensor read as it lies."""
    root = scene.launch.group.root if scene.launch.group else None
    if root is None or root_of(root).operands != "factors":
        return "", ""
    stores = (store for k in scene.plan.kernels if k.group for store in k.group.stores)
    made = {store.node: store.tensor for store in stores}
    names = []
    for node in root.inputs:
        is_dense = memory_layout(node).is_dense
        if factor := scene.launch.group and scene.launch.group.factors.get(node):
            is_dense &= factor.source.shape == node.shape and memory_layout(factor.source).is_dense
            node = factor.source
        names.append(made.get(base_of(node), base_of(node).name) * is_dense)
    return names[0], names[1]


def planes_of(scene: Scene, local: Mapping[str, tuple[int, ...]]) -> list[Plane]:
    """The tiled plane first, then those to its left, above it, and aside.

    Without tiles, they go as the data does: inputs, the `local` arrays, results.
    """
    shapes = {
        n: shape for n, shape in tensor_shapes(scene.plan, scene.launch).items() if 0 not in shape
    }
    staged = [replace(_by_itself(name, shape), is_local=True) for name, shape in local.items()]
    if scene.launch.is_tiled:
        return _around_tiles(scene, shapes) + staged[:_MAX_ASIDE]
    # Nothing says what a tensor is, but few are shaped as pixels by chance.
    planes = [
        _by_itself(name, shape, len(shape) > 2 and shape[-1] <= _MAX_COLOURS < min(shape[-3:-1]))
        for name, shape in shapes.items()
    ]
    results = {each.tensor for each in scene.launch.arguments if each.kind == "out"}
    inputs = [plane for plane in planes if plane.tensor not in results]
    outputs = [plane for plane in planes if plane.tensor in results]
    return [*inputs[:_MAX_ASIDE], *staged[:_MAX_ASIDE], *outputs[:_MAX_ASIDE]]


def _around_tiles(scene: Scene, shapes: dict[str, tuple[int, ...]]) -> list[Plane]:
    tiling, batch = scene.tiling, min(scene.state.batch, scene.tiling.batches - 1)
    rows, columns, tiled = tiling.rows.length, tiling.columns.length, _tiled_tensor(scene)
    main = Plane(tiled, shapes.pop(tiled, tiling.shape), (rows, columns), batch * rows)
    if rows == tiling.batches == 1 and columns > WHOLE:
        main = _wrapped(tiled, main.tensor_shape)
    root = scene.launch.group.root if scene.launch.group else None
    image = root.inputs[0].shape if root and root_of(root).operands == "images" else None
    a, b = _factors(scene)
    found: dict[Placement, list[Plane]] = {"left": [], "above": [], "aside": []}
    for name, shape in shapes.items():
        (height, width), first = plane_shape(shape), 0
        is_first = name == scene.launch.arguments[0].tensor and len(shape) == 4
        if image and (shape == image or (is_first and shape[::3] == image[::3])):  # with a border
            found["aside"].append(_by_itself(name, shape, is_image=True))
            continue
        if shape == tiling.shape:
            (height, width), first = (rows, columns), main.first_row
        elif 1 < tiling.batches == math.prod(shape[:-2]) and shape[:-2] == tiling.shape[:-2]:
            height //= tiling.batches
            first = batch * height
        plane = Plane(name, shape, (height, width), first)
        if main.length is None and name == a and height == rows and len(shape) > 1:
            plane = replace(plane, placement="left")
        elif (
            main.length is None
            and width == columns
            and (name == b or height == 1)
            and len(found["above"]) < _MAX_ABOVE
        ):
            plane = replace(plane, placement="above")
        elif height == 1 and width == math.prod(shape) > _LONGEST_ROW:
            plane = _wrapped(name, shape)
        found[plane.placement].append(plane)
    main = replace(main, placement="main")
    return [main, *found["left"], *found["above"], *found["aside"][:_MAX_ASIDE]]

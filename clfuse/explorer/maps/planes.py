"""How a kernel's tensors are laid flat for the picture, and which of them line up."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from clfuse.analysis.trace.footprint import tensor_shapes
from clfuse.core.layout import Array, layout_of
from clfuse.explorer.state.scene import Scene
from clfuse.graph.nodes import base_of, memory_layout
from clfuse.ir import nodes as ir
from clfuse.lowering.roots import root_of

Placement = Literal["main", "left", "above", "aside"]
_MAX_ABOVE, _MAX_ASIDE = 3, 6


@dataclass(frozen=True)
class Plane:
    """Some rows of a tensor whose elements, in C order, are cut into rows of `shape[1]`."""

    tensor: str  # "" if the tiles are not those of any tensor as it lies in memory
    tensor_shape: tuple[int, ...]
    shape: tuple[int, int]
    first_row: int
    placement: Placement

    def of(self, array: Array) -> Array:
        """This plane of an array shaped as the tensor."""
        return array.reshape(-1, self.shape[1])[self.first_row : self.first_row + self.shape[0]]

    def cells(self, indices: Any) -> Array:
        """The (row, column) of each index. Those outside the tensor stay outside the plane."""
        shape = self.tensor_shape
        indices = np.asarray(indices, np.int64).reshape(len(indices), len(shape))
        if shape == self.shape:
            return np.asarray(indices)
        flat = indices @ np.array([math.prod(shape[n + 1 :]) for n in range(len(shape))], np.int64)
        column = indices[:, -1] if shape[-1:] == self.shape[1:] else flat % self.shape[1]
        return np.stack([(flat - column) // self.shape[1] - self.first_row, column], axis=1)


def _tiled_tensor(scene: Scene) -> str:
    """The tensor whose cells, in order, are those of the tiling."""
    launch, tensors = scene.launch, scene.plan.tensors
    if launch.group:
        for store in launch.group.stores:
            own = layout_of(tensors[store.tensor])
            if store.layout == own or (store.layout.is_dense and own.is_dense):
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
    a, b = (
        made.get(base_of(node), base_of(node).name) * memory_layout(node).is_dense
        for node in root.inputs
    )
    return a, b


def planes_of(scene: Scene) -> list[Plane]:
    """The tiled plane first, then those to its left, above it, and aside."""
    tiling, batch = scene.tiling, min(scene.state.batch, scene.tiling.batches - 1)
    rows, columns = tiling.rows.length, tiling.columns.length
    shapes, tiled = tensor_shapes(scene.plan, scene.launch), _tiled_tensor(scene)
    main = Plane(tiled, shapes.pop(tiled, tiling.shape), (rows, columns), batch * rows, "main")
    root = scene.launch.group.root if scene.launch.group else None
    image = root.inputs[0].shape if root and root_of(root).operands == "images" else None
    a, b = _factors(scene)
    found: dict[Placement, list[Plane]] = {"left": [], "above": [], "aside": []}
    for name, shape in shapes.items():
        if 0 in shape:
            continue
        # With its channels side by side, a window on an image is a rectangle.
        is_image = shape == image
        width = math.prod(shape[-2 if is_image else -1 :])
        height, first = math.prod(shape) // width, 0
        if shape == tiling.shape and not is_image:
            (height, width), first = main.shape, main.first_row
        elif tiling.batches > 1 and shape[:-2] == tiling.shape[:-2] and not is_image:
            height //= tiling.batches
            first = batch * height
        placement: Placement = "aside"
        if name == a and height == rows and len(shape) > 1:
            placement = "left"
        elif width == columns and (name == b or height == 1) and len(found["above"]) < _MAX_ABOVE:
            placement = "above"
        found[placement].append(Plane(name, shape, (height, width), first, placement))
    return [main, *found["left"], *found["above"], *found["aside"][:_MAX_ASIDE]]

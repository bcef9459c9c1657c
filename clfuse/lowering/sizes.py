"""Which axes of a program's tensors are its M, N and K, and the same tensors at other sizes."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from clfuse.core.layout import Spec, overlaps_itself
from clfuse.core.tiling import Tiling, axis_groups
from clfuse.graph.axes import tied_to
from clfuse.graph.nodes import Graph, Input, Node
from clfuse.lowering.roots import root_of


class Extent(NamedTuple):
    """One size of a kernel, and each (tensor, axis) that grows with it."""

    size: int
    axes: frozenset[tuple[str, int]]


def _tiled_axes(tiling: Tiling) -> dict[str, int]:
    rank = len(tiling.shape)
    if tiling.column_axes > 1:  # A flattened chain is swept over its true rows and columns.
        return {"M": rank - 2, "N": rank - 1}
    _, rows, columns = axis_groups(tiling)
    return {letter: axes[-1] for letter, axes in (("M", rows), ("N", columns)) if axes}


def _extent(graph: Graph, node: Node, axis: int) -> Extent | None:
    """None if the function fixes this axis."""
    tied = tied_to(graph, (node, axis))
    axes = {(p[0].name, p[1]) for p in tied if p and isinstance(p[0], Input)}
    if not axes or None in tied:
        return None
    axes |= {(name, p[1]) for name, out in graph.outputs.items() for p in tied if p and p[0] is out}
    return Extent(node.shape[axis], frozenset(axes))


def kernel_axes(node: Node, root: Node | None, tiling: Tiling) -> dict[str, tuple[Node, int]]:
    """The axis that is M, N, K or KEYS in the kernel that computes `node`."""
    places = {letter: (node, axis) for letter, axis in _tiled_axes(tiling).items()}
    if root and (depth := root_of(root).depth_axis(root)) is not None:
        places["K"] = (root.inputs[0], depth)
    if root and (keys := root_of(root).keys_axis(root)):
        places["KEYS"] = keys
    return places


def kernel_extents(
    graph: Graph, node: Node, root: Node | None, tiling: Tiling
) -> dict[str, Extent]:
    """The sizes of the kernel that computes `node`, but for those that the function fixes."""
    places = kernel_axes(node, root, tiling)
    return {letter: found for letter, at in places.items() if (found := _extent(graph, *at))}


def distinct(extents: Mapping[str, Extent]) -> dict[str, Extent]:
    """Of sizes that must change together, as M and N do in x + x.T, only the first."""
    found: dict[str, Extent] = {}
    for letter, extent in extents.items():
        if not any(extent.axes & other.axes for other in found.values()):
            found[letter] = extent
    return found


def graph_extents(graph: Graph, node: Node, root: Node | None, tiling: Tiling) -> dict[str, Extent]:
    return distinct(kernel_extents(graph, node, root, tiling))


def batch_extents(graph: Graph, node: Node, tiling: Tiling) -> dict[int, Extent]:
    """The same for the axes of `node` that make up the batch."""
    return {n: found for n in axis_groups(tiling)[0] if (found := _extent(graph, node, n))}


def guessed_extents(tensors: Mapping[str, Spec], tiling: Tiling) -> dict[str, Extent]:
    """With no graph: an axis goes with the result's rows or columns if it has their size."""
    rank = len(tiling.shape)
    own = {
        letter: (tiling.shape[axis], rank - axis) for letter, axis in _tiled_axes(tiling).items()
    }
    members: dict[str, set[tuple[str, int]]] = {letter: set() for letter in own}
    for name, spec in tensors.items():
        for axis, size in enumerate(spec.shape):
            alike = [letter for letter in own if own[letter][0] == size]
            in_place = [letter for letter in alike if own[letter][1] == len(spec.shape) - axis]
            for letter in (in_place or alike)[:1]:
                members[letter].add((name, axis))
    return {letter: Extent(own[letter][0], frozenset(members[letter])) for letter in own}


def resized(name: str, spec: Spec, sizes: Iterable[tuple[Extent, int]]) -> Spec:
    """The tensor at these sizes, with its axes in the same order and its gaps as wide."""
    shape = list(spec.shape)
    for extent, size in sizes:
        for axis in range(len(shape)):
            if (name, axis) in extent.axes:
                shape[axis] += size - extent.size
    if overlaps_itself(spec) or min(spec.strides, default=0) <= 0 or not math.prod(spec.shape):
        return Spec(shape, spec.dtype)
    strides, old, new = list(spec.strides), spec.dtype.itemsize, spec.dtype.itemsize
    for axis in sorted(range(len(shape)), key=lambda axis: (spec.strides[axis], -axis)):
        strides[axis] = new + max(spec.strides[axis] - old, 0)
        old, new = spec.strides[axis] * spec.shape[axis], strides[axis] * shape[axis]
    return Spec(shape, spec.dtype, strides, spec.offset)

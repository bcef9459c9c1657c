"""Functions that turn, mirror or spread a tensor by its strides alone."""

from typing import Any

import numpy as np

from clfuse.core.errors import OptionError, ShapeError, at_user_line
from clfuse.graph import indices, moves, views
from clfuse.graph.new_arrays import ordered
from clfuse.graph.nodes import Node, View
from clfuse.graph.numpy_api.common import implements, tensors
from clfuse.graph.stand_in import FUNCTIONS, unsupported
from clfuse.graph.symbolic import SymbolicArray, tensor, view


@implements("flip")
def flip(m: Any, axis: Any = None) -> Any:
    (m,) = tensors(m)
    flipped = range(m.ndim) if axis is None else views.axes_of(m.node, axis)
    return m[tuple(slice(None, None, -1 if own in flipped else None) for own in range(m.ndim))]


@implements("flipud")
def flipud(m: Any) -> Any:
    return flip(m, 0)


@implements("fliplr")
def fliplr(m: Any) -> Any:
    return flip(m, 1)


@implements("rot90")
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    if len(plane := views.axes_of(m.node, axes)) != 2:
        raise ShapeError(at_user_line(f"np.rot90 turns in a plane of two axes, not {axes!r}."))
    turns = range(4).index(k % 4)
    if turns % 2:
        return np.swapaxes(flip(m, plane[turns == 1]), *plane)
    return flip(m, plane if turns else ())


def _read_only(result: SymbolicArray) -> SymbolicArray:
    result.is_writeable = False
    return result


@implements("diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> SymbolicArray:
    return _read_only(view(views.diagonal, a, offset, axis1, axis2))


def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> SymbolicArray:
    if writeable:
        raise unsupported("windows that are writeable, as they overlap", "Leave writeable= out")
    return _read_only(view(views.windows, x, window_shape, axis))


FUNCTIONS[np.lib.stride_tricks.sliding_window_view] = sliding_window_view


@implements("broadcast_arrays")
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Any, ...]:
    arrays = tensors(*args)
    try:
        shape = np.broadcast_shapes(*(x.node.shape for x in arrays))
    except ValueError as error:
        raise ShapeError(at_user_line(f"Cannot broadcast these tensors: {error}")) from None
    return tuple(x if x.node.shape == shape else np.broadcast_to(x, shape) for x in arrays)


def _grid(node: Node) -> Node:
    """A copy whose own views need no memory."""
    if not isinstance(node, View) or 0 in node.shape:
        return node
    return moves.moved(
        "meshgrid", node.shape, node.dtype, moves.cell_of(node, indices.axes(node.shape))
    )


@implements("meshgrid")
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise OptionError(at_user_line(f"indexing is {indexing!r}, but must be 'xy' or 'ij'."))
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    grids = [
        x.reshape([-1 if own == axis else 1 for own in range(len(xi))])
        for x, axis in zip(tensors(*xi), axes, strict=True)
    ]
    spread = grids if sparse else broadcast_arrays(*grids)
    return tuple((ordered(tensor(_grid, x), "C") for x in spread) if copy else spread)

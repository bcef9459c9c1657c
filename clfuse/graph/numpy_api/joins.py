"""Functions that make one tensor of several, or several of one."""

import itertools
import operator
from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, OptionError, ShapeError, at_user_line
from clfuse.core.layout import element_type
from clfuse.graph import moves, views
from clfuse.graph.nodes import Node
from clfuse.graph.numpy_api.common import cast, implements, into, tensors
from clfuse.graph.symbolic import SymbolicArray, tensor, view


def _join(
    name: str,
    arrays: list[SymbolicArray],
    axis: Any,
    out: Any = None,
    dtype: Any = None,
    casting: Any = "same_kind",
    is_new: bool = False,
) -> Any:
    shapes = [x.node.shape for x in arrays]
    if not (shapes[0] or is_new):
        raise ShapeError(at_user_line(f"np.{name} cannot join 0-d tensors. Use np.stack."))
    (axis,) = views.axes_of(arrays[0].node, axis, len(shapes[0]) + is_new)
    rest = [s if is_new else (len(s), s[:axis], s[axis + 1 :]) for s in shapes]
    if odd := [shape for shape, own in zip(shapes, rest, strict=True) if own != rest[0]]:
        rule = "they must be the same" if is_new else f"they may differ only on axis {axis}"
        raise ShapeError(at_user_line(f"np.{name} got shapes {shapes[0]} and {odd[0]}: {rule}."))
    if out is not None and dtype is not None:
        raise DTypeError(at_user_line(f"np.{name} takes out or dtype, but not both."))
    dtypes = list(dict.fromkeys(x.dtype for x in arrays))
    wanted = dtype if out is None else out.dtype
    dtype = element_type(np.result_type(*dtypes) if wanted is None else wanted)
    if unfit := [own for own in dtypes if not np.can_cast(own, dtype, casting)]:
        raise DTypeError(at_user_line(f"casting={casting!r} forbids {unfit[0]} to {dtype}."))
    # A load widens as it goes. Any other cast is an operator, with its own rules.
    arrays = [x if np.can_cast(x.dtype, dtype) else cast(x, dtype) for x in arrays]
    result = tensor(lambda *nodes: moves.joined(name, nodes, axis, dtype, is_new), *arrays)
    if out is not None and np.shape(out) != result.shape:
        raise ShapeError(at_user_line(f"out has shape {np.shape(out)}, not {result.shape}."))
    return into(out, result)


@implements("concatenate")
def concatenate(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    parts = tensors(*arrays)
    if axis is None:
        parts, axis = [tensor(lambda node: views.reshape(node, -1), x) for x in parts], 0
    return _join("concatenate", parts, axis, out, dtype, casting)


@implements("stack")
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    return _join("stack", tensors(*arrays), axis, out, dtype, casting, is_new=True)


@implements("append")
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate([arr, values], axis)


def _widened(node: Node, rank: int) -> Node:
    """As `np.atleast_2d` and its kin, of which the last puts a vector in the middle."""
    own = len(node.shape)
    if own >= rank:
        return node
    return views.expand_dims(
        node, (0, 2)[own - 1 :] if rank == 3 and own else tuple(range(rank - own))
    )


def _at_least(rank: int) -> None:
    @implements(f"atleast_{rank}d")
    def function(*arys: Any) -> Any:
        found = [x if x.ndim >= rank else view(_widened, x, rank) for x in tensors(*arys)]
        return found[0] if len(found) == 1 else tuple(found)


def _stacking(name: str, rank: int, axis: int) -> None:
    @implements(name)
    def function(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
        parts = [tensor(lambda node: _widened(node, rank), x) for x in tensors(*tup)]
        return _join(name, parts, min(axis, parts[0].ndim - 1), None, dtype, casting)


for _rank in (1, 2, 3):
    _at_least(_rank)
_stacking("hstack", 1, 1)
_stacking("vstack", 2, 0)
_stacking("dstack", 3, 2)


@implements("column_stack")
def column_stack(tup: Any) -> Any:
    def upright(node: Node) -> Node:
        return node if len(node.shape) > 1 else views.transpose(_widened(node, 2))

    return _join("column_stack", [tensor(upright, x) for x in tensors(*tup)], 1)


@implements("array_split")
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    ary = tensors(ary, indices_or_sections)[0] if not isinstance(ary, SymbolicArray) else ary
    (axis,) = views.axes_of(ary.node, axis)
    if np.ndim(indices_or_sections):
        cuts = list(map(operator.index, indices_or_sections))
    elif (count := int(indices_or_sections)) > 0:
        each, longer = divmod(ary.shape[axis], count)
        cuts = [n * each + min(n, longer) for n in range(1, count)]
    else:
        raise OptionError(at_user_line(f"A tensor cannot be split into {count} parts."))
    ends = itertools.pairwise([None, *cuts, None])
    return [ary[(*[slice(None)] * axis, slice(*pair))] for pair in ends]


@implements("split")
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    parts = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        message = (
            f"An axis of {ary.shape[axis]} cells has no {len(parts)} equal parts. "
            "np.array_split allows unequal ones."
        )
        raise ShapeError(at_user_line(message))
    return parts


def _splitting(name: str, rank: int, axis: int) -> None:
    @implements(name)
    def function(ary: Any, indices_or_sections: Any) -> Any:
        if np.ndim(ary) < rank:
            raise ShapeError(at_user_line(f"np.{name} needs a tensor of {rank} or more axes."))
        return split(ary, indices_or_sections, min(axis, np.ndim(ary) - 1))


_splitting("hsplit", 1, 1)
_splitting("vsplit", 2, 0)
_splitting("dsplit", 3, 2)


@implements("unstack")
def unstack(x: Any, *, axis: Any = 0) -> tuple[Any, ...]:
    return tuple(np.moveaxis(x, axis, 0))

"""Indexing by a mask that depends on values, and what NumPy's functions do with the selection."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, IndexingError, ShapeError, at_user_line
from clfuse.graph import views
from clfuse.graph.assignment import assign_where, holds_a_stand_in, overlap
from clfuse.graph.interval import limits
from clfuse.graph.keys import is_basic, is_int, is_range, parts_of
from clfuse.graph.nodes import Node
from clfuse.graph.numpy_api.common import as_tensor
from clfuse.graph.scalars import weak_kind
from clfuse.graph.selection import Selection, cell_by_cell
from clfuse.graph.stand_in import FUNCTIONS, METHODS, known, unsupported
from clfuse.graph.symbolic import SymbolicArray, copied, view

_CELL_BY_CELL = ("where", "clip", "round", "around", "astype", "copy", "nan_to_num", "isclose")
_REDUCTIONS = (
    "nansum",
    "nanmean",
    "norm",
    "sum",
    "prod",
    "mean",
    "var",
    "std",
    "any",
    "all",
    "max",
    "min",
    "amax",
    "amin",
)


def _is_mask(part: Any) -> bool:
    return isinstance(part, SymbolicArray) and part.dtype == bool and known(part) is None


def has_mask(key: Any) -> bool:
    return any(map(_is_mask, parts_of(key)))


def _selected(a: SymbolicArray, key: Any) -> Selection:
    """Its `full` is a view of `a`."""
    parts = parts_of(key)
    picks = [n for n, part in enumerate(parts) if not is_range(part)]
    place = next(n for n in picks if _is_mask(parts[n]))
    if not all(is_int(parts[n]) for n in picks if n != place):
        raise unsupported(
            "a mask with another mask or an index array, whose shapes depend on the values",
            "Index twice, or join the masks with &",
        )
    mask, before, after = parts[place], parts[:place], parts[place + 1 :]
    full = view(views.index, a, (*before, *[slice(None)] * mask.ndim, *after))
    if any(part is ... for part in before):
        axis = full.ndim - mask.ndim - sum(map(is_range, after))
    else:
        axis = sum(map(is_range, before))
    if (own := full.node.shape[axis : axis + mask.ndim]) != mask.node.shape:
        message = f"A boolean index of shape {mask.shape} does not match the axes of shape {own}."
        raise IndexingError(at_user_line(message))
    if picks[-1] - picks[0] >= len(picks):  # A slice between it and an int puts its axis first.
        full = view(views.moveaxis, full, range(axis, axis + mask.ndim), range(mask.ndim))
        axis = 0
    return Selection(full, mask.node, axis)


def select(a: SymbolicArray, key: Any) -> Selection:
    found = _selected(a, key)
    return found.holding(copied(found.full), found.trailing)


def assign_selected(a: SymbolicArray, key: Any, value: Any) -> None:
    target = _selected(a, key)
    mask, *others = parts_of(key)
    if not others and mask.ndim == a.ndim:
        if (rank := value.ndim if isinstance(value, Selection) else np.ndim(value)) > 1:
            message = f"Assignment by a mask takes a 0 or 1-dimensional value, but got {rank}."
            raise DTypeError(at_user_line(message))
        if overlap(mask, a) and mask.layout != a.layout:
            raise unsupported(
                "assignment by a mask that is other cells of the array itself, which NumPy "
                "changes as it reads them",
                "Use a .copy() of the mask",
            )
    if np.isscalar(value) and not weak_kind(value):  # Here NumPy casts it as it would an array.
        value = np.copy(value)
    elif isinstance(value, list | tuple) and not holds_a_stand_in(value):
        value = np.array(value, a.dtype)
    assign_where(target.full, target.aligned(value), target.where)


def _part(selection: Selection, key: Any) -> Selection:
    """One that keeps the selected axis whole, such as `x[mask][:, 0]` or `x[mask][:, [2, 0]]`."""
    parts = list(parts_of(key))
    picks = [part for part in parts if not is_range(part)]
    is_gather = not is_basic(key)
    if is_gather:  # One vector of indices leaves its axis where it is.
        ids = as_tensor(selection.recording, picks[0])
        if len(picks) > 1 or ids.ndim != 1 or ids.dtype == bool:
            selection.refuse("several index arrays, or a mask, on a selection")
    named = sum(part is not None and part is not ... for part in parts)
    gap = next((n for n, part in enumerate(parts) if part is ...), len(parts))
    parts[gap : gap + 1] = [slice(None)] * (selection.ndim - named)
    place = [n for n, part in enumerate(parts) if part is not None][selection.axis]
    if not isinstance(parts[place], slice) or parts[place] != slice(None):
        selection.refuse("an index into the selected cells")
    parts[place : place + 1] = [slice(None)] * len(selection.mask.shape)
    trailing = sum(not is_int(part) for part in parts[place + len(selection.mask.shape) :])
    full, key = selection.full, tuple(parts)
    return selection.holding(full[key] if is_gather else view(views.index, full, key), trailing)


def _start_of(function: Callable[..., Any], a: Selection) -> Any:
    """The value that a max or min starts from. As in NumPy, that of no cells is an error."""
    is_max = function in (np.max, np.amax)
    message = (
        f"zero-size array to reduction operation {'maximum' if is_max else 'minimum'} which has no "
        "identity: the mask selects nothing."
    )
    a.recording.raise_unless(a.where.any().node, bool, ShapeError, message)
    return limits(a.dtype)[not is_max]


def _reduced(function: Callable[..., Any], a: Selection, axis: Any = None, **options: Any) -> Any:
    if options.get("out") is not None or options.pop("where", True) is not True:
        a.refuse("a reduction of a selection with out= or where=")
    outline = Node("selection", (1,) * a.ndim, a.dtype, ())
    axes = range(a.ndim) if axis is None else views.axes_of(outline, axis)
    rank, keepdims = len(a.mask.shape), options.get("keepdims", False)
    spread = [n if n < a.axis else n + rank - 1 for n in axes if n != a.axis]
    if a.axis not in axes:
        gone = 0 if keepdims else sum(n > a.axis for n in axes)
        return a.holding(function(a.full, axis=tuple(spread), **options), a.trailing - gone)
    spread += range(a.axis, a.axis + rank)
    if function in (np.max, np.amax, np.min, np.amin) and options.get("initial") is None:
        options["initial"] = _start_of(function, a)
    if function is not np.linalg.norm:
        result = function(a.full, axis=tuple(spread), where=a.where, **options)
    elif options.get("ord") is None:
        cells = np.where(a.where, a.full, a.dtype.type(0))
        result = np.linalg.vector_norm(cells, axis=tuple(spread), keepdims=keepdims)
    else:
        a.refuse("a norm of a selection with ord=")
    if not keepdims:
        return result
    shape = result.node.shape
    return copied(result.reshape(*shape[: a.axis], 1, *shape[a.axis + rank :]))


def _apply(first: Selection, function: Callable[..., Any], args: Any, options: Any) -> Any:
    name = function.__name__
    if function in FUNCTIONS and name in _CELL_BY_CELL and (name != "where" or len(args) > 1):
        return cell_by_cell(function, args, options)
    if function is np.ndim:
        return first.ndim
    if function is np.count_nonzero:
        return np.sum(np.astype(args[0], bool), *args[1:], **options)
    if name not in _REDUCTIONS:
        first.refuse(f"np.{name} of a selection")
    given = inspect.signature(function).bind(*args, **options).arguments
    if given.pop("a", given.pop("x", None)) is not first:
        first.refuse(f"np.{name} with a selection as an option")
    return _reduced(function, first, **given)


def apply_ufunc(first: Selection, ufunc: np.ufunc, method: str, inputs: Any, options: Any) -> Any:
    if method == "__call__" and ufunc.signature is None:
        return cell_by_cell(ufunc, inputs, options)
    is_by_rows = ufunc is np.matmul and inputs[0] is first and first.trailing and not options
    if not is_by_rows or isinstance(inputs[1], Selection) or np.ndim(inputs[1]) > 2:
        first.refuse(f"np.{ufunc.__name__}{f'.{method}' * (method != '__call__')} of a selection")
    return first.holding(first.full @ inputs[1], first.trailing - 2 + np.ndim(inputs[1]))


METHODS["part of a selection"] = _part
METHODS["on a selection"] = _apply

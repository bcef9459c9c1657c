"""`x[key]`, `np.take` and `np.take_along_axis`. Index arrays make a move that gathers."""

from __future__ import annotations

from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, IndexingError, OptionError, ShapeError, at_user_line
from clfuse.graph import indices, moves, views
from clfuse.graph.cells import index_at
from clfuse.graph.keys import is_basic, is_range, parts_of
from clfuse.graph.memory import Origin
from clfuse.graph.nodes import Node
from clfuse.graph.numpy_api.common import as_tensor, implements, into, leaves
from clfuse.graph.numpy_api.index_arrays import Picks, picks_of
from clfuse.graph.numpy_api.masks import has_mask, select
from clfuse.graph.stand_in import METHODS, Symbolic, known, recording_of, unsupported
from clfuse.graph.symbolic import SymbolicArray, computed, doubt_sharing, indexed

_NO_VIEW = (
    "With an index that is computed, NumPy gives a view here, but clfuse can only give a copy. "
    "That matters, as the array is changed before this is used. Take the .copy() of this part."
)


def _as_index(a: SymbolicArray, part: Any) -> Any:
    """A tensor or a plain array of integers, or a plain mask."""
    if isinstance(part, Symbolic) or any(isinstance(x, Symbolic) for x in leaves(part)):
        found: Any = as_tensor(recording_of([a, *leaves(part)]), part)
        if found.dtype == bool and (mask := known(found)) is not None:
            found = np.asarray(mask)
    else:
        found = np.asarray(part)
        found = found if found.size or isinstance(part, np.ndarray) else found.astype(np.intp)
    if found.dtype.kind not in "iub":
        raise IndexingError(
            at_user_line(
                "A tensor is indexed by ints, slices, None, ... and arrays of integers or bools, "
                f"but not by {found.dtype if found.ndim else repr(part)}."
            )
        )
    if found.dtype == bool and (isinstance(found, Symbolic) or not found.ndim):
        raise unsupported("this index, whose shape depends on the values of a mask", "Use np.where")
    return found


def _spelt_out(a: SymbolicArray, parts: list[Any]) -> list[tuple[int, Any]]:
    """Each part with its first axis, and each mask as the coordinates of its cells."""
    shape = a.node.shape
    counts = [
        0 if x is None or x is ... else x.ndim if getattr(x, "dtype", None) == np.bool_ else 1
        for x in parts
    ]
    if sum(counts) > len(shape):
        message = f"A tensor of shape {shape} has too few axes for {sum(counts)} indices."
        raise IndexingError(at_user_line(message))
    found, axis = list[tuple[int, Any]](), 0
    for part, count in zip(parts, counts, strict=True):
        if is_range(part) or part.dtype != bool:
            found.append((axis, part))
        elif part.shape == shape[axis : axis + count]:
            found += enumerate(part.nonzero(), axis)
        else:
            message = f"A mask of shape {part.shape} does not fit axis {axis} of shape {shape}."
            raise IndexingError(at_user_line(message))
        axis += len(shape) - sum(counts) if part is ... else count
    return found


def _gathered(source: Node, picks: dict[int, Picks], shape: tuple[int, ...], first: int) -> Node:
    """The `picks`, by axis, broadcast to `shape`, which stands at axis `first` of the result."""
    kept = [size for axis, size in enumerate(source.shape) if axis not in picks]
    whole = (*kept[:first], *shape, *kept[first:])
    if 0 in whole:
        return moves.moved("take", whole, source.dtype, indices.Index())
    # A view takes the offsets, so that the steps of a loop have one formula and share a kernel.
    spans = [slice(None)] * len(source.shape)
    for axis, (_, formula) in picks.items():
        if formula.high - formula.low + 1 < source.shape[axis]:
            spans[axis] = slice(formula.low, formula.high + 1)
    source, own = views.index(source, tuple(spans)), indices.axes(whole)
    among, others = own[first : first + len(shape)], iter(own[:first] + own[first + len(shape) :])
    at = [
        index_at(picks[axis].formula, moves.broadcast_back(among, picks[axis].shape))
        - (spans[axis].start or 0)
        if axis in picks
        else next(others)
        for axis in range(len(source.shape))
    ]
    return moves.moved("take", whole, source.dtype, moves.cell_of(source, at))


def _gather(a: SymbolicArray, key: list[Any], is_checked: bool = True) -> SymbolicArray:
    """As NumPy does: the arrays' axes stay where they are if they are neighbours, else go first."""
    parts = _spelt_out(a, [x if is_range(x) else _as_index(a, x) for x in key])
    places = [place for place, (_, part) in enumerate(parts) if not is_range(part)]
    source = views.index(a.node, tuple(x if is_range(x) else slice(None) for _, x in parts))
    shapes = [parts[place][1].shape for place in places]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        message = f"Index arrays of shapes {' and '.join(map(str, shapes))} do not broadcast."
        raise IndexingError(at_user_line(message)) from None
    picks = {}
    # NumPy looks at single numbers first, and at arrays only if they pick anything.
    for place in sorted(places, key=lambda place: parts[place][1].ndim > 0):
        axis, part = parts[place]
        is_used = is_checked and (not part.ndim or 0 not in shape)
        own = axis + sum(x is None for _, x in parts[:place])
        picks[own] = picks_of(a.recording, part, axis, a.node.shape[axis], is_used)
    first = min(picks) if places[-1] - places[0] < len(places) else 0
    a.recording.count()
    result = computed(a.recording, _gathered(source, picks, shape, first), [a, *key])
    result.is_scalar &= not any(part is ... for part in key)
    if first and result.ndim > 1:  # NumPy lays the arrays' axes outermost.
        result.memory.order = None
    return result


def getitem(a: SymbolicArray, key: Any) -> Any:
    parts = list(parts_of(key))
    if is_basic(key):
        return indexed(a, key)
    if has_mask(key):
        return select(a, key)
    result = _gather(a, parts)
    if not result.is_scalar and all(is_range(x) or np.isscalar(x) for x in parts):
        result.is_shared = a.is_shared = True
        if a.recording.may_mutate:
            doubt_sharing(result, a, _NO_VIEW)
            result.memory.origin, result.is_writeable = Origin(a, key), a.is_writeable
    return result


METHODS["__getitem__"] = getitem


def _flattened(a: SymbolicArray) -> SymbolicArray:
    return SymbolicArray(a.recording, views.reshape(a.node, -1))


@implements("take")
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    recording = recording_of([a, out, *leaves(indices)])
    a = as_tensor(recording, a)
    if axis is None or not a.ndim:
        a, axis = _flattened(a), axis or 0
    (axis,) = views.axes_of(a.node, axis)
    if any(isinstance(x, Symbolic) for x in leaves(indices)):
        indices = as_tensor(recording, indices)
    else:
        indices = np.asarray(indices, None if isinstance(indices, np.ndarray) else np.intp)
    if indices.dtype.kind not in "iub":
        raise DTypeError(at_user_line(f"np.take needs indices of integers, not {indices.dtype}."))
    if mode not in ("raise", "wrap", "clip"):
        raise OptionError(at_user_line(f"mode is {mode!r}, but must be raise, wrap or clip."))
    if indices.dtype == bool or mode != "raise":
        indices = indices.astype(np.intp)
    if mode != "raise" and (size := a.shape[axis]):
        indices = indices % size if mode == "wrap" else np.clip(indices, 0, size - 1)
    result = _gather(a, [*[slice(None)] * axis, indices], 0 not in a.node.shape[:axis])
    result.memory.order = "C"
    if out is not None and np.shape(out) != result.shape:
        raise ShapeError(at_user_line(f"out has shape {np.shape(out)}, not {result.shape}."))
    return into(out, result)


@implements("take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> SymbolicArray:
    arr = as_tensor(recording_of([arr, indices]), arr)
    if axis is None:
        arr, axis = _flattened(arr), 0
    (axis,) = views.axes_of(arr.node, axis)
    if indices.dtype.kind not in "iu":
        raise IndexingError(at_user_line(f"The indices are {indices.dtype}, not integers."))
    if indices.ndim != arr.ndim:
        message = f"Indices of shape {indices.shape} need as many axes as shape {arr.shape}."
        raise ShapeError(at_user_line(message))
    own = np.indices(arr.node.shape, sparse=True)
    return _gather(arr, [*own[:axis], indices, *own[axis + 1 :]])


@implements("ix_")
def ix_(*args: Any) -> tuple[Any, ...]:
    recording, found = recording_of(list(leaves(args))), []
    for axis, given in enumerate(args):
        shape = [-1 if own == axis else 1 for own in range(len(args))]
        if not any(isinstance(x, Symbolic) for x in leaves(given)):
            found.append(np.ix_(given)[0].reshape(shape))
            continue
        vector = as_tensor(recording, given)
        if vector.ndim != 1:
            raise ShapeError(at_user_line(f"np.ix_ takes vectors, not shape {vector.shape}."))
        if vector.dtype == bool:
            raise unsupported("np.ix_ of a mask, whose shape depends on its values", "Use np.where")
        found.append(vector.reshape(shape))
    return tuple(found)

"""Assignment through index arrays, in which each cell finds the value that it gets."""

import math
from typing import Any

import numpy as np

from clfuse.core.layout import Array, Layout
from clfuse.graph import moves
from clfuse.graph.assignment import assign_where, converted, holds_a_stand_in
from clfuse.graph.keys import is_basic
from clfuse.graph.nodes import Node, Shape
from clfuse.graph.numpy_api.common import as_tensor
from clfuse.graph.stand_in import Symbolic, unsupported
from clfuse.graph.symbolic import SymbolicArray

_MAX_COMPARISONS = 2**28  # which take a CPU about a tenth of a second
_REMEDY = "Assign through a mask alone, or do that step in NumPy, before or after the call"


def _positions(a: SymbolicArray, key: Any) -> Array:
    """Where the cells at `key` are in the array's memory, at the cost of those alone."""
    index = [np.broadcast_to(own, a.shape)[key] for own in np.indices(a.shape, sparse=True)]
    positions = a.layout.offsets(index)
    return np.broadcast_to(positions, np.shape(np.empty(a.shape, [])[key]))


def _as_layout(positions: Array) -> Layout | None:
    """If they are evenly spaced, as a diagonal's are, or any two rows'."""
    first = int(positions.flat[0])
    steps = [
        int(positions.take(1, axis).flat[0]) - first if size > 1 else 0
        for axis, size in enumerate(positions.shape)
    ]
    layout = Layout.strided(positions.shape, steps, first)
    is_same = (layout.offsets(np.indices(positions.shape, sparse=True)) == positions).all()
    return layout if is_same and np.unique(positions).size == positions.size else None


def _spread(a: SymbolicArray, value: Node, shape: Shape, sources: Array) -> Any:
    """For each cell, the value at its source, which counts along `value` broadcast to `shape`."""
    own = SymbolicArray(a.recording, value, False)
    if set(value.shape) <= {1}:
        return own.reshape(())
    counted = np.broadcast_to(np.arange(own.size).reshape(value.shape), shape)
    return own.reshape(-1)[counted.reshape(-1)[sources]]


def _mask(a: SymbolicArray, cells: Array) -> SymbolicArray:
    return SymbolicArray(a.recording, a.recording.capture(cells))


def _by_constants(a: SymbolicArray, key: Any, value: Any) -> None:
    positions = _positions(a, key)
    node = converted(a.recording, value, positions.shape, a.dtype)
    if not positions.size:
        return
    if layout := _as_layout(positions):
        a.memory.write(layout, node)
        return
    sources = np.full(a.shape, -1)
    sources[key] = np.arange(positions.size).reshape(positions.shape)  # The last one wins.
    assign_where(a, _spread(a, node, positions.shape, sources), _mask(a, sources >= 0))


def _by_one_tensor(a: SymbolicArray, parts: tuple[Any, ...], place: int, value: Any) -> None:
    """As in `a[np.arange(n), labels] = 1`, in which each row looks for its own label."""
    shape = a[parts].shape  # That read checks the range of the indices.
    ids = as_tensor(a.recording, parts[place])
    node = converted(a.recording, value, shape, a.dtype)
    before, after = parts[:place], parts[place + 1 :]

    def axes_taken(others: tuple[Any, ...]) -> int:
        own = (x for x in others if x is not None and x is not ...)
        return sum(np.ndim(x) if np.asarray(x).dtype == bool else 1 for x in own)

    has_gap = any(x is ... for x in before)
    axis = a.ndim - 1 - axes_taken(after) if has_gap else axes_taken(before)
    lines = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
    key = (*before, np.zeros(ids.shape, int), *after)
    sources, own_ids = np.full(lines, -1), np.zeros(lines, int)
    sources[key] = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    if np.count_nonzero(sources >= 0) < np.prod(shape):
        _by_search(a, parts, value)
        return
    if 0 in shape:
        return
    counted = np.arange(ids.size).reshape(-1, *[1] * (a.ndim - 1 - axis))
    counted = np.broadcast_to(counted, (*lines[:axis], ids.size, *lines[axis + 1 :]))
    own_ids[key] = counted[(*before, np.arange(ids.size).reshape(ids.shape), *after)]
    wanted = ids.reshape(-1)[own_ids].astype(np.intp) % a.shape[axis]
    along = moves.coordinate((a.shape[axis], *[1] * (a.ndim - 1 - axis)), 0)
    is_hit = SymbolicArray(a.recording, along) == wanted
    is_hit = is_hit if (sources >= 0).all() else is_hit & (sources >= 0)
    assign_where(a, _spread(a, node, shape, sources), is_hit)


def _by_search(a: SymbolicArray, parts: tuple[Any, ...], value: Any) -> None:
    """As in `a[rows, columns] = v`. Each place looks through the indices for its last mention."""
    shape = a[parts].shape  # That read checks the range of the indices.
    value = SymbolicArray(a.recording, converted(a.recording, value, shape, a.dtype), False)
    arrays = {
        n: as_tensor(a.recording, part)
        for n, part in enumerate(parts)
        if isinstance(part, Symbolic) or not is_basic(part)
    }
    if any(x.dtype == bool for x in arrays.values()):
        raise unsupported("assignment through a mask and computed indices at once", _REMEDY)
    if 0 in shape:
        return

    def empty_axis(replaced: dict[int, Any]) -> int:
        key = tuple(replaced.get(n, part) for n, part in enumerate(parts))
        return int(np.empty(a.shape, [])[key].shape.index(0))

    whole = dict.fromkeys(arrays, slice(None))
    axes = [empty_axis(whole | {n: slice(0)}) for n in arrays]
    cells = a[tuple(whole.get(n, part) for n, part in enumerate(parts))]
    cells = np.moveaxis(cells, axes, range(len(axes)))
    sizes, rest = cells.shape[: len(axes)], cells.shape[len(axes) :]
    flat: Any = 0
    for ids, size in zip(arrays.values(), sizes, strict=True):
        flat = flat * size + ids.astype(np.intp) % size
    if (places := math.prod(sizes)) * flat.size > _MAX_COMPARISONS:
        what = (
            f"assignment through {flat.size:,} computed indices among {places:,} places, which "
            f"takes over {_MAX_COMPARISONS:,} comparisons"
        )
        raise unsupported(what, _REMEDY)
    place, mention = (
        SymbolicArray(a.recording, moves.coordinate(own, 0)) for own in ((places, 1), (flat.size,))
    )
    last: Any = np.where(place == flat.reshape(-1), mention, -1).max(1).reshape(sizes)
    if value.size > 1:
        first = empty_axis(dict.fromkeys(arrays, np.arange(0)))  # of the indices' axes in the value
        value = np.broadcast_to(value, shape)
        value = np.moveaxis(
            value.reshape(*shape[:first], -1, *shape[first + flat.ndim :]), first, 0
        )
        value = np.take(value, last, 0, mode="clip")
    else:
        value = value.reshape(())
    assign_where(cells, value, (last >= 0)[(..., *[None] * len(rest))])


def scatter(a: SymbolicArray, parts: tuple[Any, ...], value: Any) -> None:
    """`a[parts] = value`. A part that is a stand-in depends on the arguments."""
    varying = [n for n, part in enumerate(parts) if holds_a_stand_in(part)]
    if len(varying) > 1:
        _by_search(a, parts, value)
    elif varying:
        _by_one_tensor(a, parts, varying[0], value)
    else:
        _by_constants(a, parts, value)

"""One index array, as part of a formula: arithmetic if it is regular, and else a checked lookup."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clfuse.core.errors import IndexingError, at_user_line
from clfuse.core.layout import Array
from clfuse.graph import indices, moves, views
from clfuse.graph.index_checks import ends_of, judge
from clfuse.graph.indices import Index, Lookup
from clfuse.graph.nodes import HostValue, Input, Node, Shape, base_of
from clfuse.graph.numpy_api.common import cast
from clfuse.graph.numpy_api.moves import coordinate
from clfuse.graph.recording import Recording
from clfuse.graph.symbolic import SymbolicArray

# The host is given this many computed indices. Of more, kernels pick out the first wrong one.
_MAX_HANDED = 2**16


class Picks(NamedTuple):
    shape: Shape
    formula: Index  # in terms of the axes of that shape


def _regular(values: Array, size: int) -> Index | None:
    """A formula for indices that step evenly along each axis, and perhaps wrap round."""
    values = np.asarray(values.astype(np.intp) % size)
    first, axes = int(values.flat[0]), indices.axes(values.shape)
    lines = (np.moveaxis(values, axis, -1).flat for axis in range(values.ndim))
    steps = [
        int(line[1]) - first if n > 1 else 0 for line, n in zip(lines, values.shape, strict=True)
    ]
    if values.size == 2 and abs(sum(steps)) > 1:  # Any two are even, as [i, j] is in a loop.
        return None
    even = np.asarray(first)
    for own, step in zip(np.ix_(*map(range, values.shape)), steps, strict=True):
        even = even + own * step
    if not np.array_equal(even % size, values):
        return None
    plain = sum((axis * step for axis, step in zip(axes, steps, strict=True)), Index(first))
    if plain.low >= 0 and plain.high < size:
        return plain
    shortest = ((step + size // 2) % size - size // 2 for step in steps)
    wrapped = sum((axis * step for axis, step in zip(axes, shortest, strict=True)), Index(first))
    return wrapped % size if wrapped.high - wrapped.low < 2**30 else None


def _first_wrong(recording: Recording, node: Node, size: int) -> Node:
    """The first index that is out of range, or else any."""
    count, flat = math.prod(node.shape), views.reshape(node, -1)
    given = cast(SymbolicArray(recording, node), np.intp)
    places = coordinate(recording, (count,), 0, np.int32).reshape(node.shape)
    place = np.where((given < -size) | (given >= size), places, count - 1).min().node
    at = Index.of(Lookup(moves.cell_of(place, []), count))
    return moves.moved("take", (), node.dtype, moves.cell_of(flat, [at]))


def _check_at_run_time(recording: Recording, node: Node, axis: int, size: int) -> None:
    if isinstance(base_of(original := moves.original_of(node)), Input | HostValue):
        node = original
    low, high = ends_of(node)
    if (-size <= low and high < size) or (node, size) in recording.indices_checked:
        return
    recording.indices_checked.add((node, size))
    if math.prod(node.shape) > _MAX_HANDED and not isinstance(base_of(node), Input):
        node = _first_wrong(recording, node, size)
    recording.require(node, partial(judge, axis=axis, size=size, where=at_user_line("")), size)


def picks_of(recording: Recording, given: Any, axis: int, size: int, is_used: bool) -> Picks:
    """`given` is a plain array or a tensor, of integers."""
    node = given.node if isinstance(given, SymbolicArray) else None
    values, shape = recording.constants.value(node) if node else given, (node or given).shape
    if not is_used:
        return Picks(shape, Index())
    if values is not None:
        judge(np.asarray(values, values.dtype.newbyteorder("=")), axis, size, at_user_line(""))
        if regular := _regular(values, size):
            return Picks(shape, regular)
        node = node or recording.capture(given)
    elif not size:
        message = f"Every index is out of bounds for axis {axis} with size 0."
        raise IndexingError(at_user_line(message))
    assert node
    if values is None or node.shape != shape:  # A sweep has constants of other sizes.
        _check_at_run_time(recording, node, axis, size)
    # Only a dtype can vouch for an index: after a kernel that is wrong, it may have any bits.
    is_inside = node.dtype.kind == "u" and np.iinfo(node.dtype).max < size
    cells = moves.cell_of(node, indices.axes(node.shape))
    return Picks(node.shape, Index.of(Lookup(cells, size, is_inside)))

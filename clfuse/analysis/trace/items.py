"""Where a work-item lies in its launch. Sizes are in OpenCL's order, and numbers are row-major."""

import math
from collections.abc import Sequence

import numpy as np

from clfuse.core.layout import Array


def extents(size: Sequence[int]) -> tuple[int, int, int]:
    """(batches, rows, columns)"""
    columns, rows, batches = (*size, 1, 1)[:3]
    return batches, rows, columns


def places_of(items: Array, global_size: Sequence[int]) -> Array:
    """A row of (batch, row, column) for each of these numbers."""
    _, rows, columns = extents(global_size)
    rest, column = np.divmod(items, columns)
    return np.stack([*np.divmod(rest, rows), column], axis=-1)


def number_of(place: Sequence[int], size: Sequence[int]) -> int:
    return int(np.ravel_multi_index(tuple(place), extents(size)))


def group_counts(global_size: Sequence[int], local_size: Sequence[int]) -> tuple[int, ...]:
    return tuple(n // size for n, size in zip(global_size, local_size, strict=True))


def groups_of(items: Array, global_size: Sequence[int], local_size: Sequence[int]) -> Array:
    """The number of each item's work-group."""
    if len(items) > (count := math.prod(global_size)):  # Looking up is quicker than dividing.
        return np.asarray(groups_of(np.arange(count), global_size, local_size)[items])
    _, rows, columns = extents(group_counts(global_size, local_size))
    places = places_of(items, global_size) // extents(local_size)
    return np.asarray(places @ (rows * columns, columns, 1), np.int32)

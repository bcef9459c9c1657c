"""Name the part of a grid of work-items in which a fault lies."""

from collections.abc import Iterable, Iterator

import numpy as np

from clfuse.core.layout import Array
from clfuse.core.tiling import Axis, Tiling

_SIDES = (("top", "bottom"), ("left-hand", "right-hand"))


def _ends(axis: Axis, number: int) -> Iterator[tuple[str, int, bool]]:
    """Each end of an axis of several items: its side, its item, and whether that is partial."""
    if axis.items > 1:
        ends = zip(_SIDES[number], (0, axis.items - 1), strict=True)
        for side, item in sorted(ends, key=lambda end: not axis.is_partial(end[1])):
            yield side, item, axis.is_partial(item)


def _tiles(side: str, is_partial: bool) -> str:
    return f"the {side} {'partial' if is_partial else 'whole'} tiles"


def region_of(tiling: Tiling, rows: Array, columns: Array) -> str | None:
    """The smallest named region that holds the work-items at these rows and columns."""
    if tiling.grid == (1, 1):
        return "the only tile"
    bands = [
        [(side, is_partial, items == item) for side, item, is_partial in _ends(axis, number)]
        for number, (axis, items) in enumerate([(tiling.rows, rows), (tiling.columns, columns)])
    ]
    pairs = [(row, column) for row in bands[0] for column in bands[1]]
    for (top, _, across), (left, _, down) in pairs:
        if np.all(across & down):
            return f"the {top} {left.removesuffix('-hand')} corner tile"
    for side, is_partial, inside in (*bands[0], *bands[1]):
        if np.all(inside):
            return _tiles(side, is_partial)
    for row, column in pairs:
        if np.all(row[2] | column[2]):
            if row[1] == column[1]:
                return _tiles(f"{row[0]} and {column[0]}", row[1])
            return f"{_tiles(*row[:2])} and {_tiles(*column[:2])}"
    return None


def items_of_cells(tiling: Tiling, flat: Array) -> tuple[Array, Array, Array]:
    """The (batch, row, column) of the work-item that should store each of these cells."""
    batch, row, column = np.unravel_index(
        flat, (tiling.batches, tiling.rows.length, tiling.columns.length)
    )
    return batch, tiling.rows.owners(np.asarray(row)), tiling.columns.owners(np.asarray(column))


def region_of_cells(tiling: Tiling, blocks: Iterable[Array]) -> str | None:
    """The smallest named region that holds these cells, which come as blocks of flat indices."""
    # On each axis, a region tells only the first item and the last from those between.
    seen = np.zeros((3, 3), bool)
    for flat in blocks:
        _, rows, columns = items_of_cells(tiling, flat)
        seen[_band(tiling.rows, rows), _band(tiling.columns, columns)] = True
    rows, columns = (
        np.array([0, 1, axis.items - 1])[bands]
        for axis, bands in zip((tiling.rows, tiling.columns), seen.nonzero(), strict=True)
    )
    return region_of(tiling, rows, columns)


def _band(axis: Axis, items: Array) -> Array:
    return np.where(items == axis.items - 1, 2, np.minimum(items, 1))

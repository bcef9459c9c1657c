"""The geometry of tiles and edges: what each work-item should compute and store."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clfuse.core.deferred import plots
from clfuse.core.errors import OptionError, ShapeError, one_of, whole_number, whole_pair

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

STRATEGIES = ("partial_last", "partial_first", "overlap", "guard", "pad")
MAX_TILE = (16, 64)
# Indexed by 1 for partial rows plus 2 for partial columns.
REGIONS = ("whole tile", "partial rows", "partial columns", "corner")

Counts = NDArray[np.int64]


def strategy_pair(boundary: Any) -> tuple[str, str]:
    """Return the (rows, columns) strategies that `boundary` names."""
    is_pair = isinstance(boundary, tuple | list) and len(boundary) == 2
    rows, columns = boundary if is_pair else (boundary, boundary)
    return one_of("boundary", rows, STRATEGIES), one_of("boundary", columns, STRATEGIES)


def whole_shape(shape: Any) -> tuple[int, ...]:
    """Return `shape` as a tuple of ints, taking what `np.empty` takes."""
    try:
        return tuple(whole_number("", n, 0) for n in (shape if np.iterable(shape) else [shape]))
    except OptionError:
        raise ShapeError(
            f"shape is {shape!r}, but must be whole numbers of at least 0, such as (37, 53)."
        ) from None


@dataclass(frozen=True)
class Axis:
    """One axis of `length` cells, cut into tiles."""

    length: int
    tile: int
    strategy: str

    @property
    def items(self) -> int:
        return -(-self.length // self.tile)

    @property
    def leftover(self) -> int:
        return self.length % self.tile

    @property
    def shift(self) -> int:
        return -self.length % self.tile

    def computed(self, item: int) -> range:
        """The item's whole tile, overhang included."""
        start = item * self.tile
        if self.strategy == "partial_first":
            start = max(start - self.shift, 0)
        elif self.strategy == "overlap":
            start = max(min(start, self.length - self.tile), 0)
        return range(start, start + self.tile)

    def stored(self, item: int) -> range:
        """The cells inside the tensor that the item writes."""
        if self.strategy == "partial_first" and item == 0 and self.leftover:
            return range(self.leftover)
        tile = self.computed(item)
        return range(tile.start, min(tile.stop, self.length))

    def is_partial(self, item: int) -> bool:
        return len(self.stored(item)) < self.tile

    def owners(self, cells: Counts) -> Counts:
        """The first item that stores each of `cells`."""
        return (cells + (self.shift if self.strategy == "partial_first" else 0)) // self.tile

    def compute_counts(self, cells: Counts) -> Counts:
        """How many items compute each of `cells`."""
        counts = np.ones_like(cells)
        if self.items > 1:
            # Only the two items at the ragged end can overlap.
            first = 0 if self.strategy == "partial_first" else self.items - 2
            counts += (cells >= self.computed(first + 1).start) & (
                cells < self.computed(first).stop
            )
        return counts

    def store_counts(self, cells: Counts) -> Counts:
        """How many items store each of `cells`."""
        return self.compute_counts(cells) if self.strategy == "overlap" else np.ones_like(cells)


@dataclass(frozen=True)
class WorkItem:
    """The (rows, columns) that one work-item computes and stores."""

    computed: tuple[range, range]
    stored: tuple[range, range]

    @property
    def region(self) -> str:
        """Which branch of the store the item takes: one of `REGIONS`."""
        rows, columns = (len(s) < len(c) for s, c in zip(self.stored, self.computed, strict=True))
        return REGIONS[rows + 2 * columns]


@dataclass(frozen=True, init=False)
class Tiling:
    """The predicted division of a tensor among work-items. It needs no device.

    The last `column_axes` axes are the columns, the `collapse` axes before them are the rows,
    and the rest are the batch.
    """

    shape: tuple[int, ...]
    tile: tuple[int, int]
    boundary: tuple[str, str]
    collapse: int
    column_axes: int

    def __init__(
        self,
        shape: Sequence[int],
        tile: Sequence[int],
        boundary: str | Sequence[str] = "partial_first",
        *,
        collapse: int = 1,
        column_axes: int = 1,
    ) -> None:
        vars(self).update(
            shape=whole_shape(shape),
            tile=whole_pair("tile", tile, 1, MAX_TILE),
            boundary=strategy_pair(boundary),
            collapse=whole_number("collapse", collapse, 0),
            column_axes=whole_number("column_axes", column_axes, 0),
        )

    def _length(self, part: int) -> int:
        return math.prod(self.shape[axis] for axis in axis_groups(self)[part])

    @property
    def batches(self) -> int:
        return self._length(0)

    @property
    def rows(self) -> Axis:
        return Axis(self._length(1), self.tile[0], self.boundary[0])

    @property
    def columns(self) -> Axis:
        return Axis(self._length(2), self.tile[1], self.boundary[1])

    @property
    def grid(self) -> tuple[int, int]:
        """The (rows, columns) of work-items in one batch."""
        return self.rows.items, self.columns.items

    def work_item(self, row: int, col: int) -> WorkItem:
        """The work-item at this place in the grid."""
        row = whole_number("The work-item's row", row, 0, self.rows.items - 1)
        col = whole_number("The work-item's column", col, 0, self.columns.items - 1)
        return WorkItem(
            (self.rows.computed(row), self.columns.computed(col)),
            (self.rows.stored(row), self.columns.stored(col)),
        )

    @property
    def compute_counts(self) -> Counts:
        """How many work-items compute each cell."""
        rows, columns = self._cells()
        return self._spread(self.rows.compute_counts(rows) * self.columns.compute_counts(columns))

    @property
    def store_counts(self) -> Counts:
        """How many work-items store each cell."""
        rows, columns = self._cells()
        return self._spread(self.rows.store_counts(rows) * self.columns.store_counts(columns))

    @property
    def owner(self) -> Counts:
        """The lowest row-major index of a work-item that stores each cell."""
        rows, columns = self._cells()
        batch = np.arange(self.batches)[:, None, None]
        item_row = batch * self.rows.items + self.rows.owners(rows)
        return self._spread(item_row * self.columns.items + self.columns.owners(columns))

    def _cells(self) -> tuple[Counts, Counts]:
        return np.arange(self.rows.length)[:, None], np.arange(self.columns.length)

    def _spread(self, values: Counts) -> Counts:
        planes = (self.batches, self.rows.length, self.columns.length)
        return np.broadcast_to(values, planes).reshape(self.shape).copy()

    def plot(
        self,
        kind: str = "work_items",
        *,
        ax: Axes | None = None,
        work_group: Sequence[int] | None = None,
    ) -> Figure:
        """Draw one batch: "work_items", "regions", "compute_counts" or "store_counts"."""
        return plots.tiling_map(self, kind, ax=ax, work_group=work_group)


def axis_groups(tiling: Tiling) -> tuple[range, range, range]:
    """The axes that make up the batch, the rows and the columns."""
    columns = max(len(tiling.shape) - tiling.column_axes, 0)
    rows = max(columns - tiling.collapse, 0)
    return range(rows), range(rows, columns), range(columns, len(tiling.shape))

"""Which rows and columns of a plane a map shows, and where."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from clfuse.core.errors import OptionError

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

WHOLE = 64  # The longest axis that is shown without a break.
EDGE = 16  # The cells shown at each end of a longer one.
_AROUND = 5


@dataclass(frozen=True)
class Band:
    """The shown spans of one axis. A cell is one unit wide, and a break lies between spans."""

    spans: tuple[range, ...]
    # Whether cells go on unseen before the spans, and after them. No border is drawn there.
    is_cut: tuple[bool, bool] = (False, False)

    @classmethod
    def of(cls, *spans: range) -> Band:
        """Join the spans that overlap, or lie so close that a break would save nothing."""
        joined: list[range] = []
        for span in sorted(filter(None, spans), key=lambda span: span.start):
            if joined and span.start <= joined[-1].stop + 3:
                joined[-1] = range(joined[-1].start, max(joined[-1].stop, span.stop))
            else:
                joined.append(span)
        return cls(tuple(joined))

    @classmethod
    def ends(cls, length: int, edge: int = EDGE, whole: int = WHOLE) -> Band:
        """All of a short axis, or both ends of a long one."""
        if length <= max(whole, 2 * edge):
            return cls.of(range(length))
        return cls.of(range(edge), range(length - edge, length))

    def including(self, cell: int) -> Band:
        """The band with the neighbours of a cell between its ends. A cut one stays as it is."""
        if cell in self.cells or any(self.is_cut):
            return self
        low, high = self.spans[0].start, self.spans[-1].stop
        return Band.of(*self.spans, range(max(cell - _AROUND, low), min(cell + _AROUND + 1, high)))

    @cached_property
    def cells(self) -> Indices:
        """The true index of each shown cell."""
        return np.array([cell for span in self.spans for cell in span], dtype=np.int64)

    @property
    def gap(self) -> int:
        """The width of a break."""
        return 1 + (len(self.cells) > 24) + len(self.cells) // 80

    @cached_property
    def positions(self) -> Indices:
        """The coordinate at which each shown cell starts."""
        breaks = np.repeat(np.arange(len(self.spans)), [len(span) for span in self.spans] or 0)
        return np.arange(len(self.cells)) + self.gap * breaks

    @cached_property
    def size(self) -> int:
        """The length of the band in coordinates."""
        return int(self.positions[-1]) + 1 if self.spans else 0

    def places(self, cells: Indices) -> Indices:
        """Where each of `cells` comes among the shown ones, or -1."""
        places = np.searchsorted(self.cells[:-1], cells)
        return np.where(self.cells[places] == cells, places, -1)

    def extents(self, cells: range) -> list[tuple[int, int]]:
        """The (coordinate, length) of each shown piece of `cells`."""
        pieces = [range(max(s.start, cells.start), min(s.stop, cells.stop)) for s in self.spans]
        return [
            (int(self.positions[np.searchsorted(self.cells, piece.start)]), len(piece))
            for piece in pieces
            if piece
        ]


@dataclass(frozen=True)
class Viewport:
    """The cells that a map shows. In its axes x runs along columns, and y down the rows.

    Indices are true ones, so they can lie outside the tensor, where a map shows overhang.
    """

    rows: Band
    columns: Band

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows.cells), len(self.columns.cells)

    def boxes(self, rows: range, columns: range) -> list[tuple[int, int, int, int]]:
        """The (x, y, width, height) of each shown piece of a region."""
        return [
            (x, y, width, height)
            for y, height in self.rows.extents(rows)
            for x, width in self.columns.extents(columns)
        ]

    def inside(self, shape: tuple[int, ...]) -> Mask:
        """Which shown cells belong to a plane of this shape."""
        rows, columns = self.rows.cells[:, None], self.columns.cells
        return (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])

    def take(self, plane: NDArray[Any], outside: float) -> NDArray[Any]:
        """The plane's values at the shown cells."""
        values = np.full(self.shape, outside, dtype=plane.dtype)
        inside = self.inside(plane.shape)
        rows, columns = np.nonzero(inside)
        values[inside] = plane[self.rows.cells[rows], self.columns.cells[columns]]
        return values

    def mask(self, cells: Indices) -> Mask:
        """Which shown cells are among the (n, 2) `cells`."""
        mask = np.zeros(self.shape, dtype=bool)
        if mask.size and len(cells):
            rows, columns = self.rows.places(cells[:, 0]), self.columns.places(cells[:, 1])
            shown = (rows >= 0) & (columns >= 0)
            mask[rows[shown], columns[shown]] = True
        return mask

    def including(self, row: int, column: int) -> Viewport:
        return Viewport(self.rows.including(int(row)), self.columns.including(int(column)))

    def revealing(self, masks: Iterable[Mask]) -> Viewport:
        """The window with at least one cell of each plane-sized mask that has any."""
        window = self
        for mask in masks:
            if mask.any() and not window.take(mask, False).any():
                window = window.including(*divmod(int(mask.argmax()), mask.shape[1]))
        return window


def corners(shape: tuple[int, ...]) -> Viewport:
    """All of a small plane, or the corners of a large one."""
    return Viewport(Band.ends(shape[0]), Band.ends(shape[1]))


def attach(ax: Axes, window: Viewport) -> None:
    vars(ax)["_clfuse_window"] = window


def viewport_of(ax: Axes) -> Viewport:
    """The window of the map drawn in `ax`, such as `figure.axes[0]`."""
    window = vars(ax).get("_clfuse_window")
    if not isinstance(window, Viewport):
        raise OptionError(f"ax is {ax!r}, but must be axes that hold a map of cells.")
    return window

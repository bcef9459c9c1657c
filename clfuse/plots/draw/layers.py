"""The layers that predicted and measured maps share, so that the two look alike."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from numpy.typing import NDArray

from clfuse.core.errors import ShapeError
from clfuse.core.formatting import counted
from clfuse.core.tiling import MAX_TILE
from clfuse.plots.draw import style
from clfuse.plots.draw.cells import CellMap
from clfuse.plots.draw.style import Fill, Stroke, Swatches
from clfuse.plots.draw.viewport import Band, Indices, Viewport

Cells = Sequence[tuple[int, int]] | NDArray[Any]
Scale = list[tuple[int, int, Fill]]

_WARM = ("#FEE391", "#FEB24C", "#EC7014", "#B23C03", "#662506")
_WARM_ORDER = (1, 3, 0, 2, 4)  # With few levels, take those that differ most.
_REACH = max(MAX_TILE)  # An overhanging tile ends within this distance.
_FAR = Fill("far outside the tensor, drawn at the rim", "#882255", "++", style.WHITE)


def paint_owners(
    cells: CellMap, owner: Indices, grid: tuple[int, ...], verb: str = "stored"
) -> None:
    """Colour, border and name the cells of each work-item. `grid` has one axis or two.

    Owners count on through the batches, and are named with theirs if several are shown.
    """
    owned = cells.inside & (owner >= 0)
    if owned.any():
        grid = tuple(max(size, 1) for size in grid)
        row, column = np.divmod(owner[owned] % np.prod(grid), grid[-1])
        row = row if len(grid) > 1 else column // 2
        cells.colours[owned] = to_rgba_array(style.ITEM_COLOURS)[row % 2 * 2 + column % 2]
        batches = owner[owned] // np.prod(grid)
        if len(grid) > 1 and batches.min() < batches.max():
            grid = (int(batches.max()) + 1, *grid)
        names = ("", " row,col", " batch,row,col")[len(grid) - 1]
        cells.keys.append(Swatches(f"{verb} by work-item{names}", style.ITEM_COLOURS))
        cells.outline(np.where(owned, owner + 1, 0), replace(style.TILE_BORDER, label=""))
        cells.name_regions(np.where(owned, owner, -1), grid)
    cells.fill(cells.inside & ~owned, Fill(f"{verb} by nobody", style.WHITE, "////", style.GREY))


def count_scale(planes: Iterable[NDArray[Any]], verb: str = "") -> Scale:
    """The (low, high, fill) levels for these counts. 0 and 1 look the same in every map."""
    values = np.unique(np.concatenate([np.zeros(1, np.int64), *map(np.unique, planes)]))
    many = values[values > 1]
    groups = np.array_split(many, min(len(many), len(_WARM))) if len(many) else []
    scale = [
        (0, 0, Fill(f"never {verb}".strip(), style.WHITE, "////", style.GREY)),
        (1, 1, Fill(f"{verb} once".strip(), style.SKY)),
    ]
    for group, shade in zip(groups, sorted(_WARM_ORDER[: len(groups)]), strict=True):
        low, high = int(group[0]), int(group[-1])
        times = f"{low}–{high} times" if low < high else "twice" if low == 2 else f"{low} times"
        scale.append((low, high, Fill(f"{verb} {times}".strip(), _WARM[shade])))
    return scale


def paint_counts(cells: CellMap, counts: NDArray[Any], scale: Scale) -> None:
    """Colour cells by their counts, and leave those with a negative count alone."""
    for low, high, fill in scale:
        mask = cells.inside & (counts >= low) & (counts <= high)
        cells.fill(mask, fill)
        if low:
            cells.number(mask, counts, style.WHITE if fill.colour in _WARM[3:] else style.INK)


def as_cells(cells: Cells) -> Indices:
    """Return (row, column) pairs as an (n, 2) array."""
    # By way of floats, since a wrapped unsigned index may not fit in an int64.
    pairs = np.asarray(cells, dtype=np.float64)
    if pairs.size and pairs.shape[1:] != (2,):
        raise ShapeError(f"The cells have the shape {pairs.shape}, but must be (row, col) pairs.")
    return pairs.reshape(-1, 2).clip(-(2**62), 2**62).astype(np.int64)


class Strays:
    """Accesses outside a plane. Those too far away to show are moved to the rim of the map."""

    def __init__(self, shape: tuple[int, ...], violations: Cells, padding: Cells = ()) -> None:
        self.shape = np.array(shape)
        cells = as_cells(violations)
        is_far = ((cells < -_REACH) | (cells >= self.shape + _REACH)).any(axis=1)
        near, padded = cells[~is_far], as_cells(padding).clip(-_REACH, self.shape + _REACH)
        shown = np.concatenate([near, padded, [(0, 0), self.shape - 1]])
        far = cells[is_far].clip(shown.min(axis=0) - 2, shown.max(axis=0) + 2)
        self.layers = [(padded, style.PADDING), (near, style.VIOLATION), (far, _FAR)]
        self.note = f"\n{counted(len(cells), 'cell')} outside" if len(cells) else ""
        if len(far):
            row, column = violations[int(is_far.argmax())]
            self.note += f", {len(far):,} far away, such as ({row}, {column})"

    def widen(self, window: Viewport) -> Viewport:
        """The window with room around the plane, and with a cell of each kind in view."""
        cells = np.concatenate([layer for layer, _ in self.layers])
        bands = [
            Band.of(*band.spans, range(at.min(initial=0), 0), range(n, at.max(initial=-1) + 1))
            for band, at, n in zip((window.rows, window.columns), cells.T, self.shape, strict=True)
        ]
        window = Viewport(*bands)
        for layer, _ in self.layers:
            if len(layer) and not window.mask(layer).any():
                window = window.including(*layer[0])
        return window

    def paint(self, cells: CellMap) -> None:
        for layer, fill in self.layers:
            mask = cells.window.mask(layer)
            cells.fill(mask, fill)
            if fill is not style.PADDING:
                # Or one stray beside a large plane would vanish under the plane's border.
                cells.outline(mask, Stroke("", fill.colour, 2.0))

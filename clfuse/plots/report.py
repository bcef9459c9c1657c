"""The error map: how each cell of a result stands against its bound."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from clfuse.analysis.check.cells import STATUSES, Cells, worst_cell
from clfuse.core.layout import plane_shape
from clfuse.core.tiling import Tiling
from clfuse.plots.draw import style
from clfuse.plots.draw.cells import CellMap, as_plane, show
from clfuse.plots.draw.folding import Folding
from clfuse.plots.draw.style import Fill
from clfuse.plots.draw.viewport import Viewport, corners
from clfuse.plots.predicted import tiling_band

_RIGHT, _WRONG = STATUSES.index("right"), STATUSES.index("wrong")
_LOOKS = {
    "on a step": (style.YELLOW, "....", style.INK),
    "inconclusive": ("#BBBBBB", "\\\\\\\\", style.INK),
    "wrong": (style.RED, "xxx", style.INK),
    "unwritten": (style.INK, "////", style.WHITE),
}
# Each with the highest ratio that it covers.
_RIGHT_LEVELS = (
    (0.0, Fill("right: exact", "#EAF4FB")),
    (0.1, Fill("right: within 10% of the bound", style.SKY)),
    (0.5, Fill("right: 10–50% of the bound", "#7DB8E3")),
    (np.inf, Fill("right: over 50% of the bound", "#3580BF")),
)


def error_map(
    ratio: NDArray[Any],
    status: NDArray[Any],
    title: str,
    *,
    ax: Axes | None = None,
    tiling: Tiling | None = None,
    error: NDArray[Any] | None = None,
) -> Figure:
    """Draw |error| / bound for each cell, and its `status`, an index into `STATUSES`.

    Given `error`, the worst of the wrong cells is the one furthest off, as in a report's text.
    """
    ratio = as_plane("ratio", ratio).astype(np.float64, copy=False)
    status = as_plane("status", status, ratio.shape).astype(np.int8, copy=False)
    window = corners(ratio.shape)
    if tiling is not None:
        as_plane("ratio", ratio, (tiling.rows.length, tiling.columns.length))
        window = Viewport(tiling_band(tiling.rows), tiling_band(tiling.columns))
    return show([error_cells(ratio, status, title, window, tiling, error)], ax=ax)


def error_cells(
    ratio: NDArray[Any],
    status: NDArray[Any],
    title: str,
    window: Viewport,
    tiling: Tiling | None,
    error: NDArray[Any] | None,
    length: int | None = None,
    height: int = 0,
) -> CellMap:
    """The layers of the map. The window grows to show the worst cell, and one of each status."""
    ratio = np.where(np.isnan(ratio), np.inf, ratio)
    masks = [status == index for index in range(len(STATUSES))]
    if masks[_WRONG].any():
        candidates = np.where(masks[_WRONG], ratio if error is None else error, 0)
    else:
        candidates = np.where(masks[_RIGHT], ratio, 0)
    worst = divmod(int(candidates.argmax()), ratio.shape[1]) if candidates.any() else None
    window = (window.including(*worst) if worst else window).revealing(masks)

    cells = CellMap(title, ratio.shape, window, length, height)
    right, shown = window.take(masks[_RIGHT], False), window.take(ratio, 0)
    level = np.searchsorted([high for high, _ in _RIGHT_LEVELS], shown)
    for index, (_, fill) in enumerate(_RIGHT_LEVELS):
        cells.fill(right & (level == index), fill)
    for name, look in _LOOKS.items():
        mask = masks[STATUSES.index(name)]
        cells.fill(window.take(mask, False), Fill(f"{name} ({mask.sum():,})", *look))
    if tiling is not None:
        rows = tiling.rows.owners(window.rows.cells[:, None])
        items = rows * tiling.columns.items + tiling.columns.owners(window.columns.cells)
        cells.outline((items + 1) * cells.inside, style.TILE_BORDER)
    if worst:
        size = f"{ratio[worst]:.3g} × its bound" if ratio[worst] < np.inf else "beyond any bound"
        index = worst if length is None else worst[0] * ratio.shape[1] + worst[1]
        cells.ring(worst, f"worst: {index}, {size}")
    return cells


def result_map(name: str, cells: Cells, tiling: Tiling | None, ax: Axes | None) -> Figure:
    """The error map of one result, in the batch with its worst cell."""
    with np.errstate(all="ignore"):
        ratio = np.where(cells.error == 0, 0, cells.error / cells.bound)
    title, maps = f"Error of {name}, measured", (ratio, cells.codes, cells.error)
    if tiling is None:
        folding = Folding.of(ratio.shape)
        ratio, error = folding.values(ratio), folding.values(cells.error)
        codes, window = folding.values(cells.codes.astype(np.int8), -1), corners(folding.plane)
        shown = error_cells(
            ratio, codes, title, window, None, error, folding.length, folding.height
        )
        return show([shown], ax=ax)
    if tiling.column_axes > 1 or not ratio.size or ratio.size != np.prod(tiling.shape):
        shape = plane_shape(ratio.shape)
        ratio, codes, error = (values.reshape(shape) for values in maps)
        return error_map(ratio, codes, title, ax=ax, error=error)
    planes = (tiling.batches, tiling.rows.length, tiling.columns.length)
    batch = worst_cell(cells) // (planes[1] * planes[2])
    title += f" in batch {batch}" * (tiling.batches > 1)
    ratio, codes, error = (values.reshape(planes)[batch] for values in maps)
    return error_map(ratio, codes, title, ax=ax, tiling=tiling, error=error)

"""Maps of what a trace measured, alone or beside the prediction."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from clfuse.core.tiling import Tiling
from clfuse.plots.draw import style
from clfuse.plots.draw.cells import CellMap, as_plane, show
from clfuse.plots.draw.layers import Cells, Scale, Strays, count_scale, paint_counts, paint_owners
from clfuse.plots.draw.style import Fill, Stroke
from clfuse.plots.draw.text import plural
from clfuse.plots.draw.viewport import Viewport, corners
from clfuse.plots.predicted import tiling_band

_GAP = Fill("gap between elements, untouched", "#A8A8A8")
_TOUCHED_GAP = Fill("gap that was accessed", hatch="\\\\\\\\")
_DIFFERS = Stroke("differs from the prediction", style.RED, 2.0)


@dataclass(frozen=True, eq=False)
class CountPanel:
    """A plane of counts, the (row, col) cells accessed outside it, and its cells of no element.

    `length` is that of the one axis that the plane wraps, if it does, and `height` that of each
    matrix that it stacks. `landings` counts the accesses outside whose address is a cell's.
    """

    counts: NDArray[Any]
    violations: Cells = ()
    padding: Cells = ()
    gaps: NDArray[np.bool_] | None = None
    length: int | None = None
    height: int = 0
    landings: NDArray[Any] | int = 0

    @property
    def totals(self) -> NDArray[Any]:
        return np.asarray(np.add(self.counts, self.landings))


def count_map(
    counts: NDArray[Any],
    title: str,
    *,
    ax: Axes | None = None,
    violations: Cells = (),
    padding: Cells = (),
    gaps: NDArray[np.bool_] | None = None,
) -> Figure:
    """Draw how often each cell was accessed. The arguments are those of `CountPanel`."""
    return count_panel_map(title, CountPanel(counts, violations, padding, gaps), ax=ax)


def count_panel_map(title: str, panel: CountPanel, *, ax: Axes | None = None) -> Figure:
    return show([_counts(title, panel, count_scale([panel.totals]))], ax=ax)


def count_maps(panels: Mapping[str, CountPanel], title: str = "") -> Figure:
    """Draw several planes of counts with one legend, each under its key."""
    scale = count_scale(panel.totals for panel in panels.values())
    maps = [_counts(name, panel, scale) for name, panel in panels.items()]
    if maps:  # List the levels in rising order, whichever panel has them.
        maps[0].keys[:0] = [fill for *_, fill in scale if any(fill in m.keys for m in maps)]
    return show(maps, title)


def owner_map(
    owner: NDArray[Any],
    grid: tuple[int, ...],
    title: str,
    *,
    ax: Axes | None = None,
    length: int | None = None,
    height: int = 0,
) -> Figure:
    """Draw which work-item stored each cell, by row-major index over (batch, *grid), or -1."""
    owner = as_plane("owner", owner).astype(np.int64, copy=False)
    window = corners(owner.shape).revealing([owner < 0])
    cells = CellMap(title, owner.shape, window, length, height)
    paint_owners(cells, cells.window.take(owner, -1), grid)
    return show([cells], ax=ax)


def predicted_and_measured(
    tiling: Tiling, store_counts: NDArray[Any], owner: NDArray[Any], violations: Cells = ()
) -> Figure:
    """Set the owners and store counts of any one batch beside the tiling's."""
    shape = (tiling.rows.length, tiling.columns.length)
    counts = as_plane("store_counts", store_counts, shape).astype(np.int64, copy=False)
    owner = as_plane("owner", owner, shape).astype(np.int64, copy=False)
    plane = Tiling(shape, tiling.tile, tiling.boundary)
    expected_counts, expected_owner = plane.store_counts, plane.owner
    if (owner >= 0).any():
        # Owners count on through the batches; most of them tell which batch this is.
        items = plane.rows.items * plane.columns.items
        expected_owner += int(np.median(owner[owner >= 0])) // items * items
    wrong_owner, wrong_count = owner != expected_owner, counts != expected_counts
    strays = Strays(shape, violations)
    window = strays.widen(Viewport(tiling_band(plane.rows), tiling_band(plane.columns)))
    window = window.revealing([wrong_owner, wrong_count])

    names = ("Owners (predicted)", "Owners (measured)", "Stores (predicted)", "Stores (measured)")
    maps = [CellMap(name, shape, window) for name in names]
    scale = count_scale([counts, expected_counts], "stored")
    for cells, values in zip(maps[:2], (expected_owner, owner), strict=True):
        paint_owners(cells, window.take(values, -1), plane.grid)
    for cells, values in zip(maps[2:], (expected_counts, counts), strict=True):
        paint_counts(cells, window.take(values, -1), scale)
    for cells, wrong in zip(maps[1::2], (wrong_owner, wrong_count), strict=True):
        cells.outline(window.take(wrong, False), _DIFFERS)
        strays.paint(cells)

    differing = int((wrong_owner | wrong_count).sum())
    if differing:
        verdict = f"Prediction and measurement differ in {plural(differing, 'cell')}"
    elif len(violations):
        verdict = "Prediction and measurement differ only outside the tensor"
    else:
        verdict = "Prediction and measurement agree in every cell"
    return show(maps, verdict + strays.note, per_row=2, room=(3.8, 2.4))


def _counts(title: str, panel: CountPanel, scale: Scale) -> CellMap:
    counts = as_plane("counts", panel.totals).astype(np.int64, copy=False)
    gaps = np.zeros(counts.shape, bool) if panel.gaps is None else panel.gaps
    gaps = as_plane("gaps", gaps, counts.shape).astype(bool, copy=False)
    strays = Strays(counts.shape, panel.violations, panel.padding)
    levels = [(counts >= low) & (counts <= high) & ~gaps for low, high, _ in scale]
    touched_gaps = gaps & (counts > 0)
    window = strays.widen(corners(counts.shape)).revealing([*levels, touched_gaps, gaps])
    cells = CellMap(title + strays.note, counts.shape, window, panel.length, panel.height)
    untouched = window.take(gaps & ~touched_gaps, False)
    paint_counts(cells, np.where(untouched, -1, window.take(counts, -1)), scale)
    cells.fill(untouched, _GAP)
    cells.fill(window.take(touched_gaps, False), _TOUCHED_GAP)
    landed = np.broadcast_to(panel.landings, counts.shape) > 0
    cells.outline(window.take(landed, False), style.LANDING)
    strays.paint(cells)
    return cells

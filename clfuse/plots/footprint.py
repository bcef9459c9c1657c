"""The cells that one work-item touches, in each of its tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from clfuse.analysis.trace.footprint import Footprint
from clfuse.plots.draw import style
from clfuse.plots.draw.cells import CellMap, show
from clfuse.plots.draw.folding import Folding
from clfuse.plots.draw.layers import Cells, Strays, as_cells
from clfuse.plots.draw.style import Fill
from clfuse.plots.draw.viewport import WHOLE, Band, Indices, Viewport

_MAX_RUNS = 4


@dataclass(frozen=True, eq=False)
class FootprintPanel:
    """A tensor's (rows, columns), and the (n, 2) cells that the work-item touched in each way."""

    shape: tuple[int, int]
    loaded: Cells = ()
    via_local: Cells = ()
    stored: Cells = ()
    outside: Cells = ()
    length: int | None = None  # of the one axis that the plane wraps, if it does
    height: int = 0  # of each matrix that it stacks


def footprint_map(panels: Mapping[str, FootprintPanel], title: str) -> Figure:
    """Draw one work-item's accesses, with a panel under each tensor's name."""
    return show([_footprint(name, panel) for name, panel in panels.items()], title)


def _footprint(name: str, panel: FootprintPanel) -> CellMap:
    touched = [as_cells(cells) for cells in (panel.loaded, panel.via_local, panel.stored)]
    rows, columns = np.concatenate(touched).T
    strays = Strays(panel.shape, panel.outside)
    window = strays.widen(Viewport(*map(_band, panel.shape, (rows, columns))))
    size = panel.length or f"{panel.shape[0]} × {panel.shape[1]}"
    cells = CellMap(f"{name}: {size}{strays.note}", panel.shape, window, panel.length, panel.height)
    loaded, via_local, stored = map(window.mask, touched)
    cells.fill(cells.inside & ~(loaded | via_local | stored), Fill("not touched", style.PALE))
    cells.fill(loaded & ~via_local, Fill("loaded from global memory", style.BLUE))
    cells.fill(via_local & ~loaded, Fill("read through local memory", style.MINT, "...."))
    cells.fill(via_local & loaded, Fill("loaded, and read through local", style.BLUE, "...."))
    cells.fill(stored & ~loaded, Fill("stored", style.ORANGE))
    cells.fill(stored & loaded, Fill("loaded and stored", style.ORANGE, "////", style.NAVY))
    strays.paint(cells)
    return cells


def _band(length: int, touched: Indices) -> Band:
    return around(Band.ends(length, edge=3), length, touched)


def around(band: Band, length: int, touched: Indices, whole: int = WHOLE + 4) -> Band:
    """The band with the first and last few runs of touched cells, or the ends of a long run."""
    spans, end = list(band.spans), min(12, whole // 3)
    indices = np.sort(touched)
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > 8) + 1) if len(indices) else []
    for run in runs if len(runs) <= _MAX_RUNS else [*runs[: _MAX_RUNS - 1], runs[-1]]:
        first, last = int(run[0]), int(run[-1])
        span = range(min(first, max(first - 2, 0)), max(last + 1, min(last + 3, length)))
        spans += [span] if len(span) <= whole else [span[:end], span[-end:]]
    return Band.of(*spans)


def work_item_map(footprint: Footprint, shapes: Mapping[str, Sequence[int]], basis: str) -> Figure:
    """`basis` says whether the footprint was measured or predicted."""
    panels = {}
    for name, shape in shapes.items():
        outside = [
            v.index for v in footprint.violations if (v.tensor, v.reason) == (name, "outside")
        ]
        found: list[Any] = [
            kind.get(name, []) for kind in (footprint.loads, footprint.via_local, footprint.stores)
        ]
        folding = Folding.of(tuple(shape))
        loaded, via_local, stored, strays = (
            folding.cells(np.asarray(x)) for x in (*found, outside)
        )
        panels[name] = FootprintPanel(
            folding.plane, loaded, via_local, stored, strays, folding.length, folding.height
        )
    return footprint_map(panels, f"Work-item {footprint.work_item}, {basis}")

"""The map of how often each cell was loaded or stored."""

from __future__ import annotations

import math

import numpy as np

from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.touches import landings_in
from clfuse.core.layout import Array
from clfuse.explorer.maps.canvas import Canvas, Drawing, MapKind, TensorMap, cell_map, times
from clfuse.explorer.maps.owners import owners_of, revealing_unstored
from clfuse.explorer.maps.planes import Plane
from clfuse.explorer.state import measures
from clfuse.explorer.state.remembering import remembered
from clfuse.explorer.state.touching import as_seen_by, group_of, local_specs
from clfuse.plots.draw import style
from clfuse.plots.draw.layers import count_scale, paint_counts
from clfuse.plots.draw.viewport import Viewport


@remembered
def _local_loads(trace: Trace, group: tuple[int, ...]) -> dict[str, Array]:
    found = {name: np.zeros(spec.shape, np.int64) for name, spec in local_specs(trace).items()}
    for each in as_seen_by(trace, (t for t in trace.touches if t.is_local), group):
        if each.kind != "store":
            counts = np.bincount(each.inside().positions, minlength=math.prod(each.spec.shape))
            found[each.tensor] += counts.reshape(each.spec.shape)
    return found


def _landings(trace: Trace, name: str, kind: str) -> Array | None:
    own = [each for each in trace.touches if (each.tensor, each.kind) == (name, kind)]
    return landings_in(own, own[0].spec) if own and trace.faults else None


def _draw(canvas: Canvas, trace: Trace) -> Drawing:
    """Colour every tensor by its measured counts, on one scale."""
    local = _local_loads(trace, group_of(canvas.scene))

    def counted(plane: Plane, window: Viewport) -> TensorMap | None:
        name = plane.tensor
        if not name:
            return None
        is_stored = name in trace.stores
        verb = "stored" if is_stored else "loaded"
        if is_stored:
            window = revealing_unstored(trace, plane, window)
        cells = cell_map(plane, window)
        cells.title = f"{name}{plane.remark}, {verb}"
        counts = local if plane.is_local else trace.stores if is_stored else trace.loads
        shown = plane.take(counts[name], window, -1)
        kind = "store" if is_stored else "load"
        if not plane.is_local and (landings := _landings(trace, name, kind)) is not None:
            landed = plane.take(landings, window, 0)
            shown = shown + landed
            cells.outline(landed > 0, style.LANDING)
        if not is_stored:
            return TensorMap(plane, cells, lambda n: f"loaded {times(n)}" * (n >= 0), (shown,))
        owners, describe = owners_of(trace, plane, window)
        return TensorMap(plane, cells, describe, (shown, owners))

    sheets = canvas.sheets(counted)
    painted = [sheet for sheet in sheets if sheet.values]
    scale = count_scale(sheet.values[0] for sheet in painted)
    for sheet in painted:
        paint_counts(sheet.cells, sheet.values[0], scale)
    used = [fill for *_, fill in scale if any(fill in sheet.cells.keys for sheet in sheets)]
    sheets[0].cells.keys[:0] = used  # So that the legend lists them in rising order.
    return Drawing(sheets)


ACCESSES = MapKind(
    "accesses", "Accesses", "Loads and stores of each cell, counted", _draw, measures.traced
)

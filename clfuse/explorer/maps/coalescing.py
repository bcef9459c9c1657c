"""The map of the cache lines that one warp touches in one access to global memory."""

from __future__ import annotations

from functools import partial

from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.warps import CACHE_LINE
from clfuse.explorer.maps.canvas import Canvas, MapKind
from clfuse.explorer.maps.warps import chosen_site, nothing, site_title
from clfuse.explorer.state import measures
from clfuse.plots.coalescing import coalescing_sheet, line_use
from clfuse.plots.draw.board import Diagram


def _draw(canvas: Canvas, trace: Trace) -> Diagram:
    cost = chosen_site(canvas.scene, trace, "global")
    if cost is None or cost.worst is None:
        return nothing(COALESCING.title, "No work-item makes an access in global memory.")
    use = line_use(cost.worst.offsets, cost.site.size, CACHE_LINE, cost.worst.lanes.tolist())
    return Diagram(site_title(canvas.scene, cost, use.summary), partial(coalescing_sheet, use))


COALESCING = MapKind("coalescing", "Coalescing", "Cache lines of a warp", _draw, measures.traced)

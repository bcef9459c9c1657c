"""The map of the banks that one warp asks for in one access to local memory."""

from __future__ import annotations

from functools import partial

from clfuse.analysis.trace.run import Trace
from clfuse.explorer.maps.canvas import Canvas, MapKind
from clfuse.explorer.maps.warps import chosen_site, nothing, site_title
from clfuse.explorer.state import measures
from clfuse.plots.banks import banks_sheet
from clfuse.plots.draw.board import Diagram


def _draw(canvas: Canvas, trace: Trace) -> Diagram:
    cost = chosen_site(canvas.scene, trace, "local")
    if cost is None or cost.worst is None:
        return nothing(BANKS.title, "Only local memory has banks, and no work-item accesses any.")
    ways = cost.site.bank_conflict
    finding = f"{ways}-way bank conflict" if ways > 1 else "no bank conflict"
    sheet = partial(banks_sheet, cost.worst.lanes, cost.worst.offsets, cost.site.size)
    return Diagram(site_title(canvas.scene, cost, finding), sheet)


BANKS = MapKind("banks", "Banks", "Bank conflicts", _draw, measures.traced)

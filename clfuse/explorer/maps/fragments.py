"""The map of the cells that each lane of the selected work-item's warp gives to a matrix unit."""

from __future__ import annotations

from functools import partial

import numpy as np

from clfuse.analysis.trace.fragments import Multiplication, chosen, multiplications
from clfuse.analysis.trace.group import group_name
from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.warps import LANES
from clfuse.core.errors import OptionError
from clfuse.explorer.maps.canvas import Canvas, MapKind
from clfuse.explorer.maps.warps import nothing
from clfuse.explorer.state import measures
from clfuse.explorer.state.remembering import remembered
from clfuse.explorer.state.touching import group_of, groups_in, item_of
from clfuse.plots.draw.board import Diagram
from clfuse.plots.fragments import fragments_sheet


@remembered
def _multiplications(trace: Trace, group: int, warp: int) -> list[Multiplication]:
    return multiplications(trace.record, trace.touches, trace.launch, group, warp)


def _draw(canvas: Canvas, trace: Trace) -> Diagram:
    scene = canvas.scene
    groups, index = groups_in(scene), group_of(scene)
    place = np.ravel_multi_index(item_of(scene), groups.shape, mode="wrap")
    warp, lane = divmod(int(place), LANES)
    try:
        found = chosen(_multiplications(trace, groups.number(index), warp), scene.state.line)
    except OptionError as error:
        return nothing(FRAGMENTS.title, str(error))
    title = (
        f"Line {found[0].line}, mma: which lane holds which cell\n"
        f"Warp {warp} of {group_name(index)} (measured)."
    )
    title += "".join(f" Click line {other.line} for the next mma." for other in found[1:2])
    return Diagram(title, partial(fragments_sheet, found[:1], lane))


FRAGMENTS = MapKind("fragments", "Fragments", "The lanes' fragments", _draw, measures.traced)

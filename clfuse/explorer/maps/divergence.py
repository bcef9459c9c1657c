"""The map of the lanes that take part in each access of the selected work-group."""

from __future__ import annotations

from functools import partial

from clfuse.analysis.trace.divergence import Stretch, most_divergent, stretches
from clfuse.analysis.trace.group import group_name
from clfuse.analysis.trace.run import Trace
from clfuse.explorer.maps.canvas import Canvas, MapKind
from clfuse.explorer.maps.warps import BASIS, nothing
from clfuse.explorer.state import measures
from clfuse.explorer.state.remembering import remembered
from clfuse.explorer.state.touching import group_of, groups_in
from clfuse.plots.divergence import divergence_sheet
from clfuse.plots.draw.board import Diagram


@remembered
def _stretches(trace: Trace, group: int) -> list[Stretch]:
    return stretches(trace.record, group)


def _draw(canvas: Canvas, trace: Trace) -> Diagram:
    groups, index = groups_in(canvas.scene), group_of(canvas.scene)
    title, number = f"Active lanes in {group_name(index)}", groups.number(index)
    if not (found := _stretches(trace, number)):
        return nothing(title, "It makes no access.")
    worst = most_divergent(trace.site_costs)
    finding = "No warp of the kernel diverges."
    if worst is not None:
        name = "This group" if worst == number else group_name(groups.index(worst)).capitalize()
        finding = f"{name} idles the most."
    return Diagram(f"{title} {BASIS}\n{finding}", partial(divergence_sheet, found))


DIVERGENCE = MapKind("divergence", "Divergence", "Active lanes", _draw, measures.traced)

"""The map of the cells that work-items race for."""

from __future__ import annotations

import numpy as np

from clfuse.analysis.trace.group import group_name
from clfuse.analysis.trace.items import groups_of
from clfuse.analysis.trace.run import Trace
from clfuse.core.formatting import counted
from clfuse.core.layout import cells_at
from clfuse.explorer.maps.canvas import Canvas, Drawing, MapKind, TensorMap, cell_map
from clfuse.explorer.maps.planes import Plane
from clfuse.explorer.state import measures
from clfuse.explorer.state.choices import RACES_VIEW
from clfuse.explorer.state.touching import group_of, groups_in, race_on, shown_races
from clfuse.plots.draw.viewport import Viewport
from clfuse.plots.races import paint_races


def _draw(canvas: Canvas, trace: Trace) -> Drawing:
    scene, record = canvas.scene, trace.record
    racing, group = {races.tensor: races for races in trace.racing}, group_of(scene)
    first = None if scene.state.cell else race_on(trace, None, group)

    def paint(plane: Plane, window: Viewport) -> TensorMap | None:
        if (races := racing.get(plane.tensor)) is None:
            return None
        places = shown_races(trace, races, group)
        at = plane.cells(cells_at(races.spec, races.positions[places]))
        cells = cell_map(plane, window.including(*at[0]))
        is_racing = paint_races(cells, record, races, places, at)
        if plane.is_local:
            (own,) = groups_of(races.items[0, places[:1]], record.global_size, record.local_size)
            cells.title = f"{plane.name} in {group_name(groups_in(scene).index(own))}"
        if first and first.tensor == plane.tensor:
            cells.ring(tuple(at[0].tolist()), f"{first.tensor}{list(first.index)}")
        notes = ("", "no race", "a race: click to see both sides")
        return TensorMap(
            plane, cells, notes.__getitem__, (cells.inside.astype(np.int8) + is_racing,)
        )

    count = sum(len(races.positions) for races in racing.values())
    title = counted(count, "race") if count else "No race, with these arguments"
    return Drawing(canvas.sheets(paint), title=title)


RACES = MapKind(RACES_VIEW, "Races", "Cells that work-items race for", _draw, measures.traced)

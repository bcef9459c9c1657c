"""Questions put to a trace: who touched this cell, and what did this line or work-item touch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from clfuse.analysis.trace.footprint import Footprint
from clfuse.analysis.trace.items import groups_of, number_of, places_of
from clfuse.analysis.trace.races import Race, Races, race_at
from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.touches import Touches
from clfuse.analysis.trace.warps import Groups
from clfuse.core.layout import Array, Spec, cells_at, layout_of
from clfuse.explorer.state.remembering import remembered
from clfuse.explorer.state.scene import Scene

Cell = tuple[str, tuple[int, ...]]
Item = tuple[int, int, int]  # (batch, row, column)


class CellSets(NamedTuple):
    """By tensor or local array, an index in each row. An atomic is in both."""

    loads: dict[str, Array]
    stores: dict[str, Array]


class Toucher(NamedTuple):
    """The accesses of one kind that one line makes to a cell."""

    kind: str
    line: int
    items: list[Item]
    times: int


def item_of(scene: Scene) -> Item:
    return scene.state.batch, *scene.state.work_item


def groups_in(scene: Scene) -> Groups:
    return Groups.of(scene.launch.global_size, scene.launch.local_size)


def group_of(scene: Scene) -> tuple[int, ...]:
    """The selected item's work-group, or the nearest if it is not launched."""
    groups = groups_in(scene)
    sizes = zip(item_of(scene), groups.shape, groups.counts, strict=True)
    return tuple(max(min(n // size, count - 1), 0) for n, size, count in sizes)


def local_specs(trace: Trace) -> dict[str, Spec]:
    return {each.tensor: each.spec for each in trace.touches if each.is_local}


def is_in_group(trace: Trace, items: Array, group: tuple[int, ...]) -> Array:
    sizes = trace.record.global_size, trace.record.local_size
    return np.asarray(groups_of(items, *sizes) == Groups.of(*sizes).number(group))


def as_seen_by(trace: Trace, touches: Iterable[Touches], group: tuple[int, ...]) -> list[Touches]:
    """Each group has local arrays of its own, so only this one's accesses to them are kept."""
    return [
        t.only(is_in_group(trace, t.accesses.items, group)) if t.is_local else t for t in touches
    ]


def _cell_sets(touches: Iterable[Touches]) -> CellSets:
    found = CellSets({}, {})
    for each in touches:
        cells = cells_at(each.spec, np.unique(each.inside().positions))
        for side, other in ((found.loads, "store"), (found.stores, "load")):
            if each.kind != other and len(cells):
                side[each.tensor] = np.concatenate([side.get(each.tensor, cells[:0]), cells])
    return found


def _of_item(trace: Trace, touches: Iterable[Touches], item: Item) -> CellSets:
    number = number_of(item, trace.record.global_size)
    return _cell_sets(each.only(each.accesses.items == number) for each in touches)


@remembered
def item_cells(trace: Trace, item: Item) -> tuple[Footprint, CellSets]:
    """In the tensors, and in the local arrays."""
    local = (each for each in trace.touches if each.is_local)
    return trace.work_item(*item[1:], batch=item[0]), _of_item(trace, local, item)


@remembered
def line_cells(
    trace: Trace, line: int, group: tuple[int, ...], item: Item | None
) -> tuple[CellSets, CellSets]:
    """Those of all work-items, and those of one."""
    own = [each for each in trace.touches if each.line == line]
    mine = _of_item(trace, own, item) if item else CellSets({}, {})
    return _cell_sets(as_seen_by(trace, own, group)), mine


def _position(spec: Spec, index: tuple[int, ...]) -> int:
    """Where the element lies in its buffer, or -1 if the tensor has none such."""
    if len(index) != len(spec.shape) or any(n >= k for n, k in zip(index, spec.shape, strict=True)):
        return -1
    return int(layout_of(spec).offsets([np.array(n) for n in index]))


@remembered
def touchers(trace: Trace, cell: Cell, group: tuple[int, ...]) -> list[Toucher]:
    """Those that change the cell come first."""
    found: dict[tuple[str, int], list[Any]] = {}
    for each in as_seen_by(trace, (t for t in trace.touches if t.tensor == cell[0]), group):
        lanes = each.inside()
        items = lanes.of(each.accesses.items)[lanes.positions == _position(each.spec, cell[1])]
        if len(items):
            found.setdefault((each.kind, each.line), []).append(items)
    listed = []
    for (kind, line), parts in found.items():
        items = np.concatenate(parts)
        places = places_of(np.unique(items), trace.record.global_size).tolist()
        listed.append(Toucher(kind, line, [tuple(place) for place in places], len(items)))
    return sorted(listed, key=lambda toucher: (toucher.kind == "load", toucher.line))


def shown_races(trace: Trace, races: Races, group: tuple[int, ...]) -> Array:
    """The places of those to draw. Of a local array they are this group's, or else the first's."""
    if races.tensor not in local_specs(trace):
        return np.arange(len(races.positions))
    if (own := is_in_group(trace, races.items[0], group)).any():
        return np.flatnonzero(own)
    groups = groups_of(races.items[0], trace.record.global_size, trace.record.local_size)
    return np.flatnonzero(groups == groups[0])


def race_on(trace: Trace, cell: Cell | None, group: tuple[int, ...]) -> Race | None:
    """A race for this cell. With no cell, the first that is drawn."""
    for races in (each for each in trace.racing if cell is None or each.tensor == cell[0]):
        places = shown_races(trace, races, group)
        if cell:
            places = places[races.positions[places] == _position(races.spec, cell[1])]
        if len(places):
            return race_at(trace.record, races, int(places[0]))
    return None

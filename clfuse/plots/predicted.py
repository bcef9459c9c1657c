"""Maps of a `Tiling`, worked out for the shown cells only."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clfuse.core.errors import one_of, whole_pair
from clfuse.core.tiling import REGIONS, Axis, Tiling
from clfuse.plots.draw import style
from clfuse.plots.draw.cells import CellMap, show
from clfuse.plots.draw.layers import count_scale, paint_counts, paint_owners
from clfuse.plots.draw.style import Fill, Stroke
from clfuse.plots.draw.text import plural
from clfuse.plots.draw.viewport import EDGE, Band, Indices, Mask, Viewport

_TITLES = {
    "work_items": "Work-items",
    "regions": "Store regions",
    "compute_counts": "Times each cell is computed",
    "store_counts": "Times each cell is stored",
}
KINDS = tuple(_TITLES)
_REGION_COLOURS = (style.SKY, style.YELLOW, style.ORANGE, style.PURPLE)
_DROPPED = Fill("overhang: not stored", style.WHITE, "xxxx", style.GREY)
_UNKNOWN = Fill("overhang", style.WHITE, "xxxx", style.GREY)
_MASKED = Fill("overhang: masked by the guard", style.WHITE, "\\\\\\\\", style.GREY)
_PADDING = Fill("overhang: padding, really stored", style.PALE, "....", "#555555")


def tiling_map(
    tiling: Tiling,
    kind: str = "work_items",
    *,
    ax: Axes | None = None,
    work_group: Sequence[int] | None = None,
) -> Figure:
    """Draw one batch of a tiling. `kind` is one of `KINDS`."""
    boundary = " / ".join(dict.fromkeys(tiling.boundary))
    title = f"{_TITLES[one_of('kind', kind, KINDS)]} (predicted)\n{_sizes(tiling)}, {boundary}"
    group = None if work_group is None else whole_pair("work_group", work_group, 1)
    return show([predict(tiling, kind, title, group)], ax=ax)


def tiling_maps(
    tilings: Mapping[str, Tiling], kind: str = "regions", room: tuple[float, float] | None = None
) -> Figure:
    """Draw several tilings at one scale, each under its key and within `room` inches."""
    title = f"{_TITLES[one_of('kind', kind, KINDS)]} (predicted)"
    sizes = {_sizes(tiling) for tiling in tilings.values()}
    if len(sizes) == 1:
        title += f": {sizes.pop()}"
    return show([predict(tiling, kind, name) for name, tiling in tilings.items()], title, room=room)


def tiling_window(tiling: Tiling, group: tuple[int, int] | None = None) -> Viewport:
    """The tensor or its corners, with the overhang and any idle work-items."""
    if 0 in tiling.shape:
        return Viewport(Band.of(), Band.of())
    rows, columns = group or (1, 1)
    return Viewport(_band(tiling.rows, rows), _band(tiling.columns, columns))


def predict(
    tiling: Tiling,
    kind: str,
    title: str,
    group: tuple[int, int] | None = None,
    window: Viewport | None = None,
) -> CellMap:
    """The layers of one kind of map."""
    rows, columns = tiling.rows, tiling.columns
    window = window or tiling_window(tiling, group)
    cells = CellMap(title, (rows.length, columns.length), window)
    if 0 not in tiling.shape:
        at = window.rows.cells[:, None], window.columns.cells
        paint_prediction(cells, tiling, kind, group, at)
    return cells


def paint_prediction(
    cells: CellMap,
    tiling: Tiling,
    kind: str,
    group: tuple[int, int] | None,
    at: tuple[Indices, Indices],
    verb: str = "stored",
    keeps_strategy: bool = True,
) -> None:
    """`at` has the row and the column in the tiling of each shown cell. The two broadcast.

    Unless the kernel `keeps_strategy` at its edges, nothing is said of what it does beyond them.
    """
    (y, x), rows, columns = at, tiling.rows, tiling.columns
    item_row, item_column = items_at(rows, y), items_at(columns, x)
    busy = (item_row < rows.items) & (item_column < columns.items)
    computed = rows.compute_counts(y) * columns.compute_counts(x)
    stored = rows.store_counts(y) * columns.store_counts(x)
    if kind == "work_items":
        paint_owners(cells, item_row * columns.items + item_column, tiling.grid, verb)
    elif kind == "regions":
        region = _is_partial(rows, item_row) + 2 * _is_partial(columns, item_column)
        for index, (name, colour) in enumerate(zip(REGIONS, _REGION_COLOURS, strict=True)):
            cells.fill(cells.inside & (region == index), Fill(name, colour))
    else:
        counts, verb = (computed, "computed") if kind == "compute_counts" else (stored, verb)
        paint_counts(cells, counts, count_scale([np.array([2, 4])], verb))
    if kind == "regions":
        twice = cells.inside & (computed > 1)
        cells.fill(twice & (stored == 1), Fill("computed twice, stored once", hatch="////"))
        cells.fill(twice & (stored > 1), Fill("computed and stored twice", hatch="xxx"))
    if keeps_strategy:
        _paint_overhang(cells, tiling, busy & ~cells.inside, at)
    else:
        cells.fill(busy & ~cells.inside, _UNKNOWN)
    cells.outline(_distinct(item_row, item_column), style.TILE_BORDER)
    if group:
        launched = _launched(rows, group[0]) * _launched(columns, group[1])
        idle = plural(launched - rows.items * columns.items, "idle work-item")
        is_launched = item_column < _launched(columns, group[1])
        cells.fill(~busy & is_launched, Fill(idle, "#CFCFCF"))
        border = Stroke(f"work-group of {group[0]} × {group[1]}", style.NAVY, 2.2)
        cells.outline(_distinct(item_row // group[0], item_column // group[1]), border)


def tiling_band(axis: Axis) -> Band:
    """The axis, or ends that are long enough to hold a whole tile."""
    return Band.ends(axis.length, max(EDGE, axis.tile + 4))


def _sizes(tiling: Tiling) -> str:
    batch = f", first of {tiling.batches:,} batches" if tiling.batches > 1 else ""
    plane = f"{tiling.rows.length} × {tiling.columns.length}"
    return f"{plane} in tiles of {tiling.tile[0]} × {tiling.tile[1]}{batch}"


def _reach(axis: Axis) -> int:
    """Where the last tile ends."""
    return axis.computed(axis.items - 1).stop


def tile_of(axis: Axis, item: int) -> range:
    """The cells that an item computes, or where a map puts it if it is idle."""
    if item < axis.items:
        return axis.computed(item)
    start = _reach(axis) + (item - axis.items) * axis.tile
    return range(start, start + axis.tile)


def _launched(axis: Axis, group: int) -> int:
    return -(-axis.items // group) * group


def _band(axis: Axis, group: int) -> Band:
    """The tensor, its overhang, and then the tiles that idle items would have."""
    reach = _reach(axis)
    idle = range(reach, reach + (_launched(axis, group) - axis.items) * axis.tile)
    shown = [idle] if len(idle) <= 24 else [idle[:10], idle[-6:]]
    return Band.of(*tiling_band(axis).spans, range(axis.length, reach), *shown)


def items_at(axis: Axis, cells: Indices) -> Indices:
    """The item of each cell, continued through the overhang and the idle items."""
    idle = axis.items + (cells - _reach(axis)) // axis.tile
    return np.where(cells < _reach(axis), np.minimum(axis.owners(cells), axis.items - 1), idle)


def _is_partial(axis: Axis, items: Indices) -> Indices:
    # Under "pad" every item takes the whole-tile store, into the padding if need be.
    partial = [axis.strategy != "pad" and axis.is_partial(item) for item in items.ravel().tolist()]
    return np.array(partial, dtype=np.int64).reshape(items.shape)


def _distinct(rows: Indices, columns: Indices) -> Indices:
    """A positive number for each (row, column) pair."""
    return rows * (int(columns.max()) + 1) + columns + 1


def _paint_overhang(
    cells: CellMap, tiling: Tiling, overhang: Mask, at: tuple[Indices, Indices]
) -> None:
    beyond = (
        (tiling.rows, at[0] >= tiling.rows.length),
        (tiling.columns, at[1] >= tiling.columns.length),
    )
    # In the corner the stricter axis decides: a cell is stored only if both axes store it.
    for fill in (_DROPPED, _MASKED, _PADDING):
        mask = np.zeros_like(overhang)
        for axis, past in beyond:
            if {"guard": _MASKED, "pad": _PADDING}.get(axis.strategy, _DROPPED) is fill:
                mask |= overhang & past
        cells.fill(mask, fill)
        overhang = overhang & ~mask

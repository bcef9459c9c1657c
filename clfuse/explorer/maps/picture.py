"""The picture of a scene: the chosen map, its operands, and the selected work-item over them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clfuse.analysis.check.report import Report
from clfuse.analysis.trace.footprint import tensor_shapes
from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.touches import Violation
from clfuse.core.formatting import counted
from clfuse.core.layout import Array
from clfuse.explorer.maps.planes import Plane, planes_of
from clfuse.explorer.state.choices import PREDICTED
from clfuse.explorer.state.scene import Scene
from clfuse.plots import STATUSES
from clfuse.plots.draw import style
from clfuse.plots.draw.board import Board
from clfuse.plots.draw.cells import CellMap
from clfuse.plots.draw.layers import Strays, count_scale, paint_counts, paint_owners
from clfuse.plots.draw.style import Fill, Key, Stroke
from clfuse.plots.draw.viewport import Band, Viewport
from clfuse.plots.footprint import around
from clfuse.plots.predicted import items_at, predict, tile_of, tiling_window
from clfuse.plots.report import error_cells

TITLES = {
    "work_items": "Which work-item stores each cell",
    "regions": "Whole and partial stores",
    "compute_counts": "Times each cell is computed",
    "owners": "Which work-item stored each cell",
    "accesses": "Loads and stores of each cell",
    "error": "Error against NumPy",
}
_COMPUTES = Stroke("computes", style.RED, 1.7, "--")
_STORES = Stroke("stores", style.RED, 2.8)
_LOADS = Fill("loads", style.BLUE)
_LOADS_OUTLINED = Stroke(_LOADS.label, style.NAVY, 2.2)
_VIA_LOCAL = Fill("reads via local", style.MINT)
_BLANK = Fill("", "#DBDBDB")
_LONGEST_DEPTH, _LONGEST_ASIDE = 20, 48


@dataclass(frozen=True)
class Sheet:
    """One tensor's map, and what to say of each shown cell: `describe(*its values)`."""

    plane: Plane
    cells: CellMap
    describe: Callable[..., str] = lambda: ""
    values: tuple[Array, ...] = ()
    # Masks of what the selected item loads, reads from local memory, and stores.
    touched: tuple[Array, ...] = ()


@dataclass(frozen=True)
class Picture:
    board: Board
    sheets: list[Sheet]  # in the order of the board's maps


def picture_of(scene: Scene, measured: Trace | Report | None = None, note: str = "") -> Picture:
    """A measured view with no measurement yet is blank. `note` then says why."""
    view, planes = scene.state.view, planes_of(scene)
    if 0 in scene.tiling.shape:
        cells = predict(scene.tiling, "regions", "")
        return Picture(Board("The result is empty", cells), [])
    if isinstance(measured, Report) and planes[0].tensor not in measured.results:
        reason = "this kernel's tiles are not a result" if measured.results else "nothing ran"
        measured, note = None, f"not measured: {reason}"
    trace = measured if isinstance(measured, Trace) else None
    main = _main(scene, planes[0], measured)
    main = replace(main, touched=tuple(map(main.cells.window.mask, _touched(scene, planes[0]))))
    sheets = [main, *(_operand(scene, plane, main.cells.window, trace) for plane in planes[1:])]
    if trace and view == "accesses":
        sheets = _with_counts(sheets, trace)
    keys = _select(scene, sheets, outlined=trace is not None and view == "accesses")
    for sheet in sheets:
        _strays(scene, sheet.plane, trace).paint(sheet.cells)
    if view in PREDICTED:
        note = "predicted" + " for a right kernel" * bool(scene.launch.schedule.mistake)
    batch = f", batch {scene.state.batch}" * (scene.tiling.batches > 1)
    title = f"{TITLES[view]}{batch} ({note or 'measured'})"
    left_out = set(tensor_shapes(scene.plan, scene.launch)) - {p.tensor for p in planes}
    title += f"; {counted(len(left_out), 'tensor')} left out" * bool(left_out)
    left, above, aside = (
        [sheet.cells for sheet in sheets if sheet.plane.role == role]
        for role in ("left", "above", "aside")
    )
    lead = "The selected item"
    return Picture(Board(title, main.cells, left, above, aside, lead, keys), sheets)


def _name(plane: Plane) -> str:
    return f"{plane.tensor or 'tiles'}  {' × '.join(map(str, plane.tensor_shape))}"


def _strays(scene: Scene, plane: Plane, trace: Trace | None) -> Strays:
    """Every access outside the tensor if they were measured, or else the selected item's."""
    found: list[Violation] = scene.footprint.violations if scene.footprint else []
    own = [
        stray.index
        for stray in (trace.violations if trace else found)
        if (stray.tensor, stray.batch) == (plane.tensor, scene.state.batch)
    ]
    return Strays(plane.shape, plane.cells(own))


def _touched(scene: Scene, plane: Plane) -> list[Array]:
    """The cells that the selected item loads, reads from local memory, and stores."""
    found = scene.footprint
    kinds = (found.loads, found.via_local, found.stores) if found else ({}, {}, {})
    return [plane.cells(kind.get(plane.tensor, ())) for kind in kinds]


def _main(scene: Scene, plane: Plane, measured: Trace | Report | None) -> Sheet:
    view, tiling, name = scene.state.view, scene.tiling, _name(plane)
    group = scene.launch.schedule.work_group
    shown_group = group if view == "work_items" and group != (1, 1) else None
    window = tiling_window(tiling, shown_group)
    if scene.has_tile or shown_group:
        tiles = map(tile_of, scene.axes, scene.state.work_item)
        window = Viewport(*map(_with_tile, (window.rows, window.columns), tiles))
    trace = measured if isinstance(measured, Trace) else None
    window = _strays(scene, plane, trace).widen(window)
    if view in PREDICTED:
        return _predicted(scene, plane, predict(tiling, view, name, shown_group, window))
    if isinstance(measured, Report):
        return _errors(scene, plane, measured, window)
    if trace is None or plane.tensor not in trace.stores:
        return Sheet(plane, _blank(name, plane, window))
    owner, stores = (plane.of(found[plane.tensor]) for found in (trace.owner, trace.stores))
    cells = CellMap(name, plane.shape, window.revealing([stores == 0]))
    shown, (columns, rows) = cells.window.take(owner, -1), scene.launch.grid[:2]
    if view == "owners":
        paint_owners(cells, shown, (rows, columns))

    def describe(owner: int, count: int) -> str:
        if owner < 0:
            return "never stored" if count == 0 else ""
        return f"work-item {divmod(owner % (rows * columns), columns)}, stored {_times(count)}"

    return Sheet(plane, cells, describe, (shown, cells.window.take(stores, -1)))


def _with_tile(band: Band, tile: range) -> Band:
    if any(tile.start in span and tile[-1] in span for span in band.spans):
        return band
    return Band.of(*band.spans, tile).including(tile.start).including(tile[-1])


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def _blank(name: str, plane: Plane, window: Viewport) -> CellMap:
    cells = CellMap(name, plane.shape, window)
    cells.fill(cells.inside, _BLANK)
    return cells


def _predicted(scene: Scene, plane: Plane, cells: CellMap) -> Sheet:
    rows, columns = scene.axes
    y, x = cells.window.rows.cells[:, None], cells.window.columns.cells

    def describe(row: int, col: int, is_inside: bool, computed: int, stored: int) -> str:
        if min(row, col) < 0:
            return ""
        if row >= rows.items or col >= columns.items:
            return f"idle work-item {row, col}"
        counts = f"computed {_times(computed)}, stored {_times(stored)}"
        return f"work-item {row, col}, {counts if is_inside else 'overhang'}"

    computed = rows.compute_counts(y) * columns.compute_counts(x)
    stored = rows.store_counts(y) * columns.store_counts(x)
    items = items_at(rows, y), items_at(columns, x)
    return Sheet(plane, cells, describe, (*items, cells.inside, computed, stored))


def _errors(scene: Scene, plane: Plane, report: Report, window: Viewport) -> Sheet:
    result = report.results[plane.tensor]
    error, bound, codes = map(plane.of, (result.error, result.bound, result.codes))
    with np.errstate(all="ignore"):
        ratio = np.where(error == 0, 0, error / bound)
    cells = error_cells(ratio, codes, _name(plane), window, scene.tiling, error)
    window, (rows, columns) = cells.window, scene.axes

    def describe(row: int, col: int, code: int, got: Any, expected: Any) -> str:
        if code < 0:
            return ""
        values = f"{got:.7g}, " * (STATUSES[code] != "unwritten") + f"NumPy has {expected:.7g}"
        return f"work-item {row, col}, {STATUSES[code]}: {values}"

    items = items_at(rows, window.rows.cells[:, None]), items_at(columns, window.columns.cells)
    status = np.where(cells.inside, window.take(codes, 0).astype(int), -1)
    numbers = (window.take(plane.of(values), 0) for values in (result.got, result.expected))
    return Sheet(plane, cells, describe, (*items, status, *numbers))


def _operand(scene: Scene, plane: Plane, main: Viewport, trace: Trace | None) -> Sheet:
    touched = _touched(scene, plane)
    longest = _LONGEST_ASIDE if plane.role == "aside" else _LONGEST_DEPTH
    rows, columns = (
        around(Band.ends(length, longest // 4, longest), length, at, longest)
        for length, at in zip(plane.shape, np.concatenate(touched).T, strict=True)
    )
    own = _strays(scene, plane, trace).widen(Viewport(rows, columns))
    window = Viewport(
        main.rows if plane.role == "left" else own.rows,
        main.columns if plane.role == "above" else own.columns,
    )
    verbs = ("loaded", "read from local memory", "stored")

    def describe(*found: bool) -> str:
        text = " and ".join(verb for verb, is_so in zip(verbs, found, strict=True) if is_so)
        return f"{text or 'not touched'} by work-item {scene.state.work_item}"

    cells = _blank(_name(plane), plane, window)
    masks = tuple(map(window.mask, touched))
    return Sheet(plane, cells, describe, masks, masks)


def _with_counts(sheets: list[Sheet], trace: Trace) -> list[Sheet]:
    """Colour every tensor by its measured counts, on one scale."""
    shown = {}
    for sheet in sheets:
        if name := sheet.plane.tensor:
            counts = (trace.stores if name in trace.stores else trace.loads)[name]
            shown[name] = sheet.cells.window.take(sheet.plane.of(counts), -1)
    scale = count_scale(shown.values())

    def painted(sheet: Sheet) -> Sheet:
        name = sheet.plane.tensor
        if name not in shown:
            return sheet
        verb = "stored" if name in trace.stores else "loaded"
        paint_counts(sheet.cells, shown[name], scale)
        sheet.cells.title = f"{name}, {verb}"
        if sheet.plane.role == "main" and sheet.values:
            return sheet
        return replace(
            sheet, describe=lambda n: f"{verb} {_times(n)}" * (n >= 0), values=(shown[name],)
        )

    sheets = list(map(painted, sheets))
    used = [fill for *_, fill in scale if any(fill in sheet.cells.keys for sheet in sheets)]
    sheets[0].cells.keys[:0] = used  # So that the legend lists them in rising order.
    return sheets


def _select(scene: Scene, sheets: list[Sheet], outlined: bool) -> list[Key]:
    """Mark the selected work-item on every map, and return the keys of the marks."""
    window = sheets[0].cells.window
    rows, columns = map(tile_of, scene.axes, scene.state.work_item)
    tile = np.isin(window.rows.cells, rows)[:, None] & np.isin(window.columns.cells, columns)
    sheets[0].cells.outline(tile, _COMPUTES)
    for sheet in sheets:
        cells = sheet.cells
        loaded, via_local, stored = sheet.touched
        if outlined:
            cells.outline(loaded, _LOADS_OUTLINED)
        else:
            cells.fill(via_local, _VIA_LOCAL)
            cells.fill(loaded, _LOADS)
        cells.outline(stored, _STORES)
    has_local = bool(scene.launch.function.local_arrays) and not outlined
    return [_COMPUTES, _STORES, _LOADS_OUTLINED if outlined else _LOADS, *[_VIA_LOCAL] * has_local]

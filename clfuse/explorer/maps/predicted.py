"""The maps that follow from the tiling, with no device."""

from __future__ import annotations

from clfuse.explorer.maps.canvas import Canvas, Drawing, MapKind, TensorMap, cell_map, times
from clfuse.explorer.maps.planes import Plane
from clfuse.plots.draw.viewport import Viewport
from clfuse.plots.predicted import items_at, paint_prediction

# The tiles of a packing kernel cover its input.
_COPY_TITLES = {
    "work_items": "Which work-item copies each cell",
    "regions": "Whole and partial tiles to copy",
}


def _draw(canvas: Canvas, kind: str, group: tuple[int, int] | None = None) -> Drawing:
    scene, (rows, columns) = canvas.scene, canvas.scene.axes
    is_copy = scene.launch.packing is not None
    verb = "copied" if is_copy else "stored"
    is_generated = is_copy or scene.launch.group is not None
    keeps_strategy = is_generated and not (scene.launch.schedule.mistake or scene.launch.is_text)

    def describe(row: int, col: int, is_inside: bool, computed: int, stored: int) -> str:
        if min(row, col) < 0:
            return ""
        if row >= rows.items or col >= columns.items:
            return f"idle work-item {row, col}"
        counts = f"computed {times(computed)}, " * (not is_copy) + f"{verb} {times(stored)}"
        return f"work-item {row, col}, {counts if is_inside else 'overhang'}"

    def paint(plane: Plane, window: Viewport) -> TensorMap | None:
        if plane is not canvas.plane:
            return None
        cells, (y, x) = cell_map(plane, window), plane.in_tiling(window)
        paint_prediction(cells, scene.tiling, kind, group, (y, x), verb, keeps_strategy)
        computed = rows.compute_counts(y) * columns.compute_counts(x)
        stored = rows.store_counts(y) * columns.store_counts(x)
        items = items_at(rows, y), items_at(columns, x)
        return TensorMap(plane, cells, describe, (*items, cells.inside, computed, stored))

    note = "predicted for a right kernel" * bool(scene.launch.schedule.mistake)
    return Drawing(canvas.sheets(paint, group), note, _COPY_TITLES.get(kind, "") * is_copy)


def _work_items(canvas: Canvas, _: None) -> Drawing:
    group = canvas.scene.launch.schedule.work_group
    return _draw(canvas, "work_items", None if group == (1, 1) else group)


WORK_ITEMS = MapKind("work_items", "Work-items", "Which work-item stores each cell", _work_items)
REGIONS = MapKind(
    "regions", "Regions", "Whole and partial stores", lambda canvas, _: _draw(canvas, "regions")
)
COMPUTE_COUNTS = MapKind(
    "compute_counts",
    "Computed",
    "Times each cell is computed",
    lambda canvas, _: _draw(canvas, "compute_counts"),
)

"""The maps that follow from the tiling, with no device."""

from __future__ import annotations

from clfuse.explorer.maps.canvas import Canvas, Drawing, MapKind, Sheet, times, title_of
from clfuse.plots.predicted import items_at, predict


def _draw(canvas: Canvas, kind: str, group: tuple[int, int] | None = None) -> Drawing:
    scene, plane = canvas.scene, canvas.plane
    cells = predict(scene.tiling, kind, title_of(plane), group, canvas.window(group))
    rows, columns = scene.axes
    y, x = cells.window.rows.cells[:, None], cells.window.columns.cells

    def describe(row: int, col: int, is_inside: bool, computed: int, stored: int) -> str:
        if min(row, col) < 0:
            return ""
        if row >= rows.items or col >= columns.items:
            return f"idle work-item {row, col}"
        counts = f"computed {times(computed)}, stored {times(stored)}"
        return f"work-item {row, col}, {counts if is_inside else 'overhang'}"

    computed = rows.compute_counts(y) * columns.compute_counts(x)
    stored = rows.store_counts(y) * columns.store_counts(x)
    items = items_at(rows, y), items_at(columns, x)
    main = Sheet(plane, cells, describe, (*items, cells.inside, computed, stored))
    note = "predicted for a right kernel" * bool(scene.launch.schedule.mistake)
    return Drawing(canvas.with_operands(main), note)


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

"""The picture of a scene: the chosen map, its operands, and the selection over them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

from clfuse.analysis.trace.footprint import tensor_shapes
from clfuse.analysis.trace.run import Trace
from clfuse.core.formatting import counted
from clfuse.explorer.maps.canvas import Canvas, Drawing, TensorMap
from clfuse.explorer.maps.selection import keys_of, marked
from clfuse.explorer.maps.table import MAPS
from clfuse.explorer.maps.windows import USUAL_ROOM, Room
from clfuse.explorer.state import measures
from clfuse.explorer.state.focus import Focus, focus_of, item_focus
from clfuse.explorer.state.model import Model, Task
from clfuse.explorer.state.scene import Scene
from clfuse.explorer.state.stepping import GroupPosition, position, stepped
from clfuse.plots.draw.board import Board, Diagram
from clfuse.plots.draw.sheet import notice_sheet


@dataclass(frozen=True)
class Picture:
    board: Board | Diagram
    sheets: list[TensorMap]  # in the order of the board's maps
    focus: Focus


def measurement(model: Model) -> Task | None:
    """The task behind the picture, if that is a measured one. It is started if need be."""
    if model.scene.state.mode:
        return stepped(model)
    needs = MAPS[model.scene.state.view].needs
    return needs(model) if needs else None


def _trace_behind(model: Model, task: Task | None) -> Trace | None:
    """Only a trace tells what text touches, and what the local arrays are."""
    if task is None:
        return None
    launch = model.scene.launch
    if launch.is_text or (model.scene.state.mode and launch.function.local_arrays):
        task = measures.traced(model)
    return task.result if isinstance(task.result, Trace) else None


def current_picture(model: Model, room: Room = USUAL_ROOM) -> Picture:
    scene, task = model.scene, measurement(model)
    trace = _trace_behind(model, task)
    focus = focus_of(model, trace)
    why_blank = "measuring…" if task and not task.is_done else "not measured"
    if scene.state.mode and not _is_empty(scene):
        canvas, title = Canvas(scene, trace, focus, room), "Steps"
        if at := position(model):
            noun = "Interval" if isinstance(at, GroupPosition) else "Step"
            title, why_blank = f"{noun} {at.number} of {at.count - 1:,}", "measured"
        return _laid_out(canvas, canvas.blank(), title, why_blank)
    return picture_of(scene, task and task.result, why_blank, room, trace, focus)


def picture_of(
    scene: Scene,
    measured: object = None,
    why_blank: str = "not measured",
    room: Room = USUAL_ROOM,
    trace: Trace | None = None,
    focus: Focus | None = None,
) -> Picture:
    """A measured map is blank until it is given what it needs."""
    focus, kind = focus or item_focus(scene, trace), MAPS[scene.state.view]
    if _is_empty(scene):
        notice = partial(notice_sheet, "It has no cells to draw.")
        return Picture(Diagram("The result is empty", notice), [], focus)
    whose = ", for the edited source" * scene.is_edited
    if scene.is_edited and not kind.is_measured:
        scene, whose = scene.unedited, " for the generated kernel, not the edit"
        focus = replace(item_focus(scene), numbers=focus.numbers)
    canvas = Canvas(scene, trace, focus, room)
    drawing: Drawing | Diagram
    if kind.is_measured and measured is None:
        drawing = Drawing(canvas.blank(), why_blank)
    elif not (kind.is_measured or scene.launch.is_tiled):
        drawing, whose = Drawing(canvas.blank(), "this kernel has no tiles to predict from"), ""
    else:
        drawing = kind.draw(canvas, measured)
    if isinstance(drawing, Diagram):
        return Picture(drawing, [], focus)
    note = drawing.note or ("measured" if kind.is_measured else "predicted")
    return _laid_out(canvas, drawing.sheets, drawing.title or kind.title, note + whose)


def _is_empty(scene: Scene) -> bool:
    if scene.launch.is_tiled:
        return 0 in scene.tiling.shape
    return all(0 in shape for shape in tensor_shapes(scene.plan, scene.launch).values())


def _laid_out(canvas: Canvas, sheets: list[TensorMap], title: str, note: str) -> Picture:
    scene, focus = canvas.scene, canvas.focus
    sheets = [marked(canvas, sheet) for sheet in sheets]
    batch = f", batch {scene.state.batch}" * (scene.launch.is_tiled and scene.batches > 1)
    left_out = set(tensor_shapes(scene.plan, scene.launch)) - {p.tensor for p in canvas.planes}
    title = f"{title}{batch} ({note})"
    title += f"; {counted(len(left_out), 'tensor')} left out" * bool(left_out)
    left, above, aside = (
        [sheet.cells for sheet in sheets[1:] if sheet.plane.placement == placement]
        for placement in ("left", "above", "aside")
    )
    lead = focus.who.capitalize() if focus.stress else "The selected item"
    board = Board(title, sheets[0].cells, left, above, aside, lead, keys_of(canvas, sheets))
    if canvas.zoomed:
        board = replace(board, largest_cell=scene.state.zoom.size / 100)
    return Picture(replace(board, is_even=not scene.launch.is_tiled), sheets, focus)

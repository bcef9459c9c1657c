"""Operands whose rows start at multiples of 16 bytes, as a staged copy needs."""

from collections.abc import Sequence

from clfuse.core.layout import Layout, merge_runs
from clfuse.core.tiling import Tiling
from clfuse.ir.warps import CHUNK
from clfuse.lowering.frame import Frame
from clfuse.lowering.launch import Role
from clfuse.lowering.schedule import Schedule, rounded_up, streaming_group
from clfuse.lowering.workspace import Place, Workspace

_LINE = 64  # float16 cells in a cache line


def has_neighbours(layout: Layout, axis: int) -> bool:
    """Whether the cells along this axis lie side by side."""
    return [stride for _, stride in layout.axes[axis]] == [1]


def _is_aligned(place: Place) -> bool:
    steps = [stride for axis in place.layout.axes[:-1] for size, stride in axis if size > 1]
    steps += [place.layout.offset, place.start.multiple if place.start else 0]
    return all(step % CHUNK == 0 for step in steps)


def _copy(workspace: Workspace, source: Place, shape: Sequence[int]) -> str:
    """Both are (batch, row, column). Gives the name of the copy."""
    name = workspace.temporary(f"{source.tensor}_aligned", shape[shape[0] == 1 :], source.dtype)
    # Neighbouring items then read the same cache lines, though each cell is a load of its own.
    tiling = Tiling(shape, (1, CHUNK), "partial_last")
    frame = Frame(workspace, Schedule(tiling, streaming_group(tiling, workspace.target)))
    w, frame.resizable = frame.w, False
    frame.find_tile()
    with frame.section("store", f"Copy the tile. Outside {source.tensor}, its cells are zero."):
        sizes, modes = [], []
        for letter, own, full in zip("MN", source.layout.shape[1:], shape[1:], strict=True):
            sizes.append(w.define(f"SOURCE_{letter}", own))
            modes.append("clamp_to_border_max" if own < full else "none")
        sampler = frame.tensor(source, (None, *sizes)).sampler(rows=modes[0], cols=modes[1])
        tile = w.load(sampler, (frame.batch, frame.row, frame.col), w.tile_shape)
        frame.store_tile(Place(name, source.dtype, Layout.dense(shape)), tile)
    frame.finish(
        f"align_{source.tensor}",
        f"Each work-item copies N0 cells of {source.tensor} to {name}.\n"
        "That is padded with zeros, so that each of its rows starts at a multiple of 16 bytes.",
        Role.PREPARE,
        purpose=f"It aligns the rows of {source.tensor}, so that they are copied 16 bytes at once.",
    )
    return name


def padded(workspace: Workspace, place: Place, rows: int, columns: int) -> Place:
    """A dense copy in which the last two axes have these lengths. A broadcast stays one."""
    *outer, down, across = place.layout.axes
    own = merge_runs(run for axis in outer for run in axis if run[1])
    source = place._replace(layout=Layout((own, down, across), place.layout.offset))
    name = _copy(workspace, source, (source.layout.shape[0], rows, columns))
    axes, stride = list(reversed(Layout.dense((rows, columns)).axes)), rows * columns
    for axis in reversed(outer):
        runs = []
        for size, step in reversed(axis):
            runs.append((size, stride if step else 0))
            stride *= size if step else 1
        axes.append(tuple(reversed(runs)))
    return Place(name, place.dtype, Layout(tuple(reversed(axes))))


def in_chunks(workspace: Workspace, place: Place, may_lengthen: bool = True) -> Place:
    """The operand, or if need be a copy, whose last axis can be read a chunk at a time.

    Small operands on other devices stay as they are, so that a trace shows one kernel.
    """
    needs_alignment = workspace.target.has_mma or workspace.is_large
    if has_neighbours(place.layout, -1) and (_is_aligned(place) or not needs_alignment):
        return place
    *_, rows, columns = place.layout.shape
    is_long = may_lengthen and columns >= 16 * _LINE
    return padded(workspace, place, rows, rounded_up(columns, _LINE if is_long else CHUNK))

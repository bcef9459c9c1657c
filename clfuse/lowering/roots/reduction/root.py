"""The reduction root: sum, max, argmax and their kin, with elementwise operators inside its loop.

Where the results are too few to fill the device, a first stage reduces parts of their terms.
"""

from dataclasses import replace
from functools import partial

from clfuse.core.layout import Layout
from clfuse.core.tiling import Tiling
from clfuse.graph import folds, roots
from clfuse.graph.fusion import Group
from clfuse.graph.interval import register_type
from clfuse.graph.nodes import Node, Reduce, base_of
from clfuse.lowering.chain import Chain
from clfuse.lowering.frame import Frame
from clfuse.lowering.launch import Role
from clfuse.lowering.roots import product
from clfuse.lowering.roots.entry import STEPS, Root
from clfuse.lowering.roots.reduction.frame import SharedFrame, frame_for
from clfuse.lowering.roots.reduction.order import in_lanes, order_of, reduces_last_axis
from clfuse.lowering.roots.reduction.schedule import first_stage, lanes_of, schedule, steps_per_part
from clfuse.lowering.roots.reduction.search import ArgReduction
from clfuse.lowering.roots.reduction.terms import Reduction, TermRange, Terms
from clfuse.lowering.workspace import Place, Workspace
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile


def _reduce_parts(outer: Frame, how: Reduction, steps: int, count: int) -> list[Place]:
    """A kernel that reduces `count` parts of each result, of `steps` steps of the loop each."""
    workspace, node, tiling = outer.workspace, how.node, outer.tiling
    shape = (tiling.batches * count, tiling.rows.length, tiling.columns.length)[: 3 - how.in_lanes]
    parts = [
        Place(workspace.temporary(name, shape, dtype), dtype, Layout.dense(shape))
        for name, dtype in how.partials.items()
    ]
    own = Tiling(shape, tiling.tile, tiling.boundary, column_axes=len(shape) - 2)
    chosen = first_stage(how.group, node, own, outer.schedule.k0, steps, workspace.target)
    frame = frame_for(workspace, chosen, how.group)
    w, name = frame.w, "sum" if node.name == "mean" else node.name
    frame.resizable = outer.resizable = False
    frame.find_tile()
    with frame.section(workspace.tags[node], f"{name} of one part of the terms{how.pace(frame)}."):
        total = w.define("PARTS", count)
        batch: Index = 0
        part = frame.batch
        if tiling.batches > 1:
            batch, part = w.let("matrix", frame.batch // total), frame.batch % total
        part, terms = w.let("part", part), how.terms(frame, batch, {})
        length = w.define("PART", steps * int(terms.step))
        stretch = TermRange(w.let("first", part * length), length, part == total - 1)
        found = replace(how, label=f"part_{name}").combine(frame, terms, stretch)
    if isinstance(frame, SharedFrame):
        frame.end_all_but_first()
    for place, tile in zip(parts, found, strict=True):
        with frame.section("store", f"Store the tile in {place.tensor}."):
            frame.store_tile(place, tile)
    summary = (
        f"Each work-item computes one M0 x N0 tile of {parts[0].tensor}, of shape {shape}.\n"
        f"This is the first stage of a long {node.name}, whose loop is cut into PARTS parts of "
        f"PART.\nEach part has its own place in the batch, and the next kernel combines them."
    )
    purpose = f"It shares out a long {node.name}, with the terms of each result in {count:,} parts."
    frame.finish(f"partial_{node.name}", summary, Role.PREPARE, purpose=purpose)
    return parts


def _parts(frame: Frame, how: Reduction, steps: int) -> Terms:
    """Add a first stage, and give its results as the terms of this kernel."""
    w, tiling, count = frame.w, frame.tiling, -(-how.order.steps // steps)
    parts, total = _reduce_parts(frame, how, steps, count), w.define("PARTS", count)
    frame.notes.append(f"It combines the PARTS partial results that {parts[0].tensor} holds.")
    layout = Layout.dense((tiling.batches, count, tiling.rows.length, tiling.columns.length))

    def load(parts: Place, part: Tile, width: int) -> Tile:
        shape = (w.tile_shape[0], width)
        if how.in_lanes:
            place = parts._replace(layout=layout.picked((0, 2, 1)))
            return frame.load(
                place, (None, frame.rows, total), (frame.batch, frame.row, part), shape
            )
        roles, at = (
            (None, total, frame.rows, frame.columns),
            (frame.batch, part, frame.row, frame.col),
        )
        return frame.load(parts._replace(layout=layout), roles, at, shape)

    values, *places = (partial(load, each) for each in parts)
    if not how.in_lanes:
        return Terms(total, 1, w.tile_shape[1], values, "part", *places)
    step = product.constant(w, "K0", frame.schedule.k0)
    return Terms(total, step, min(step, count), values, "part", *places)


def _label(workspace: Workspace, node: Reduce) -> str:
    (source,) = node.inputs
    if len(node.axes) == len(source.shape):
        scope = "overall"
    else:
        scope = "row" if reduces_last_axis(node) else "column"
    label = f"{scope}_{node.name}"
    return workspace.label(node, label, f"{label}_of_{base_of(source).name}")


def _lower(chain: Chain, group: Group, node: Node) -> Tile:
    assert isinstance(node, Reduce)
    frame = chain.frame
    w, tiling, workspace, k0 = frame.w, frame.tiling, frame.workspace, frame.schedule.k0
    if node is group.root:
        frame.find_tile()
    # What this kernel has worked out for each row is still in its registers.
    earlier = (n for n in group.nodes if n in chain.tiles and n.shape == group.shape)
    known = {n: chain.value(n) for n in earlier if node.keepdims}
    own = [n for n in range(len(node.inputs[0].shape)) if node.keepdims or n not in node.axes]
    kept = [[own[n] for n in axes if own[n] not in node.axes] for axes in frame.axis_groups()]
    dtype, along = register_type(node.inputs[0].dtype), in_lanes(node, tiling)
    if folds.fold_of(node.name) not in folds.PICKS:
        dtype = product.accumulator_type(frame, node)
    order = order_of(group, node, lanes_of(group, node, tiling, k0, workspace.target))
    kind = ArgReduction if node.name in folds.SEARCHES else Reduction
    how = kind(group, node, order, along, kept, dtype, _label(workspace, node))

    axes = f"{'axes' if len(node.axes) > 1 else 'axis'} {', '.join(map(str, node.axes))}"
    description = f"{node.name} over {axes}" if node.axes else f"{node.name} of one term"
    steps = steps_per_part(group, node, tiling, k0, workspace.target)
    description += ", from its parts." if steps else f"{how.pace(frame)}."
    with frame.section(workspace.tags[node], description):
        terms = _parts(frame, how, steps) if steps else how.terms(frame, frame.batch, known)
        acc = how.combine(frame, terms)[-1]
        if node.name == "mean":
            acc /= w.cast(frame.size("K", roots.terms(node), terms.step), dtype)
    reductions = [each for each in group.nodes if isinstance(each, Reduce)]
    if isinstance(frame, SharedFrame) and node is reductions[-1]:
        frame.end_all_but_first()
    return product.result_of(frame, acc, node)


def _depth_axis(node: Node) -> int | None:
    assert isinstance(node, Reduce)
    return node.axes[-1] if node.axes else None


ROOT = Root(
    (*folds.UFUNCS, *folds.SEARCHES),
    schedule,
    _lower,
    rank=2,
    depth_axis=_depth_axis,
    choices={"k0": STEPS},
    frame=frame_for,
)

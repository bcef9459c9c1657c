"""The reduction root: sum, mean, max or min, with elementwise operators inside its loop."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from clfuse.core.layout import DType, Layout
from clfuse.core.target import Target
from clfuse.core.tiling import Tiling
from clfuse.graph import roots
from clfuse.graph.fusion import Group
from clfuse.graph.interval import limits, register_type
from clfuse.graph.nodes import Elementwise, Node, Reduce, base_of
from clfuse.lowering.chain import Chain
from clfuse.lowering.frame import Frame
from clfuse.lowering.launch import Role
from clfuse.lowering.roots import product
from clfuse.lowering.roots.entry import STEPS, Root
from clfuse.lowering.schedule import (
    Schedule,
    Wanted,
    domain_of,
    fitted,
    looping,
    retiled,
    vector_width,
)
from clfuse.lowering.sums import add_in_blocks
from clfuse.lowering.workspace import Place, Workspace
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile

# A shorter reduction is not worth a second launch.
_SPLIT_FROM = 2**16

# Gives a tile of terms: this many, from this k on.
Terms = Callable[[Index, int], Tile]


def reduces_last_axis(node: Reduce) -> bool:
    return len(node.inputs[0].shape) - 1 in node.axes


def _inner_run_named(frame: Frame, layout: Layout) -> Layout:
    """Where the terms lie in several runs, k / K_INNER picks one, and k % K_INNER a term in it."""
    *kept, (*outer, (length, stride)) = layout.axes
    if not outer:
        return layout
    frame.notes.append("The K terms of a result lie in memory in runs of K_INNER.")
    return Layout((*kept, (*outer, (frame.w.define("K_INNER", length), stride))), layout.offset)


@dataclass(frozen=True)
class _Reduction:
    """If the last axis is reduced, vectors run along it and are folded at the end."""

    node: Reduce
    prologue: list[Node]
    # The source's axes that make up the batch, the rows and the columns of the result.
    kept: list[list[int]]
    dtype: DType
    label: str  # of the result, such as "row_max"

    def combine(self, frame: Frame, a: Tile, b: Tile) -> Tile:
        pick = {"max": frame.w.max, "min": frame.w.min}.get(self.node.name)
        return pick(a, b) if pick else a + b

    def terms(self, frame: Frame, depth: int, known: Mapping[Node, Tile]) -> Terms:
        (source,), (batch, rows, columns) = self.node.inputs, self.kept

        def load(operand: Node, k: Index, width: int) -> Tile:
            place, shape = frame.workspace.place(operand), (frame.w.tile_shape[0], width)
            layout = place.layout.broadcast(source.shape)
            if reduces_last_axis(self.node):
                layout = _inner_run_named(frame, layout.grouped([batch, rows, self.node.axes]))
                place = place._replace(layout=layout)
                at = (frame.batch, frame.row, k)
                return frame.load(place, (None, frame.rows, depth), at, shape)
            place = place._replace(layout=layout.grouped([batch, self.node.axes, rows, columns]))
            roles = (None, depth, frame.rows, frame.columns)
            return frame.load(place, roles, (frame.batch, k, frame.row, frame.col), shape)

        def terms(k: Index, width: int) -> Tile:
            uses = [source, *(operand for step in self.prologue for operand in step.inputs)]
            chain = Chain(frame, lambda operand: load(operand, k, width), uses, "term")
            chain.tiles |= known
            for operator in self.prologue:
                assert isinstance(operator, Elementwise)
                chain.apply(operator)
            return internal.cast_for_sum(chain.value(source), self.dtype)

        return terms

    def start(self, frame: Frame, name: str, width: int) -> Tile:
        low, high = limits(self.dtype)
        first = {"max": low, "min": high}.get(self.node.name, 0)
        return frame.w.tile(name, (frame.w.tile_shape[0], width), self.dtype, first)

    def loop(self, frame: Frame, acc: Tile, terms: Terms, stop: int, step: int) -> None:
        """Combine the terms up to `stop` into `acc`, as many at a time as it is wide."""

        def run(into: Tile, first: Index, last: Index) -> None:
            with frame.w.for_("k", first, last, step) as k:
                into[:] = self.combine(frame, into, terms(k, acc.shape[1]))

        if self.dtype.kind == "f" and self.node.name in ("sum", "mean"):
            add_in_blocks(frame.w, acc, stop, step, run)
        else:
            run(acc, 0, stop)

    def along(self, frame: Frame, step: int, *runs: tuple[Terms, int]) -> Tile:
        """Reduce each run of (terms, count) to one column, `step` terms at a time."""
        w, width = frame.w, max(min(step, max(count for _, count in runs)), 1)
        acc = self.start(frame, f"{self.label}_lanes" if width > 1 else self.label, width)
        for terms, count in runs:
            rest = count % step
            if count >= step:
                self.loop(frame, acc, terms, count - rest if rest else count, step)
            if rest:
                if count >= step:
                    w.comment("One narrower step takes the terms that are left over.")
                with w.for_("k", count - rest if count >= step else 0, count, step) as k:
                    acc[:, :rest] = self.combine(frame, acc[:, :rest], terms(k, int(rest)))
        if width == 1:
            return acc
        w.comment("Fold the lanes into one.")
        while width > 2:
            half = width // 2
            acc[:, :half] = self.combine(frame, acc[:, :half], acc[:, width - half : width])
            width -= half
        folded = self.combine(frame, acc[:, 0], acc[:, 1])
        return w.tile(self.label, folded.shape, self.dtype, folded)


def _parts(outer: Frame, how: _Reduction, length: int) -> Place:
    """A kernel that reduces each whole part of `length` terms, with a work-item for each."""
    workspace, node, tiling = outer.workspace, how.node, outer.tiling
    shape = (tiling.batches, tiling.rows.length, roots.terms(node) // length)
    parts = Place(workspace.temporary("parts", shape, how.dtype), how.dtype, Layout.dense(shape))
    own = Tiling(shape, tiling.tile, tiling.boundary)
    group = (1, 1 if workspace.target.kind == "cpu" else min(workspace.target.max_work_group, 32))
    frame = Frame(workspace, Schedule(own, group, outer.schedule.k0))
    frame.resizable = outer.resizable = False
    frame.find_tile()
    with frame.section(workspace.tags[node], f"{node.name} of one part, K0 terms at a time."):
        depth, step = product.depth_of(frame, roots.terms(node))
        length = frame.w.define("PART", length)
        first, terms = frame.w.let("first", frame.col * length), how.terms(frame, depth, {})
        part = replace(how, label=f"part_{'sum' if node.name == 'mean' else node.name}")
        acc = part.along(frame, step, (lambda k, width: terms(first + k, width), length))
    with frame.section("store", f"Store the tile in {parts.tensor}."):
        frame.store_tile(parts, acc)
    purpose = f"It shares out a long {node.name}, with {length:,} terms to a work-item."
    summary = (
        f"The first stage of a long {node.name}. Each work-item reduces PART terms of a row to one "
        f"cell of {parts.tensor}."
    )
    frame.finish(f"partial_{node.name}", summary, Role.PREPARE, purpose=purpose)
    return parts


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
    frame, prologue = chain.frame, group.prologues[node]
    if node is group.root:
        frame.find_tile()
    # What this kernel has worked out for each row is still in its registers.
    earlier = (n for n in group.nodes if n in chain.tiles and n.shape == group.shape)
    known = {n: chain.value(n) for n in earlier if node.keepdims}
    w, tiling, count = frame.w, frame.tiling, roots.terms(node)
    own = [n for n in range(len(node.inputs[0].shape)) if node.keepdims or n not in node.axes]
    kept = [[own[n] for n in axes if own[n] not in node.axes] for axes in frame.axis_groups()]
    is_extreme = node.name in ("max", "min")
    dtype = register_type(node.dtype) if is_extreme else product.accumulator_type(frame, node)
    how = _Reduction(node, prologue, kept, dtype, _label(frame.workspace, node))

    axes = f"{'axes' if len(node.axes) > 1 else 'axis'} {', '.join(map(str, node.axes))}"
    description = f"{node.name} over {axes}" if node.axes else f"{node.name} of one term"
    in_lanes = reduces_last_axis(node) and min(count, frame.schedule.k0) > 1
    description += ", K0 terms at a time: each lane keeps its own." if in_lanes else "."
    with frame.section(frame.workspace.tags[node], description):
        if reduces_last_axis(node):
            depth, step = product.depth_of(frame, count)
            terms = how.terms(frame, depth, known)
            runs = [(terms, depth)]
            needs_known = any(x in known for each in (*prologue, node) for x in each.inputs)
            if count >= _SPLIT_FROM and _starves(frame) and not needs_known:
                length = math.isqrt(count) // int(step) * int(step)
                parts = _parts(frame, how, length)
                whole = w.define("PARTS", count // length)
                frame.notes.append(
                    f"It combines the PARTS results in {parts.tensor}, of PART terms each"
                    + (", and the REST of the terms." if count % length else ".")
                )

                def done(k: Index, width: int) -> Tile:
                    at, shape = (frame.batch, frame.row, k), (tiling.tile[0], width)
                    return frame.load(parts, (None, frame.rows, whole), at, shape)

                start, rest = whole * w.define("PART", length), w.define("REST", count % length)
                runs = [(done, whole), (lambda k, width: terms(start + k, width), rest)]
            acc = how.along(frame, step, *runs)
        else:
            depth = frame.size("K", count, 1)
            acc = how.start(frame, how.label, w.tile_shape[1])
            if count:
                how.loop(frame, acc, how.terms(frame, depth, known), depth, 1)
        if node.name == "mean":
            acc /= w.cast(depth, dtype)
    return product.result_of(frame, acc, node)


def _starves(frame: Frame) -> bool:
    """Whether the result has too few tiles to keep the device busy."""
    target, tiling = frame.workspace.target, frame.tiling
    items_per_unit = 4 if target.kind == "cpu" else 32
    return tiling.batches * math.prod(tiling.grid) < items_per_unit * target.compute_units


def _schedule(group: Group, options: Wanted, target: Target) -> Schedule:
    root = group.root
    assert isinstance(root, Reduce)
    domain = domain_of(
        group, options, column_axes=int(root.keepdims or not reduces_last_axis(root))
    )
    tile = options.tile or fitted((1, vector_width(group, target)), domain)
    if reduces_last_axis(root):
        tile = (tile[0], 1)  # The vectors run along the reduced axis, K0 wide.
    return looping(retiled(domain, tile), options, target, k0=16)


def _depth_axis(node: Node) -> int | None:
    assert isinstance(node, Reduce)
    return node.axes[-1] if node.axes else None


ROOT = Root(
    ("sum", "mean", "max", "min"),
    _schedule,
    _lower,
    rank=2,
    depth_axis=_depth_axis,
    choices={"k0": STEPS},
)

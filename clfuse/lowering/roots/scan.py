"""The scan root: cumsum and its kin. A work-item carries a running total from tile to tile.

The terms are taken one by one, in NumPy's order. Where the lines are too few to fill the device,
each is cut into parts, and a first kernel finds the total of each part.
"""

import functools
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from clfuse.core.layout import DType, Layout
from clfuse.core.target import Target
from clfuse.core.tiling import MAX_TILE, Tiling
from clfuse.graph import folds
from clfuse.graph.formulas import unsigned
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Elementwise, Node, Scan
from clfuse.lowering.chain import Chain, load_operand
from clfuse.lowering.edges import Edge
from clfuse.lowering.frame import Frame
from clfuse.lowering.launch import Role
from clfuse.lowering.roots import product
from clfuse.lowering.roots.entry import Root
from clfuse.lowering.roots.fold import combiner, fold_lanes
from clfuse.lowering.schedule import (
    Schedule,
    Wanted,
    domain_of,
    fitted,
    group_side,
    retiled,
    vector_width,
)
from clfuse.lowering.workspace import Place, Workspace
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile

# With fewer cells in all, or fewer terms in a part, a second kernel does not pay.
_PARTS_FROM, _LEAST_PART = 2**16, 256
_GPU_ITEMS_PER_UNIT, _GPU_GROUP = 2048, 64
_CELLS_PER_GROUP = 2**14  # On a CPU, a group of fewer is not worth starting.


def _axis(node: Node | None) -> int:
    """Which of a tile's axes the total runs along."""
    assert isinstance(node, Scan)
    return int(node.axis == len(node.shape) - 1)


def _parts(group: Group, tiling: Tiling, target: Target) -> tuple[int, int]:
    """How many parts a line has, and how many terms each."""
    axis = _axis(group.root)
    along, lines = (tiling.rows, tiling.columns)[axis], tiling.batches * tiling.grid[1 - axis]
    # The total of float16 is rounded at each term, so that other parts give quite other sums.
    if math.prod(tiling.shape) < _PARTS_FROM or _total_type(group.root) == "float16":
        return 1, along.length
    if target.kind == "cpu":
        wanted = 4 * target.compute_units if lines < target.compute_units else 1
    else:  # An item takes in the totals of all the parts before its own.
        wanted = min(_GPU_ITEMS_PER_UNIT * target.compute_units // lines, math.isqrt(along.length))
    length = -(-along.items // max(min(wanted, along.length // _LEAST_PART), 1)) * along.tile
    return -(-along.length // length), length


def _total_type(node: Node | None) -> DType:
    """Integers add and multiply without a sign, so that they wrap as NumPy's do."""
    assert node
    is_plain = node.dtype.kind != "i" or folds.fold_of(node.name) in folds.PICKS
    return node.dtype if is_plain else unsigned(node.dtype)


@dataclass(frozen=True)
class _Line(Edge):
    """An axis that has a work-item for each part, rather than for each tile."""

    parts: int = 1
    part: int = 0  # the terms of one

    @property
    def items(self) -> int:
        return self.parts

    @property
    def items_formula(self) -> str:
        return "1"

    def start(self, item: Tile) -> Tile:
        return item * self.part if self.parts > 1 else item

    def is_idle(self, item: Tile) -> Tile:
        return item >= self.parts


class _ScanFrame(Frame):
    """With `of_totals` it leaves out the last part, whose total no other needs."""

    def __init__(
        self, workspace: Workspace, schedule: Schedule, group: Group, of_totals: bool = False
    ) -> None:
        super().__init__(workspace, schedule)
        self.group, self.axis, self.loop = group, _axis(group.root), ExitStack()
        parts, length = _parts(group, self.tiling, workspace.target)
        self.has_parts, self.resizable = parts > 1, parts == 1
        edge = (self.rows, self.columns)[self.axis]
        length = self.w.define("PART", length) if self.has_parts else length
        self.line = _Line(**vars(edge), parts=parts - of_totals, part=length)
        self.rows, self.columns = (self.rows, self.line) if self.axis else (self.line, self.columns)

    @contextmanager
    def along_line(self, node: Scan) -> Iterator[Tile]:
        """Loop over this item's tiles, and give the terms of each."""
        w, line, (source,) = self.w, self.line, node.inputs
        first, stop = (self.row, self.col)[self.axis], line.length
        if line.mistake == "grid_rounded_down":
            stop -= line.length % line.tile
        last = w.let("last", first + w.min(stop - first, line.part)) if self.has_parts else stop
        with w.for_("k", first, last, line.tile) as k:
            self.row, self.col = (self.row, k) if self.axis else (k, self.col)
            prologue = self.group.prologues[node]
            uses = [source, *(operand for each in prologue for operand in each.inputs)]
            chain = Chain(self, functools.partial(load_operand, self), uses, "term")
            for operator in prologue:
                assert isinstance(operator, Elementwise)
                chain.apply(operator)
            yield internal.cast_for_sum(chain.value(source), _total_type(node))

    def cell(self, tile: Tile, number: int) -> Tile:
        """One term of each line in the tile."""
        return tile[:, number] if self.axis else tile[number]

    @property
    def across(self) -> tuple[int, int]:
        """The shape of that."""
        rows, columns = self.w.tile_shape
        return (rows, 1) if self.axis else (1, columns)

    def at_part(self, part: Index) -> tuple[tuple[Any, ...], tuple[Index, ...]]:
        """The roles of the axes of the parts' totals, and the place of this part's."""
        if self.axis:
            return (None, self.rows, None), (self.batch, self.row, part)
        return (None, None, self.columns), (self.batch, part, self.col)

    def finish(self, name: str, summary: str, role: Role, **facts: Any) -> None:
        self.loop.close()
        line = f"{'part of a' if self.has_parts else 'whole'} {('column', 'row')[self.axis]} of"
        summary = summary.replace("one M0 x N0 tile of", f"a {line} M0 x N0 tiles of", 1)
        super().finish(name, summary, role, is_tiled=False, **facts)


def _nothing(node: Scan) -> Any:
    """-0 is the one number that leaves any other as it is, when added."""
    is_float_sum = node.name == "cumsum" and node.dtype.kind == "f"
    return -0.0 if is_float_sum else folds.neutral(folds.fold_of(node.name), _total_type(node))


def _totals_of_parts(outer: _ScanFrame, node: Scan) -> Place:
    workspace, tiling, dtype = outer.workspace, outer.tiling, _total_type(node)
    frame = _ScanFrame(workspace, replace(outer.schedule, mistake=None), outer.group, True)
    shape = [tiling.batches, tiling.rows.length, tiling.columns.length]
    shape[1 + frame.axis] = frame.line.parts
    totals = Place(workspace.temporary("totals", shape, dtype), dtype, Layout.dense(shape))
    w, name = frame.w, folds.fold_of(node.name)
    frame.find_tile()
    with frame.section(workspace.tags[node], f"{name} of one part of the terms, in any order."):
        total, combine = w.tile("total", w.tile_shape, dtype, _nothing(node)), combiner(w, name)
        with frame.along_line(node) as terms:
            total[:] = combine(total, terms)
        folded = (
            fold_lanes(w, total, combine, "part")
            if frame.axis
            else functools.reduce(combine, total)
        )
    with frame.section("store", f"Store it in {totals.tensor}."):
        roles, at = frame.at_part(w.global_id(frame.line.dimension))
        rows, cols = (edge.store_mode if edge else "none" for edge in roles[1:])
        sampler = frame.tensor(totals, roles, "out").sampler(rows=rows, cols=cols)
        internal.store_tile(w, sampler, at, folded, frame.across)
    summary = (
        f"This is the first stage of a long {node.name}, whose lines are cut into parts of PART.\n"
        f"Each work-item puts the total of one part in {totals.tensor}."
    )
    purpose = (
        f"It finds the totals of the parts of a long {node.name}, so that all can start at once."
    )
    frame.finish(f"totals_for_{node.name}", summary, Role.PREPARE, purpose=purpose)
    return totals


def _lower(chain: Chain, group: Group, node: Node) -> Tile:
    """It leaves the frame's loop open, so that the chain and the stores are inside."""
    frame = chain.frame
    assert isinstance(frame, _ScanFrame) and isinstance(node, Scan)
    w, dtype, tag = frame.w, _total_type(node), frame.workspace.tags[node]
    combine = combiner(w, folds.fold_of(node.name))
    totals = _totals_of_parts(frame, node) if frame.has_parts else None
    frame.find_tile()
    with frame.section(tag, f"{node.name} along axis {node.axis}."):
        total = w.tile("running", frame.across, dtype, _nothing(node))
        if totals:
            w.comment("Start from the totals of the parts before this one.")
            with w.for_("part", 0, w.global_id(frame.line.dimension)) as part:
                total[:] = combine(total, frame.load(totals, *frame.at_part(part), frame.across))
    frame.loop.enter_context(frame.tagged(tag))
    terms = frame.loop.enter_context(frame.along_line(node))
    w.comment("Each cell takes in the one before it.")
    acc, before = w.tile("acc", w.tile_shape, dtype, terms), total
    for number in range(w.tile_shape[frame.axis]):
        cell = frame.cell(acc, number)
        cell[:], before = combine(before, cell), cell
    total[:] = before
    return product.result_of(frame, acc, node)


def _domain(group: Group, node: Scan, options: Wanted) -> Tiling:
    """A tile that moved back along the line would take some terms twice, so none does."""
    rank, axis = len(group.shape), _axis(node)
    collapse = options.collapse or (max(rank - 1, 1) if options.may_flatten else 1)
    column_axes = max(rank - 1 - node.axis, 1)
    domain = domain_of(group, options, collapse=collapse if axis else 1, column_axes=column_axes)
    boundary = list(domain.boundary)
    if boundary[axis] in ("partial_first", "overlap"):
        boundary[axis] = "partial_last"
    return Tiling(group.shape, (1, 1), boundary, collapse=domain.collapse, column_axes=column_axes)


def _schedule(group: Group, options: Wanted, target: Target) -> Schedule:
    assert isinstance(group.root, Scan)
    axis, domain = _axis(group.root), _domain(group, group.root, options)
    width = vector_width(group, target)
    if not axis:  # A CPU wants several lines of its cache from each row, and a GPU many items.
        width = min(4 * width, MAX_TILE[1]) if target.kind == "cpu" else 1
    tiling = retiled(domain, options.tile or fitted((1, width), domain))
    lines, (parts, length) = tiling.grid[1 - axis], _parts(group, tiling, target)
    size = _GPU_GROUP
    if target.kind == "cpu":
        size = min(_CELLS_PER_GROUP // max(length, 1), lines // (4 * target.compute_units), size)
    size = max(min(size, target.max_work_group), 1)
    across = group_side(size, lines)
    along = 1 if target.kind == "cpu" else min(size // across, parts)
    default = (across, along) if axis else (along, across)
    tests_idle = target.needs_branch_before_loop
    return Schedule(tiling, options.work_group or default, always_tests_idle=tests_idle)


ROOT = Root(
    tuple(f"cum{name}" for name in folds.UFUNCS), _schedule, _lower, rank=2, frame=_ScanFrame
)

"""The rows root: a row's reductions and the steps that use them, as in softmax and layer norm.

The kernel makes a pass along the row for each reduction, and one more for its results. On a GPU
several work-items share the row and keep it in their registers. On a CPU one work-item has it,
reads it again from the cache, and keeps only what is costly to work out again.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial

from clfuse.core.options import MISTAKES
from clfuse.core.target import Target
from clfuse.graph import folds, rows
from clfuse.graph.fusion import Group
from clfuse.graph.interval import register_type
from clfuse.graph.nodes import Elementwise, Node, Reduce, base_of
from clfuse.lowering.chain import Chain, load_operand
from clfuse.lowering.launch import Role
from clfuse.lowering.roots import product
from clfuse.lowering.roots.entry import Root
from clfuse.lowering.roots.fold import combiner, fold_group, fold_lanes
from clfuse.lowering.roots.rows.frame import RowFrame
from clfuse.lowering.roots.rows.passes import Pass, bytes_kept, passes_of, steps_to
from clfuse.lowering.schedule import (
    Pair,
    Schedule,
    Wanted,
    domain_of,
    fitted,
    retiled,
    vector_width,
)
from clfuse.lowering.sums import add_in_blocks
from clfuse.lowering.workspace import Workspace
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile
from clfuse.writer.writer import KernelWriter

# The most that a work-item keeps: in a GPU's registers, and on a CPU's stack for a whole group.
_REGISTER_BYTES, _STACK_BYTES = 160, 2**18
# On a GPU: the cells of a row that suit one work-item, and the least items in a group.
_CELLS_PER_ITEM, _GROUP = 16, 128
# On a CPU, a group of fewer cells than this is not worth starting.
_CELLS_PER_GROUP = 4096
# In a row of this many vectors a CPU takes two at a step, which do not wait for each other.
_VECTORS_FOR_TWO = 6


def _pick(w: KernelWriter, extreme: str, best: Tile, other: Tile) -> Tile:
    return w.select(other > best if extreme == "max" else other < best, other, best)


class _Kernel:
    def __init__(self, group: Group, schedule: Schedule, workspace: Workspace) -> None:
        self.group, self.workspace = group, workspace
        self.frame = RowFrame(workspace, schedule)
        self.w, shape = self.frame.w, group.shape
        later = rows.after_reductions(group.nodes, shape)
        self.statistics = [node for node in group.nodes if node in later and node.shape != shape]
        self.load = partial(load_operand, self.frame)
        self.known: dict[Node, Tile] = {}  # the statistics so far
        self.kept: dict[Node, Tile] = {}  # an array with a tile for each step
        self.in_registers = self.frame.sharers > 1 or workspace.target.kind != "cpu"
        self.passes = passes_of(group, self.statistics, "all" if self.in_registers else "costly")
        room = _REGISTER_BYTES if self.in_registers else _STACK_BYTES // schedule.work_group[0]
        if bytes_kept(self.passes) * self.frame.steps * math.prod(self.w.tile_shape) > room:
            self.passes, self.in_registers = passes_of(group, self.statistics, "none"), False

    def chain(
        self,
        operators: list[Elementwise],
        results: Iterable[Node],
        load: Callable[[Node], Tile],
        name: str,
    ) -> Chain:
        uses = [*results, *(operand for node in operators for operand in node.inputs)]
        chain = Chain(self.frame, load, uses, name)
        for node in uses:
            if (source := rows.source_of(node, self.group.shape)) in self.known:
                chain.tiles[node] = self.known[source]
        return chain

    def label(self, node: Node) -> str:
        label = f"row_{node.name}"
        return self.workspace.label(node, label, f"{label}_of_{base_of(node.inputs[0]).name}")

    def per_row(self, node: Node) -> Tile:
        """Work out a value that has one cell for each row, once the reductions behind it are."""

        def load(operand: Node) -> Tile:
            return self.frame.load_per_row(self.workspace.place(operand), node.shape)

        if node in self.known:
            return self.known[node]
        operators, _ = steps_to([node], self.group, self.known)
        chain = self.chain(operators, [node], load, self.label(node))
        for operator in operators:
            chain.apply(operator)
        return chain.value(node)

    def kept_at(self, node: Node, step: Tile) -> Tile:
        height = self.w.tile_shape[0]
        if height == 1:
            return internal.rows_at(self.kept[node], step, 1)
        return internal.rows_at(self.kept[node], step * height, height)

    def make_room(self, nodes: Iterable[Node]) -> None:
        height, width = self.w.tile_shape
        steps = self.frame.steps or 1
        for node in nodes:
            shape = (steps if height == 1 else steps * height, width)
            name = f"{base_of(node).name}_kept"
            self.kept[node] = internal.unset_tile(self.w, name, shape, register_type(node.dtype))
            self.frame.resizable &= not self.in_registers

    def read_ahead(self, own: Pass) -> list[Node]:
        """In a loop with nothing else to do, all of an item's loads are in flight at once."""
        if not (nodes := [n for n in own.keeps if self.in_registers and n in self.group.reads]):
            return []
        with self.frame.section("place", "Read this item's tiles of the row, once for all passes."):
            self.make_room(nodes)
            with self.frame.along_row(0, self.frame.steps, unroll=True) as step:
                self.frame.find_column()
                chain = self.chain([], nodes, self.load, "term")
                for node in nodes:
                    self.kept_at(node, step)[:] = chain.value(node)
        return nodes

    def tiles(self, own: Pass, step: Tile, read: list[Node]) -> Chain:
        """The chain of one step of a pass."""
        name = "term" if own.reduction else "acc"
        chain = self.chain(own.operators, own.targets + own.keeps, self.load, name)
        chain.tiles |= {node: self.kept_at(node, step) for node in own.recalls + read}
        if not own.reduction or any(n.shape and n not in chain.tiles for n in own.reads):
            self.frame.find_column()
        for operator in own.operators:
            chain.apply(operator)
        for node in own.keeps:
            if node not in read:
                self.kept_at(node, step)[:] = chain.value(node)
        return chain

    def reduce(self, own: Pass, node: Reduce) -> Tile:
        frame, w, read = self.frame, self.w, self.read_ahead(own)
        is_pick, label = node.name in folds.PICKS, self.label(node)
        dtype = register_type(node.dtype) if is_pick else product.accumulator_type(frame, node)
        combine, nothing = combiner(w, node.name), folds.neutral(node.name, dtype)
        has_lanes = w.tile_shape[1] > 1
        told = f"{node.name} along the row" + (": each lane keeps its own." if has_lanes else ".")
        results = (store.node for store in self.group.stores)
        if node.name in ("max", "min") and rows.may_skip_nans(node, self.group.nodes, results):
            combine = partial(_pick, w, node.name)
            told += "\nIt may skip a NaN, which is faster: a sum below passes that on."

        def run(into: Tile, first: Index, last: Index) -> None:
            with frame.along_row(first, last, self.in_registers) as step:
                terms = self.tiles(own, step, read).value(node.inputs[0])
                terms = internal.cast_for_sum(terms, dtype)
                if not is_pick or frame.reads_past_the_end:  # A max may take a cell twice.
                    terms = frame.own_cells(terms, nothing)
                into[:] = combine(into, terms)

        with frame.section(self.workspace.tags[node], told):
            self.make_room(each for each in own.keeps if each not in read)
            total = w.tile(label + "_lanes" * has_lanes, w.tile_shape, dtype, nothing)
            if dtype.kind == "f" and node.name in ("sum", "mean"):
                add_in_blocks(w, total, frame.steps, 1, run)
            else:
                run(total, 0, frame.steps)
            total = fold_lanes(w, total, combine, label)
            total = fold_group(w, total, combine, label, 0, frame.sharer)
            if node.name == "mean":
                total /= w.cast(frame.columns.length, dtype)
        chain = self.chain([], [node], self.load, label)
        chain.keep(node, product.result_of(frame, total, node))
        return chain.value(node)

    def write(self) -> None:
        frame, group = self.frame, self.group
        frame.find_row()
        passes = {each.reduction: each for each in self.passes}
        for node in self.statistics:
            if isinstance(node, Reduce):
                self.known[node] = self.reduce(passes[node], node)
            else:
                self.known[node] = self.per_row(node)
        places = {s: self.workspace.destination(s) for s in group.stores}
        for store in (store for store in group.stores if store.node.shape != group.shape):
            column = self.per_row(store.node)
            with frame.section("store", f"Store the row's cell of {store.tensor}."):
                frame.store_per_row(places.pop(store), column)
        if places:
            with (
                frame.section("store", "Work out the row's results."),
                frame.along_row(0, frame.steps, self.in_registers) as step,
            ):
                chain = self.tiles(passes[None], step, [])
                for store, place in places.items():
                    with frame.section("store", f"Store the tile in {store.tensor}."):
                        frame.store_tile(place, chain.tiles[store.node])

    def summary(self) -> str:
        frame, results = self.frame, ", ".join(store.tensor for store in self.group.stores)
        which = "one row" if self.w.tile_shape[0] == 1 else "M0 rows"
        lines = [f"Each work-item takes {which} of shape {self.group.shape}, for {results}."]
        if frame.sharers > 1:
            lines = [
                f"SHARERS work-items share {which} of shape {self.group.shape}, for {results}.",
                "They take its TILES in turn, so that neighbours read neighbouring memory.",
            ]
        lines.append(f"An item makes {len(self.passes)} passes along the row, N0 cells at a step.")
        if self.kept:
            lines.append("What a later pass needs again, it keeps in a private array.")
        if mistake := frame.schedule.mistake:
            lines.append(f"WRONG ON PURPOSE ({mistake}). " + MISTAKES[mistake].replace(". ", ".\n"))
        return "\n".join(lines)


def _kernel(group: Group, schedule: Schedule, workspace: Workspace, name: str) -> None:
    kernel = _Kernel(group, schedule, workspace)
    kernel.write()
    kernel.frame.finish(name, kernel.summary(), Role.COMPUTE, group=group, is_tiled=False)


def _power_of_two_from(least: float) -> int:
    return 1 << max(math.ceil(least) - 1, 0).bit_length()


def _work_group(count: int, length: int, width: int, target: Target) -> Pair:
    """For `count` rows in each batch."""
    if target.kind == "cpu":
        most = min(_CELLS_PER_GROUP // length, count // (4 * target.compute_units), 64)
        return max(min(most, target.max_work_group), 1), 1
    # Even in a short row, neighbours should read neighbouring memory.
    sharers = _power_of_two_from(max(length / _CELLS_PER_ITEM, min(length / width, 8)))
    sharers = min(sharers, target.max_work_group)
    return max(min(min(_GROUP, target.max_work_group) // sharers, count), 1), sharers


def _schedule(group: Group, options: Wanted, target: Target) -> Schedule:
    # A work-group may take its rows from several batches, unless the tiles are there to be seen.
    collapse = options.collapse or (max(len(group.shape) - 1, 1) if options.may_flatten else 1)
    domain, length = domain_of(group, options, collapse=collapse), group.shape[-1]
    width = vector_width(group, target)
    if target.kind != "cpu":  # A GPU splits a vector that is not aligned.
        width = math.gcd(width, length)
    elif length >= _VECTORS_FOR_TWO * width:
        width *= 2
    tiling = retiled(domain, options.tile or fitted((1, width), domain))
    work_group = options.work_group or _work_group(tiling.grid[0], length, tiling.tile[1], target)
    return Schedule(tiling, work_group, options.k0 or 1)


ROOT = Root(
    ("rows",),
    _schedule,
    lambda chain, group, node: chain.value(node),
    rank=2,
    terms=lambda group: math.prod(group.shape),
    kernel=_kernel,
)

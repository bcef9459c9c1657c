"""The terms of a reduction, with the operators inside its loop, and the loop that combines them."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

from clfuse.core.layout import DType
from clfuse.graph import folds
from clfuse.graph.fusion import Group
from clfuse.graph.nodes import Elementwise, Node, Reduce
from clfuse.lowering.chain import Chain
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots import product
from clfuse.lowering.roots.fold import combiner, fold_group, fold_lanes
from clfuse.lowering.roots.reduction.frame import SharedFrame
from clfuse.lowering.roots.reduction.order import Order
from clfuse.lowering.sums import add_in_blocks
from clfuse.writer import internal
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile

# Given a result so far, takes in the step of terms of this width that starts at a counter.
Take = Callable[[Tile, Tile, int], None]


class Terms(NamedTuple):
    """A loop counts up to `stop` by `step`. `load(k, width)` gives one step's tile of terms."""

    stop: int
    step: int
    width: int
    load: Callable[[Tile, int], Tile]
    counter: str = "k"
    # For the parts of a search: loads where each of those terms was found.
    places: Callable[[Tile, int], Tile] | None = None


class TermRange(NamedTuple):
    """The part of the loop that one tile of a first stage takes."""

    first: Tile
    length: int
    is_last: Tile


@dataclass(frozen=True)
class Reduction:
    group: Group
    node: Reduce
    order: Order
    in_lanes: bool
    # The source's axes that make up the batch, the rows and the columns of the result.
    kept: list[list[int]]
    dtype: DType
    label: str  # of the result, such as "row_max"

    @property
    def partials(self) -> dict[str, DType]:
        """What a first stage leaves of each part."""
        return {"parts": self.dtype}

    def _step_name(self, frame: Frame) -> str:
        return "K0" if self.order.lanes == frame.schedule.k0 else "LANES"

    def pace(self, frame: Frame) -> str:
        """How the loop goes, for the end of a comment."""
        if min(self.order.length, self.order.lanes) <= 1:
            return ""
        return f", {self._step_name(frame)} terms at a time: each lane keeps its own"

    def terms(self, frame: Frame, batch: Index, known: Mapping[Node, Tile]) -> Terms:
        """`known` is what this kernel has already worked out for its tile."""
        w, order, (source,) = frame.w, self.order, self.node.inputs
        (batches, rows, columns), prologue = self.kept, self.group.prologues[self.node]
        step = product.constant(w, self._step_name(frame), order.lanes)
        length = (
            w.define("K_INNER", order.length)
            if order.runs > 1
            else frame.size("K", order.length, step)
        )

        def load(operand: Node, run: Index, k: Tile, width: int) -> Tile:
            place, shape = frame.workspace.place(operand), (w.tile_shape[0], width)
            layout = place.layout.broadcast(source.shape)
            if self.in_lanes:
                place = place._replace(
                    layout=layout.grouped([batches, order.outer, rows, order.inner])
                )
                return frame.load(
                    place, (None, None, frame.rows, length), (batch, run, frame.row, k), shape
                )
            place = place._replace(layout=layout.grouped([batches, order.inner, rows, columns]))
            roles = (None, length, frame.rows, frame.columns)
            return frame.load(place, roles, (batch, k, frame.row, frame.col), shape)

        def at(k: Tile, width: int, run: Index = 0) -> Tile:
            uses = [source, *(operand for each in prologue for operand in each.inputs)]
            chain = Chain(frame, lambda operand: load(operand, run, k, width), uses, "term")
            chain.tiles |= known
            for operator in prologue:
                assert isinstance(operator, Elementwise)
                chain.apply(operator)
            return internal.cast_for_sum(chain.value(source), self.dtype)

        if not self.in_lanes:
            return Terms(length, 1, w.tile_shape[1], at)
        if order.runs == 1:
            return Terms(length, step, max(min(step, length), 1), at)
        return self._in_runs(frame, length, step, at)

    def _in_runs(
        self, frame: Frame, length: int, lanes: int, at: Callable[[Tile, int, Index], Tile]
    ) -> Terms:
        w, order = frame.w, self.order
        frame.resizable = False
        frame.notes.append(
            "A result's terms lie in memory in RUNS runs of K_INNER, of RUN_STEPS steps each."
        )
        runs, steps = w.define("RUNS", order.runs), w.define("RUN_STEPS", order.steps // order.runs)

        def load(step: Tile, width: int) -> Tile:
            run, k = w.let("run", step // steps), w.let("k", step % steps * lanes)
            if length % lanes == 0:
                return at(k, width, run)
            w.comment("A run's last step moves back, so that it stays inside.")
            moved = w.let("k_inside", w.min(k, length - lanes))
            terms = at(moved, width, run)
            if self.node.name in folds.PICKS:
                return terms
            w.comment("Terms before k must not count twice.")
            lane = internal.lane_numbers(w, width)
            return w.select(moved + lane >= k, terms, folds.neutral(self.node.name, self.dtype))

        return Terms(runs * steps, 1, lanes, load, "step")

    def loop(
        self, frame: Frame, terms: Terms, part: TermRange | None, acc: Tile, take: Take
    ) -> None:
        """Take this item's share of the terms, or of a part of them, into `acc`."""
        w, (count, step, width, _, counter, _) = frame.w, terms
        rest = count % step
        whole = count - rest if rest else count
        first: Index = part.first if part else 0
        last: Index = whole
        if part:
            last = w.let("last", first + w.min(whole - first, part.length))
        own: Index = 0
        stride = step
        if isinstance(frame, SharedFrame):
            own, stride = frame.sharer * step, frame.sharers * step

        def run(into: Tile, start: Index, stop: Index) -> None:
            with w.for_(counter, start, stop, stride) as k:
                take(into, k, width)

        if whole and self.node.name in ("sum", "mean") and self.dtype.kind == "f":
            length = part.length if part else whole
            add_in_blocks(w, acc, length, stride, run, (first + own, last))
        elif whole:
            run(acc, first + own, last)
        if rest:
            if whole:
                w.comment("One narrower step takes the terms that are left over.")
            with (
                w.if_(part.is_last) if part else nullcontext(),
                w.for_(counter, (whole or 0) + own, count, stride) as k,
            ):
                take(acc[:, :rest], k, int(rest))

    def combine(self, frame: Frame, terms: Terms, part: TermRange | None = None) -> list[Tile]:
        """Reduce the terms to the `partials`, which each sharer has. The last is the result."""
        w, name = frame.w, self.node.name
        combine, has_lanes = combiner(w, name), self.in_lanes and terms.width > 1
        shape, nothing = (w.tile_shape[0], terms.width), folds.neutral(name, self.dtype)
        acc = w.tile(self.label + "_lanes" * has_lanes, shape, self.dtype, nothing)

        def take(into: Tile, k: Tile, width: int) -> None:
            into[:] = combine(into, terms.load(k, width))

        self.loop(frame, terms, part, acc, take)
        if has_lanes:
            acc = fold_lanes(w, acc, combine, self.label)
        if isinstance(frame, SharedFrame):
            acc = fold_group(w, acc, combine, self.label, frame.dimension, frame.sharer)
        return [acc]

"""Follow a bad access, or one that is missing, back to the index, bound or condition behind it.

The values come from a dry run of the kernel's IR, so a large launch costs no more than a small one.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from clfuse.analysis.check.flow import Flow, Source
from clfuse.analysis.check.quoting import quoted
from clfuse.core.formatting import counted
from clfuse.core.layout import Array, layout_of
from clfuse.graph.nodes import Move, View, Window, base_of, buffers_of
from clfuse.ir import dryrun
from clfuse.ir import nodes as ir
from clfuse.lowering.launch import Launch
from clfuse.lowering.parts import changing_tensors
from clfuse.lowering.plan import Plan

Item = tuple[int, int, int]  # batch, row and column
_PACKED_K = 2  # A kernel sees a packed operand as (batch, tile, k, cell in the tile).


class _Test(NamedTuple):
    condition: ir.Expr
    line: int
    sources: list[Source]


def _tensor_of(launch: Launch, access: ir.Access) -> str | None:
    return next((a.tensor for a in launch.arguments if a.name == access.view.buffer), None)


def _reached(visit: dryrun.Visit, access: ir.Access, axis: int) -> Array | None:
    """The coordinates of every lane on one axis. Conditions on other variables count as true."""
    if (values := visit.evaluate(access.index[axis])) is None:
        return None
    taken = np.ones(values.shape, bool)
    for mask in visit.masks:
        if np.broadcast_shapes(mask.shape, values.shape) == values.shape:
            taken &= mask
    lanes = access.type.width if axis == len(access.index) - 1 else 1
    return np.asarray(np.unique(values[taken])[:, None] + np.arange(lanes)).ravel()


def _is_own_loop(source: Source) -> bool:
    """Whether it is a loop that the author wrote, and not one over the rows of a tile."""
    return isinstance(source.statement, ir.For) and source.name.name != "i"


class _WorkItem:
    """What one work-item's integers and conditions come to."""

    def __init__(self, launch: Launch, item: Item) -> None:
        self.launch, self.flow = launch, Flow(launch.function)
        self.values: dict[ir.Statement, Array | None] = {}
        self.truths: dict[int, Array | None] = {}  # by the condition's line
        self.reached: dict[ir.Statement, list[Array | None]] = {}  # by axis
        self.last: ir.Statement | None = None
        for visit in dryrun.visits(launch.function, [range(n, n + 1) for n in item[::-1]]):
            self.last = statement = visit.statement
            if isinstance(statement, ir.Declare | ir.Assign) and statement.value:
                self.values[statement] = visit.evaluate(statement.value)
            elif isinstance(statement, ir.If):
                self.truths |= {t.line: visit.evaluate(t.condition) for t in self.tests(statement)}
            if access := ir.access_in(statement):
                axes = range(len(access.index))
                self.reached[statement] = [_reached(visit, access, axis) for axis in axes]

    def tests(self, statement: ir.If) -> Iterator[_Test]:
        listing = self.launch.listing
        for condition, body, _ in statement.branches:
            if condition and body:
                line = listing.head_of.get(body[0], listing.line_of[statement])
                yield _Test(condition, line, self.flow.sources(statement, condition))

    def _stated(self, source: Source) -> str | None:
        value = self.values.get(source.statement)
        if value is None or not value.size:
            return None
        low, high = int(value.min()), int(value.max())
        return f"{source.name.name} is {low}" + f" to {high}" * (high > low)

    def made(self, source: Source) -> str:
        line, name = self.launch.listing.line_of[source.statement], source.name.name
        if isinstance(source.statement, ir.For):
            return f"The loop on line {line} bounds {name}:{quoted(self.launch, line)}"
        stated = self._stated(source)
        head = f"There {stated}, which" if stated else f"The index {name}"
        return f"{head} comes from line {line}:{quoted(self.launch, line)}"

    def decided(self, test: _Test) -> str:
        truth, head = self.truths.get(test.line), f"The condition on line {test.line}"
        if truth is not None and truth.all() == truth.any():
            head += f" is {str(bool(truth.all())).lower()} for that work-item"
        else:
            head += " decides that"
        stated = " and ".join(filter(None, map(self._stated, test.sources)))
        return head + f", where {stated}" * bool(stated) + f":{quoted(self.launch, test.line)}"

    def test_on(self, statement: ir.Statement, index: ir.Expr | None) -> _Test | None:
        """Of the conditions around a statement, the one that is most about this index alone."""
        tests = [
            test
            for outer in self.flow.around[statement]
            if isinstance(outer, ir.If)
            for test in self.tests(outer)
        ]
        if index is None:
            return next((test for test in tests if test.line in self.truths), None)
        behind = self.flow.ancestry(statement, index)
        related = [test for test in tests if any(source in behind for source in test.sources)]
        return min(related, key=lambda t: sum(s not in behind for s in t.sources), default=None)

    def variable_outside(self, statement: ir.Statement, index: ir.Expr, size: int) -> Source | None:
        """The variable that took an index out of `range(size)`, as far back as it stays out."""
        for source in self.flow.sources(statement, index):
            value = self.values.get(source.statement)
            if value is not None and (value.min() < 0 or value.max() >= size):
                earlier = self.variable_outside(source.statement, source.parts[0], size)
                return earlier or source
        return None


def cause_of_stray(
    launch: Launch, statement: ir.Statement, item: Item, coordinates: Sequence[int]
) -> str | None:
    """Why this work-item's access, whose first lane is at `coordinates`, left its tensor."""
    access, run = ir.access_in(statement), _WorkItem(launch, item)
    assert access is not None
    shape = access.view.layout.shape
    axis = next((n for n, at in enumerate(coordinates) if not 0 <= at < shape[n]), len(shape) - 1)
    index = access.index[axis]
    behind = run.flow.ancestry(statement, index)
    variable = run.variable_outside(statement, index, shape[axis])
    test = run.test_on(statement, index)
    # A test of the far edge is meant to stop an index that has grown, but not one below zero.
    if variable and (coordinates[axis] < 0 or not test):
        return run.made(variable)
    loop = next((source for source in behind if _is_own_loop(source)), None)
    if test:
        return run.decided(test)
    if loop:
        return run.made(loop)
    start = next((source for source in behind if not isinstance(source.statement, ir.For)), None)
    if start is None:
        return None
    return f"No condition around that line tests {start.name.name}. {run.made(start)}"


def cause_of_unwritten(launch: Launch, tensor: str, flat: int, item: Item) -> str | None:
    """Why this work-item did not store the cell of its own at this row-major place."""
    run, tiling = _WorkItem(launch, item), launch.schedule.tiling
    stores = [
        statement
        for statement in ir.statements(launch.function.body)
        if isinstance(statement, ir.Store) and _tensor_of(launch, statement) == tensor
    ]
    made = [store for store in stores if store in run.reached]
    if not made:
        stopped = [run.last] if isinstance(run.last, ir.Return) else stores
        tests = (run.test_on(statement, None) for statement in stopped)
        return next((run.decided(test) for test in tests if test), None)
    store, shape = made[0], made[0].view.layout.shape
    if math.prod(shape) != math.prod(tiling.shape):
        return None
    # Where its tile should start, along the last axes.
    starts = [cells.start for cells in tiling.work_item(*item[1:]).computed]
    for axis, wanted in enumerate(np.unravel_index(flat, shape)):
        found = [run.reached[each][axis] for each in made if each.view == store.view]
        known = [each for each in found if each is not None]
        if len(known) < len(found) or wanted in (reached := np.concatenate(known)):
            continue
        behind = run.flow.ancestry(store, store.index[axis])
        variables = [source for source in behind if not isinstance(source.statement, ir.For)]
        if axis < len(shape) - 2 or reached.min(initial=2**31 - 1) != starts[axis - len(shape)]:
            if variables:
                return run.made(variables[0])
        elif test := run.test_on(store, store.index[axis]):
            return run.decided(test)
        elif loops := [source for source in behind if _is_own_loop(source)]:
            return run.made(loops[0])
        line = launch.listing.line_of[store]
        return f"Its store on line {line} misses that cell:{quoted(launch, line)}"
    test = run.test_on(store, None)
    return run.decided(test) if test else None


def _is_packed(plan: Plan, tensor: str) -> bool:
    return any(each.packing and each.packing.packed == tensor for each in plan.kernels)


def _needed_axes(plan: Plan, tensor: str) -> range:
    """The axes along which the function reads all of this tensor."""
    shape = plan.tensors[tensor].shape
    if _is_packed(plan, tensor):
        return range(_PACKED_K, _PACKED_K + 1)
    for node in plan.graph.nodes if plan.graph else ():
        is_part = isinstance(node, View) and math.prod(node.shape) < math.prod(shape)
        if (is_part or isinstance(node, Move)) and any(x.name == tensor for x in buffers_of(node)):
            return range(0)
        if isinstance(node, Window) and base_of(node.inputs[0]).name == tensor:
            return range(len(shape) - 1, len(shape))  # A stride may pass over pixels.
    return range(len(shape))


def _axis_of(plan: Plan, tensor: str, axis: int, load: ir.Load) -> int | None:
    """Which of a load's coordinates runs along this axis of its tensor, if one does."""
    if _is_packed(plan, tensor):
        return axis
    run = layout_of(plan.tensors[tensor]).runs[axis]
    return next((n for n, runs in enumerate(load.view.layout.axes) if runs == (run,)), None)


def _missed(loaded: Array, noun: str) -> str:
    missing = np.flatnonzero(~loaded)
    count = counted(len(missing), noun) if len(missing) > 1 else noun
    if missing[0] == len(loaded) - len(missing):
        return f"the last {count}"
    if missing[-1] == len(missing) - 1:
        return f"the first {count}"
    return f"{noun} {missing[0]}" + f", nor {len(missing) - 1:,} more" * (len(missing) > 1)


def never_loaded(plan: Plan, launch: Launch) -> Iterator[str]:
    """Rows or columns of an input that no load can reach, and the line that keeps it from them."""
    loaded: dict[tuple[str, int], Array] = {}
    partly = changing_tensors(plan)
    for visit in dryrun.visits(launch.function, [range(n) for n in launch.global_size]):
        load = ir.load_in(visit.statement)
        if load is None or (tensor := _tensor_of(launch, load)) is None or tensor in partly:
            continue
        shape = (load.view.layout if _is_packed(plan, tensor) else plan.tensors[tensor]).shape
        for axis in _needed_axes(plan, tensor):
            seen = loaded.setdefault((tensor, axis), np.zeros(shape[axis], bool))
            own = _axis_of(plan, tensor, axis, load)
            if own is None or (reached := _reached(visit, load, own)) is None:
                seen[:] = True  # It cannot be told.
            else:
                seen[reached[(reached >= 0) & (reached < len(seen))]] = True

    flow = Flow(launch.function)
    by_cause: dict[str, list[str]] = {}
    for (tensor, axis), seen in loaded.items():
        if not seen.all():
            # A loop that never runs is the likeliest cause, so every load counts here.
            loads = [
                (statement, load.index[own])
                for statement in ir.statements(launch.function.body)
                if (load := ir.load_in(statement)) and _tensor_of(launch, load) == tensor
                if (own := _axis_of(plan, tensor, axis, load)) is not None
            ]
            behind = [source for each in loads for source in flow.ancestry(*each)]
            loops = [source for source in behind if _is_own_loop(source)]
            others = [source for source in behind if not isinstance(source.statement, ir.For)]
            source = next(iter(loops + others), None)
            line = launch.listing.line_of[source.statement if source else loads[0][0]]
            verb = "is bounded by the loop on" if loops else "comes from"
            where = f" of {launch.name}" * (len(plan.kernels) > 1)
            cause = f"The index {verb} line {line}{where}:{quoted(launch, line)}"
            noun = {1: "column", 2: "row"}.get(len(plan.tensors[tensor].shape) - axis, "plane")
            missed = _missed(seen, "term" if _is_packed(plan, tensor) else noun)
            by_cause.setdefault(cause, []).append(f"{missed} of {tensor}")
    for cause, parts in by_cause.items():
        yield f"No work-item loaded {', or '.join(parts)}. {cause}"

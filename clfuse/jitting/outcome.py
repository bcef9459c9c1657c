"""What a recorded call returned and changed, and how the same is done with a run's results."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from clfuse.core.errors import UnsupportedError, at_user_line
from clfuse.core.layout import Array, Layout
from clfuse.graph.boxes import may_overlap
from clfuse.graph.changes import Key, changes
from clfuse.graph.nodes import Node
from clfuse.graph.scalars import Scalar
from clfuse.graph.symbolic import SymbolicArray, replay, whole
from clfuse.jitting import kinds
from clfuse.jitting.call import Invocation
from clfuse.jitting.copies import Copy, show
from clfuse.jitting.effects import carry_out
from clfuse.jitting.kinds.base import Leaf, Link
from clfuse.jitting.stand_ins import unfit
from clfuse.jitting.structure import (
    UNKNOWN_METHOD,
    ObjectBuilder,
    in_written_order,
    paths_of,
    take_apart,
)
from clfuse.jitting.write_back import copy_into

RESULT, PRINTED = Link(), Link()
_UNRETURNABLE = (kinds.UNKNOWN, UNKNOWN_METHOD, kinds.FUNCTION, kinds.CLASSES, kinds.MODULE)


class CallRun(NamedTuple):
    things: Sequence[Any]  # the user's objects, by their numbers in the call
    results: Sequence[Any]  # the program's
    floats: Mapping[str, int]  # the numbers of the run-time ones

    @property
    def scalars(self) -> dict[str, float]:
        return {name: float(self.things[number]) for name, number in self.floats.items()}


Source = Callable[[CallRun], Any]


def _thing(number: int, run: CallRun) -> Any:
    return run.things[number]


def _view(x: SymbolicArray, base: Source, run: CallRun) -> Any:
    return replay(x, base(run))


def _in_order(array: Array, order: Layout | None) -> Array:
    """Whether a reshape is a view depends on how its array lies in memory."""
    if order is None:
        return array
    axes = np.argsort([-abs(axis[-1][1]) for axis in order.axes], stable=True)
    return array.transpose(axes).copy().transpose(np.argsort(axes))


class WriteBack(NamedTuple):
    number: int  # of the array
    key: Key
    result: int


def _overlap(views: Sequence[SymbolicArray]) -> bool:
    cells = [x.cells for x in views]
    pairs = itertools.combinations(cells, 2)
    return any(a is None or b is None or may_overlap(a, b) for a, b in pairs)


def _refuse_doubts(results: Iterable[SymbolicArray]) -> None:
    """Of results with memories of their own, NumPy may have two in one."""
    doubts = [x.memory.doubt for x in results if x.memory.doubt and not x.memory.origin]
    for one, other in itertools.combinations(doubts, 2):
        if one is other:
            raise UnsupportedError(one.refusal)


class CallOutcome:
    """`arrays` are the stand-ins for the call's arrays, with the node that each began with."""

    def __init__(
        self,
        call: Invocation,
        copy: Copy,
        result: Any,
        arrays: Mapping[int, tuple[SymbolicArray, Node]],
    ) -> None:
        self._attributes = call.attributes
        self.effects, values = copy.watched.effects()
        known = {id(thing): number for number, thing in copy.made.items()}
        self._rows, things = take_apart(
            {RESULT: result, **values, **({PRINTED: copy.printed} if copy.printed else {})},
            call.attributes,
            call.home,
            known,
        )
        self.outputs: list[Node] = []  # first those that are returned or kept, then the writes
        self._output_rows: list[tuple[int, bool]] = []  # and whether it is that row's base
        self._leaves: dict[int, Source] = {}
        self._orders: dict[int, Layout] = {}  # of outputs that are viewed, and are not row-major
        tensors = {
            number: things[number]
            for number in in_written_order(self._rows, paths_of(self._rows))
            if self._rows[number][0] is kinds.TENSOR and isinstance(things[number], SymbolicArray)
        }
        for number, (kind, facts, *_) in enumerate(self._rows):
            if kind is kinds.UNKNOWN and isinstance(things[number], np.ndarray):
                raise unfit(facts, "a result")
            if kind in _UNRETURNABLE:
                message = (
                    f"The function returns or keeps a {type(things[number]).__name__} that it "
                    "made, which cf.jit cannot make again at each call. Make it outside."
                )
                raise UnsupportedError(at_user_line(message))
            if isinstance(kind, Leaf) and number not in tensors:
                self._leaves[number] = self._from_host(number, things[number], copy)
        self._add_tensors(tensors, {number: x for number, (x, _) in arrays.items()})
        self.writes: list[WriteBack] = []
        for number, (array, first) in arrays.items():
            if array.memory.is_written and array.is_writeable and array.node is not first:
                for key, node in changes(array.node, first):
                    self.writes.append(WriteBack(number, key, len(self.outputs)))
                    self.outputs.append(node)

    @functools.cached_property
    def _only_result(self) -> Source | None:
        """The short way, if there is nothing to do but return one thing or a tuple of such."""
        _, _, keys, (first, *_) = self._rows[0]
        if len(keys) > 1 or self.effects:
            return None
        if type(first) is not int:
            return lambda run: first[1]
        kind, _, _, items = self._rows[first]
        if kind is kinds.TUPLE and all(item in self._leaves for item in items):
            sources = [self._leaves[item] for item in items]
            return lambda run: tuple([source(run) for source in sources])
        return self._leaves.get(first)

    def _from_host(self, number: int, thing: Any, copy: Copy) -> Source:
        kind, facts, _, _ = self._rows[number]
        if kind is kinds.KNOWN:
            return functools.partial(_thing, facts)
        if isinstance(thing, Scalar):
            return lambda run: thing.compute(run.scalars)
        if kind is kinds.TENSOR:  # Such as a mask's selection, which then says why it is none.
            thing = np.asarray(thing)
        if kind in (kinds.ARRAY, kinds.TENSOR):
            return lambda run: thing.copy()
        real = copy.stand_ins.real(thing)
        return lambda run: real

    def _add_tensors(
        self, tensors: Mapping[int, SymbolicArray], arguments: Mapping[int, SymbolicArray]
    ) -> None:
        """Views of an argument, or of one another, are taken again of the real array."""
        numbers = {id(array): number for number, array in arguments.items()}
        families: dict[int, dict[int, SymbolicArray]] = {}
        for number, x in tensors.items():
            families.setdefault(id(whole(x)), {})[number] = x
        _refuse_doubts(next(iter(family.values())) for family in families.values())
        for owner, family in families.items():
            if owner in numbers:
                base: Source = functools.partial(_thing, numbers[owner])
            elif _overlap(list(family.values())):
                number, x = min(family.items(), key=lambda item: item[1].viewed is not None)
                base = self._new_output(number, whole(x), is_base=whole(x) is not x)
                if isinstance(x.memory.order, Layout):
                    self._orders[len(self.outputs) - 1] = x.memory.order
            else:
                self._leaves |= {n: self._new_output(n, x) for n, x in family.items()}
                continue
            self._leaves |= {n: functools.partial(_view, x, base) for n, x in family.items()}

    def _new_output(self, number: int, x: SymbolicArray, is_base: bool = False) -> Source:
        place = len(self.outputs)
        self.outputs.append(x.node)
        self._output_rows.append((number, is_base))
        if x.is_scalar:
            return lambda run: run.results[place][()]
        return lambda run: run.results[place]

    def finish(self, run: CallRun) -> Any:
        """Change the user's objects, and give what the function returns."""
        leaves, short = self._leaves, self._only_result
        if self._orders:
            results = [_in_order(x, self._orders.get(n)) for n, x in enumerate(run.results)]
            run = run._replace(results=results)
        # First all that may fail. A view that is taken here sees the changes all the same.
        values = (
            {RESULT: short(run)}
            if short
            else ObjectBuilder(self._rows, lambda number: leaves[number](run)).build()
        )
        for number, key, place in self.writes:
            copy_into(run.things[number], key, run.results[place])
        if not short:
            carry_out(self.effects, run.things, values)
            show(values.get(PRINTED, ()))
        return values[RESULT]

    def outputs_of(self, call: Invocation, copy: Copy, result: Any) -> list[Any]:
        """What stands in the place of each output, after a run of the function on real arrays."""
        paths, found = paths_of(self._rows), []
        for (number, is_base), node in zip(self._output_rows, self.outputs, strict=False):
            (_, start), *steps = paths[number]
            thing: Any = result if start is RESULT else copy.printed
            if not isinstance(start, Link):
                holder: Any = call.rows[start[0]][0]
                thing = holder.state(copy.made[start[0]])[start[1]]
            for row, key in steps:
                thing = self._rows[row][0].parts(thing, self._attributes)[1][key]
            found.append(thing.base.reshape(node.shape) if is_base else np.asarray(thing))
        return found + [copy.made[number][(*key, ...)] for number, key, _ in self.writes]

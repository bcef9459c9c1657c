"""Carry an interval for every cell through a graph, block by block."""

import functools
import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clfuse.core.blocks import Region, blocks, key_of, operand_region, shape_of
from clfuse.core.layout import Array, DType
from clfuse.graph.cells import Picker, lookups_in, nodes_in
from clfuse.graph.elementwise_bounds import elementwise_bounds
from clfuse.graph.evaluate import leaf_value, overwritable, updated, walk
from clfuse.graph.interval import NOWHERE, Interval, register_type
from clfuse.graph.nodes import Elementwise, Matmul, Move, Node, Reduce, Scan, Update, View, ancestry
from clfuse.graph.root_bounds import root_bounds


@dataclass(frozen=True)
class Latitude:
    """What a right kernel may do, besides rounding."""

    any_order: bool = False  # only the generator promises NumPy's order of arithmetic
    in_half: Container[Node] = ()  # the products of float16 that may be summed in float16
    in_single: bool = False  # whether steps in float64 may be taken in float32
    flushes: bool = False  # whether the device may take a denormal float for zero

    def precision(self, node: Node) -> DType:
        """The narrowest type in which a kernel may work out this node."""
        if node.dtype == np.float64 and self.in_single:
            return np.dtype(np.float32)
        is_product = not isinstance(node, Elementwise) and len(node.inputs) == 2
        may_be_half = isinstance(node, Scan) or (is_product and node in self.in_half)
        return node.dtype if may_be_half else register_type(node.dtype)


class _Bounds:
    """Holds whole what is read out of step. All else is worked out anew for each block."""

    def __init__(self, latitude: Latitude) -> None:
        self.latitude = latitude
        self.held: dict[Node, Array | Interval] = {}

    def _flushed(self, found: Interval) -> Interval:
        return found.maybe_flushed() if self.latitude.flushes else found

    def _step(self, region: Region, node: Node, operands: Sequence[Interval]) -> Interval:
        own, latitude = operand_region(region, node.shape), self.latitude
        if (held := self.held.get(node)) is not None:
            if isinstance(held, Interval):
                return held.part(own)
            return self._flushed(Interval.exactly(held[key_of(own)]))
        precision = latitude.precision(node)
        if isinstance(node, Elementwise):
            found = elementwise_bounds(node, operands, latitude.any_order, precision)
            if found.low.shape != shape_of(own):
                found = found.rearranged(lambda x: np.broadcast_to(x, shape_of(own)))
        else:
            found = root_bounds(node, own, self.part, precision, latitude.flushes)
        # A float16 value is rounded if it passes through memory, and NumPy always rounds it.
        return self._flushed(found.maybe_half() if node.dtype == np.float16 else found)

    def _follows(self, node: Node) -> bool:
        return isinstance(node, Elementwise) and node not in self.held

    def part(self, node: Node, region: Region) -> Interval:
        found: list[Interval] = walk([node], functools.partial(self._step, region), self._follows)
        return found[0]

    def after(self, node: Update, in_place: bool) -> Interval:
        before, dtype = node.inputs[0], register_type(node.dtype)
        old = self.held[before] if in_place else self.whole(before, dtype)
        value = self.whole(node.inputs[1], dtype)
        assert isinstance(old, Interval)

        def field(name: str, is_own: bool = in_place) -> Array:
            own = getattr(old, name)
            own = own if is_own else np.broadcast_to(own, node.shape)
            return updated(own, getattr(value, name), node.layout, is_own)

        is_exact = old.is_exact and value.is_exact
        high = field("high", in_place and is_exact == old.is_exact)
        low = high if is_exact else field("low")
        is_whole = old.is_whole and value.is_whole
        return Interval(low, high, field("may_be_nan"), field("on_step"), is_whole)

    def seen(self, node: View, must_copy: bool) -> Array | Interval:
        source = self.held[node.inputs[0]]
        if not isinstance(source, Interval):
            return node.apply(source)
        return source.rearranged((lambda x: node.apply(x).copy()) if must_copy else node.apply)

    def moved(self, node: Move) -> Interval:
        sources = {x: self.whole(x, register_type(x.dtype)) for x in node.inputs}

        def field(name: str, dtype: DType) -> Array:
            picker = Picker(
                lambda x: np.broadcast_to(getattr(sources[x], name), x.shape),
                lambda x: sources[x].low,
            )
            return picker.whole(node.cells, node.shape, dtype)

        low = field("low", register_type(node.dtype))
        is_whole = all(source.is_whole for source in sources.values())
        if all(source.is_exact for source in sources.values()):
            found = Interval(low, low, is_whole=is_whole)
        else:
            masks = (field(name, np.dtype(bool)) for name in ("may_be_nan", "on_step"))
            found = Interval(low, field("high", low.dtype), next(masks), next(masks), is_whole)
        picks = (x for lookup in lookups_in(node.cells) for x in nodes_in(lookup.cells))
        if any(sources[x].is_open.any() for x in picks):  # Rounding may change an index.
            return replace(
                found.unknown(np.ones(node.shape, bool)), on_step=np.ones(node.shape, bool)
            )
        return found.maybe_half() if node.dtype == np.float16 else found

    def whole(self, node: Node, dtype: DType) -> Interval:
        has_product = any(isinstance(n, Matmul) for n in ancestry([node], self._follows))
        fields: dict[str, Array] = {}
        is_whole = True
        # A block of a scan would need all the blocks before it again.
        cells = math.prod(node.shape) if isinstance(node, Scan) else None
        for region in blocks(node.shape, cells, square=has_product):
            found = self.part(node, region)
            if shape_of(region) == node.shape:
                return found.map(functools.partial(np.asarray, dtype=dtype))
            if not fields:
                fields["low"] = np.empty(node.shape, dtype)
            # An exact result needs no second array, nor a mask that is false everywhere.
            if "high" not in fields and not found.is_exact:
                fields["high"] = fields["low"].copy()
            for mask in ("may_be_nan", "on_step"):
                if mask not in fields and getattr(found, mask).any():
                    fields[mask] = np.zeros(node.shape, bool)
            for name, array in fields.items():
                array[key_of(region)] = getattr(found, name)
            is_whole &= found.is_whole
        low, masks = fields["low"], (fields.get(n, NOWHERE) for n in ("may_be_nan", "on_step"))
        return Interval(low, fields.get("high", low), next(masks), next(masks), is_whole)


def _last_needs(
    nodes: list[Node], held: set[Node], known: Container[Node], outputs: Iterable[Node]
) -> dict[float, list[Node]]:
    """By the number of each node that is held, those that nothing after it needs."""
    last: dict[Node, float] = dict.fromkeys(outputs, math.inf)
    found = defaultdict(list)
    for node in reversed(nodes):
        found[last[node]].append(node)
        when = node.number if node in held else last[node]
        for operand in node.inputs if node not in known else ():
            last[operand] = max(last.get(operand, when), when)
    return found


def bounds(
    outputs: Mapping[str, Node],
    arguments: Mapping[str, Any],
    latitude: Latitude,
    known: Mapping[Node, Array] = {},
) -> dict[str, Interval]:
    """For each output, the values that a right kernel may store, given the `known` values."""
    found = _Bounds(latitude)
    nodes = ancestry(outputs.values(), lambda node: node not in known)
    operands = {
        operand
        for node in nodes
        if node not in known and not isinstance(node, Elementwise | Reduce)
        for operand in node.inputs
    }
    kinds = Move | View | Update | Reduce | Scan
    held = operands | {n for n in nodes if isinstance(n, kinds) or n in known or not n.inputs}
    done = _last_needs(nodes, held, known, outputs.values())
    spent = overwritable(outputs.values(), known)
    with np.errstate(all="ignore"):
        for node in filter(held.__contains__, nodes):
            if isinstance(node, Move):
                found.held[node] = found.moved(node)
            elif node in known or not node.inputs:
                found.held[node] = known[node] if node in known else leaf_value(node, arguments)
            elif isinstance(node, View):
                found.held[node] = found.seen(node, node.inputs[0] in spent)
            elif isinstance(node, Update):
                found.held[node] = found.after(node, node.inputs[0] in spent)
            else:
                found.held[node] = found.whole(node, register_type(node.dtype))
            for each in done.pop(node.number, ()):
                found.held.pop(each, None)
        return {name: found.whole(node, node.dtype) for name, node in outputs.items()}

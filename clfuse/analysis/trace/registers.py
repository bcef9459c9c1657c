"""Follow values through a kernel's variables: from loads to `mma`, and from `mma` to stores.

A record says which cell each access moved. This says which access fills which place of a fragment.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from clfuse.ir import nodes as ir
from clfuse.ir.opcodes import Opcode, Typing, WarpOp

PLACES = 8  # the cells of a piece that one lane holds


class VectorElement(NamedTuple):
    """One element of the vector that a statement loads, stores or sums."""

    statement: ir.Statement
    element: int


class _Origin(NamedTuple):
    part: VectorElement
    half: int | None = None  # of a uint32, if it was packed into one


_Elements = list[frozenset[_Origin]]
_Variables = dict[tuple[str, int], frozenset[_Origin]]
_NONE: frozenset[_Origin] = frozenset()
Places = list[set[VectorElement]]


def _places() -> Places:
    return [set() for _ in range(PLACES)]


@dataclass
class Wiring:
    """For each place of one `mma`'s fragments: what may fill it, or the stores that take it."""

    a: Places = field(default_factory=_places)
    b: Places = field(default_factory=_places)
    sums: Places = field(default_factory=_places)


def is_mma(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.WarpCall) and statement.op is WarpOp.MMA


def _in_half(origins: frozenset[_Origin], half: int) -> frozenset[_Origin]:
    return frozenset(origin._replace(half=half) for origin in origins)


def _halves(origin: _Origin) -> tuple[int, ...]:
    if origin.half is not None:
        return (origin.half,)
    load = ir.load_in(origin.part.statement)
    return (0,) if load and load.view.dtype.itemsize < 4 else (0, 1)


def _joined(first: _Variables, second: _Variables) -> _Variables:
    return {key: first.get(key, _NONE) | second.get(key, _NONE) for key in first | second}


class _Walk:
    """All the rows of an array count as one, and so do all the ways through a branch or loop."""

    def __init__(self) -> None:
        self.held: _Variables = {}
        self.wirings: dict[ir.Statement, Wiring] = defaultdict(Wiring)

    def _value(self, expr: ir.Expr, at: ir.Statement) -> _Elements:
        width = expr.type.width
        if isinstance(expr, ir.Name):
            return [self.held.get((expr.name, n), _NONE) for n in range(width)]
        if isinstance(expr, ir.Load):
            return [frozenset([_Origin(VectorElement(at, n))]) for n in range(width)]
        if isinstance(expr, ir.Const) or expr.op.typing is Typing.TEST:
            return [_NONE] * width
        args = [self._value(arg, at) for arg in expr.args]
        match expr.op, expr.args[-1]:
            case Opcode.ROW, _:
                return args[0]
            case Opcode.LANES, ir.Const(value=first):
                return args[0][first : first + width]
            case Opcode.EVEN | Opcode.ODD, _:
                return args[0][expr.op is Opcode.ODD :: 2]
            case Opcode.PACK, _:
                return ([each for arg in args for each in arg] * width)[:width]
            case Opcode.TO_FRAGMENT, _:
                pairs = zip(args[0][::2], args[0][1::2], strict=True)
                return [_in_half(low, 0) | _in_half(high, 1) for low, high in pairs]
            case Opcode.SHL, _:
                return [_in_half(each, 1) for each in args[0]]
        spread = (arg if len(arg) == width else [_NONE.union(*arg)] * width for arg in args)
        return [_NONE.union(*own) for own in zip(*spread, strict=True)]

    def _set(self, target: ir.Expr, elements: _Elements) -> None:
        first, keeps = 0, False
        while isinstance(target, ir.Op):
            if target.op is Opcode.LANES and isinstance(target.args[1], ir.Const):
                first += target.args[1].value
            keeps |= target.op is Opcode.ROW
            target = target.args[0]
        assert isinstance(target, ir.Name)
        for n, origins in enumerate(elements, first):
            key = target.name, n
            self.held[key] = origins | self.held.get(key, _NONE) if keeps else origins

    def _multiply(self, call: ir.WarpCall) -> None:
        sums, *fragments = (self._value(operand, call) for operand in call.operands)
        wiring = self.wirings[call]
        for places, fragment in zip((wiring.a, wiring.b), fragments, strict=True):
            for pair, origins in enumerate(fragment):
                for origin in origins:
                    for half in _halves(origin):
                        places[2 * pair + half].add(origin.part)
        assert call.target
        self._set(
            call.target, [old | {_Origin(VectorElement(call, n))} for n, old in enumerate(sums)]
        )

    def _store(self, store: ir.Store) -> None:
        for n, origins in enumerate(self._value(store.value, store)):
            for call in filter(is_mma, {origin.part.statement for origin in origins}):
                # A value that is made of several sums, as a row's total is, stands for none.
                places = {each.part.element for each in origins if each.part.statement is call}
                if len(places) == 1:
                    self.wirings[call].sums[places.pop()].add(VectorElement(store, n))

    def _either(self, bodies: list[ir.Body]) -> None:
        before, after = self.held, self.held
        for body in bodies:
            self.held = dict(before)
            self.body(body)
            after = _joined(after, self.held)
        self.held = after

    def body(self, body: ir.Body) -> None:
        for statement in body:
            match statement:
                case ir.Declare(name=name, value=value):
                    unset = [_NONE] * name.type.width
                    self._set(name, self._value(value, statement) if value else unset)
                case ir.Assign(target=target, value=value):
                    self._set(target, self._value(value, statement))
                case ir.Store():
                    self._store(statement)
                case ir.WarpCall(op=WarpOp.MMA):
                    self._multiply(statement)
                case ir.WarpCall(target=target, twin=twin) if twin:
                    self.body(twin)
                case ir.WarpCall(target=target) | ir.Atomic(target=target) if target:
                    self._set(target, [_NONE] * target.type.width)  # It is another item's value.
                case ir.If(branches=branches):
                    self._either([branch.body for branch in branches])
                case ir.For(body=inner):
                    before = None
                    while before != self.held:
                        before = self.held
                        self._either([inner])


def wirings_of(function: ir.Function) -> dict[ir.Statement, Wiring]:
    """For each `mma` of the kernel, in the order of its text."""
    walk = _Walk()
    walk.body(function.body)
    return dict(walk.wirings)

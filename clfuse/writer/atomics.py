"""The atomics of `KernelWriter`: changes to memory that many work-items may make at once."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import Any

from clfuse.core.layout import DType
from clfuse.ir import nodes as ir
from clfuse.ir.opcodes import AtomicOp
from clfuse.writer.access import Transfer
from clfuse.writer.builder import Builder, misuse
from clfuse.writer.control import Index
from clfuse.writer.functions import Operand
from clfuse.writer.sampler import Sampler, Tensor
from clfuse.writer.tile import Tile, fitted
from clfuse.writer.value import declare

Target = Tensor | Sampler
At = Sequence[Index]

_DTYPES: dict[str, DType] = {"i": ir.INT, "u": ir.UINT, "f": ir.FLOAT}


class Atomics:
    """Each changes the cells at `at` as `store` would, one by one, and gives what they held."""

    _builder: Builder
    _old_values: set[str]  # the variables that take what the cells held

    def _transfer(
        self, tensor: Any, at: Any, shape: Any, dilation: Any = (1, 1), where: Tile | None = None
    ) -> Transfer:
        raise NotImplementedError

    def _atomic(
        self, op: AtomicOp, target: Target, at: At, operands: list[Operand], where: Tile | None
    ) -> Tile:
        builder, what = self._builder, f"atomic_{op.name.lower()}"
        places = at if isinstance(at, tuple | list) else (at,)
        shapes = [each.shape for each in (*operands, *places, where) if isinstance(each, Tile)]
        rows, columns = (max(sizes) for sizes in zip((1, 1), *shapes, strict=True))
        transfer = self._transfer(target, at, (rows, columns), where=where)
        view, allowed = transfer.sampler.view, [_DTYPES[kind] for kind in op.kinds]
        if not transfer.sampler.writable:
            raise misuse(f"{view.buffer} is an input, which a kernel never changes.")
        if view.dtype not in allowed:
            remedy = "" if view.local else " A result has the dtype that the reference gives it."
            raise misuse(
                f"{what} takes a tensor of {' or '.join(map(str, allowed))}, but {view.buffer} "
                f"holds {view.dtype}.{remedy}"
            )
        values = [fitted(each, transfer.shape, view.dtype, builder) for each in operands]
        old = declare(builder, builder.name("old", everywhere=True), transfer.shape, view.dtype)
        self._old_values.update(
            name for start, width in old.segments for name in _names(old.at(ir.ZERO, start, width))
        )
        transfer.update(op, values, old)
        return Tile(old)

    def atomic_add(
        self, target: Target, at: At, value: Operand, *, where: Tile | None = None
    ) -> Tile:
        """Add to cells of int32, uint32 or float32."""
        return self._atomic(AtomicOp.ADD, target, at, [value], where)

    def atomic_min(
        self, target: Target, at: At, value: Operand, *, where: Tile | None = None
    ) -> Tile:
        """Lower cells of int32 or uint32 to `value`, if they hold more."""
        return self._atomic(AtomicOp.MIN, target, at, [value], where)

    def atomic_max(
        self, target: Target, at: At, value: Operand, *, where: Tile | None = None
    ) -> Tile:
        """Raise cells of int32 or uint32 to `value`, if they hold less."""
        return self._atomic(AtomicOp.MAX, target, at, [value], where)

    def atomic_exchange(
        self, target: Target, at: At, value: Operand, *, where: Tile | None = None
    ) -> Tile:
        """Put `value` in cells of int32, uint32 or float32."""
        return self._atomic(AtomicOp.EXCHANGE, target, at, [value], where)

    def atomic_compare_exchange(
        self,
        target: Target,
        at: At,
        expected: Operand,
        value: Operand,
        *,
        where: Tile | None = None,
    ) -> Tile:
        """Put `value` in cells of int32 or uint32, if they hold `expected`."""
        return self._atomic(AtomicOp.COMPARE_EXCHANGE, target, at, [expected, value], where)


def _names(part: object) -> Iterator[str]:
    """Every name in an expression, a statement or a tuple of them."""
    if isinstance(part, ir.Name):
        yield part.name
    elif isinstance(part, tuple | ir.Op | ir.Load | ir.Statement):
        for inner in part if isinstance(part, tuple) else vars(part).values():
            yield from _names(inner)


def _reads(statement: ir.Statement) -> object:
    """Its parts, but for its inner blocks and the variable that it sets."""
    match statement:
        case ir.Declare():
            return statement.value
        case ir.Assign(target=target) | ir.Atomic(target=target):
            return tuple(part for part in vars(statement).values() if part is not target)
        case ir.If():
            return tuple(branch.condition for branch in statement.branches)
        case ir.WarpCall():
            return statement.operands, statement.places
        case ir.For():
            return statement.start, statement.stop
    return statement


def _without(body: ir.Body, unread: Set[str]) -> Iterator[ir.Statement]:
    for statement in body:
        match statement:
            case ir.Declare(name=target) | ir.Assign(target=target) if _sets(target, unread):
                pass
            case ir.Atomic(target=old) if _sets(old, unread):
                yield replace(statement, target=None)
            case ir.If():
                branches = (
                    each._replace(body=tuple(_without(each.body, unread)))
                    for each in statement.branches
                )
                yield replace(statement, branches=tuple(branches))
            case ir.For():
                if (inner := tuple(_without(statement.body, unread))) or not statement.body:
                    yield replace(statement, body=inner)
            case _:
                yield statement


def _sets(target: ir.Expr | None, variables: Set[str]) -> bool:
    return next(_names(target), None) in variables


def without_unread(body: ir.Body, old_values: Set[str]) -> ir.Body:
    """Most atomics are made for their effect, and print as a bare call."""
    if not old_values:
        return body
    read = {name for statement in ir.statements(body) for name in _names(_reads(statement))}
    return tuple(_without(body, old_values - read))

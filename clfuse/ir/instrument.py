"""The tracing pass: make a kernel check and log its own memory accesses.

A record in the log is the work-item's row-major number in the launch, the number of the access
among `sites`, and the access's coordinates.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from clfuse.core.layout import Layout
from clfuse.ir import nodes as ir
from clfuse.ir.opcodes import Opcode
from clfuse.ir.verify import verify

LOG, CURSOR = "cl_trace_log", "cl_trace_cursor"  # No user's name can start with cl_.
_SLOT = ir.Name(ir.INDEX, "cl_trace_slot")
_ITEM = ir.Name(ir.INDEX, "cl_trace_item")


@dataclass(frozen=True)
class Site:
    """One load or store in the source."""

    statement: ir.Statement
    access: ir.Access
    through_local: bool = False


@dataclass(frozen=True)
class Instrumented:
    function: ir.Function
    sites: tuple[Site, ...]
    record_length: int


def sites_in(statement: ir.Statement) -> list[Site]:
    access = ir.access_in(statement)
    if isinstance(access, ir.Load) and access.mirrors:
        return [Site(statement, access), Site(statement, access.mirrors, through_local=True)]
    return [Site(statement, access)] if access else []


def _below(value: ir.Expr, limit: int) -> ir.Expr:
    """0 <= value < limit, in one unsigned comparison."""
    unsigned = ir.Type(ir.UINT)
    return ir.Op(
        ir.FLAG,
        Opcode.LT,
        (ir.Op(unsigned, Opcode.CONVERT, (value,)), ir.Const(unsigned, int(limit))),
    )


def _lane(access: ir.Access, lane: int) -> tuple[ir.Expr, ...]:
    return (
        *access.index[:-1],
        *(ir.index_op(Opcode.ADD, last, lane) for last in access.index[-1:]),
    )


def _inside(view: ir.BufferView, index: tuple[ir.Expr, ...]) -> list[ir.Expr]:
    return [
        _below(place, size)
        for place, size in zip(index, view.layout.shape, strict=True)
        if not (isinstance(place, ir.Const) and 0 <= place.value < size)
    ]


class _Pass:
    def __init__(
        self, function: ir.Function, capacity: int, reach: Mapping[str, range] | None
    ) -> None:
        self.capacity, self.reach = capacity, reach
        self.sites = [site for s in ir.statements(function.body) for site in sites_in(s)]
        self.numbers = {site.access: number for number, site in enumerate(self.sites)}
        self.length = 2 + max((len(site.access.index) for site in self.sites), default=0)
        self.log = ir.BufferView(LOG, ir.INT, Layout.dense((capacity, self.length)))

    def body(self, body: ir.Body) -> ir.Body:
        return tuple(new for statement in body for new in self._statement(statement))

    def _statement(self, statement: ir.Statement) -> list[ir.Statement]:
        if isinstance(statement, ir.For):
            return [replace(statement, body=self.body(statement.body))]
        if isinstance(statement, ir.If):
            branches = (b._replace(body=self.body(b.body)) for b in statement.branches)
            return [ir.If(tuple(branches))]
        if isinstance(statement, ir.Print) and self.reach is None:
            return []
        access = ir.access_in(statement)
        if access is None:
            return [statement]
        ends = dict.fromkeys(
            test
            for lane in (0, access.type.width - 1)
            for test in _inside(access.view, _lane(access, lane))
        )
        whole = ir.all_of(ends) or ir.Const(ir.FLAG, True)
        record = self._record(access)
        logs_all = self.reach is None and not access.view.local
        first = [record] if logs_all else []
        if self.reach is None and isinstance(access, ir.Load) and access.mirrors:
            first.append(self._record(access.mirrors))
        stray = (*([] if logs_all else [record]), *self._lane_by_lane(statement, access))
        return [*first, ir.If((ir.Branch(whole, (statement,)), ir.Branch(None, stray)))]

    def _record(self, access: ir.Access) -> ir.Statement:
        fields = (_ITEM, ir.as_expr(self.numbers[access]), *access.index)
        stores = [ir.Store(self.log, (_SLOT, ir.as_expr(n)), f) for n, f in enumerate(fields)]
        claim = ir.Assign(_SLOT, ir.Op(ir.INDEX, Opcode.ATOMIC_INC, (ir.Name(ir.INDEX, CURSOR),)))
        write = ir.If((ir.Branch(_below(_SLOT, self.capacity), tuple(stores)),))
        return ir.If((ir.Branch(ir.Const(ir.FLAG, True), (claim, write)),))

    def _allowed(self, view: ir.BufferView, index: tuple[ir.Expr, ...]) -> ir.Expr:
        if self.reach is None or view.local:
            return ir.all_of(_inside(view, index)) or ir.Const(ir.FLAG, True)
        reach = self.reach[view.buffer]
        return _below(
            ir.index_op(Opcode.SUB, ir.address(view.layout, index), reach.start), len(reach)
        )

    def _lane_by_lane(self, statement: ir.Statement, access: ir.Access) -> list[ir.Statement]:
        """The part of a stray access that may be made."""
        view, width = access.view, access.type.width
        indices = [_lane(access, lane) for lane in range(width)]
        if isinstance(access, ir.Store):
            value = ir.Name(access.type, "cl_trace_value")
            stores = (
                ir.Branch(
                    self._allowed(view, index), (ir.Store(view, index, ir.lanes(value, n, 1)),)
                )
                for n, index in enumerate(indices)
            )
            return [ir.Declare(value, value=access.value), *(ir.If((store,)) for store in stores)]
        kind = ir.Type(access.type.dtype)
        zero = ir.Const(kind, 0.0 if kind.dtype.kind == "f" else 0)
        lanes: list[ir.Expr] = [
            ir.Op(
                kind, Opcode.SELECT, (self._allowed(view, index), ir.Load(kind, view, index), zero)
            )
            for index in indices
        ]
        assert isinstance(statement, ir.Assign)
        return [
            replace(statement, value=ir.substitute(statement.value, access, ir.pack(lanes, width)))
        ]


def instrument(
    function: ir.Function, capacity: int, reach: Mapping[str, range] | None = None
) -> Instrumented:
    """Log up to `capacity` accesses.

    Without `reach`, every global access is logged, and none outside its tensor is made. With it,
    only those outside are logged, and they are made if within `reach[argument]` of its start.
    """
    traced = _Pass(function, capacity, reach)
    item: ir.Expr = ir.ZERO
    for dimension in reversed(range(len(function.local_size))):
        size, place = (
            ir.Op(ir.INDEX, op, (ir.as_expr(dimension),))
            for op in (Opcode.GLOBAL_SIZE, Opcode.GLOBAL_ID)
        )
        item = ir.index_op(Opcode.ADD, ir.index_op(Opcode.MUL, item, size), place)
    extra = [ir.Argument(name, name, name, ir.INT, "out") for name in (LOG, CURSOR)]
    body = (ir.Declare(_ITEM, value=item), ir.Declare(_SLOT), *traced.body(function.body))
    changed = replace(function, arguments=(*function.arguments, *extra), body=body)
    return Instrumented(verify(changed, traceable=False), tuple(traced.sites), traced.length)

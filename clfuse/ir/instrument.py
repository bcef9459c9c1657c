"""The recording pass over IR: a kernel checks its own accesses, and keeps the log of `record`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from clfuse.core.layout import DType, Layout
from clfuse.ir import nodes as ir
from clfuse.ir import warps
from clfuse.ir.barriers import with_closing_barriers, with_loops_guarded
from clfuse.ir.opcodes import AtomicOp, Opcode
from clfuse.ir.record import CURSORS, LOG, MARKS, VALUES, Cursor, Field, Kind, Memory, Site, Space
from clfuse.ir.verify import verify

_UINT = ir.Type(ir.UINT)
_ANY_LENGTH = Layout.dense((2**31 - 1,))
_CURSORS = ir.BufferView(CURSORS, ir.UINT, _ANY_LENGTH)
# No user's name can start with cl_.
_ITEM, _LOCAL_INTERVAL, _GLOBAL_INTERVAL = (
    ir.Name(ir.INDEX, f"cl_trace_{name}") for name in ("item", "local", "global")
)
_ROW, _BYTE = (ir.Name(_UINT, f"cl_trace_{name}") for name in ("row", "byte"))
_PATH_FACTOR = 0x9E3779B1


@dataclass(frozen=True)
class Instrumented:
    """Its last arguments are LOG, VALUES once for each type that it stores, and CURSORS."""

    function: ir.Function
    statements: tuple[ir.Statement, ...]  # that of each site
    memories: tuple[Memory, ...]
    row_length: int


def site_of(statement: ir.Statement, line: int) -> Site:
    if isinstance(statement, ir.WarpCall):
        return Site(line, MARKS[statement.op], "local")
    if (access := ir.access_in(statement)) is None:
        return Site(line, "barrier")
    kinds: dict[type, Kind] = {ir.Load: "load", ir.Store: "store", ir.Atomic: "atomic"}
    space: Space = "local" if access.view.local else "global"
    size = access.type.width * access.view.dtype.itemsize
    is_staged = isinstance(access, ir.Store) and access.is_staged
    return Site(line, kinds[type(access)], space, size, is_staged=is_staged)


def _is_mark(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.WarpCall) and statement.op in MARKS


def _memories(function: ir.Function) -> tuple[Memory, ...]:
    return (
        *(Memory(a.name, "global") for a in function.arguments if a.kind != "scalar"),
        *(
            Memory(view.buffer, "local", tuple(map(int, view.layout.shape)), view.dtype)
            for view in function.local_arrays
        ),
    )


def _values(dtype: DType) -> ir.BufferView:
    return ir.BufferView(f"{VALUES}_{dtype}", dtype, _ANY_LENGTH)


def _signed(value: ir.Expr) -> ir.Expr:
    return ir.Op(ir.INDEX, Opcode.CONVERT, (value,))


def _when(condition: ir.Expr, *body: ir.Statement) -> ir.Statement:
    return ir.If((ir.Branch(condition, body),))


def _block(*body: ir.Statement) -> ir.Statement:
    return _when(ir.Const(ir.FLAG, True), *body)


def _claim(cursor: Cursor, amount: int, start: ir.Name) -> ir.Statement:
    index, operands = (ir.as_expr(int(cursor)),), (ir.Const(_UINT, amount),)
    return ir.Atomic(AtomicOp.ADD, _CURSORS, index, operands, start)


def _fits(start: ir.Name, amount: int, room: Cursor) -> ir.Expr:
    end = ir.Op(_UINT, Opcode.ADD, (start, ir.Const(_UINT, amount)))
    return ir.compare(Opcode.LE, end, ir.Load(_UINT, _CURSORS, (ir.as_expr(int(room)),)))


def _offset(access: ir.Access) -> ir.Expr:
    position, size = ir.position(access.view, access.index), access.view.dtype.itemsize
    for op, end in ((Opcode.MIN, (2**31 - 1) // size), (Opcode.MAX, -(2**31 - 1) // size + 1)):
        position = ir.Op(ir.INDEX, op, (position, ir.as_expr(end)))
    return ir.index_op(Opcode.MUL, position, size)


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


def _stays_inside(call: ir.WarpCall) -> ir.Expr:
    def box(place: ir.FirstCell, *last: ir.Expr | int) -> ir.Expr:
        corners = place.at, warps.moved(place, *last)
        tests = dict.fromkeys(test for at in corners for test in _inside(place.view, at))
        return ir.all_of(tests) or ir.Const(ir.FLAG, True)

    if call.target:
        return box(call.places[0], warps.PIECE - 1, warps.PIECE - 1)
    (to, source), (count,) = call.places, call.operands
    is_read = ir.Op(
        ir.FLAG,
        Opcode.AND,
        (
            _below(ir.index_op(Opcode.SUB, count, 1), warps.CHUNK),
            box(source, ir.index_op(Opcode.SUB, count, 1)),
        ),
    )
    is_safe = ir.Op(ir.FLAG, Opcode.OR, (ir.compare(Opcode.EQ, count, 0), is_read))
    return ir.Op(ir.FLAG, Opcode.AND, (box(to, warps.CHUNK - 1), is_safe))


class _Pass:
    def __init__(self, function: ir.Function, reach: Mapping[str, range] | None) -> None:
        self.reach, self.memories = reach, _memories(function)
        self.statements = [
            each
            for each in ir.statements(function.body)
            if ir.access_in(each) or isinstance(each, ir.Barrier) or _is_mark(each)
        ]
        self.numbers = {statement: number for number, statement in enumerate(self.statements)}
        accesses = list(filter(None, map(ir.access_in, self.statements)))
        self.length = len(Field) + max((len(access.index) for access in accesses), default=0)
        self.log = ir.BufferView(LOG, ir.INT, Layout.dense((2**31 // self.length, self.length)))
        self.stored = list(dict.fromkeys(a.view.dtype for a in accesses if isinstance(a, ir.Store)))
        # A driver may take the address of a whole chunk of halves for aligned.
        chunks = [16 for a in accesses if isinstance(a, ir.Store) and a.type == (ir.HALF, 8)]
        self.alignment = max([4, *chunks, *(dtype.itemsize for dtype in self.stored)])

    def body(self, body: ir.Body, path: ir.Expr) -> ir.Body:
        return tuple(new for statement in body for new in self._statement(statement, path))

    def _statement(self, statement: ir.Statement, path: ir.Expr) -> list[ir.Statement]:
        if isinstance(statement, ir.For):
            return [self._loop(statement, path)]
        if isinstance(statement, ir.If):
            branches = (b._replace(body=self.body(b.body, path)) for b in statement.branches)
            return [ir.If(tuple(branches))]
        if isinstance(statement, ir.WarpCall) and statement.twin:
            twin = self.body(statement.twin, path)
            if self.reach is None:
                return [_block(*twin)]
            # Where it is safe the call itself is made, so that a check on NVIDIA tests the PTX.
            return [
                ir.If((ir.Branch(_stays_inside(statement), (statement,)), ir.Branch(None, twin)))
            ]
        if _is_mark(statement) and self.reach is None:
            return [self._record(statement, path)]
        if isinstance(statement, ir.Print) and self.reach is None:
            return []
        if isinstance(statement, ir.Barrier) and self.reach is None:
            counts = [_LOCAL_INTERVAL, *[_GLOBAL_INTERVAL] * statement.fences_global]
            passed = (ir.Assign(count, ir.index_op(Opcode.ADD, count, 1)) for count in counts)
            return [self._record(statement, path), statement, *passed]
        access = ir.access_in(statement)
        if access is None:
            return [statement]
        ends = dict.fromkeys(
            test
            for lane in (0, access.type.width - 1)
            for test in _inside(access.view, _lane(access, lane))
        )
        whole = ir.all_of(ends) or ir.Const(ir.FLAG, True)
        record, logs_all = self._record(statement, path), self.reach is None
        stray = (*[record] * (not logs_all), *self._lane_by_lane(statement, access))
        return [
            *[record] * logs_all,
            ir.If((ir.Branch(whole, (statement,)), ir.Branch(None, stray))),
        ]

    def _loop(self, loop: ir.For, outer: ir.Expr) -> ir.Statement:
        if self.reach is not None or not any(s in self.numbers for s in ir.statements(loop.body)):
            return replace(loop, body=self.body(loop.body, outer))
        path = ir.Name(_UINT, f"{outer.name}_" if isinstance(outer, ir.Name) else "cl_trace_path")
        first = ir.Op(_UINT, Opcode.MUL, (outer, ir.Const(_UINT, _PATH_FACTOR)))
        step = ir.Assign(path, ir.Op(_UINT, Opcode.ADD, (path, ir.Const(_UINT, 1))))
        body = (step, *self.body(loop.body, path))
        return _block(ir.Declare(path, value=first), replace(loop, body=body))

    def _record(self, statement: ir.Statement, path: ir.Expr) -> ir.Statement:
        access, site = ir.access_in(statement), self.numbers[statement]
        if access:
            site += [memory.name for memory in self.memories].index(access.view.buffer) << 16
        keeps_value = isinstance(statement, ir.Store) and self.reach is None
        pending = statement.operands if isinstance(statement, ir.WarpCall) else ()
        fields: dict[int, ir.Expr] = {
            Field.ITEM: _ITEM,
            Field.SITE: ir.as_expr(site),
            Field.OFFSET: _offset(access) if access else next(iter(pending), ir.ZERO),
            Field.LOCAL_INTERVAL: _LOCAL_INTERVAL,
            Field.GLOBAL_INTERVAL: _GLOBAL_INTERVAL,
            Field.PATH: _signed(path),
            Field.VALUE: _signed(_BYTE) if keeps_value else ir.ZERO,
            **dict(enumerate(access.index if access else (), start=len(Field))),
        }
        row = (
            ir.Store(self.log, (_signed(_ROW), ir.as_expr(int(n))), value)
            for n, value in fields.items()
        )
        return _block(
            *(self._keep(statement) if isinstance(statement, ir.Store) and keeps_value else ()),
            ir.Declare(_ROW),
            _claim(Cursor.ROWS, 1, _ROW),
            _when(_fits(_ROW, 1, Cursor.MAX_ROWS), *row),
        )

    def _keep(self, store: ir.Store) -> list[ir.Statement]:
        dtype = store.view.dtype
        size = -(-store.type.width * dtype.itemsize // self.alignment) * self.alignment
        place = ir.index_op(Opcode.DIV, _signed(_BYTE), dtype.itemsize)
        copy = ir.Store(_values(dtype), (place,), store.value)
        claim = _claim(Cursor.BYTES, size, _BYTE)
        return [ir.Declare(_BYTE), claim, _when(_fits(_BYTE, size, Cursor.MAX_BYTES), copy)]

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
        if isinstance(access, ir.Atomic):
            skipped = [ir.Assign(access.target, zero)] if access.target else []
            made = ir.Branch(self._allowed(view, access.index), (access,))
            return [ir.If((made, *[ir.Branch(None, tuple(skipped))] * len(skipped)))]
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


def instrument(function: ir.Function, reach: Mapping[str, range] | None = None) -> Instrumented:
    """Without `reach`, every access and barrier is logged, and no stray access is made.

    With it, only those outside are logged, and they are made if within `reach[argument]`.
    """
    traced = _Pass(function, reach)
    item: ir.Expr = ir.ZERO
    for dimension in reversed(range(len(function.local_size))):
        size, place = (
            ir.Op(ir.INDEX, op, (ir.as_expr(dimension),))
            for op in (Opcode.GLOBAL_SIZE, Opcode.GLOBAL_ID)
        )
        item = ir.index_op(Opcode.ADD, ir.index_op(Opcode.MUL, item, size), place)
    views = (traced.log, *map(_values, traced.stored), _CURSORS)
    extra = [ir.Argument(v.buffer, v.buffer, v.buffer, v.dtype, "out") for v in views]
    recording = traced.body(function.body, ir.Const(_UINT, 0))
    recording = with_loops_guarded(recording, ir.compare(Opcode.GE, _ITEM, 0))
    body = (
        ir.Declare(_ITEM, value=item),
        *(ir.Declare(count, value=ir.ZERO) for count in (_LOCAL_INTERVAL, _GLOBAL_INTERVAL)),
        *with_closing_barriers(recording),
    )
    changed = verify(
        replace(function, arguments=(*function.arguments, *extra), body=body), traceable=False
    )
    return Instrumented(changed, tuple(traced.statements), traced.memories, traced.length)

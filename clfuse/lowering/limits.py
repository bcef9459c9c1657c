"""Refuse a kernel that needs more than its device has, before it is built."""

import math
from collections.abc import Iterator

from clfuse.core.errors import LimitError, UnsupportedError
from clfuse.core.target import Target
from clfuse.ir import nodes as ir

# The rest of a stack is for what the compiler adds, such as addresses and spilt registers.
_USABLE_STACK = 2 / 3
# A kernel that records its accesses was measured to keep up to this many times as much.
_RECORDING = 2


def _bytes(declared: ir.Declare, function: ir.Function) -> int:
    sizes = {define.name: define.value for define in function.defines}

    def value(expr: ir.Expr) -> int:
        if isinstance(expr, ir.Op):
            return int(ir.INDEX_OPS[expr.op](*map(value, expr.args)))
        assert not isinstance(expr, ir.Load)
        return int(sizes[expr.name] if isinstance(expr, ir.Name) else expr.value)

    dtype, width = declared.name.type
    return value(declared.rows or ir.ONE) * width * max(dtype.itemsize, 4 * (dtype.kind == "f"))


def saved_bytes(function: ir.Function, unroll: bool = True) -> int:
    """An estimate of what one work-item keeps on a stack that its group shares.

    A CPU runs a group's items in turn up to each barrier, and sets aside every value that is new
    since the last. It treats the steps of a loop likewise, unless some items have returned.
    """
    changed: set[str] = set()
    has_barrier = any(map(ir.waits, ir.statements(function.body)))

    def save(scope: dict[str, int]) -> int:
        size = sum(scope.get(name, 0) for name in changed)
        changed.clear()
        return size

    def walk(body: ir.Body, scope: dict[str, int]) -> int:
        total = 0
        for statement in body:
            if isinstance(statement, ir.Declare):
                scope = {**scope, statement.name.name: _bytes(statement, function)}
                changed.add(statement.name.name)
            elif isinstance(statement, ir.Assign | ir.Atomic | ir.WarpCall):
                changed.update(ir.assignments((statement,)))
                total += save(scope) if ir.exchanges(statement) else 0
            elif isinstance(statement, ir.Barrier):
                total += save(scope)
            elif isinstance(statement, ir.If):
                inner = (each for branch in statement.branches for each in branch.body)
                if not has_barrier and any(isinstance(each, ir.Return) for each in inner):
                    break
                total += sum(walk(branch.body, scope) for branch in statement.branches)
            elif isinstance(statement, ir.For) and statement.unroll and unroll:
                total += walk(statement.body, scope)
            elif isinstance(statement, ir.For):
                carried = sum(scope.get(name, 0) for name in ir.assignments(statement.body))
                total += save(scope) + carried + walk(statement.body, scope) + save(scope)
        return total

    return walk(function.body, {})


def _types(function: ir.Function) -> Iterator[ir.Type]:
    yield from (ir.Type(argument.dtype) for argument in function.arguments)
    for statement in ir.statements(function.body):
        pending = list(vars(statement).values())
        while pending:
            if isinstance(part := pending.pop(), ir.Expr):
                yield part.type
                pending += vars(part).values()
            elif isinstance(part, tuple):
                pending += part


def _room(function: ir.Function, target: Target) -> float:
    """For each work-item of a group."""
    items = math.prod(function.local_size)
    is_shared = target.group_stack_bytes and items > 1
    return (target.group_stack_bytes or 0) * _USABLE_STACK / items if is_shared else math.inf


def _check_stack(function: ir.Function, target: Target, when: str = "", factor: int = 1) -> None:
    room, items = _room(function, target), math.prod(function.local_size)
    if room < math.inf and (each := factor * saved_bytes(function)) > room:
        raise LimitError(
            f"The kernel {function.name} keeps about {each:,} bytes for each of a group's "
            f"{items:,} work-items{when}, but {target.name} has room for {int(room):,}. Choose a "
            f"smaller tile, or a work_group of at most {max(int(room * items / each), 1):,} "
            "work-items."
        )


def must_unroll_recording(function: ir.Function, target: Target) -> bool:
    """Loops build sooner, but a large group may have no room for their variables, or for any."""
    _check_stack(function, target, " while its accesses are recorded", _RECORDING)
    return _RECORDING * saved_bytes(function, unroll=False) > _room(function, target)


def check_limits(function: ir.Function, target: Target) -> None:
    if not target.has_int64 and any(
        dtype.kind in "iu" and dtype.itemsize == 8 for dtype, _ in _types(function)
    ):
        raise UnsupportedError(
            f"The kernel {function.name} computes in 64-bit integers, which {target.name} lacks. "
            "Use np.int32, and np.float32 for sums, which widen any integer; or choose "
            "another of cf.devices() with device=."
        )
    _check_stack(function, target)

"""The rules that every kernel's IR keeps, each as one function, and the walk that applies them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from clfuse.core.layout import DType
from clfuse.ir import nodes as ir
from clfuse.ir.errors import IRError, unknown_node
from clfuse.ir.opcodes import Opcode, Typing
from clfuse.ir.spelling import register_type
from clfuse.ir.warps import FRAGMENT, LANES, SUMS

_WIDTHS = (1, 2, 3, 4, 8, 16)


class _Binding(NamedTuple):
    type: ir.Type
    is_array: bool = False
    is_variable: bool = False  # not a #define, an argument or a loop's counter


class _Buffer(NamedTuple):
    dtype: DType
    is_local: bool
    is_writable: bool


_Scope = dict[str, _Binding]


def _spelt(*types: ir.Type) -> str:
    return ", ".join(f"{kind.dtype}" + f"×{kind.width}" * (kind.width != 1) for kind in types)


def check_width(kind: ir.Type) -> None:
    if kind.width not in _WIDTHS:
        raise IRError(f"OpenCL has no vector of {kind.width} lanes")


def check_type(what: str, expr: ir.Expr, wanted: ir.Type) -> None:
    if expr.type != wanted:
        raise IRError(f"{what} is {_spelt(expr.type)}, but must be {_spelt(wanted)}")


def check_opcode(expr: ir.Op) -> None:
    if not isinstance(expr.op, Opcode):
        raise IRError(f"{expr.op!r} is not an opcode")


def check_arity(expr: ir.Op) -> None:
    count, arity = len(expr.args), expr.op.arity
    if count != (arity or max(count, 1)):
        raise IRError(f"{expr.op.name} takes {arity or '1 or more'} operands, not {count}")


def _is_constant_in(expr: ir.Expr, low: int, high: int) -> bool:
    return isinstance(expr, ir.Const) and expr.type == ir.INDEX and low <= expr.value <= high


def _types_fit(expr: ir.Op, types: list[ir.Type]) -> bool:
    result, first = expr.type, types[0]
    match expr.op.typing:
        case Typing.SAME:
            return types.count(result) == len(types)
        case Typing.TEST:
            return types.count(first) == len(types) and result == (ir.BOOL, first.width)
        case Typing.SELECT:
            return types == [(ir.BOOL, result.width), result, result]
        case Typing.CONVERT:
            return first.width == result.width and first.dtype != ir.BOOL
        case Typing.SCALE:
            return types == [result, (ir.INT, result.width)]
        case Typing.ROW:
            return types == [result, ir.INDEX] and isinstance(expr.args[0], ir.Name)
        case Typing.LANES:
            last_start = first.width - result.width
            return first.dtype == result.dtype and _is_constant_in(expr.args[1], 0, last_start)
        case Typing.HALF:
            return first == result._replace(width=2 * result.width) and result.width > 1
        case Typing.BITS:
            return first.width * first.dtype.itemsize == result.width * result.dtype.itemsize
        case Typing.PACK:
            is_full = sum(kind.width for kind in types) in (1, result.width)
            return is_full and all(kind.dtype == result.dtype for kind in types)
        case Typing.FRAGMENT:
            return (first, result) == (SUMS, FRAGMENT)
        case Typing.ID:
            return result == ir.INDEX and _is_constant_in(expr.args[0], 0, 2)
        case Typing.ATOMIC:
            return first == result and result.width == 1 and isinstance(expr.args[0], ir.Name)


def check_operand_types(expr: ir.Op) -> None:
    types = [arg.type for arg in expr.args]
    worked_on = types[0] if expr.op.typing is Typing.TEST else expr.type
    if worked_on.dtype.kind not in expr.op.kinds or not _types_fit(expr, types):
        raise IRError(f"{expr.op.name} cannot make {_spelt(expr.type)} of {_spelt(*types)}")


def check_in_scope(name: ir.Name, scope: _Scope, *, as_array: bool) -> None:
    binding = scope.get(name.name)
    if binding is None:
        raise IRError(f"{name.name} is not declared where it is used")
    check_type(name.name, name, binding.type)
    if binding.is_array != as_array:
        raise IRError(f"{name.name} is {'not ' * as_array}an array of rows")


def check_declared_once(name: str, declared_here: set[str]) -> None:
    if name in declared_here:
        raise IRError(f"{name} is declared twice in one block")


def check_assignable(target: ir.Expr, scope: _Scope) -> None:
    while isinstance(target, ir.Op) and target.op in (Opcode.ROW, Opcode.LANES):
        target = target.args[0]
    if not isinstance(target, ir.Name) or not scope[target.name].is_variable:
        raise IRError("only a variable, or its rows and lanes, can be assigned to")


def check_buffer_declared(view: ir.BufferView, buffers: Mapping[str, _Buffer]) -> None:
    buffer = buffers.get(view.buffer)
    if buffer is None or (buffer.dtype, buffer.is_local) != (view.dtype, view.local):
        space = "local" if view.local else "global"
        raise IRError(f"the kernel has no {space} {view.dtype} buffer {view.buffer}")


def check_writable(name: str, buffers: Mapping[str, _Buffer]) -> None:
    if name not in buffers or not buffers[name].is_writable:
        raise IRError(f"{name} is not a buffer that the kernel may store to")


def check_index(access: ir.Access) -> None:
    name, rank = access.view.buffer, len(access.view.layout.axes)
    if len(access.index) != rank:
        raise IRError(f"{name} takes {rank} coordinates, not {len(access.index)}")
    if access.view.swizzled and not (access.view.local and access.view.layout.is_dense):
        raise IRError(f"{name} is swizzled, so it must be a local array with its axes in order")
    for coordinate in access.index:
        check_type("a coordinate", coordinate, ir.INDEX)


def check_access_type(access: ir.Access) -> None:
    """A bool is a byte in memory, and a store to float16 itself rounds a float."""
    held, moved = access.view.dtype, access.type.dtype
    rounds = isinstance(access, ir.Store) and (held, moved) == (ir.HALF, ir.FLOAT)
    if moved != (ir.UCHAR if held == ir.BOOL else held) and not rounds:
        raise IRError(f"{access.view.buffer} holds {held}, but is accessed as {moved}")


def check_atomic(atomic: ir.Atomic) -> None:
    op, dtype = atomic.op, atomic.view.dtype
    if dtype.kind not in op.kinds or dtype.itemsize != 4:
        raise IRError(f"{op.spelling} cannot change a cell of {dtype}")
    if len(atomic.operands) != op.arity:
        raise IRError(f"{op.spelling} takes {op.arity} operands, not {len(atomic.operands)}")


def check_warp_call(call: ir.WarpCall) -> None:
    op, result = call.op, register_type(call.target.type) if call.target else ""
    operands = [register_type(operand.type) for operand in call.operands]
    if (operands, result) != (op.operands, op.result):
        raise IRError(f"{op.spelling} cannot make {result or 'nothing'} of {', '.join(operands)}")
    wanted = [(ir.HALF, True), (ir.HALF, False)][: op.places]
    if [(place.view.dtype, place.view.local) for place in call.places] != wanted:
        raise IRError(f"{op.spelling} takes {op.places} places in float16, of which one is local")


def check_whole_warps(call: ir.WarpCall, items: int) -> None:
    if call.target and items % LANES:
        raise IRError(f"{call.op.spelling} needs whole warps, but a group has {items} work-items")


def check_one_load(statement: ir.Statement, loads: int) -> None:
    """The tracing pass guards and logs a load by wrapping the assignment that holds it."""
    if loads > 1:
        raise IRError(f"a statement has {loads} loads, but may have one at most")
    if loads and not (isinstance(statement, ir.Assign) and ir.load_in(statement)):
        raise IRError("a load may stand only in the value of an assignment")


def check_no_load_in_branch(loads_in_branches: int) -> None:
    """It would be logged whether or not its branch is chosen."""
    if loads_in_branches:
        raise IRError("a load stands in a branch of a select")


def check_else_is_last(statement: ir.If) -> None:
    conditions = [branch.condition for branch in statement.branches]
    if not conditions or any(test is None for test in (conditions[0], *conditions[:-1])):
        raise IRError("an if needs a condition on its first branch, and on all but its last")


def check_advance(loop: ir.For) -> None:
    if loop.advance not in (Opcode.ADD, Opcode.MUL, Opcode.DIV):
        raise IRError(f"a loop's counter cannot advance by {loop.advance!r}")


class _Walk:
    def __init__(self, function: ir.Function, traceable: bool) -> None:
        self.traceable, self.items = traceable, math.prod(function.local_size)
        self.buffers = {v.buffer: _Buffer(v.dtype, True, True) for v in function.local_arrays}
        self.scope = {define.name: _Binding(ir.INDEX) for define in function.defines}
        for argument in function.arguments:
            check_declared_once(argument.name, {*self.buffers, *self.scope})
            if argument.kind == "scalar":
                self.scope[argument.name] = _Binding(ir.Type(argument.dtype))
            else:
                self.buffers[argument.name] = _Buffer(argument.dtype, False, argument.kind == "out")

    def expression(self, expr: ir.Expr) -> int:
        """Check it, and count its loads."""
        loads = 0
        if isinstance(expr, ir.Name):
            check_in_scope(expr, self.scope, as_array=False)
        elif isinstance(expr, ir.Op):
            loads = self._operation(expr)
        elif isinstance(expr, ir.Load):
            loads = 1 + self._access(expr)
            check_access_type(expr)
        elif not isinstance(expr, ir.Const):
            raise unknown_node(expr)
        check_width(expr.type)
        return loads

    def _operation(self, expr: ir.Op) -> int:
        check_opcode(expr)
        check_arity(expr)
        first, typing = expr.args[0], expr.op.typing
        if typing is Typing.ROW and isinstance(first, ir.Name):
            check_in_scope(first, self.scope, as_array=True)
            loads = [self.expression(expr.args[1])]
        elif typing is Typing.ATOMIC and isinstance(first, ir.Name):
            check_writable(first.name, self.buffers)
            loads = []
        else:
            loads = [self.expression(arg) for arg in expr.args]
        check_operand_types(expr)
        if typing is Typing.SELECT and self.traceable:
            check_no_load_in_branch(sum(loads[1:]))
        return sum(loads)

    def _access(self, access: ir.Access) -> int:
        loads = sum(map(self.expression, access.index))
        check_buffer_declared(access.view, self.buffers)
        check_index(access)
        return loads

    def _typed(self, what: str, expr: ir.Expr | None, wanted: ir.Type) -> int:
        if expr is None:
            return 0
        loads = self.expression(expr)
        check_type(what, expr, wanted)
        return loads

    def block(self, body: ir.Body, declared: set[str], counter: ir.Name | None = None) -> None:
        outer, self.scope = self.scope, dict(self.scope)
        if counter:
            self.scope[counter.name] = _Binding(ir.INDEX)
        for statement in body:
            loads = self._statement(statement, declared)
            if self.traceable:
                check_one_load(statement, loads)
        self.scope = outer

    def _statement(self, statement: ir.Statement, declared: set[str]) -> int:
        """Check it, and count the loads outside its inner blocks."""
        loads = 0
        match statement:
            case ir.Declare(name=name, rows=rows, value=value):
                check_width(name.type)
                check_declared_once(name.name, declared)
                loads += self._typed("a number of rows", rows, ir.INDEX)
                loads += self._typed("a first value", value, name.type)
                declared.add(name.name)
                self.scope[name.name] = _Binding(name.type, rows is not None, is_variable=True)
            case ir.Assign(target=target, value=value):
                loads += self.expression(target)
                check_assignable(target, self.scope)
                loads += self._typed("an assigned value", value, target.type)
            case ir.Store():
                loads += self.expression(statement.value) + self._access(statement)
                check_access_type(statement)
                check_writable(statement.view.buffer, self.buffers)
            case ir.Atomic():
                check_atomic(statement)
                loads += self._access(statement)
                check_writable(statement.view.buffer, self.buffers)
                for operand in statement.operands:
                    loads += self._typed("an atomic's operand", operand, statement.type)
                if statement.target:
                    loads += self._typed("an atomic's target", statement.target, statement.type)
                    check_assignable(statement.target, self.scope)
            case ir.WarpCall(target=result):
                check_warp_call(statement)
                check_whole_warps(statement, self.items)
                loads += sum(map(self.expression, statement.operands))
                if result:
                    loads += self.expression(result)
                    check_assignable(result, self.scope)
                self.block(statement.twin, set())
            case ir.If():
                check_else_is_last(statement)
                for branch in statement.branches:
                    loads += self._typed("a condition", branch.condition, ir.FLAG)
                    self.block(branch.body, set())
            case ir.For():
                check_advance(statement)
                check_type("a loop's counter", statement.counter, ir.INDEX)
                for bound in (statement.start, statement.stop, statement.step):
                    loads += self._typed("a loop's bound", bound, ir.INDEX)
                self.block(statement.body, set(), statement.counter)
            case ir.Print():
                for part in statement.parts:
                    if not isinstance(part, str):
                        loads += self._typed("a printed value", part, ir.Type(part.type.dtype))
            case ir.Comment() | ir.Return() | ir.Barrier():
                pass
            case _:
                raise unknown_node(statement)
        return loads


def verify(function: ir.Function, *, traceable: bool = True) -> ir.Function:
    """Return `function`, or raise an IRError that names the first rule it breaks.

    The rules on where a load may stand serve the tracing pass, so its own output is exempt from
    them: it says `traceable=False`.
    """
    try:
        walk = _Walk(function, traceable)
        walk.block(function.body, {*walk.buffers, *walk.scope})
    except IRError as error:
        raise IRError(f"The kernel {function.name} is malformed: {error}.") from None
    return function

"""The recording pass over text: one kernel, rewritten to keep the log of `ir/record.py`."""

import functools

from clfuse.core.errors import LimitError
from clfuse.ir.record import MARKS, Kind, Recorded
from clfuse.source import builtins, logger
from clfuse.source.accesses import AccessRewriter, sequence
from clfuse.source.places import Piece
from clfuse.source.tree import LOOPS, Syntax
from clfuse.source.unit import CACHED_UNITS, Unit

_KNOWN_KINDS = {
    *LOOPS,
    *("COMPOUND_STMT", "DECL_STMT", "EXPR_STMT", "NULL_STMT", "UNEXPOSED_STMT", "IF_STMT"),
    *("SWITCH_STMT", "CASE_STMT", "DEFAULT_STMT", "BREAK_STMT", "CONTINUE_STMT", "RETURN_STMT"),
    *("GOTO_STMT", "LABEL_STMT", "LABEL_REF", "TYPE_REF", "MEMBER_REF"),
    *("INTEGER_LITERAL", "FLOATING_LITERAL", "CHARACTER_LITERAL", "STRING_LITERAL"),
    *("DECL_REF_EXPR", "MEMBER_REF_EXPR", "ARRAY_SUBSCRIPT_EXPR", "SWIZZLE", "CALL_EXPR"),
    *("PAREN_EXPR", "IMPLICIT_CAST", "CSTYLE_CAST_EXPR", "CXX_UNARY_EXPR", "CXX_BOOL_LITERAL_EXPR"),
    *("UNARY_OPERATOR", "BINARY_OPERATOR", "COMPOUND_ASSIGNMENT_OPERATOR", "CONDITIONAL_OPERATOR"),
    *("COMPOUND_LITERAL_EXPR", "INIT_LIST_EXPR", "StmtExpr"),
}
_KIND_NAMES = {
    "ASM_STMT": "inline assembly (asm)",
    "GENERIC_SELECTION_EXPR": "_Generic",
    "INDIRECT_GOTO_STMT": "a computed goto",
    "ADDR_LABEL_EXPR": "a label's address",
}
# Extensions that pass an lvalue through, or leave an operand unevaluated.
_REFUSED_WORDS = ("__extension__", "__real__", "__imag__", "__typeof__", "__typeof", "typeof")
_LINEAR_ID = (
    "(get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0)"
)
_GROUP_SIZE = "get_local_size(0) * get_local_size(1) * get_local_size(2)"


@functools.lru_cache(CACHED_UNITS)
def record(unit: Unit, name: str, barriers: int | None = None) -> Recorded:
    """Rewrite the kernel `name` to log its accesses and barriers, and to make no stray access.

    With `barriers`, only so many of each work-item's are real, though all are logged. Past those,
    a work-item leaves its loops once the log is full, so the cursors are then only lower bounds.
    """
    try:
        return RecordingPass(unit, name, barriers).recorded()
    except RecursionError:
        raise LimitError(f"The kernel {name} is nested too deeply to record.") from None


class RecordingPass(AccessRewriter):
    """Adds the built-in functions, and refuses whatever it does not know."""

    def __init__(self, unit: Unit, name: str, barriers: int | None = None) -> None:
        super().__init__(unit, name, barriers)
        self._has_events = False
        for function in self.functions:
            for token in unit.expanded.between(function.start, function.end):
                if token.text in _REFUSED_WORDS:
                    raise token.position.refusal(token.text)

    def recorded(self) -> Recorded:
        program, memories = self.program(), self.memories
        preamble = logger.preamble(
            len(memories.recorded), memories.count, memories.choices, self._has_events
        )
        return Recorded(preamble + program, self.kernel.name, tuple(self.sites), memories.recorded)

    def rewrite(self, node: Syntax) -> str | None:
        if node.kind not in _KNOWN_KINDS and not node.kind.endswith(("_DECL", "_ATTR")):
            word = next(self.unit.expanded.between(node.start)).text
            is_designator = node.kind == "UNEXPOSED_EXPR" and word in (".", "[")
            if not is_designator:
                raise self.refusal(node, _KIND_NAMES.get(node.kind, f"this use of `{word}`"))
        if node.kind == "CALL_EXPR" and not self.unit.tree.callee(node):
            return self._built_in(node)
        if (mark := self.helpers.op_of(self.unit.tree.callee(node))) and mark in MARKS:
            pending = self.text(node.arguments[0]) if node.arguments else "0"
            return f"cl_trace_mark({self.context(node, MARKS[mark], 'local')}, {pending})"
        return super().rewrite(node)

    def _built_in(self, node: Syntax) -> str | None:
        name, arguments = node.name, node.arguments
        if name in builtins.BARRIERS:
            return self._barrier(node)
        if name in ("printf", "prefetch"):
            kept = [f"(void)({self.text(a)})" for a in arguments if a.bare.kind != "STRING_LITERAL"]
            return sequence(*kept, "0")
        if name.startswith(("sub_group_", "work_group_", "intel_sub_group_")):
            raise self.refusal(node, f"{name}, which is not in OpenCL C 1.2")
        pointers = [argument for argument in arguments if argument.type.is_shared_pointer]
        if all(
            self.memories.are_tables(self.points_to.of_value(pointer), pointer.type.inner.space)
            for pointer in pointers
        ):
            return None
        if name in builtins.VECTOR_MOVES:
            return self._vector_move(node, builtins.VECTOR_MOVES[name])
        if name in builtins.ATOMICS:
            cells = self.cells(node, arguments[0], node.type)
            function = self.accessors.atomic(cells.space, name, node.type, len(arguments) - 1)
            return self.call(function, "atomic", cells, *map(self.text, arguments))
        if name in builtins.TWO_RESULTS:
            return self._two_results(node)
        if name in builtins.COPIES:
            return self._copy(node)
        raise self.refusal(node, f"a pointer passed to {name}, whose accesses it cannot see")

    def _barrier(self, node: Syntax) -> str:
        flags = ", ".join(map(self.text, node.arguments))
        if node.name != "barrier":
            self._has_events = True
            flags = f"cl_trace_await({logger.STATE}, {flags})"
        elif self.helpers.is_exchange(node):
            flags = "0"  # The PTX has no barrier here, so this one must hide no race.
        logged = f"cl_trace_barrier({self.context(node, 'barrier')}, {flags})"
        real = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"
        if self.barriers is None:
            return sequence(logged, real)
        if self.barriers == 0:
            return f"((void){logged})"
        return f"({logged} < {self.barriers}u ? {real} : (void)0)"

    def _vector_move(self, node: Syntax, move: builtins.VectorMove) -> str:
        *given, offset, pointer = node.arguments
        ctype, lane = (given[0] if given else node).type, pointer.type.inner
        cells = self.cells(node, pointer, ctype, (Piece(0, 0, move.lanes * lane.size),))
        address = (
            f"(__{cells.space} uchar *)({self.text(pointer)})"
            f" + (size_t)({self.text(offset)}) * {move.step * lane.size}"
        )
        if move.unaligned:
            write = self.accessors.store_half if move.is_store else self.accessors.load_half
            function = write(cells.space, move.unaligned, ctype.name, move.lanes)
        elif move.is_store:
            function = self.accessors.store(cells.space, ctype, cells.pieces)
        else:
            function = self.accessors.load(cells.space, ctype, cells.pieces)
        kind: Kind = "store" if move.is_store else "load"
        call = self.call(function, kind, cells, address, *map(self.text, given))
        return f"((void){call})" if move.is_store else call

    def _two_results(self, node: Syntax) -> str:
        pointer = node.arguments[-1]
        first, second = self.temporary(node.type.name), self.temporary(pointer.type.inner.name)
        call = self.inside(node, {pointer: f"&{second}"})
        stored = self.store(
            self.cells(node, pointer, pointer.type.inner), self.text(pointer), second
        )
        return sequence(f"{first} = {call}", stored, first)

    def _copy(self, node: Syntax) -> str:
        self._has_events = True
        target, source, count, *stride, event = node.arguments
        ctype = target.type.inner
        to, origin = self.cells(node, target, ctype), self.cells(node, source, ctype)
        arguments = [
            *(str(to.memory), self.text(target), str(origin.memory), self.text(source)),
            *(self.text(count), self.text(stride[0]) if stride else "1", self.text(event)),
        ]
        context = self.context(node, "load", origin.space, [ctype.size], is_copy=True)
        self.context(node, "store", to.space, [ctype.size], is_copy=True)
        self.context(node, "store" if to.space == "local" else "load", "local", [ctype.size], True)
        function = self.accessors.copy(to.space, ctype)
        return f"{function}({', '.join([context, *arguments, _LINEAR_ID, _GROUP_SIZE])})"

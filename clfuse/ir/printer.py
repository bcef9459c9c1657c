"""Print a kernel's IR as OpenCL C, with a map from statements to lines."""

import math
from dataclasses import dataclass, replace

from clfuse.core.target import Target
from clfuse.ir import nodes as ir
from clfuse.ir import warps
from clfuse.ir.errors import unknown_node
from clfuse.ir.names import comment_lines, format_text
from clfuse.ir.opcodes import Opcode
from clfuse.ir.spelling import Speller, memory_type, narrowed

_WIDTH = 100
_INDENT = "    "
LEFTOVER_GUARD = '#error "This kernel is generated for other leftovers"'

_Pair = tuple[ir.Declare, ir.Assign | ir.Atomic | ir.WarpCall]


@dataclass(frozen=True)
class Listing:
    text: str
    # Line numbers start at 1.
    line_of: dict[ir.Statement, int]
    # For the first statement of a branch, the line of its `if` or `else`.
    head_of: dict[ir.Statement, int]
    tags: dict[int, str]
    macros: tuple[str, ...]
    uses_double: bool
    slow_functions: frozenset[str]  # the built-ins that were to be replaced


@dataclass
class _Line:
    text: str
    statements: list[ir.Statement]
    opens: ir.Body | None = None  # the branch that this line heads


def _indented(lines: list[_Line]) -> list[_Line]:
    return [replace(line, text=line.text and _INDENT + line.text) for line in lines]


class _Printer:
    def __init__(self, function: ir.Function, target: Target, unroll: bool) -> None:
        self.spell = Speller(target, function.computes_in_half)
        self.spell.right_factors = warps.right_factors(function)
        self.assignments = ir.assignments(function.body)
        self.may_unroll, self.unrolls = unroll, False

    def body(self, body: ir.Body, depth: int) -> list[_Line]:
        lines: list[_Line] = []
        for statement in self._joined(body):
            if isinstance(statement, tuple):
                declaration, assignment = statement
                const = "const " * (self.assignments[declaration.name.name] == 1)
                value = assignment.value if isinstance(assignment, ir.Assign) else assignment
                text = const + self._declare(declaration, value)
                lines.append(_Line(text, [*ir.statements(statement)]))
            elif isinstance(statement, ir.Comment):
                lines += [_Line("", [])] * bool(lines)
                lines += [_Line(text, [statement]) for text in comment_lines(statement.text)]
            elif isinstance(statement, ir.If):
                lines += self._if(statement, depth)
            elif isinstance(statement, ir.For):
                lines += self._for(statement, depth)
            else:
                lines.append(_Line(self._simple(statement), [*ir.statements((statement,))]))
        return lines

    @staticmethod
    def _joined(body: ir.Body) -> list[ir.Statement | _Pair]:
        """Pair bare declarations with the assignments that follow them."""
        joined: list[ir.Statement | _Pair] = []
        bare: list[ir.Declare] = []
        for statement in body:
            if isinstance(statement, ir.Declare) and not (statement.value or statement.rows):
                bare.append(statement)
            elif (
                isinstance(statement, ir.Assign | ir.Atomic | ir.WarpCall)
                and bare
                and bare[0].name == statement.target
            ):
                joined.append((bare.pop(0), statement))
            else:
                joined += [*bare, statement]
                bare = []
        return [*joined, *bare]

    def _declare(
        self, statement: ir.Declare, value: ir.Expr | ir.Atomic | ir.WarpCall | None
    ) -> str:
        text = f"{self.spell.register_type(statement.name.type)} {self.spell(statement.name)}"
        if statement.rows:
            return f"{text}[{self.spell(statement.rows)}];"
        if isinstance(value, ir.Atomic):
            return f"{text} = {self.spell.atomic(value)};"
        if isinstance(value, ir.WarpCall):
            return f"{text} = {self.spell.warp_call(value)};"
        return f"{text} = {self.spell(narrowed(value))};" if value else f"{text};"

    def _simple(self, statement: ir.Statement) -> str:
        match statement:
            case ir.Declare():
                const = statement.value and statement.name.name not in self.assignments
                return "const " * bool(const) + self._declare(statement, statement.value)
            case ir.Assign(target=target, value=value):
                return f"{self.spell.target(target)} {self._update(target, value)};"
            case ir.Store():
                return self.spell.access(statement) + ";"
            case ir.Atomic(target=old):
                return (f"{self.spell.target(old)} = " if old else "") + (
                    self.spell.atomic(statement) + ";"
                )
            case ir.WarpCall(target=result):
                call = self.spell.warp_call(statement)
                return f"{self.spell.target(result)} = {call};" if result else f"{call};"
            case ir.Print():
                return self._printf(statement)
            case ir.Barrier():
                also = " | CLK_GLOBAL_MEM_FENCE" * statement.fences_global
                return f"barrier(CLK_LOCAL_MEM_FENCE{also});"
            case ir.Return():
                return "return;"
        raise unknown_node(statement)

    def _update(self, target: ir.Expr, value: ir.Expr) -> str:
        if target.type == ir.FLAG and isinstance(target, ir.Op) and target.op == Opcode.LANES:
            return f"= {self.spell.mask(value)}"
        match value:
            case ir.Op(
                kind, Opcode.ADD | Opcode.SUB | Opcode.MUL | Opcode.DIV as op, (left, right)
            ) if left == target:
                if kind.dtype.itemsize >= 4:  # Smaller types need their cast.
                    return f"{op.spelling}= {self.spell(narrowed(right))}"
        return f"= {self.spell(narrowed(value))}"

    def _printf(self, statement: ir.Print) -> str:
        form, values = "", []
        for part in statement.parts:
            if isinstance(part, str):
                form += format_text(part)
                continue
            kind, size = part.type.dtype.kind, part.type.dtype.itemsize
            form += "%g" if kind == "f" else "%" + "l" * (size == 8) + "du"[kind == "u"]
            values.append(self.spell(part))
        return "printf(" + ", ".join([f'"{form}"', *values]) + ");"

    def _block(self, head: str, owner: ir.Statement, body: ir.Body, depth: int) -> list[_Line]:
        """`head` and its body, without braces if that is one plain line."""
        lines = self.body(body, depth + 1)
        if len(lines) == 1 and not isinstance(body[0], ir.Declare | ir.Comment):
            joined = f"{head} {lines[0].text}"
            if len(joined) + depth * len(_INDENT) <= _WIDTH:
                return [_Line(joined, [owner, *lines[0].statements])]
            return [_Line(head, [owner]), *_indented(lines)]
        return [_Line(head + " {", [owner]), *_indented(lines), _Line("}", [owner])]

    def _if(self, statement: ir.If, depth: int) -> list[_Line]:
        lines = []
        for place, (condition, body, note) in enumerate(statement.branches):
            head = "} else " * bool(place) + (f"if ({self.spell(condition)}) " if condition else "")
            if len(statement.branches) == 1:
                return self._block(head.strip(), statement, body, depth)
            lines.append(_Line(head + "{" + f"  // {note}" * bool(note), [statement], body))
            lines += _indented(self.body(body, depth + 1))
        return [*lines, _Line("}", [statement])]

    def _for(self, loop: ir.For, depth: int) -> list[_Line]:
        name, unroll = loop.counter.name, loop.unroll and self.may_unroll
        hint = "PTX_UNROLL " if any(map(ir.exchanges, ir.statements(loop.body))) else "UNROLL "
        self.unrolls |= unroll and hint == "UNROLL "
        test = ir.compare(Opcode.GT if loop.descending else Opcode.LT, loop.counter, loop.stop)
        step = f"{name} {loop.advance.spelling}= {self.spell(loop.step)}"
        step = f"{name}++" if (loop.advance, loop.step) == (Opcode.ADD, ir.ONE) else step
        head = f"for (int {name} = {self.spell(loop.start)}; {self.spell(test)}; {step})"
        return self._block(hint * unroll + head, loop, loop.body, depth)


def _signature(function: ir.Function) -> list[str]:
    parameters = []
    for argument in function.arguments:
        if argument.kind == "scalar":
            # Neither half nor bool may be passed by value.
            kind = memory_type(ir.FLOAT if argument.dtype == ir.HALF else argument.dtype)
            parameters.append(f"const {kind} {argument.name}")
        else:
            const = "const " * (argument.kind == "in")
            parameters.append(
                f"__global {const}{memory_type(argument.dtype)} *restrict {argument.name}"
            )
    lines = [f"__kernel void {function.name}("]
    if function.local_arrays or warps.exchange_bytes(function):
        size = ", ".join(map(str, (*function.local_size, 1)[:3]))
        lines.insert(0, f"__attribute__((reqd_work_group_size({size})))")
    return lines + (_INDENT + f",\n{_INDENT}".join(parameters) + ")").split("\n")


def _leftover_test(define: ir.Define, function: ir.Function, spell: Speller) -> str:
    """When a -D value would need other edge code than this kernel has."""
    assert define.step is not None
    if define.value < max(define.step, 2):
        return f"{define.name} != {define.value}"
    step = spell(ir.as_expr(define.step))
    if define.step == 1:
        return ""
    leftover: int | str = define.value % int(define.step)
    if any(known.name == f"PARTIAL_{step}" for known in function.defines):
        leftover = spell(ir.Name(ir.INDEX, f"PARTIAL_{step}"))
    return f"{define.name} % {step} != {leftover}" + f" || {define.name} < {step}" * bool(leftover)


def _macros(function: ir.Function, spell: Speller) -> tuple[list[str], list[str]]:
    """The #define lines that the kernel needs, and their names."""
    sizes = [define for define in function.defines if define.step is not None]
    tests = [test for define in sizes if (test := _leftover_test(define, function, spell))]
    fixed = [d for d in function.defines if d.step is None and d.name in spell.names]
    lines = [f"#define {define.name} {define.value}" for define in fixed]
    for define in sizes:
        lines += [f"#ifndef {define.name}", f"#define {define.name} {define.value}", "#endif"]
    if tests:
        lines += ["#if " + " || ".join(tests), LEFTOVER_GUARD, "#endif"]
    return lines, [define.name for define in fixed + sizes]


def _local_array(view: ir.BufferView, spell: Speller, has_chunks: bool) -> _Line:
    kind = "ushort" if view.dtype == ir.HALF and not spell.in_half else memory_type(view.dtype)
    size = spell(ir.as_expr(math.prod(view.layout.shape)))
    aligned = " __attribute__((aligned(128)))" * (spell.wide_casts or has_chunks)
    return _Line(f"__local {kind} {view.buffer}[{size}]{aligned};", [])


def _once(helper: str, spell: Speller) -> list[str]:
    guard = f"HAS_{helper.upper()}"  # Several kernels may share one file.
    return ["", f"#ifndef {guard}", f"#define {guard}", *spell.helpers[helper], "#endif"]


def listing(function: ir.Function, target: Target, *, unroll: bool = True) -> Listing:
    """The kernel as self-contained source."""
    printer = _Printer(function, target, unroll)
    spell = printer.spell
    calls = [each for each in ir.statements(function.body) if isinstance(each, ir.WarpCall)]
    # A recorded kernel has the twins of its calls, which move whole chunks as the calls do.
    chunked = {
        access.view.buffer
        for access in map(ir.access_in, ir.statements(function.body))
        if access and access.type == (ir.HALF, warps.CHUNK)
    } | {view.buffer for call in calls for view, _ in call.places}
    body = [_local_array(view, spell, view.buffer in chunked) for view in function.local_arrays]
    if words := warps.exchange_bytes(function) // 4:
        body.append(_Line(f"__local uint {warps.EXCHANGE}[{words}];  // for the twins alone", []))
    body += [_Line("", [])] * bool(body) + printer.body(function.body, 1)
    uses_double = spell.uses_double or any(a.dtype == ir.DOUBLE for a in function.arguments)

    head = comment_lines(function.summary)
    head += ["#pragma OPENCL EXTENSION cl_khr_fp64 : enable"] * uses_double
    head += ["#pragma OPENCL EXTENSION cl_khr_fp16 : enable"] * function.computes_in_half
    head += ["#pragma OPENCL FP_CONTRACT OFF"]
    head += ['#define UNROLL _Pragma("unroll")'] * printer.unrolls
    macros, names = _macros(function, spell)
    # A warp's helpers have many plain names, which a user's #define must not reach.
    first = [line for n in spell.helpers if n in warps.helper_names() for line in _once(n, spell)]
    head += first + [""] * bool(first and macros) + macros
    head += [
        line for n in spell.helpers if n not in warps.helper_names() for line in _once(n, spell)
    ]
    head += ["", *_signature(function), "{"]

    line_of: dict[ir.Statement, int] = {}
    heads, tags = {}, dict[int, str]()
    for number, line in enumerate(body, start=len(head) + 1):
        if line.opens:
            heads[line.opens[0]] = number
        for statement in line.statements:
            line_of.setdefault(statement, number)
            tags[number] = statement.tag or tags.get(number, "")
    text = "\n".join([*head, *(line.text for line in _indented(body)), "}", ""])
    return Listing(text, line_of, heads, tags, tuple(names), uses_double, spell.slow_functions)

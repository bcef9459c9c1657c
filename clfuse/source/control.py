"""Thread a work-item's state and path through a kernel's functions, calls and loops."""

from clfuse.ir.record import CURSORS, LOG, VALUES
from clfuse.source.logger import STATE, Accessors
from clfuse.source.memories import Memories
from clfuse.source.rewriter import Edit, Rewriter
from clfuse.source.tree import LOOPS, Syntax
from clfuse.source.unit import KERNEL_WORDS, Unit, is_kernel

_PATH = "cl_trace_path"
_LINKAGE = (*KERNEL_WORDS, "static", "extern", "inline", "__inline", "__inline__")
_HINTS = ("always_inline", "__always_inline__")


class ControlRewriter(Rewriter):
    """Keeps one kernel and the functions that it calls. `barriers` is as for `record`."""

    def __init__(self, unit: Unit, name: str, barriers: int | None) -> None:
        super().__init__(unit)
        self.kernel = unit.definition(name)
        self.functions = unit.tree.reachable(self.kernel)
        self.memories = Memories(unit.tree, self.kernel)
        self.accessors = Accessors()
        self.barriers = barriers
        # These are of the function being rewritten.
        self._declarations: list[str] = []
        self._loop_path = _PATH
        self._goto_loops: dict[str, tuple[int, int]] = {}  # by label, the span that repeats

    def program(self) -> str:
        edits: list[Edit] = []
        kept = {function.symbol for function in self.functions[1:]}
        for node in self.unit.tree.declarations:
            if node in self.functions:
                text = self._function(node)
                edits.append((node.start, node.end, self.accessors.take() + text))
            elif node.kind == "FUNCTION_DECL" and node.symbol in self.unit.tree.functions:
                text = self._head(node, node.end) if node.symbol in kept else ""
                edits.append((node.start, node.end, text))
        return self.edited(0, len(self.unit.expanded.text), edits)

    def temporary(self, type_name: str, start: str = "") -> str:
        """Declare a variable at the top of the function, where no jump can pass it."""
        name = f"cl_trace_{len(self._declarations)}"
        self._declarations.append(f" {type_name} {name}{start and ' = ' + start};")
        return name

    def path(self, node: Syntax) -> str:
        path = self._loop_path
        for label, (start, end) in self._goto_loops.items():
            if start <= node.start < end:
                path = f"cl_trace_mix({path}, cl_trace_round_{label})"
        return path

    def rewrite(self, node: Syntax) -> str | None:
        if node.kind in LOOPS:
            return self._loop(node)
        if node.kind == "UNEXPOSED_STMT" and node.children and node.body.kind in LOOPS:
            return self.text(node.body)  # without its hint to unroll
        if node.kind == "LABEL_STMT" and node.name in self._goto_loops:
            return f"{{ cl_trace_round_{node.name} = 0; {self.inside(node)} }}"
        if node.kind == "GOTO_STMT":
            label = node.children[0].name
            if label in self._goto_loops and self._goto_loops[label][0] < node.start:
                jump = f"if (!({self._must_stop()})) goto {label};"
                return f"{{ cl_trace_round_{label}++; {jump} }}"
        if node.kind == "DECL_STMT":
            return self._declaration(node)
        if callee := self.unit.tree.callee(node):
            path = f"cl_trace_mix({self.path(node)}, {node.start})"
            arguments = ", ".join([STATE, path, *map(self.text, node.arguments)])
            return f"{_renamed(callee)}({arguments})"
        return None

    def _must_stop(self) -> str:
        """Without real barriers, a loop may wait for ever on what another item has yet to store."""
        if self.barriers is None:
            return "0"
        return f"{STATE}->is_full && {STATE}->barriers >= {self.barriers}u"

    def _loop(self, node: Syntax) -> str:
        outer, first = self._loop_path, f"cl_trace_mix({self.path(node)}, {node.start})"
        path = self._loop_path = self.temporary("uint", "0")
        stop = "" if self.barriers is None else f" if ({self._must_stop()}) break;"
        body = f"{{ {path} = cl_trace_mix({path}, 1);{stop} {self.text(node.body)} }}"
        text = self.inside(node, {node.body: body})
        self._loop_path = outer
        return f"{{ {path} = {first}; {text} }}"

    def _declaration(self, node: Syntax) -> str:
        after = ""
        for child in node.children:
            if child.kind == "FUNCTION_DECL":
                raise self.refusal(child, "a function declared inside another")
            if child.kind == "VAR_DECL" and child.type.space != "private":
                if not self.kernel.start <= child.start < self.kernel.end:
                    raise self.refusal(child, f"__{child.type.space} variables in a called kernel")
                if any(start < child.start < end for _, start, end in _jumps(self.kernel)):
                    raise self.refusal(child, f"a goto past the declaration of {child.name}")
                after += self.memories.registration(child)
        return self.inside(node) + after

    def _function(self, node: Syntax) -> str:
        self._declarations, self._goto_loops = [], {}
        for label, start, end in _jumps(node):
            if end < start:
                self._goto_loops[label] = (end, start + 1)
        self._declarations += [f" uint cl_trace_round_{label} = 0;" for label in self._goto_loops]
        body = self.text(node.body)
        added = (self._start() if node is self.kernel else "") + "".join(self._declarations)
        # A pragma such as FP_CONTRACT must stay first in the body.
        first = node.body.children[0].start if node.body.children else node.end - 1
        at = first - node.body.start
        return f"{self._head(node, node.body.start)}{body[:at]}{added} {body[at:]}"

    def _start(self) -> str:
        known = [*self.memories.arguments, *self.memories.earlier_tables]
        return (
            f" cl_trace_state cl_trace_own, *const {STATE} = &cl_trace_own; const uint {_PATH} = 0;"
            f" cl_trace_begin({STATE}, {LOG}, {VALUES}, {CURSORS});"
            + "".join(map(self.memories.registration, known))
        )

    def _head(self, node: Syntax, end: int) -> str:
        """A function's text up to `end`, with the parameters that the log adds."""
        expanded = self.unit.expanded
        opening, closing = expanded.parentheses(node.name_start)
        own = [self.edited(opening.end, closing.start)] if node.parameters else []
        if node is self.kernel:
            added = f"__global int *{LOG}, __global uchar *{VALUES}, __global uint *{CURSORS}"
            return self.edited(
                node.start, end, [(opening.end, closing.start, ", ".join([*own, added]))]
            )
        parameters = ", ".join([f"cl_trace_state *{STATE}, uint {_PATH}", *own])
        if is_kernel(node, expanded):
            return f"void {_renamed(node)}({parameters})"
        edits = [
            (token.start, token.end, "")
            for token in expanded.between(node.start, node.name_start)
            if token.text in (*_LINKAGE, *_HINTS)
        ]
        edits.append((node.name_start, closing.end, f"{_renamed(node)}({parameters})"))
        return self.edited(node.start, end, edits)


def _renamed(function: Syntax) -> str:
    """Helpers are made external, as the accessors are, so their names must not be a library's."""
    return f"cl_trace_call_{function.name}"


def _jumps(function: Syntax) -> list[tuple[str, int, int]]:
    """The label of each goto, where the goto is, and where the label is."""
    labels = {node.name: node.start for node in function.walk() if node.kind == "LABEL_STMT"}
    gotos = [(node.children[0].name, node) for node in function.walk() if node.kind == "GOTO_STMT"]
    return [(label, node.start, labels[label]) for label, node in gotos]

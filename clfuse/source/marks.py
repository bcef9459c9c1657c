"""Choose the text that goes around each part of a function, to note what it does."""

from collections.abc import Iterable, Iterator

from clfuse.source.events import Declared, Event, Reached, SourceVariable, Written
from clfuse.source.logger import STATE
from clfuse.source.tree import Syntax
from clfuse.source.unit import Unit
from clfuse.source.writes import PrivateWrite, private_writes

_SHOWN = ("scalar", "vector", "pointer", "array", "struct")
_JUMPS = ("BREAK_STMT", "CONTINUE_STMT", "GOTO_STMT")
_AROUND_A_STATEMENT = ("LABEL_STMT", "CASE_STMT", "DEFAULT_STMT", "UNEXPOSED_STMT")

_Scope = dict[str, SourceVariable]


def _statements(notes: Iterable[str]) -> str:
    return "".join(f" {note};" for note in notes)


class Marker:
    """For one function. It adds to `events`, which all the functions of a kernel share."""

    def __init__(self, unit: Unit, function: Syntax, events: list[Event], is_kernel: bool) -> None:
        self._unit, self._function, self._events = unit, function, events
        # An included function has no lines in the user's text, so it is stepped over.
        self._has_lines = not unit.expanded.position(function.name_start).file
        self._is_kernel = is_kernel
        self._most_writes = 0  # in one statement
        self.around: dict[Syntax, tuple[str, str]] = {}
        self._mark()

    def _wrap(self, node: Syntax, before: str, after: str) -> None:
        """Outside whatever is around it already."""
        inner = self.around.get(node, ("", ""))
        self.around[node] = before + inner[0], inner[1] + after

    def _note(self, event: Event, number: str, data: str = "0, 0", is_due: str = "1") -> str:
        self._events.append(event)
        return f"CL_STEP_NOTE({STATE}, {is_due}, {len(self._events) - 1}, {number}, {data})"

    def _reached(self, offset: int, scope: _Scope, is_condition: bool = False) -> list[str]:
        line = self._unit.expanded.position(offset).user_line
        event = Reached(line, self._function.name, tuple(scope.values()), is_condition)
        return [self._note(event, "cl_step_test" if is_condition else "0")] * self._has_lines

    def _declared(self, nodes: Iterable[Syntax], scope: _Scope, is_due: str = "1") -> Iterator[str]:
        """Shared arrays are noted too, though in no scope, as pointers may point into them."""
        for node in nodes:
            if node.kind not in ("VAR_DECL", "PARM_DECL") or not node.name:
                continue
            variable, name = SourceVariable(node.name, node.type), node.name
            scope.pop(name, None)
            if node.type.kind not in _SHOWN:
                continue
            words = (token.text for token in self._unit.expanded.between(node.name_start, node.end))
            data, is_argument = "0, 0", self._is_kernel and node.kind == "PARM_DECL"
            if node.type.space == "private":
                scope[name] = variable
                if node.kind == "PARM_DECL" or "=" in words:
                    data = f"&{name}, sizeof({name})"
            yield self._note(Declared(variable, is_argument), f"&{name}", data, is_due)

    def _written(self, *expressions: Syntax) -> list[str]:
        """Make each write leave its address. The notes go afterwards, when its value is there."""
        writes = [w for each in expressions for w in private_writes(each, self._unit.tree)]
        self._most_writes = max(self._most_writes, len(writes))
        return [note for pair in enumerate(writes) for note in self._write(*pair)]

    def _write(self, number: int, write: PrivateWrite) -> list[str]:
        is_due, at, index = (f"cl_step_{word}_{number}" for word in ("is_due", "at", "index"))
        place = write.place
        spelt = self._unit.expanded.text[place.start : place.end]
        kind = place.type.name or f"__typeof__({spelt})"
        if write.is_pointer:
            before, after = f"(({kind})({is_due} = 1, {at} = (char *)(", ")))"
        else:
            before, after = f"(*({kind} *)({is_due} = 1, {at} = (char *)&(", ")))"
        self._wrap(place, before, after)
        if write.index:
            self._wrap(write.index, f"({index} = (", "))")
            at = f"{at} + {index} * {write.stride}"
        return [self._note(Written(write.sets), at, f"{at}, {write.size}", is_due), f"{is_due} = 0"]

    def _condition(self, test: Syntax, scope: _Scope, *others: Syntax, first: str = "") -> None:
        """`others` have run just before it, and belong to the same step."""
        notes = [*self._written(*others, test), *self._reached(test.start, scope, True)]
        before, after = (
            f"({first}cl_step_test = !!(",
            ", ".join([")", *notes, "(int)cl_step_test)"]),
        )
        self._wrap(test, before, after)

    def _statement(self, node: Syntax, scope: _Scope) -> None:
        """A declaration adds to `scope`."""
        if node.kind == "COMPOUND_STMT":
            inner = dict(scope)
            for child in node.children:
                self._statement(child, inner)
        elif node.kind == "DECL_STMT":
            self._declaration(node, scope)
        elif node.kind == "EXPR_STMT":
            notes = [*self._written(node), *self._reached(node.start, scope)]
            self._wrap(node, "{", _statements(notes) + "}")
        elif node.kind == "RETURN_STMT" and node.children:
            self._return(node, scope)
        elif node.kind in (*_JUMPS, "RETURN_STMT"):
            self._wrap(node, "{" + _statements(self._reached(node.start, scope)), "}")
        elif node.kind == "FOR_STMT":
            self._for(node, dict(scope))
        elif node.kind == "SWITCH_STMT":
            self._switch(node, scope)
        elif node.kind in ("IF_STMT", "WHILE_STMT", "DO_STMT"):
            test = node.children[-1 if node.kind == "DO_STMT" else 0]
            self._condition(test, scope)
            for child in node.children:
                if child is not test:
                    self._statement(child, scope)
        elif node.kind in _AROUND_A_STATEMENT and node.children:
            self._statement(node.children[-1], scope)

    def _declaration(self, node: Syntax, scope: _Scope) -> None:
        writes, notes = self._written(node), list[str]()
        for child in node.children:
            value = child.children[-1] if child.kind == "VAR_DECL" and child.children else None
            # In `float low, high = split(x, &low);` the first is written to before the end.
            calls = value and any(map(self._unit.tree.callee, value.walk()))
            if value and calls and notes and value.kind != "INIT_LIST_EXPR":
                self._wrap(value, f"({', '.join(notes)}, ", ")")
                notes = []
            notes += self._declared([child], scope)
        notes += writes
        if any(each.kind == "VAR_DECL" and each.type.space == "private" for each in node.children):
            notes += self._reached(node.start, scope)
        self._wrap(node, "", _statements(notes))

    def _return(self, node: Syntax, scope: _Scope) -> None:
        (value,) = node.children
        notes = [*self._written(value), *self._reached(node.start, scope)]
        if self._function.type.kind == "void":
            before, after = "((", ", ".join([")", *notes, "(void)0)"])
        else:
            before, after = "(cl_step_result = (", ", ".join([")", *notes, "cl_step_result)"])
        self._wrap(value, before, after)

    def _switch(self, node: Syntax, scope: _Scope) -> None:
        value, body = node.children
        notes = [*self._written(value), *self._reached(node.start, scope)]
        after = ", ".join([")", *notes, f"({value.type.name})cl_step_test)"])
        self._wrap(value, "(cl_step_test = (", after)
        self._statement(body, scope)

    def _for(self, node: Syntax, scope: _Scope) -> None:
        """One step for each test, with the start or the increment that led to it."""
        depth, ends = 0, []
        for token in self._unit.expanded.between(node.start, node.body.start):
            depth += (token.text in ("(", "{")) - (token.text in (")", "}"))
            ends += [token.start] * (token.text == ";" and depth == 1)
        head, first, opening = node.children[:-1], "", "{"
        if head and head[0].kind == "DECL_STMT":
            notes = [*self._declared(head[0].children, scope, "cl_step_is_first")]
            first = "".join(f"{note}, " for note in [*notes, "cl_step_is_first = 0"])
            self._wrap(node, "{cl_step_is_first = 1; ", "}")
        if test := next((part for part in head if ends[0] < part.start < ends[1]), None):
            self._condition(test, scope, *(part for part in head if part is not test), first=first)
        else:
            notes = [*self._written(*head), *self._reached(node.start, scope)]
            opening = f"{{ {first}(void)0;{_statements(notes)}"
        self._statement(node.body, scope)
        self._wrap(node.body, opening, "}")

    def _mark(self) -> None:
        function, scope, notes = self._function, _Scope(), list[str]()
        if self._is_kernel:
            hidden = {parameter.name for parameter in function.parameters}
            earlier = (n for n in self._unit.tree.declarations if n.end <= function.start)
            tables = (n for n in earlier if n.type.size and n.name not in hidden)
            notes += [f"CL_STEP_BEGIN({STATE})", *self._declared(tables, {})]
        notes += self._declared(function.parameters, scope)
        self._statement(function.body, scope)
        own = ["ulong cl_step_test", "int cl_step_is_first = 0"]
        own += [f"{function.type.name} cl_step_result"] * (function.type.kind != "void")
        for n in range(self._most_writes):
            own += [f"int cl_step_is_due_{n} = 0, cl_step_index_{n} = 0"]
            own += [f"char *cl_step_at_{n} = 0"]
        for first in function.body.children[:1]:
            self._wrap(first, _statements([*own, *notes]), "")

"""Where a statement's variables come from, and which branches and loops lie around it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from clfuse.ir import nodes as ir


class Source(NamedTuple):
    """A statement that gives a variable a value."""

    name: ir.Name
    statement: ir.Declare | ir.Assign | ir.For

    @property
    def parts(self) -> tuple[ir.Expr, ...]:
        if isinstance(self.statement, ir.For):
            return self.statement.start, self.statement.stop, self.statement.step
        return (self.statement.value,) if self.statement.value else ()


def _names_in(expr: ir.Expr) -> Iterator[ir.Name]:
    if isinstance(expr, ir.Name):
        yield expr
    elif isinstance(expr, ir.Op | ir.Load):
        for part in expr.args if isinstance(expr, ir.Op) else expr.index:
            yield from _names_in(part)


class Flow:
    def __init__(self, function: ir.Function) -> None:
        # Blocks reuse names, so each statement has its own view of them.
        self._scopes: dict[ir.Statement, Mapping[str, list[Source]]] = {}
        self.around: dict[ir.Statement, tuple[ir.If | ir.For, ...]] = {}  # innermost first
        self._walk(function.body, {}, ())

    def _walk(
        self, body: ir.Body, scope: Mapping[str, list[Source]], around: tuple[ir.If | ir.For, ...]
    ) -> None:
        for statement in body:
            self._scopes[statement], self.around[statement] = scope, around
            if isinstance(statement, ir.Declare):
                first = [Source(statement.name, statement)] if statement.value else []
                scope = {**scope, statement.name.name: first}
            elif isinstance(statement, ir.Assign):
                name = next(_names_in(statement.target))
                scope.get(name.name, []).append(Source(name, statement))
            elif isinstance(statement, ir.For):
                counter = {statement.counter.name: [Source(statement.counter, statement)]}
                self._walk(statement.body, {**scope, **counter}, (statement, *around))
            elif isinstance(statement, ir.WarpCall):
                self._walk(statement.twin, scope, around)
            elif isinstance(statement, ir.If):
                for branch in statement.branches:
                    self._walk(branch.body, scope, (statement, *around))

    def sources(self, statement: ir.Statement, *exprs: ir.Expr) -> list[Source]:
        """What gave a value to each variable that these parts of the statement read."""
        scope = self._scopes[statement]
        names = dict.fromkeys(name.name for expr in exprs for name in _names_in(expr))
        return [source for name in names for source in scope.get(name, ())]

    def ancestry(self, statement: ir.Statement, expr: ir.Expr) -> list[Source]:
        """Those, and then all that lie behind them, nearest first."""
        found = self.sources(statement, expr)
        for source in found:
            behind = self.sources(source.statement, *source.parts)
            found += [each for each in behind if each not in found]
        return found

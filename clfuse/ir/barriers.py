"""Close each stretch of code that follows a barrier which a whole group may skip.

PoCL lets a group's first work-item choose for all of them wherever such a stretch can end, so a
last `if (item == 0)` may then run for every item. A barrier after it gives the stretch one end.
"""

from dataclasses import replace

from clfuse.ir import nodes as ir


def _has_barrier(body: ir.Body) -> bool:
    return any(map(ir.waits, ir.statements(body)))


def _without_last_returns(body: ir.Body) -> ir.Body:
    """After the last barrier, `if (a) return; b` becomes `if (a) {} else b`."""
    for place in reversed(range(len(body))):
        match body[place]:
            case statement if _has_barrier((statement,)):
                break
            case ir.If(branches=(ir.Branch(test, (*first, ir.Return())),)):
                branches = ir.Branch(test, tuple(first)), ir.Branch(None, body[place + 1 :])
                body = (*body[:place], ir.If(branches))
    return body


def _closed(body: ir.Body, is_optional: bool) -> ir.Body:
    inner = tuple(map(_with_closed_blocks, body))
    if is_optional and _has_barrier(body) and not isinstance(body[-1], ir.Barrier | ir.Return):
        return (*inner, ir.Barrier())
    return inner


def _with_closed_blocks(statement: ir.Statement) -> ir.Statement:
    if isinstance(statement, ir.For):
        return replace(statement, body=_closed(statement.body, False))
    if isinstance(statement, ir.If):
        branches = (each._replace(body=_closed(each.body, True)) for each in statement.branches)
        return replace(statement, branches=tuple(branches))
    return statement


def with_loops_guarded(body: ir.Body, always: ir.Expr) -> ir.Body:
    """Put each loop between barriers under a test that holds, though no compiler can tell.

    PoCL adds barriers of its own to a loop that every item takes alike, and those are not closed.
    """

    def guarded(statement: ir.Statement) -> ir.Statement:
        if isinstance(statement, ir.For):
            if not _has_barrier(statement.body):
                return ir.If((ir.Branch(always, (statement,)),))
            return replace(statement, body=tuple(map(guarded, statement.body)))
        if isinstance(statement, ir.If):
            branches = (b._replace(body=tuple(map(guarded, b.body))) for b in statement.branches)
            return replace(statement, branches=tuple(branches))
        return statement

    return tuple(map(guarded, body)) if _has_barrier(body) else body


def with_closing_barriers(body: ir.Body) -> ir.Body:
    """Any other return after the last barrier may be one item's alone, so none can be added."""
    if not _has_barrier(body):
        return body
    body = _without_last_returns(body)
    found = [each for each in ir.statements(body) if ir.waits(each) or isinstance(each, ir.Return)]
    if isinstance(found[-1], ir.Return):
        return body
    return _closed(body, any(isinstance(each, ir.Return) for each in found))

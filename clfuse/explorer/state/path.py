"""The way that one work-item takes through a kernel's source, from a dry run."""

from typing import NamedTuple

from clfuse.ir import dryrun
from clfuse.ir import nodes as ir
from clfuse.lowering.launch import Launch


class ItemPath(NamedTuple):
    # The lines on which it stores its tile, or on which it returns early.
    ending: list[int]
    # The name of the store's branch, if the store has several.
    branch: str
    cells: int  # loaded and stored, repeats included


def path_of(launch: Launch, row: int, col: int, batch: int) -> ItemPath:
    listing, ran, cells = launch.listing, [], 0
    for visit in dryrun.visits(launch.function, [range(n, n + 1) for n in (col, row, batch)]):
        ran.append(visit.statement)
        if access := ir.access_in(visit.statement):
            cells += visit.count() * access.type.width
    reached = set(ran)
    ends = {
        statement
        for statement in ran
        if isinstance(statement, ir.Return)
        or (isinstance(statement, ir.Store) and not statement.view.local)
    }

    def leads_to_end(body: ir.Body) -> bool:
        return not ends.isdisjoint(ir.statements(body))

    lines, names = {listing.line_of[statement] for statement in ends}, []
    for statement in ran:
        if isinstance(statement, ir.For) and leads_to_end(statement.body):
            lines.add(listing.line_of[statement])
        for _, body, name in statement.branches if isinstance(statement, ir.If) else ():
            if body and body[0] in reached and leads_to_end(body):
                lines.add(listing.head_of.get(body[0], listing.line_of[statement]))
                names += [name] * bool(name)
    return ItemPath(sorted(lines), names[0] if names else "", cells)

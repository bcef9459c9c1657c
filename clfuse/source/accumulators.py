"""Find private variables and arrays that are only ever updated, as by `+=`, and never set."""

from collections.abc import Iterator

from clfuse.source.expanded import Expanded
from clfuse.source.tree import Syntax


def _variable(place: Syntax) -> Syntax:
    """The whole that an element, a lane or a member is part of."""
    place = place.bare
    while place.kind in ("ARRAY_SUBSCRIPT_EXPR", "SWIZZLE", "MEMBER_REF_EXPR"):
        if (whole := place.children[0].bare).type.kind == "pointer":
            break
        place = whole
    return place


def _builds_on_itself(assignment: Syntax) -> bool:
    """As in `best = fmax(best, x)`. With a choice in it, the old value may go unused."""
    symbol, parts = _variable(assignment.children[0]).symbol, list(assignment.children[1].walk())
    has_choice = any(
        "CONDITIONAL" in part.kind or part.operator in ("&&", "||") or part.name == "select"
        for part in parts
    )
    return not has_choice and any(part.symbol == symbol for part in parts)


def _may_set(node: Syntax) -> Iterator[Syntax]:
    """What it assigns to, or makes a pointer to."""
    if node.is_address or (node.operator == "=" and not _builds_on_itself(node)):
        yield node.children[0]
    if node.kind != "ARRAY_SUBSCRIPT_EXPR" and not node.is_wrapper:
        yield from (child for child in node.children if child.bare.type.kind == "array")


def unset_accumulators(function: Syntax, expanded: Expanded) -> Iterator[int]:
    """Where each is updated. The compiler's own warning misses arrays, and updates in a branch."""
    nodes = list(function.walk())
    unset = {
        node.symbol
        for node in nodes
        if node.kind == "VAR_DECL" and node.type.space == "private"
        if "=" not in expanded.text[node.name_start : node.end]
    }
    uses = (node for node in nodes if node.kind != "DECL_STMT")
    unset -= {_variable(place).symbol for node in uses for place in _may_set(node)}
    updated = (_variable(node.children[0]) for node in nodes if node.is_write)
    return (each.start for each in updated if each.symbol in unset)

"""The subscripts whose array has a length in its type, against which an index can be tested."""

from collections.abc import Iterator
from typing import NamedTuple

from clfuse.ir.record import Kind
from clfuse.source import places
from clfuse.source.tree import Syntax


class Subscript(NamedTuple):
    array: Syntax
    position: Syntax
    kind: Kind


def _array_of(node: Syntax) -> Syntax | None:
    if node.kind != "ARRAY_SUBSCRIPT_EXPR" or places.has_base(node):
        return None
    array = places.pointer_of(node).bare
    return array if array.type.kind == "array" and array.type.size else None


def _finding(place: Syntax) -> Iterator[Syntax]:
    """The subscripts that lead to a place, as both do in `a[i][j].x`."""
    while array := _array_of(place := places.root(place)):
        yield place
        place = array


def subscripts(function: Syntax) -> dict[Syntax, Subscript]:
    nodes = list(function.walk())
    stored = {each for node in nodes if node.is_write for each in _finding(node.children[0])}
    # An address may rightly lie one past the end.
    unused = {each for node in nodes if node.is_address for each in _finding(node.children[0])}
    # A parameter that is declared as an array is a pointer.
    parameters = {parameter.symbol for parameter in function.parameters}
    found = {}
    for node in nodes:
        array = _array_of(node)
        if array and node not in unused and array.symbol not in parameters:
            (position,) = (child for child in node.children if child.bare is not array)
            found[node] = Subscript(array, position, "store" if node in stored else "load")
    return found

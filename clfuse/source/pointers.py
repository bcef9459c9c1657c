"""What each pointer may point to, whatever the order of the statements."""

from collections import defaultdict
from dataclasses import dataclass

from clfuse.source import places
from clfuse.source.tree import Syntax, Tree

_CARRIERS = ("pointer", "array", "struct")


@dataclass(frozen=True)
class Pointee:
    """A variable, or the buffer that a kernel's parameter first points to."""

    symbol: int
    is_buffer: bool = False


ANYWHERE = Pointee(-1)  # for a pointer made from an integer
LITERAL = Pointee(-2)  # a string, or a compound literal


class PointsTo:
    def __init__(self, tree: Tree, functions: list[Syntax]) -> None:
        self._tree = tree
        # What the pointers within each target point to. A function holds its result.
        self._held: defaultdict[Pointee, set[Pointee]] = defaultdict(set)
        for parameter in functions[0].parameters:
            if parameter.type.kind == "pointer":
                self._held[variable(parameter)].add(buffer(parameter))
        tables = [node for node in tree.declarations if node.kind == "VAR_DECL"]
        nodes = [(top, node) for top in tables + functions for node in top.walk()]
        count = -1
        while count < (count := sum(map(len, self._held.values()))):
            for top, node in nodes:
                self._flow(top, node)

    def of_place(self, node: Syntax) -> set[Pointee]:
        """What the lvalue `node` may be part of."""
        whole = places.root(node)
        if places.is_through_pointer(whole):
            return self.of_value(places.pointer_of(whole))
        if whole.kind == "DECL_REF_EXPR" and whole.symbol is not None:
            return {variable(whole)}
        return {LITERAL}

    def of_value(self, node: Syntax) -> set[Pointee]:
        """What the pointers in the value of `node` may point to."""
        if node.type.kind not in _CARRIERS and node.kind != "UNEXPOSED_EXPR":
            return set()
        if node.kind == "STRING_LITERAL":
            return {LITERAL}
        if places.is_place(node):
            found = self.of_place(node)
            return found if node.type.kind == "array" else self._within(found)
        if node.is_address:
            return self.of_place(node.children[0])
        if callee := self._tree.callee(node):
            return set(self._held[variable(callee)])
        if node.kind in ("CSTYLE_CAST_EXPR", "IMPLICIT_CAST"):
            operand = node.children[-1]
            if operand.type.kind == "scalar" and operand.bare.kind != "INTEGER_LITERAL":
                return {ANYWHERE}
        operands = node.children[1:] if node.kind == "CONDITIONAL_OPERATOR" else node.children
        return set().union(*map(self.of_value, operands))

    def _within(self, targets: set[Pointee]) -> set[Pointee]:
        if ANYWHERE in targets:
            return {ANYWHERE}
        return self._held[ANYWHERE].union(*(self._held[target] for target in targets))

    def _flow(self, top: Syntax, node: Syntax) -> None:
        if node.kind == "VAR_DECL" and node.children:
            self._held[variable(node)] |= self.of_value(node.children[-1])
        elif node.kind == "COMPOUND_LITERAL_EXPR":
            self._held[LITERAL] |= self.of_value(node.children[-1])
        elif node.kind == "RETURN_STMT" and node.children:
            self._held[variable(top)] |= self.of_value(node.children[0])
        elif node.operator == "=" and node.type.kind in _CARRIERS:
            value = self.of_value(node.children[1])
            for target in self.of_place(node.children[0]):
                self._held[target] |= value
        elif callee := self._tree.callee(node):
            for parameter, argument in zip(callee.parameters, node.arguments, strict=False):
                self._held[variable(parameter)] |= self.of_value(argument)


def variable(node: Syntax) -> Pointee:
    assert node.symbol is not None
    return Pointee(node.symbol)


def buffer(parameter: Syntax) -> Pointee:
    assert parameter.symbol is not None
    return Pointee(parameter.symbol, is_buffer=True)

"""Whether all the work-items of a group are sure to reach the same barriers.

A value *varies* if it may come from a work-item's id or from memory, or be assigned where the
work-items may have parted. Any doubt counts as varying.
"""

from clfuse.source import builtins, places
from clfuse.source.tree import LOOPS, Syntax, Tree

IDS = ("get_global_id", "get_local_id", "get_global_linear_id", "get_local_linear_id")
_BRANCHES = ("IF_STMT", "SWITCH_STMT", "CONDITIONAL_OPERATOR")


def barriers_are_uniform(tree: Tree, kernel: Syntax) -> bool:
    functions = tree.reachable(kernel)
    nodes = [node for function in functions for node in function.walk()]
    barriers = {n for n in nodes if n.kind == "CALL_EXPR" and n.name in builtins.BARRIERS}
    if not barriers:
        return True
    if any(node.kind == "GOTO_STMT" for node in nodes):
        return False
    taint = Taint(tree)
    count = -1
    while count < (count := len(taint.varying) + len(taint.parted)):
        for function in functions:
            taint.spread(function)
    return barriers.isdisjoint(taint.parted)


class Taint:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.varying: set[int | None] = set()  # symbols: variables, and functions for their results
        self.parted: set[Syntax] = set()  # what only some of a group may run

    def spread(self, function: Syntax) -> None:
        stack: list[tuple[Syntax, tuple[Syntax, ...]]] = [(function, ())]
        while stack:
            node, around = stack.pop()
            if node in self.parted:
                self.parted.update(node.children)
            self._control(function, node, around)
            self._data(function, node)
            inner = (*around, node) if node.kind in (*LOOPS, "SWITCH_STMT") else around
            stack += [(child, inner) for child in reversed(node.children)]

    def _varies(self, top: Syntax) -> bool:
        return any(
            places.is_through_pointer(node)
            or places.space_of(node) in ("global", "local")
            or (node.symbol is not None and node.symbol in self.varying)
            or (
                node.kind == "CALL_EXPR"
                and (node.name in IDS or any(a.type.kind == "pointer" for a in node.arguments))
            )
            for node in top.walk()
        )

    def _control(self, function: Syntax, node: Syntax, around: tuple[Syntax, ...]) -> None:
        if node.kind in _BRANCHES or node.operator in ("&&", "||"):
            if self._varies(node.children[0]):
                self.parted.update(node.children[1:])
        elif node.kind in LOOPS:
            if node.condition and self._varies(node.condition):
                self.parted.add(node)
        elif node in self.parted:
            loops = [outer for outer in around if outer.kind in LOOPS]
            if node.kind == "BREAK_STMT":
                self.parted.add(around[-1])
            elif node.kind == "CONTINUE_STMT":
                self.parted.add(loops[-1])
            elif node.kind == "RETURN_STMT":
                self.parted.update(loops)
                self.parted.update(later for later in function.walk() if later.start > node.start)
            elif callee := self._tree.callee(node):
                self.parted.add(callee)

    def _data(self, function: Syntax, node: Syntax) -> None:
        if node.is_address:  # Anything may then be stored in it.
            self.varying.add(places.root(node.children[0]).symbol)
        elif callee := self._tree.callee(node):
            for parameter, argument in zip(callee.parameters, node.arguments, strict=False):
                if self._varies(argument):
                    self.varying.add(parameter.symbol)
        elif node.type.kind == "array" and places.has_base(node):  # as may through `s.array`
            self.varying.add(places.root(node).symbol)
        elif (node.is_write or node.kind in ("VAR_DECL", "RETURN_STMT")) and (
            node in self.parted or self._varies(node)
        ):
            named = places.root(node.children[0]) if node.is_write else node
            self.varying.add((function if node.kind == "RETURN_STMT" else named).symbol)

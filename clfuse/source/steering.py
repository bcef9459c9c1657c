"""What decides which barriers a work-item reaches, where they are not provably uniform."""

import enum
import functools

from clfuse.source import builtins, places
from clfuse.source.tree import Syntax
from clfuse.source.uniformity import IDS, Taint
from clfuse.source.unit import CACHED_UNITS, Unit


class Steering(enum.Enum):
    UNIFORM = "the same for a whole group, unless the kernel has a race"
    OWN = "the item's ids and the inputs, which a run with no real barriers has right"
    SHARED = "perhaps also what other items stored"


def _is_given_pointer(node: Syntax) -> bool:
    return node.kind == "CALL_EXPR" and any(a.type.kind == "pointer" for a in node.arguments)


class _ByItem(Taint):
    """Items that load one cell get one value."""

    def _varies(self, top: Syntax) -> bool:
        return any(
            (places.is_through_pointer(node) and places.space_of(node) == "private")
            or (node.symbol is not None and node.symbol in self.varying and not _is_shared(node))
            or (node.kind == "CALL_EXPR" and node.name in IDS)
            or _is_given_pointer(node)
            for node in top.walk()
        )


def _is_shared(node: Syntax) -> bool:
    return node.kind == "DECL_REF_EXPR" and node.type.space == "local"


class _ByOthers(Taint):
    """Only what another item may have stored counts."""

    def _varies(self, top: Syntax) -> bool:
        return any(
            (places.is_through_pointer(node) and not _is_input(node))
            or _is_shared(node)
            or (node.symbol is not None and node.symbol in self.varying)
            or _is_given_pointer(node)
            for node in top.walk()
        )


def _is_input(node: Syntax) -> bool:
    pointee = places.pointer_of(node).type.inner
    return pointee.space == "constant" or (pointee.space == "global" and pointee.is_const)


@functools.lru_cache(CACHED_UNITS)
def steering_of(unit: Unit, name: str) -> Steering:
    if unit.barriers_are_uniform(name):
        return Steering.UNIFORM
    functions = unit.tree.reachable(unit.definition(name))
    nodes = [node for function in functions for node in function.walk()]
    if any(node.kind == "GOTO_STMT" for node in nodes):
        return Steering.SHARED
    barriers = {n for n in nodes if n.kind == "CALL_EXPR" and n.name in builtins.BARRIERS}
    for kind, steering in ((_ByItem, Steering.UNIFORM), (_ByOthers, Steering.OWN)):
        taint, count = kind(unit.tree), -1
        while count < (count := len(taint.varying) + len(taint.parted)):
            for function in functions:
                taint.spread(function)
        if barriers.isdisjoint(taint.parted):
            return steering
    return Steering.SHARED

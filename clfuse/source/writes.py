"""Find where an expression may write to a work-item's private memory."""

from collections.abc import Iterator
from dataclasses import dataclass

from clfuse.source import builtins, places
from clfuse.source.tree import AddressSpace, Syntax, Tree


@dataclass(frozen=True)
class PrivateWrite:
    """`size` bytes at `place`, or at `index * stride` bytes after it."""

    place: Syntax  # an lvalue, or if `is_pointer`, a pointer to one
    size: int
    sets: tuple[range, ...]
    is_pointer: bool = False
    index: Syntax | None = None
    stride: int = 0

    @property
    def space(self) -> AddressSpace:
        return self.place.type.inner.space if self.is_pointer else places.space_of(self.place)


def private_writes(expression: Syntax, tree: Tree) -> Iterator[PrivateWrite]:
    for node in expression.walk():
        write = None
        if node.is_write:
            write = _assigned(node.children[0].bare, sets=node.operator == "=")
        elif node.kind == "CALL_EXPR" and tree.callee(node) is None:
            write = _by_builtin(node)
        if write and write.space == "private":
            yield write


def _assigned(target: Syntax, sets: bool) -> PrivateWrite:
    """A lane has no address, so a write to one is noted as a write to part of its vector."""
    if target.kind == "ARRAY_SUBSCRIPT_EXPR" and places.has_base(target):
        (vector, index), size = target.children, target.type.size
        return PrivateWrite(vector.bare, size, (range(size),) * sets, index=index, stride=size)
    swizzles, is_pointer = list[str](), False
    while target.kind == "SWIZZLE":
        swizzles.insert(0, target.name)
        is_pointer = target.operator == "->"
        target = target.children[0] if is_pointer else target.children[0].bare
    whole = target.type.inner if is_pointer else target.type
    parts = [range(whole.size)]
    if swizzles:
        lanes, size = list[int | None](range(whole.count)), whole.inner.size
        for letters in swizzles:
            lanes = places.swizzled(letters, lanes)
        parts = [range(lane * size, (lane + 1) * size) for lane in lanes if lane is not None]
    return PrivateWrite(target, whole.size, tuple(parts) * sets, is_pointer)


def _by_builtin(call: Syntax) -> PrivateWrite | None:
    name = call.name
    if name in builtins.TWO_RESULTS:
        pointer = call.arguments[-1]
        size = pointer.type.inner.size
        return PrivateWrite(pointer, size, (range(size),), is_pointer=True)
    if (move := builtins.VECTOR_MOVES.get(name)) and move.is_store:
        _, index, pointer = call.arguments
        size, stride = (n * pointer.type.inner.size for n in (move.lanes, move.step))
        return PrivateWrite(pointer, size, (range(size),), True, index, stride)
    return None

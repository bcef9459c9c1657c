"""Which expressions name memory, and which of its bytes."""

from collections.abc import Sequence
from typing import NamedTuple

from clfuse.source.tree import AddressSpace, CType, Syntax

MAX_PIECES = 16  # A struct with more gaps than this is taken whole.


class Piece(NamedTuple):
    """Adjacent bytes that an access moves."""

    offset: int  # from the address
    value_offset: int  # within the value
    size: int


def is_place(node: Syntax) -> bool:
    """Whether `node` is an lvalue."""
    if node.kind == "PAREN_EXPR" or has_base(node):
        return is_place(node.children[0])
    return node.kind in ("DECL_REF_EXPR", "COMPOUND_LITERAL_EXPR") or is_through_pointer(node)


def has_base(node: Syntax) -> bool:
    """Whether `node` is a member or some lanes of its first child."""
    if node.kind == "ARRAY_SUBSCRIPT_EXPR":
        return node.children[0].type.kind == "vector"
    return node.operator == "."


def is_through_pointer(node: Syntax) -> bool:
    is_element = node.kind == "ARRAY_SUBSCRIPT_EXPR" and not has_base(node)
    return is_element or node.is_dereference or node.operator == "->"


def pointer_of(node: Syntax) -> Syntax:
    """The operand that `node` goes through: `i[p]` is as good as `p[i]`."""
    return next(child for child in node.children if child.type.kind in ("pointer", "array"))


def root(node: Syntax) -> Syntax:
    """The whole of which `node` is a member or some lanes."""
    while node.kind == "PAREN_EXPR" or has_base(node):
        node = node.children[0]
    return node


def space_of(node: Syntax) -> AddressSpace:
    """Where the value that `node` names lies. A computed value is private."""
    whole = root(node)
    if is_through_pointer(whole):
        return pointer_of(whole).type.inner.space
    return whole.type.space if whole.kind == "DECL_REF_EXPR" else "private"


def swizzled(letters: str, lanes: Sequence[int | None]) -> list[int | None]:
    """The lanes that a swizzle picks. None is the fourth of three, which holds nothing."""
    padded = [*lanes, None] if len(lanes) == 3 else list(lanes)
    half = len(padded) // 2
    halves = {"lo": padded[:half], "hi": padded[half:], "even": padded[::2], "odd": padded[1::2]}
    if letters in halves:
        return halves[letters]
    if letters[0] in "sS":
        return [padded[int(digit, 16)] for digit in letters[1:]]
    return [padded["xyzwrgba".index(letter) % 4] for letter in letters]


def lane_pieces(lanes: Sequence[int | None], size: int) -> tuple[Piece, ...]:
    return _merged(
        [Piece(lane * size, at * size, size) for at, lane in enumerate(lanes) if lane is not None]
    )


def pieces(ctype: CType) -> tuple[Piece, ...]:
    """The bytes of a whole value, less its padding, which nothing need have stored."""
    found = _merged(sorted(_fields(ctype, 0)))
    return found if 0 < len(found) <= MAX_PIECES else (Piece(0, 0, ctype.size),)


def _fields(ctype: CType, at: int) -> list[Piece]:
    if ctype.kind == "struct":
        return [p for _, offset, member in ctype.members for p in _fields(member, at + offset)]
    if ctype.kind == "array":
        step = ctype.inner.size
        return [p for i in range(ctype.count) for p in _fields(ctype.inner, at + i * step)]
    return [Piece(at, at, ctype.count * ctype.inner.size if ctype.kind == "vector" else ctype.size)]


def _merged(found: list[Piece]) -> tuple[Piece, ...]:
    merged = found[:1]
    for piece in found[1:]:
        last = merged[-1]
        step = piece.offset - last.offset
        if 0 <= step <= last.size and piece.value_offset - last.value_offset == step:
            merged[-1] = last._replace(size=max(last.size, step + piece.size))
        else:
            merged.append(piece)
    return tuple(merged)


def lane_size(ctype: CType) -> int:
    """The widest word in which a value can be moved: a stray access keeps the words inside."""
    if ctype.kind == "struct":
        widths = [min(lane_size(member), at & -at or 8) for _, at, member in ctype.members]
        return min([*widths, ctype.size & -ctype.size or 1])
    return lane_size(ctype.inner) if ctype.kind in ("array", "vector") else ctype.size

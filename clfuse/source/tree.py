"""The syntax tree, as plain values that need no parser to read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from clfuse.core.layout import DType

AddressSpace = Literal["global", "constant", "local", "private"]
LOOPS = ("FOR_STMT", "WHILE_STMT", "DO_STMT")
ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=")


@dataclass(frozen=True)
class CType:
    kind: Literal["scalar", "vector", "pointer", "array", "struct", "void", "other"]
    name: str = ""  # with no qualifiers; empty if it cannot be named outside a function
    space: AddressSpace = "private"  # where a value of this type lies
    size: int = 0
    is_const: bool = False
    dtype: DType | None = None  # of a scalar, or of a vector's lanes
    count: int = 1  # lanes or elements
    element: CType | None = None  # of a vector or an array, or what a pointer points to
    members: tuple[tuple[str, int, CType], ...] = ()  # name, offset in bytes, type

    @property
    def inner(self) -> CType:
        assert self.element is not None
        return self.element

    @property
    def is_shared_pointer(self) -> bool:
        return self.kind == "pointer" and self.inner.space != "private"


@dataclass(eq=False)
class Syntax:
    """`kind` is the name of libclang's CursorKind, or one of three that it lacks: IMPLICIT_CAST,
    SWIZZLE, and EXPR_STMT for an expression and its semicolon."""

    kind: str
    start: int  # in the expanded text
    end: int
    type: CType
    children: list[Syntax] = field(default_factory=list, repr=False)
    name: str = ""  # what is declared, referred to or called; a swizzle's letters
    # The same number for a declaration and each reference to it. None for a built-in.
    symbol: int | None = None
    name_start: int = 0  # for a declaration
    operator: str = ""  # also "." or "->", for a member or a swizzle
    is_postfix: bool = False
    condition: Syntax | None = field(default=None, repr=False)  # of a loop, if it has one
    required_local_size: tuple[int, ...] | None = None  # for a kernel

    def walk(self) -> Iterator[Syntax]:
        """This node and all below it, in the order of the text, less the operands of `sizeof`."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            if node.kind != "CXX_UNARY_EXPR":
                stack += reversed(node.children)

    @property
    def bare(self) -> Syntax:
        """Without parentheses and implicit casts."""
        node = self
        while node.is_wrapper:
            node = node.children[0]
        return node

    @property
    def is_wrapper(self) -> bool:
        return self.kind in ("PAREN_EXPR", "IMPLICIT_CAST")

    @property
    def is_write(self) -> bool:
        """Whether it assigns to its first child."""
        return self.operator in (*ASSIGNMENTS, "++", "--")

    @property
    def is_address(self) -> bool:
        return self.kind == "UNARY_OPERATOR" and self.operator == "&"

    @property
    def is_dereference(self) -> bool:
        return self.kind == "UNARY_OPERATOR" and self.operator == "*"

    @property
    def arguments(self) -> list[Syntax]:
        return self.children[1:]

    @property
    def parameters(self) -> list[Syntax]:
        return [child for child in self.children if child.kind == "PARM_DECL"]

    @property
    def body(self) -> Syntax:
        """Of a function or a loop."""
        return self.children[0 if self.kind == "DO_STMT" else -1]


@dataclass(frozen=True)
class Tree:
    declarations: tuple[Syntax, ...]
    functions: dict[int, Syntax]  # the definitions, by symbol
    unset: tuple[int, ...]  # where a variable is read that certainly has no value yet

    def callee(self, node: Syntax) -> Syntax | None:
        """The user's function that `node` calls, if it is such a call."""
        if node.kind != "CALL_EXPR" or node.symbol is None:
            return None
        return self.functions.get(node.symbol)

    def reachable(self, kernel: Syntax) -> list[Syntax]:
        """`kernel`, then each function that it may call."""
        found = [kernel]
        for function in found:
            for node in function.walk():
                if (callee := self.callee(node)) and callee not in found:
                    found.append(callee)
        return found

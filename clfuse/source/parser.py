"""Parse expanded text with libclang, and copy what it finds into a plain tree."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from clang import cindex

from clfuse.core.errors import BuildError
from clfuse.source import prelude
from clfuse.source.expanded import Expanded
from clfuse.source.tree import LOOPS, AddressSpace, CType, Syntax, Tree

_MAIN, _HEADER = "/clfuse/kernel.cl", "/clfuse/prelude.h"
_PROBE = "cl_required_size_"
_FLAGS = [
    *("-x", "cl", "-cl-std=CL1.2", "-cl-no-stdinc", "-target", "spir64", "-Wuninitialized"),
    *("-Xclang", "-fdeclare-opencl-builtins", "-include", _HEADER),
    # Older compilers, such as NVIDIA's, only warn of these.
    *("-Wno-int-conversion", "-Wno-implicit-int"),
]
_SPACES: dict[int, AddressSpace] = {1: "global", 2: "local", 3: "constant"}
_SCALARS = {
    "CHAR_S": "char", "SCHAR": "char", "CHAR_U": "uchar", "UCHAR": "uchar", "SHORT": "short",
    "USHORT": "ushort", "INT": "int", "UINT": "uint", "LONG": "long", "ULONG": "ulong",
    "HALF": "half", "FLOAT": "float", "DOUBLE": "double",
}  # fmt: skip
_IMAGES = {f"image{shape}_t" for shape in ("1d", "1d_array", "1d_buffer", "2d", "2d_array", "3d")}
_KEYWORDS = {**dict.fromkeys(_IMAGES, "images"), "sampler_t": "samplers"}
# OpenCL C 1.2 leaves these names free, so they matter only in text that does not parse.
_LATER_WORDS = {
    **dict.fromkeys(("pipe", "read_pipe", "write_pipe", "reserve_id_t"), "pipes"),
    **dict.fromkeys(
        ("enqueue_kernel", "get_default_queue", "queue_t", "ndrange_t", "clk_event_t"),
        "device-side launches",
    ),
}
_DECLARATIONS = ("FUNCTION_DECL", "VAR_DECL", "PARM_DECL")
_OPERATORS = ("BINARY_OPERATOR", "COMPOUND_ASSIGNMENT_OPERATOR")
_END_WITH_A_STATEMENT = (
    *("FOR_STMT", "WHILE_STMT", "SWITCH_STMT", "IF_STMT"),
    *("LABEL_STMT", "CASE_STMT", "DEFAULT_STMT", "UNEXPOSED_STMT"),
)
_END_WITH_A_SEMICOLON = ("DO_STMT", "RETURN_STMT", "BREAK_STMT", "CONTINUE_STMT", "GOTO_STMT")
_NO_TYPE = CType("other")


def parse_tree(expanded: Expanded, has_double: bool) -> Tree:
    for token in expanded.tokens:
        if token.text in _KEYWORDS:
            raise token.position.refusal(f"{_KEYWORDS[token.text]} ({token.text})")
    header = prelude.header({token.text for token in expanded.tokens}, has_double)
    flags = _FLAGS if has_double else [*_FLAGS, "-Xclang", "-cl-ext=-cl_khr_fp64"]
    # libclang does not show an attribute's values, so it is asked for them as sizes of arrays.
    required = dict(_required_sizes(expanded))
    text = expanded.text + "".join(
        f"\ntypedef char {_PROBE}{start}[{']['.join(sizes)}];" for start, sizes in required.items()
    )
    unit = cindex.Index.create().parse(_MAIN, flags, [(_MAIN, text), (_HEADER, header)])
    for diagnostic in unit.diagnostics:
        if diagnostic.severity >= cindex.Diagnostic.Error:
            _raise(diagnostic, expanded)
    copier = _Copier(expanded)
    declarations = tuple(
        copier.copy(cursor) for cursor in unit.cursor.get_children() if _is_users(cursor)
    )
    functions = {
        node.symbol: node
        for node in declarations
        if node.kind == "FUNCTION_DECL" and node.symbol is not None
        if node.children and node.body.kind == "COMPOUND_STMT"
    }
    own = len(declarations) - len(required)
    for start, probe in zip(required, declarations[own:], strict=True):
        sizes = (probe.type.count, probe.type.inner.count, probe.type.inner.inner.count)
        owner = next(node for node in declarations if node.end > start)
        if owner.symbol in functions:
            functions[owner.symbol].required_local_size = sizes
    unset = (d for d in unit.diagnostics if d.option == "-Wuninitialized" and _is_users(d))
    return Tree(declarations[:own], functions, tuple(d.location.offset for d in unset))


def _required_sizes(expanded: Expanded) -> Iterator[tuple[int, list[str]]]:
    """Where each `reqd_work_group_size` stands, and the text of its arguments."""
    for token in expanded.tokens:
        if token.text.strip("_") == "reqd_work_group_size":
            depth, start, sizes = 0, token.end, []
            for inner in expanded.between(token.end):
                if depth == 1 and inner.text in (",", ")"):
                    sizes.append(expanded.text[start : inner.start])
                depth += (inner.text == "(") - (inner.text == ")")
                if depth == 0:
                    break
                if depth == 1 and inner.text in ("(", ","):
                    start = inner.end
            yield token.start, sizes


def _is_users(located: Any) -> bool:
    file = located.location.file
    return file is not None and file.name == _MAIN


def _raise(diagnostic: Any, expanded: Expanded) -> None:
    if not _is_users(diagnostic):
        raise BuildError(f"The parser failed: {diagnostic.spelling}")
    offset = diagnostic.location.offset
    position = expanded.position(offset)
    for token in expanded.tokens:
        if token.position.text == position.text:
            if token.text in _LATER_WORDS:
                raise token.position.refusal(f"{_LATER_WORDS[token.text]} ({token.text})")
            if token.text in ("asm", "__asm", "__asm__"):
                raise token.position.refusal("inline assembly (asm)")
    *_, last = expanded.between(0, offset + 1)
    if offset >= last.end and position.text.startswith(last.text, position.column - 1):
        position = replace(position, column=position.column + len(last.text))
    raise position.error(diagnostic.spelling)


class _Copier:
    def __init__(self, expanded: Expanded) -> None:
        self._expanded = expanded
        self._types: dict[int, CType] = {}
        self._open_structs: set[str] = set()

    def copy(self, top: Any) -> Syntax:
        # Without recursion, as a long sum is a deep tree.
        pairs = [(top, self._node(top))]
        for cursor, node in pairs:
            for child in cursor.get_children():
                node.children.append(self._node(child))
                pairs.append((child, node.children[-1]))
        for _, node in reversed(pairs):
            self._close_splat(node)
            self._name_operator(node)
            self._close_statement(node)
            _decay(node)
            if node.kind in LOOPS:
                node.condition = self._condition(node)
        return pairs[0][1]

    def _node(self, cursor: Any) -> Syntax:
        try:
            kind = cursor.kind.name
        except ValueError:  # The bindings lack a few attributes.
            kind = "UNEXPOSED_ATTR"
        extent = cursor.extent
        node = Syntax(kind, extent.start.offset, extent.end.offset, _NO_TYPE)
        if not kind.endswith(("_STMT", "_ATTR", "_REF")):
            node.type = self._type(cursor.result_type if kind == "FUNCTION_DECL" else cursor.type)
        if kind in _DECLARATIONS:
            node.name, node.name_start = cursor.spelling, cursor.location.offset
            node.symbol = cursor.canonical.location.offset
        elif kind in ("DECL_REF_EXPR", "CALL_EXPR"):
            node.name, target = cursor.spelling, cursor.referenced
            # A built-in is declared where it is first used, and never defined.
            if target is not None and (target := target.get_definition()) is not None:
                node.symbol = target.canonical.location.offset
                if target.kind.name == "PARM_DECL":
                    node.type = _as_pointer(node.type)
        elif kind in ("MEMBER_REF_EXPR", "LABEL_STMT", "LABEL_REF"):
            node.name = cursor.spelling
        return node

    def _close_splat(self, node: Syntax) -> None:
        """libclang leaves the last parenthesis of `(float4)(x)` out of it, and of its parents."""
        node.end = max([node.end, *(child.end for child in node.children)])
        if node.kind == "CSTYLE_CAST_EXPR" and node.type.kind == "vector":
            words = [token.text for token in self._expanded.between(node.start, node.end)]
            if words.count("(") > words.count(")"):
                node.end = next(self._expanded.between(node.end)).end

    def _name_operator(self, node: Syntax) -> None:
        if not node.children or not node.kind.endswith(("_EXPR", "_OPERATOR")):
            return
        first = node.children[0]
        is_only = len(node.children) == 1 and first.start == node.start
        if node.kind == "UNEXPOSED_EXPR" and is_only and first.end == node.end:
            node.kind = "IMPLICIT_CAST"
        elif node.kind == "UNARY_OPERATOR":
            node.is_postfix = is_only and first.end < node.end
            node.operator = self._word(first.end if node.is_postfix else node.start, node.end)
        elif node.kind in _OPERATORS:
            node.operator = self._word(first.end, node.children[1].start)
        elif node.kind == "MEMBER_REF_EXPR":
            node.operator = "->" if first.type.kind == "pointer" else "."
        elif node.kind == "UNEXPOSED_EXPR" and is_only:
            words = [token.text for token in self._expanded.between(first.end, node.end)]
            if len(words) == 2 and words[0] in (".", "->"):
                node.kind, (node.operator, node.name) = "SWIZZLE", words

    def _word(self, start: int, end: int) -> str:
        return next((token.text for token in self._expanded.between(start, end)), "")

    def _close_statement(self, node: Syntax) -> None:
        """Make each statement's span hold its semicolon."""
        count = len(node.children)
        if node.kind in ("COMPOUND_STMT", "IF_STMT"):
            statements = range(node.kind == "IF_STMT", count)
        elif node.kind == "DO_STMT":
            statements = range(1)
        else:
            statements = range(count - 1, count) if node.kind in _END_WITH_A_STATEMENT else range(0)
        for index in statements if count else ():
            child = node.children[index]
            if not child.kind.endswith("_STMT"):
                end = self._semicolon(child.end)
                node.children[index] = Syntax("EXPR_STMT", child.start, end, _NO_TYPE, [child])
        if node.kind in _END_WITH_A_STATEMENT and count:
            node.end = node.children[-1].end
        elif node.kind in _END_WITH_A_SEMICOLON:
            node.end = self._semicolon(node.end)

    def _condition(self, loop: Syntax) -> Syntax | None:
        head = [child for child in loop.children if child is not loop.body]
        if loop.kind == "FOR_STMT":  # Any of its three parts may be missing.
            first = self._semicolon(loop.start)
            head = [child for child in head if first <= child.start < self._semicolon(first)]
        return head[0] if head else None

    def _semicolon(self, start: int) -> int:
        return next(token.end for token in self._expanded.between(start) if token.text == ";")

    def _type(self, written: Any) -> CType:
        found = written.get_canonical()
        key = found.data[0]
        if key is None:
            return _NO_TYPE
        if key not in self._types:
            self._types[key] = self._describe(found)
        return self._types[key]

    def _describe(self, found: Any) -> CType:
        try:
            kind = found.kind.name
        except ValueError:
            kind = "HALF" if found.spelling.split()[-1] == "half" else ""
        base = CType(
            "other",
            space=_SPACES.get(found.get_address_space(), "private"),
            is_const=found.is_const_qualified(),
        )
        if kind == "VOID":
            return replace(base, kind="void", name="void", size=1)
        if kind == "ENUM":
            kind = found.get_declaration().enum_type.get_canonical().kind.name
        if kind == "BOOL":
            return replace(base, kind="scalar", name="bool", size=1, dtype=np.dtype(bool))
        if kind in _SCALARS:
            name = _SCALARS[kind]
            dtype = prelude.SCALARS[name]
            return replace(base, kind="scalar", name=name, size=dtype.itemsize, dtype=dtype)
        if kind == "POINTER":
            return _pointer_to(self._type(found.get_pointee()), base)
        if kind == "RECORD":
            return self._struct(found, base)
        if kind not in ("EXTVECTOR", "CONSTANTARRAY", "INCOMPLETEARRAY"):
            return base
        element = _qualified(self._type(found.element_type), base)
        count = 0 if kind == "INCOMPLETEARRAY" else found.element_count
        base = replace(base, size=max(found.get_size(), 0), count=count, element=element)
        if kind == "EXTVECTOR":
            return replace(base, kind="vector", name=f"{element.name}{count}", dtype=element.dtype)
        return replace(base, kind="array")

    def _struct(self, found: Any, base: CType) -> CType:
        declaration = found.get_declaration()
        name = declaration.type.spelling
        is_nameable = declaration.semantic_parent.kind.name != "FUNCTION_DECL" and "(" not in name
        base = replace(
            base, kind="struct", name=name if is_nameable else "", size=max(found.get_size(), 0)
        )
        if name in self._open_structs:  # It points to itself.
            return base
        self._open_structs.add(name)
        members = tuple(
            (member.spelling, member.get_field_offsetof() // 8, self._type(member.type))
            for member in found.get_fields()
        )
        self._open_structs.remove(name)
        return replace(base, members=members)


def _qualified(element: CType, outer: CType) -> CType:
    """libclang keeps the qualifiers of elements on the outermost array."""
    inner = _qualified(element.inner, outer) if element.kind == "array" else element.element
    return replace(element, space=outer.space, is_const=outer.is_const, element=inner)


def _pointer_to(pointee: CType, base: CType) -> CType:
    name = f"{pointee.name} __{pointee.space} *" if pointee.name else ""
    return replace(base, kind="pointer", name=name, size=8, element=pointee)


def _as_pointer(found: CType) -> CType:
    return _pointer_to(found.inner, _NO_TYPE) if found.kind == "array" else found


def _decay(node: Syntax) -> None:
    """libclang gives a parameter `x[]`, and all that is computed from it, the type of an array."""
    if node.kind == "PAREN_EXPR":
        node.type = node.children[0].type
    elif node.kind in ("PARM_DECL", "IMPLICIT_CAST") or (
        node.kind.endswith("_OPERATOR") and not node.is_dereference
    ):
        node.type = _as_pointer(node.type)

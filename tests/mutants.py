"""Slips that a student might make, one at a time, in a kernel's OpenCL or its build function."""

import ast
import collections
import copy
import itertools
import re
from typing import NamedTuple

COMPARISONS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
IDS = {
    "global_id": "local_id",
    "local_id": "global_id",
    "group_id": "local_id",
    "local_size": "num_groups",
    "num_groups": "local_size",
    "global_size": "local_size",
}


class Mutant(NamedTuple):
    label: str  # the changed line
    kind: str
    text: str


def _mutants(text, edits):
    """From (kind, start, end, replacement). Lines that read alike are numbered."""
    seen, labels = {text}, collections.Counter()
    for kind, start, end, new in sorted(edits, key=lambda edit: edit[1]):
        changed = text[:start] + new + text[end:]
        if changed not in seen:
            seen.add(changed)
            line = changed[changed.rfind("\n", 0, start) + 1 :].partition("\n")[0]
            labels[label := " ".join(line.split())] += 1
            yield Mutant(label + f" #{labels[label]}" * (labels[label] > 1), kind, changed)


# OpenCL


def _parts(code, start, separator, step=1):
    """From `start` to the end of its expression: the spans between separators outside brackets."""
    opening, closing = ("([", ")]")[::step]
    spans, depth, at = [], 0, start
    while depth or code[at] not in closing + ";{}":
        depth += (code[at] in opening) - (code[at] in closing)
        if not depth and (found := re.compile(separator).match(code, at)):
            spans.append((start, at))
            start = found.end()
        at += step
    return [*spans, (start, at)]


def _swaps(code, body, sizes):
    signature = code[code.rindex("kernel", 0, body) : body]
    sizes = {*re.findall(r"\bint\s+(\w+)\s*[,)]", signature), *sizes}
    sizes = sorted(name for name in sizes if re.search(rf"\b{name}\b", code))
    pairs = [("size", *pair) for pair in itertools.permutations(sizes, 2)]
    # Two variables that are set from one function's two dimensions, such as row and col.
    named = re.findall(r"(\w+) = [^;,]*?get_(\w+_id)\((\d)\)", code)
    for (a, own, first), (b, other, second) in itertools.permutations(named, 2):
        pairs += [("id", a, b)] * (own == other and first != second and a != b)
    for kind, old, new in pairs:
        for found in re.finditer(rf"(?<!int )\b{old}\b(?! = )", code):
            yield kind, *found.span(), new
    for found in re.finditer(r"get_(\w+)\((\d)\)", code):
        yield "id", *found.span(2), "0" if int(found[2]) else "1"
        if found[1] in IDS:
            yield "id", *found.span(1), IDS[found[1]]


def _off_by_one(code):
    for found in re.finditer(r"(?<![<>-])(<=|>=|<|>)(?![<>=])", code):
        yield "off by one", *found.span(), COMPARISONS[found[0]]
    spare = [found.span() for found in re.finditer(r"get_\w+\(\d\)", code)]
    arrays = r"\b(?:float|half|u?int|u?char)\d* \w+\[[^;=]*"
    declared = [found.span() for found in re.finditer(arrays, code)]
    for found in re.finditer(r"(?<![\w.])\d+(?![\w.])", code):
        if not any(start <= found.start() < end for start, end in spare):
            # An array that is too long is no fault.
            is_length = any(start <= found.start() < end for start, end in declared)
            for step in [-1, 1][: 2 - is_length]:
                value = int(found[0]) + step
                yield "off by one", *found.span(), f"({value})" if value < 0 else str(value)


def _guards(code):
    conditions = []
    for found in re.finditer(r"\bif\s*\(", code):
        ((start, end),) = _parts(code, found.end(), "$^")
        leaves = re.match(r"\)\s*\{?\s*(return|continue|break)\b", code[end:])
        conditions.append((start, end, "0" if leaves else "1"))
    for found in re.finditer(r"\s\?", code):
        spans = _parts(code, found.start(), r"\s[-+*]?= |, |: |\breturn ", step=-1)
        start = spans[1][0] if spans[1:] else spans[0][1] + 1
        conditions += [(start, found.start(), value) for value in "10"]
    for start, end, value in conditions:
        yield "guard", start, end, value
        for separator, neutral in (r" \|\|\s", "0"), (r" &&\s", "1"):
            if len(spans := _parts(code[:end] + ";", start, separator)) > 1:
                yield from (("guard", *span, neutral) for span in spans)
                break
    for found in re.finditer(r"\b(min|max|clamp)\(", code):
        spans = _parts(code, found.end(), r",\s*")
        x, *limits = (code[start:end] for start, end in spans)
        rest = [f"({x})", f"({limits[0]})"]
        if found[1] == "clamp":
            rest = [f"max({x}, {limits[0]})", f"min({x}, {limits[1]})"]
        yield from (("guard", found.start(), spans[-1][1] + 1, new) for new in rest)


def _ordering(code):
    for found in re.finditer(r"\bbarrier\((\w+)[^)]*\)", code):
        yield "barrier", *found.span(), "/* no barrier */"
        if found[1] == "CLK_LOCAL_MEM_FENCE":
            yield "barrier", *found.span(1), "CLK_GLOBAL_MEM_FENCE"
    for found in re.finditer(r"\batomic_(add|inc)\(", code):
        spans = _parts(code, found.end(), r",\s*")
        place, amount = [*(code[start:end] for start, end in spans), "1"][:2]
        plain = f"((*({place}) += {amount}) - ({amount}))"
        yield "atomic", found.start(), spans[-1][1] + 1, plain


def of_opencl(source, sizes=()):
    """`sizes` are the names of any that are macros."""
    code = re.sub(r"//.*|/\*(?s:.*?)\*/", lambda found: re.sub(".", " ", found[0]), source)
    body = code.index("{", code.rindex("kernel"))
    edits = [*_swaps(code, body, sizes), *_off_by_one(code), *_guards(code), *_ordering(code)]
    return list(_mutants(source, edits))


# Build functions


def _with(node, **fields):
    changed = copy.copy(node)
    vars(changed).update(fields)
    return ast.unparse(changed)


def _method(node):
    return getattr(node.func, "attr", None) if isinstance(node, ast.Call) else None


def _of_call(node):
    method = _method(node) or ""
    if method.endswith("_id") and method in IDS:
        yield "id", node, _with(node, func=ast.Attribute(node.func.value, IDS[method]))
    if method in ("min", "max", "clamp") and len(node.args) > 1:
        yield "guard", node, f"({ast.unparse(node.args[0])})"
    if method == "barrier":
        yield "barrier", node, "'no barrier'"
    for keyword in node.keywords:
        if keyword.arg in ("rows", "cols", "where"):
            yield "guard", node, _with(node, keywords=[k for k in node.keywords if k != keyword])


def _of_node(node, partners, axes):
    match node:
        case ast.Name(id=name, ctx=ast.Load()):
            yield from (("size or id", node, other) for other in partners.get(name, ()))
        case ast.Constant(value=int(value)) if node in axes:
            yield "size or id", node, "0" if value else "1"
        case ast.Constant(value=int(value)) if not isinstance(value, bool):
            yield from (("off by one", node, str(value + step)) for step in (-1, 1))
        case ast.Compare(ops=[op]):
            others = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
            if type(op) in others:
                yield "off by one", node, _with(node, ops=[others[type(op)]()])
        case ast.Dict(keys=keys, values=values):
            for n in range(len(keys)):
                rest = {"keys": keys[:n] + keys[n + 1 :], "values": values[:n] + values[n + 1 :]}
                yield "guard", node, _with(node, **rest)
        case ast.With(items=[item]) if _method(item.context_expr) == "if_":
            yield "guard", item.context_expr, "__import__('contextlib').nullcontext()"
        case ast.Call():
            yield from _of_call(node)
            if _method(node) == "for_":
                yield "off by one", node.args[2], f"{ast.unparse(node.args[2])} - 1"
                yield "off by one", node.args[2], f"{ast.unparse(node.args[2])} + 1"


def of_function(module, line):
    """The text of the whole module, with a slip in the function that starts on this line."""
    (function,) = (node for node in ast.parse(module).body if node.lineno == line)
    partners, axes = collections.defaultdict(list), set()
    for node in ast.walk(function):
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=[ast.Name(id=a), ast.Name(id=b)])]):
                partners[a].append(b)
                partners[b].append(a)
            case ast.Subscript(value=ast.Attribute(attr="shape"), slice=axis):
                axes.add(axis)
            case ast.Call(args=[axis]) if _method(node) in IDS:
                axes.add(axis)
    lines = module.splitlines(keepends=True)

    def place(number, byte):
        return len("".join(lines[: number - 1]) + lines[number - 1].encode()[:byte].decode())

    edits = (
        (kind, place(at.lineno, at.col_offset), place(at.end_lineno, at.end_col_offset), new)
        for node in ast.walk(function)
        for kind, at, new in _of_node(node, partners, axes)
    )
    return list(_mutants(module, edits))

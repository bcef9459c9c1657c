"""A text of OpenCL C, parsed: its kernels and their parameters."""

import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path

from clfuse.core.errors import LimitError, one_of
from clfuse.core.layout import DType
from clfuse.source import uniformity
from clfuse.source.accumulators import unset_accumulators
from clfuse.source.expanded import Expanded
from clfuse.source.tree import AddressSpace, Syntax, Tree

CACHED_UNITS = 32
KERNEL_WORDS = ("kernel", "__kernel")


@dataclass(frozen=True)
class Parameter:
    name: str
    space: AddressSpace  # of what it points to; "private" for a value
    type_name: str  # of the value or the pointee, with typedefs resolved
    dtype: DType | None  # None for a struct or void
    lanes: int
    size: int  # in bytes, of the value or the pointee
    is_pointer: bool
    is_const: bool


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[Parameter, ...]
    required_local_size: tuple[int, ...] | None  # all three sizes
    line: int


@dataclass(frozen=True, eq=False)
class Unit:
    kernels: dict[str, Signature]
    files: dict[str, str] = field(repr=False)  # by the names that they were included under
    self_contained: str = field(repr=False)  # with includes inlined, and macros untouched
    expanded: Expanded = field(repr=False)
    tree: Tree = field(repr=False)

    def definition(self, name: str) -> Syntax:
        one_of("The kernel's name", name, self.kernels)
        return next(node for node in self.tree.functions.values() if node.name == name)

    def unset_variables(self, name: str) -> list[tuple[str, int]]:
        """The name and line of each read of a variable that nothing can have set by then."""
        starts = set[int]()
        for function in self.tree.reachable(self.definition(name)):
            starts.update(at for at in self.tree.unset if function.start <= at < function.end)
            starts.update(unset_accumulators(function, self.expanded))
        tokens = (next(iter(self.expanded.between(start))) for start in sorted(starts))
        return [(token.text, token.position.user_line) for token in tokens]

    def barriers_are_uniform(self, name: str) -> bool:
        """True if no group can miss a barrier in part. False means only that it cannot tell."""
        return uniformity.barriers_are_uniform(self.tree, self.definition(name))


_lock = threading.Lock()  # pcpp's lexer and parser are not safe to share
_cache: OrderedDict[object, tuple[Unit, dict[Path, str | None]]] = OrderedDict()


def parse(
    text: str,
    defines: tuple[tuple[str, str], ...] = (),
    include: tuple[str, ...] = (),
    has_double: bool = True,
) -> Unit:
    """Parse `text`, searching the folders in `include` for the files that it includes."""
    # Deferred, so that a program with no text loads neither library.
    from clfuse.source.parser import parse_tree
    from clfuse.source.preprocess import preprocess, read

    key = (text, defines, include, has_double)
    with _lock:
        if key in _cache and all(read(path) == held for path, held in _cache[key][1].items()):
            _cache.move_to_end(key)
            return _cache[key][0]
        try:
            made = preprocess(text, defines, include, has_double)
        except RecursionError:
            raise LimitError("The text's macros are nested too deeply to expand.") from None
        tree = parse_tree(made.expanded, has_double)
        kernels = {
            node.name: _signature(node, made.expanded)
            for node in tree.functions.values()
            if is_kernel(node, made.expanded)
        }
        unit = Unit(kernels, made.files, made.self_contained, made.expanded, tree)
        _cache[key] = unit, made.probed
        if len(_cache) > CACHED_UNITS:
            _cache.popitem(last=False)
        return unit


def is_kernel(function: Syntax, expanded: Expanded) -> bool:
    words = expanded.between(function.start, function.name_start)
    return any(token.text in KERNEL_WORDS for token in words)


def _signature(kernel: Syntax, expanded: Expanded) -> Signature:
    return Signature(
        kernel.name,
        tuple(map(_parameter, kernel.parameters)),
        kernel.required_local_size,
        expanded.position(kernel.name_start).user_line,
    )


def _parameter(node: Syntax) -> Parameter:
    is_pointer = node.type.kind == "pointer"
    whole = value = node.type.inner if is_pointer else node.type
    while value.kind == "array":
        value = value.inner
    return Parameter(
        node.name,
        whole.space,
        value.name,
        value.dtype,
        value.count,
        value.size,
        is_pointer,
        whole.is_const or whole.space == "constant",
    )

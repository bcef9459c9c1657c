"""The graph that a user's function leaves behind."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from clfuse.core.errors import Line
from clfuse.core.layout import Array, DType, Layout, Spec, check_extent, layout_of
from clfuse.graph.cells import Cells
from clfuse.graph.operators import Operator

Shape = tuple[int, ...]
Scalars = Mapping[str, Any]

next_number = count().__next__


class ScalarSpec(Spec):
    """An argument that was a NumPy scalar, which unlike a 0-d array never changes in place."""


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    name: str  # a tensor's name, or an operator's
    shape: Shape
    dtype: DType
    inputs: tuple[Node, ...]
    # Inputs are made first, so sorting by this gives an order in which to compute.
    number: int = field(default_factory=next_number, init=False)

    def __post_init__(self) -> None:
        check_extent(self.shape)

    def __repr__(self) -> str:
        return f"<{self.name} {self.shape} {self.dtype}>"


@dataclass(frozen=True, eq=False, repr=False)
class Input(Node):
    spec: Spec
    # For an array captured from the enclosing scope, a copy of it.
    value: Array | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Literal(Node):
    value: Any
    # Whether the function had read a size by then, and so may have worked the value out from it.
    may_hold_size: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class HostValue(Node):
    """A number that Python works out from the scalar arguments at each call."""

    compute: Callable[[Scalars], Any]


@dataclass(frozen=True, eq=False, repr=False)
class View(Node):
    """The same memory as `base`, seen another way."""

    base: Node
    layout: Layout
    apply: Callable[[Array], Array]
    # The input's axis behind each axis, where one is kept whole.
    sources: tuple[int | None, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Move(Node):
    """Cells that a kernel fetches from its inputs, by a formula. Only an Elementwise reads one."""

    cells: Cells


@dataclass(frozen=True, eq=False, repr=False)
class Elementwise(Node):
    operator: Operator
    operand_types: tuple[DType, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Matmul(Node):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class Attention(Node):
    """Its inputs are q, k, v and the scale, which is a number."""

    causal: bool


@dataclass(frozen=True)
class Sliding:
    """How a window moves over the height and width of an image."""

    size: tuple[int, int]
    stride: tuple[int, int]
    padding: tuple[tuple[int, int], tuple[int, int]]
    dilation: tuple[int, int]


@dataclass(frozen=True, eq=False, repr=False)
class Window(Node):
    sliding: Sliding


@dataclass(frozen=True, eq=False, repr=False)
class Reduce(Node):
    axes: tuple[int, ...]
    keepdims: bool


@dataclass(frozen=True, eq=False, repr=False)
class Update(Node):
    """Its first input, with a part replaced by its second, of the same dtype, broadcast to fit."""

    # Where the part lies in a dense, row-major copy of the first input. No cell is in it twice.
    layout: Layout


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Node):
    """A running total, such as cumsum."""

    axis: int


@dataclass(frozen=True, eq=False, repr=False)
class Rows(Node):
    """The root of a group that reduces rows and then uses the results. It is in no graph."""


COMPUTED = Elementwise | Matmul | Attention | Window | Reduce | Scan


def is_fill(node: Node) -> bool:
    """Whether every cell is one number that the host knows, as in `np.zeros`."""
    is_copy = isinstance(node, Elementwise) and node.name == "copy"
    return is_copy and isinstance(node.inputs[0], Literal | HostValue)


def base_of(node: Node) -> Node:
    return node.base if isinstance(node, View) else node


def buffers_of(node: Node) -> list[Node]:
    """The values that must be in memory for a kernel to read this one."""
    return [base_of(x) for x in (node.inputs if isinstance(node, Move) else (node,))]


def spaced_shape(move: Move) -> Shape:
    """A move passes for part of a tensor of this shape. The gaps keep its axes from merging."""
    return tuple(size + 1 for size in move.shape)


_layout_of, _dense = lru_cache(1024)(layout_of), lru_cache(1024)(Layout.dense)


def memory_layout(node: Node) -> Layout:
    """How the node lies in its base's buffer. Computed values are dense."""
    if isinstance(node, View):
        return node.layout
    if isinstance(node, Move):
        return Layout.strided(
            node.shape, [step for _, step in Layout.dense(spaced_shape(node)).runs]
        )
    return _layout_of(node.spec) if isinstance(node, Input) else _dense(node.shape)


def ancestry(nodes: Iterable[Node], follow: Callable[[Node], bool] = lambda _: True) -> list[Node]:
    """These nodes and all behind them, as far as `follow` allows, inputs first."""
    found, pending = set(), list(nodes)
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending.extend(node.inputs if follow(node) else ())
    return sorted(found, key=lambda node: node.number)


class Captured(NamedTuple):
    node: Input
    copy: Array
    original: Any


class Check(NamedTuple):
    """Values at which NumPy may raise. The host judges them before it gives out any result."""

    node: Node
    judge: Callable[[Array], None]
    tensor: str | None  # where kernels store them, unless they are an argument's own
    size: int | None  # if they are indices, that of their axis


@dataclass(frozen=True)
class Graph:
    name: str
    # Each argument by name: a tensor, or the Python scalar that it was fused with.
    parameters: Mapping[str, Input | bool | int | float]
    outputs: Mapping[str, Node]
    returns_tuple: bool
    nodes: tuple[Node, ...]
    captured: tuple[Captured, ...]  # in the order of capture
    checks: tuple[Check, ...] = ()
    # For each operator, a number just below those of its nodes, and the user's line.
    lines: tuple[tuple[int, Line | None], ...] = field(default=(), repr=False)

    def line_of(self, node: Node) -> Line | None:
        place = bisect(self.lines, node.number, key=lambda entry: entry[0])
        return self.lines[place - 1][1] if place else None

    @property
    def checked(self) -> dict[str, Node]:
        """The values that kernels store for the checks, besides the outputs."""
        return {check.tensor: check.node for check in self.checks if check.tensor}

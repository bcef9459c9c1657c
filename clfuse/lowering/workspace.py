"""The tensors of a program, and the kernels that lowering makes for it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from clfuse.core.errors import LimitError, UnsupportedError
from clfuse.core.layout import DType, Layout, Spec
from clfuse.core.target import Target
from clfuse.graph.fusion import Factor, Factors, Output
from clfuse.graph.nodes import HostValue, Move, Node, base_of, memory_layout
from clfuse.graph.recording import is_ours
from clfuse.ir import nodes as ir
from clfuse.ir.printer import listing
from clfuse.lowering.launch import Launch, Printed
from clfuse.lowering.limits import check_limits
from clfuse.lowering.schedule import Schedule

MAX_ARGUMENTS = 126  # OpenCL promises 128, and tracing takes two.
# Smaller programs keep vloadN and OpenCL's own exp on every device, so a class reads one source.
_TUNED_FROM = 2**16
_UNNUMBERED = 3


class Start(NamedTuple):
    """An offset into a tensor that differs from launch to launch, and so is an argument."""

    name: str
    first: int  # its value for the group that is being lowered
    multiple: int  # a number that divides all its values


@dataclass(frozen=True, eq=False)
class Pending:
    """What is still to be done to a tensor's cells, to make an operand of a product."""

    factor: Factor
    others: Mapping[Node, Place]  # what else they read, broadcast to the operand


class Place(NamedTuple):
    """Some elements of a named tensor. With a `start`, the layout counts from there."""

    tensor: str
    dtype: DType
    layout: Layout
    start: Start | None = None
    move: Move | None = None  # If set, there is no such tensor: the cells are fetched by formula.
    steps: Pending | None = None

    def arranged(self, arrange: Callable[[Layout], Layout]) -> Place:
        """The same view of this tensor and of those that its steps read."""
        steps = self.steps
        if steps:
            steps = Pending(steps.factor, {n: x.arranged(arrange) for n, x in steps.others.items()})
        return self._replace(layout=arrange(self.layout), steps=steps)


def claim(wanted: str, taken: set[str]) -> str:
    """Add `wanted` to the names that are `taken`, with a number if it is there already."""
    name, number = wanted, 1
    while name in taken:
        number += 1
        name = f"{wanted}_{number}"
    taken.add(name)
    return name


@dataclass
class Workspace:
    target: Target
    tensors: dict[str, Spec]
    tensor_of: Mapping[Node, str] = field(default_factory=dict)
    # Each operator's tag in the line map, such as "relu#2".
    tags: Mapping[Node, str] = field(default_factory=dict)
    scalars: dict[str, HostValue] = field(default_factory=dict)
    scalar_of: dict[Node, str] = field(default_factory=dict)  # the numbers passed by value
    numbers: dict[str, np.generic] = field(default_factory=dict)  # those fixed for one launch
    launches: list[Launch] = field(default_factory=list)  # in the order that they run
    # What to call a value in the source, such as "row_max", in every kernel that has it.
    labels: dict[Node, str] = field(default_factory=dict)
    tensor_labels: dict[str, str] = field(default_factory=dict)
    # For kernels that are launched many times: the offsets that vary, and each argument's values.
    starts: Mapping[Node | Output, Start] = field(default_factory=dict)
    varying: Mapping[str, str] = field(default_factory=dict)
    factors: Factors = field(default_factory=dict)  # of the group that is being lowered
    repeats: int = 1
    is_large: bool = False
    reserved: set[str] = field(default_factory=set)  # the names that no temporary may take
    _kernel_names: set[str] = field(default_factory=set)
    _asked: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.is_large |= any(map(_is_large, self.tensors.values()))
        self.reserved = set(self.tensor_of.values())

    def part(self) -> Workspace:
        """An empty one for the same program, where kernels have their own names for tensors."""
        return Workspace(
            self.target,
            {},
            tags=self.tags,
            is_large=self.is_large,
            _kernel_names=self._kernel_names,
        )

    def _placed(self, of: Node | Output, tensor: str, dtype: DType, layout: Layout) -> Place:
        if start := self.starts.get(of):
            layout = Layout(layout.axes, layout.offset - start.first)
        return Place(tensor, dtype, layout, start)

    def place(self, node: Node) -> Place:
        if isinstance(node, Move):
            names = {self.place(x).tensor for x in node.inputs if x.shape and x.dtype == node.dtype}
            name = names.pop() if len(names) == 1 else node.name
            return Place(name, node.dtype, memory_layout(node), move=node)
        base = base_of(node)
        tensor = self.tensor_of.get(base, base.name)
        return self._placed(node, tensor, node.dtype, memory_layout(node))

    def destination(self, store: Output) -> Place:
        return self._placed(store, store.tensor, store.node.dtype, store.layout)

    def _free_name(self, wanted: str, taken: Container[str] = ()) -> str:
        """Underscores tell a few apart, and numbers the many of a loop."""
        self._asked[wanted] += 1
        name = wanted if self._asked[wanted] <= _UNNUMBERED else f"{wanted}_{self._asked[wanted]}"
        while is_ours(name) or name in self.tensors or name in self.scalars or name in taken:
            name += "_"
        return name

    def temporary(self, wanted: str, shape: Sequence[int], dtype: DType) -> str:
        """A call passes arrays and scalars by name, so no argument may have this one."""
        name = self._free_name(wanted, self.reserved)
        self.tensors[name] = Spec(shape, dtype)
        self.is_large |= _is_large(self.tensors[name])
        return name

    def scalar(self, node: HostValue) -> str:
        if node not in self.scalar_of:
            name = self.scalar_of[node] = self._free_name(node.name)
            self.scalars[name] = node
        return self.scalar_of[node]

    def label(self, node: Node, wanted: str, longer: str) -> str:
        """Name a value: `wanted`, or `longer` if another value has that name."""
        labels = set(self.labels.values())
        is_taken = wanted in self.tensors or wanted in self.scalars or wanted in labels
        self.labels[node] = self._free_name(longer if is_taken else wanted, labels)
        if tensor := self.tensor_of.get(node):
            self.tensor_labels[tensor] = self.labels[node]
        return self.labels[node]

    def label_of(self, tensor: str) -> str | None:
        """The name of the value that a tensor holds, if it has one."""
        return self.tensor_labels.get(tensor)

    def kernel_name(self, wanted: str) -> str:
        return claim(wanted, self._kernel_names)

    def _repeats(self, function: ir.Function) -> list[str]:
        own = [a for a in function.arguments if a.buffer in self.varying]
        lines = [f"  {a.name} = {self.varying[a.buffer]}" for a in own]
        # One that only prepares the same operand for all of them runs once.
        is_repeated = own or any(
            a.kind == "out" and a.buffer in self.reserved for a in function.arguments
        )
        times = f"It is launched {self.repeats:,} times" + (", with" if own else ".")
        return [times, *lines] if is_repeated and self.repeats > 1 else []

    def launch(
        self, function: ir.Function, schedule: Schedule, grid: Sequence[int], resizing: str | None
    ) -> Launch:
        """`resizing` says how to launch with other sizes. Without it, -D changes none of them."""
        if len(function.arguments) > MAX_ARGUMENTS:
            raise LimitError(
                f"The kernel {function.name} needs {len(function.arguments)} arguments; the limit "
                f"is {MAX_ARGUMENTS}. Return fewer results from one function, or set fusion=False."
            )
        sizes = f"{whole_groups(grid, function.local_size)} and local size {function.local_size}"
        header = [function.summary, f"Launch with global size {sizes}.", resizing]
        header += self._repeats(function)
        function = replace(function, summary="\n".join(filter(None, header)))
        if resizing is None:
            function = replace(
                function, defines=tuple(d._replace(step=None) for d in function.defines)
            )
        if schedule.half_accumulator and self.target.has_float16:
            function = replace(function, computes_in_half=True)
        check_limits(function, self.target)
        plain = replace(self.target.with_plain_accesses(), slow_functions=frozenset())
        printed = listing(function, self.target if self.is_large else plain)
        if printed.uses_double and not self.target.has_float64:
            raise UnsupportedError(
                f"The kernel {function.name} computes in float64, which {self.target.name} lacks. "
                "Convert the arrays with .astype(np.float32) (and integers too, before / or mean), "
                "or choose another of cf.devices() with device=."
            )
        code = Printed(function, printed)
        return Launch(
            function.name, code, function.arguments, tuple(grid), function.local_size, schedule
        )


def _is_large(spec: Spec) -> bool:
    return math.prod(spec.shape) >= _TUNED_FROM


def whole_groups(grid: Sequence[int], local_size: Sequence[int]) -> tuple[int, ...]:
    """The global size that covers `grid`."""
    return tuple(-(-n // size) * size for n, size in zip(grid, local_size, strict=True))


def with_names(layout: Layout, sizes: Sequence[int | None]) -> tuple[Layout, bool]:
    """Spell a layout in named sizes, and say whether it is then right for any values of them."""
    runs = [
        [(n if size is None or len(axis) > 1 else size, stride) for n, stride in axis]
        for axis, size in zip(layout.axes, sizes, strict=True)
    ]
    is_general = not layout.offset and all(
        len(axis) == 1 or size is None for axis, size in zip(layout.axes, sizes, strict=True)
    )
    places = [(axis, n) for axis in reversed(runs) for n in reversed(range(len(axis)))]
    inner = 1
    for axis, n in sorted(places, key=lambda place: abs(place[0][place[1]][1])):
        size, stride = axis[n]
        if stride == inner:
            axis[n], inner = (size, inner), size * inner
        elif stride and size != 1:
            is_general = False
    return Layout(tuple(map(tuple, runs)), layout.offset), is_general

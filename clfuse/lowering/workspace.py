"""The tensors of a program, and the kernels that lowering makes for it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from clfuse.core.errors import LimitError, UnsupportedError
from clfuse.core.layout import DType, Layout, Spec
from clfuse.core.target import Target
from clfuse.graph.nodes import HostValue, Node, base_of, memory_layout
from clfuse.graph.recording import free_name
from clfuse.ir import nodes as ir
from clfuse.ir.printer import listing
from clfuse.lowering.launch import Launch, Printed
from clfuse.lowering.limits import check_limits
from clfuse.lowering.schedule import Schedule

MAX_ARGUMENTS = 126  # OpenCL promises 128, and tracing takes two.
# Smaller programs keep vloadN and OpenCL's own exp on every device, so a class reads one source.
_TUNED_FROM = 2**16


class Place(NamedTuple):
    """Some elements of a named tensor."""

    tensor: str
    dtype: DType
    layout: Layout


@dataclass
class Workspace:
    target: Target
    tensors: dict[str, Spec]
    tensor_of: Mapping[Node, str] = field(default_factory=dict)
    # Each operator's tag in the line map, such as "relu#2".
    tags: Mapping[Node, str] = field(default_factory=dict)
    scalars: dict[str, HostValue] = field(default_factory=dict)
    launches: list[Launch] = field(default_factory=list)  # in the order that they run
    # What to call a value in the source, such as "row_max", in every kernel that has it.
    labels: dict[Node, str] = field(default_factory=dict)
    _kernel_names: set[str] = field(default_factory=set)

    def place(self, node: Node) -> Place:
        base = base_of(node)
        return Place(self.tensor_of.get(base, base.name), node.dtype, memory_layout(node))

    def temporary(self, wanted: str, shape: Sequence[int], dtype: DType) -> str:
        """A call passes arrays and scalars by name, so no argument may have this one."""
        name = free_name(wanted, {*self.tensors, *self.scalars, *self.tensor_of.values()})
        self.tensors[name] = Spec(shape, dtype)
        return name

    def scalar(self, node: HostValue) -> str:
        known = next((name for name, seen in self.scalars.items() if seen is node), None)
        name = known or free_name(node.name, {*self.tensors, *self.scalars})
        self.scalars[name] = node
        return name

    def label(self, node: Node, wanted: str, longer: str) -> str:
        """Name a value: `wanted`, or `longer` if another value has that name."""
        taken = {*self.tensors, *self.scalars, *self.labels.values()}
        self.labels[node] = free_name(longer if wanted in taken else wanted, taken)
        return self.labels[node]

    def label_of(self, tensor: str) -> str | None:
        """The name of the value that a tensor holds, if it has one."""
        held = (label for node, label in self.labels.items() if self.tensor_of.get(node) == tensor)
        return next(held, None)

    def kernel_name(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self._kernel_names:
            number += 1
            name = f"{wanted}_{number}"
        self._kernel_names.add(name)
        return name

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
        function = replace(function, summary="\n".join(filter(None, header)))
        if resizing is None:
            function = replace(
                function, defines=tuple(d._replace(step=None) for d in function.defines)
            )
        check_limits(function, self.target)
        is_large = any(math.prod(spec.shape) >= _TUNED_FROM for spec in self.tensors.values())
        plain = replace(self.target.without_casts(), slow_functions=frozenset())
        printed = listing(function, self.target if is_large else plain)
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

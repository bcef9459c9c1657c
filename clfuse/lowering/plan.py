"""A plan: every buffer and launch of a program, and where its kernels came from."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from clfuse.core.errors import LimitError, OptionError
from clfuse.core.immutable import Immutable
from clfuse.core.layout import Array, Spec, span_of
from clfuse.core.options import Options
from clfuse.core.target import Target
from clfuse.graph.capture import Argument, function_name
from clfuse.graph.fusion import Group, GroupKey
from clfuse.graph.nodes import Check, Graph, HostValue
from clfuse.lowering.launch import Launch, Printed, Role, Text
from clfuse.lowering.roots import root_of


@dataclass(frozen=True)
class Generated:
    """The generator wrote the kernels, from the function's graph."""

    graph: Graph
    # For each group, what was set for it alone. None there asks for the default.
    kernel_options: Mapping[GroupKey, Mapping[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class HandWritten:
    """The user's function wrote one kernel, with a `KernelWriter`."""

    build: Callable[..., Any]
    # The launch, from the arguments' specs. None is one work-item for each tile.
    grid: Callable[..., Any] | None = None
    start: Any = None  # what the results hold at first: a number, or one for each


@dataclass(frozen=True)
class Launched:
    """The user gave a kernel as text, and also its arguments and its launch."""

    text: Text
    name: str | None
    # In the kernel's order: numbers, arrays, and each `Spec`, `Out` and `Local`.
    arguments: tuple[Any, ...]
    global_size: Any
    local_size: Any
    reference: Callable[..., Any] | None


@dataclass(frozen=True)
class Edited:
    """Another plan, with the user's text in place of some kernels, by their place in it."""

    original: Plan
    texts: Mapping[int, Text]


Origin = Generated | HandWritten | Launched | Edited


@dataclass(frozen=True)
class Plan(Immutable):
    origin: Origin
    # The NumPy function that the kernels must agree with, if any, and its graph if it has one.
    fn: Callable[..., Any] | None
    graph: Graph | None
    parameters: Mapping[str, Argument]
    results: tuple[str, ...]
    returns_tuple: bool
    options: Options  # as the user set them for every kernel
    target: Target
    tensors: Mapping[str, Spec]  # every buffer
    constants: Mapping[str, Array]
    scalars: Mapping[str, HostValue]
    launches: tuple[Launch, ...]  # everything that runs, in order
    locals: Mapping[str, Spec] = field(default_factory=dict)  # the __local pointer arguments
    starts: Mapping[str, Array] = field(default_factory=dict)  # what results hold at first
    # The arguments that are fixed for one launch of a kernel that several launches share.
    numbers: Mapping[str, np.generic] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, spec in self.tensors.items():
            if (size := span_of(spec) * spec.dtype.itemsize) > self.target.max_buffer_bytes:
                raise LimitError(
                    f"{name} takes {size:,} bytes, but the largest buffer on {self.target.name} "
                    f"has {self.target.max_buffer_bytes:,}. Work on it in parts."
                )

    @property
    def name(self) -> str:
        origin = self.unedited.origin
        if isinstance(origin, Launched) or self.fn is None:
            return self.main.name
        return function_name(origin.build if isinstance(origin, HandWritten) else self.fn)

    @cached_property
    def kernels(self) -> tuple[Launch, ...]:
        """The launches that users see, which are all but the copies of "pad"."""
        return tuple(launch for launch in self.launches if launch.role is not Role.COPY)

    @cached_property
    def distinct(self) -> dict[str, list[Launch]]:
        """`kernels` by name. The steps of a loop may launch one many times."""
        found: dict[str, list[Launch]] = {}
        for launch in self.kernels:
            found.setdefault(launch.name, []).append(launch)
        return found

    @cached_property
    def main(self) -> Launch:
        """The kernel with the most work, and of equals the last."""
        return max(reversed(self.kernels), key=lambda kernel: work_of(kernel.group))

    def number_of(self, launch: Launch) -> int:
        """Its place among `kernels`."""
        return self._places[id(launch)]

    @cached_property
    def _places(self) -> dict[int, int]:
        return {id(launch): place for place, launch in enumerate(self.kernels)}

    @property
    def temporaries(self) -> list[str]:
        own = {*self.parameters, *self.constants, *self.results}
        return [name for name in self.tensors if name not in own]

    @property
    def checks(self) -> tuple[Check, ...]:
        """A kernel that the user wrote may mean to take values that NumPy would not."""
        return self.graph.checks if self.graph and self.is_generated else ()

    @property
    def unedited(self) -> Plan:
        return self.origin.original if isinstance(self.origin, Edited) else self

    @property
    def is_generated(self) -> bool:
        """Whether the generator chose the kernels, even if some were edited afterwards."""
        return isinstance(self.unedited.origin, Generated)

    @property
    def is_launched(self) -> bool:
        return isinstance(self.unedited.origin, Launched)

    @property
    def has_text(self) -> bool:
        return isinstance(self.origin, Launched | Edited)

    @property
    def may_stray(self) -> bool:
        """Whether a kernel with IR may reach outside its tensors, and so must run contained."""
        is_by_hand = isinstance(self.unedited.origin, HandWritten)
        return is_by_hand or any(launch.schedule.mistake for launch in self.kernels)

    @property
    def resolved(self) -> Options:
        """The options as they were set for the main kernel, and its defaults for the rest."""
        own = self.options_of(self.main)
        given = {k: v for k, v in self.options_set_for(self.main).items() if v is not None}
        return own.updated(given)

    def options_set_for(self, launch: Launch) -> Options:
        """What the user set for this kernel, alone or with all the others."""
        origin = self.unedited.origin
        if isinstance(origin, Generated) and launch.group:
            return self.options.updated(origin.kernel_options.get(launch.group.key, {}))
        return self.options

    def options_of(self, launch: Launch) -> Options:
        """The options that this kernel has, with its defaults filled in."""
        given, chosen = self.options_set_for(launch), launch.schedule
        return given.updated(
            {
                "tile": chosen.tiling.tile,
                "boundary": chosen.tiling.boundary,
                "work_group": chosen.work_group,
                "k0": chosen.k0,
                "gemm": given.gemm or chosen.gemm,
                "v0": given.v0 or chosen.v0,
                "h0": given.h0 or chosen.h0,
                "accumulate": given.accumulate or "float32",
                "collapse": given.collapse or max(chosen.tiling.collapse, 1),
                "fusion": given.fusion is not False,
                "mistake": chosen.mistake,
            }
        )


def source_of(plan: Plan) -> str:
    """Every kernel in one text. Each has sizes of its own, so those of the last are undefined."""
    # A loop launches one kernel many times, and one text may hold several kernels.
    texts: dict[str, tuple[str, ...]] = {}
    for original, launch in zip(plan.unedited.kernels, plan.kernels, strict=True):
        macros = original.code.listing.macros if isinstance(original.code, Printed) else ()
        texts[launch.source] = tuple(dict.fromkeys([*texts.get(launch.source, ()), *macros]))
    parts = [
        part
        for text, macros in texts.items()
        for part in (text, "".join(f"#undef {name}\n" for name in macros))
    ][:-1]
    return "\n".join(filter(None, parts))


def work_of(group: Group | None) -> tuple[int, int]:
    """Orders kernels by their work."""
    return (0, 0) if group is None else (root_of(group.root).rank, root_of(group.root).terms(group))


def result_specs(natural: Mapping[str, Spec], options: Options) -> dict[str, Spec]:
    """The results' specs, with the strides that `out` asks for."""
    if options.out is None:
        return dict(natural)
    given = options.out if isinstance(options.out, tuple) else (options.out,)
    if [(s.shape, s.dtype) for s in given] != [(s.shape, s.dtype) for s in natural.values()]:
        raise OptionError(
            f"out is {', '.join(map(repr, given))}, but the function returns "
            f"{', '.join(map(repr, natural.values()))}. Give a Spec of that shape and dtype for "
            "each result; only strides and offset may differ."
        )
    return dict(zip(natural, given, strict=True))


def natural_results(graph: Graph) -> dict[str, Spec]:
    return {name: Spec(node.shape, node.dtype) for name, node in graph.outputs.items()}

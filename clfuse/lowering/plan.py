"""From a function, its arguments' specs, options and a target, to kernels and temporaries."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from clfuse.core.errors import LimitError, OptionError
from clfuse.core.layout import Array, Spec, span_of
from clfuse.core.options import Options
from clfuse.core.target import Target
from clfuse.graph import roots
from clfuse.graph.capture import Argument
from clfuse.graph.fusion import Fusion, Group, fuse
from clfuse.graph.nodes import COMPUTED, Graph, HostValue, Input, Node
from clfuse.lowering.kernel import lower
from clfuse.lowering.mistakes import why_hidden
from clfuse.lowering.schedule import Schedule, schedule
from clfuse.lowering.workspace import Launch, Workspace


@dataclass(frozen=True)
class Plan:
    # The NumPy function that the kernels must agree with, and its graph if it has one.
    fn: Callable[..., Any]
    graph: Graph | None
    parameters: Mapping[str, Argument]
    results: tuple[str, ...]
    returns_tuple: bool
    options: Options  # as the user set them
    target: Target
    tensors: Mapping[str, Spec]  # every buffer
    constants: Mapping[str, Array]
    scalars: Mapping[str, HostValue]
    kernels: tuple[Launch, ...]
    # The function that wrote the kernel, if the user did.
    build: Callable[..., Any] | None = None
    # Seconds allowed to edited source.
    time_limit: float | None = None

    def __post_init__(self) -> None:
        for name, spec in self.tensors.items():
            if (size := span_of(spec) * spec.dtype.itemsize) > self.target.max_buffer_bytes:
                raise LimitError(
                    f"{name} takes {size:,} bytes, but the largest buffer on {self.target.name} "
                    f"has {self.target.max_buffer_bytes:,}. Work on it in parts."
                )

    @property
    def launches(self) -> list[Launch]:
        """Everything that runs, in order: the kernels, and the copies that "pad" needs."""
        return [each for kernel in self.kernels for each in (*kernel.before, kernel, *kernel.after)]

    @property
    def main(self) -> Launch:
        """The kernel with the most work, and of equals the last."""
        return max(reversed(self.kernels), key=lambda kernel: _weight(kernel.group))

    @property
    def temporaries(self) -> list[str]:
        own = {*self.parameters, *self.constants, *self.results}
        return [name for name in self.tensors if name not in own]

    @property
    def is_edited(self) -> bool:
        return self.time_limit is not None

    @property
    def may_stray(self) -> bool:
        """Whether a kernel may reach outside its tensors, and so must run contained."""
        return self.build is not None or self.options.mistake is not None

    @property
    def resolved(self) -> Options:
        return self.options_of(self.main)

    def options_of(self, launch: Launch) -> Options:
        """The options, with this kernel's defaults filled in."""
        chosen = launch.schedule
        found = {
            "tile": chosen.tiling.tile,
            "boundary": chosen.tiling.boundary,
            "work_group": chosen.work_group,
            "k0": chosen.k0,
            "gemm": chosen.gemm,
            "v0": chosen.v0,
            "h0": chosen.h0,
            "accumulate": "float32",
            "collapse": 1,
            "fusion": True,
        }
        return self.options.updated({k: v for k, v in found.items() if self.options[k] is None})


def source_of(plan: Plan) -> str:
    """Every kernel in one text. Each has sizes of its own, so those of the last are undefined."""
    parts = [plan.kernels[0].source]
    for last, launch in itertools.pairwise(plan.kernels):
        if launch.edited is None or launch.edited not in parts:  # One text may hold several.
            parts += ["".join(f"#undef {name}\n" for name in last.listing.macros), launch.source]
    return "\n".join(filter(None, parts))


def _weight(group: Group | None) -> tuple[int, int]:
    if group is None:
        return 0, 0
    cells = math.prod(group.shape)
    if group.root is None:
        return 1, cells
    return 2 + (len(group.root.inputs) == 2), cells * roots.terms(group.root)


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


def _schedules(fusion: Fusion, options: Options, target: Target, must_show: bool) -> list[Schedule]:
    """Each group's schedule. A mistake is planted in the last group where it does harm."""
    found = [schedule(group, options, target) for group in fusion.groups]
    if options.mistake:
        hidden = [
            why_hidden(options.mistake, *pair) for pair in zip(fusion.groups, found, strict=True)
        ]
        showing = [place for place, reason in enumerate(hidden) if reason is None]
        if showing:
            found[showing[-1]] = replace(found[showing[-1]], mistake=options.mistake)
        elif must_show:
            main = max(range(len(found)), key=lambda place: _weight(fusion.groups[place]))
            raise OptionError(f"mistake={options.mistake!r} would stay hidden: {hidden[main]}.")
    return found


def plan(
    fn: Callable[..., Any], graph: Graph, options: Options, target: Target, must_show: bool = True
) -> Plan:
    """Without `must_show`, a mistake that would stay hidden is left out rather than refused."""
    results = result_specs(natural_results(graph), options)
    fusion = fuse(graph, results, options.fusion is not False)
    parameters = {n: p.spec if isinstance(p, Input) else p for n, p in graph.parameters.items()}
    used = set(graph.nodes)
    constants = {node.name: copy for node, copy, _ in graph.captured if node in used}
    tensors = {name: given for name, given in parameters.items() if isinstance(given, Spec)}
    tensors |= {name: Spec(value.shape, value.dtype) for name, value in constants.items()}
    operators = (node for node in graph.nodes if isinstance(node, COMPUTED))
    tags: dict[Node, str] = {node: f"{node.name}#{place}" for place, node in enumerate(operators)}
    workspace = Workspace(target, tensors | results | fusion.temporaries, fusion.tensor_of, tags)
    schedules = _schedules(fusion, options, target, must_show)
    kernels = [
        launch
        for group, chosen in zip(fusion.groups, schedules, strict=True)
        for launch in lower(group, chosen, workspace)
    ]
    return Plan(
        fn,
        graph,
        parameters,
        tuple(results),
        graph.returns_tuple,
        options,
        target,
        workspace.tensors,
        constants,
        workspace.scalars,
        tuple(kernels),
    )

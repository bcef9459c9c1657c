"""The plan for a function that the generator fuses."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from clfuse.core.errors import OptionError
from clfuse.core.layout import Spec
from clfuse.core.options import LONG_STEPS, MMA_FORMS, Options
from clfuse.core.target import Target
from clfuse.core.tiling import strategy_pair
from clfuse.graph.fusion import Fusion, Group, fuse, place_updates
from clfuse.graph.nodes import COMPUTED, Graph, Input, Node
from clfuse.lowering.mistakes import why_hidden
from clfuse.lowering.plan import Generated, Plan, natural_results, result_specs, work_of
from clfuse.lowering.repeats import Repeats
from clfuse.lowering.roots import root_of
from clfuse.lowering.schedule import Schedule, Wanted, check_work_group
from clfuse.lowering.workspace import Workspace


def _options_for(group: Group, origin: Generated, options: Options) -> Options:
    return options.updated(origin.kernel_options.get(group.key, {}))


def _stored(graph: Graph, options: Options) -> dict[str, Spec]:
    """What the host gets: the results, and the values that it has to check."""
    checked = {name: Spec(node.shape, node.dtype) for name, node in graph.checked.items()}
    return result_specs(natural_results(graph), options) | checked


def fusion_for(origin: Generated, options: Options) -> Fusion:
    """The groups, each with the buffers that it reads and writes."""

    def may_reread(group: Group) -> bool:
        """Where tiles overlap, one item would load a cell while another stores it."""
        boundary = _options_for(group, origin, options).boundary or "partial_last"
        return not {"partial_first", "overlap"}.intersection(strategy_pair(boundary))

    graph = replace(origin.graph, outputs={**origin.graph.outputs, **origin.graph.checked})
    results = _stored(origin.graph, options)
    return place_updates(fuse(graph, results, options.fusion is not False), may_reread)


def _schedule(
    group: Group, origin: Generated, options: Options, target: Target, is_resized: bool
) -> Schedule:
    own = _options_for(group, origin, options)
    if group.rereads and not own.boundary:
        own = replace(own, boundary="partial_last")
    # A tile that is set for the whole program is there to be looked at, in rows and columns.
    keeps_rows = options.tile or options.collapse or own.mistake
    wanted = Wanted(**own, may_regroup=(own.collapse or 1) == 1 and not keeps_rows)
    found = root_of(group.root).schedule(group, wanted, target)
    if own.k0 in LONG_STEPS and found.gemm not in MMA_FORMS:
        if own.gemm not in MMA_FORMS:
            raise OptionError(f'k0 is {own.k0}, but must be from 1 to 16 unless gemm="mma".')
        wanted = replace(wanted, k0=None)  # It is meant for the program's products.
        found = root_of(group.root).schedule(group, wanted, target)
    if is_resized and not own.work_group and found.gemm != "local":
        # PoCL compiles a kernel again for each local size, so the steps should have few.
        rows, columns = (1 << side.bit_length() - 1 for side in found.work_group)
        if (rows, columns) != found.work_group:
            wanted = replace(wanted, work_group=(rows, columns))
            found = root_of(group.root).schedule(group, wanted, target)
    check_work_group(found.work_group, target)
    root = group.root
    is_half = root is not None and root.dtype == np.float16 and len(root.inputs) == 2
    is_half &= found.gemm != "mma"  # Its sums are float32.
    return replace(found, half_accumulator=is_half and own.accumulate == "float16")


def _plant(
    mistake: str, schedules: dict[Group, Schedule], groups: list[Group], must_show: bool
) -> None:
    """Put the mistake in the last of these groups where it does harm."""
    hidden = {group: why_hidden(mistake, group, schedules[group]) for group in groups}
    if showing := [group for group in groups if hidden[group] is None]:
        schedules[showing[-1]] = replace(schedules[showing[-1]], mistake=mistake)
    elif must_show and groups:
        raise OptionError(
            f"mistake={mistake!r} would stay hidden: {hidden[max(groups, key=work_of)]}."
        )


def _schedules(
    repeats: Repeats, origin: Generated, options: Options, target: Target, must_show: bool
) -> dict[Group, Schedule]:
    groups = repeats.groups
    own = {group: origin.kernel_options.get(group.key, {}) for group in groups}
    first = repeats.firsts(lambda group: frozenset(own[group].items()))
    chosen = {
        group: _schedule(group, origin, options, target, repeats.is_resized(group))
        for group in dict.fromkeys(first.values())
    }
    schedules = {group: chosen[first[group]] for group in groups}
    for group in groups:
        if mistake := own[group].get("mistake"):
            _plant(mistake, schedules, [group], must_show)
    if options.mistake and all(each.mistake != options.mistake for each in schedules.values()):
        free = [group for group in groups if "mistake" not in own[group]]
        _plant(options.mistake, schedules, free, must_show and len(free) == len(groups))
    return schedules


def plan_generated(
    origin: Generated,
    fn: Callable[..., Any],
    options: Options,
    target: Target,
    must_show: bool = True,
) -> Plan:
    """Without `must_show`, a mistake that would stay hidden is left out rather than refused."""
    graph = origin.graph
    results = _stored(graph, options)
    fusion = fusion_for(origin, options)
    parameters = {n: p.spec if isinstance(p, Input) else p for n, p in graph.parameters.items()}
    inputs = (node for node in graph.nodes if isinstance(node, Input))
    constants = {node.name: node.value for node in inputs if node.value is not None}
    tensors = {name: given for name, given in parameters.items() if isinstance(given, Spec)}
    tensors |= {name: Spec(value.shape, value.dtype) for name, value in constants.items()}
    operators = (node for node in graph.nodes if isinstance(node, COMPUTED))
    tags: dict[Node, str] = {node: f"{node.name}#{place}" for place, node in enumerate(operators)}
    workspace = Workspace(target, tensors | results | fusion.temporaries, fusion.tensor_of, tags)
    repeats = Repeats(graph, fusion)
    repeats.lower(_schedules(repeats, origin, options, target, must_show), workspace)
    return Plan(
        origin,
        fn,
        graph,
        parameters,
        tuple(graph.outputs),
        graph.returns_tuple,
        options,
        target,
        workspace.tensors,
        constants,
        workspace.scalars,
        tuple(workspace.launches),
        numbers=workspace.numbers,
    )

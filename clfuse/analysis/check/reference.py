"""What a program should give: NumPy's result, and the range that a right kernel may land in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clfuse.core.errors import ShapeError
from clfuse.core.layout import Array
from clfuse.graph.bounds import bounds
from clfuse.graph.capture import function_name, result_names
from clfuse.graph.evaluate import evaluate
from clfuse.graph.interval import Interval
from clfuse.graph.nodes import Graph, Node
from clfuse.graph.samples import sample_arguments
from clfuse.lowering.plan import Generated, Plan


@dataclass(frozen=True)
class Reference:
    expected: dict[str, Array]
    allowed: dict[str, Interval]
    notes: list[str] = field(default_factory=list)


def _run(plan: Plan, arguments: Mapping[str, Any]) -> dict[str, Array]:
    copies = (x.copy() if isinstance(x, np.ndarray) else x for x in arguments.values())
    with np.errstate(all="ignore"):
        results = {n: np.asarray(x) for n, x in result_names(plan.fn(*copies))[0].items()}
    shapes = {name: plan.tensors[name].shape for name in plan.results}
    if {name: result.shape for name, result in results.items()} != shapes:
        raise ShapeError(
            f"{function_name(plan.fn)} no longer returns shapes {list(shapes.values())}."
        )
    return results


def samples_for(plan: Plan, seed: int = 0, whole: bool = False) -> dict[str, Any]:
    """Seeded arguments. If the reference indexes with the integers, they are made to fit."""
    drawn = sample_arguments(plan.parameters, seed, whole)
    integers = {name: x for name, x in drawn.items() if np.ndim(x) and x.dtype.kind in "iu"}

    def fits(indices: Mapping[str, Array]) -> bool:
        try:
            _run(plan, {**drawn, **indices})
        except IndexError:
            return False
        return True

    huge = {name: np.full_like(x, np.iinfo(x.dtype).max) for name, x in integers.items()}
    if plan.graph or not integers or fits(huge):
        return drawn
    sizes = {size for spec in plan.tensors.values() for size in spec.shape if size}
    rng = np.random.default_rng(seed)
    for size in sorted(sizes | {1}, reverse=True):
        indices = {
            name: rng.integers(min(size, np.iinfo(x.dtype).max), size=x.shape, dtype=x.dtype)
            for name, x in integers.items()
        }
        if fits(indices):
            break
    return drawn | indices


def _without_graph(plan: Plan, arguments: Mapping[str, Any]) -> Reference:
    """Allow eight times NumPy's own error, found by running it again in float64, and 16 ULP."""
    expected = _run(plan, arguments)
    widened = {
        name: x.astype(float) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x
        for name, x in arguments.items()
    }
    allowed = {}
    for name, precise in _run(plan, widened).items():
        own = expected[name]
        allowed[name] = Interval(own, own)
        if own.dtype.kind == "f" and (finite := np.isfinite(own) & np.isfinite(precise)).any():
            true = np.where(finite, precise, 0).astype(float)
            noise = 8 * np.abs(own[finite] - true[finite]).max()
            slack = noise + 16 * float(np.finfo(own.dtype).eps) * (
                np.abs(true) + np.abs(true).mean()
            )
            allowed[name] = allowed[name].replaced(finite, true - slack, true + slack)
    return Reference(expected, allowed)


def _has_changed(graph: Graph) -> list[str]:
    return [
        node.name
        for node, copy, original in graph.captured
        if not np.array_equal(copy, original, equal_nan=node.dtype.kind == "f")
    ]


def _summed_in_half(plan: Plan, graph: Graph) -> set[Node]:
    """The nodes whose products, if they are of float16, may have a float16 accumulator."""
    kernels = (k for k in plan.kernels if plan.options_set_for(k).accumulate == "float16")
    if not plan.is_generated:
        return set(graph.nodes) if any(kernels) else set()
    return {node for kernel in kernels if kernel.group for node in kernel.group.nodes}


def reference(plan: Plan, arguments: Mapping[str, Any]) -> Reference:
    graph = plan.graph
    if graph is None:
        return _without_graph(plan, arguments)
    any_order = not isinstance(plan.origin, Generated)
    allowed = bounds(graph, arguments, _summed_in_half(plan, graph), any_order)
    if changed := _has_changed(graph):
        note = (
            f"{', '.join(changed)} changed after cf.fuse. The program and this check use its copy."
        )
        return Reference(evaluate(graph, arguments), allowed, [note])
    try:
        expected = _run(plan, arguments)
    except Exception as error:  # The user's function may raise anything.
        note = (
            f"{function_name(plan.fn)} failed on NumPy arrays ({error}), so its recorded operators "
            "stand in."
        )
        return Reference(evaluate(graph, arguments), allowed, [note])
    if all(allowed[name].holds(values).all() for name, values in expected.items()):
        return Reference(expected, allowed)

    # NumPy may sum less carefully than a kernel does, which is no sign of a different function.
    notes = []
    for name, recorded in evaluate(graph, arguments).items():
        share = float(np.finfo(recorded.dtype).eps) ** 0.5 if recorded.dtype.kind == "f" else 0
        with np.errstate(all="ignore"):
            is_alike = np.isclose(expected[name], recorded, share, 0, equal_nan=True)
        if (differs := ~is_alike & ~allowed[name].holds(expected[name])).any():
            allowed[name] = allowed[name].replaced(differs, expected[name], expected[name])
            notes = [
                f"{function_name(plan.fn)} no longer computes what it did when it was fused. If a "
                "variable that it uses has changed, call cf.fuse again."
            ]
    return Reference(expected, allowed, notes)

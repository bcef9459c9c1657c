"""What a program should give: NumPy's result, and the range that a right kernel may land in."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clfuse.core.errors import CheckError, ShapeError
from clfuse.core.layout import Array
from clfuse.graph.bounds import Latitude, bounds
from clfuse.graph.branches import Branches
from clfuse.graph.capture import capture, function_name, result_names
from clfuse.graph.evaluate import evaluate, leaf_value
from clfuse.graph.interval import Interval
from clfuse.graph.nodes import Graph, HostValue, Input, Literal, Node
from clfuse.graph.recording import as_reference
from clfuse.lowering.launch import Launch
from clfuse.lowering.plan import Plan


@dataclass(frozen=True)
class Answer:
    """NumPy's results, and how the operators that clfuse recorded stand to them."""

    expected: dict[str, Array]
    branches: Branches = field(default_factory=Branches)
    notes: list[str] = field(default_factory=list)
    # Why the recorded operators are not the function, and the cells in which that shows.
    mismatch: str | None = None
    differing: dict[str, Array] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Reference:
    expected: dict[str, Array]
    allowed: dict[str, Interval]
    notes: list[str] = field(default_factory=list)


def _name(plan: Plan) -> str:
    return function_name(plan.fn) if plan.fn else "the reference"


def _lent(value: Any, may_change: bool) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    lent = value.copy() if may_change else value.view()
    lent.flags.writeable = may_change
    return lent


def run_numpy(plan: Plan, arguments: Mapping[str, Any]) -> dict[str, Array]:
    """A function that could be recorded does not change its arguments, so it needs no copies."""
    if plan.fn is None:
        return {}
    lent = [_lent(value, may_change=plan.graph is None) for value in arguments.values()]
    with np.errstate(all="ignore"), as_reference():
        given = result_names(plan.fn(*lent))[0].values()
    results = {name: np.asarray(x) for name, x in zip(plan.results, given, strict=False)}
    shapes = {name: plan.tensors[name].shape for name in plan.results}
    if [np.shape(result) for result in given] != list(shapes.values()):
        raise ShapeError(f"{_name(plan)} no longer returns shapes {list(shapes.values())}.")
    # A report must not change when the user's arrays do.
    return {name: x if x.flags.writeable else x.copy() for name, x in results.items()}


def latitude_of(plan: Plan, launches: tuple[Launch, ...]) -> Latitude:
    """What these kernels may do and still be right."""
    in_half: set[Node] = set()
    for launch in launches:
        if plan.graph and plan.options_set_for(launch).accumulate == "float16":
            in_half.update(
                launch.group.nodes
                if launch.group
                else ()
                if plan.is_generated
                else plan.graph.nodes
            )
    any_order = not plan.is_generated or any(launch.is_text for launch in launches)
    # A reference may drift into float64 through a constant, where the kernel has none.
    is_free = not plan.is_generated and not plan.main.is_tiled
    is_single = is_free and all(s.dtype != np.float64 for s in plan.tensors.values())
    return Latitude(
        any_order, in_half, in_single=is_single, flushes=not plan.target.keeps_denormals
    )


def _without_graph(
    plan: Plan, arguments: Mapping[str, Any], expected: Mapping[str, Array]
) -> dict[str, Interval]:
    """Allow eight times NumPy's own error, found by running it again in float64, and 16 ULP."""
    widened = {
        name: x.astype(float) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x
        for name, x in arguments.items()
    }
    allowed = {}
    for name, precise in run_numpy(plan, widened).items():
        own = expected[name]
        allowed[name] = Interval(own, own)
        if own.dtype.kind == "f" and (finite := np.isfinite(own) & np.isfinite(precise)).any():
            true = np.where(finite, precise, 0).astype(float)
            noise = 8 * np.abs(own[finite] - true[finite]).max()
            slack = noise + 16 * float(np.finfo(own.dtype).eps) * (
                np.abs(true) + np.abs(true).mean()
            )
            allowed[name] = allowed[name].replaced(finite, true - slack, true + slack)
    return allowed


def whole_bounds(
    plan: Plan, arguments: Mapping[str, Any], expected: Mapping[str, Array]
) -> dict[str, Interval]:
    """From the arguments alone, so that each kernel's rounding widens the next one's bounds."""
    if plan.graph is None:
        return _without_graph(plan, arguments, expected)
    return bounds(plan.graph.outputs, arguments, latitude_of(plan, plan.kernels))


def _changed_arrays(graph: Graph) -> list[str]:
    return [
        node.name
        for node, copy, original in graph.captured
        if not np.array_equal(copy, original, equal_nan=node.dtype.kind == "f")
    ]


def _fingerprint(graph: Graph, arguments: Mapping[str, Any]) -> list[Any]:
    """Equal for two recordings of one computation."""
    places = {node: place for place, node in enumerate(graph.nodes)}

    def facts(node: Node) -> Any:
        if isinstance(node, Literal | HostValue) or (
            isinstance(node, Input) and node.value is not None
        ):
            return leaf_value(node, arguments).tobytes()
        return [
            getattr(node, name, None) for name in ("name", "layout", "axes", "sliding", "causal")
        ]

    nodes = [(n.shape, n.dtype, [places[x] for x in n.inputs], facts(n)) for n in graph.nodes]
    return [nodes, [places[node] for node in graph.outputs.values()]]


def _has_changed(plan: Plan, graph: Graph, arguments: Mapping[str, Any]) -> bool:
    try:
        assert plan.fn
        again = capture(
            plan.fn, {n: p.spec if isinstance(p, Input) else p for n, p in graph.parameters.items()}
        )
    except Exception:  # It could be recorded once. The user's function may raise anything.
        return True
    return _fingerprint(again, arguments) != _fingerprint(graph, arguments)


def _unequal(a: Array, b: Array) -> Array:
    return np.asarray((a != b) & ((a == a) | (b == b)))


def _is_near(expected: Array, recorded: Array) -> Array:
    """Within the square root of the precision, which rounding in another order seldom passes."""
    if recorded.dtype.kind != "f":
        return np.asarray(False)
    share, sizes = (
        float(np.finfo(recorded.dtype).eps) ** 0.5,
        np.abs(recorded[np.isfinite(recorded)]),
    )
    with np.errstate(all="ignore"):
        return np.isclose(
            expected, recorded, share, share * sizes.mean(dtype=float) if sizes.size else 0
        )


def _misrecorded(name: str, how: str) -> str:
    return (
        f"clfuse recorded {name} wrongly: {how}, before any kernel runs. The fault is clfuse's and "
        "not yours. Please report it."
    )


def _compared(
    plan: Plan,
    graph: Graph,
    arguments: Mapping[str, Any],
    answer: Answer,
    recorded: dict[str, Array],
) -> Answer:
    """Find out why the function and its recorded operators give different results, if they do."""
    expected, name = answer.expected, _name(plan)
    differing = {n: mask for n in expected if (mask := _unequal(expected[n], recorded[n])).any()}
    types = [
        f"{n} is {plan.tensors[n].dtype} where NumPy has {x.dtype}"
        for n, x in expected.items()
        if x.dtype.name != plan.tensors[n].dtype.name
    ]
    if not differing and not types:
        return answer
    if _has_changed(plan, graph, arguments):
        mismatch = (
            f"{name} has changed: it no longer computes what it did when it was fused. If a "
            "variable that it uses has changed, call cf.fuse again."
        )
        return replace(answer, mismatch=mismatch, differing=differing)
    # NumPy's own formula for a step, as for einsum, may round otherwise than the recorded one.
    latitude = replace(latitude_of(plan, plan.kernels), any_order=True)
    allowed, doubts = bounds(graph.outputs, arguments, latitude), []
    has_half = any(node.dtype == np.float16 for node in graph.nodes)
    for n, mask in differing.items():
        is_far = mask & ~_is_near(expected[n], recorded[n])
        differing[n] = (is_far if has_half else mask) & ~allowed[n].holds(expected[n])
        if 4 * np.count_nonzero(is_far) > is_far.size > 16:
            doubts.append(
                f"NumPy's {n} is far from that of the recorded operators, and rounding may be why"
            )
    cells = [
        f"{n} differs in {count:,} of its cells" for n, m in differing.items() if (count := m.sum())
    ]
    if not cells and not types:
        return replace(answer, doubts=doubts)
    mismatch = _misrecorded(name, ", ".join(types + cells))
    return replace(answer, mismatch=mismatch, differing=differing)


def numpy_answer(plan: Plan, arguments: Mapping[str, Any]) -> Answer:
    graph = plan.graph
    if plan.fn is None:
        return Answer({}, doubts=["there is no reference, so no values were judged"])
    if graph is None:
        return Answer(run_numpy(plan, arguments))
    branches = Branches()
    recorded = evaluate(graph.outputs, arguments, observe=branches.observe)
    if changed := _changed_arrays(graph):
        note = (
            f"{', '.join(changed)} changed after cf.fuse. The program and this check use its copy."
        )
        return Answer(recorded, branches, [note])
    try:
        expected = run_numpy(plan, arguments)
    except CheckError as error:  # A jitted function looks at the cells that are in no result.
        return Answer(recorded, branches, mismatch=_misrecorded(_name(plan), str(error)))
    except Exception as error:  # The user's function may raise anything.
        doubt = f"{_name(plan)} failed on NumPy arrays ({error})"
        return Answer(recorded, branches, doubts=[doubt])
    return _compared(plan, graph, arguments, Answer(expected, branches), recorded)


def reference(plan: Plan, arguments: Mapping[str, Any]) -> Reference:
    """For those who see only a program's results, and not its temporaries."""
    answer = numpy_answer(plan, arguments)
    allowed = whole_bounds(plan, arguments, answer.expected)
    for name, mask in answer.differing.items():
        allowed[name] = allowed[name].replaced(mask, answer.expected[name], answer.expected[name])
    notes = [
        *answer.notes,
        *(f"{doubt}." for doubt in answer.doubts),
        *filter(None, [answer.mismatch]),
    ]
    return Reference(answer.expected, allowed, notes)

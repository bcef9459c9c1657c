"""Judge each kernel on the inputs that it really had, so that bounds do not compound."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from clfuse.analysis.check.cells import Cells, judge, judge_writing
from clfuse.analysis.check.reference import latitude_of, whole_bounds
from clfuse.core.layout import Array
from clfuse.graph.bounds import bounds
from clfuse.graph.evaluate import evaluate
from clfuse.graph.nodes import Node, buffers_of
from clfuse.lowering.launch import Launch, Role
from clfuse.lowering.plan import Plan
from clfuse.runtime.guarded import Outcome


class Stage(NamedTuple):
    """A kernel that computes, after those that prepare its operands."""

    launches: tuple[Launch, ...]

    @property
    def suspects(self) -> tuple[Launch, ...]:
        """If its results are wrong: the kernels that the user edited, or else the last."""
        return tuple(launch for launch in self.launches if launch.is_text) or self.launches[-1:]


@dataclass
class Judged:
    results: dict[str, Cells] = field(default_factory=dict)
    # The first stage that went wrong, and the tensors that it stored.
    culprit: Stage | None = None
    faulty: dict[str, Cells] = field(default_factory=dict)
    # For each tensor, temporaries too, a mask of its inconclusive cells if it has any.
    unproved: dict[str, Array] = field(default_factory=dict)

    def add(self, plan: Plan, stage: Stage, cells: dict[str, Cells]) -> None:
        self.results |= {name: own for name, own in cells.items() if name in plan.results}
        self.unproved |= {
            n: c.is_("inconclusive") for n, c in cells.items() if c.count("inconclusive")
        }
        if any(own.count("wrong") or own.count("unwritten") for own in cells.values()):
            self.culprit, self.faulty = stage, cells


def stages_of(plan: Plan) -> list[Stage]:
    ends = [place + 1 for place, k in enumerate(plan.kernels) if k.role is Role.COMPUTE]
    return [Stage(plan.kernels[start:end]) for start, end in zip([0, *ends], ends, strict=False)]


def handed_on(plan: Plan) -> list[str]:
    """The temporaries through which one stage gives values to another."""
    stored = (store.tensor for k in plan.kernels if k.group for store in k.group.stores)
    return [name for name in stored if name not in plan.results]


def _judge_stage(
    plan: Plan,
    stage: Stage,
    arguments: Mapping[str, Any],
    known: Mapping[Node, Array],
    outcomes: Sequence[Outcome],
    expected: Mapping[str, Array],
) -> dict[str, Cells]:
    group = stage.launches[-1].group
    assert group
    outputs = {store.tensor: store.node for store in group.stores}
    own = {base: known[base] for node in group.reads for base in buffers_of(node) if base in known}
    temporaries = {name: node for name, node in outputs.items() if name not in expected}
    expected = {**expected, **evaluate(temporaries, arguments, own)}
    allowed = bounds(outputs, arguments, latitude_of(plan, stage.launches), own)
    return {
        name: judge(outcomes, name, expected[name], interval.reshaped(plan.tensors[name].shape))
        for name, interval in allowed.items()
    }


def judge_stages(
    plan: Plan,
    arguments: Mapping[str, Any],
    outcomes: Sequence[Outcome],
    expected: Mapping[str, Array],
) -> Judged:
    """The outcomes must hold the temporaries that are `handed_on`."""
    judged, known = Judged(), dict[Node, Array]()
    stages = stages_of(plan)
    if plan.fn is None:
        judged.add(plan, stages[-1], {name: judge_writing(outcomes, name) for name in plan.results})
        judged.unproved.clear()
        return judged
    for stage in stages if plan.is_generated else ():
        judged.add(plan, stage, _judge_stage(plan, stage, arguments, known, outcomes, expected))
        group = stage.launches[-1].group
        if judged.culprit or not group:
            break
        first = outcomes[0].results
        known |= {
            store.node: first[store.tensor].reshape(store.node.shape) for store in group.stores
        }
        # Two runs may rightly differ. Later kernels then had other inputs in each.
        outcomes = [
            o for o in outcomes if all(o.results[s.tensor] is first[s.tensor] for s in group.stores)
        ]
    if rest := [name for name in plan.results if name not in judged.results]:
        # After a wrong kernel, or with no groups, only the whole function says what is right.
        allowed = whole_bounds(plan, arguments, expected)
        cells = {name: judge(outcomes, name, expected[name], allowed[name]) for name in rest}
        if judged.culprit:
            judged.results |= cells
        else:
            judged.add(plan, stages[-1], cells)
    judged.results = {name: judged.results[name] for name in plan.results}
    return judged

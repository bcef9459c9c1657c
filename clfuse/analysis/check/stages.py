"""Judge each kernel on the inputs that it really had, so that bounds do not compound."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from clfuse.analysis.check.cells import RIGHT, Cells, judge, judge_writing
from clfuse.analysis.check.reference import latitude_of, whole_bounds
from clfuse.analysis.check.versions import StageValues, as_whole, blank_cells, lay_in
from clfuse.core.formatting import counted
from clfuse.core.layout import Array, cells_at
from clfuse.graph.bounds import bounds
from clfuse.graph.evaluate import evaluate
from clfuse.graph.fusion import Output
from clfuse.graph.interval import Interval
from clfuse.graph.nodes import Node
from clfuse.lowering.launch import Launch, Role
from clfuse.lowering.parts import changing_tensors, part_name, parts_of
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
    # The first stage that went wrong, and for each tensor, the cells that it stored.
    culprit: Stage | None = None
    faulty: dict[str, Cells] = field(default_factory=dict)
    temporaries: dict[str, Cells] = field(default_factory=dict)  # those of them, whole
    problems: list[str] = field(default_factory=list)  # with cells that it had no business in
    # For each tensor, temporaries too, a mask of its inconclusive cells if it has any.
    unproved: dict[str, Array] = field(default_factory=dict)

    def add(self, plan: Plan, stage: Stage, cells: dict[str, Cells]) -> None:
        self.results |= {name: own for name, own in cells.items() if name in plan.results}
        self.unproved |= {
            n: c.is_("inconclusive") for n, c in cells.items() if c.count("inconclusive")
        }
        if self.problems or any(
            own.count("wrong") or own.count("unwritten") for own in cells.values()
        ):
            self.culprit, self.faulty = stage, cells


def stages_of(plan: Plan) -> list[Stage]:
    ends = [place + 1 for place, k in enumerate(plan.kernels) if k.role is Role.COMPUTE]
    return [Stage(plan.kernels[start:end]) for start, end in zip([0, *ends], ends, strict=False)]


def handed_on(plan: Plan) -> list[str]:
    """The temporaries and parts through which one stage gives values to another."""
    stored = (store.tensor for k in plan.kernels if k.group for store in k.group.stores)
    others = {*plan.results, *changing_tensors(plan)}
    return [*(name for name in stored if name not in others), *parts_of(plan)]


def _judge_stage(
    plan: Plan,
    stage: Stage,
    stores: Mapping[str, Output],
    arguments: Mapping[str, Any],
    known: Mapping[Node, Array],
    outcomes: Sequence[Outcome],
    expected: Mapping[str, Array],
) -> dict[str, Cells]:
    """`stores` go by their names in the outcomes."""
    outputs = {name: store.node for name, store in stores.items()}
    temporaries = {name: node for name, node in outputs.items() if name not in expected}
    expected = {**expected, **evaluate(temporaries, arguments, known)}
    allowed = bounds(outputs, arguments, latitude_of(plan, stage.launches), known)
    return {
        name: judge(outcomes, name, expected[name], interval.reshaped(expected[name].shape))
        for name, interval in allowed.items()
    }


def _overruns(plan: Plan, stores: Mapping[str, Output], outcomes: Sequence[Outcome]) -> list[str]:
    found = []
    for name, store in stores.items():
        hits = [o.damage[name] for o in outcomes if store.is_part and name in o.damage]
        for hit in hits[:1]:
            first = cells_at(plan.tensors[store.tensor], hit[:1])[0].tolist()
            found.append(
                f"It changed {counted(len(hit), 'cell')} of {store.tensor} outside the part that "
                f"it is to store. The first is {store.tensor}{first}."
            )
    return found


def _pieced(name: str, parts: Cells, final: Cells) -> tuple[Cells, list[str]]:
    """Each part was right when it was stored, and the buffer must end up as the whole of them."""
    codes = np.where(final.codes == RIGHT, parts.codes, final.codes)
    lost = counted(count := int(np.count_nonzero(final.codes != RIGHT)), "cell")
    problem = f"Each kernel stored the right values, but at the end {name} lacks them in {lost}."
    return replace(final, low=parts.low, high=parts.high, codes=codes), [problem] * bool(count)


def _judge_generated(
    plan: Plan,
    arguments: Mapping[str, Any],
    outcomes: Sequence[Outcome],
    expected: Mapping[str, Array],
) -> Judged:
    """Up to the first stage that goes wrong."""
    assert plan.graph
    judged, changing, results = Judged(), changing_tensors(plan), plan.graph.outputs
    pieces = {name: blank_cells(plan.tensors[name]) for name in results if name in changing}
    groups = [kernel.group for kernel in plan.kernels if kernel.group]
    known = StageValues(groups, arguments, [results[name] for name in pieces])
    for stage, group in zip(stages_of(plan), groups, strict=True):
        launch, first = stage.launches[-1], outcomes[0].results
        stores = {
            part_name(plan, launch, s) if s.tensor in changing else s.tensor: s
            for s in group.stores
        }
        cells = _judge_stage(
            plan, stage, stores, arguments, known.read_by(group), outcomes, expected
        )
        judged.problems = _overruns(plan, stores, outcomes)
        judged.add(plan, stage, cells)
        if judged.culprit:
            judged.faulty = {stores[name].tensor: own for name, own in cells.items()}
            judged.temporaries = {
                store.tensor: as_whole(plan.tensors[store.tensor], store, cells[name])
                for name, store in stores.items()
                if store.tensor not in results
            }
            return judged
        for name, store in stores.items():
            if store.tensor in pieces:
                lay_in(pieces[store.tensor], store.layout, cells[name])
        known.add(group, [(store, first[name]) for name, store in stores.items()])
        # Two runs may rightly differ. Later kernels then had other inputs in each.
        outcomes = [o for o in outcomes if all(o.results[name] is first[name] for name in stores)]
    for name, parts in pieces.items():
        final = judge(outcomes, name, expected[name], Interval.exactly(known.values[results[name]]))
        judged.results[name], problems = _pieced(name, parts, final)
        judged.problems += problems
    return judged


def judge_stages(
    plan: Plan,
    arguments: Mapping[str, Any],
    outcomes: Sequence[Outcome],
    expected: Mapping[str, Array],
) -> Judged:
    """The outcomes must hold all that is `handed_on`."""
    judged, last = Judged(), stages_of(plan)[-1]
    if plan.fn is None:
        judged.add(plan, last, {name: judge_writing(outcomes, name) for name in plan.results})
        judged.unproved.clear()
        return judged
    if plan.is_generated:
        judged = _judge_generated(plan, arguments, outcomes, expected)
    if rest := [name for name in plan.results if name not in judged.results]:
        # After a wrong kernel, or with no groups, only the whole function says what is right.
        allowed = whole_bounds(plan, arguments, expected)
        cells = {name: judge(outcomes, name, expected[name], allowed[name]) for name in rest}
        if judged.culprit:
            judged.results |= cells
        else:
            judged.add(plan, last, cells)
    judged.results = {name: judged.results[name] for name in plan.results}
    return judged

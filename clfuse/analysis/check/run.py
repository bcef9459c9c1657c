"""Run a plan against NumPy."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from clfuse.analysis.check.audit import Audit, audit_of
from clfuse.analysis.check.cells import WRONG
from clfuse.analysis.check.diagnosis import about_evidence, diagnose
from clfuse.analysis.check.doubts import Doubts
from clfuse.analysis.check.hazards import about_hazards, findings_of
from clfuse.analysis.check.reference import numpy_answer
from clfuse.analysis.check.report import Report
from clfuse.analysis.check.samples import Sample, telling_samples
from clfuse.analysis.check.stages import Stage, handed_on, judge_stages
from clfuse.analysis.harness import Evidence, Harness
from clfuse.core.errors import DeviceError
from clfuse.graph.nodes import base_of, is_fill
from clfuse.graph.parts import runs_in
from clfuse.lowering.parts import part_name
from clfuse.lowering.plan import HandWritten, Plan


def _gather(
    harness: Harness, plan: Plan, arguments: Mapping[str, Any], sweeping: bool, audit: Audit
) -> Evidence:
    if audit.outcomes:
        return Evidence(audit.outcomes, audit.strays)
    # What has proved safe on this data is judged by the very source that the user reads.
    is_safe = bool(audit.traces) and not audit.strays and not plan.is_generated
    kept, contain = handed_on(plan), (plan.may_stray or sweeping) and not is_safe
    evidence = harness.run(plan, arguments, contain, temporaries=kept)
    if isinstance(plan.origin, HandWritten) and contain and not (evidence.strays or sweeping):
        del evidence
        return harness.run(plan, arguments, contain=False)
    of_text = [touched for touched in audit.strays if touched.launch.is_text]
    return replace(evidence, strays=evidence.strays + of_text)


def _credit_stores(plan: Plan, evidence: Evidence, audit: Audit) -> None:
    """A cell may hold poison because it was stored there, from a stray load."""
    for outcome in evidence.outcomes:
        for each in audit.traces:  # Only a trace can tell this of a part that its kernel reads.
            for store in each.launch.group.stores if each.launch.group else ():
                if (name := part_name(plan, each.launch, store)) in outcome.untouched:
                    counts = runs_in(each.stores[store.tensor], store.layout)
                    outcome.untouched[name] = np.asarray(counts.reshape(store.layout.shape) == 0)
        for name in (
            n for n, mask in outcome.untouched.items() if n in plan.tensors and mask.any()
        ):
            stored = [each.stores[name] > 0 for each in audit.traces]
            is_set = np.any(stored, axis=0) | (name in plan.starts)
            outcome.untouched[name] = outcome.untouched[name] & ~is_set


def _placed(plan: Plan, stage: Stage) -> Iterator[str]:
    if len(plan.kernels) > 1:
        names = " or ".join(f"kernel {plan.number_of(k)}, {k.name}" for k in stage.suspects)
        before = " Those before it are right." * (stage.launches[0] is not plan.kernels[0])
        yield f"The first to go wrong, on the inputs that it had, is {names}.{before}"


def check_once(
    harness: Harness,
    plan: Plan,
    arguments: Mapping[str, Any],
    *,
    sweeping: bool = False,
    audit: Audit | None = None,
    doubts: Doubts | None = None,
    remark: str | None = None,
) -> Report:
    """In a sweep, every kernel logs its stray accesses.

    `audit` is one already made on these arguments, `doubts` are those of earlier runs, and
    a `remark` is added to the report's notes.
    """
    audit = audit or audit_of(harness, plan, arguments, sweeping)
    hazards, findings = list(about_hazards(plan, audit.traces)), findings_of(audit)
    trace = audit.faulty or next(reversed(audit.traces), None)
    evidence, failure = Evidence([], audit.strays), None
    try:
        if not audit.diverges:
            evidence = _gather(harness, plan, arguments, sweeping, audit)
    except DeviceError as error:
        if not plan.has_text:
            raise
        failure = str(error)
    others = list(about_evidence(plan, evidence, audit.traces))
    if not evidence.outcomes:
        problems = [*filter(None, [failure]), *hazards, *others]
        return Report(plan, {}, problems, [], findings, trace=trace, has_failed=bool(failure))

    _credit_stores(plan, evidence, audit)
    answer = numpy_answer(plan, arguments)
    judged = judge_stages(plan, arguments, evidence.outcomes, answer.expected)
    problems, culprit = list[str](), None
    if judged.culprit:
        culprit = plan.number_of(judged.culprit.suspects[0])
        problems += _placed(plan, judged.culprit)
        problems += diagnose(harness, plan, arguments, judged, evidence, audit, sweeping)
    problems += judged.problems
    if answer.mismatch:
        problems.append(answer.mismatch)
        for name, mask in answer.differing.items():
            cells = judged.results[name]
            judged.results[name] = replace(cells, codes=np.where(mask, np.int8(WRONG), cells.codes))
    doubts = doubts or Doubts(ties_count=False)
    outputs = plan.graph.outputs if plan.graph and plan.is_generated else {}
    doubts.add(answer, judged.unproved, {n for n, x in outputs.items() if is_fill(base_of(x))})
    return Report(
        plan,
        judged.results,
        hazards + problems + others,
        [*answer.notes * (not sweeping), *filter(None, [remark])],
        findings,
        doubts=[*doubts, *audit.doubts],
        kernel=culprit,
        temporaries=judged.temporaries,
        has_right_values=not problems and plan.fn is not None,
        trace=trace,
    )


def check(
    harness: Harness,
    plan: Plan,
    arguments: Mapping[str, Any] | None,
    *,
    sweeping: bool = False,
    seed: int = 0,
    thorough: bool = False,
) -> Report:
    """With no arguments it runs several samples, and reports the first that shows a fault.

    A sweep seeks no samples for rare branches, unless it asks to be `thorough`.
    """
    if arguments is not None:
        return check_once(harness, plan, arguments, sweeping=sweeping)
    first, *others = telling_samples(plan, seed, thorough=thorough or not sweeping)
    doubts = Doubts(ties_count=True)

    audit = Audit()
    if not plan.is_generated or plan.has_text:
        audit = audit_of(harness, plan, first.arguments(plan), sweeping)

    def run(sample: Sample) -> Report:
        given, own, remark = sample.arguments(plan), audit, None
        if sample is not first:
            own = audit_of(harness, plan, given, sweeping, audit.next_limit)
            audit.doubts.extend(doubt for doubt in own.doubts if doubt not in audit.doubts)
            remark = f"This showed on {sample.name}, and not on {first.name}."
        return check_once(
            harness, plan, given, sweeping=sweeping, audit=own, doubts=doubts, remark=remark
        )

    if audit.faulty or audit.strays:
        return run(first)
    # The first sample is run last, so that only one report is held at a time.
    for sample in others:
        with harness.quietly():
            report = run(sample)
        if not report.ok:
            if not report.results:  # It did not run to its end, which may have taken long.
                return report
            usual = run(first)
            return report if usual.ok else usual
        del report
    return run(first)

"""Run a plan against NumPy."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from clfuse.analysis.check.cells import WRONG
from clfuse.analysis.check.diagnosis import about_evidence, diagnose
from clfuse.analysis.check.doubts import Doubts
from clfuse.analysis.check.reference import numpy_answer
from clfuse.analysis.check.report import Report
from clfuse.analysis.check.samples import Sample, telling_samples
from clfuse.analysis.check.stages import Stage, handed_on, judge_stages
from clfuse.analysis.harness import Evidence, Harness
from clfuse.core.errors import CrashError, DeviceError
from clfuse.lowering.plan import HandWritten, Plan


def _gather(harness: Harness, plan: Plan, arguments: Mapping[str, Any], sweeping: bool) -> Evidence:
    kept = handed_on(plan)
    evidence = harness.run(plan, arguments, plan.may_stray or sweeping, temporaries=kept)
    if isinstance(plan.origin, HandWritten) and not (evidence.strays or sweeping):
        # It has proved safe on this data, so judge the very source that the user reads.
        del evidence
        return harness.run(plan, arguments, contain=False)
    return evidence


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
    simulate: bool = True,
    doubts: Doubts | None = None,
    remark: str | None = None,
) -> Report:
    """In a sweep, every kernel logs its stray accesses.

    `doubts` are those of earlier runs, and a `remark` is added to the report's notes.
    """
    try:
        evidence, failure = _gather(harness, plan, arguments, sweeping), None
    except DeviceError as error:
        if not plan.has_text:
            raise
        evidence, failure = Evidence([]), error
    if plan.has_text and simulate and (failure is None or isinstance(failure, CrashError)):
        findings, notes = harness.simulate(plan, arguments)
        evidence = replace(evidence, findings=findings, notes=notes)
    others = list(about_evidence(plan, evidence, ("store", "load")))
    if failure:
        return Report(plan, {}, [str(failure), *others], evidence.notes, evidence.findings)

    answer = numpy_answer(plan, arguments)
    judged = judge_stages(plan, arguments, evidence.outcomes, answer.expected)
    problems, culprit = list[str](), None
    if judged.culprit:
        culprit = plan.number_of(judged.culprit.suspects[0])
        problems += _placed(plan, judged.culprit)
        problems += diagnose(harness, plan, arguments, judged.faulty, evidence, not sweeping)
    if answer.mismatch:
        problems.append(answer.mismatch)
        for name, mask in answer.differing.items():
            cells = judged.results[name]
            judged.results[name] = replace(cells, codes=np.where(mask, np.int8(WRONG), cells.codes))
    doubts = doubts or Doubts(ties_count=False)
    doubts.add(answer, judged.unproved)
    return Report(
        plan,
        judged.results,
        problems + others,
        [*evidence.notes, *answer.notes * (not sweeping), *filter(None, [remark])],
        evidence.findings,
        doubts=list(doubts),
        kernel=culprit,
        temporaries={n: cells for n, cells in judged.faulty.items() if n not in plan.results},
        has_right_values=not problems,
    )


def check(
    harness: Harness,
    plan: Plan,
    arguments: Mapping[str, Any] | None,
    *,
    sweeping: bool = False,
    seed: int = 0,
) -> Report:
    """With no arguments it runs several samples, and reports the first that shows a fault."""
    if arguments is not None:
        return check_once(harness, plan, arguments, sweeping=sweeping)
    first, *others = telling_samples(plan, seed, thorough=not sweeping)
    doubts = Doubts(ties_count=True)

    def run(sample: Sample) -> Report:
        remark = (
            None if sample is first else f"This showed on {sample.name}, and not on {first.name}."
        )
        return check_once(
            harness,
            plan,
            sample.arguments(plan),
            sweeping=sweeping,
            simulate=sample is first,
            doubts=doubts,
            remark=remark,
        )

    # The first sample is run last, so that only one report is held at a time.
    for sample in others:
        if not (report := run(sample)).ok:
            if not report.results:  # It did not run to its end, which may have taken long.
                return report
            usual = run(first)
            return report if usual.ok else usual
        del report
    return run(first)

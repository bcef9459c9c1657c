"""Run a plan against NumPy."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from clfuse.analysis.check.cells import judge
from clfuse.analysis.check.diagnosis import about_evidence, diagnose
from clfuse.analysis.check.reference import Reference, reference, samples_for
from clfuse.analysis.check.report import Report
from clfuse.analysis.harness import Evidence, Harness
from clfuse.core.errors import CrashError, DeviceError
from clfuse.lowering.plan import HandWritten, Plan


def _gather(harness: Harness, plan: Plan, arguments: Mapping[str, Any], sweeping: bool) -> Evidence:
    evidence = harness.run(plan, arguments, contain=plan.may_stray or sweeping)
    if isinstance(plan.origin, HandWritten) and not (evidence.strays or sweeping):
        # It has proved safe on this data, so judge the very source that the user reads.
        return harness.run(plan, arguments, contain=False)
    return evidence


def check_once(
    harness: Harness,
    plan: Plan,
    arguments: Mapping[str, Any],
    *,
    sweeping: bool = False,
    known: Reference | None = None,
    simulate: bool = True,
) -> Report:
    """In a sweep, every kernel logs its stray accesses, and stray loads are failures too."""
    try:
        evidence = _gather(harness, plan, arguments, sweeping)
        failure = None
    except DeviceError as error:
        if not plan.has_text:
            raise
        evidence, failure = Evidence([]), error
    if plan.has_text and simulate and (failure is None or isinstance(failure, CrashError)):
        findings, notes = harness.simulate(plan, arguments)
        evidence = replace(evidence, findings=findings, notes=notes)
    others = list(about_evidence(plan, evidence, ("store", "load") if sweeping else ("store",)))
    if failure:
        return Report(plan, {}, [str(failure), *others], evidence.notes, evidence.findings)
    known = known or reference(plan, arguments)
    judged = judge(evidence.outcomes, known)
    problems = [*diagnose(harness, plan, arguments, judged, evidence, not sweeping), *others]
    return Report(
        plan, judged, problems, evidence.notes + known.notes * (not sweeping), evidence.findings
    )


def check(
    harness: Harness,
    plan: Plan,
    arguments: Mapping[str, Any] | None,
    *,
    sweeping: bool = False,
    seed: int = 0,
) -> Report:
    """With no arguments: random ones, and then small integers, whose sums must be exact."""
    if arguments is not None:
        return check_once(harness, plan, arguments)
    report = check_once(harness, plan, samples_for(plan, seed), sweeping=sweeping)
    if not report.ok:
        return report
    whole = samples_for(plan, seed + 1, whole=True)
    exact = check_once(harness, plan, whole, sweeping=sweeping, simulate=False)
    if not exact.ok:
        exact._notes.append(
            "Random inputs hid this within their rounding; small integers showed it."
        )
        return exact
    if exact.inconclusive < report.inconclusive:
        report._notes.append(
            f"On small integers nothing was wrong either, with {exact.inconclusive:,} inconclusive."
        )
    return report

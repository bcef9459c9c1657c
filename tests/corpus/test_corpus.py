"""Kernels in many people's styles, right and faulty, against NumPy, arithmetic and Oclgrind."""

from collections import Counter
from functools import partial

import pytest
from corpus.faulty import FAULTY, HARMLESS, OTHER_KINDS, OTHER_LINES
from corpus.right import RIGHT
from corpus.runs import both_results, simulated_faults, traced_faults

from clfuse.analysis.harness import Harness
from clfuse.program import plan_of


def worst(sites, figure, names):
    return {name: max(getattr(s, figure) for s in sites if s.tensor == name) for name in names}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_is_right_and_has_the_counts_of_its_text(name):
    case = RIGHT[name]
    prog = case.program()
    report = prog.check()
    assert report.outcome == "right", report
    assert traced_faults(report.trace) == {}

    sites, counts = report.trace.sites, {"load": Counter(), "store": Counter(), "atomic": Counter()}
    for site in sites:
        counts[site.kind][site.tensor] += site.count
    assert counts == {"load": case.loads, "store": case.stores, "atomic": case.atomics}
    assert worst(sites, "bank_conflict", case.banks) == case.banks
    assert worst(sites, "cache_lines", case.lines) == case.lines

    with Harness(prog.options.device) as harness:
        plain, recorded = both_results(prog, partial(harness.call, plan_of(prog)))
    assert recorded == plain


@pytest.mark.parametrize("name", RIGHT)
def test_oclgrind_finds_no_fault_in_it_and_has_the_same_results_when_it_is_recorded(
    name, simulator
):
    prog = RIGHT[name].program()
    assert simulated_faults(simulator, prog) == {}
    plain, recorded = both_results(prog, simulator.child.run)
    assert recorded == plain


@pytest.mark.parametrize("name", FAULTY)
def test_a_slip_fails_the_check_with_the_faults_that_oclgrind_finds(name, simulator):
    prog = FAULTY[name].program()
    report = prog.check()
    assert report.outcome == "wrong", report
    ours, theirs = traced_faults(report.trace), simulated_faults(simulator, prog)
    assert ours.keys() == FAULTY[name].faults
    assert theirs.keys() == OTHER_KINDS.get(name, ours.keys())
    if name in OTHER_LINES:
        assert all(ours[kind] & theirs[kind] for kind in ours)
    elif name not in OTHER_KINDS:
        assert ours == theirs


def test_a_missing_barrier_that_was_never_needed_is_no_fault(simulator):
    prog = HARMLESS.program()
    assert prog.check().outcome == "right"
    assert simulated_faults(simulator, prog) == {}


def test_a_race_with_a_copy_is_not_put_down_to_one_work_item():
    (race, *_) = FAULTY["sent too soon"].program().trace().races
    assert (race.first.is_copy, race.second.is_copy) == (False, True)
    assert "the asynchronous copy in the group of work-item (0, 0) loads it on line 15" in str(race)


def test_a_cell_that_was_stored_from_a_stray_load_is_wrong_and_not_unwritten():
    case = RIGHT["transpose naive"]
    report = case.program(case.path.read_text().replace("width + x]", "width + x + 1]")).check()
    assert (report.wrong, report.unwritten) == (32 * 64, 0)

    report = FAULTY["top face not left out"].program().check()
    assert (report.wrong, report.unwritten) == (4 * 5, 0)
    assert "of batch 4 stored it" in repr(report)

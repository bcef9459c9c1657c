"""A seeded few of the mutation benchmark's edits. Check or sweep catches each that does harm."""

import itertools

import pytest

from benchmarks import mutation
from clfuse.analysis.harness import Harness
from clfuse.program import plan_of
from clfuse.runtime import devices


@pytest.fixture(scope="module")
def harness():
    with Harness(devices.require(devices.choose(None), was_chosen=False)) as found:
        yield found


@pytest.mark.parametrize("name", ["row sum", "packed", "average pool"])
def test_one_edit_of_each_kind_is_caught_or_harmless(harness, name):
    program = mutation.PROGRAMS[name]()
    chosen = itertools.islice(mutation.mutants({name: program}, seed=1), len(mutation.EDITS))
    fates = {str(mutant): mutation.fate_of(harness, program, mutant) for mutant in chosen}
    assert "check" in fates.values()
    assert {edit: fate for edit, fate in fates.items() if fate in ("missed", "unexplained")} == {}


def test_an_edit_that_needs_another_shape_is_left_to_the_sweep(harness):
    program = mutation.PROGRAMS["row sum"]()
    text = program.source.replace("for (int k = 0; k < K - K % K0;", "for (int k = 0; k < 8;")
    edited = program.with_source(text)
    assert text != program.source and edited.check().ok
    assert not mutation.changes_results(harness, plan_of(edited))
    assert edited.sweep(progress=False).smallest_failure[2] == 7


def test_the_comparison_of_results_can_fail(harness):
    program = mutation.PROGRAMS["guarded chain"]()
    edited = program.with_source(program.source.replace("3.0f", "3.000001f"))
    assert mutation.changes_results(harness, plan_of(edited))

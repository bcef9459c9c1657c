"""A slip in a solution fails, and a right answer passes however it is written.

A seeded few are judged. CLFUSE_MUTANTS=all judges every one.
"""

import hashlib
import os

import mutants
import pytest
from answers import EQUIVALENT, KERNELS, OTHER_ANSWERS, SOLUTIONS, mutants_of, verdict_on


def some(cases, count):
    """Chosen by a hash of each name, so that a new exercise leaves most of the choice as it was."""
    names = sorted(cases, key=lambda name: hashlib.sha256(name.encode()).digest())
    chosen = cases if os.environ.get("CLFUSE_MUTANTS") == "all" else names[:count]
    return [pytest.param(*cases[name], id=name) for name in chosen]


MUTANTS = {f"{name}: {each.label}": (name, each) for name in KERNELS for each in mutants_of(name)}
OTHERS = {f"{name} {n}": (name, n) for name, own in OTHER_ANSWERS.items() for n in range(len(own))}


@pytest.mark.parametrize(("name", "mutant"), some(MUTANTS, 16))
def test_a_mutant_fails_unless_it_is_equivalent(name, mutant):
    is_equivalent = mutant.label in EQUIVALENT.get(name, {})
    verdict = verdict_on(name, mutant)
    assert verdict.outcome == ("solved" if is_equivalent else "unsolved"), verdict


@pytest.mark.parametrize(("name", "place"), some(OTHERS, 4))
def test_an_answer_that_is_written_differently_passes(name, place):
    verdict = KERNELS[name].judge(OTHER_ANSWERS[name][place])
    assert verdict, verdict


@pytest.mark.parametrize("name", KERNELS)
def test_each_kernel_has_mutants_and_two_other_answers(name):
    answers = [dict(SOLUTIONS)[name], *OTHER_ANSWERS.get(name, [])]
    assert len({x if isinstance(x, str) else x.__code__.co_code for x in answers}) >= 3
    labels, listed = {mutant.label for mutant in mutants_of(name)}, EQUIVALENT.get(name, {})
    assert listed.keys() < labels
    assert all(listed.values())


def test_each_kind_of_slip_is_made_in_opencl():
    source = """
    __kernel void k(int m, int n, __global int *x, __local int *s) {
        int row = get_global_id(1), col = get_global_id(0);  // row < 1
        if (row >= m || col >= n) return;
        s[col] = row < m && col ? x[min(row, n)] : 7;
        barrier(CLK_LOCAL_MEM_FENCE);
        atomic_add(&x[s[col]], 2);
    }"""
    found = mutants.of_opencl(source)
    assert {mutant.label for mutant in found} >= {
        "int row = get_global_id(0), col = get_global_id(0); // row < 1",
        "int row = get_global_id(1), col = get_local_id(0); // row < 1",
        "if (row >= n || col >= n) return;",
        "if (col >= m || col >= n) return;",
        "if (row >= m || col > n) return;",
        "if (row >= m || 0) return;",
        "if (0) return;",
        "s[col] = 1 ? x[min(row, n)] : 7;",
        "s[col] = 1 && col ? x[min(row, n)] : 7;",
        "s[col] = row < m && col ? x[(row)] : 7;",
        "s[col] = row < m && col ? x[min(row, n)] : 8;",
        "/* no barrier */;",
        "((*(&x[s[col]]) += 2) - (2));",
    }
    assert all("(int m, int n," in m.text and "// row < 1" in m.text for m in found)


def test_each_kind_of_slip_is_made_in_a_build_function():
    module = """def k(w, x, out):
    row, col = w.global_id(1), w.global_id(0)
    with w.if_(row < x.shape[0]):
        w.store(out.sampler(cols="skip"), (row, col + 1), 0.5)
    w.barrier()
"""
    assert {mutant.label for mutant in mutants.of_function(module, 1)} >= {
        "row, col = w.global_id(0), w.global_id(0)",
        "row, col = w.local_id(1), w.global_id(0)",
        "with w.if_(row < x.shape[1]):",
        "with w.if_(row <= x.shape[0]):",
        "with __import__('contextlib').nullcontext():",
        "w.store(out.sampler(), (row, col + 1), 0.5)",
        'w.store(out.sampler(cols="skip"), (col, col + 1), 0.5)',
        'w.store(out.sampler(cols="skip"), (row, col + 2), 0.5)',
        "'no barrier'",
    }

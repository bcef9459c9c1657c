"""The functions of `benchmarks/functions`, unchanged, on the device."""

import numpy as np
import pytest
from support import assert_right, assert_traces_clean

import clfuse as cf
from benchmarks.functions import CASES
from benchmarks.functions.cases import differences, outcome
from benchmarks.jit import builds_of
from clfuse.lowering.storage import storage_of
from clfuse.program import plan_of


def program_of(name):
    case = CASES[name]
    return cf.jit(case.fn).program(*case.arguments(case.small))


@pytest.mark.parametrize("name", CASES)
def test_results_types_and_changes_to_arguments_are_numpys(name):
    case = CASES[name]
    args = case.arguments(case.small)
    expected = outcome(case.fn, args)
    assert differences(outcome(lambda *args: None, args), expected), "It does nothing."
    assert differences(outcome(cf.jit(case.fn), args), expected) == []


@pytest.mark.parametrize(
    "wrong",
    [
        lambda x, n: (x.sum() * (1 + 1e-14), n + 1),
        lambda x, n: (x.sum() * np.nan, n + 1),
        lambda x, n: (float(x.sum()), n + 1),
        lambda x, n: [x.sum(), n + 1],
        lambda x, n: (x.sum(), n + 1.0),
        lambda x, n: (x.sum(), n[None] + 1),
        lambda x, n: (x.sum(), n + (n > 0)),
        lambda x, n: (x.sum(), np.add(n, 1, out=n)),
    ],
)
def test_the_comparison_sees_a_slight_difference(wrong):
    args = np.ones(3), np.arange(3)
    assert differences(outcome(wrong, args), outcome(lambda x, n: (x.sum(), n + 1), args))


@pytest.mark.parametrize("name", ["jacobi_1d", "box_blur", "bilinear_resize"])
def test_its_kernels_can_be_checked_traced_and_explored(name):
    program = program_of(name)
    assert_right(program)
    assert_traces_clean(program)
    explorer = cf.explore(program)
    assert explorer.program.source == program.source
    explorer.close()


def test_a_hundred_steps_of_a_stencil_need_no_more_builds_than_ten_and_no_third_buffer():
    grid, jacobi = cf.Spec((300, 200), np.float64), cf.jit(CASES["jacobi_2d"].fn)
    few, many = (jacobi.program(steps // 2, grid, grid) for steps in (10, 100))
    assert len(many.kernels) >= 100 and builds_of(many) == builds_of(few) <= 3
    assert len(plan_of(many).results) + len(storage_of(plan_of(many)).sizes) == 2

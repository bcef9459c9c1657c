"""Random functions that change arrays, under `cf.jit`, against NumPy.

CLFUSE_CHANGES=5000 runs the long form on the device, and 1000:2000 a part. CLFUSE_GRAPHS does the
same for the recorded graphs alone.
"""

import itertools
import os
import re

import numpy as np
import pytest
from random_changes import SHARED, random_case

import clfuse as cf
from clfuse.core.errors import UnsupportedError

ON_DEVICE = range(*map(int, os.environ.get("CLFUSE_CHANGES", "24").split(":")))
RECORDED = range(*map(int, os.environ.get("CLFUSE_GRAPHS", "200").split(":")))
# What these functions may be refused for. In each, NumPy's answer depends on its inner workings.
REFUSALS = "a view or a copy|reads cells that it has just|changes as it reads|not cell for cell"
REFUSALS += "|it is a scalar"  # np.put changes a copy of one.


def sharing(arrays):
    return [np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2)]


def agrees(case):
    """False if it is refused, and then the arguments are as they were."""
    print(case.text, case.held, case.options, *map(repr, case.values), sep="\n")
    ours, theirs = case.arguments(), case.arguments()
    try:
        results = cf.jit(case.fn, **case.options)(*ours)
    except UnsupportedError as error:
        if not re.search(REFUSALS, str(error)):
            raise
        results = None
    expected = None if results is None else case.fn(*theirs)
    for got, wanted in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
    if results is None:
        return False
    for got, wanted, is_rounded in zip(results, expected, case.rounded, strict=True):
        assert type(got) is type(wanted)
        assert (got.shape, got.dtype.name) == (wanted.shape, wanted.dtype.name)
        slack = 16 * np.finfo(wanted.dtype).eps if is_rounded else 0
        np.testing.assert_allclose(got, wanted, slack, slack)
    if "newbyteorder" not in str(case.held):  # A kernel has only the machine's own byte order.
        assert sharing([*ours[:-1], *results]) == sharing([*theirs[:-1], *expected])
    return True


@pytest.mark.parametrize("seed", ON_DEVICE)
def test_a_random_function_does_what_numpy_does(seed):
    case = random_case(seed)
    if agrees(case) and seed % 4 == 0:
        try:
            program = cf.jit(case.fn, **case.options).program(*case.arguments())
        except UnsupportedError as error:
            assert "computes no array" in str(error)
        else:
            program.check().raise_if_wrong()


@pytest.mark.parametrize("first", RECORDED[::50])
def test_the_graphs_of_random_functions_do_what_numpy_does(first, no_device):
    seeds = range(first, first + 50)
    assert sum(agrees(random_case(seed)) for seed in seeds) >= 0.8 * len(seeds)


def test_the_random_functions_reach_what_can_break():
    cases = [random_case(seed) for seed in range(24)]
    assert sum(any(how in SHARED for how in case.held) for case in cases) >= 2
    for sign in (
        r"\] [-+*]= ",
        r":-\d\b",
        r"\[\(",
        "out=",
        "for ",
        r"= np\.(pad|roll|concat|stack)",
    ):
        assert sum(bool(re.search(sign, case.text)) for case in cases) >= 2, sign


@pytest.mark.parametrize("seed", [6146, 6521])
def test_reshapes_of_a_new_column_major_array_share_its_memory(seed, no_device):
    assert agrees(random_case(seed))


@pytest.mark.parametrize("seed", [1762, 1892, 2276])
def test_results_that_numpy_may_or_may_not_share_are_refused(seed, no_device):
    assert not agrees(random_case(seed))

"""Default schedules on random layers. CLFUSE_LAYERS=1000 runs the long form."""

import os

import numpy as np
import pytest
from random_layers import LAYERS, random_layer

import clfuse as cf

SEEDS = range(*map(int, os.environ.get("CLFUSE_LAYERS", str(len(LAYERS))).split(":")))
_MOST_TRACED = 2**15  # cells in a tensor; larger ones would make the test slow


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_layer_agrees_with_numpy_and_with_itself(seed, schedules):
    case = random_layer(seed)
    print(case.text, case.options, [(x.shape, x.dtype) for x in case.arguments], sep="\n")
    program = cf.fuse(case.fn, *case.arguments, **case.options)
    results = program(*case.arguments)
    report = program.check(*case.arguments)
    report.raise_if_wrong()
    for got, cells in zip(results, report.results.values(), strict=True):
        np.testing.assert_array_equal(cells.got, got)
    if max(x.size for x in (*case.arguments, *results)) <= _MOST_TRACED:
        for kernel in range(len(program.kernels)):
            trace = program.trace(*case.arguments, kernel=kernel)
            assert not trace.races
            assert not trace.violations

"""Random functions against NumPy. CLFUSE_CASES=5000 runs the long form, and 1000:2000 a part."""

import os
import re
import warnings

import numpy as np
import pytest
from float64 import is_for_lack_of_float64
from random_programs import random_case
from support import simulated

import clfuse as cf
from clfuse.core.errors import UnsupportedError
from clfuse.core.target import Target
from clfuse.graph.capture import capture, parameter_names
from clfuse.graph.nodes import Matmul, Reduce, Window
from clfuse.lowering import workspace
from clfuse.program import plan_of
from clfuse.runtime import devices

SEEDS = range(*map(int, os.environ.get("CLFUSE_CASES", "60").split(":")))


def assert_same_bits(got, expected):
    np.testing.assert_array_equal(got, expected)
    if expected.dtype.kind == "f":
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(expected[zeros]))


def has_a_float64_step(case):
    specs = [cf.Spec(x.shape, x.dtype) if isinstance(x, np.ndarray) else x for x in case.arguments]
    names = parameter_names(case.fn, len(specs))
    nodes = capture(case.fn, dict(zip(names, specs, strict=True))).nodes
    return any(np.float64 in (n.dtype, *getattr(n, "operand_types", ())) for n in nodes)


def test_random_functions_are_right_aligned_and_in_bounds_under_oclgrind(simulator, monkeypatch):
    monkeypatch.setattr(workspace, "_TUNED_FROM", 0)
    monkeypatch.setattr(devices, "target_of", lambda device: Target(casts_for_wide_access=True))
    for case in map(random_case, range(100)):
        simulated(simulator, cf.fuse(case.fn, *case.arguments, **case.options), *case.arguments)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_function_agrees_with_numpy(seed):
    case = random_case(seed)
    print(case.text, case.options, *(repr(x) for x in case.arguments), sep="\n")
    with warnings.catch_warnings(action="ignore"):
        expected = [np.asarray(result) for result in case.fn(*case.arguments)]
    try:
        program = cf.fuse(case.fn, *case.arguments, **case.options)
    except UnsupportedError as error:
        if not is_for_lack_of_float64(error):
            raise
        program = None
    if program is None:
        assert has_a_float64_step(case)
        return
    results = program(*case.arguments)
    assert [(x.shape, x.dtype) for x in results] == [(x.shape, x.dtype) for x in expected]

    report = program.check(*case.arguments)
    report.raise_if_wrong()
    for got, wanted, cells in zip(results, expected, report.results.values(), strict=True):
        np.testing.assert_array_equal(cells.expected, wanted)
        np.testing.assert_array_equal(cells.got, got)
        if case.is_exact:
            assert_same_bits(got, wanted)


def test_the_random_functions_reach_what_can_break():
    cases = [random_case(seed) for seed in range(60)]
    graphs = (plan_of(cf.fuse(case.fn, *case.arguments)).graph for case in cases)
    roots = [
        {n for n in graph.nodes if isinstance(n, Matmul | Reduce | Window)} for graph in graphs
    ]
    assert sum(map(bool, roots)) >= 30
    assert sum(len(own) > 1 for own in roots) >= 10
    assert {type(node) for own in roots for node in own} == {Matmul, Reduce, Window}
    for sign in ("_alias", r"\[.*:", r"def fn\((?!a0)"):
        assert sum(bool(re.search(sign, case.text)) for case in cases) >= 3

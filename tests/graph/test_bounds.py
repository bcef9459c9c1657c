"""Bounds are the same whether they are worked out whole or in blocks."""

import numpy as np
import pytest
from random_programs import random_case

import clfuse as cf
from clfuse.core import blocks
from clfuse.graph.bounds import Latitude, bounds
from clfuse.graph.evaluate import evaluate
from clfuse.program import arguments_for, plan_of


def assert_same_in_blocks(monkeypatch, fn, *args):
    program = cf.fuse(fn, *args)
    outputs = plan_of(program).graph.outputs
    arguments = arguments_for(program, () if isinstance(args[0], cf.Spec) else args)
    at_once = bounds(outputs, arguments, Latitude())
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 23)
    for name, parts in bounds(outputs, arguments, Latitude()).items():
        for end in ("low", "high"):
            got, wanted = getattr(parts, end), getattr(at_once[name], end)
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            # The order of a float64 sum may move an end to the next number.
            if got.dtype.kind == "f":
                slack = max(4 * float(np.finfo(got.dtype).eps), 1e-12)
                np.testing.assert_allclose(got, wanted, rtol=slack, atol=1e-12)
            else:
                np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(
    ("fn", "shapes"),
    [
        (lambda a, b: np.floor(a @ b), [(2, 1, 7, 31), (3, 31, 9)]),
        (lambda a, b: a @ b, [(31,), (4, 31, 9)]),
        (lambda a, b: np.exp(a) @ b, [(40, 31), (31,)]),
        (lambda x: cf.softmax(x.T), [(37, 11)]),
        (lambda x: (x.mean((0, 2)), np.tanh(x).min(), x.var(1)), [(5, 9, 13)]),
        (lambda x, w: cf.conv2d(np.sin(x), w, 2, 4, 2), [(2, 9, 7, 3), (3, 2, 3, 5)]),
        (lambda x, w: cf.depthwise_conv2d(x, w, 1, 1), [(1, 6, 7, 3), (3, 3, 3, 2)]),
        (lambda x: (cf.avg_pool2d(x, 3, 2, 1), cf.max_pool2d(x, 2, 1, 1)), [(2, 9, 7, 30)]),
    ],
)
def test_each_root_has_the_same_bounds_in_blocks(monkeypatch, fn, shapes):
    assert_same_in_blocks(monkeypatch, fn, *map(cf.Spec, shapes))


@pytest.mark.parametrize("seed", range(150))
def test_numpy_lies_within_the_bounds_of_random_functions_in_blocks(monkeypatch, seed):
    case = random_case(seed)
    program = cf.fuse(case.fn, *case.arguments)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 23)
    outputs, arguments = plan_of(program).graph.outputs, arguments_for(program, case.arguments)
    values = evaluate(outputs, arguments)
    # NumPy may keep the running sum of halves in a half, which no kernel may. So those are given.
    nodes = plan_of(program).graph.nodes
    sums = {n: n for n in nodes if n.dtype == np.float16 and n.name in ("sum", "mean")}
    for name, allowed in bounds(outputs, arguments, Latitude(), evaluate(sums, arguments)).items():
        assert allowed.holds(values[name]).all()


def test_bounds_that_reach_infinity_hold_the_largest_finite_result():
    x, w = np.float32([[np.finfo(np.float32).max, 1]]), np.float32([1, 0.5])
    cells = cf.fuse(lambda x, w: (x @ w) // 2, x, w).check(x, w).results["out"]
    assert cells.low[0] <= x[0, 0] // 2 <= cells.high[0]

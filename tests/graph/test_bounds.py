"""Bounds are the same whether they are worked out whole or in blocks."""

import numpy as np
import pytest
from random_programs import awkward_array, random_case

import clfuse as cf
from clfuse.core import blocks
from clfuse.graph.bounds import Latitude, bounds
from clfuse.graph.capture import capture
from clfuse.graph.elementwise_bounds import elementwise_bounds
from clfuse.graph.evaluate import evaluate
from clfuse.graph.interval import Interval, register_type
from clfuse.graph.root_bounds import root_bounds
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


def open_interval(rng, shape, dtype):
    """Wide and narrow intervals, some of which may be NaN, and a way to draw values from them."""
    low = awkward_array(rng, shape, dtype, 0.02)
    low = np.where(rng.random(shape) < 0.5, low, np.rint(low).astype(dtype))
    high = np.fmax(low, low + rng.choice([0, 0, 1e-5, 0.3, 2], shape).astype(dtype))
    may_be_nan = (rng.random(shape) < 0.03) & (low.dtype.kind == "f")

    def draw():
        between = low + ((high - low) * rng.random(shape)).astype(dtype)
        values = np.choose(rng.integers(3, size=shape), [low, high, np.fmax(between, low)])
        values = np.minimum(values, high) if low.dtype.kind == "f" else values
        return np.where(may_be_nan & (rng.random(shape) < 0.3), np.nan, values).astype(dtype)

    return Interval(low, high, may_be_nan), draw


FOLDS = [np.argmax, np.argmin, np.prod, np.nanmax, np.nanmin, np.cumsum, np.cumprod]
FOLDS += [np.maximum.accumulate, np.fmin.accumulate]
CELLWISE = [np.fmod, np.tan, np.arctan2, np.logaddexp, np.copysign, np.hypot, np.arccos, np.fmax]
CELLWISE += [np.heaviside, np.nextafter, np.spacing, np.frexp, np.modf, np.arctanh, np.isfinite]


@pytest.mark.parametrize("function", FOLDS + CELLWISE)
def test_operands_anywhere_in_their_intervals_give_a_result_in_its_own(function):
    def fn(x, y):
        return function(x, 1) if function in FOLDS else function(*(x, y)[: function.nin])

    rng, spec = np.random.default_rng(0), cf.Spec((300, 6))
    with np.errstate(all="ignore"):
        for node in capture(fn, {"x": spec, "y": spec}).outputs.values():
            given = {name: open_interval(rng, spec.shape, "f4") for name in "xy"}
            operands = [given[x.name][0] for x in node.inputs]
            if function in FOLDS:
                region, fetch = (
                    blocks.whole(node.shape),
                    lambda _, part, x=operands[0]: x.part(part),
                )
                allowed = root_bounds(node, region, fetch, spec.dtype, flushes=False)
            else:
                allowed = elementwise_bounds(node, operands, False, register_type(node.dtype))
            assert np.mean(allowed.high.astype(float) - allowed.low < 2.1) > 0.15
            for _ in range(30):
                values = {name: draw() for name, (_, draw) in given.items()}
                assert allowed.holds(evaluate({"": node}, values)[""]).all()

"""The kernels of argmax, prod, any and cumsum, and of their kin."""

import numpy as np
import pytest
from support import assert_right, assert_traces_clean, simulated, small_integers

import clfuse as cf
from clfuse.core.tiling import STRATEGIES


def assert_equals_numpy(fn, *arrays, **options):
    program = cf.fuse(fn, *arrays, **options)
    with np.errstate(all="ignore"):
        for got, expected in zip(program(*arrays), fn(*arrays), strict=True):
            np.testing.assert_array_equal(got, expected, strict=True)
    return program


def with_ties_and_nans(shape, dtype):
    (x,) = small_integers(shape, dtype=dtype)
    if x.dtype.kind == "f":
        x[1] = -np.inf
        x[2, [-1, -3]] = np.nan
    return x


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((7, 37), "f8", {}),
        ((7, 3), "f2", {"tile": (3, 2), "boundary": "guard"}),
        ((5, 41), "i1", {"work_group": (3, 3), "k0": 4}),
        ((5, 41), "f4", {"work_group": (2, 4), "k0": 3}),
        ((9, 5), "?", {}),
    ],
)
def test_a_search_finds_the_first_of_a_tie_and_the_first_nan(shape, dtype, options):
    def fn(x):
        return x.argmax(1), (x == 0).argmin(1), x.argmin(1), x.argmax(0), x.T.argmin()

    program = assert_equals_numpy(fn, with_ties_and_nans(shape, dtype), **options)
    assert_traces_clean(program)


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize(("shape", "axis"), [((3, 70_001), 1), ((90_001, 3), 0)])
def test_a_long_search_is_taken_in_parts(request, shape, axis, on_gpu):
    if on_gpu:
        request.getfixturevalue("large_gpu")
    (x,) = small_integers(shape)
    lines = np.moveaxis(x, axis, 1)
    lines[0], lines[1, [40_007, 40_018, -1]], lines[2, [-2, -1]] = -np.inf, 9, np.nan
    program = assert_equals_numpy(lambda x: [x.argmax(axis)], x)
    assert program.kernels[0].name == "partial_argmax"
    assert_right(program, x)


@pytest.mark.parametrize("options", [{}, {"work_group": (2, 3), "k0": 2}], ids=str)
def test_each_fold_takes_each_term_once(options):
    def fn(x, y):
        x, y, folds = x[:, :, 1:], y[:, :, 1:], (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
        return [
            *(fold.reduce(x, (0, 2)) for fold in (*folds, np.multiply)),
            *(f(y, (0, 2)) for f in (np.nanmax, np.nanmin, np.nanprod)),
            (x > 6).any((0, 2)),
            (x > -7).all((0, 2)),
        ]

    x, y = small_integers((2, 5, 6), (2, 5, 6))
    x, y = (2 * x + 1).astype(np.int16), np.where(y, y, np.nan)
    y[:, 0] = np.nan
    with pytest.warns(RuntimeWarning, match="All-NaN"):
        assert_equals_numpy(fn, x, y, **options)


def test_folds_share_a_kernel_with_the_steps_that_use_them():
    def fn(x):
        rest = x - np.nanmax(x, 1, keepdims=True)
        return [rest * rest.all(1, keepdims=True) + np.sign(x + 0.5).prod(1, keepdims=True)]

    assert len(assert_equals_numpy(fn, *small_integers((5, 21))).kernels) == 1


@pytest.mark.parametrize("boundary", STRATEGIES)
def test_a_scan_keeps_numpys_order_under_each_strategy(simulator, boundary):
    def fn(x, y):
        return [np.cumsum(x * y, axis) - y for axis in range(3)]

    x, y = np.random.default_rng(0).standard_normal((2, 3, 5, 7), np.float32)
    program = cf.fuse(fn, x, y[0], tile=(2, 3), work_group=(2, 2), boundary=boundary)
    assert sum("cumsum" in kernel.name for kernel in program.kernels) == 3
    np.testing.assert_array_equal(simulated(simulator, program, x, y[0]), fn(x, y[0]))


def test_running_totals_of_other_kinds_and_types():
    def fn(x, half):
        small = x.astype(np.int8)
        totals = small.cumprod(1, np.int8), (x > 0).cumsum(0), np.logical_or.accumulate(x > 3, 1)
        return *totals, np.maximum.accumulate(half, 1), half.cumsum(1)

    (x,) = small_integers((3, 19))
    half = np.where(x == 4, np.nan, 700 + x).astype(np.float16)
    assert_traces_clean(assert_equals_numpy(fn, x, half))


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize("shape", [(70_001,), (30_001, 3)])
def test_a_long_scan_is_taken_in_parts(request, shape, on_gpu):
    if on_gpu:
        request.getfixturevalue("large_gpu")
    program = assert_equals_numpy(lambda x: [(2 * x).cumsum(0) + 1], *small_integers(shape))
    if on_gpu:
        assert program.kernels[0].name == "totals_for_cumsum"
    assert_right(program)
    assert_traces_clean(program)


@pytest.mark.parametrize(
    ("fn", "right", "wrong"),
    [
        (lambda x: x.argmax(1), "<=", "<"),
        (lambda x: x.argmin(1), "best_lanes == best_lanes", "x_tile == x_tile"),
        (lambda x: (x > 0).any(1), "k = 0", "k = K0"),
        (lambda x: (x < 2).all(1), "k = 0", "k = K0"),
        (lambda x: x.prod(1), "k = 0", "k = K0"),
        (lambda x: np.nanmax(x, 1), "x_tile);", "x_tile) + 0.0f * x_tile;"),
        (lambda x: x.cumsum(1), "running = acc.s3", "running = acc.s2"),
    ],
)
def test_a_check_can_tell_a_wrong_kernel_from_a_right_one(fn, right, wrong):
    program = cf.fuse(fn, cf.Spec((9, 200)), tile=(1, 4), k0=4)
    assert_right(program)
    assert right in program.source
    assert not program.with_source(program.source.replace(right, wrong)).check().ok


def test_an_index_that_rounding_cannot_decide_is_left_open():
    x = np.float32([[1, 1 + 2**-23, 0], [1, 2, 0]])
    cells = cf.fuse(lambda x: np.tanh(x).argmax(1), x).check(x).results["out"]
    assert (cells.low.tolist(), cells.high.tolist()) == ([0, 1], [1, 1])


def test_a_scan_can_be_swept():
    program = cf.fuse(lambda x: np.cumsum(x, 1), cf.Spec((3, 9)), tile=(1, 2))
    assert program.sweep(progress=False).ok

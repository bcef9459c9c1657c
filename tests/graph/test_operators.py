"""Each operator against NumPy at extreme inputs, and the windows against plain loops."""

import math
import re
import warnings

import numpy as np
import pytest
from random_programs import DTYPES, INTEGERS
from support import assert_right, assert_traces_clean, small_integers

import clfuse as cf
from clfuse.graph.operators import OPERATORS

UFUNCS = [found for name in OPERATORS if isinstance(found := getattr(np, name, None), np.ufunc)]
ACTIVATIONS = {
    cf.relu: lambda x: max(x, 0),
    cf.leaky_relu: lambda x: x if x > 0 else 0.01 * x,
    cf.soft_relu: lambda x: max(x, 0) + math.log1p(math.exp(-abs(x))),
    cf.elu: lambda x: x if x > 0 else math.expm1(x),
    cf.sigmoid: lambda x: (1 + math.tanh(x / 2)) / 2,
    cf.swish: lambda x: x * (1 + math.tanh(x / 2)) / 2,
    cf.hard_swish: lambda x: x * (min(max(x + 3, 0), 6) / 6),
    cf.gelu: lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2,
    cf.erf: math.erf,
}


def extremes(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype.startswith("float"):
        info = np.finfo(dtype)
        sizes = [0, 0.5, 1, 2.5, 3, 80, info.max, info.tiny, np.inf]
        return np.array([np.nan, *sizes, *(-float(size) for size in sizes)], dtype)
    info = np.iinfo(dtype)
    values = [info.min, info.min + 1, -7, -1, 0, 1, 2, 7, info.bits, info.max]
    return np.array([value for value in values if value >= info.min], dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_ufunc_at_every_pair_of_extremes(dtype):
    x, y = extremes(dtype)[:, None], extremes(dtype)

    def takes(ufunc):
        try:
            with warnings.catch_warnings(action="ignore"):
                ufunc(*(x, y)[: ufunc.nin])
        except (TypeError, ValueError):
            return False
        return True

    ufuncs = list(filter(takes, UFUNCS))
    x = np.repeat(x, len(y), axis=1)

    def apply(x, y):
        return [ufunc(*(x, y)[: ufunc.nin]) for ufunc in ufuncs]

    report = cf.fuse(apply, x, y, tile=(1, 3), boundary="overlap").check(x, y)
    report.raise_if_wrong()
    for ufunc, cells in zip(ufuncs, report.results.values(), strict=True):
        if not OPERATORS[ufunc.__name__].ulps and dtype != "float16":
            np.testing.assert_array_equal(cells.got, cells.expected, ufunc.__name__, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_activations_are_stable_at_extreme_inputs(dtype):
    x = np.array([-1e30, -800, -90, -20, -1.3, -1e-20, 0, 0.7, 20, 90, 800, 1e30], dtype)
    program = cf.fuse(lambda x: [activation(x) for activation in ACTIVATIONS], x)
    program.check(x).raise_if_wrong()
    for got, formula in zip(program(x), ACTIVATIONS.values(), strict=True):
        np.testing.assert_allclose(got, [formula(float(v)) for v in x], rtol=2e-6, atol=1e-8)
    assert not np.isnan(program(np.resize(np.array([-np.inf, np.inf], dtype), 12))).any()


def test_softmax_neither_overflows_nor_underflows():
    x = np.array([[1000, 1000, -np.inf], [-1000, 0, -2000]], np.float32)
    plain, logs = cf.fuse(lambda x: (cf.softmax(x), cf.log_softmax(x)), x)(x)
    np.testing.assert_array_equal(plain, [[0.5, 0.5, 0], [0, 1, 0]])
    np.testing.assert_array_equal(logs[1], [-1000, 0, -2000])


def test_a_cast_wraps_or_saturates():
    def fn(whole, real):
        saturated = (cf.cast(x, np.uint8, saturate=True) for x in (whole, real))
        return whole.astype(np.uint8), *saturated

    args = np.array([-1, 7, 300], np.int32), np.array([np.nan, 7.9, np.inf], np.float32)
    expected = [[255, 7, 44], [0, 7, 255], [0, 7, 255]]
    np.testing.assert_array_equal(cf.fuse(fn, *args)(*args), expected)
    np.testing.assert_array_equal(fn(*args), expected)


def test_a_saturating_cast_turns_nan_into_zero_at_every_width():
    def fn(*floats):
        return [cf.cast(x, dtype, saturate=True) for x in floats for dtype in INTEGERS]

    nans = [np.full(3, np.nan, dtype) for dtype in ("f2", "f4", "f8")]
    assert not np.any(cf.fuse(fn, *nans)(*nans))


@pytest.mark.parametrize("width", [9, 17])
def test_wide_rows_of_halves_need_no_alignment(width):
    x, y = small_integers((5, width), (5, width), dtype=np.float16)
    program = cf.fuse(lambda x, y: x % (y + 9) % -1 + x, x, y, tile=(1, width), work_group=(2, 3))
    assert not re.search(r"v(load|store)_half(8|16)(?!.*__private)", program.source)
    np.testing.assert_array_equal(program(x, y), x)


def test_a_huge_angle_leaves_its_neighbours_alone():
    x = np.array([1e-3, np.inf, -2e-5, 1e10, 1e-30, 2**23, 0.004, 1], np.float32)
    cf.fuse(lambda x: (np.sin(x), np.cos(x)), x, tile=(1, 4)).check(x).raise_if_wrong()


def test_a_negative_integer_keeps_its_high_bits_on_the_way_to_float():
    def fn(*narrow):
        return [x.astype(u).astype(f) for x in narrow for u in ("u4", "u8") for f in ("f4", "f8")]

    arrays = [np.arange(-8, 8, dtype=dtype) for dtype in ("i1", "i2", "i4")]
    np.testing.assert_array_equal(cf.fuse(fn, *arrays, tile=(1, 8))(*arrays), fn(*arrays))


def windows(x, size, stride, padding, dilation=1):
    """For each output pixel, the places in its window that are inside the image."""
    counts = [
        (x.shape[1 + n] + sum(padding[n]) - (size[n] - 1) * dilation - 1) // stride + 1
        for n in range(2)
    ]
    for pixel in np.ndindex(len(x), *counts):
        taps = {
            tap: [pixel[1 + n] * stride - padding[n][0] + tap[n] * dilation for n in range(2)]
            for tap in np.ndindex(size)
        }
        inside = {
            t: p for t, p in taps.items() if min(p) >= 0 and (p < np.array(x.shape[1:3])).all()
        }
        yield pixel, {tap: x[pixel[0], row, col] for tap, (row, col) in inside.items()}


SLIDING = [
    (1, ((1, 1), (1, 1)), "partial_first"),
    (2, ((0, 2), (1, 0)), "guard"),
    (1, ((0, 0), (0, 0)), "pad"),
]


@pytest.mark.parametrize(("stride", "padding", "boundary"), SLIDING)
def test_windows_equal_plain_loops(stride, padding, boundary):
    def fn(x, w):
        return (
            cf.conv2d(x, w, stride, padding, dilation=2),
            cf.depthwise_conv2d(x, w, stride, padding, dilation=2),
            cf.max_pool2d(x, (3, 2), stride, padding),
            cf.avg_pool2d(x, (3, 2), stride, padding),
        )

    x, w = small_integers((2, 7, 6, 5), (3, 2, 5, 3))
    program = cf.fuse(fn, x, w, tile=(3, 4), boundary=boundary, collapse=stride)
    dense, depthwise, largest, mean = program(x, w)
    for pixel, seen in windows(x, (3, 2), stride, padding, 2):
        terms = sum((cell[:, None] * w[tap] for tap, cell in seen.items()), np.zeros((5, 3)))
        np.testing.assert_array_equal(dense[pixel], terms.sum(0))
        np.testing.assert_array_equal(depthwise[pixel], terms.ravel())
    for pixel, seen in windows(x, (3, 2), stride, padding):
        np.testing.assert_array_equal(largest[pixel], np.max([*seen.values()], 0))
        np.testing.assert_allclose(mean[pixel], np.mean([*seen.values()], 0), rtol=1e-6)
    assert_right(program)
    assert_traces_clean(program)


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2)], ids=str)
def test_reductions(axis):
    def fn(x):
        return [f(x * 2, axis, keepdims=axis != 0) for f in (np.sum, np.max, np.min, np.mean)]

    (x,) = small_integers((3, 5, 21))
    program = cf.fuse(fn, x)
    assert len(program.kernels) == 1
    for got, expected in zip(program(x), fn(x), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-6, strict=True)
    assert_traces_clean(program)


@pytest.mark.parametrize(("shape", "axis"), [((300, 257), None), ((3, 70_001), -1)])
def test_a_long_reduction_is_shared_among_work_items(shape, axis):
    def fn(x, y):
        return ((x - y) ** 2).mean(axis), (x * y).max(axis)

    arrays = small_integers(shape, shape[-1:])
    arrays[0][-1, -1], arrays[1][-1] = 9, 5
    program = cf.fuse(fn, *arrays, tile=(2, 1))
    assert [kernel.name for kernel in program.kernels][:2] == ["partial_mean", "partial_max"]
    for got, expected in zip(program(*arrays), fn(*arrays), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-6, strict=True)
    assert_traces_clean(program)


def test_views_are_read_in_place():
    def fn(x):
        return x.T[::-1, 1:, None] + x.reshape(6, -1)[:, :3, None]

    (x,) = small_integers((4, 6))
    program = cf.fuse(fn, x)
    assert len(program.kernels) == 1
    np.testing.assert_array_equal(program(x), fn(x))


def any_floats(dtype, count, seed):
    """Of every size, and more of them near 1 and near the ends of exp's range."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    bits = np.frombuffer(rng.bytes(count * info.dtype.itemsize), dtype)
    limits = (1, 12, 1.1 * np.log(info.max))
    parts = [rng.uniform(-limit, limit, count).astype(dtype) for limit in limits]
    return rng.permutation(np.concatenate([np.where(np.isnan(bits), np.nan, bits), *parts]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_inexact_ufunc_stays_within_its_bounds(dtype):
    ufuncs = [u for u in UFUNCS if OPERATORS[u.__name__].ulps] + [np.fmod, np.modf, np.frexp]

    def apply(x, y, n):
        results = [np.ldexp(x, n), *(ufunc(*(x, y)[: ufunc.nin]) for ufunc in ufuncs)]
        return [x for each in results for x in (each if isinstance(each, tuple) else [each])]

    x, y = (any_floats(dtype, 2048, seed) for seed in range(2))
    n = np.random.default_rng(0).integers(-2200, 2200, len(x)) // np.resize([1, 8, 100], len(x))
    n[:2] = np.iinfo(n.dtype).min, np.iinfo(n.dtype).max
    cf.fuse(apply, x, y, n, tile=(1, 4)).check(x, y, n).raise_if_wrong()


def test_each_float16_has_numpys_neighbours():
    def fn(x):
        return np.spacing(x), *(np.nextafter(x, goal) for goal in (np.inf, -np.inf, 0))

    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(cf.fuse(fn, x)(x), fn(x), strict=True)


def test_gcd_takes_as_many_turns_as_two_fibonacci_numbers_need():
    numbers = [1, 2]
    while sum(numbers[-2:]) < 2**64:
        numbers.append(sum(numbers[-2:]))
    a, b = np.array([numbers[:-1], numbers[1:]], np.uint64)
    assert (cf.fuse(lambda a, b: np.gcd(a, b), a, b)(a, b) == 1).all()

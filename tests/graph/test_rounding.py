"""float16 overflows where NumPy's does, and a long sum is as good as a pairwise one."""

import numpy as np
import pytest
from support import assert_traces_clean, generic_source, small_integers

import clfuse as cf


def test_float16_is_rounded_after_each_operator():
    def fn(x, y):
        total = y.sum(keepdims=True)
        return (
            np.isinf(x + x),
            (x + x) - x,
            (x + 1) - x,
            (x * y).astype(np.float32),
            (y[None] @ y[:, None]) / 4,
            total - 2048,
            (y - total).max(keepdims=True),
            (y * 0.1).mean(dtype=np.float64),
        )

    x, y = np.array([60_000, 2048, 0.1], np.float16), np.array([2048, 1, 0], np.float16)
    with np.errstate(over="ignore"):
        expected = fn(x, y)
    assert expected[0][0] and expected[2][1] == expected[5][0] == 0
    for got, wanted in zip(cf.fuse(fn, x, y)(x, y), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_float16_is_not_rounded_where_that_changes_nothing():
    source = generic_source(lambda x: cf.relu(-x) * 3, cf.Spec(8, np.float16))
    assert "round_to_half" not in source


def test_a_count_may_be_too_large_for_float16():
    x = np.resize(np.array([0.25, -0.25], np.float16), 80_000)
    got = cf.fuse(lambda x: (x.std(), abs(x).mean()), x)(x)
    np.testing.assert_array_equal(got, np.full(2, 0.25, np.float16), strict=True)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((2_000_000, 1), 0), ((300_001, 3), 0), ((70, 60_001), 1), ((500, 2, 700), (0, 2))],
)
def test_a_long_sum_keeps_its_digits(shape, axis):
    x = np.full(shape, 0.1, np.float32)
    got = cf.fuse(lambda x: x.sum(axis), x)(x)
    np.testing.assert_allclose(got, x.sum(axis, np.float64), rtol=2e-6)


@pytest.mark.parametrize(("shape", "axis"), [((8300, 3), 0), ((3, 407), 1)])
def test_blocks_take_each_term_once(shape, axis):
    (x,) = small_integers(shape)
    program = cf.fuse(lambda x: x.sum(axis), x, tile=(2, 2), k0=3, boundary="guard")
    assert "block_sum" in program.source
    np.testing.assert_array_equal(program(x), x.sum(axis))
    assert (program.trace().loads["x"] == 1).all()
    assert_traces_clean(program)


def test_a_short_sum_has_no_blocks():
    assert "block" not in generic_source(lambda x: (x.sum(0), x.sum(1)), cf.Spec((128, 2048)))

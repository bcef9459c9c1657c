"""Each form of the convolution, on the shapes, layouts and options that it treats apart."""

from typing import NamedTuple

import numpy as np
import pytest

import clfuse as cf

FORMS = ("packed", "local", "local_split")


class Case(NamedTuple):
    image: tuple
    weights: tuple
    sliding: dict
    options: dict
    dtype: str = "float32"
    is_channels_first: bool = False  # in memory, as PyTorch keeps both operands


CASES = {
    "whole blocks of channels": Case((2, 5, 7, 32), (3, 3, 32, 20), {"padding": 1}, {}),
    "three channels": Case(
        (1, 13, 11, 3), (7, 7, 3, 9), {"stride": 2, "padding": 3}, {"boundary": "guard"}
    ),
    "one cell": Case((3, 6, 5, 36), (1, 1, 36, 8), {"stride": 2}, {"boundary": "overlap"}, "int32"),
    "dilated views": Case(
        (2, 7, 8, 6),
        (2, 3, 6, 7),
        {"stride": (1, 2), "padding": (2, 1), "dilation": 2},
        {"boundary": "pad", "tile": (3, 4)},
        "float16",
        is_channels_first=True,
    ),
}


def layer(case, form):
    def fn(x, w, bias):
        if case.is_channels_first:
            x, w = x.transpose(0, 2, 3, 1), w.transpose(2, 3, 1, 0)
        return cf.relu(cf.conv2d(x, w, **case.sliding) + bias)

    shapes = [case.image, case.weights, case.weights[3:]]
    if case.is_channels_first:
        shapes[:2] = np.take(case.image, (0, 3, 1, 2)), np.take(case.weights, (3, 2, 0, 1))
    rng = np.random.default_rng(0)
    arrays = [rng.integers(-3, 4, shape).astype(case.dtype) for shape in shapes]
    return cf.fuse(fn, *arrays, gemm=form, **case.options), arrays, fn(*arrays)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", CASES)
def test_each_form_gives_numpys_answer(name, form):
    program, arrays, expected = layer(CASES[name], form)
    assert program._plan.main.schedule.gemm == form
    report = program.check(*arrays)
    report.raise_if_wrong()
    np.testing.assert_array_equal(report.results["out"].got, expected)

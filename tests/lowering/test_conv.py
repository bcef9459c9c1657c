"""Each form of the convolution, on the shapes, layouts and options that it treats apart."""

from typing import NamedTuple

import numpy as np
import pytest

import clfuse as cf
from clfuse.core.options import Options
from clfuse.core.target import Target
from clfuse.graph.capture import capture
from clfuse.lowering.generated import plan_generated
from clfuse.lowering.plan import Generated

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


@pytest.mark.parametrize("form", FORMS)
def test_no_kernel_of_a_form_races_or_strays(form):
    program, arrays, _ = layer(CASES["three channels"], form)
    for kernel in range(len(program.kernels)):
        trace = program.trace(*arrays, kernel=kernel)
        assert not trace.races
        assert not trace.violations


@pytest.mark.parametrize("form", FORMS)
def test_the_resolved_options_give_the_same_kernels(form):
    program, _, _ = layer(CASES["whole blocks of channels"], form)
    assert program.replace(**program.options).source == program.source


CPU = Target(kind="cpu", compute_units=2, vector_bytes=64)
GPU = Target(compute_units=132, max_work_group=1024, local_bytes=48 * 1024)


def planned(target, image, weights, **options):
    """`weights` is a shape, or an array to capture."""
    is_captured = isinstance(weights, np.ndarray)

    def fn(x, w):
        return cf.conv2d(x, weights if is_captured else w, padding=1)

    graph = capture(fn, {"x": cf.Spec(image), "w": cf.Spec(1 if is_captured else weights)})
    return plan_generated(Generated(graph), fn, Options().updated(options), target)


@pytest.mark.parametrize(
    ("target", "image", "options", "form"),
    [
        (CPU, (1, 6, 6, 8), {}, "native"),
        (CPU, (1, 30, 30, 96), {}, "packed"),
        (CPU, (1, 30, 30, 96), {"tile": (2, 8)}, "native"),
        (CPU, (1, 30, 30, 96), {"k0": 4}, "native"),
        (GPU, (1, 6, 6, 8), {}, "native"),
        (GPU, (40, 50, 50, 96), {}, "local"),
        (GPU, (40, 50, 50, 96), {"collapse": 1}, "native"),
        (GPU, (40, 50, 50, 96), {"gemm": "dot"}, "native"),
        (GPU, (1, 6, 6, 640), {}, "local_split"),
    ],
)
def test_the_form_follows_from_the_device_the_shape_and_the_options(target, image, options, form):
    plan = planned(target, image, (3, 3, image[3], image[3]), **options)
    assert plan.main.schedule.gemm == form


def test_large_weights_are_packed_only_where_that_pays():
    def is_packed(image, weights):
        return any(kernel.packing for kernel in planned(CPU, image, weights).kernels)

    large = (3, 3, 256, 256)
    assert not is_packed((1, 7, 7, 256), large)
    assert is_packed((16, 7, 7, 256), large)
    assert is_packed((1, 7, 7, 256), np.ones(large, np.float32))
    assert not is_packed((16, 7, 7, 256), (3, 3, 256, 32))

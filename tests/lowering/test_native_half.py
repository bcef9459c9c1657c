"""Half arithmetic on a device with cl_khr_fp16. These need none: the text is parsed, not run."""

import re
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest
from support import generic_source

import clfuse as cf
from clfuse.core.target import Target
from clfuse.runtime import quirks
from clfuse.source.unit import parse

HALF = Target(has_float16=True)
PRODUCT = [cf.Spec(shape, "f2") for shape in ((37, 21), (21, 53), 53)]
IMAGE = [cf.Spec(shape, "f2") for shape in ((1, 6, 7, 8), (3, 3, 8, 16))]


def layer(a, b, bias):
    return np.where(bias > 0, cf.relu(a @ b + bias), 0.5)


def convolve(image, weights):
    return cf.conv2d(image, weights, padding=1)


@pytest.mark.parametrize(
    ("fn", "specs", "form"),
    [(layer, PRODUCT, form) for form in ("native", "reshaped", "packed", "local", "dot", "split")]
    + [(convolve, IMAGE, form) for form in ("native", "packed", "local")],
)
def test_every_form_sums_in_half_variables_and_is_valid_opencl(fn, specs, form):
    source = generic_source(fn, *specs, target=HALF, gemm=form, accumulate="float16")
    assert "#pragma OPENCL EXTENSION cl_khr_fp16 : enable" in source
    assert re.search(r"^ +half\d* acc", source, re.MULTILINE)
    for kernel in re.split(r"(?<=\n}\n)\n(?=// )", source):
        assert parse(kernel).kernels


@pytest.mark.parametrize(
    ("fn", "specs", "options"),
    [
        (layer, PRODUCT, {}),
        (layer, [cf.Spec(spec.shape) for spec in PRODUCT], {"accumulate": "float16"}),
        (lambda x: (x * x).sum(0), PRODUCT[:1], {"accumulate": "float16"}),
        (lambda x: np.exp(x + x), PRODUCT[:1], {"accumulate": "float16"}),
    ],
)
def test_any_other_kernel_has_the_same_text_as_on_a_device_without_half(fn, specs, options):
    with_half = generic_source(fn, *specs, target=HALF, **options)
    assert with_half == generic_source(fn, *specs, **options)


_FLAGS = cl.device_fp_config
_NEAREST = _FLAGS.ROUND_TO_NEAREST | _FLAGS.INF_NAN


@pytest.mark.parametrize(
    ("platform", "kind", "extensions", "config", "expected"),
    [
        ("ARM Platform", "GPU", "cl_khr_fp16", _NEAREST | _FLAGS.DENORM, True),
        ("ARM Platform", "GPU", "cl_khr_fp64", _NEAREST | _FLAGS.DENORM, False),
        ("QUALCOMM", "GPU", "cl_khr_fp16", _NEAREST, False),
        ("QUALCOMM", "GPU", "cl_khr_fp16", _FLAGS.ROUND_TO_ZERO | _FLAGS.DENORM, False),
        ("Intel(R) OpenCL", "CPU", "cl_khr_fp64 cl_khr_fp16", _NEAREST, True),
        ("Intel(R) OpenCL Graphics", "GPU", "cl_khr_fp16", _NEAREST, False),
    ],
)
def test_half_is_used_only_where_it_rounds_as_ieee_does(
    platform, kind, extensions, config, expected
):
    device = SimpleNamespace(
        platform=SimpleNamespace(name=platform),
        type=getattr(cl.device_type, kind),
        extensions=extensions,
        half_fp_config=config,
    )
    assert quirks.computes_in_half(device) is expected

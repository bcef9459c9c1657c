from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

import clfuse as cf
from clfuse.core.errors import DeviceError
from clfuse.core.target import Target
from clfuse.ir.printer import listing
from clfuse.runtime import devices, quirks
from clfuse.runtime.session import Session
from clfuse.writer import internal

POCL, CPU, GPU = "Portable Computing Language", cl.device_type.CPU, cl.device_type.GPU
POCL_CURES = {
    "needs_branch_before_loop": True,
    "hides_nans": True,
    "casts_at_any_address": True,
    "adds_to_pointers": True,
    "slow_functions": {"exp", "expm1", "log", "log1p", "tanh", "erf", "erfc", "sin", "cos"}
    | {"pow", "log_double", "pow_double"},
}
RUSTICL_CURES = {
    "zeroes_nan_from_bytes": 1,
    "widens_int32_by_hand": True,
    "hides_float_zeros": True,
    "converts_int8_through_int32": True,
}


def device(platform, kind):
    return SimpleNamespace(platform=SimpleNamespace(name=platform), type=kind, single_fp_config=0)


@pytest.mark.parametrize(
    ("platform", "kind", "own"),
    [
        (POCL, CPU, POCL_CURES),
        (POCL, GPU, {}),
        ("NVIDIA CUDA", GPU, {"casts_for_wide_access": True, "slow_functions": {"erfc"}}),
        ("Intel(R) OpenCL", CPU, {"zeroes_nan_from_bytes": 4}),
        ("Intel(R) OpenCL Graphics", GPU, {}),
        ("rusticl", CPU, RUSTICL_CURES | {"separates_huge_angles": False}),
        ("Oclgrind", CPU | GPU, {}),
    ],
)
def test_a_driver_differs_from_the_default_target_only_in_its_own_cures(platform, kind, own):
    assert Target(**quirks.target_fields(device(platform, kind))) == Target(**own)


def test_build_options_and_the_prelude_go_only_to_their_drivers():
    pocl, oclgrind = device(POCL, CPU), device("Oclgrind", CPU | GPU)
    assert "-cl-opt-disable" in quirks.build_options(oclgrind)
    assert "-cl-opt-disable" not in quirks.build_options(pocl)
    assert quirks.prelude(pocl).endswith("#line 1\n")
    assert quirks.prelude(oclgrind) == ""


@pytest.mark.parametrize(
    ("capability", "has_mma", "more"),
    [((7, 5), False, 0), ((8, 6), True, 0), ((9, 0), True, 150_848)],
)
def test_nvidia_gets_the_twins_below_capability_8(capability, has_mma, more):
    gpu = device("NVIDIA CUDA", GPU)
    gpu.compute_capability_major_nv, gpu.compute_capability_minor_nv = capability
    gpu.local_mem_size = 48 * 1024
    assert quirks.has_mma(gpu) == has_mma == ("-DNO_PTX" not in quirks.build_options(gpu))
    assert quirks.unreported_local_bytes(gpu) == more


def source_on(target):
    w = internal.new_writer((1, 8), (1, 1), target)
    w.load(w.local("halves", (8,), np.float16), (0,), (1, 8))
    w.let("wave", w.sin(w.tile("angle", (1, 8))))
    w.let("widened", w.cast(w.tile("small", (1, 8), np.int8), np.uint32))
    w.let("clamped", w.cast(w.tile("real", (1, 8)), np.int64, saturate=True))
    return listing(internal.finish(w, "probe", "", 1), target).text


@pytest.mark.parametrize(
    ("field", "off", "cure"),
    [
        ("separates_huge_angles", False, "sin_float8("),
        ("max_half_lanes", 16, "vload_half4("),
        ("extends_sign_by_hand", False, "4294967040u"),
        ("zeroes_nan_from_bytes", 16, "isnan("),
    ],
)
def test_a_field_of_the_target_decides_each_cure(field, off, cure):
    assert cure in source_on(Target())
    assert cure not in source_on(replace(Target(), **{field: off}))


@pytest.fixture(params=["its own cures", "rusticl's too"])
def cures(request, monkeypatch):
    """On a driver that needs none, the second shows that they keep the meaning."""
    if request.param != "its own cures":
        own = devices.target_of
        monkeypatch.setattr(devices, "target_of", lambda d: replace(own(d), **RUSTICL_CURES))


@pytest.mark.usefixtures("cures")
def test_a_saturating_cast_makes_nan_zero_below_64_bits():
    def fn(x):
        return [cf.cast(x, dtype, saturate=True) for dtype in (np.uint32, np.int32, np.int8)]

    x = np.float32([np.nan, np.inf, -1, 7, np.nan])
    unsigned, signed, small = cf.fuse(fn, x, tile=(1, 5))(x)
    assert unsigned.tolist() == [0, 2**32 - 1, 0, 7, 0]
    assert signed.tolist() == [0, 2**31 - 1, -1, 7, 0]
    assert small.tolist() == [0, 127, -1, 7, 0]


@pytest.mark.usefixtures("cures")
def test_an_int32_widened_to_64_bits_compares_and_selects():
    def fn(x, y):
        return x.astype(np.int64) < 3, np.where(x > 0, y, 7), x % y

    x, y = np.int32([-(2**31), 5, 0, 5, 2]), np.int64([2**40, -4, 3, 0, -(2**40)])
    with np.errstate(divide="ignore"):
        np.testing.assert_equal(cf.fuse(fn, x, y, tile=(1, 5))(x, y), fn(x, y))


@pytest.mark.usefixtures("cures")
def test_arithmetic_with_a_constant_zero_is_not_skipped():
    x = np.float32([np.inf, np.nan, -2, -0.0, 3])
    product, total = cf.fuse(lambda x: (x * 0, x + 0), x, tile=(1, 5))(x)
    assert list(map(str, product)) == ["nan", "nan", "-0.0", "-0.0", "0.0"]
    assert list(map(str, total)) == ["inf", "nan", "-2.0", "0.0", "3.0"]


@pytest.mark.usefixtures("cures")
def test_relu_of_an_int8_converted_to_float():
    x = np.int8([-128, -1, 0, 5, 127])
    program = cf.fuse(lambda x: cf.relu(x.astype(np.float32)), x, tile=(1, 5))
    assert program(x).tolist() == [0, 0, 0, 5, 127]


def test_a_handwritten_cast_keeps_the_sign_bits_on_the_way_to_float():
    pairs = [("i1", "u2"), ("i1", "u4"), ("i2", "u4"), ("i1", "u8"), ("i4", "u8")]
    x = np.int8([[-128, -100, -2, -1, 0, 1, 100, 127]])

    def build(w, x, out):
        tile = w.load(x, (0, 0), (1, 8))
        with w.if_((w.global_id(0) == 0) & (w.global_id(1) == 0)):
            for row, (signed, unsigned) in enumerate(pairs):
                w.store(out, (row, 0), w.cast(w.cast(w.cast(tile, signed), unsigned), "f4"))

    expected = [x[0].astype(signed).astype(unsigned).astype("f4") for signed, unsigned in pairs]
    program = cf.kernel(build, x, reference=lambda x: np.array(expected))
    np.testing.assert_array_equal(program(x), expected)


def test_the_terms_of_a_sum_are_widened_plainly():
    w = internal.new_writer((1, 8), (1, 1), Target())
    w.let("wide", internal.cast_for_sum(w.tile("small", (1, 8), np.int8), np.dtype("u4")))
    assert "wide = convert_uint8(small);" in listing(internal.finish(w, "k", "", 1), Target()).text


@pytest.mark.parametrize(
    "nan", [lambda x: x % 0, lambda x: x + np.nan, lambda x: np.maximum(x, np.nan)]
)
def test_a_nan_that_a_compiler_could_foresee_is_stored(nan):
    x = np.arange(12, dtype=np.float32)
    assert np.isnan(cf.fuse(lambda x: np.exp(nan(x)), x, tile=(1, 2))(x)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_vectors_cast_at_odd_addresses_are_right_and_can_be_traced_as_text(monkeypatch, dtype):
    own = devices.target_of
    monkeypatch.setattr(devices, "target_of", lambda d: replace(own(d), casts_at_any_address=True))
    x = np.random.default_rng(0).integers(-9, 9, (257, 259)).astype(dtype)
    program = cf.fuse(lambda x: x[1:, 1:] - x[:-1, :-1], x)
    assert "loose_" in program.source
    np.testing.assert_array_equal(program(x), x[1:, 1:] - x[:-1, :-1])
    assert program.with_source(program.source + "\n// edited").check(x).ok


@pytest.mark.parametrize(
    ("platform", "status", "said"),
    [
        ("NVIDIA CUDA", "INVALID_COMMAND_QUEUE", "crashed.*far outside a buffer"),
        ("NVIDIA CUDA", "OUT_OF_RESOURCES", "smaller tile"),
        (POCL, "INVALID_COMMAND_QUEUE", "smaller tile"),
    ],
)
def test_a_queue_that_nvidia_has_given_up_is_told_as_a_crash(monkeypatch, platform, status, said):
    monkeypatch.setattr(devices, "describe", lambda device: "a device")
    session = SimpleNamespace(device=device(platform, GPU))
    with pytest.raises(DeviceError, match=said), Session.explaining(session):
        raise cl.LogicError(f"clFinish failed: {status}")

"""Products of 8-bit integers, and the steps that run inside a product's loads."""

import os
from dataclasses import replace

import numpy as np
import pytest
from random_programs import any_integers, random_8_bit_case
from support import assert_right, assert_traces_clean, simulated, small_integers

import clfuse as cf
from clfuse.core.errors import OptionError
from clfuse.core.target import Target
from clfuse.lowering import workspace
from clfuse.runtime import devices

SEEDS = range(*map(int, os.environ.get("CLFUSE_BYTES", "12").split(":")))
SMALL = {"gemm": "local", "tile": (2, 4), "work_group": (2, 2), "k0": 1}


def wide(x):
    return x.astype(np.int32)


def layer(a, b, bias, za, zb):
    sums = (wide(a) - za) @ (wide(b) - zb) + bias
    return np.clip(np.rint(sums.astype(np.float32) / 4096) + 3, -128, 127).astype(np.int8)


def arrays(m, n, k):
    rng = np.random.default_rng(0)
    a, b = any_integers(rng, (m, k), np.uint8), any_integers(rng, (k, n), np.int8)
    return a, b, wide(any_integers(rng, n, np.int16)), 131, any_integers(rng, n, np.int8)


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_random_products_are_exact_aligned_and_in_bounds(simulator, monkeypatch, kind):
    monkeypatch.setattr(workspace, "_TUNED_FROM", 0)
    target = Target(kind=kind, casts_for_wide_access=True)
    monkeypatch.setattr(devices, "target_of", lambda device: target)
    for seed in SEEDS:
        case = random_8_bit_case(2 * seed + (kind == "cpu"))
        print(seed, case.text, case.options)
        program = cf.fuse(case.fn, *case.arguments, **case.options)
        (got,), (expected,) = (
            simulated(simulator, program, *case.arguments),
            case.fn(*case.arguments),
        )
        np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("kinds", ["uu", "ui", "iu", "ii"])
def test_the_dot_product_of_this_device_and_its_twin_are_exact(large_gpu, kinds):
    """On NVIDIA the first run is of dp4a."""
    rng = np.random.default_rng(0)
    a, b = (any_integers(rng, (19, 19), np.dtype(kind + "1")) for kind in kinds)
    program = cf.fuse(lambda a, b: wide(a) @ wide(b), a, b, gemm="local", tile=(2, 2), k0=1)
    assert "dp4a" in program.source
    for each in (program, program.with_source("#define NO_PTX\n" + program.source)):
        np.testing.assert_array_equal(each(a, b), wide(a) @ wide(b), strict=True)


SPELLINGS = {
    "run-time zero points": lambda a, b, z: (wide(a) - 7) @ (wide(b) - z),
    "dtype=": lambda a, b, z: np.matmul(a, b, dtype=np.int32),
    "int16": lambda a, b, z: wide(a.astype(np.int16) - 128) @ (b.astype(np.int16) - z),
    "int64": lambda a, b, z: (a.astype(int) - z[0]) @ b,
    "transposed": lambda a, b, z: wide(a) @ (wide(b.T) - wide(z)[:, None]).T,
    "einsum": lambda a, b, z: np.einsum("ik,jk->ij", wide(a) - 1, wide(b.T)),
    "dot": lambda a, b, z: np.dot(wide(a) - 1, wide(b)),
    "reshaped": lambda a, b, z: (wide(a) - 1).reshape(2, -1, a.shape[1]) @ wide(b),
}


@pytest.mark.parametrize("fn", SPELLINGS.values(), ids=SPELLINGS)
def test_each_spelling_is_one_kernel_of_packed_words(fn, schedules):
    specs = cf.Spec((512, 1000), np.uint8), cf.Spec((1000, 700), np.int8), cf.Spec(700, np.int8)
    program = cf.fuse(fn, *specs)
    assert len(program.kernels) == 1
    assert program.cost().temporary_bytes == 0
    assert "BLOCK_WORDS" in program.source


@pytest.mark.parametrize("sizes", [(1, 900, 4000), (900, 1, 4000), (16, 16, 10**5), (5, 7, 9)])
def test_every_shape_is_one_kernel(sizes, schedules):
    assert len(cf.fuse(layer, *arrays(*sizes)).kernels) == 1


@pytest.mark.parametrize("sizes", [(1, 1000, 300), (700, 3, 500), (11, 4100, 40)])
def test_a_thin_product_has_whole_groups_to_copy_its_blocks(large_gpu, sizes):
    given = arrays(*sizes)
    program = cf.fuse(layer, *given)
    assert program.options.work_group == (16, 16)
    np.testing.assert_array_equal(program(*given), layer(*given), strict=True)


def test_the_default_schedule_is_exact_on_ragged_shapes(schedules):
    given = arrays(67, 131, 301)
    program = cf.fuse(layer, *given)
    assert "BLOCK_WORDS" in program.source
    np.testing.assert_array_equal(program(*given), layer(*given))


@pytest.mark.parametrize("vector_bytes", [32, 64])
def test_sums_and_zero_points_wrap_as_in_numpy(monkeypatch, vector_bytes):
    own = devices.target_of
    monkeypatch.setattr(devices, "target_of", lambda d: replace(own(d), vector_bytes=vector_bytes))

    def product(a, b, za):
        return (wide(a) - za) @ (wide(b) + 1)

    a, b = np.full((3, 70_000), 255, np.uint8), np.full((70_000, 24), -128, np.int8)
    program = cf.fuse(product, a, b, 0)
    assert product(a, b, 0)[0, 0] != 70_000 * 255 * -127
    for za in (0, -(2**31), 2**31 - 1):
        np.testing.assert_array_equal(program(a, b, za), product(a, b, za))


def test_an_int64_sum_too_long_for_32_bits_is_not_cut_short():
    a = np.full((2, 40_000), 255, np.uint8)
    assert (
        cf.fuse(lambda a: a.astype(np.int64) @ a.astype(np.int64).T, a)(a) == 40_000 * 255**2
    ).all()


def test_a_step_that_wraps_in_16_bits_stays_in_the_loop():
    def product(a, b, za):
        return wide(a.astype(np.int16) - za) @ wide(b)

    a, b, *_ = arrays(70, 70, 70)
    program = cf.fuse(product, a, b, 0)
    assert len(program.kernels) == 1
    np.testing.assert_array_equal(program(a, b, -32700), product(a, b, -32700))


def test_a_step_that_gives_a_constant_still_fills_its_tile():
    x, b = small_integers((256, 256), (256, 2), dtype=np.int32)
    program = cf.fuse(lambda x, b: np.isfinite(x) @ b, x, b, k0=4)
    np.testing.assert_array_equal(program(x, b), np.isfinite(x) @ b)


def test_check_finds_a_byte_that_is_read_with_a_sign():
    a, b, *_ = arrays(3, 4, 5)
    program = cf.fuse(lambda a, b: wide(a) @ wide(b), a, b, tile=(1, 1), k0=1)
    signed = program.source.replace("uchar", "char")
    edited = program.with_source(
        signed.replace("const char *restrict a", "const uchar *restrict a")
    )
    assert edited.check().outcome == "wrong"


def test_the_tools_take_an_8_bit_product():
    given = arrays(7, 11, 19)
    program = cf.fuse(layer, *given, **SMALL)
    assert_right(program, *given)
    assert_traces_clean(program)
    assert not program.trace().races
    (box,) = program.explain().groups
    assert box.operators[:5] == ("cast", "subtract", "cast", "subtract", "matmul")
    assert set(box.reads) == {"a", "b", "zb", "bias"}


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_dropped_tail_of_k_is_found(order):
    a, b, *_ = (np.asarray(x, order=order) for x in arrays(7, 11, 19))
    options = {**SMALL, "k0": 2, "mistake": "k_tail_dropped"}
    program = cf.fuse(lambda a, b: (wide(a) - 3) @ (wide(b) - 5), a, b, **options)
    np.testing.assert_array_equal(program(a, b), (wide(a[:, :18]) - 3) @ (wide(b[:18]) - 5))


def test_blocks_past_the_local_memory_are_refused(monkeypatch):
    monkeypatch.setattr(devices, "target_of", lambda device: Target())
    with pytest.raises(OptionError, match="bytes of local memory"):
        cf.fuse(layer, *arrays(9, 9, 9), gemm="local", tile=(8, 8), work_group=(16, 16), k0=16)


def test_layers_hand_on_bytes_under_jit():
    a, *rest = arrays(5, 9, 9)

    def network(x):
        for _ in range(5):
            x = layer(x, *rest)
        return x

    jitted = cf.jit(network, **SMALL)
    np.testing.assert_array_equal(jitted(a), network(a))
    program = jitted.program(a)
    assert [box.operators.count("matmul") for box in program.explain().groups] == [1] * 5
    assert program.cost().temporary_bytes == 2 * a.size


def test_a_product_reads_its_operand_as_it_was_before_an_update():
    def fn(a, b):
        before = wide(a) - 1
        a[1:3] = 0
        return before @ wide(b), wide(a) @ wide(b), before

    a, b, *_ = arrays(5, 4, 6)
    for got, expected in zip(cf.jit(fn)(a.copy(), b), fn(a.copy(), b), strict=True):
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("is_turned", [False, True])
def test_a_thin_float_product_takes_cheap_steps_into_its_loads(is_turned, schedules):
    def product(w, scale, x):
        weights = (w.astype(np.float32) - 2) * scale
        return x[:-1] @ weights if is_turned else weights @ x

    (w,), (scale, x) = small_integers((257, 258), dtype=np.int8), small_integers((257, 1), 258)
    program = cf.fuse(product, w, scale, x)
    assert program.cost().temporary_bytes < w.size
    np.testing.assert_array_equal(program(w, scale, x), product(w, scale, x))


@pytest.mark.parametrize(
    ("fn", "columns"), [(lambda a, b: (a * 2) @ b, 512), (lambda a, b: np.exp(a) @ b, 2)]
)
def test_steps_that_would_slow_a_float_product_keep_their_own_kernel(fn, columns):
    program = cf.fuse(fn, cf.Spec((512, 512)), cf.Spec((512, columns)))
    assert "matmul" not in program.explain().groups[0].operators
    assert program.explain().groups[-1].operators == ("matmul",)

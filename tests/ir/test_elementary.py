"""clfuse's own exp, log and their kin, against float64."""

from dataclasses import replace

import numpy as np
import pytest
from support import assert_right

import clfuse as cf
from clfuse.graph.operators import OPERATORS
from clfuse.ir.opcodes import float_function
from clfuse.runtime import devices
from clfuse.writer import internal

# The most that each may be off, in units in the last place. OpenCL allows as much or more.
LIMITS = {"exp": 1.5, "expm1": 2, "log": 1.5, "log1p": 2, "tanh": 3, "erf": 4, "erfc": 8}
LIMITS |= {"sin": 3, "cos": 3}
LARGE = 2**16  # Smaller programs call the driver's functions.


@pytest.fixture(autouse=True)
def _all_are_slow(monkeypatch):
    own = devices.target_of
    fields = {
        "slow_functions": frozenset([*LIMITS, "pow", "pow_double", "log_double"]),
        "has_fma": True,
    }
    monkeypatch.setattr(devices, "target_of", lambda device: replace(own(device), **fields))


def arguments(count):
    """Floats of every size, more where the functions bend, and runs round each seam."""
    rng, info = np.random.default_rng(0), np.finfo(np.float32)
    seams = [0, info.tiny, 2**-25, 2**-24, 0.5, 0.5**0.5, 1, 2**0.5, 2**0.5 - 1, np.log(2) / 2, 4]
    seams += [10, 11, 20, 87.33655, 88.72284, 89, 103.97208, 120, 2**24, np.inf]
    seams += [np.pi / 2, np.pi, 2**15, 2**23]
    near = (np.float32(seams).view("u4")[:, None] + np.arange(-64, 64)).astype("u4").view("f4")
    parts = [near, -near, rng.integers(2**32, size=count, dtype="u4").view("f4")]
    parts += [rng.uniform(-limit, limit, count).astype("f4") for limit in (1, 11, 110)]
    parts.append(np.float32(np.arange(20_861) * np.pi / 2))
    found = np.concatenate([part.ravel() for part in parts])
    return np.pad(found, (0, -len(found) % 48))  # Whole tiles, at each width.


def each_function(x, width):
    def build(w, x, out):
        row, col = w.tile_origin()
        with w.if_(row == 0):
            tile = w.load(x, (col,), (1, width))
            for number, name in enumerate(LIMITS):
                w.store(out, (number, col), internal.builtin(w, name, tile))

    return cf.kernel(build, x, reference=lambda x: np.stack([x] * len(LIMITS)), tile=(1, width))


def ulps_off(got, true, keeps_denormals):
    rounded, tiny = true.astype("f4"), np.finfo("f4").tiny
    is_exact = ~np.isfinite(rounded) | (true == 0)
    np.testing.assert_array_equal(got[is_exact], rounded[is_exact])
    np.testing.assert_array_equal(np.signbit(got[true == 0]), np.signbit(true[true == 0]))
    judged = ~is_exact & (keeps_denormals | (abs(true) > 4 * tiny))
    exponents = np.maximum(np.frexp(true[judged])[1], -125)
    return (abs(got[judged] - true[judged]) / np.ldexp(1.0, exponents - 24)).max()


@pytest.mark.parametrize(("width", "count"), [(16, 3 * 2**16), (3, 3 * 2**12), (1, 3 * 2**12)])
def test_each_is_within_its_limit_and_exact_at_special_values(width, count):
    x = arguments(count)
    program = each_function(x, width)
    keeps_denormals = program._plan.target.keeps_denormals
    with np.errstate(all="ignore"):
        x = np.where(keeps_denormals | ~(abs(x) < np.finfo("f4").tiny), x, x * 0)
        for (name, limit), got in zip(LIMITS.items(), program(x), strict=True):
            assert f"{name}_float{width if width > 1 else ''}(x_tile)" in program.source
            true = float_function(name).meaning(x.astype(float))
            assert ulps_off(got, true, keeps_denormals) <= limit, name


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_operators_that_call_them_stay_inside_their_bounds(dtype):
    def fn(x):
        own = (cf.gelu, cf.swish, cf.sigmoid, cf.soft_relu, cf.elu, cf.erf)
        return [each(x) for each in (*own, np.exp, np.expm1, np.log, np.log1p, np.tanh)]

    with np.errstate(all="ignore"):
        x = arguments(2**14).astype(dtype)
    cf.fuse(fn, x).check(x).raise_if_wrong()
    assert all(LIMITS[name] <= OPERATORS[name].ulps for name in LIMITS.keys() & OPERATORS.keys())


def test_small_programs_and_most_of_float64_call_the_drivers_functions():
    assert " = tanh(" in cf.fuse(lambda x: np.tanh(x), cf.Spec(LARGE - 16)).source
    assert " = tanh(" in cf.fuse(lambda x: np.tanh(x), cf.Spec(LARGE, "f8")).source
    assert " = tanh_float" in cf.fuse(lambda x: np.tanh(x), cf.Spec(LARGE)).source


def test_a_function_calls_the_drivers_where_that_is_fast(monkeypatch):
    own = devices.target_of
    monkeypatch.setattr(devices, "target_of", lambda d: replace(own(d), slow_functions={"erfc"}))
    program = cf.fuse(cf.gelu, cf.Spec(LARGE))
    assert "* exp(-square)" in program.source
    assert_right(program)


def test_a_kernel_with_them_can_be_traced_stepped_and_edited():
    x = np.linspace(-3, 3, LARGE, dtype="f4")
    program = cf.fuse(lambda exp_float4: cf.gelu(exp_float4), x, tile=(1, 4))
    assert (program.trace().stores["out"] == 1).all()
    last = program.steps(x, work_item=(0, 0))[-1]
    np.testing.assert_array_equal(np.ravel(last.values["acc"]), program(x)[:4])
    assert_right(program.with_source(program.source), x)
    assert not program.with_source(program.source.replace("0.375f", "0.376f")).check(x).ok


def pairs(dtype):
    """Bases and exponents: special ones, exact powers, and any whose power is in range."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    sizes = [
        0,
        info.smallest_subnormal,
        info.tiny,
        0.5,
        1,
        1.5,
        2,
        3,
        10,
        2**23 + 1,
        info.max,
        np.inf,
    ]
    special = np.meshgrid(*[[np.nan, *sizes, *(-float(size) for size in sizes)]] * 2)
    exact = np.meshgrid(np.arange(-40.0, 41), np.arange(5.0))
    top = np.log(info.max)
    logs = rng.uniform(-1, 1, LARGE) * rng.choice([top, 2, 0.4, 1e-5], LARGE)
    powers = rng.uniform(-1.06, 1.01, LARGE) * rng.choice([top, 3], LARGE)
    wide = np.exp(logs), powers / logs
    return [
        np.concatenate(part, axis=None).astype(dtype)
        for part in zip(special, exact, wide, strict=True)
    ]


@pytest.mark.parametrize(("dtype", "width"), [("f8", 8), ("f8", 1), ("f4", 3)])
def test_pow_and_log_are_within_two_last_places_of_numpys(dtype, width):
    x, y = pairs(dtype)
    program = cf.fuse(lambda x, y: (x**y, np.log(x.astype(float))), x, y, tile=(1, width))
    assert "pow_double" in program.source and "= log_double" in program.source
    with np.errstate(all="ignore"):
        wanted = np.power(x, y, dtype=float).astype(dtype), np.log(x, dtype=float)
    for got, true in zip(program(x, y), wanted, strict=True):
        is_exact = (
            ~np.isfinite(true) | (true == 0) | ((true == np.rint(true)) & (abs(true) < 2**20))
        )
        is_exact &= np.arange(len(x)) < len(x) - LARGE
        np.testing.assert_array_equal(got[is_exact], true[is_exact])
        np.testing.assert_array_equal(np.signbit(got[true == true]), np.signbit(true[true == true]))
        np.testing.assert_array_max_ulp(got[~is_exact], true[~is_exact], 2)


def test_a_small_power_in_halves_is_multiplied_out():
    x, exponents = arguments(64), [3, 4.0, 7, -2, -3, -0.5, 1.5, -1.5, 7.5]
    program = cf.fuse(lambda x: [x**exponent for exponent in exponents], x)
    assert "pow(" not in program.source
    program.check(x).raise_if_wrong()

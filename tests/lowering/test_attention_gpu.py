"""Attention through local memory and on matrix units. CLFUSE_ATTENTIONS=300 tries more cases."""

import os
import random
import re
from dataclasses import replace

import numpy as np
import pytest
from support import assert_right, simulated

import clfuse as cf
from clfuse.core.errors import OptionError
from clfuse.core.tiling import STRATEGIES
from clfuse.runtime import devices

SEEDS = range(*map(int, os.environ.get("CLFUSE_ATTENTIONS", "4").split(":")))
H100 = {
    "kind": "gpu",
    "compute_units": 132,
    "max_work_group": 1024,
    "local_bytes": 48 * 1024,
    "unreported_local_bytes": 152 * 1024,
    "has_mma": True,
    "casts_for_wide_access": True,
}
SMALL = {
    "local": {"gemm": "local", "tile": (4, 4), "work_group": (4, 2), "k0": 8},
    "mma": {"gemm": "mma", "tile": (1, 8), "work_group": (16, 2), "k0": 1},
}  # Both have blocks of 16 queries and 16 keys.
DTYPES = {"local": np.float32, "mma": np.float16}
VIEWS = [
    (lambda shape: shape, lambda x: x),
    (lambda shape: (*shape[:-2], shape[-1], shape[-2]), lambda x: x.mT),
    (lambda shape: (*shape[:-2], shape[-2] + 1, shape[-1] + 8), lambda x: x[..., 1:, 8:]),
    (lambda shape: shape, lambda x: x[..., ::-1, ::-1]),
]
forms = pytest.mark.parametrize("form", SMALL)


def plain(q, k, v):
    return cf.attention(q, k, v)


def causal(q, k, v):
    return cf.attention(q, k, v, causal=True)


def specs(queries, keys, depth, width, dtype, heads=()):
    shapes = (queries, depth), (keys, depth), (keys, width)
    return [cf.Spec((*heads, *shape), dtype) for shape in shapes]


def normal(given, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=spec.shape).astype(spec.dtype) for spec in given]


def pretend(monkeypatch, **facts):
    own = devices.target_of
    monkeypatch.setattr(devices, "target_of", lambda device: replace(own(device), **facts))


def random_options(pick, form):
    options = {"gemm": form, "boundary": (pick(STRATEGIES), pick(STRATEGIES))}
    if form == "local":
        tile, group = (
            (pick([1, 2, 3, 5]), pick([1, 3, 4, 8, 12])),
            (pick([1, 2, 3]), pick([1, 3, 4])),
        )
        return {**options, "tile": tile, "work_group": group, "k0": pick([1, 2, 3, 4])}
    columns = pick([2, 4, 8])
    tile = pick([1, 2]) * columns // 2, pick([16, 32]) // columns
    group = pick([32, 64]) // columns, columns
    return {**options, "tile": tile, "work_group": group, "k0": pick([1, 2])}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_attention_is_right_and_has_no_race(seed):
    pick, form = random.Random(seed).choice, list(SMALL)[seed % 2]
    m, n = pick([1, 3, 16, 17, 37]), pick([1, 2, 16, 19, 45])
    d, e = pick([1, 3, 8, 20, 32]), pick([1, 5, 16, 24, 35])
    heads, (stored, view) = pick([(), (2,)]), pick(VIEWS)
    shapes = map(stored, [(*heads, m, d), (*pick([(), heads]), n, d), (*heads, n, e)])
    dtypes = ["f2"] if form == "mma" else ["f2", "f4", "f4", "f8"]
    arrays = normal([cf.Spec(shape, pick(dtypes)) for shape in shapes] + [cf.Spec(e, "f2")], seed)
    is_causal, scale, options = (
        pick([True, False]),
        pick([0.4, -0.3, 0.0]),
        random_options(pick, form),
    )
    print([x.shape for x in arrays], is_causal, scale, options)

    def layer(q, k, v, bias, scale):
        attended = cf.attention(view(q), view(k), view(v), causal=is_causal, scale=scale)
        return cf.relu(attended + bias)

    program = cf.fuse(layer, *arrays, scale, **options)
    assert_right(program, *arrays, scale)
    (number,) = (n for n, kernel in enumerate(program.kernels) if form in kernel.name)
    assert len(program.kernels) == 1 or "pad" in options["boundary"]
    trace = program.trace(*arrays, scale, kernel=number)
    assert (trace.violations, trace.races) == ([], [])


@forms
def test_the_schedule_of_an_h100_is_right_and_meets_in_no_bank_inside_its_loop(form, monkeypatch):
    pretend(monkeypatch, **H100)
    large = cf.fuse(plain, *specs(1024, 1024, 64, 64, DTYPES[form], heads=(96,)))
    (kernel,) = large.kernels
    assert (kernel.options["gemm"], large.cost().temporary_bytes) == (form, 0)
    assert "copy_chunk" not in kernel.source  # Every copy to a fragment's block is aligned.

    options = {name: kernel.options[name] for name in SMALL[form]}
    program = cf.fuse(plain, *specs(128, 128, 64, 64, DTYPES[form]), **options)
    assert_right(program)
    trace = program.trace()
    assert (trace.violations, trace.races) == ([], [])
    lines = program.source.splitlines()
    (end,) = (n for n, line in enumerate(lines) if "weights add up to 1" in line)
    inside = [site for site in trace.sites if site.space == "local" and site.line < end]
    assert len(inside) > 8
    assert {site.bank_conflict for site in inside} == {1}


def test_without_the_swizzle_the_fragments_meet_in_the_banks():
    options = {**SMALL["mma"], "gemm": "mma_unswizzled"}
    trace = cf.fuse(plain, *specs(16, 16, 64, 16, np.float16), **options).trace()
    assert max(site.bank_conflict for site in trace.sites if site.tensor == "k_block") == 8


@forms
def test_later_keys_are_skipped_and_have_no_effect(form):
    _, k, v = arrays = normal(specs(40, 70, 5, 7, DTYPES[form]))
    program = cf.fuse(causal, *arrays, **SMALL[form], boundary="partial_last")
    # Each group reads a key once, up to the block of its own last query.
    assert program.trace().loads["k"][:, 0].tolist() == [3] * 16 + [2] * 16 + [1] * 16 + [0] * 22

    clean = program(*arrays)
    k[37], v[20, 1], v[25, 2] = np.nan, np.inf, np.nan
    assert_right(program, *arrays)
    spoilt = program(*arrays)
    assert np.isfinite(spoilt[:20]).all()
    assert np.array_equal(spoilt[:16], clean[:16])
    assert np.isposinf(spoilt[20:37, 1]).all()
    assert np.isnan(spoilt[37:]).all()


@forms
def test_oclgrind_finds_nothing_at_the_edges(form, simulator):
    arrays = normal(specs(19, 21, 5, 19, DTYPES[form]))
    simulated(simulator, cf.fuse(causal, *arrays, **SMALL[form]), *arrays)


def test_the_bound_in_float16_still_catches_a_small_fault():
    program = cf.fuse(plain, *specs(16, 48, 16, 16, np.float16), **SMALL["mma"])
    assert_right(program)
    off = program.source.replace("1.0f / row_sum", "1.01f / row_sum")
    assert not program.with_source(off).check().ok


@pytest.mark.parametrize(
    ("form", "depth", "options"),
    [
        ("local", 64, {"tile": (16, 16), "work_group": (16, 16), "k0": 16}),
        ("local", 512, {"tile": (8, 8), "work_group": (8, 8)}),
        ("mma", 64, {"tile": (3, 5)}),
        ("mma", 64, {"work_group": (1, 1), "k0": 3}),
    ],
)
def test_a_refusal_names_options_that_work(form, depth, options, monkeypatch):
    pretend(monkeypatch, local_bytes=48 * 1024, unreported_local_bytes=0)
    given = specs(100, 100, depth, 64, np.float16)
    with pytest.raises(OptionError, match="The nearest is") as refusal:
        cf.fuse(plain, *given, gemm=form, **options)
    m0, n0, rows, columns, k0 = map(int, re.findall(r"\b\d+", str(refusal.value))[-5:])
    program = cf.fuse(plain, *given, gemm=form, tile=(m0, n0), work_group=(rows, columns), k0=k0)
    assert program.kernels[0].name == f"attention_{form}"


def test_what_no_block_can_take_is_refused_or_left_to_the_plain_form(monkeypatch):
    pretend(monkeypatch, **H100)
    with pytest.raises(OptionError, match=r'q is float32.*gemm="local"'):
        cf.fuse(plain, *specs(16, 16, 16, 16, np.float32), gemm="mma")
    wide = specs(16, 16, 20_000, 16, np.float16)
    for form in SMALL:
        with pytest.raises(OptionError, match=r'width 20000.*gemm="native"'):
            cf.fuse(plain, *wide, gemm=form)
    assert cf.fuse(plain, *wide).kernels[0].options["gemm"] == "native"


def test_float16_goes_through_local_memory_on_a_gpu_with_no_matrix_units(monkeypatch):
    pretend(monkeypatch, **{**H100, "has_mma": False})
    program = cf.fuse(plain, *specs(256, 256, 64, 64, np.float16))
    assert program.kernels[0].options["gemm"] == "local"

"""Attention through local memory and on matrix units. The random cases are in test_attention.py."""

import re

import numpy as np
import pytest
from support import assert_right, pretend

import clfuse as cf
from clfuse.analysis.trace.visits import key_visits
from clfuse.core.errors import OptionError
from clfuse.lowering.roots.attention import running
from clfuse.program import plan_of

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
    program = cf.fuse(causal, *arrays, **SMALL[form])
    trace = program.trace()
    assert (trace.violations, trace.races) == ([], [])
    # Each group reads a key once, up to the block of its own last query.
    assert trace.loads["k"][:, 0].tolist() == [3] * 16 + [2] * 16 + [1] * 16 + [0] * 22

    clean = program(*arrays)
    k[37], v[20, 1], v[25, 2] = np.nan, np.inf, np.nan
    assert_right(program, *arrays)
    spoilt = program(*arrays)
    assert np.isfinite(spoilt[:20]).all()
    assert np.array_equal(spoilt[:16], clean[:16])
    assert np.isposinf(spoilt[20:37, 1]).all()
    assert np.isnan(spoilt[37:]).all()


@forms
@pytest.mark.parametrize(
    ("band", "order"),
    [(2, [[4, 2, 0], [5, 3, 1], [8, 7, 6]]), (3, [[6, 3, 0], [7, 4, 1], [8, 5, 2]])],
)
def test_a_full_gpu_starts_each_band_of_heads_with_its_last_queries(form, band, order, monkeypatch):
    pretend(monkeypatch, kind="gpu", compute_units=8)
    given = specs(40, 40, 4, 4, DTYPES[form], heads=(3,))
    monkeypatch.setattr(running, "_CACHE_BYTES", band * 40 * 8 * given[0].dtype.itemsize)
    program = cf.fuse(causal, *given, **SMALL[form])
    assert_right(program)
    trace = program.trace()
    assert (trace.violations, trace.races) == ([], [])
    assert (trace.stores["out"] == 1).all()
    firsts = trace.owner["out"][:, ::16, 0]  # for each head and block of queries
    assert np.argsort(firsts, axis=None).argsort().reshape(3, 3).tolist() == order
    visits = key_visits(trace, plan_of(program), 2)
    assert visits.visited.tolist() == visits.needed.tolist() == np.tri(3).tolist()


@pytest.mark.parametrize(("form", "width"), [("local", 96), ("mma", 256)])
def test_an_h100_computes_the_scores_of_a_wide_head_once(form, width, monkeypatch):
    pretend(monkeypatch, **H100)
    options = cf.fuse(plain, *specs(4096, 4096, width, width, DTYPES[form], (8,))).options
    assert options.tile[1] * options.work_group[1] == width
    chosen = {name: options[name] for name in SMALL[form]}
    assert_right(cf.fuse(plain, *specs(19, 35, 8, width - 1, DTYPES[form]), **chosen))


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

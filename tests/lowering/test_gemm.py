"""The GEMM family: forms, operands, batches, dtypes and strided tensors."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest
from support import (
    GENERAL_FORMS,
    assert_right,
    assert_traces_clean,
    generic_source,
    simulated,
    small_integers,
)

import clfuse as cf
from clfuse.analysis.explain import packed_cells
from clfuse.core.errors import OptionError

SMALL = {"tile": (3, 4), "work_group": (2, 2), "k0": 4}


def arms_cases():
    """Arm Compute Library's validation sizes, with its other values taken in turn."""
    boundary = [(3, 1), (64, 51), (64, 43), (64, 32), (37, 32)]
    for (m, n), is_broadcast in itertools.product(boundary, (True, False)):
        yield (), m, n, 315, is_broadcast, -0.75, -0.35, None, {"tile": (4, 4)}, 1, 3
    scales = itertools.cycle([(1, -0.35), (-0.75, 0), (-0.75, -0.35), (1, 0), (1, -0.75)])
    limits = itertools.cycle([None, (8, 2), (10, 0)])
    sizes = [((m, n), {}) for m, n in [(1, 1), (16, 16), (37, 51), (1, 1003)]]
    sizes += [((37, 51), {"tile": tile}) for tile in [(4, 4), (6, 4)]]
    sizes += [((37, 51), {"tile": (8, 16), "k0": 16})]
    for ((m, n), options), batch in itertools.product(sizes, [(), (2,)]):
        yield batch, m, n, 23, bool(batch), *next(scales), next(limits), options, 2, 4


@pytest.mark.parametrize("form", ["native", "reshaped"])
@pytest.mark.parametrize("case", list(arms_cases()), ids=lambda case: "-".join(map(str, case[:5])))
def test_arms_validation_cases(case, form):
    batch, m, n, k, is_broadcast, alpha, beta, limits, options, v0, h0 = case

    def gemm(a, b, c):
        result = cf.gemm(a, b, c, alpha=alpha, beta=beta)
        return cf.bounded_relu(result, *limits) if limits else result

    shapes = (*batch, m, k), (*batch, k, n), (n,) if is_broadcast else (*batch, m, n)
    arrays = [np.random.default_rng(0).uniform(-1, 1, s).astype(np.float32) for s in shapes]
    options = {"k0": 4, **options, **({"v0": v0, "h0": h0} if form == "reshaped" else {})}
    program = cf.fuse(gemm, *arrays, gemm=form, **options)
    np.testing.assert_allclose(program(*arrays), gemm(*arrays), rtol=1e-3, atol=1e-4)
    assert_right(program, *arrays)
    assert_traces_clean(program)


@pytest.mark.parametrize("form", ["native", "reshaped"])
@pytest.mark.parametrize("accumulate", ["float32", "float16"])
def test_arms_three_dimensional_cases_in_half(form, accumulate):
    specs = cf.Spec((2, 7, 5, 23), "f2"), cf.Spec((23, 51), "f2"), cf.Spec(51, "f2")
    options = {"tile": (4, 8), "collapse": 2, "gemm": form, "accumulate": accumulate}
    program = cf.fuse(lambda a, b, c: cf.gemm(a, b, c, alpha=-0.75, beta=-0.35), *specs, **options)
    assert_right(program)
    assert_traces_clean(program)


def test_the_reshaped_operands_have_arms_layout():
    m, n, k, v0, h0 = 19, 24, 13, 4, 2
    options = {"tile": (4, 4), "v0": v0, "h0": h0, "boundary": "partial_last"}
    program = cf.fuse(lambda a, b: a @ b, cf.Spec((m, k)), cf.Spec((k, n)), **options)
    assert [kernel.name for kernel in program.kernels][:2] == ["interleave_a", "transpose_b"]
    a, b = map(packed_cells, program._plan.kernels[:2])
    for row, depth in np.ndindex(m, k):
        assert a[row // (4 * v0), 4 * v0 * depth + row % (4 * v0)] == row * k + depth
    for depth, col in np.ndindex(k, n):
        assert b[col // (4 * h0), 4 * h0 * depth + col % (4 * h0)] == depth * n + col
    item = program.trace(kernel=1).work_item(0, 3)
    moved = b[tuple(item.stores["b_transposed"].T)]
    assert sorted(moved) == sorted(item.loads["b"] @ (n, 1))
    assert program.plot_packing().axes


def assert_exact(simulator, fn, shapes, dtype=np.float32, **options):
    arrays = small_integers(*shapes, dtype=dtype)
    program = cf.fuse(fn, *arrays, **{**SMALL, **options})
    (result,) = simulated(simulator, program, *arrays)
    np.testing.assert_array_equal(result, fn(*arrays), strict=True)
    return program


@pytest.mark.parametrize("form", GENERAL_FORMS)
class TestEveryForm:
    def test_batches(self, simulator, form):
        for shapes in [
            [(2, 7, 5), (2, 5, 9)],
            [(2, 7, 5), (5, 9)],
            [(7, 5), (3, 5, 9)],
            [(2, 3, 7, 5), (3, 5, 9)],
            [(2, 1, 7, 5), (1, 3, 5, 9)],
            [(5,), (2, 5, 9)],
            [(2, 7, 5), (5,)],
            [(5,), (5,)],
            [(7, 0), (0, 9)],
        ]:
            assert_exact(simulator, np.matmul, shapes, gemm=form)

    def test_transposed_operands_are_not_copied(self, simulator, form):
        for fn, shapes in [
            (lambda a, b: a.T @ b, [(5, 7), (5, 9)]),
            (lambda a, b: a @ b.T, [(7, 5), (9, 5)]),
            (lambda a, b: a.T @ b.T, [(5, 7), (9, 5)]),
        ]:
            program = assert_exact(simulator, fn, shapes, gemm=form)
            assert not any("copy" in kernel.name for kernel in program.kernels)

    def test_dtypes(self, simulator, form):
        for dtype in ["float16", "float64", "int8", "uint64"]:
            assert_exact(simulator, np.matmul, [(7, 5), (5, 9)], dtype, gemm=form)

    def test_a_tile_spans_planes_and_leaves_their_gaps_alone(self, form):
        a = cf.Spec((2, 3, 5, 6), strides=(800, 224, 32, 4), offset=40)
        out = cf.Spec((2, 3, 5, 7), strides=(960, 288, 36, 4), offset=36)
        options = {**SMALL, "gemm": form, "collapse": 2, "out": out}
        program = cf.fuse(lambda a, b: cf.relu(a @ b), a, cf.Spec((6, 7)), **options)
        assert_right(program)
        assert_traces_clean(program)
        trace = program.trace()
        assert (trace.stores["out"] == 1).all()
        assert trace.owner["out"][0, 0, 4, 0] == trace.owner["out"][0, 1, 0, 0]
        assert program(*small_integers(a, (6, 7))).strides == out.strides
        assert trace.plot("stores").axes


@pytest.mark.parametrize("bias", [(9,), (7, 1), (), (7, 9)], ids=str)
def test_a_bias_is_a_row_a_column_a_scalar_or_full(simulator, bias):
    def gemm(a, b, c):
        return cf.gemm(a, b, c, alpha=2, beta=-3)

    assert_exact(simulator, gemm, [(7, 5), (5, 9), bias])


def test_beta_zero_never_reads_the_bias():
    a, b = small_integers((7, 5), (5, 9))
    c = np.full(9, np.nan, np.float32)
    program = cf.fuse(lambda a, b, c: cf.gemm(a, b, c, beta=0), a, b, c)
    np.testing.assert_array_equal(program(a, b, c), a @ b)
    assert not program.trace().loads["c"].any()
    at_run_time = cf.fuse(lambda a, b, c, beta: cf.gemm(a, b, c, beta=beta), a, b, c, 1.0)
    np.testing.assert_array_equal(at_run_time(a, b, c, 0.0), a @ b)


def test_a_half_accumulator_keeps_denormals():
    tiny = np.full((4, 4), 2.0**-12, np.float16)
    assert (cf.fuse(np.matmul, tiny, tiny, accumulate="float16")(tiny, tiny) == 2.0**-22).all()


def test_a_half_accumulator_stalls_where_a_float_one_does_not():
    a, b = np.ones((2, 4000), np.float16), np.ones((4000, 3), np.float16)
    program = cf.fuse(np.matmul, a, b, gemm="native")
    assert (program(a, b) == 4000).all()
    assert (program.replace(accumulate="float16")(a, b) == 2048).all()


def test_the_k_loop_of_an_interior_tile_has_no_tests():
    specs = cf.Spec((37, 23)), cf.Spec((23, 51))
    source = cf.fuse(np.matmul, *specs, tile=(4, 4), boundary="guard", gemm="native").source
    inside, edge = source.split("needs no tests.")[1].split("} else {", 1)
    assert "for (int k" in inside and "if (" not in inside
    assert "if (" in edge


def test_a_ragged_local_product_equals_its_golden_file():
    specs = cf.Spec((253, 67)), cf.Spec((67, 251))
    source = generic_source(lambda a, b: a @ b, *specs, gemm="local", tile=(8, 8))
    assert source.count("acc[0] = fma") == source.count("barrier(") == 1
    path = Path(__file__).parents[1] / "golden/gemm_local_ragged.cl"
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(source)
    assert source == path.read_text()


@pytest.mark.parametrize(
    ("tile", "work_group", "k0", "k", "boundary"),
    [
        ((8, 8), (2, 2), 8, 19, "partial_first"),  # B's columns are interleaved
        ((4, 12), (3, 2), 6, 12, "overlap"),  # the group is no whole number of a block's rows
        ((1, 2), (4, 4), 1, 3, "guard"),  # some items have nothing to copy
        ((9, 8), (1, 1), 9, 4, "partial_last"),  # over 64 turns, and K is less than one block
        ((2, 8), (2, 3), 4, 4, "pad"),  # one block, so the steady phase is empty
    ],
)
def test_a_work_group_shares_out_blocks_of_any_shape(simulator, tile, work_group, k0, k, boundary):
    options = {"tile": tile, "work_group": work_group, "k0": k0, "boundary": boundary}
    assert_exact(simulator, np.matmul, [(21, k), (k, 35)], gemm="local", **options)
    assert_exact(simulator, lambda a, b: a.T @ b.T, [(k, 21), (35, k)], gemm="local", **options)


def test_a_tile_cannot_span_planes_that_have_their_own_b():
    with pytest.raises(OptionError, match="each plane has its own B"):
        cf.fuse(np.matmul, cf.Spec((3, 5, 6)), cf.Spec((3, 6, 7)), collapse=2)


def test_a_transposed_matrix_times_a_vector_is_read_in_the_order_of_its_memory():
    a, x = small_integers((1001, 530), 1001)
    program = cf.fuse(lambda a, x: a.T @ x, a, x)
    assert program.options.gemm == "split"
    np.testing.assert_array_equal(program(a, x), a.T @ x)

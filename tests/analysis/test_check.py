"""`check` passes right kernels, and nothing else."""

import functools

import numpy as np
import pytest
from random_programs import DTYPES
from support import affine, layer, operands, small_integers

import clfuse as cf
from clfuse.core.errors import CheckError


def test_a_thousand_random_inputs_pass():
    shapes = [(37, 32, 315), (5, 9, 1), (13, 7, 64), (3, 1, 315)]
    programs = [cf.fuse(layer, *operands(*shape), tile=(4, 4)) for shape in shapes]
    on_a_step = 0
    for seed in range(1000):
        rng = np.random.default_rng(seed)
        draw = [rng.standard_normal, rng.random][seed % 3 == 0]
        scale = np.float32(10 ** rng.uniform(-2, 1))
        arrays = [draw(spec.shape, np.float32) * scale for spec in operands(*shapes[seed % 4])]
        report = programs[seed % 4].check(*arrays)
        report.raise_if_wrong()
        on_a_step += report.on_a_step
    assert on_a_step > 0


def planted(fault, dtype):
    """A hand-written 6×8×315 product, with one fault or none."""
    wide = np.float32 if dtype == "float16" else "int32" if dtype == "bool" else dtype

    def build(w, a, b, out):
        row, col = w.global_id(1), w.global_id(0)
        is_chosen = (row == 2) & (col == 3)
        source = col
        if fault == "swapped":
            source = w.select(row == 2, w.select(col == 3, 4, w.select(col == 4, 3, col)), col)
        acc = w.tile("acc", dtype=wide)
        with w.for_("k", 0, a.shape[1]) as k:
            term = w.cast(w.load(a, (row, k)), wide) * w.cast(w.load(b, (k, source)), wide)
            acc += w.select(is_chosen & (k == 314), 0, term) if fault == "dropped" else term
        kept = ~is_chosen if fault == "unwritten" else None
        w.store(out, (row, col), w.cast(acc, dtype), where=kept)

    return cf.kernel(build, *operands(6, 8, 315, dtype)[:2], reference=np.matmul)


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_planted_fault_fails_in_every_dtype(dtype):
    arrays = []
    if dtype == "bool":  # A long sum of random bools is always true, whatever it drops.
        arrays = [np.zeros(shape, bool) for shape in [(6, 315), (315, 8)]]
        arrays[0][2, 314] = arrays[1][314, 3] = True
    assert planted(None, dtype).check(*arrays).ok
    for fault, wrong, unwritten in [("dropped", 1, 0), ("unwritten", 0, 1), ("swapped", 2, 0)]:
        report = planted(fault, dtype).check(*arrays)
        assert (report.ok, report.wrong, report.unwritten) == (False, wrong, unwritten), fault
        assert report.results["out"].status[2, 3] in ("wrong", "unwritten")
        with pytest.raises(CheckError, match=r"out\[2, [34]\]"):
            report.raise_if_wrong()


def test_only_generated_arithmetic_must_keep_numpys_order():
    def reference(x, y, z):
        return x * y + z + x

    def build(w, *tensors, factor=1):
        x, y, z = (w.load(tensor, w.global_id(0)) for tensor in tensors[:3])
        w.store(tensors[3], w.global_id(0), w.fma(x, y, z + x) * factor)

    specs = [cf.Spec(2000)] * 3
    assert not cf.fuse(reference, *specs).check().results["out"].bound.any()
    report = cf.kernel(build, *specs, reference=reference).check()
    assert report.ok and report.results["out"].error.any()
    slightly_off = functools.partial(build, factor=1 + 2e-6)
    assert not cf.kernel(slightly_off, *specs, reference=reference).check().ok


def test_a_hand_written_kernel_may_declare_a_half_accumulator():
    def build(w, a, b, out):
        acc = w.tile("acc", (4, 4), np.float16)
        acc += w.load(a, (0, 0), (4, 16)) @ w.load(b, (0, 0), (16, 4))
        w.store(out, (0, 0), acc)

    program = cf.kernel(build, *operands(4, 4, 16, "f2")[:2], reference=np.matmul, tile=(4, 4))
    assert not program.check().ok
    assert program.replace(accumulate="float16").check().ok


def test_random_indices_fit_what_they_index():
    def build(w, x, picks, out):
        w.store(out, w.global_id(0), w.load(x, w.load(picks, w.global_id(0))))

    program = cf.kernel(build, cf.Spec(5), cf.Spec(40, np.int32), reference=lambda x, at: x[at])
    assert program.check().ok
    assert program.trace().loads["x"].all()


def test_a_diagnosis_names_the_first_kernel_that_went_wrong():
    program = cf.fuse(lambda *x: cf.softmax(affine(*x)), *operands(5, 5, 7), k0=4, gemm="native")
    report = program.replace(mistake="k_tail_dropped").check()
    assert (report.kernel, list(report.temporaries)) == (0, ["tmp0"])
    assert "kernel 0, gemm_add" in repr(report)
    assert "tmp0" in report.plot().axes[0].get_title("left") + report.plot().axes[0].get_title()
    assert report.wrong == (report.results["out"].status == "wrong").sum() > 0


def test_a_sum_that_lands_on_an_integer_is_on_a_step():
    a, b = np.full((2, 30), 0.1, np.float32), np.ones((30, 3), np.float32)
    report = cf.fuse(lambda a, b: np.floor(a @ b), a, b).check(a, b)
    assert (report.ok, report.on_a_step) == (True, 6)
    cells = report.results["out"]
    assert (cells.low[0, 0], cells.high[0, 0]) == (2, 3)


def test_a_zero_of_either_sign_is_no_step():
    program = cf.fuse(lambda *args: cf.gelu(layer(*args)), *operands(15, 22, 6))
    assert program.check().on_a_step == 0


def test_a_bound_wider_than_the_result_is_inconclusive():
    a, b = np.array([[1e8, 1.5, -1e8]], np.float32), np.ones((3, 2), np.float32)
    report = cf.fuse(np.matmul, a, b).check(a, np.array([[1, 1], [1e-3, 1e-3], [1, 1]], "f4"))
    assert report.inconclusive == 2
    assert repr(report).startswith("Inconclusive")


def test_the_reference_is_the_function_as_it_is_now():
    scale = 2
    program = cf.fuse(lambda x: x * scale, cf.Spec(4))
    scale = 3
    report = program.check()
    assert not report.ok
    assert "call cf.fuse again" in repr(report)


def test_a_report_has_text_and_a_picture():
    arrays = small_integers(*operands(9, 11, 7))
    program = cf.fuse(affine, *arrays, tile=(4, 4), k0=4, mistake="k_tail_dropped")
    report = program.check(*arrays)
    cells = report.results["out"]
    np.testing.assert_array_equal(cells.error, np.abs(arrays[0][:, 4:] @ arrays[1][4:]))
    assert "<img" in report._repr_html_()
    assert report.plot().axes

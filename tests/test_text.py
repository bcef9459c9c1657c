"""`cf.opencl` takes a kernel and its arguments as people have them."""

import numpy as np
import pyopencl.cltypes
import pytest

import clfuse as cf

GEMM = """
__kernel void gemm(const int M, const int N, const int K,
                   __global const float *A, __global const float *B, __global float *C) {
    int col = get_global_id(0), row = get_global_id(1);
    if (row >= M || col >= N) return;
    float sum = 0;
    for (int k = 0; k < K; k++) sum += A[row * K + k] * B[k * N + col];
    C[row * N + col] = sum;
}
"""
SCALE = """
kernel void scale(global float *y, global const float *x, float factor, uint n) {
    size_t i = get_global_id(0);
    if (i < n) y[i] += factor * x[i];
}
"""
RNG = np.random.default_rng(0)
A, B = RNG.standard_normal((5, 7), np.float32), RNG.standard_normal((7, 3), np.float32)
X = RNG.standard_normal(8, np.float32)


def gemm(text=GEMM, a=A, b=B, **options):
    (m, k), n = a.shape, b.shape[1]
    options = {
        "global_size": (4, 8),
        "local_size": (4, 4),
        "reference": lambda A, B: A @ B,
    } | options
    return cf.opencl(text, m, n, k, a, b, cf.Out((m, n)), **options)


def test_a_kernel_is_called_checked_and_timed():
    program = gemm()
    np.testing.assert_allclose(program(5, 3, 7, 2 * A, B), 2 * A @ B, atol=1e-5)
    np.testing.assert_array_equal(program(), program(5, 3, 7, B=B, A=A))
    assert program.check().outcome == "right"
    assert list(program.check().results) == ["C"]
    assert program.time(repeats=3).median > 0
    (kernel,) = program.kernels
    assert (kernel.name, kernel.global_size, kernel.local_size) == ("gemm", (4, 8), (4, 4))
    assert program.source == GEMM


def test_a_wrong_kernel_is_wrong():
    report = gemm(GEMM.replace("k < K", "k < K - 1")).check()
    assert (report.outcome, report.wrong) == ("wrong", 15)


@pytest.mark.parametrize(
    "held", [np.asfortranarray, lambda x: x.astype(">f4"), lambda x: np.repeat(x, 2, 1)[:, ::2]]
)
def test_arrays_are_passed_dense_and_row_major(held):
    np.testing.assert_array_equal(gemm(a=held(A))(), gemm()())


def test_the_program_keeps_its_own_copy_of_the_arrays():
    a = A.copy()
    program = gemm(a=a)
    a[:] = 0
    assert program().any()


def test_a_result_starts_from_a_number_or_an_array_and_the_reference_may_take_it():
    def in_place(y, x, factor, n):
        y[:n] += factor * x[:n]

    for start, reference in [(1, lambda y, x, factor: y + factor * x), (X[::-1], in_place)]:
        out = cf.Out(8, start=start)
        program = cf.opencl(SCALE, out, X, 2, np.uint32(8), global_size=8, reference=reference)
        np.testing.assert_allclose(program(), start + 2 * X, rtol=1e-6)
        assert program.check().outcome == "right"
    assert program.check(X, 0.5, 3).outcome == "right"  # The reference has the new numbers.


def test_a_parameter_with_the_name_of_a_python_keyword_gains_an_underscore():
    text = "kernel void f(global float *in, float lambda, global float *y) { *y = *in * lambda; }"

    def made(reference):
        return cf.opencl(text, X[:1], 2, cf.Out(1), global_size=1, reference=reference)

    assert made(lambda in_, lambda_: in_ * lambda_).check().outcome == "right"
    assert made(lambda **given: given["in_"] * 3).check().outcome == "wrong"
    with pytest.raises(cf.ClfuseError, match="lambda in_, lambda_: "):
        made(lambda x: x)


@pytest.mark.parametrize(
    ("statements", "unset"),
    [
        ("y[i] += 1;", 8),
        ("atomic_inc(y + i);", 8),
        ("if (i < 6) y[i] = 0; y[i]++;", 2),
        ("y[i] = 0; barrier(CLK_GLOBAL_MEM_FENCE); atomic_inc(y + (i ^ 1));", 0),
    ],
)
def test_adding_to_a_result_needs_a_start(statements, unset):
    text = f"kernel void f(global int *y) {{ int i = get_global_id(0); {statements} }}"
    report = cf.opencl(text, cf.Out(8, np.int32), global_size=8, local_size=4).check()
    assert [each.reason for each in report.trace.violations] == ["no start"] * unset
    assert (report.ok, "start=0" in repr(report)) == (not unset, bool(unset))

    report = cf.opencl(text, cf.Out(8, np.int32, start=0), global_size=8, local_size=4).check()
    assert repr(report) == (
        "Inconclusive: no fault was found, but there is no reference, so no values were judged."
    )


def test_with_no_reference_no_values_are_judged():
    report = gemm(reference=None).check()
    assert (report.ok, report.outcome) == (True, "inconclusive")
    assert repr(report).endswith("but there is no reference, so no values were judged.")
    assert gemm(reference=None, global_size=(4, 4)).check().unwritten == 3


def test_what_a_kernel_prints_is_shown_once_and_not_while_it_is_timed(capsys):
    text = 'kernel void hi(global float *x) { x[0] = 1; printf("hi\\n"); }'
    program = cf.opencl(text, cf.Out(1), global_size=1)
    program(), program.check(), program.time(repeats=3)
    assert capsys.readouterr().out == "hi\n" * 2


def test_a_reference_that_drifts_into_float64_is_held_to_float32():
    a, b = RNG.standard_normal((5, 900), np.float32), RNG.standard_normal((900, 3), np.float32)
    wide = {"a": a, "b": b, "reference": lambda A, B: A.astype(float) @ B}
    assert gemm(**wide).check().outcome == "right"
    assert gemm(GEMM.replace("= sum;", "= sum * 1.01f;"), **wide).check().outcome == "wrong"


def test_local_pointers_several_results_and_defines():
    text = """
    #define MIRROR(i) (WIDTH - 1 - (i))
    __kernel void other(__global int *p) {}
    __kernel void flip(__global const TYPE *x, __local TYPE *t, __global TYPE *y, __global int *n) {
        t[get_local_id(0)] = x[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        y[get_global_id(0)] = t[MIRROR(get_local_id(0))];
        atomic_inc(n);
    }"""
    x = np.arange(8, dtype=np.uint32)
    program = cf.opencl(
        text,
        *(x, cf.Local(4, np.uint32), cf.Out(8, np.uint32), cf.Out((), np.int32, start=0)),
        global_size=8,
        local_size=4,
        name="flip",
        defines={"WIDTH": 4, "TYPE": "unsigned int"},
        reference=lambda x: (x.reshape(2, 4)[:, ::-1], 8),
    )
    y, n = program(x)
    assert (y.tolist(), n) == ([3, 2, 1, 0, 7, 6, 5, 4], 8)
    assert program.check().outcome == "right"


def test_vectors_and_structs_by_pointer_and_by_value():
    text = """
    typedef struct { float x, y; } Point;
    typedef struct { int steps; float size; } Plan;
    __kernel void move(__global const float4 *v, __global Point *p, float2 by, Plan plan) {
        int i = get_global_id(0);
        p[i].x = v[i].x + by.x * plan.steps;
        p[i].y = v[i].w + by.y * plan.size;
    }"""
    point, plan = np.dtype("f4,f4"), np.array((3, 0.5), "i4,f4")

    def reference(v):
        moved = np.empty(2, point)
        moved["f0"], moved["f1"] = v["x"] + 3, v["w"] + 1
        return moved

    v = X.view(pyopencl.cltypes.float4)
    program = cf.opencl(text, v, cf.Out(2, point), (1, 2), plan, global_size=2, reference=reference)
    assert program().tolist() == reference(v).tolist()
    assert program.check().outcome == "right"
    plain = cf.opencl(text, X, cf.Out((2, 2)), (1, 2), plan, global_size=2)
    np.testing.assert_array_equal(plain(), X.reshape(2, 4)[:, ::3] + np.float32([3, 1]))


def test_a_file_finds_its_includes_whatever_its_editor_left_in_it(tmp_path):
    folder = tmp_path / "my kernels"
    folder.mkdir()
    (folder / "real.h").write_bytes(b"\xef\xbb\xbftypedef float real;\r\n")
    text = '#include "real.h" // caf\xe9\n' + GEMM.replace("float sum", "\treal sum")
    (folder / "gemm.cl").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode("latin-1"))
    program = gemm(folder / "gemm.cl")
    np.testing.assert_array_equal(program(), gemm()())
    assert program.source.count("\n") == text.count("\n") and "\r" not in program.source
    assert gemm(text, include=[folder]).check().outcome == "right"
    assert program.with_source(text.replace("+=", "-=")).check().outcome == "wrong"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cf.opencl(GEMM, 5, 3, 7, A, B, global_size=4), "nothing for C"),
        (lambda: gemm(a=A.astype(float)), "A is declared .* takes float32, but .* float64"),
        (lambda: gemm(global_size=(5, 8)), r"local_size=\(4, 4\) does not divide .* \(8, 8\)"),
        (lambda: gemm(local_size=4), "equally long"),
        (lambda: gemm(global_size=(4, 0)), "global_size"),
        (lambda: gemm(name="mm"), "'mm'.* It has gemm"),
        (lambda: gemm(GEMM + SCALE), "gemm, scale. Choose one with name="),
        (lambda: gemm('#include "gone.h"\n' + GEMM), "gone.h"),
        (lambda: gemm("missing.cl"), "Cannot read missing.cl"),
        (lambda: gemm(GEMM.replace("sum = 0;", "sum = 0")), r"float sum = 0\n +\^"),
        (lambda: gemm(reference=lambda a, b: a @ b), "takes a, .* lambda M, N, K, A, B"),
        (lambda: gemm(reference=lambda A, B: B.T @ A.T).check(), r"\(3, 5\) for C"),
        (lambda: gemm(defines={"N M": 1}), "no name for a macro"),
        (lambda: gemm()(5.5, 3, 7, A, B), "M is declared int"),
        (lambda: gemm()(5, 3, 7, A.T, B), r"A has shape \(7, 5\)"),
        (lambda: gemm()(A, B), r"takes \(M, N, K, A, B\)"),
        (lambda: gemm().replace(tile=(2, 2)), "no tile to replace"),
        (lambda: gemm().sweep(), "cf.sweep"),
        (lambda: cf.opencl(SCALE, X, cf.Out(8), 1, 8, global_size=8), "x is .* read-only"),
        (lambda: cf.opencl(SCALE, cf.Local(8), X, 1, 8, global_size=8), "y is declared __global"),
        (lambda: cf.opencl(SCALE, cf.Out(8), X, 1, -1, global_size=8), "from 0 to 4294967295"),
        (lambda: cf.Out(3, np.int32, start=0.5), "start does not fit"),
        (lambda: cf.Out(3, start=X), "start does not fit"),
    ],
)
def test_bad_input_is_refused_by_name(make, message):
    with pytest.raises(cf.ClfuseError, match=message):
        make()


def launch_for(text, m, n):
    a, b = np.resize(A, (m, 2)), np.resize(B, (2, n))
    return gemm(text, a, b, global_size=(-(-n // 4) * 4, -(-m // 4) * 4))


def test_a_sweep_takes_any_function_to_a_program():
    sizes = {"m": range(1, 6), "n": range(1, 6), "progress": False}
    right = cf.sweep(lambda m, n: launch_for(GEMM, m, n), **sizes)
    assert (repr(right), right.ok, len(right.results)) == ("All 25 shapes pass.", True, 25)
    text = GEMM.replace("col >= N", "col >= M")
    wrong = cf.sweep(lambda m, n: launch_for(text, m, n), **sizes)
    assert (wrong.ok, wrong.smallest_failure, wrong.report.unwritten) == (False, (1, 2), 1)
    assert all(wrong.results[n, n] for n in range(1, 6))
    assert "m = 1, n = 2" in repr(wrong) and "<img" in wrong._repr_html_()
    assert cf.sweep(lambda n: cf.fuse(cf.relu, cf.Spec(n)), n=[3], progress=False).ok


def test_a_size_whose_launch_is_refused_fails_the_sweep():
    found = cf.sweep(lambda n: gemm(global_size=(4, n)), n=[8, 9], progress=False)
    assert found.results == {(8,): True, (9,): False} and "does not divide" in repr(found)


def test_a_sweep_past_its_limit_is_refused_at_once():
    with pytest.raises(cf.ClfuseError, match="10,000"):
        cf.sweep(gemm, m=range(10**9))

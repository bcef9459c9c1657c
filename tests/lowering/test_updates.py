"""Kernels that store a part of a tensor: on the device, and under check, trace and sweep."""

import numpy as np
import pytest
from support import assert_right, pure, simulated, small_integers

import clfuse as cf
from clfuse.core.tiling import STRATEGIES


def overlapping(a, b):
    a[1:-1, 1:] += b[1:-1, 1:]  # into the result
    a[1:, 2:] *= a[0, 2:]  # in place, and it reads what it stores
    a[2, 1:] = a[2, :-1]  # through a temporary
    for i in range(5):  # in one kernel that is given its rows
        b[i + 1] += b[i]
    a[1:-1, 1:-1] = a[2:, 2:] - a[:-2, :-2]  # into a second buffer


def rooted(a, b):
    a[0] = 1
    a[:, 1] = a.sum(axis=1)
    a[1:4] -= a[4:7, :3] @ b[:3]
    b[1:] = a[1:] - a[1:].max(axis=1, keepdims=True)


def fused(fn, **options):
    arrays = small_integers((7, 10), (7, 10))
    return cf.fuse(pure(fn), *arrays, **options), arrays


@pytest.mark.parametrize(
    "options", [{}, {"fusion": False}, *({"boundary": name} for name in STRATEGIES)], ids=str
)
def test_no_schedule_makes_a_race(simulator, options):
    program, arrays = fused(overlapping, tile=(2, 4), **options)
    for got, wanted in zip(
        simulated(simulator, program, *arrays), pure(overlapping)(*arrays), strict=True
    ):
        np.testing.assert_array_equal(got, wanted)


def test_roots_may_read_the_tensor_that_they_update(simulator, schedules):
    program, arrays = fused(rooted)
    simulated(simulator, program, *arrays)


def test_a_call_leaves_its_arguments_alone_and_check_agrees():
    program, arrays = fused(overlapping)
    kept, wanted = [x.copy() for x in arrays], pure(overlapping)(*arrays)
    for _ in range(2):
        np.testing.assert_array_equal(program(*arrays), wanted)
        np.testing.assert_array_equal([x.get() for x in program.on_device(*arrays)], wanted)
    np.testing.assert_array_equal(arrays, kept)
    assert_right(program)


def doubled(a):
    a[0] = 1
    a[2:5, 1:] *= 2
    a[6] = a[3] + 1


@pytest.fixture(scope="module")
def in_place():
    program = cf.fuse(pure(doubled), cf.Spec((7, 10)), tile=(2, 4))
    number = next(n for n, k in enumerate(program.kernels) if "multiply" in k.name)
    return program, number


def test_a_tensor_that_is_read_and_stored_has_one_pointer_and_a_clean_trace(in_place):
    program, number = in_place
    assert program.kernels[number].source.count("restrict") == 1
    trace, part = program.trace(kernel=number), np.zeros((7, 10), int)
    part[2:5, 1:] = 1
    assert (trace.stores["out0"] == part).all()
    assert (trace.loads["out0"] == part).all()
    assert not trace.violations
    assert not trace.races
    assert program.explain().groups[number].reads == ("out0",)
    trace.plot("predicted")


def by_one_item(program, number, body):
    text = f"""__kernel void {program.kernels[number].name}(__global float *a) {{
        if (get_global_id(0) + get_global_id(1) == 0) {{
            for (int r = 2; r < 5; r++) for (int c = 1; c < 10; c++) {body}
        }}
    }}"""
    return program.with_source(text)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            "{ a[10 * r + c] *= 2; a[10] = a[10]; }",
            "out0[1, 0] on line 3, which is outside the part",
        ),
        ("{ a[10 * r + c] *= 2; a[60] = 0; }", "outside the part"),  # A later kernel would hide it.
        ("if (r + c < 13) a[10 * r + c] *= 2;", "out0[4, 9], was never written"),
        ("a[10 * r + c] *= 2 + (r == 3 && c == 2);", "The worst, out0[3, 2], is"),
    ],
)
def test_check_fails_a_kernel_that_misses_its_part(in_place, body, words):
    report = by_one_item(*in_place, body).check()
    assert report.outcome == "wrong"
    assert words in repr(report)


def test_check_passes_another_kernel_that_is_right(in_place):
    assert by_one_item(*in_place, "a[10 * r + c] *= 2;").check().outcome == "right"


def test_a_planted_mistake_is_found_in_its_own_kernel(in_place):
    program, number = in_place
    for mistake in ("no_edge", "grid_rounded_down"):
        report = program.replace(kernel=number, mistake=mistake).check()
        assert (report.outcome, report.kernel) == ("wrong", number)


def test_a_sweep_grows_a_part_with_its_array():
    def shift(a):
        a[1:] = a[:-1] + 1

    program = cf.fuse(pure(shift), cf.Spec(9), tile=(1, 2), boundary="partial_last")
    assert program.sweep(progress=False).ok
    wrong = program.replace(mistake="grid_rounded_down", tile=(1, 3), kernel=-1)
    assert not wrong.sweep(progress=False).ok


def test_a_transposed_operand_does_not_make_a_race_in_place(simulator, large_gpu):
    def turned(a, b):
        a[0] = 1
        a[1:] += b.T[1:]

    arrays = small_integers((11, 19), (19, 11))
    program = cf.fuse(pure(turned), *arrays, gemm="local", tile=(2, 1), work_group=(2, 8))
    assert any("__local" in kernel.source for kernel in program.kernels)
    simulated(simulator, program, *arrays)

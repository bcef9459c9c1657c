"""What lesson 17 says is true, and its exercise asks for both things that it names."""

import numpy as np
from answers import KERNELS, SOLUTIONS
from lessons import lesson

import clfuse as cf


def own():
    return lesson(17, skipped=r"attempt\(|cf\.explore\(")


def test_the_sweep_fails_in_one_column_for_a_halo_that_was_not_copied():
    s = own()
    assert len(s.found.results) == 25
    assert all(passed == (taps < 100) for (_, taps), passed in s.found.results.items())
    assert (s.fault.reason, s.fault.tensor, s.fault.index) == ("unset", "part", (96,))


def test_the_first_bad_filter_is_the_first_that_fails():
    s, taps = own(), dict(SOLUTIONS)["first_bad_filter"]
    found = cf.sweep(lambda n: s.downsample(1000, n, group=64), n=[taps - 1, taps], progress=False)
    assert found.results == {(taps - 1,): True, (taps,): False}


def test_the_mended_kernel_has_one_note():
    s = own()
    ((line, (note,)),) = s.mended.trace().annotated().notes.items()
    assert "part[2 * item + j]" in s.MENDED.splitlines()[line - 1]
    assert (note.kind, note.text) == ("banks", "load of part: 2-way bank conflict")


def test_each_step_is_one_launch_and_the_plate_is_numpys():
    s = own()
    assert len(s.steps) == 10
    assert len({kernel.name for kernel in s.steps}) == 1
    assert all("copy" in kernel.name for kernel in s.prog.kernels if kernel not in s.steps)
    expected = s.new_plate()
    s.relax(10 * s.calls, expected)
    assert np.allclose(s.plate, expected, rtol=1e-5)


def test_five_calls_make_three_programs():
    @cf.jit
    def heat(steps, u, rate):
        for _ in range(steps):
            u[1:] += rate * u[:-1]

    u, v = np.ones(6, np.float32), np.zeros(6, np.float32)
    calls = [(10, u, 0.1), (10, v, 0.1), (10, u, 0.2), (20, u, 0.2), (10, u.astype(float), 0.1)]
    assert len({heat.program(*call).source for call in calls}) == dict(SOLUTIONS)["count_programs"]


def test_the_exercise_refuses_a_conflict_and_a_second_load_of_the_samples():
    mended, exercise = own().MENDED, KERNELS["better_downsample"]
    assert "2-way bank conflict" in exercise.judge(mended, picture=False).text
    twice = dict(SOLUTIONS)["better_downsample"].replace(
        "= x[first + at]", "= x[first + at] + 0 * x[at]"
    )
    assert "samples of x, and 303 are enough" in exercise.judge(twice, picture=False).text

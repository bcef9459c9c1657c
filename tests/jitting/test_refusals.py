"""A refusal names its cause at the user's line, and changes nothing."""

import datetime
import io
import math
import os
import random
import time
from time import perf_counter

import numpy as np
import pytest
from like_numpy import like_numpy, numbers, refusal
from numpy.random import rand

import clfuse as cf
from clfuse.graph import recording
from clfuse.jitting import long_loops

pytestmark = pytest.mark.usefixtures("no_device")

X = numbers(4, 6)
RNG, LOG, WAVES = np.random.default_rng(0), io.StringIO(), np.ones(6, complex)


def test_a_loop_that_ends_by_the_values():
    def converge(u, tolerance):
        error = 1.0
        while error > tolerance:
            u *= 0.5
            error = abs(u).max()

    cause = refusal(converge, X.copy(), 1e-3, at="while error")
    assert "cannot branch" in cause and "keep the loop outside" in cause


@pytest.mark.parametrize(
    ("fn", "at", "cause"),
    [
        (lambda x: float(x.sum()), "float(", "convert it after the call"),
        (lambda x: x.max().item(), ".item", "convert it after the call"),
        (lambda x: math.sqrt(x[0, 0]), "math.sqrt", "in place of those of `math`"),
        (lambda x: np.zeros((x > 0).sum()), "np.zeros", "pass it as an int"),
        (lambda x: np.errstate(divide="raise"), "errstate", "floating-point errors"),
        (lambda x: np.zeros((10**6, 10**6)), "np.zeros", "the limit is"),
        (lambda x: x * 1j, "1j", "complex"),
        (lambda x: x + np.zeros(6, complex), "np.zeros", "complex"),
        (lambda x: x + np.exp(1j * np.arange(6)), "np.exp", "complex"),
        (lambda x: x * WAVES, "WAVES", "WAVES is complex128"),
        (lambda x: np.sort(x), "np.sort", "np.sort"),
        (lambda x: x + np.random.rand(6), "rand", "np.random.rand"),
        (lambda x: x + np.random.default_rng().random(), "rng", "np.random.default_rng"),
        (lambda x: x + RNG.normal(), "RNG", "RNG (np.random.Generator)"),
        (lambda x: x + rand(), "rand", "rand (np.random.RandomState)"),
        (lambda x: x + random.random(), "random", "random.random"),
        (lambda x: x + time.time(), "time", "time.time"),
        (lambda x: x + perf_counter(), "perf", "time.perf_counter"),
        (lambda x: x + datetime.datetime.now().second, "now", "datetime.datetime"),
        (lambda x: x + len(os.environ), "environ", "os.environ"),
        (lambda x: x + np.load("x.npy"), "load", "np.load"),
        (lambda x: LOG.write("step"), "LOG", "LOG is of type StringIO"),
    ],
)
def test_causes(fn, at, cause):
    assert cause in refusal(fn, X, at=at)


def test_numpy_is_not_left_to_do_the_work_on_constants():
    def converge(n):
        u = np.ones((n, n))
        while u.max() > 0:
            u *= 0.5

    assert "cannot branch" in refusal(converge, 50, at="while")
    assert "complex" in refusal(lambda n: abs(np.arange(n) * 1j), 9, at="1j")
    assert "np.sort" in refusal(lambda n: np.sort(np.arange(n)), 10**5, at="np.sort")
    assert "view" in refusal(lambda n: np.zeros(n).view(np.int64), 4, at="view")


def test_a_draw_that_another_library_makes(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "noisy.py").write_text("from numpy.random import rand\ndef draw(): return rand()")
    monkeypatch.syspath_prepend(folder)

    def noise(x):
        import noisy

        return x + noisy.draw()

    with pytest.raises(cf.ClfuseError, match=r"numbers that noisy draws from np\.random"):
        cf.jit(noise)(X)


def test_objects_that_are_keys():
    class Cell:
        pass

    with pytest.raises(cf.ClfuseError, match="cells has objects or functions as its keys"):
        cf.jit(lambda cells: None)({Cell()})


def test_a_refusal_that_the_function_catches_still_counts():
    def careful(x):
        try:
            return np.sort(x)
        except TypeError:
            return x

    assert "np.sort" in refusal(careful, X, at="np.sort")


def test_a_captured_array_that_steers_and_changes():
    state = np.ones(3)

    def step(x):
        if state[0] > 0:
            state[:] -= x[0, :3]

    assert "cannot branch" in refusal(step, X, at="if state")
    assert (state == 1).all()


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (X.astype(complex), "The dtype of x is complex128"),
        (np.array(["a"]), "The dtype of x is <U1"),
        (np.ma.array(X), "x is a masked array"),
        (iter([]), "x is of type list_iterator"),
    ],
)
def test_arguments(value, cause):
    with pytest.raises(cf.ClfuseError) as caught:
        cf.jit(lambda x: x + 1)(value)
    assert cause in str(caught.value) and __file__ in str(caught.value)


def test_what_cannot_be_made_again_is_not_returned():
    for fn in (lambda x: lambda: x + 1, lambda x: (row for row in x)):
        with pytest.raises(cf.ClfuseError, match=r"returns or keeps a (function|generator)"):
            cf.jit(fn)(X)


def test_a_selection_is_not_returned():
    with pytest.raises(cf.ClfuseError, match="shape that depends on the values"):
        cf.jit(lambda x: {"positive": x[x > 0]})(X)


def test_the_decorator_checks_its_options_at_once():
    for options in ({"tile": 0}, {"tiles": (2, 2)}, {"out": cf.Spec(3)}):
        with pytest.raises(cf.ClfuseError, match=next(iter(options))):
            cf.jit(**options)
    with pytest.raises(cf.ClfuseError, match="takes a function"):
        cf.jit((4, 4))


def test_a_loop_that_is_far_too_long_is_refused_after_its_first_steps():
    def relax(u):
        for step in range(10**30):
            u[1:-1] = 0.5 * (u[:-2] + u[2:])
            assert step < 1000

    def sweep(a):
        for i in range(len(a)):
            a[i] += sum(a[i, j] for j in range(i, len(a)))

    assert "heading for over 100,000" in refusal(relax, X[0], at="in range")
    assert "steps are left" in refusal(sweep, numbers(900, 900), at="in range(len")


def test_a_loop_that_will_stay_under_the_limit_is_not_refused(monkeypatch):
    def leaves(x):
        for step in range(10**9):
            x = x + 1
            if step == 40:
                break
        return x

    def shrinks(x):
        for count in range(13, 0, -1):
            for _ in range(count):
                x = x + 1
        return x

    def rests(x):
        for step in range(300):
            x = x + 1 if step < 20 else x
        return x, isinstance(range(3), range), [*range(3)], range(4)

    monkeypatch.setattr(recording, "MAX_OPERATORS", 100)
    monkeypatch.setattr(long_loops, "_EVIDENCE", 10)
    for fn in (leaves, shrinks, rests):
        like_numpy(fn, X)

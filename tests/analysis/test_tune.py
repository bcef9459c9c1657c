"""Tuning keeps to right programs, whatever happens to a candidate. Speed is not tested here."""

import dataclasses

import numpy as np
import pytest
from support import affine, assert_right, operands

import clfuse as cf
from clfuse.analysis import tune
from clfuse.analysis.timing import Timing
from clfuse.core.errors import OptionError


@pytest.fixture
def program():
    return cf.fuse(affine, *operands(9, 9, 5), tile=(2, 2), gemm="native")


def stop_after(count):
    calls = iter(range(count))

    def progress(share, words):
        if next(calls, None) is None:
            raise KeyboardInterrupt

    return progress


@pytest.fixture
def larger_is_faster(monkeypatch):
    def measure(bench, plan, arguments, repeats):
        return Timing((1 / np.prod(plan.main.schedule.tiling.tile),), "a device", 1, 1)

    monkeypatch.setattr(tune, "measure", measure)


def test_an_interrupt_returns_the_best_so_far(program, larger_is_faster):
    found = program.tune(budget=1000, progress=stop_after(6))
    assert (found.interrupted, len(found.trials)) == (True, 6)
    assert found.trials[0].options["tile"] == (2, 2)
    best = max((trial.options["tile"] for trial in found.trials), key=np.prod)
    assert found.best.options.tile == best != (2, 2)
    assert found.speedup == pytest.approx(np.prod(best) / 4)
    assert_right(found.best)


@pytest.mark.parametrize(
    ("old", "new", "failure"),
    [("__kernel", "__colonel", "does not build"), ("fma(", "fma(-", "Wrong")],
)
def test_a_candidate_that_fails_is_noted_and_never_wins(
    program, larger_is_faster, monkeypatch, old, new, failure
):
    replanned = tune.replan

    def spoiled(*args, **named):
        plan = replanned(*args, **named)
        listing = dataclasses.replace(plan.main.listing, text=plan.main.source.replace(old, new))
        code = dataclasses.replace(plan.main.code, listing=listing)
        return dataclasses.replace(plan, launches=(dataclasses.replace(plan.main, code=code),))

    monkeypatch.setattr(tune, "replan", spoiled)
    found = program.tune(budget=1000, progress=stop_after(4))
    assert [failure in (trial.failure or "") for trial in found.trials] == [False, True, True, True]
    assert found.best.source == program.source


def test_a_spent_budget_still_times_the_original_and_draws_it(program):
    found = program.tune(budget=1e-6, progress=False)
    assert (len(found.trials), found.speedup, found.interrupted) == (1, 1, False)
    titles = [axes.get_title(side) for axes in found.plot().axes for side in ("left", "center")]
    assert "Roofline" in " ".join(titles)


def test_rates_follow_from_the_median(program):
    timing = program.time(repeats=3)
    assert timing.gflops * timing.median * 1e9 == pytest.approx(9 * 9 * (2 * 5 + 1))
    assert timing.gbps * timing.median * 1e9 == pytest.approx(4 * (45 + 45 + 9 + 81))


def test_a_budget_must_be_positive(program):
    with pytest.raises(OptionError, match="number of seconds"):
        program.tune(budget=-1)


@pytest.mark.parametrize("luck", ["scatter", "a fast spell"])
def test_noise_is_not_called_a_speedup(program, monkeypatch, luck):
    rng, calls = np.random.default_rng(0), []

    def measure(bench, plan, arguments, repeats):
        calls.append(plan)
        if luck == "scatter":
            return Timing(tuple(rng.uniform(1, 2, repeats)), "a device", 1, 1)
        is_lucky = plan is not calls[0] and len(calls) <= 8  # all through its first race
        return Timing((1 if is_lucky else 2,) * repeats, "a device", 1, 1)

    monkeypatch.setattr(tune, "measure", measure)
    monkeypatch.setattr(tune, "_is_right", lambda *_: True)
    found = program.tune(budget=1000, progress=False)
    assert len(found.trials) > 5 and found.best.source == program.source
    assert found.speedup == 1 and "no other was faster beyond the noise" in repr(found)

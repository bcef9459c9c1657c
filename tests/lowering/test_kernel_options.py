"""Each kernel of a program has a schedule of its own."""

import numpy as np
import pytest
from support import assert_right, assert_traces_clean

import clfuse as cf
from clfuse.analysis import tune
from clfuse.analysis.timing import Timing
from clfuse.core.errors import OptionError

SPECS = cf.Spec((13, 9)), cf.Spec((9, 11)), cf.Spec((11, 7))


def two_products(x, w1, w2):
    return cf.relu(x @ w1) @ w2


def schedules(program):
    return [(kernel.options.tile, kernel.options.boundary) for kernel in program.kernels]


@pytest.fixture(scope="module")
def mixed():
    program = cf.fuse(two_products, *SPECS).replace(kernel=0, tile=(3, 5), boundary="overlap")
    return program.replace(kernel=-1, tile=(2, 4), boundary="guard")


def test_two_products_run_and_trace_with_a_schedule_each(mixed):
    assert schedules(mixed) == [((3, 5), "overlap"), ((2, 4), "guard")]
    assert_right(mixed)
    assert_traces_clean(mixed)
    for number, name in enumerate(["tmp0", "out"]):
        trace, tiling = mixed.trace(kernel=number), mixed.kernels[number].tiling
        assert (trace.stores[name] == tiling.store_counts).all()
        assert (trace.owner[name] == tiling.owner).all()


def test_tuning_climbs_each_kernel_and_keeps_its_strategy(mixed, monkeypatch):
    def measure(harness, plan, arguments, repeats):
        seconds = sum(1 / np.prod(kernel.schedule.tiling.tile) for kernel in plan.kernels)
        return Timing((seconds,), "a device", 1, 1)

    def progress(share, note, calls=iter(range(9))):  # noqa: B008
        if next(calls, None) is None:
            raise KeyboardInterrupt

    monkeypatch.setattr(tune, "measure", measure)
    found = mixed.tune(budget=1000, progress=progress)
    (first, one), (second, other) = schedules(found.best)
    assert (one, other) == ("overlap", "guard")
    assert np.prod(first) > 15 and np.prod(second) > 8
    assert {trial.kernel for trial in found.trials} == {kernel.name for kernel in mixed.kernels}
    assert f"kernel=1, tile={second}" in repr(found)
    assert_right(found.best)


def test_an_option_for_all_overrides_that_option_alone(mixed):
    assert schedules(mixed.replace(tile=(1, 2))) == [((1, 2), "overlap"), ((1, 2), "guard")]


def test_none_gives_one_kernel_its_default_again():
    default = cf.fuse(two_products, *SPECS)
    program = default.replace(tile=(1, 2)).replace(kernel=1, tile=None)
    assert [k.options.tile for k in program.kernels] == [(1, 2), default.kernels[1].options.tile]


@pytest.mark.parametrize(
    "program",
    [
        cf.fuse(cf.softmax, cf.Spec((5, 37))),
        cf.fuse(cf.relu, cf.Spec((300, 301))),
        cf.fuse(two_products, *SPECS, gemm="reshaped", boundary="pad", tile=(2, 4)),
        cf.fuse(two_products, *SPECS, k0=4, mistake="k_tail_dropped"),
    ],
)
def test_giving_a_kernel_its_own_options_changes_nothing(program):
    for number, kernel in enumerate(program.kernels):
        assert program.replace(kernel=number, **kernel.options).source == program.source


def test_options_follow_their_kernel_when_others_come_before_it(mixed):
    program = mixed.replace(kernel=0, gemm="reshaped")
    assert schedules(program)[2:] == schedules(mixed)


def test_a_mistake_can_be_planted_in_a_chosen_kernel(mixed):
    program = mixed.replace(kernel=0, k0=4, mistake="k_tail_dropped")
    assert [kernel.options.mistake for kernel in program.kernels] == ["k_tail_dropped", None]
    assert not program.check().ok


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": 9, "tile": (1, 1)}, "kernel is 9"),
        ({"kernel": 0, "tile": (5, 5)}, "Use kernel=2"),
        ({"kernel": 2, "fusion": False}, "without kernel="),
        ({"kernel": 2, "tiel": (1, 1)}, "Did you mean tile"),
    ],
)
def test_what_one_kernel_cannot_have_is_refused(options, message):
    with pytest.raises(OptionError, match=message):
        cf.fuse(two_products, *SPECS, gemm="reshaped").replace(**options)

"""Reductions that are large enough to be shared among lanes, work-items and stages."""

import numpy as np
import pytest
from support import assert_right, simulated, small_integers

import clfuse as cf
from clfuse.core.tiling import STRATEGIES
from clfuse.lowering.replan import pinned, replan


def names(program):
    return [kernel.name for kernel in program.kernels]


def assert_exact(fn, *arrays, **options):
    program = cf.fuse(fn, *arrays, **options)
    np.testing.assert_array_equal(program(*arrays), fn(*arrays), strict=True)
    return program


@pytest.mark.parametrize(
    ("fn", "shape"),
    [
        (lambda x: x.sum(1), (1009, 67)),
        (lambda x: x.sum(0), (4099, 67)),
        (lambda x: x.sum(), (263, 257)),
        (lambda x: x.sum((1, 2)), (3, 7, 7, 132)),
        (lambda x: x.sum((0, 2)), (501, 2, 67)),
        (lambda x: x.T.max(1, keepdims=True), (1009, 21)),
        (lambda x: x[::-1, 1:].min(), (263, 257)),
    ],
    ids=["rows", "columns", "all", "pooling", "runs", "transposed", "sliced"],
)
def test_each_term_is_taken_once_in_any_order_of_memory(fn, shape, schedules):
    (x,) = small_integers(shape)
    x.flat[-1], x.flat[1] = 9, -9
    assert_exact(fn, x)


@pytest.mark.parametrize(("shape", "axis"), [((701, 131), 0), ((3, 35_003), 1)])
def test_a_first_stage_reads_whole_lines_once_and_has_no_race(shape, axis, large_gpu):
    program = cf.fuse(lambda x: x.sum(axis), cf.Spec(shape))
    assert names(program) == ["partial_sum", "sum_kernel"]
    first, second = (program.trace(kernel=n) for n in range(2))
    assert not (first.races or first.violations or second.races or second.violations)
    assert (second.stores["out"] == 1).all()
    # Idle items repeat the last tile.
    assert (first.loads["x"][:, :-1] == 1).all()
    # A warp of float4 covers 8 lines, and one more where a row starts inside a line.
    assert max(site.cache_lines for site in first.sites if site.tensor == "x") <= 9


@pytest.mark.parametrize("boundary", STRATEGIES)
def test_a_shared_tile_takes_a_ragged_edge_and_a_tail(boundary):
    x, bias = small_integers((23, 11), (11,))
    options = {"tile": (1, 4), "work_group": (3, 2), "boundary": boundary}
    program = assert_exact(lambda x, bias: (x * x).sum(0) - x.max(0) + bias, x, bias, **options)
    assert "SHARERS 3" in program.source
    assert not program.trace().races


def test_shared_rows_are_right_at_every_leftover():
    program = cf.fuse(lambda x: x.sum(1), cf.Spec((5, 9)), tile=(2, 1), work_group=(2, 3), k0=2)
    assert "SHARERS 3" in program.source
    assert program.sweep(progress=False).ok


def test_sharers_agree_under_oclgrind(simulator):
    (x,) = small_integers((5, 37))
    program = cf.fuse(lambda x: x.var(0) + x.max(0), x, tile=(1, 4), work_group=(4, 4))
    assert "SHARERS 4" in program.source
    simulated(simulator, program, x)


@pytest.mark.parametrize("axis", [None, 0])
def test_a_long_sum_keeps_its_accuracy_and_its_bits(axis, schedules):
    x = np.random.default_rng(0).uniform(1, 2, (2**20, 3)).astype(np.float32)
    program = cf.fuse(lambda x: x.sum(axis), x)
    got = program(x)
    np.testing.assert_allclose(got, x.sum(axis, float), rtol=4 * np.finfo(np.float32).eps)
    assert all(program(x).tobytes() == got.tobytes() for _ in range(3))


def test_a_nan_in_any_part_reaches_the_maximum(schedules):
    x = np.zeros((3, 40_001), np.float32)
    x[0, 0] = x[2, -1] = np.nan
    assert_exact(lambda x: x.max(1), x)


def test_both_passes_of_a_long_variance_take_two_stages(schedules):
    program = cf.fuse(lambda x: x.var(0), cf.Spec((4099, 64)))
    assert [name.startswith("partial_") for name in names(program)] == [True, False] * 2
    assert_right(program)


def test_the_operators_before_a_long_sum_need_no_temporary(schedules):
    x, y = small_integers((4099, 64), (64,))
    program = assert_exact(lambda x, y: abs(x - y).sum(0), x, y)
    assert program.cost().temporary_bytes < x.nbytes / 16


@pytest.mark.parametrize("axis", [0, 1, 2, (1, 2), None], ids=str)
def test_the_options_that_a_kernel_reports_give_the_same_kernel(axis, schedules):
    plan = cf.fuse(lambda x: x.sum(axis), cf.Spec((9, 1031, 24)))._plan
    again = replan(pinned(plan))
    assert [each.source for each in again.launches] == [each.source for each in plan.launches]


def test_the_explorer_shows_which_terms_a_sharer_reads():
    program = cf.fuse(lambda x: x.sum(1), cf.Spec((3, 16)), work_group=(1, 4), k0=2)
    explorer = cf.explore(program, work_item=(2, 1))
    explorer._model.worker.wait()
    assert (explorer.view, explorer.work_item) == ("accesses", (2, 1))
    loads = program.trace().work_item(2, 1).loads["x"]
    assert np.asarray(loads).tolist() == [[2, 2], [2, 3], [2, 10], [2, 11]]

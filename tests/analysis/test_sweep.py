"""A sweep covers what it claims, and is never more lenient than a check."""

import numpy as np
import pytest

import clfuse as cf
from clfuse.analysis.sweep import run
from clfuse.analysis.sweep.dimensions import at_shape, dimensions_of
from clfuse.program import plan_of


def planned(program):
    """The plan at each shape of the program's sweep. Nothing is built."""
    plan = plan_of(program)
    dimensions = dimensions_of(plan)
    tally = run._choose(plan, dimensions, tuple(each.extent.size for each in dimensions))
    shapes = [*tally.grid.shapes(), *(shape for each in tally.further.values() for shape in each)]
    return [at_shape(plan, dimensions, shape) for shape in shapes], tally


def centre_columns(x):
    return x - x.mean(0, keepdims=True)


def test_a_fault_in_a_lesser_kernel_is_found():
    options = {"boundary": "partial_last", "mistake": "no_edge", "k0": 2}
    program = cf.fuse(centre_columns, cf.Spec((5, 37)), **options)

    def stop_at_a_failure(share, words):
        if len(seen) == 2:
            raise KeyboardInterrupt
        seen.append(words)

    seen = []
    assert not program.check().ok
    assert program.sweep(progress=stop_at_a_failure).smallest_failure == (1, 1, 3)


def two_layers(x, w, v):
    return cf.relu(x @ w) @ v


@pytest.mark.parametrize(
    "program",
    [
        lambda: cf.fuse(centre_columns, cf.Spec((5, 37)), k0=2),
        lambda: cf.fuse(
            two_layers, *map(cf.Spec, [(9, 5), (5, 7), (7, 6)]), tile=(2, 2), k0=2
        ).replace(kernel=0, tile=(3, 5), k0=3, work_group=(2, 2)),
    ],
    ids=["centred columns", "two layers"],
)
def test_each_kernel_keeps_its_schedule_and_meets_all_its_leftovers(program):
    program = program()
    plans, _ = planned(program)
    for place, own in enumerate(plan_of(program).kernels):
        kernels = [plan.kernels[place] for plan in plans if len(plan.kernels) == 2]
        tile, work_group = own.schedule.tiling.tile, own.schedule.work_group
        assert {(k.schedule.tiling.tile, k.schedule.work_group) for k in kernels} == {
            (tile, work_group)
        }
        for letter, step in zip("MNK", (*tile, own.schedule.k0), strict=True):
            sizes = {d.value for k in kernels for d in k.function.defines if d.name == letter}
            assert not sizes or {n % step for n in sizes if n >= step} == set(range(step))


def test_the_shapes_have_several_groups_on_each_axis_and_unequal_sizes():
    options = {"tile": (2, 2), "work_group": (4, 4), "k0": 2}
    program = cf.fuse(lambda x, w: x @ w, cf.Spec((1, 6, 6)), cf.Spec((1, 6, 6)), **options)
    plans, _ = planned(program)
    assert plans[-1].tensors == plan_of(program).tensors
    (kernel,), (batch, m, k) = plans[-2].kernels, plans[-2].tensors["x"].shape
    assert all(n > size for n, size in zip(kernel.grid, (4, 4, 1), strict=True))
    assert len({batch, m, k, plans[-2].tensors["out"].shape[2]}) == 4


def test_a_fault_beyond_the_first_work_group_is_found():
    def build(w, x, out):
        with w.if_(w.global_id(0) < x.shape[0]):
            w.store(out, w.global_id(0), w.load(x, w.local_id(0)))

    program = cf.kernel(build, cf.Spec(20), reference=lambda x: x, work_group=(1, 8))
    sweep = program.sweep(progress=False)
    assert [sizes for sizes, passed in sweep.results.items() if not passed] == [(1, 16), (1, 20)]
    assert "The smallest is N = 16" in repr(sweep)
    assert sweep.plot().get_label().endswith("2 of 5 shapes failed")


def test_a_fault_at_the_programs_own_shape_alone_is_found():
    def build(w, x, out):
        w.store(out, w.global_id(0), w.load(x, w.global_id(0)) + (x.shape[0] == 11))

    sweep = cf.kernel(build, cf.Spec(11), reference=lambda x: x).sweep(progress=False)
    assert sweep.smallest_failure == (1, 11)


def test_a_huge_shape_is_cut_down_to_the_same_leftovers_and_says_so():
    options = {"tile": (2, 4), "work_group": (2, 8)}
    plans, tally = planned(cf.fuse(cf.relu, cf.Spec((9001, 20003)), **options))
    rows, columns = plans[-1].tensors["out"].shape
    assert run.MAX_CELLS // 4 < rows * columns <= run.MAX_CELLS
    assert (rows % 4, columns % 32) == (9001 % 4, 20003 % 32)
    assert f"M = {rows:,}, N = {columns:,}" in tally.notes[0]


@pytest.mark.parametrize("from_size", [1, 9], ids=["everywhere", "at its own shape"])
def test_a_sweep_that_could_hide_a_fault_does_not_pass(from_size):
    # Any kernel that stores zeros is right for a result that is constant.
    def fn(x):
        return x * (0 if len(x) >= from_size else 2)

    sweep = cf.fuse(fn, cf.Spec(9), tile=(1, 1), work_group=(1, 1)).sweep(progress=False)
    assert not sweep.ok and sweep.smallest_failure is None
    assert repr(sweep).startswith("Inconclusive")
    assert ("not the program's own" in repr(sweep)) == (from_size == 9)


def test_the_text_of_a_variance_is_right_at_other_lengths():
    program = cf.fuse(lambda x: x.var(-1), cf.Spec((8, 36)), k0=4, work_group=(1, 1))
    sweep = program.with_source(program.source).sweep(progress=False)
    assert sweep.ok and len({n for _, n in sweep.results}) > 2


def test_a_sweep_seeks_values_for_the_far_ends_of_a_clip():
    def saturated(x, y):
        return np.clip(x * y // 4096, -128, 127)

    spec = cf.Spec(9, np.int32)
    sweep = cf.fuse(saturated, spec, spec, tile=(1, 2), work_group=(1, 1)).sweep(progress=False)
    assert repr(sweep).startswith("All ")

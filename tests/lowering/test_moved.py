"""Kernels that fetch cells by formula."""

import os

import numpy as np
import pytest
from like_numpy import like_numpy, numbers, refusal
from random_moves import random_moves
from support import assert_right, assert_traces_clean, generic_source, simulated, small_integers

import clfuse as cf
from clfuse.analysis.sweep.dimensions import at_shape, dimensions_of
from clfuse.runtime.job import job_inputs, plain_job

CASES = int(os.environ.get("CLFUSE_CASES", 24))
BOUNDARIES = ["partial_first", "partial_last", "overlap", "guard", "pad"]
TABLE, IDS = numbers(9, 20), np.array([[3, -9, 8], [0, 3, -1]])


def laplacian(u):
    return np.roll(u, 1, 0) + np.roll(u, -1, 1) - 2 * u


def blur(image):
    padded, (height, width) = np.pad(image, 1, "edge"), image.shape
    return sum(padded[i : i + height, j : j + width] for i in range(3) for j in range(3))


def doubled(a, b):
    return np.concatenate([a, b], 1) * 2


def embed(table, ids):
    return table[ids] * 2


def test_random_moves_are_right_and_stay_inside_under_oclgrind(simulator):
    for seed in range(CASES):
        fn, args, text = random_moves(seed)
        tile = (1 + seed % 3, [1, 2, 3, 4, 7, 16][seed // 2 % 6])
        options = {"tile": tile, "boundary": BOUNDARIES[seed % 5]} if seed % 4 else {}
        (got,) = simulated(simulator, cf.fuse(fn, *args, **options), *args)
        np.testing.assert_array_equal(got, fn(*args), f"{text}{options}", strict=True)


@pytest.mark.parametrize(("fn", "vectors"), [(laplacian, 3), (blur, 9), (doubled, 2), (embed, 1)])
def test_moves_are_one_kernel_whose_inner_tiles_load_vectors(fn, vectors):
    specs = [cf.Spec((40, 50)), cf.Spec(40, int) if fn is embed else cf.Spec((40, 50))]
    source = generic_source(fn, *specs[: fn.__code__.co_argcount], tile=(1, 8))
    assert (source.count("__kernel"), source.count("vload8(")) == (1, vectors)
    assert "tmp" not in source


def test_views_of_coordinates_and_constants_take_no_memory():
    def weighed(x):
        rows, columns = np.meshgrid(np.arange(300) * 0.5, np.arange(200), indexing="ij")
        return x * rows[::-1] + columns + np.pad(np.ones((298, 198)), 1)

    assert len(cf.jit(weighed).program(np.ones((300, 200))).kernels) == 1


def test_moves_run_in_reductions_and_in_the_tail_of_a_product(schedules):
    def mixed(a, b, ids):
        tail = np.tril(a @ b) + np.roll(b, 3, 1)[ids]
        wide = np.pad(a, ((0, 0), (2, 3)), "reflect")
        return tail, wide - wide.max(1, keepdims=True), np.roll(a, 1).sum(0), np.roll(a, 1, 1) @ b

    args = (*small_integers((13, 21), (21, 19)), np.arange(13) * 5 % 21 - 9)
    program = cf.fuse(mixed, *args)
    assert len(program.kernels) == 5  # Only the operand of the last product goes through memory.
    for got, expected in zip(program(*args), mixed(*args), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_a_trace_shows_the_cells_that_were_gathered():
    trace = cf.fuse(embed, TABLE, IDS, tile=(1, 4)).trace(TABLE, IDS)
    assert (trace.loads["table"] == np.bincount(IDS.ravel() % 9)[:, None]).all()


@pytest.mark.parametrize(
    "fn",
    [
        embed,
        lambda table, ids: table[ids + 1] - table[ids - 1],
        lambda table, ids: table.ravel()[ids[0] * 20 + ids[1]],
        lambda table, ids: table[ids, (table[0, :3] * 19).astype(int)],
    ],
)
def test_made_up_indices_are_in_range(fn):
    program = cf.fuse(fn, cf.Spec(TABLE.shape), cf.Spec(IDS.shape, np.int32))
    assert program.check().ok and program.time(repeats=1).median > 0
    assert_traces_clean(program)


def test_a_gather_written_by_hand_is_given_no_negative_index():
    def build(w, table, ids, out):
        row, col = w.tile_origin()
        w.store(out, (row, col), w.load(table, (w.load(ids, row), col), w.tile_shape) * 2)

    assert cf.kernel(build, TABLE, cf.Spec(30, np.int32), reference=embed, tile=(1, 4)).check().ok


def test_check_finds_a_kernel_that_forgets_negative_indices():
    program = cf.fuse(embed, TABLE, IDS)
    assert not program.with_source(program.source.replace("index32 < 0", "false")).check().ok


@pytest.mark.parametrize("fn", [embed, lambda table, ids: (table[ids * 1], table + 1)[1]])
def test_an_index_out_of_range_raises_however_the_program_is_run(fn):
    program, wrong = cf.fuse(fn, TABLE, IDS), np.where(IDS == 8, 2**32 + 1, IDS)
    there = cf.fuse(np.positive, wrong).on_device(wrong)
    runs = [program, program.on_device, program.check, program.trace, cf.jit(fn)]
    for run, ids in [*((run, wrong) for run in runs), (program.on_device, there)]:
        with pytest.raises(
            IndexError, match=f"index {2**32 + 1} is out .* 0 with size 9\n.*table.ids"
        ):
            run(TABLE, ids)
    np.testing.assert_array_equal(program.on_device(TABLE, IDS).get(), fn(TABLE, IDS))


def test_a_wrong_index_reads_nothing_outside(simulator):
    plan = cf.fuse(embed, TABLE, IDS)._plan
    wrong = np.array([[9, -10, 2**31], [-(2**31), 2**63 - 1, -(2**63)]])
    assert (
        simulator.findings(plain_job(plan), job_inputs(plan, {"table": TABLE, "ids": wrong})) == []
    )


def test_of_many_computed_indices_the_first_wrong_one_is_named_and_nothing_is_written_back():
    @cf.jit
    def step(x, ids):
        x += x[ids + 1]

    x, ids = np.ones(70_000, np.float32), np.zeros(70_000, np.int32)
    ids[[500, 60_000]] = -70_002, 80_000
    with pytest.raises(IndexError, match="index -70001 "):
        step(x, ids)
    assert (x == 1).all()
    step(x, ids * 0)
    assert (x == 2).all()


def test_moves_read_the_old_cells_of_an_array_that_they_update():
    def advect(u, order):
        for _ in range(5):
            u[1:-1] = np.roll(u, 1, 1)[1:-1] + u[1:-1]
            u[0] = u[0][order]

    jitted = like_numpy(advect, *small_integers((6, 40)), np.arange(40)[::-1].copy())
    program = jitted.program(*small_integers((6, 40)), np.arange(40))
    assert len({kernel.source for kernel in program.kernels}) <= 8
    assert_right(program)


def test_a_loop_over_gathers_shares_its_kernel():
    def picked(x, ids, out):
        padded = np.pad(x, 1)
        for i in range(40):
            out[i] = x[i, ids] + x[[i, 0], :3].sum(0)[0] + padded[i, :3]

    program = cf.jit(picked).program(numbers(40, 9), IDS[0], numbers(40, 3))
    assert len({kernel.source for kernel in program.kernels}) < 15  # for 40 steps


def test_a_loop_over_shifts_or_windows_shares_its_kernels():
    def correlated(x, out):
        twice = np.concatenate([x, x])
        for k in range(90):
            out[0, k] = (x * np.roll(x, k)).sum()
            out[1, k] = (x * twice[k : k + len(x)]).sum()

    program = cf.jit(correlated).program(numbers(200), numbers(2, 90))
    assert len({kernel.source for kernel in program.kernels}) < 20  # for 180 steps


def test_a_shift_may_come_at_run_time():
    def aligned(x, k):
        return np.roll(x, (k, -np.argmax(x[0])), (0, 1))

    program = cf.fuse(aligned, TABLE, 0, tile=(2, 4))
    for k in (-11, 4):
        np.testing.assert_array_equal(program(TABLE, k), aligned(TABLE, k))


def test_a_gather_raises_even_if_the_function_computes_nothing():
    def looked_up(table):
        table[IDS + 1]

    with pytest.raises(IndexError, match="index 9 "):
        cf.jit(looked_up)(TABLE)
    assert cf.jit(looked_up)(numbers(10)) is None


def test_a_row_at_a_computed_index_is_never_silently_a_copy():
    def changed(x, ids):
        row = x[ids[0, 0]]
        row += 1

    def read_late(x, ids):
        row = x[ids[0, 0]]
        x += 1
        return row * 2

    like_numpy(changed, TABLE.copy(), IDS)
    assert "view" in refusal(read_late, TABLE.copy(), IDS, at="row = x[ids[0, 0]]")
    like_numpy(lambda x, ids: x[ids[0, 0]].copy().__iadd__(1), TABLE, IDS)


@pytest.mark.parametrize("fn", [laplacian, blur, doubled, embed])
def test_a_sweep_changes_the_sizes_of_moves(fn):
    specs = [cf.Spec((3, 5)), cf.Spec(3, int) if fn is embed else cf.Spec((3, 2))]
    plan = cf.fuse(fn, *specs[: fn.__code__.co_argcount], tile=(1, 2))._plan
    assert at_shape(plan, dimensions_of(plan), (4, 9, 1)).tensors["out"].shape == (4, 9)

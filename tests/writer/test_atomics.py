"""Kernels whose work-items cooperate: atomics, grids of their own, and halving strides."""

import contextlib

import numpy as np
import pytest

import clfuse as cf
from clfuse.core.errors import OptionError, UnsupportedError, WriterError
from clfuse.program import plan_of

BINS, GROUP = 8, 16


def histogram(w, x, out):
    item = w.let("item", w.local_id(0))
    counts = w.local("counts", (BINS,), np.int32)
    w.store(counts.sampler(cols="skip"), (item,), 0)
    w.barrier()
    with w.if_(w.global_id(0) < x.shape[0]):
        w.atomic_add(counts, (w.cast(w.load(x, (w.global_id(0),)), np.int32) & (BINS - 1),), 1)
    w.barrier()
    with w.if_(item < BINS):
        w.atomic_add(out, (item,), w.load(counts, (item,)))


def counted(x):
    return np.bincount(x % BINS, minlength=BINS).astype(np.int32)


def histogram_of(size, **options):
    options = {"grid": lambda x: x.shape[0], "work_group": (1, GROUP), "start": 0, **options}
    return cf.kernel(histogram, cf.Spec(size, np.uint8), reference=counted, **options)


def test_a_histogram_counts_afresh_in_each_call():
    prog, x = histogram_of(100), np.random.default_rng(0).integers(0, 256, 100, np.uint8)
    assert prog(x).tolist() == prog(x).tolist() == counted(x).tolist()
    assert prog.check().ok
    assert prog.kernels[0].global_size == (112, 1)
    assert not plan_of(prog).main.is_tiled
    assert "old" not in prog.source
    # Each of 7 groups reads and writes 8 counts.
    assert (prog.cost().bytes_loaded, prog.cost().bytes_stored) == (100 + 7 * 32, 7 * 32)


def test_a_histogram_that_starts_from_nothing_is_wrong():
    assert not histogram_of(100, start=None).check().ok


def test_a_sweep_follows_a_grid_that_is_a_function_and_refuses_one_that_is_not():
    assert histogram_of(20).sweep(progress=False).ok
    rounded_down = histogram_of(32, grid=lambda x: x.shape[0] // GROUP * GROUP)
    assert not rounded_down.sweep(progress=False).ok
    with pytest.raises(UnsupportedError, match="grid=lambda"):
        histogram_of(20, grid=20).sweep(progress=False)


def total(w, x, out):
    item = w.let("item", w.local_id(0))
    sums = w.local("sums", (GROUP,))
    w.store(sums, (item,), w.load(x.sampler(cols="clamp_to_border"), (w.global_id(0),)))
    with w.doubling("stride", 1, GROUP) as stride:
        w.barrier()
        with w.if_(item % (2 * stride) == 0):
            w.store(sums, (item,), w.load(sums, (item,)) + w.load(sums, (item + stride,)))
    with w.if_(item == 0):
        w.atomic_add(out, (), w.load(sums, (0,)))


def test_a_tree_reduction_adds_floats_across_groups():
    prog = cf.kernel(
        total, cf.Spec(70), reference=lambda x: x.sum(), grid=70, work_group=(1, GROUP), start=0
    )
    assert prog(np.arange(70, dtype=np.float32)) == 69 * 70 / 2
    assert prog.check().ok
    assert "if (item % (2 * stride) == 0)" in prog.source


def scan_rows(w, x, out):
    """Brent and Kung's scan, in the result itself. A group takes a row, and rows may be idle."""
    row, item, size = w.let("row", w.global_id(1)), w.let("item", w.local_id(0)), x.shape[1]
    with w.if_(row >= x.shape[0]):
        w.return_()
    w.store(out, (row, 2 * item), w.load(x, (row, 2 * item), (1, 2)))

    def add(source, target):
        w.barrier(global_memory=True)
        with w.if_(target < size):
            w.store(out, (row, target), w.load(out, (row, source)) + w.load(out, (row, target)))

    with w.doubling("stride", 1, size) as stride:
        last = w.let("last", 2 * stride * (item + 1) - 1)
        add(last - stride, last)
    with w.halving("stride", size // 4) as stride:
        last = w.let("last", 2 * stride * (item + 1) - 1)
        add(last, last + stride)


def test_a_scan_reads_its_own_result_between_global_fences():
    x = np.random.default_rng(1).integers(-9, 9, (3, 16), np.int32)
    prog = cf.kernel(
        scan_rows, x, reference=lambda x: x.cumsum(1, np.int32), grid=(4, 8), work_group=(1, 8)
    )
    assert np.array_equal(prog(x), x.cumsum(1))
    assert prog.check(x).ok
    assert "CLK_GLOBAL_MEM_FENCE" in prog.source
    # For each row: 16 copies, 8 + 4 + 2 + 1 sums going up, and 1 + 3 + 7 coming down.
    assert (prog.cost().bytes_stored, prog.cost().is_estimate) == (3 * 4 * (16 + 15 + 11), False)


def test_each_atomic_changes_a_tile_and_gives_what_its_cells_held():
    def build(w, x, cells, held):
        values, edge = w.load(x, (0, 0), (2, 3)), cells.sampler(cols="skip", border=-1)
        first = w.row_numbers(2) == 0
        olds = [
            w.atomic_add(edge, (0, 1), values),
            w.atomic_min(cells, (0, 0), values * 2, where=first),
            w.atomic_max(cells, (0, 0), values * 2),
            w.atomic_compare_exchange(cells, (0, 0), 8, values),
            w.atomic_exchange(cells, (1, 0), values[0]),
        ]
        w.atomic_add(edge, (0, 1), values * 100)
        for number, old in enumerate(olds):
            w.store(held, (number, 0, 0), old)

    x = np.arange(1, 7, dtype=np.int32).reshape(2, 3)
    prog = cf.kernel(build, x, reference=lambda x: (x, np.stack([x] * 5)), grid=1, start=(5, 9))
    cells, held = prog(x)
    assert held.tolist() == [
        [[5, 5, -1], [5, 5, -1]],
        [[5, 6, 7], [0, 0, 0]],
        [[2, 4, 6], [5, 9, 10]],
        [[2, 4, 6], [8, 10, 12]],
        [[4, 10, 12], [9, 9, 9]],
    ]
    assert cells.tolist() == [[2, 104, 206], [1, 402, 503]]


def test_a_barrier_may_depend_on_a_local_cell_that_the_whole_group_reads():
    def build(w, x, out, place=lambda w: 0):
        flags = w.local("flags", (4,), np.int32)
        with w.if_(w.load(flags, (place(w),)) > 0):
            w.barrier()

    options = {"reference": lambda x: x, "work_group": (1, 4)}
    assert "barrier" in cf.kernel(build, cf.Spec(4), **options).source
    with pytest.raises(WriterError, match="must reach a barrier"):
        cf.kernel(lambda *args: build(*args, lambda w: w.local_id(0)), cf.Spec(4), **options)


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda w, x, out: w.atomic_add(x, (0,), 1), "is an input"),
        (lambda w, x, out: w.atomic_min(out, (0,), 1), "int32 or uint32, but out holds float32"),
        (lambda w, x, out: w.atomic_add(out, (0,), w.global_id(0)), "w.cast"),
        (lambda w, x, out: w.halving("s", 8, -1), "stop of halving"),
        (lambda w, x, out: w.doubling("s", 0, 8), "start of doubling"),
    ],
)
def test_a_misuse_names_its_cause(misuse, words):
    with pytest.raises(cf.ClfuseError, match=words):
        cf.kernel(misuse, cf.Spec(4), reference=lambda x: x)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"grid": (1, 2, 3, 4)}, "rows, columns"),
        ({"grid": 2.5}, "whole number"),
        ({"grid": lambda: 4}, r"calls grid\(x\)"),
        ({"start": 0.5}, "does not fit out"),
        ({"start": 2**40}, "does not fit out"),
        ({"start": (0, 0)}, "one for each of out"),
        ({"start": "0"}, "must be a number"),
    ],
)
def test_a_bad_grid_or_start_is_refused(options, words):
    with pytest.raises(OptionError, match=words):
        histogram_of(20, **options)


@pytest.mark.parametrize("returns", [True, False])
def test_a_group_may_skip_its_barriers_and_one_item_still_ends_alone(returns):
    def row_sums(w, x, out):
        row, item, sums = w.global_id(1), w.local_id(0), w.local("sums", (8,), np.int32)
        if returns:
            with w.if_(row >= 2):
                w.return_()
        with contextlib.nullcontext() if returns else w.if_(row < 2):
            w.store(sums, (item,), w.load(x, (row, w.global_id(0))))
            with w.halving("stride", 4) as stride:
                w.barrier()
                with w.if_(item < stride):
                    w.store(sums, (item,), w.load(sums, (item,)) + w.load(sums, (item + stride,)))
            if returns:
                with w.if_(item > 1):
                    w.return_()
            with w.if_(item == 0):
                w.atomic_add(out, (row,), w.load(sums, (0,)))

    x = np.arange(32, dtype=np.int32).reshape(2, 16)
    launch = {"grid": (3, 16), "work_group": (1, 8), "start": 0}
    prog = cf.kernel(row_sums, x, reference=lambda x: x.sum(1, np.int32), **launch)
    assert prog.trace(x).stores["out"].tolist() == [2, 2]
    assert prog.check(x).ok

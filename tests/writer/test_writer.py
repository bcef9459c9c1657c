"""Kernels written by hand equal NumPy, on the main device and under Oclgrind."""

import math

import numpy as np
import pytest
from random_programs import DTYPES
from support import simulated, small_integers

import clfuse as cf
from clfuse.core.errors import WriterError

ROWS, COLUMNS = 8, 12


def everything(w, x, picks, scale, maths, numbers, flags, products, moved, shared):
    """Each construct of the writer, on 2×4 tiles, in groups of 2×3."""
    row, col = w.tile_origin()
    at, shape = (row, col), w.tile_shape
    w.comment("Functions of floats, with a row and a column broadcast.")
    t = w.load(x, at, shape)
    total = w.tile("total", shape, value=w.exp(t / 4) + w.log(w.abs(t) + 1) + w.tanh(t))
    total += w.erf(t) - w.sqrt(abs(t)) + w.floor(t) * w.round(t * 3)
    total -= w.min(t, t[0]) + w.max(t, t[:, 1]) * w.clamp(-t, -1, t[1, 2])
    total *= w.select(t > 0, scale, w.constant([1, 2, 3, 4]))
    total /= 2
    total[1] = total[0] + total[1]
    w.store(maths, at, total)

    w.comment("Integers, casts and control flow.")
    n = w.tile("n", shape, np.int32, w.cast(t * 100, np.int32))
    n[:] = w.cast(w.cast(n, np.int8), np.int32) + w.cast(w.cast(n, np.uint8, True), np.int32)
    n ^= (n << 2 | n >> 1) & ~(n // 7 - n % 5)
    with w.if_(w.global_id(0) == 0):
        n += 1
    with w.elif_((w.global_id(0) == 1) & (row != 2)):
        n -= 1
    with w.else_(), w.for_("step", 0, w.global_id(1) + 1) as step:
        n += step
    w.store(numbers, at, n)
    w.store(flags, at, ((t < 0) | (t >= 1)) ^ ~(t <= -1))

    w.comment("Products, with either operand transposed.")
    whole = w.let("whole", w.floor(t))
    acc = w.tile("acc", shape)
    acc += (whole @ whole.T) @ whole
    acc += whole @ (whole.T @ whole)
    w.store(products, at, acc)

    w.comment("Local memory: each item takes the tile of the one opposite in its group.")
    block = w.local("block", (4, 12))
    w.store(block, (w.local_id(1) * 2, w.local_id(0) * 4), t)
    w.barrier()
    opposite = w.load(block, (2 - w.local_id(1) * 2, 8 - w.local_id(0) * 4), shape)
    w.store(shared, at, opposite + w.cast(w.group_id(1), np.float32))

    w.comment("An indirect load, a dilated one, and an early return.")
    gathered = w.load(x, (w.load(picks, (row, 0), (2, 1)), col), shape)
    edge = x.sampler(rows="clamp_to_nearest", cols="clamp_to_border")
    w.store(moved, at, gathered + w.load(edge, at, shape, dilation=(3, 2)))
    with w.if_((row > 0) | (col > 0)):
        w.return_()
    w.print("first", w.constant([[1, 2], [3, 4]], np.int32))


def everything_in_numpy(x, picks, scale):
    t = x.reshape(4, 2, 3, 4).swapaxes(1, 2)  # (item row, item column, 2, 4)
    item_row, item_col = np.indices((4, 3))[..., None, None]
    total = np.exp(t / 4) + np.log(abs(t) + 1) + np.tanh(t)
    total += cf.erf(t) - np.sqrt(abs(t)) + np.floor(t) * np.round(t * 3)
    clamped = np.minimum(np.maximum(-t, -1), t[..., 1:, 2:3])
    total -= np.minimum(t, t[..., :1, :]) + np.maximum(t, t[..., 1:2]) * clamped
    total = total * np.where(t > 0, scale, np.arange(1, 5, dtype=t.dtype)) / 2
    total[..., 1, :] += total[..., 0, :]

    n = (t * 100).astype(np.int32)
    n = n.astype(np.int8) + np.clip(n, 0, 255)
    n ^= (n << 2 | n >> 1) & ~(n // 7 - n % 5)
    looped = item_row * (item_row + 1) // 2
    n += np.where(item_col == 0, 1, np.where((item_col == 1) & (item_row != 1), -1, looped))

    whole = np.floor(t)
    opposite = t[[1, 0, 3, 2], ::-1] + (item_row // 2).astype(t.dtype)
    rows = np.minimum(item_row * 2 + np.arange(2)[:, None] * 3, ROWS - 1)
    dilated = np.pad(x, ((0, 0), (0, 4)))[rows, item_col * 4 + np.arange(4) * 2]
    tiles = total, n, ((t < 0) | (t >= 1)) ^ ~(t <= -1), 2 * whole @ whole.mT @ whole, dilated
    *results, dilated, opposite = (v.swapaxes(1, 2).reshape(x.shape) for v in (*tiles, opposite))
    return *results, x[picks[:, 0]] + dilated, opposite


def test_a_kernel_with_every_construct_equals_numpy(simulator, capfd):
    rng = np.random.default_rng(0)
    # Sixty-fourths, so that float32 and float64 agree on every step.
    x = (rng.integers(-200, 200, (ROWS, COLUMNS)) / 64).astype(np.float32)
    args = x, rng.integers(0, ROWS, (ROWS, 1), np.int32), 1.5
    options = {"tile": (2, 4), "work_group": (2, 3)}
    program = cf.kernel(everything, *args, reference=everything_in_numpy, **options)
    program.check(*args).raise_if_wrong()
    assert program.trace(*args).violations == []
    maths, *exact = everything_in_numpy(*args)
    for results in (program(*args), simulated(simulator, program, *args)):
        np.testing.assert_allclose(results[0], maths, rtol=1e-5, atol=1e-5)
        for got, expected in zip(results[1:], exact, strict=True):
            np.testing.assert_array_equal(got, expected, strict=True)
    assert "first [[1 2] [3 4]]" in simulator.child.printed()
    assert "first [[1 2] [3 4]]" in capfd.readouterr().out


def test_every_scalar_type_has_tiles_and_constants(simulator):
    def build(w, x, *results):
        for out in results:
            value = w.cast(w.load(x, (0, 0), (2, 3)), out.dtype)
            w.store(out, (0, 0), w.max(value, w.constant([[0, 1, 0], [1, 0, 1]], out.dtype)))

    def reference(x):
        return [np.maximum(x.astype(t), np.array([[0, 1, 0], [1, 0, 1]], t)) for t in DTYPES]

    x = np.array([[0, 0, 7], [0, 100, 3]], np.float32)
    program = cf.kernel(build, x, reference=reference, tile=(2, 3))
    assert program.check(x).ok
    simulated(simulator, program, x)


AXES = ["batch", "planes", "rows", "cols"]
PADDING = {
    "skip": {"constant_values": 9},
    "clamp_to_border": {"constant_values": -7},
    "clamp_to_nearest": {"mode": "edge"},
}


@pytest.mark.parametrize("edge", ["", "_min", "_max"])
@pytest.mark.parametrize("action", PADDING)
def test_an_address_mode_on_every_axis_equals_np_pad(simulator, action, edge):
    before, after = 2 * (edge != "_max"), 2 * (edge != "_min")

    def build(w, x, out):
        row, col = w.tile_origin()
        at = w.global_id(2) // out.shape[1], w.global_id(2) % out.shape[1], row, col
        tile = w.tile("tile", w.tile_shape, value=9)
        sampler = x.sampler(**dict.fromkeys(AXES, action + edge), border=-7)
        w.load(sampler, [place - before for place in at], into=tile)
        w.store(out, at, tile)

    def padded(x):
        return np.pad(x, (before, after), **PADDING[action])

    (x,) = small_integers((2, 3, 4, 6))
    program = cf.kernel(build, x, reference=padded, tile=(2, 2))
    np.testing.assert_array_equal(program(x), padded(x))
    assert program.trace().violations == []
    simulated(simulator, program, x)


@pytest.mark.parametrize("mode", ["wrap", "reflect", "symmetric"])
def test_a_repeating_address_mode_equals_np_pad_at_any_distance(simulator, mode):
    def build(w, x, out):
        at = w.tile_origin()
        tile = w.load(x.sampler(rows=mode, cols=mode), [n - 7 for n in at], w.tile_shape)
        w.store(out, at, tile)

    x = np.float32([[1, 2, 3]])
    program = cf.kernel(build, x, reference=lambda x: np.pad(x, 7, mode), tile=(3, 1))
    np.testing.assert_array_equal(simulated(simulator, program, x)[0], np.pad(x, 7, mode))


@pytest.mark.parametrize("mode", ["overlapping_min", "partial_last", "skip_max"])
def test_a_mode_for_partial_tiles_copies_every_size(mode):
    def build(w, x, out):
        (m0, n0), (m, n) = w.tile_shape, x.shape
        at = w.tile_origin()
        if mode == "overlapping_min":
            at = w.overlapping_coordinate("y", 1, m0, m), w.overlapping_coordinate("x", 0, n0, n)
        tile = w.load(x.sampler(rows=mode, cols=mode), at, w.tile_shape)
        w.store(out.sampler(rows=mode, cols=mode), at, tile)

    program = cf.kernel(build, cf.Spec((7, 11)), reference=lambda x: x, tile=(3, 4))
    assert (program.trace().stores["out"] == 1).all()
    assert program.replace(tile=(2, 2)).sweep(progress=False).ok
    assert program.time(repeats=3).median > 0


def test_with_no_mode_an_overrun_is_found():
    def build(w, x, out):
        at = w.tile_origin()
        w.store(out, at, w.load(x, at, w.tile_shape))

    program = cf.kernel(build, cf.Spec((4, 4)), reference=lambda x: x, tile=(1, 2))
    assert program.check().ok
    assert program.sweep(progress=False).smallest_failure == (1, 1)


def test_a_collapsed_sampler_takes_width_and_height_as_one_coordinate():
    def build(w, x, out):
        at = (w.global_id(2), *w.tile_origin())
        source, target = (tensor.sampler(collapse=2, rows="skip") for tensor in (x, out))
        number = w.cast(at[1] + w.row_numbers(4), np.float32)
        w.store(target, at, w.load(source, at, w.tile_shape) + number)

    def reference(x):
        return x + np.arange(15, dtype=np.float32).reshape(3, 5, 1)

    x = cf.Spec((2, 3, 5, 4), strides=(400, 112, 16, 4))
    assert cf.kernel(build, x, reference=reference, tile=(4, 4), collapse=2).check().ok


def test_an_expression_keeps_the_value_it_had_when_it_was_made():
    def build(w, x, out):
        tile = w.load(x, (0, 0), (2, 2))
        earlier, same = tile + 1, w.cast(tile, np.float32)
        tile[:] = tile.T
        with w.for_("n", 0, 2):
            tile += earlier
        w.store(out, (0, 0), tile * same)

    def reference(x):
        return (x.T + 2 * (x + 1)) * x

    assert cf.kernel(build, cf.Spec((2, 2)), reference=reference, tile=(2, 2)).check().ok


def test_a_load_may_overwrite_its_own_coordinate():
    def build(w, x, out):
        tile = w.tile("tile", (1, 2), np.int32, w.constant([1, 0], np.int32))
        w.store(out, 0, w.load(x.sampler(cols="clamp_to_nearest"), tile[0, 0], into=tile))

    x = np.array([9, 4, 7, 1, 2, 3], np.int32)
    assert cf.kernel(build, x, reference=lambda x: x[1:3], tile=(1, 2))(x).tolist() == [4, 7]


def test_an_elif_may_need_steps_of_its_own():
    def build(w, x, out):
        value = w.load(x, w.global_id(0))
        with w.if_(value % 3 == 0):
            value += 1
        with w.elif_(value % 3 == 1):
            value += 10
        w.store(out, w.global_id(0), value)

    def reference(x):
        return x + (x % 3 == 0) + (x % 3 == 1).astype(np.int32) * 10

    assert cf.kernel(build, cf.Spec(30, np.int32), reference=reference).check().ok


def test_a_sweep_reaches_past_the_step_of_a_loop():
    def build(w, x, out):
        length, total = x.shape[0], w.tile("total")
        step = 4 if length >= 4 else 1
        with w.for_("k", 0, length - length % step, step) as k:
            total += sum(w.load(x, k, (1, step))[0, lane] for lane in range(step))
        w.store(out, (), total)

    program = cf.kernel(build, cf.Spec(8), reference=lambda x: x.sum())
    assert program.sweep(progress=False).smallest_failure == (1, 1, 5)


def test_a_cost_that_rests_on_run_time_values_says_so():
    def build(w, x, times, out):
        with w.for_("n", 0, times):
            w.store(out, w.global_id(0), w.load(x, w.global_id(0)))

    cost = cf.kernel(build, cf.Spec(8), 5, reference=lambda x, times: x).cost()
    assert cost.is_estimate and "about" in repr(cost)
    assert not cf.fuse(np.matmul, cf.Spec((9, 7)), cf.Spec((7, 9)), gemm="local").cost().is_estimate


def escaped(w):
    with w.if_(w.global_id(0) > 0):
        return w.tile("inner")


def barrier_in_a_branch(w):
    with w.if_(w.local_id(0) > 0):
        w.barrier()


def barrier_before_a_return(w):
    with w.for_("k", 0, 3) as k:
        w.barrier()
        with w.if_(w.local_id(0) == k):
            w.return_()


def barrier_under_what_comes_to_differ(w):
    count = w.tile("count", dtype=np.int32)
    with w.for_("k", 0, 3):
        with w.if_(count == 0):
            w.barrier()
        count += w.local_id(0)


@pytest.mark.parametrize(
    ("misuse", "words", "line"),
    [
        (lambda w, x: w.tile("a", (2, 4)) + w.tile("b", (3, 4)), "2×4 and 3×4", "w.tile("),
        (lambda w, x: w.tile("a") * w.global_id(0), "float32 and int32", "global_id"),
        (lambda w, x: w.tile("a", (2, 4)) @ w.tile("b", (2, 4)), r"Use \.T", " @ "),
        (lambda w, x: escaped(w) + 1, "block that has ended", "escaped(w) + 1"),
        (lambda w, x: 1 if w.tile("a") else 0, r"with w\.if_", "1 if w.tile"),
        (lambda w, x: range(w.global_id(0)), r"w\.for_", "range("),
        (lambda w, x: math.floor(w.tile("a")), "no Python number", "math.floor"),
        (lambda w, x: w.store(x, (0, 0), 1), "is an input", "w.store(x"),
        (lambda w, x: w.load(x, (0,)), "give 2 coordinates", "w.load(x"),
        (lambda w, x: x[0, 0], r"w\.load", "x[0, 0]"),
        (lambda w, x: w.else_().__enter__(), "right after", "else_"),
        (lambda w, x: barrier_in_a_branch(w), "must reach a barrier", "w.barrier()"),
        (lambda w, x: barrier_before_a_return(w), "must reach a barrier", "w.barrier()"),
        (lambda w, x: barrier_under_what_comes_to_differ(w), "must reach", "w.barrier()"),
        (lambda w, x: w.if_(w.global_id(0) > 0) and None, "nothing on its own", "w.if_("),
        (lambda w, x: w.tile((1, 4)), "is a name", "w.tile((1, 4))"),
        (lambda w, x: w.tile("a") ** 2, "Multiply", "** 2"),
        (lambda w, x: w.tile("a").sum(), "no NumPy array", ".sum()"),
    ],
)
def test_a_misuse_is_an_error_at_the_users_own_line(misuse, words, line):
    with pytest.raises(WriterError, match=words) as caught:
        cf.kernel(lambda w, x, out: misuse(w, x), cf.Spec((4, 4)), reference=lambda x: x)
    place = str(caught.value).splitlines()[-1]
    assert __file__ in place and line in place


def test_a_users_text_stays_text():
    def build(w, x, out):
        w.comment("*/ #error one\n#error two \\")
        w.store(out, (0,), w.tile("kernel; #error", value=w.load(x, (0,))))
        w.print('%s %n "\\')

    assert cf.kernel(build, cf.Spec(1), reference=lambda x: x).check().ok


def test_a_value_loaded_before_a_barrier_is_not_loaded_again_after_it():
    def add_neighbour(w, x, out):
        item, sums = w.let("item", w.local_id(0)), w.local("sums", (32,))
        w.store(sums, (item,), w.load(x, (item,)))
        w.barrier()
        before = w.load(sums, ((item + 31) % 32,))
        w.barrier()
        w.store(sums, (item,), before + w.load(sums, (item,)))
        w.barrier()
        w.store(out, (item,), w.load(sums, (item,)))

    x = np.arange(32, dtype=np.float32)
    prog = cf.kernel(add_neighbour, x, reference=lambda x: x + np.roll(x, 1), work_group=(1, 32))
    assert np.array_equal(prog(x), x + np.roll(x, 1))

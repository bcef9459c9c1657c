"""The steps of an unrolled loop share their kernels."""

import json
from collections import Counter

import numpy as np
import pytest

import clfuse as cf
from clfuse.core.errors import LimitError
from clfuse.graph import recording, watch
from clfuse.lowering import repeats
from clfuse.program import plan_of
from clfuse.runtime import builds, devices, general
from tests.support import small_integers


def launches(program):
    return Counter(kernel.name for kernel in program.kernels)


def products(steps):
    def accumulate(y, a, b, dt):
        for i in range(steps):
            y = y + a[i] @ b * i * (dt * i)
        return y

    return accumulate, (*small_integers((5, 7), (steps, 5, 3), (3, 7)), 0.5)


@pytest.fixture(scope="module")
def loop():
    fn, arguments = products(6)
    return cf.fuse(fn, *arguments, tile=(2, 4)), fn, arguments


def test_steps_that_differ_in_offsets_numbers_and_tensors_are_one_kernel(loop):
    program, fn, (*arrays, _) = loop
    assert program.source.count("__kernel") == 1
    for line in ("launched 6 times", "a_offset = 0, 15, 30, ..., 75", "const float factor,"):
        assert line in program.source
    for dt in (0.5, -2.0):
        np.testing.assert_array_equal(program(*arrays, dt), fn(*arrays, dt))
    assert program.check().ok


def test_a_longer_loop_has_the_same_code():
    def code(steps):
        fn, arguments = products(steps)
        return cf.fuse(fn, *arguments).source.partition("#pragma")[2]

    assert code(5) == code(300)


def test_what_stays_the_same_stays_a_constant_and_neighbours_share_an_offset():
    def smooth(a, b):
        return tuple(b[1] @ b[1].T + a[i] + a[i + 1] * 0.25 for i in range(1, 6))

    source = cf.fuse(smooth, cf.Spec((8, 3)), cf.Spec((2, 3, 4))).source
    assert "a + a_offset + 3" in source
    assert "0.25f" in source
    assert "b_offset" not in source


def test_a_few_like_kernels_keep_their_own_names():
    program = cf.fuse(lambda x, q, k, v: (x @ q, x @ k, x @ v), *[cf.Spec((4, 4))] * 4)
    assert len(launches(program)) == 3


def crossing(a, b):
    """In one step, both reads are of the same cells. In the first, one offset is zero."""
    return tuple((a[i] - 2 * a[4 - i].T) @ b[::-1, i : i + 3] for i in range(5))


def signed_zeros(a, b):
    return tuple((abs(a[0] @ b) + 1) * zero for zero in (0.0, -0.0, 0.0, -0.0))


def other_types(a, b):
    parts = [(a[i] @ b, i) for i in range(4)]
    return tuple(
        ((x > 0) ^ (i > 1)) + x.astype(np.int8) // (i - 1) * np.float16(i) for x, i in parts
    )


def moved(a, b):
    return tuple(
        np.roll(a[i], 1, 0) @ np.concatenate([b[:2, i:][:, :3], a[i, :1]]) for i in range(5)
    )


@pytest.mark.parametrize(
    ("fn", "options"),
    [
        (crossing, {"boundary": "pad", "tile": (2, 2), "gemm": "reshaped"}),
        (signed_zeros, {}),
        (other_types, {}),
        (moved, {}),
    ],
)
def test_shared_kernels_give_numpys_bits(fn, options):
    arrays = small_integers((5, 3, 3), (3, 7))
    program = cf.fuse(fn, *arrays, **options)
    assert max(launches(program).values()) >= 4
    with np.errstate(divide="ignore"):
        for got, expected in zip(program(*arrays), fn(*arrays), strict=True):
            np.testing.assert_array_equal(got, expected, strict=True)
            assert fn is not signed_zeros or (np.signbit(got) == np.signbit(expected)).all()


def test_writes_that_move_share_a_kernel():
    def recurrence(a):
        for j in range(1, a.shape[1]):
            a[:, j] += a[:, j - 1] * (j % 3 - 1)

    (a,) = small_integers((5, 12))
    expected, jitted = a.copy(), cf.jit(recurrence)
    recurrence(expected)
    assert max(launches(jitted.program(a)).values()) >= 9
    jitted(a)
    np.testing.assert_array_equal(a, expected)


def test_an_operand_that_every_step_shares_is_packed_once():
    fn, arguments = products(6)
    plan = plan_of(cf.fuse(fn, *arguments, gemm="reshaped"))
    assert Counter(k.packing.source for k in plan.kernels if k.packing) == {"a": 6, "b": 1}


def test_an_operand_that_changes_is_packed_at_each_step():
    def grow(a, b):
        for i in range(5):
            b[i] = (a @ b)[0]

    program = cf.jit(grow, gemm="reshaped").program(*small_integers((3, 5), (5, 4)))
    packed = [kernel.packing.source for kernel in plan_of(program).kernels if kernel.packing]
    assert (packed.count("a"), len(packed)) == (1, 6)


def test_a_trace_and_steps_show_the_cells_of_their_own_launch(loop):
    program = loop[0]
    loaded = program.trace(kernel=4).loads["a"]
    assert loaded.any(axis=(1, 2)).tolist() == [False] * 4 + [True, False]
    assert program.steps(work_item=(0, 0), kernel=4)[0].values["a_offset"] == 60


def test_options_are_for_one_launch_and_an_edit_for_all(loop):
    program = loop[0]
    tiles = [kernel.options.tile for kernel in program.replace(kernel=2, tile=(1, 7)).kernels]
    assert tiles == [(2, 4)] * 2 + [(1, 7)] + [(2, 4)] * 3
    text = program.source.replace("a_offset + ", "")
    edited = program.with_source(text)
    assert edited.source == text
    assert edited.check().kernel == 1
    assert program.with_source(text, kernel=3).check().kernel == 3


def test_descriptions_name_a_kernel_once(loop):
    program = loop[0]
    assert repr(program).endswith("6 launches of 1 kernel (gemm_multiply_multiply_add)>")
    assert repr(program.explain()).count("gemm_multiply_multiply_add") == 1
    fn, arguments = products(3)
    half = cf.fuse(fn, *arguments, tile=(2, 4)).cost()
    assert program.cost().bytes_loaded == 2 * half.bytes_loaded


def test_an_export_has_one_file_for_a_shared_kernel(loop, tmp_path):
    folder = loop[0].export(tmp_path)
    manifest = json.loads((folder / "manifest.json").read_text())
    assert manifest["format_version"] == 1
    assert len(list(folder.glob("*.cl"))) == 1
    scalars = {each["name"]: each["text"] for each in manifest["scalars"]}
    arguments = (each for launch in manifest["launches"] for each in launch["arguments"])
    offsets = [scalars[each["binds"]] for each in arguments if each["name"] == "a_offset"]
    assert offsets == [str(15 * i) for i in range(6)]


def chain(x, a, steps):
    for i in range(steps):
        x = x * 0.5 + i
    return x


def rows(x, a, steps):
    return sum(a[i % 5] * a[4 - i % 5] + a[i % 3] for i in range(steps))


def sums(x, a, steps):
    return sum((a[:, i % 5] ** 2).sum() for i in range(steps))


def coupled(x, a, steps):
    y = count = x
    for _ in range(steps):
        x, y = x * x - y * y + a, 2 * x * y + a
        count = count + (x * x + y * y < 4)
    return count


def balancing(x, a, steps):
    for _ in range(steps):
        a = a / a.sum(1, keepdims=True)
        a = a / a.sum(0)
    return a


@pytest.mark.parametrize("fn", [chain, rows, sums, coupled, balancing])
def test_a_long_loop_is_cut_into_kernels_that_repeat(fn):
    program = cf.fuse(lambda x, a: fn(x, a, 300), cf.Spec((5, 5)), cf.Spec((5, 5)))
    assert len(launches(program)) <= 12
    assert max(len(box.operators) for box in program.explain().groups) < 128


def test_a_loop_that_was_cut_is_right():
    arrays = small_integers((5, 5), (5, 5))
    program = cf.fuse(lambda x, a: rows(x, a, 90) + chain(x, a, 0), *arrays)
    assert len(program.kernels) > 4
    np.testing.assert_array_equal(program(*arrays), rows(*arrays, 90) + arrays[0])


def test_a_scalar_may_accumulate_over_thousands_of_steps():
    def clock(x, dt):
        t = 0.0
        for _ in range(3000):
            t += dt
        return x * t

    program = cf.fuse(clock, np.ones(3), 0.1)
    for dt in (0.1, 0.25, 0.1):
        np.testing.assert_array_equal(program(np.ones(3), dt), clock(np.ones(3), dt))


def writes(x, dt):
    for i in range(10**9):
        x[i % 3] += 1  # here


def reads(x, dt):
    for i in range(10**9):
        x[i % 3]  # here


def scalars(x, dt):
    for _ in range(10**9):
        dt = dt + 1  # here


def plain(x, dt):
    for _ in range(10**9):  # here
        pass  # here


def triangular(x, dt):
    for i in range(1, len(x)):
        x[i] += x[:i] @ x[:i]  # here


def triangular_then_more(x, dt):
    triangular(x[:16], dt)
    return [x[:n].max() for n in range(2, 12)]


@pytest.mark.parametrize(
    ("fn", "limit"),
    [
        (writes, "500 operators"),
        (reads, "500 operators"),
        (scalars, "500 operators"),
        (plain, "10,000 lines"),
        (triangular, "20 different kernels"),
        (triangular_then_more, "20 different kernels"),
    ],
)
def test_a_loop_past_a_limit_is_refused_at_its_line(fn, limit, monkeypatch):
    monkeypatch.setattr(recording, "MAX_OPERATORS", 500)
    monkeypatch.setattr(watch, "MAX_LINES", 10_000)
    monkeypatch.setattr(repeats, "MAX_KERNELS", 20)
    x = np.ones(40)
    with pytest.raises(LimitError, match=f"(?s)loops unrolled.* over {limit}.*# here"):
        cf.jit(fn)(x, 0.5)
    assert (x == 1).all()


def test_steps_that_differ_in_a_length_share_builds(monkeypatch):
    def substitute(a, x, counts):
        for i in range(len(x)):
            x[i] -= a[i, :i] @ x[:i] * (i % 5 - 2.0) % 7
            counts[i:] += i * 2**33

    def build(*arguments, original=devices.build):
        sources.append(arguments[2])
        return original(*arguments)

    sources = []
    monkeypatch.setattr(devices, "build", build)
    given = [*small_integers((24, 24), 24), np.zeros(24, np.int64)]
    expected, jitted = (
        [x.copy() for x in given],
        cf.jit(substitute, tile=(1, 1), k0=1, work_group=(1, 1)),
    )
    substitute(*expected)
    assert len(launches(jitted.program(*given))) > 40
    jitted(*given)
    for got, wanted in zip(given, expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
    assert sum(source.count("__kernel") for source in sources) < 16


def test_steps_of_many_lengths_have_few_local_sizes():
    def shrink(x):
        for _ in range(60):
            x = x[1:] + x[:-1]
        return x

    kernels = cf.fuse(shrink, cf.Spec(61), tile=(1, 1)).kernels
    assert {kernel.local_size[0] for kernel in kernels} == {1, 2, 4, 8, 16, 32}


def test_many_builds_show_progress_and_outlast_an_interrupt(monkeypatch, capsys):
    def prefixes(x):
        return tuple(x[:n] * 0.8125 for n in range(1, 7))

    def build(self, part, original=builds.Builds._together):
        if len(built) == 1 and not interrupted:
            interrupted.append(True)
            raise KeyboardInterrupt
        built.append(len(part))
        original(self, part)

    built, interrupted, x = [], [], np.arange(6.0)
    monkeypatch.setattr(builds, "MANY", 3)
    monkeypatch.setattr(general, "generalised", lambda *_: ())
    monkeypatch.setattr(builds, "_MOST_TOGETHER", 3)
    monkeypatch.setattr(builds.Builds, "_together", build)
    program = cf.fuse(prefixes, x)
    with pytest.raises(KeyboardInterrupt):
        program(x)
    np.testing.assert_array_equal(np.hstack(program(x)), np.hstack(prefixes(x)))
    assert built == [3, 3]
    shown = "".join(capsys.readouterr())
    assert "Building kernels: 3 of 6" in shown
    assert "Starting kernels: 6 of 6" in shown
    program(x)
    assert not "".join(capsys.readouterr())


def test_a_check_refuses_a_loop_whose_steps_do_not_fit():
    def power(a):
        for _ in range(5000):
            a = a[::-1] + 1
        return a

    program = cf.fuse(power, cf.Spec(2**26, np.uint8))
    with pytest.raises(LimitError, match="results of all 5,000 launches"):
        program.check(np.zeros(2**26, np.uint8))

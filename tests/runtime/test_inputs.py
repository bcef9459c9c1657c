"""Arrays as users hold them, and clear errors for what cannot work."""

import dataclasses
import threading

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from support import affine, operands, small_integers

import clfuse as cf
from clfuse.core.options import Options
from clfuse.core.target import Target
from clfuse.graph.capture import capture
from clfuse.lowering.generated import plan_generated
from clfuse.lowering.plan import Generated
from clfuse.runtime import devices

X = np.arange(35, dtype=np.float32).reshape(5, 7)


def twice(x):
    return x * 2


class Wrapped:
    def __array__(self, dtype=None, copy=None):
        return X


def misaligned():
    return np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)


@pytest.mark.parametrize(
    "held",
    [
        np.asfortranarray(X),
        X[::-1, ::-1].copy()[::-1, ::-1],
        np.repeat(X, 2, axis=1)[:, ::2],
        np.broadcast_to(X[0], X.shape),
        X.astype(">f4"),
        np.frombuffer(X.tobytes(), np.float32).reshape(X.shape),
        misaligned(),
        Wrapped(),
        [list(row) for row in X],
    ],
)
def test_an_awkward_array_gives_the_clean_result(held):
    before = np.array(held)
    for program in (cf.fuse(twice, held), cf.fuse(twice, X)):
        np.testing.assert_array_equal(program(held), before * 2)
        assert program.check(held).ok
    np.testing.assert_array_equal(held, before)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (0, 4)], ids=str)
def test_zero_dimensional_and_empty_arrays(shape):
    x = np.ones(shape, np.float32)
    program = cf.fuse(lambda x: (x + 1, x.sum()), x)
    for got, expected in zip(program(x), (x + 1, x.sum()), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
    assert program.check().ok
    assert program.trace(kernel=0).violations == []
    assert program.time(repeats=2).median > 0 and program.cost().launches


def test_python_scalars_are_weak_run_time_values_and_numpy_scalars_are_strong():
    x = np.arange(3, dtype=np.uint8)
    program = cf.fuse(lambda x, n: x * (n + 1), x, 2)
    np.testing.assert_array_equal(program(x, 100), x * 101, strict=True)
    with pytest.raises(cf.ClfuseError, match="does not fit uint8"):
        program(x, 300)
    strong = np.float64(0.5)
    np.testing.assert_array_equal(cf.fuse(np.add, X, strong)(X, strong), X + strong, strict=True)


def test_arguments_may_be_passed_by_name():
    a, b, bias = small_integers(*operands(3, 3, 3))
    np.testing.assert_array_equal(cf.fuse(affine, a, b, bias)(a, bias=bias, b=b), a @ b + bias)


def test_a_result_never_aliases_an_input():
    first, second = cf.fuse(lambda x: (x, x), X)(X)
    assert not any(np.shares_memory(*pair) for pair in [(first, X), (first, second)])


def test_any_parameter_name_will_do():
    def fn(kernel, half, M0, out, α, acc, row, float4):
        return kernel @ half + M0 * out - α * acc + row * float4

    arrays = small_integers(*[(5, 5)] * 8)
    program = cf.fuse(fn, *arrays, tile=(2, 2))
    np.testing.assert_array_equal(program(*arrays), fn(*arrays))
    assert {"kernel", "half", "M0", "out_", "α"} < program.trace().loads.keys()


def test_a_device_array_is_used_where_it_lies(monkeypatch):
    queue = cl.CommandQueue(cl.Context([devices.choose(None)]))
    whole = pyopencl.array.to_device(queue, X)
    np.testing.assert_array_equal(cf.fuse(twice, X.T)(whole.T), X.T * 2)
    with pytest.raises(cf.ClfuseError, match="as an argument"):
        cf.fuse(lambda x: x + whole, X)
    monkeypatch.setattr("clfuse.runtime.arguments._fetched", None)
    np.testing.assert_array_equal(cf.fuse(twice, X)(whole), X * 2)
    for view in (np.s_[1:, 2::2], np.s_[::-1]):
        np.testing.assert_array_equal(cf.fuse(twice, whole[view])(whole[view]), X[view] * 2)


def test_threads_may_share_a_program():
    arrays = [small_integers(*operands(9, 9, 9), seed=seed) for seed in range(4)]
    program, results = cf.fuse(affine, *arrays[0], gemm="packed"), {}

    def work(number):
        results[number] = [program(*arrays[number]) for _ in range(20)]

    threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for thread in threads:
        thread.start()
    for number, thread in enumerate(threads):
        thread.join()
        np.testing.assert_array_equal(results[number], [affine(*arrays[number])] * 20)


def in_place(x):
    x += 1
    return x


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: cf.fuse(twice, X)(X[:3]), r"shape \(3, 7\).*\(5, 7\).*cf.fuse again"),
        (lambda: cf.fuse(twice, X)(X.astype(float)), "is float64.*fused for float32"),
        (lambda: cf.fuse(twice, X)(X, X), r"takes \(x\), but got 2"),
        (lambda: cf.fuse(twice, X)(y=X), "y by name"),
        (lambda: cf.fuse(twice, X).sweep(progress="bar"), "True, False or a function"),
        (lambda: cf.fuse(twice, X).with_source("\ud800"), "OpenCL source as a string"),
        (lambda: cf.kernel(lambda w, x: None, X, reference=twice), r"build\(writer, x, out\)"),
        (lambda: cf.gemm(X, X), "7 columns and the second 5 rows"),
        (lambda: cf.softmax(X, axis=2), "axis=2 does not fit"),
        (lambda: cf.fuse(affine, X), "cannot take 1 by position"),
        (lambda: cf.fuse(np.matmul, X, X), "7 columns and the second 5 rows"),
        (lambda: cf.fuse(np.add, X, X.T), "cannot broadcast"),
        (lambda: cf.fuse(twice, X, tile=(17, 4)), "from 1 to 16"),
        (lambda: cf.fuse(twice, X, tile=4), r"\(rows, columns\) pair"),
        (lambda: cf.fuse(twice, X, boundary="wrap"), "'wrap'.*'partial_first'"),
        (lambda: cf.fuse(twice, X, tiles=(4, 4)), "Did you mean tile"),
        (lambda: cf.fuse(twice, X, work_group=(4096, 4096)), "Choose a smaller one"),
        (lambda: cf.fuse(twice, X, device="abacus"), "matches no device"),
        (lambda: cf.fuse(lambda x: np.sort(x), X), r"cannot fuse np\.sort"),
        (lambda: cf.fuse(lambda x: np.i0(x), X), r"cannot fuse np\.i0"),
        (lambda: cf.fuse(lambda x: x[x > 0], X), "For a mask use np.where"),
        (lambda: cf.fuse(lambda x: x if x.sum() > 0 else -x, X), r"np\.where.*in place of `if`"),
        (lambda: cf.fuse(in_place, X), r"y = y \+ x"),
        (lambda: cf.fuse(lambda x: None, X), "returned None"),
        (lambda: cf.fuse(twice, np.ma.masked_less(X, 3)), r"\.filled"),
        (lambda: cf.fuse(twice, X * 1j), r"\.real and \.imag"),
        (lambda: cf.fuse(twice, X.astype(object)), "astype"),
        (lambda: cf.fuse(twice, [[1, 2], [3]]), "not a rectangular array"),
        (lambda: cf.fuse(twice, np.ones((1,) * 17)), "the limit is 16"),
        (lambda: cf.fuse(twice, np.broadcast_to(X[0, 0], 2**31)), "32-bit integers"),
        (lambda: cf.fuse(np.add, cf.Spec((2**16, 1)), cf.Spec(2**16)), "32-bit integers"),
    ],
)
def test_bad_input_gets_a_clear_error(attempt, words):
    with pytest.raises(cf.ClfuseError, match=words):
        attempt()


@pytest.mark.parametrize(
    ("lacks", "words"),
    [({"has_float64": False}, r"astype\(np.float32\)"), ({"max_buffer_bytes": 64}, "in parts")],
)
def test_what_a_device_lacks_is_refused_with_a_remedy(lacks, words):
    graph = capture(twice, {"x": cf.Spec(9, np.float64)})
    with pytest.raises(cf.ClfuseError, match=words):
        plan_generated(Generated(graph), twice, Options(), dataclasses.replace(Target(), **lacks))

"""Results that stay on the device, and what a program keeps there."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from numpy.testing import assert_array_equal
from support import small_integers

import clfuse as cf
from clfuse.runtime import devices, resident
from clfuse.runtime.session import session_on

X = np.arange(35, dtype=np.float32).reshape(5, 7)


def step(x, y):
    return (x + y) - y + 1


@pytest.fixture(scope="module")
def program():
    """It has temporaries."""
    return cf.fuse(step, X, X, fusion=False)


@pytest.fixture
def session():
    return session_on(devices.choose(None))


@pytest.fixture
def gate(session):
    """An event that holds back the work that waits for it, until `release`."""
    if devices.target_of(session.device).kind == "simulator":
        pytest.skip("Oclgrind runs a queue when it is flushed.")
    event = cl.UserEvent(session.context)
    yield event
    if not is_done(event):
        release(event)


def release(gate):
    gate.set_status(cl.command_execution_status.COMPLETE)


def is_done(event):
    return event.command_execution_status == cl.command_execution_status.COMPLETE


def test_a_loop_needs_few_buffers_and_leaves_kept_results_alone(program):
    y, kept, buffers = X, {}, set()
    for count in range(1, 41):
        y = program.on_device(y, y=X)
        buffers.add(y.base_data.int_ptr)
        if count % 10 == 0:
            kept[count] = y[1:]  # A view holds the buffer too.
    assert isinstance(y, pyopencl.array.Array) and len(buffers) <= len(kept) + 2
    for count, view in kept.items():
        assert_array_equal(view.get(), X[1:] + count, strict=True)


def test_it_does_not_wait_and_copies_host_arrays_at_once(session, gate):
    program, host = cf.fuse(np.add, X, X), X.copy()
    x = pyopencl.array.to_device(cl.CommandQueue(session.context), X)
    x.add_event(gate)
    y = program.on_device(program.on_device(x, host), host)
    host[:] = 0
    assert y.queue == x.queue and not is_done(y.events[-1])
    release(gate)
    assert_array_equal(y.get(), 3 * X)


def test_work_on_another_queue_stays_in_order(session, gate):
    program = cf.fuse(np.add, X, X)
    x, y, ones = (
        pyopencl.array.to_device(cl.CommandQueue(session.context), array)
        for array in (X, X, np.ones_like(X))
    )
    cl.enqueue_copy(y.queue, y.data, ones.data, wait_for=[gate])
    result = program.on_device(x, y)
    cl.enqueue_copy(y.queue, y.data, x.data)
    release(gate)
    assert_array_equal(result.get(), X + 1)


def test_threads_with_their_own_queues_may_share_a_program(program, session):
    def work(number):
        y = pyopencl.array.to_device(cl.CommandQueue(session.context), X * number)
        for _ in range(30):
            y = program.on_device(y, X)
        return y.get(), program(y, X)

    with ThreadPoolExecutor(3) as pool:
        for number, (last, after) in enumerate(pool.map(work, range(3))):
            assert_array_equal([last, after], [X * number + 30, X * number + 31])


def test_the_host_does_not_run_far_ahead(program, monkeypatch):
    monkeypatch.setattr(resident, "_AHEAD_BYTES", 0)
    first = program.on_device(X, X)
    program.on_device(first, X)
    assert is_done(first.events[-1])


def test_a_result_outlives_its_program():
    x = np.ones(2**20, np.float32)
    y = cf.fuse(step, x, x, fusion=False).on_device(x, x)
    gc.collect()
    assert (y.get() == 2).all()


def test_scalars_tuples_and_results_of_every_kind():
    def fn(x, empty, n):
        return x > n, x.sum(), empty + 1

    arguments = X, np.ones((0, 3), np.int8), 4
    for got, expected in zip(
        cf.fuse(fn, *arguments).on_device(*arguments), fn(*arguments), strict=True
    ):
        assert_array_equal(got.get(), expected, strict=True)


def test_each_waiting_run_keeps_the_scalars_that_it_was_given():
    program, scales = cf.fuse(lambda x, s: 1 / ((x + 1) * s), X, 1.0), [2.0, 2.0, 0.0, -0.0, 2.0]
    results = [program.on_device(X, scale) for scale in scales]
    with np.errstate(divide="ignore"):
        for scale, result in zip(scales, results, strict=True):
            np.testing.assert_allclose(result.get(), 1 / ((X + 1) * scale), rtol=1e-6)


def test_strided_results_and_arguments(program):
    padded = cf.Spec(X.shape, strides=(40, 4), offset=8)
    y = cf.fuse(np.add, X, X, out=padded).on_device(X, X)
    assert (y.strides, y.offset) == (padded.strides, padded.offset)
    assert_array_equal(program.on_device(y, X).get(), 2 * X + 1)


def test_edited_source_gives_device_arrays_too(session):
    program = cf.fuse(np.add, X, X)
    x = pyopencl.array.to_device(cl.CommandQueue(session.context), X)
    y = program.with_source(program.source).on_device(x, X)
    assert y.queue == x.queue
    assert_array_equal(y.get(), 2 * X)


def test_bad_arguments_are_refused(program, session):
    y = program.on_device(X, X)
    with pytest.raises(cf.ClfuseError, match=r"x has shape \(4, 7\)"):
        program.on_device(y[1:], X)
    foreign = pyopencl.array.to_device(cl.CommandQueue(cl.Context([session.device])), X)
    with pytest.raises(cf.ClfuseError, match="different OpenCL contexts"):
        program.on_device(y, foreign)


def test_captured_arrays_are_uploaded_and_packed_once(session, monkeypatch):
    a, b = small_integers((9, 7), (7, 11))
    program = cf.fuse(lambda a: a @ b, a, gemm="packed")
    assert (len(program.kernels), program.cost().temporary_bytes) == (2, 0)
    assert_array_equal(program(a), a @ b)
    launches, there = [], pyopencl.array.to_device(session.queue, a)
    monkeypatch.setattr(session, "on_launch", launches.append)
    monkeypatch.setattr(session, "upload", None)
    assert_array_equal(program.on_device(there).get(), a @ b)
    assert len(launches) == 1


def test_what_a_shared_buffer_held_before_does_not_leak_through_padding():
    a, b, c = small_integers((5, 7), (7, 9), (9, 3))
    program = cf.fuse(lambda a: (a @ b) @ c, a, tile=(4, 4), boundary="pad")
    program(np.full_like(a, np.nan))
    assert_array_equal(program.on_device(a).get(), a @ b @ c)


def test_like_layers_share_a_build_and_dead_temporaries_a_buffer(monkeypatch):
    x, *weights = (each % 2 for each in small_integers((3, 13), *[(13, 13)] * 6))

    def layers(x):
        for w in weights:
            x = x @ w - 3.25
        return x.T * 2

    built, build = [], devices.build
    monkeypatch.setattr(devices, "build", lambda *args: built.append(args[2]) or build(*args))
    program = cf.fuse(layers, x)
    assert_array_equal(program(x), layers(x))
    assert len(built) == 1 and built[0].count("__kernel") < len(weights)
    assert program.cost().temporary_bytes == 2 * x.nbytes


def test_the_steps_of_a_long_loop_are_one_build(monkeypatch):
    def relax(u, rate):
        for _ in range(100):
            u = np.maximum(u[::-1], u.T) - rate
        return u

    built, build = [], devices.build
    monkeypatch.setattr(devices, "build", lambda *args: built.append(args[2]) or build(*args))
    (u,) = small_integers((11, 11))
    program = cf.fuse(relax, u, 0.5)
    assert_array_equal(program(u, 0.25), relax(u, 0.25))
    assert len(program.kernels) == 100 and "".join(built).count("__kernel") == 1

"""Arrays that the function makes, and what is made only of constants."""

import numpy as np
import pytest
from like_numpy import assert_same, like_numpy, numbers

import clfuse as cf
from clfuse.program import plan_of

pytestmark = pytest.mark.usefixtures("no_device")

X = numbers(4, 6)
MADE = [
    "np.zeros(3), np.ones((2, 3), int), np.zeros([2, 2], dtype=np.float32, order='F')",
    "np.full((2, 6), x[0]), np.full(3, t), np.full(3, 2.7, 'i4'), np.full((2, 2), [1, 2])",
    "np.zeros_like(x.T), np.ones_like(x, bool, shape=3), np.full_like(x, t), np.ones_like([1])",
    "np.arange(5), np.arange(1, 2, 0.1), np.arange(9000, -7, -3, dtype=np.float32)",
    "np.arange(2000), np.arange(2000, dtype=np.int16), np.arange(3, step=2)",
    "np.linspace(0, 1, 7), np.linspace(0, t, 5, False), np.linspace(x.min(), x.max(), 4)",
    "np.linspace(x[0], t, 3, axis=1), np.linspace(0, 9, 4, dtype=int)",
    "np.eye(3), np.eye(40, 50, -2, np.int8), np.identity(40), np.tri(3, k=1), np.tri(40, 50, 3)",
    "np.array(x), np.array(x, int), np.asarray([1, 2]), np.array(x[0], ndmin=3)",
    "np.array([x[0], x[1] * 2]), np.array([[t, -t], [1, x[0, 0]]]), np.array([x[0, 0], x[1, 1]])",
    "np.ascontiguousarray(x.T), np.asfortranarray(x), np.ascontiguousarray(t)",
    "np.mgrid[:3, 0:1:4j], *np.ogrid[:2, :3], np.indices((2, 3)), np.indices((40, 30))",
    "np.fromfunction(lambda i, j: i * t + j, (3, 4)), np.r_[0, x[0], 1:3], np.r_[1, 2]",
    "np.float64(x), np.int32(x * 9), np.float32([t, 1]), np.float16([1, 2]), np.bool_(x)",
    "*np.meshgrid(np.arange(3.0), np.arange(2.0)), np.hanning(5), np.diag([1.0, 2.0])",
    "np.linalg.inv(2 * np.eye(3)), np.sort(-np.arange(4.0)), np.cumsum([1.0, 2.0])",
    "np.linspace(0, 1, 5) ** 0.4, np.array([1, 2]) ** 3, np.power(np.array([2.0, 3.0]), t)",
    "np.maximum(x[0, :2], [t, x[1, 1]]), np.mean([x[0], x[1]], 0), np.dot([t, t], x[:2])",
]


@pytest.mark.parametrize("text", MADE)
def test_what_is_made_is_numpys_and_can_hold_a_tensor(text):
    make = eval(f"lambda x, t: [{text}]")

    def changed(x, t):
        arrays = make(x, t)
        for array in arrays:
            array[..., -1] = x[0, 0] + 3
        return arrays

    like_numpy(make, X, 1.5)
    like_numpy(changed, X, 1.5)


def test_empty_and_ndarray():
    def fill(x):
        arrays = np.empty(x.shape), np.empty_like(x), np.ndarray((4, 6), dtype=np.float32)
        for array in arrays:
            array[:2], array[2:] = x[2:], x[:2]
        return arrays

    like_numpy(fill, X)


def test_conversions_copy_only_where_numpy_does():
    def touch(x):
        for n, y in enumerate(
            [np.asarray(x), np.array(x), np.ascontiguousarray(x), np.asarray(x, float)]
        ):
            y[n] += 1
        return np.asarray(x) is x, np.float32(x.sum()), np.float64(x[0, 0])

    like_numpy(touch, X)
    like_numpy(touch, np.asfortranarray(X))


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: (isinstance(x, np.ndarray), isinstance(x[0, 0], np.float32 | int)),
        lambda x: (x.dtype == np.float32, np.float32 == x.dtype, x.dtype in (np.float64,)),
        lambda x: (x.dtype.type is np.float32, {np.float32: 1}[x.dtype.type]),
        lambda x: (np.issubdtype(x.dtype, np.float32), np.issubdtype(np.int8, np.integer)),
        lambda x: (np.finfo(np.float32).eps, np.iinfo(np.uint8).max, np.dtype(np.float16)),
        lambda x: (np.result_type(np.int8, np.float16), x.astype(np.int64), x.sum(dtype=np.double)),
        lambda x: (x.dtype.type(2) * x, x.dtype.type == np.float32, np.float32.__name__),
    ],
)
def test_numpys_types_are_still_types(fn):
    like_numpy(fn, X)


def test_constants_serve_where_python_needs_a_value():
    def steer(x):
        w = np.array([2.0, -1.0, 0.5])
        w[1:] *= 2
        total = x[: int(np.array([1, 2]).sum())] * float(w.max())
        for i in np.arange(3):
            if w[i] > 0 and (w != 0).all():
                total[i] += [10, 20, 30][i] + w.tolist()[i]
        return total, x.reshape(np.array([3, 8])) * w[:1].item(), x[np.arange(3000)[2]] + 1

    like_numpy(steer, X)


def test_numpy_changes_a_constant_where_no_kernel_could():
    def ranked(x):
        w = np.array([3.0, 1, 2, 0, 5, 4])
        head = w[:3]
        w.sort()
        return x * w, head

    like_numpy(ranked, X)


def test_tiny_steps_on_constants_cost_no_kernel():
    def blur(x):
        taps = np.zeros((4, 6))
        for i, j in np.ndindex(4, 6):
            taps[i, j] = np.exp(-(i * i + j * j) / 8)
        taps /= taps.sum()
        return x * (taps - taps.mean(0) * np.linspace(0, 1, 4)[:, None])

    plan = plan_of(like_numpy(blur, X).program(X))
    assert len(plan.kernels) == len(plan.constants) == 1


def test_large_steps_are_kernels_though_no_argument_goes_into_them():
    def heat(n):
        u = np.zeros((n, n))
        for _ in range(2):
            u[0] = 1
            u[1:-1] = (u[:-2] + u[2:]) / 2
        return u[1, 1], u.sum()

    names = {node.name for node in plan_of(like_numpy(heat, 50).program(50)).graph.nodes}
    assert {"add", "sum"} <= names


def test_large_makers_take_no_memory():
    jitted = cf.jit(lambda x: x + np.tri(2000) * np.arange(2000) + np.ones(2000))
    plan = plan_of(jitted.program(cf.Spec((2000, 2000))))
    assert len(plan.kernels) == 1 and not plan.constants and not plan.temporaries


def test_the_likes_work_under_fuse():
    def fn(x):
        return np.zeros_like(x), x + np.full_like(x, 3, np.int8), np.ones_like(x, shape=2)

    assert_same(cf.fuse(fn, X)(X), fn(X))

"""What a function takes from outside is never stale, and NumPy stands in wherever it is named."""

import functools
import importlib
import math
import operator
import sys
import types

import numpy
import numpy as np
import pytest
from like_numpy import assert_same, like_numpy, numbers
from numpy import float32, zeros

import clfuse as cf

pytestmark = pytest.mark.usefixtures("no_device")

X = numbers(4, 6)


def into(blank, x):
    blank[1:] = x[:-1]
    return blank


def halves(x):
    return x if len(x) == 1 else into(np.ones(x.shape), x) + halves(x[: len(x) // 2]).sum(0)


def imports_inside(x):
    import numpy as xp
    from numpy import ones

    return into(xp.zeros(x.shape), x) + into(ones(x.shape), x)


def with_closure():
    import numpy as xp

    def nested(x, n=2):
        return x if not n else nested(into(xp.zeros(x.shape), x), n - 1)

    return nested


def logged(fn):
    @functools.wraps(fn)
    def wrapper(*args):
        return fn(*args)

    return wrapper


@functools.cache
@logged
@np.errstate(all="ignore")
def blank(shape):
    return np.zeros(shape)


SINGLE = functools.partial(np.zeros, dtype=np.float32)
MAKERS = {"ones": lambda shape: np.ones(shape)}


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: into(numpy.zeros(x.shape), x),
        lambda x: into(zeros(x.shape, float32), float32(x)),
        lambda x: into(SINGLE(x.shape), x) + into(MAKERS["ones"](x.shape), x),
        lambda x, make=np.ones: [into(make(x.shape), x * n) for n in range(2)],
        lambda x: into(blank(x.shape), x) + 0,
        functools.partial(halves),
        imports_inside,
        with_closure(),
    ],
)
def test_numpy_stands_in_however_it_is_named(fn):
    like_numpy(fn, X)
    assert np.zeros is zeros is sys.modules["numpy"].zeros and type(np.zeros(1)) is np.ndarray


@pytest.fixture
def helpers(tmp_path, monkeypatch):
    (tmp_path / "own_helpers.py").write_text(
        "import numpy as np\nGAIN = 2.0\ncalls = 0\n"
        "def shifted(x):\n    global calls\n    calls += 1\n"
        "    y = np.zeros(x.shape)\n    y[1:] = x[:-1] * GAIN\n    return y\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield
    del sys.modules["own_helpers"]


def test_a_helper_in_another_module_that_changes(helpers):
    def inside(x):
        from own_helpers import shifted

        return shifted(x)

    first = cf.jit(inside)
    first(X)
    module = importlib.import_module("own_helpers")
    assert module.calls == 1 and module.np is np
    for jitted in (first, cf.jit(lambda x: module.shifted(x))):
        importlib.reload(module)
        like_numpy(jitted, X)
        assert module.calls == 6
        module.GAIN = 5.0
        like_numpy(jitted, X)
        module.shifted = lambda x: x - 1
        like_numpy(jitted, X)


class Scheme:
    order = 2

    def upwind(self, x):
        return into(np.zeros(x.shape), x) * GAINS[0]


GAINS = [1]


def test_members_that_are_found_by_a_string(helpers, monkeypatch):
    module = importlib.import_module("own_helpers")
    jitted = cf.jit(
        lambda x, scheme, names: [
            operator.methodcaller(names[0], x)(scheme) * getattr(scheme, names[1], 0),
            getattr(module, names[2])(x) + hasattr(module, "absent"),
        ]
    )
    args = X, Scheme(), ["upwind", "order", "shifted"]
    like_numpy(jitted, *args)
    for change in (
        lambda: monkeypatch.setattr(Scheme, "order", 3),
        lambda: monkeypatch.setitem(globals(), "GAINS", [5]),
        lambda: setattr(module, "GAIN", 7.0),
    ):
        change()
        like_numpy(jitted, *args)


def test_variables_that_are_rebound_or_changed_in_place():
    rate, table, config = 2.0, numbers(6), types.SimpleNamespace(n=1, weights=[1.0, numbers(6)])

    @cf.jit
    def fn(x):
        return x[config.n :] * rate + table * config.weights[0] + config.weights[1]

    like_numpy(fn, X)
    rate = 3.0
    like_numpy(fn, X)
    table[2] = 9
    like_numpy(fn, X)
    table = numbers(1)
    like_numpy(fn, X)
    config.n = 2
    like_numpy(fn, X)
    config.weights[0] = -0.5
    config.weights[1] *= 2
    like_numpy(fn, X)


def test_a_captured_float_is_in_the_source_until_it_changes(made):
    t, gain = 0.0, 1.75
    jitted = cf.jit(lambda x: x * gain + t)
    for _ in range(4):
        t += 0.5
        like_numpy(jitted, X)
    assert len(made) == 2 and "1.75" in jitted.program(X).source


def test_a_function_keeps_its_attributes():
    @cf.jit
    def count(x):
        count.total += x.sum()

    count.total = np.float32(0)
    count(X), count(X)
    assert_same(count.total, 2 * X.sum())


def test_a_captured_mask_may_give_a_shape():
    mask = X > 0
    jitted = like_numpy(lambda x: x[mask], X)
    mask[0] = True
    like_numpy(jitted, X)


def test_a_captured_array_is_read_at_each_call_unless_its_values_steer(made):
    weights, shifts = numbers(6), np.array([1, 2])
    jitted = cf.jit(lambda x: sum(x[s:][:2] * weights for s in shifts if s > 0))
    for _ in range(3):
        weights += 1
        like_numpy(jitted, X)
    assert len(made) == 1
    shifts[0] = -1
    like_numpy(jitted, X)


def test_changes_to_the_surroundings_are_carried_out():
    total, steps, log = np.zeros(6, np.float32), 0, []

    @cf.jit
    def add(x):
        nonlocal steps
        total[:] += x[steps]
        steps += 1
        log.append(total.copy())

    add(X)
    add(X)
    assert steps == 2
    assert_same([total, log], [X[0] + X[1], [X[0], X[0] + X[1]]])


def test_a_captured_array_that_is_also_an_argument():
    u = X.copy()

    @cf.jit
    def bump(x):
        x += 1
        return u.sum()

    assert_same(bump(X.copy()), X.sum())
    assert_same(bump(u), (X + 1).sum())
    assert_same(bump(u[:2]), X.sum() + 36)


def test_functions_as_arguments_share_a_program_if_their_code_is_the_same(made):
    jitted = cf.jit(lambda f, x: x + f(x))
    for k in (1.0, 2.0):
        like_numpy(jitted, lambda x, k=k: k * x, X)
    assert len(made) == 1
    like_numpy(jitted, np.tanh, X)
    like_numpy(jitted, lambda x: x * math.pi, X)


def test_a_generator_with_a_seed_of_its_own_is_a_constant():
    like_numpy(lambda x: x + np.random.default_rng(3).normal(size=6), X)

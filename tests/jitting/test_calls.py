"""Arguments, results and the cache."""

import collections
import dataclasses
import gc
import inspect
import math
import pickle
import types
import typing
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from like_numpy import assert_same, like_numpy, numbers

import clfuse as cf
from clfuse.jitting.cache import MAX_PROGRAMS

pytestmark = pytest.mark.usefixtures("no_device")

X, Y = numbers(4, 6), numbers(4, 6, seed=1)
Pair = collections.namedtuple("Pair", "a b")


class Moments(typing.NamedTuple):
    mean: object
    spread: object

    def scaled(self):
        return self.mean / self.spread


@cf.jit
def scale(x, by=2.0, *more, shift=0, **named):
    """Scales."""
    return x * by + shift + sum(more) + sum(named.values())


def test_it_is_the_function_by_name_doc_signature_and_pickle():
    assert (scale.__name__, scale.__doc__) == ("scale", "Scales.")
    assert str(inspect.signature(scale)) == "(x, by=2.0, *more, shift=0, **named)"
    assert pickle.loads(pickle.dumps(scale)) is scale
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'x'"):
        scale(by=1.0)


def test_defaults_keywords_and_the_rest():
    like_numpy(scale, X)
    like_numpy(scale, by=3, x=X, shift=Y)
    like_numpy(scale, X, 0.5, Y, 1.5, fn=Y, self=2)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: None,
        lambda x: (1, 2.5, "a", True, x.shape, x.dtype, np.float32, np.int8(3), 1j),
        lambda x: {"s": x.sum(), 1: [x[0, 0], (x + 1, None)], "cell": x[0, 0, ...] * 1},
        lambda x: (x.max() > 0, np.asarray(x.sum()), np.ones(3), np.ones(3).sum()),
        lambda x: Pair(x + 1, Moments(x.mean(), x.std())),
        lambda x: Moments(x.mean(), x.std()).scaled(),
        lambda x: types.SimpleNamespace(y=x * 2),
        lambda x: [x[:0] + 1, [], ()],
    ],
)
def test_results(fn):
    like_numpy(fn, X)


def test_nested_arguments_and_their_names():
    def layer(x, params, pair):
        return x @ params["w1"] + params["blocks"][0]["b.0"] * pair.a + pair.b

    args = X, {"w1": Y.T, "blocks": [{"b.0": X[:, 0]}], "unused": Y}, Pair(0.5, X[:, 1])
    source = like_numpy(layer, *args).program(*args).source
    assert all(name in source for name in ["params_w1", "params_blocks_0_b_0", "pair_a", "pair_b"])


def test_a_result_that_is_an_argument_or_a_view_shares_its_memory():
    def parts(x):
        x[0] += 1
        y = x * 2
        return x, x.T[1:], y, y, y[1], x.copy(), y.copy()

    for x in (X.copy(), np.asfortranarray(X)):
        same, view, y, again, row, *copies = cf.jit(parts)(x)
        assert same is x and again is y and np.shares_memory(row, y)
        assert view.__array_interface__ == x.T[1:].__array_interface__
        assert not any(np.shares_memory(each, other) for each in copies for other in (x, y))


def test_overlapping_views_of_a_new_array_share_memory_and_a_constant_is_new_each_time():
    def ends(x):
        y = x + 1
        return y[1:], y[:-1], np.arange(3.0)

    jitted = like_numpy(ends, X)
    late, early, ramp = jitted(X)
    assert np.shares_memory(late, early) and not np.shares_memory(ramp, jitted(X)[2])


def test_the_key_tells_equal_values_of_other_types_apart(made):
    jitted, ints = cf.jit(lambda x, k: (x * k, k)), np.arange(3, dtype=np.int8)
    for k in [1, True, 1.0, np.int64(1), np.float32(1), np.float64(1), np.True_] * 2:
        assert_same(jitted(ints, k), (ints * k, k))
    assert len(made) == 7


@pytest.mark.parametrize("kind", [float, np.float32, np.float64])
def test_a_float_is_a_run_time_value(made, kind):
    jitted = cf.jit(lambda x, dt: (x * math.sqrt(dt) + np.exp(-dt) * np.float32(dt), dt**2))
    for dt in (0.5, 2.0, 3.5):
        like_numpy(jitted, X, kind(dt))
    assert len(made) == 1


@pytest.mark.parametrize(
    "use",
    [
        lambda x, t: x if t > 1 else -x,
        lambda x, t: x[: int(t)] * max(t, 1.0),
        lambda x, t: x.sum() * np.arange(0, t, 0.25),
        lambda x, t: x * (type(t) is float),
        lambda x, t: (x + 1, f"{t:.1f}"),
        lambda x, t: (x + 1, str(t)),
        lambda x, t: x * {0.5: 1, 2.0: 3}[t],
    ],
)
def test_a_float_whose_value_is_needed_is_part_of_the_key(made, use):
    jitted = cf.jit(lambda x, t, free: use(x * free, t))
    for t in (0.5, 2.0, 0.5):
        like_numpy(jitted, X, t, 3.0)
    assert len(made) == 2


def test_only_the_float_that_is_needed_is_fixed(made):
    jitted = cf.jit(lambda x, limit, dt: x * dt if limit > 0 else x)
    for dt in (1.0, 2.0, 3.0):
        like_numpy(jitted, X, 1.0, dt)
    assert len(made) == 1


def test_pythons_own_errors_on_floats_come_at_any_call():
    jitted = cf.jit(lambda x, h: x * (1 / h) + math.log(h + 1))
    for h in (0.0, 2.0, 0.0):
        if h:
            like_numpy(jitted, X, h)
        else:
            with pytest.raises(ZeroDivisionError):
                jitted(X, h)
    with pytest.raises(ValueError, match=r"math domain error|positive"):
        jitted(X, -3.0)


def test_numpy_ints_are_sizes_and_long_lists_are_data():
    like_numpy(lambda n, x: np.ones((n, n + 1)) * x[n - 1, :n].sum(), np.int32(3), X)
    like_numpy(lambda xs, x: np.array(xs)[:6] * x, [n / 7 for n in range(500)], X)


def test_the_cache_is_bounded_and_holds_no_array(made):
    jitted, x = cf.jit(lambda x, n: x[:1] + n), X.copy()
    for n in [*range(MAX_PROGRAMS), 0, MAX_PROGRAMS, 0, 1]:
        jitted(x, n)
    assert len(made) == MAX_PROGRAMS + 2
    array, second = weakref.ref(x), weakref.ref(made[1])
    del x, made[:]
    gc.collect()
    assert array() is None and second() is None


def test_threads_share_one_program(made):
    def step(u, k):
        u[1:] += k * np.ones(6)

    jitted, arrays = cf.jit(step), [X.copy() for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(jitted, arrays, map(float, range(8))))
    assert len(made) == 1
    for k, u in enumerate(arrays):
        assert_same(u[1:], X[1:] + k)


def shift(a, b):
    a[:] = 1 + b
    b *= 2


@pytest.mark.parametrize(
    "pick",
    [
        lambda x: (x[:2], x[2:]),
        lambda x: (x, x),
        lambda x: (x[1:], x[:-1]),
        lambda x: (x[:2], x[1:3]),
        lambda x: (x[::2], x[1::2]),
        lambda x: (x[:, :4].T, x[::-1, 2:]),
    ],
)
def test_arguments_that_share_memory_at_a_later_call(pick):
    jitted, ours, theirs = cf.jit(shift), X.copy(), X.copy()
    jitted(pick(X.copy())[0], pick(X.copy())[1])
    jitted(*pick(ours))
    shift(*pick(theirs))
    assert_same(ours, theirs)


def test_a_read_only_argument_gives_numpys_error_and_nothing_changes():
    jitted, a, b = like_numpy(shift, X, Y), X.copy(), Y.copy()
    b.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        jitted(a, b)
    assert_same([a, b], [X, Y])


def test_changes_to_containers_are_carried_out():
    def step(state, history, recent, seen, counts):
        state["u"], state["old"] = state["u"] * state["dt"], state["u"]
        state["t"] += state["dt"]
        state["first"] = state.pop("first")
        state["inner"][0][0] = -1
        state["inner"].reverse()
        history.append({"energy": state["u"].sum()})
        del history[:-2]
        recent.append(state["u"][0])
        seen.add(len(seen))
        counts["steps"] += 1

    state = {"first": 1, "u": X, "t": 0.0, "dt": 0.5, "inner": [X + 1, Y]}
    others = [], collections.deque(maxlen=2), set(), collections.defaultdict(int)
    like_numpy(step, state, *others, calls=4)


def test_print_shows_the_values_of_each_call(capsys):
    def noisy(x):
        print("before", x[0, :2], x.shape, sep=": ")
        x += 1
        print([x[0, 0]], end="!")

    for fn in (noisy, cf.jit(noisy)):
        x = X.copy()
        fn(x), fn(x)
    shown = capsys.readouterr().out
    assert shown == shown[: len(shown) // 2] * 2


class Field:
    rate = 0.25

    def __init__(self):
        self.u, self.t = X.copy(), 0.0

    @staticmethod
    def blank(shape):
        return np.zeros(shape, np.float32)

    def slope(self):
        slope = self.blank(self.u.shape)
        slope[1:] = self.u[1:] - self.u[:-1]
        return slope


class Solver(Field):
    @property
    def speed(self):
        return 2 * self.rate

    def slope(self):
        return super().slope() * self.speed

    @cf.jit
    def step(self, dt):
        assert isinstance(self, Field)
        self.u -= dt * self.slope()
        self.t += dt
        return self


def test_a_method_changes_its_object_with_one_program(made, monkeypatch):
    ours, theirs = Solver(), Solver()
    u = ours.u
    for dt in (0.1, 0.2, 0.3):
        assert ours.step(dt) is ours and ours.u is u
        assert_same(ours, Solver.step.__wrapped__(theirs, dt))
    assert len(made) == 1 and "self_u" in ours.step.program(0.1).source
    monkeypatch.setattr(Field, "rate", 4.0)
    assert_same(ours.step(0.1), Solver.step.__wrapped__(theirs, 0.1))


class Settings(dict):
    def __init__(self, **entries):
        super().__init__(entries)
        self.__dict__ = self


class Fields(collections.UserDict):
    pass


def test_subclasses_of_dict_and_of_a_librarys_class():
    def step(settings, fields):
        settings.u = settings["u"] * settings.k
        fields["v"] += settings.u

    settings, fields = Settings(u=X, k=2.0), Fields(v=Y.copy())
    jitted = cf.jit(step)
    jitted(settings, fields), jitted(settings, fields), jitted(settings, fields)
    assert_same([settings["u"], fields["v"]], [X * 8, Y + 14 * X])


@dataclasses.dataclass(frozen=True, slots=True)
class State:
    u: np.ndarray
    t: float = 0.0


def test_dataclasses_in_and_out():
    jitted = cf.jit(lambda s: [dataclasses.replace(s, u=s.u + 1), State(s.u, s.t + 1)])
    moved, later = jitted(State(X, 2.0))
    assert type(moved) is type(later) is State and later.u is X
    assert_same([moved.u, moved.t, later.t], [X + 1, 2.0, 3.0])


@cf.jit
def bordered(x):
    y = np.zeros((len(x) + 2, x.shape[1]), x.dtype)
    y[1:-1] = x
    return {"y": y}


def test_a_jitted_function_is_part_of_the_one_that_calls_it(made):
    jitted = cf.jit(lambda x: bordered(bordered(x)["y"])["y"] + 1)
    assert_same(jitted(X), np.pad(X, [(2, 2), (0, 0)]) + 1)
    assert_same(cf.fuse(lambda x: bordered(x)["y"] + 1, X)(X), np.pad(X, [(1, 1), (0, 0)]) + 1)
    assert len(made) == 1
    with pytest.raises(cf.ClfuseError, match=r"Put @cf\.jit above"):
        cf.fuse(lambda a, b: cf.jit(shift)(a, b) or a, X, Y)

"""A function gives NumPy's answer, or is refused at its own line with the true cause."""

import array
import copy
import math
import numbers

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.tools
import pytest

import clfuse as cf
from clfuse.graph.capture import capture, parameter_names
from clfuse.graph.evaluate import evaluate
from clfuse.runtime import devices
from clfuse.runtime.arguments import describe_argument

X = np.array([1, 2], np.float32)
TABLE = np.arange(9.0)
MATRIX = np.array([[0.0, 1], [1, 0]]).view(np.matrix)


def recorded(fn, *args):
    """The results of the recorded graph, which takes no build."""
    arguments = dict(zip(parameter_names(fn, len(args)), args, strict=True))
    graph = capture(fn, {name: describe_argument(x, name) for name, x in arguments.items()})
    return list(evaluate(graph.outputs, arguments).values())


def assert_same(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_array_equal(ours, np.asarray(theirs), strict=True)


def assert_refused(fn, *args, words):
    with pytest.raises(cf.ClfuseError, match=words) as caught:
        cf.fuse(fn, *args)
    assert f"at {__file__}, line" in str(caught.value)


@pytest.mark.parametrize(
    "first",
    [
        "x + 1",
        "x.sum()",
        "x @ x",
        "x.var()",
        "(x + 1)[0]",
        "np.copy(x)",
        "x.copy()",
        "x.flatten()",
        "copy.deepcopy(x)",
        "np.copy(x.sum())",
        "np.where(True, x.sum(), 0)",
    ],
)
@pytest.mark.parametrize(
    "second",
    [
        "y",
        "+y",
        "y.copy()",
        "y.flatten()",
        "y.astype(y.dtype)",
        "y.astype(y.dtype, copy=False)",
        "y.astype(float, copy=False)",
    ],
)
def test_a_change_in_place_shows_where_it_does_in_numpy(first, second):
    scope = {"np": np, "copy": copy}
    exec(f"def fn(x): y = {first}; z = {second}; z *= 2; z **= 2; return y, z", scope)
    assert_same(recorded(scope["fn"], X), scope["fn"](X))


def test_a_scalar_keeps_its_value_and_an_alias_does_not():
    def fn(x, gain):
        s = u = x.sum()
        u *= 2
        y = x + 1
        z = y.astype(y.dtype, copy=False)
        z *= 2
        own = np.copy(x)
        own /= own[1]
        gain *= 3
        np.clip(own, 0, 0.75, out=own)
        return s, u, y, own, gain, np.add(s, 1, out=x + 0)

    program = cf.fuse(fn, X, np.float32(2))
    expected = [3, 6, [4, 6], [0.5, 0.75], 6, [4, 4]]
    assert [result.tolist() for result in program(X, np.float32(2))] == expected
    assert program.check(X, np.float32(2)).ok


@pytest.mark.parametrize(
    ("target", "words"),
    [
        (lambda x: x, "an argument"),
        (lambda x: x.astype(x.dtype, copy=False), "an argument"),
        (lambda x: (x + 1).ravel(), "a view"),
        (lambda x: (x + 1)[0, ...], "a view"),
        (lambda x: TABLE[:2], "a plain NumPy array"),
        (lambda x: x.sum(), "a scalar"),
    ],
)
def test_what_cannot_change_in_place_says_why(target, words):
    assert_refused(lambda x: np.add(x[0], 1, out=target(x)), X, words=words)


EXPRESSIONS = """
    np.dot(x, 2); np.dot(3, x); np.dot(s, x); np.clip(2, x, x); np.clip(x, -n, n * 200);
    x.mean(dtype=np.int8); x.mean(0, np.float16); x.sum(0, np.uint8, None, True); x.var(ddof=n);
    np.std(x, 1, correction=1); x.var(dtype=np.float64); x * round(s); x * math.floor(s);
    x * divmod(n, 2)[0]; x * np.exp(n).round(); x * np.sqrt(s).item(); x * n.bit_length();
    np.size(x, -1); np.swapaxes(x, axis1=0, axis2=1); np.transpose(a=x); x.ravel('F');
    np.broadcast_to(array=x, shape=(3, 2, 2)); x.reshape((1, 4), order='F');
    x * np.iterable(x[0, 0]);
    x * isinstance(s, float); x * isinstance(n, float); x * isinstance(n, numbers.Integral);
    x * np.isscalar(s); x * np.isscalar(x); x * np.isscalar(x.sum()); x * isinstance(x, np.ndarray);
    x * isinstance(x[0, 0, ...], np.ndarray); x * (type(x) is list); x * (type(s) in (int, tuple))
"""


@pytest.mark.parametrize("text", [text.strip() for text in EXPRESSIONS.split(";")])
def test_an_expression_has_numpys_value_and_dtype(text):
    fn = eval(f"lambda x, s, n: {text}", {"np": np, "math": math, "numbers": numbers})
    for dtype in (np.int8, np.uint8, np.float16, np.float32):
        x = np.array([[100, 4], [100, 8]], dtype)
        assert_same(recorded(fn, x, 2.5, 2), [fn(x, 2.5, 2)])


def test_small_integers_widen_or_wrap_as_in_numpy():
    def fn(x, y):
        return np.dot(x, 2), np.dot(3, y), x.mean(dtype=np.int8), np.size(x[None], (0, 1))

    x, y = np.array([100, 100], np.int8), np.array([100], np.uint8)
    assert_same(cf.fuse(fn, x, y)(x, y), [[200, 200], [300], np.int8(-28), 2])


def test_a_power_of_a_half_is_a_root_where_it_is_in_numpy():
    def fn(x, s, each):
        return np.power(x, 0.5), x**s, np.power(x, s), np.power(x, each)

    args = np.array([-np.inf, 4], np.float32), 0.5, np.full(2, 0.5, np.float32)
    program = cf.fuse(fn, *args)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(program(*args), fn(*args), rtol=1e-6)
    assert np.isnan(program(*args)[1][0])
    assert program.check(*args).ok


def test_a_scalar_whose_type_follows_its_value_is_refused_only_where_that_matters():
    whole = np.array([5], np.int32)
    program = cf.fuse(lambda x, n: x * 10**n, whole, 2)
    assert program(whole, 3) == 5000
    with pytest.raises(cf.ClfuseError, match=r"(?s)int 100.*now the float 0\.1.*x \* 10\*\*n"):
        program(whole, -1)
    assert_same([cf.fuse(lambda x, n: x * 10**n, X, 2)(X, -1)], [X * 0.1])
    with pytest.raises(cf.ClfuseError, match="no negative powers"):
        cf.fuse(lambda x, n: x**n, whole, 2)(whole, -1)


def stored(x, n):
    out = np.zeros(1)
    out[0] = x.sum()
    return out


def caught(x, n):
    try:
        return x * int(n)
    except TypeError:
        return x


def helper(x, flag):
    return x * 2 if flag is True else x


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (lambda x, n: np.array(x), "become a plain array"),
        (lambda x, n: x * [n, n], "become a plain array"),
        (lambda x, n: x * TABLE[n], "scalar n .* an index"),
        (lambda x, n: TABLE[x.astype(int)], "int64 tensor .* an index"),
        (lambda x, n: x * np.ones(n), "scalar n .* a size"),
        (lambda x, n: x.round(n), "scalar n has no value"),
        (lambda x, n: x * {2: 1}[n], "a key"),
        (lambda x, n: print(f"{x.sum():.2f}"), "formatted"),
        (stored, "stored in a plain array"),
        (caught, "a plain number"),
        (lambda x, n: helper(x, n > 1), "(?s)never `is` True.*if flag is True"),
        (lambda x, n: x * n if type(n) is int else x, r"type\(n\)"),
        (lambda x, n: x * n if type(x) is np.ndarray else x, r"type\(x\)"),
        (lambda x, n: x * (-n) ** 0.5, "only real numbers"),
    ],
)
def test_a_refusal_names_its_cause(fn, words):
    assert_refused(fn, X, 2, words=words)


def test_a_test_of_something_else_is_left_alone():
    def fn(x, s):
        assert s is not None, f"got {type(s)}"
        return (helper(x, True),)

    assert_same(recorded(fn, X, 1.5), [X * 2])


class Series:
    """Like that of pandas, whose std has ddof=1, and whose operators answer before ours."""

    def __array__(self, dtype=None, copy=None):
        return np.array([1.0, 2])

    def __mul__(self, other):
        return np.asarray(self) * np.asarray(other)

    def std(self):
        return np.asarray(self).std(ddof=1)


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize(
    ("foreign", "fn", "words"),
    [
        (MATRIX, lambda a: a**2, "numpy.matrix"),
        (Series(), lambda a: a.std(), "Series"),
        (np.ma.masked_less(X, 2), lambda a: a**2, "masked"),
    ],
)
def test_an_array_whose_own_operators_give_another_answer_is_refused(foreign, fn, words):
    assert_refused(fn, foreign, words=words)
    assert_refused(lambda x: foreign * x, X, words=words)
    with pytest.raises(cf.ClfuseError, match=words):
        cf.fuse(fn, np.asarray(foreign))(foreign)


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_such_an_array_is_taken_where_it_means_the_same():
    for foreign in (MATRIX, Series()):
        assert_same([cf.fuse(lambda a: a * 2, foreign)(foreign)], [np.asarray(foreign) * 2])
    assert_same([cf.fuse(lambda x: x + MATRIX, X)(X)], [X + np.asarray(MATRIX)])
    assert_refused(lambda x: x * MATRIX, np.ones((2, 2)), words="numpy.matrix")


@pytest.mark.parametrize("form", ["native", "split"])
def test_a_very_long_product_is_summed_in_blocks(form):
    x, y = np.full(2_000_000, 0.1, np.float32), np.ones(2_000_000, np.float32)
    assert cf.fuse(np.dot, x, y, gemm=form)(x, y) == pytest.approx(200_000, rel=2e-4)


def test_an_array_with_numpys_operators_is_taken(tmp_path):
    class Tagged(np.ndarray):
        pass

    mapped = np.memmap(tmp_path / "x", X.dtype, "w+", shape=2)
    mapped[:] = X
    for held in (mapped, X.view(np.recarray), X.view(Tagged), array.array("f", X)):
        program = cf.fuse(lambda x, held=held: x * held, held)
        assert program(held).tolist() == [1, 4]
    assert cf.relu(Series()).tolist() == [1, 2]


def test_a_slice_in_shared_virtual_memory_is_read():
    queue = cl.CommandQueue(cl.Context([devices.choose(None)]))
    allocator = pyopencl.tools.SVMAllocator(queue.context, queue=queue)
    whole = pyopencl.array.to_device(queue, np.arange(5, dtype=np.float32), allocator=allocator)
    assert cf.fuse(lambda x: x * 2, X)(whole[1:3]).tolist() == [2, 4]


def test_a_renamed_parameter_is_passed_by_its_own_name():
    assert cf.fuse(lambda out, tmp0: out * tmp0, X, 2.0)(out=X, tmp0=3.0).tolist() == [3, 6]

"""What moves and index arrays mean, with no device."""

import numpy as np
import pytest
from random_moves import random_moves

import clfuse as cf
from clfuse.core.errors import IndexingError
from clfuse.graph.capture import capture, parameter_names
from clfuse.graph.evaluate import evaluate, judge_all

X = np.arange(35, dtype=np.float32).reshape(5, 7) ** 2 % 11
IDS = np.array([[3, -1], [0, 3]])


def evaluated(fn, *args):
    given = dict(zip(parameter_names(fn, len(args)), args, strict=True))
    specs = {n: cf.Spec(x.shape, x.dtype) if hasattr(x, "shape") else x for n, x in given.items()}
    graph = capture(fn, specs)
    judge_all(graph.checks, given)
    return list(evaluate(graph.outputs, given).values())


def assert_like_numpy(fn, *args, text=""):
    expected = fn(*args)
    expected = expected if isinstance(expected, tuple | list) else [expected]
    for got, wanted in zip(evaluated(fn, *args), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, text, strict=True)


def of(text):
    return eval(f"lambda x, ids, k: ({text})")


def test_random_moves_give_what_numpy_gives():
    for seed in range(400):
        fn, args, text = random_moves(seed)
        assert_like_numpy(fn, *args, text=text)


@pytest.mark.parametrize(
    "text",
    [
        "np.pad(x, 1, constant_values=k), np.pad(x, (1, 2), constant_values=(x[0, 1], np.nan))",
        "np.pad(ids, 1, constant_values=2.7), np.pad(x[:0], 2), np.pad(x[:1], 9, 'reflect')",
        "np.pad(x[0, 0], 3), np.roll(x[0, 0], 1), np.tile(x[0, 0], 2), np.repeat(x[0, 0], 2)",
        "np.roll(x, (1, 2, 3), (0, 1, 1)), np.roll(x, 10**12, (0, 1)), np.roll(x[:0], 1)",
        "np.roll(x, k), np.roll(x, ids[0], (0, 1)), np.roll(x, (-k, ids[1, 1] * 9), 1)",
        "np.concatenate([x, ids], None), np.concatenate(x), np.concatenate([x, x], dtype='f2')",
        "np.concatenate([x[0], [k, 2]]), np.hstack([x[0], 1, k]), np.append(x, [[x[0, 0]]])",
        "np.stack([x[n % 5, n % 7] for n in range(300)])",
        "np.vstack([x[n % 5] + n for n in range(40)])",
        "np.concatenate([ids, x[:2] * 1.5], 1, dtype='u1', casting='unsafe'), np.stack([k, k])",
        "*np.split(x, [2, -1, 9], 1), *np.vsplit(x, 5), *np.hsplit(x[0], [3])",
        "np.dsplit(x[None], 7)",
        "*np.atleast_1d(k, x), np.atleast_2d(x[0]), *np.atleast_3d(x[0, 0], x[0], x)",
        "np.fliplr(x), np.flipud(x), np.rot90(x[None], 3, (2, 1)), x[None].diagonal(-1, 2, 1)",
        "np.tril(x[0], 99), np.triu(x > 3, -99), np.diag(x[0], -2)",
        "np.diff(x > 3, 2), np.diff(x, 9)",
        "*np.meshgrid(x[0], ids, [1, 2]), *np.meshgrid(x[0], x[1], indexing='ij', sparse=True)",
        "*np.broadcast_arrays(x, k, x[:, :1]), np.lib.stride_tricks.sliding_window_view(x, (2, 3))",
        "*np.gradient(x), *np.gradient(ids, 0.5, k), np.gradient(x, np.float64(3), axis=1)",
        "x[k], x[ids[0, 1], k], x[:, k, ...], x[range(1, 4)], x[[]], x[[k, 1]], x[ids, ids[0]]",
        "x[np.ix_(ids[0], [1, 6, 2])], x[np.ix_([4, 0], [True] * 7)], x[ids, None, ..., 2]",
        "x[X > 3], x[:, X[0] > 3], x[[True, False, True, False, False], [1, -1]]",
        "x.take(ids), x.take(k, 1), np.take(x, [99, -99], 1, mode='clip'), x.take(ids > 0, 0)",
        "np.take_along_axis(x, ids[0], None), np.take_along_axis(x[:2], ids, 1), x[ids[:0] + 99]",
    ],
)
def test_a_call_means_what_it_means_in_numpy(text):
    assert_like_numpy(of(text), X, IDS, 2)


@pytest.mark.parametrize(
    "text",
    [
        "np.pad(x, -1)",
        "np.pad(x, 1.5)",
        "np.pad(x, (1, 2, 3))",
        "np.pad(x[:0], 1, 'edge')",
        "np.pad(x, 1, 'edge', constant_values=1)",
        "np.roll(x, 1, 2)",
        "np.roll(x, (1, 2, 3), (0, 1))",
        "np.concatenate([x, x.T])",
        "np.concatenate([x, x[0]])",
        "np.concatenate([x[0, 0], x[0, 0]])",
        "np.concatenate([x, x], dtype=int)",
        "np.stack([x, x[1:]])",
        "np.split(x, 2)",
        "np.array_split(x, 0)",
        "np.vsplit(x[0], 7)",
        "np.tile(x, -1)",
        "np.repeat(x, [1, 2], 0)",
        "np.diff(x[0, 0])",
        "np.fliplr(x[0])",
        "np.diagonal(x[0])",
        "np.diag(x[None])",
        "np.gradient(x[:1])",
        "x[5]",
        "x[[0, 5]]",
        "x[x]",
        "x[1.0]",
        "x[ids, ids, ids]",
        "x[ids, [0, 1, 2]]",
        "x[[True, False]]",
        "x[:0][ids]",
        "x.take(x)",
        "np.take_along_axis(x, ids[0], 1)",
    ],
)
def test_what_numpy_refuses_is_the_same_kind_of_error_at_the_users_line(text):
    with pytest.raises((ValueError, TypeError, IndexError)) as numpys:
        of(text)(X, IDS, 2)
    kinds = [kind for kind in (ValueError, TypeError, IndexError) if numpys.errisinstance(kind)]
    with pytest.raises(cf.ClfuseError, match="at <string>, line 1") as ours:
        cf.fuse(of(text), X, IDS, 2)
    assert ours.errisinstance(kinds[0])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("np.pad(x, 1, 'median')", "median"),
        ("np.pad(x, 1, 'reflect', reflect_type='odd')", "odd"),
        ("np.tile(x, k)", "no value"),
        ("np.repeat(x[0, :2], ids[0])", "no value"),
        ("np.gradient(x, edge_order=2)", "edge_order"),
        ("X[ids]", "no value"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(text, cause):
    with pytest.raises(cf.ClfuseError, match=cause):
        cf.fuse(of(text), X, IDS, 2)


@pytest.mark.parametrize(
    "text",
    [
        "x[ids + 2]",
        "x[:, ids * -3]",
        "x[ids, ids + 5]",
        "x[ids + 9, 7]",
        "x[k * 3]",
        "x.take(ids - 35)",
        "x[ids.astype('u1')]",
        "x[np.minimum(ids + 9, 5)]",
        "x[(ids + 2) % 6]",
        "x[ids.astype('i1') + 127]",
        "(x[ids + 2], x)[1]",
        "x[np.tile(ids, 20_000) + np.arange(40_000) // 9_000 * 9]",
    ],
)
def test_an_index_out_of_range_gets_numpys_words(text):
    with pytest.raises(IndexError) as numpys:
        of(text)(X, IDS, 2)
    with pytest.raises(IndexingError, match="at <string>") as ours:
        evaluated(of(text), X, IDS, 2)
    error = ours.value
    assert error.cause == str(numpys.value)
    assert (
        f"index {error.index} is out of bounds for axis {error.axis} with size {error.size}"
        in str(numpys.value)
    )


@pytest.mark.parametrize(
    "text",
    ["x[ids % 5]", "x[np.clip(ids, -5, 4)]", "x[ids & 3]", "np.tile(x, 40)[:, ids.astype('u1')]"],
)
def test_indices_that_cannot_be_out_of_range_are_not_checked(text):
    specs = {"x": cf.Spec(X.shape), "ids": cf.Spec(IDS.shape, IDS.dtype), "k": 2}
    assert capture(of(text), specs).checks == ()
    assert_like_numpy(of(text), X, IDS * 1000, 2)

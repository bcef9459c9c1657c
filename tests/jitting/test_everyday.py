"""Habits of notebook code, each held to NumPy."""

from collections.abc import Iterable, Sized

import numpy as np
import pytest
from like_numpy import like_numpy, numbers, refusal

import clfuse as cf

X, V = numbers(4, 6), numbers(6, seed=1)
ODD = np.array([-np.inf, -3, -1, -0.5, 0, 0, 0.25, 1, 2, 7, np.inf, np.nan])

HABITS = [
    lambda x, v: (np.exp([v[0], 1]), np.hypot((v[0], v[1]), 2), np.mean((v, 2 * v), axis=0)),
    lambda x, v: (np.maximum.reduce([v, x[0], x[1]]), np.add.outer([v[0], 1], v), np.add.nin),
    lambda x, v: (isinstance(np.add, np.ufunc), np.add.__name__, np.sin, np.sin is np.sin),
    lambda x, v: (np.c_[v, x.T, np.ones(6)], np.c_[v[0], 1, 2.0], np.c_[0:6, v]),
    lambda x, v: (max(v), min(v[0], x.sum()), max(abs(row).max() for row in x), max(2, 3.5)),
    lambda x, v: (max(v[0] * np.nan, v[1]), min(v[1], v[0] * np.nan), max("ab", key=ord)),
    lambda x, v: [hasattr(a, n) for a in (x, v[0]) for n in ("__len__", "__iter__", "strides")],
    lambda x, v: [isinstance(a, k) for a in (x, v.sum()) for k in (Iterable, Sized, np.ndarray)],
    lambda x, v: (np.delete(x, 1, 0), np.delete(x, [0, -1], -1), np.delete(x, np.s_[::5])),
    lambda x, v: (np.delete(v, np.arange(6) > 3), np.delete(v, []), np.insert(v, 0, 1)),
    lambda x, v: (np.insert(x, 1, v, 0), np.insert(x, -1, v[:4], 1), np.insert(x, [1], 0, 1)),
    lambda x, v: (
        np.insert(v, [4, 1, 1], x[0, :3]),
        np.insert(v, 2, v),
        np.insert(v, np.s_[:2], 9),
    ),
    lambda x, v: (np.block([[x, x], [v, np.ones(6)]]), np.block([v[0], 1, v]), np.block(x)),
    lambda x, v: (
        np.resize(v, (3, 5)),
        np.resize(x, 2),
        np.resize(v[:0], 2),
        np.diagflat(x[:2], 1),
    ),
    lambda x, v: (np.rollaxis(x[None], 2), np.rollaxis(x[None], 0, 3), np.rollaxis(x, -1, -2)),
    lambda x, v: (np.fft.fftshift(x[1:]), np.fft.ifftshift(x[1:], 0)),
    lambda x, v: (
        np.unravel_index(x.argmax(), x.shape),
        np.unravel_index(x.argmin(1), (2, 3), "F"),
    ),
    lambda x, v: (np.result_type(x, np.int32), x[np.triu_indices_from(x, 1)]),
    lambda x, v: x[np.diag_indices_from(x[:, :4])],
    lambda x, v: (np.interp(x, [-1, 0, 1], v[:3], right=9), np.interp(v[0], [0], [2])),
    lambda x, v: (np.cumsum(abs(v)).searchsorted(1.5), np.searchsorted([], v)),
]


@pytest.mark.parametrize("fn", HABITS)
def test_a_habit_gives_numpys_answer(fn, no_device):
    like_numpy(fn, X, V)


@pytest.mark.parametrize("size", range(1, len(ODD)))
def test_a_table_is_searched_as_by_numpy(size, no_device):
    def look_up(x, table, heights):
        places = [np.searchsorted(t, x, side) for t in (table, x) for side in ("left", "right")]
        return places, np.interp(x, table, heights), np.interp(x / 3, table, heights, -5, 5)

    with np.errstate(all="ignore"):
        like_numpy(look_up, ODD, ODD[-size - 1 : -1], np.roll(ODD, 3)[:size], calls=1)


def test_the_kernels_of_a_search_are_right():
    def resample(x, table):
        return np.interp(x, table, table**2), np.unravel_index(x.argmax(), x.shape)

    table = np.sort(V[:3])
    assert like_numpy(resample, X, table).program(X, table).check(X, table).ok


def test_a_flat_index_out_of_range_is_an_error(no_device):
    with pytest.raises(ValueError, match="index 6 is out of bounds for array with size 6"):
        cf.jit(lambda i: np.unravel_index(i, (2, 3)))(np.array([1, 6]))


def test_text_has_a_floats_value_or_is_refused(no_device):
    def label(x, settings):
        return x * settings["dt"], f"{settings}", repr(settings["dt"])

    jitted = like_numpy(label, X, {"dt": 0.5})
    like_numpy(jitted, X, {"dt": np.float32(2)})
    assert "cannot be formatted" in refusal(lambda x: str([x]), X, at="str(")


def test_an_extreme_whose_type_follows_the_values_is_refused(no_device):
    assert "np.maximum" in refusal(lambda x: max(x[0, 0], 0), X, at="max(")


@pytest.mark.parametrize("ids", [[2, 0, -1], [1, 1, 1], [[0, 2], [2, 1]], []])
@pytest.mark.parametrize(
    "key",
    [
        lambda ids: ids,
        lambda ids: np.s_[::-1, ids],
        lambda ids: np.s_[..., ids],
        lambda ids: np.s_[1, :, ids],
        lambda ids: np.s_[None, 1:, ids, 0],
        lambda ids: np.s_[0, 1, ids],
        lambda ids: (ids, ids - 1),
        lambda ids: np.s_[ids[..., None], :, [4, 4, 0]],
        lambda ids: np.s_[:, ids.sum() % 4, ids.sum() % 3],
        lambda ids: np.s_[None, ids, ..., -ids],
    ],
)
def test_assignment_through_passed_indices(key, ids, no_device):
    def assign(a, b, c, ids, values):
        a[key(ids)] = values
        b[key(ids)] += 1
        c[key(ids)] = 0

    a, ids = numbers(3, 4, 5), np.array(ids, np.int8)
    like_numpy(assign, a, a + 1, a + 2, ids, numbers(*a[key(ids)].shape, seed=2), calls=1)


def test_the_kernels_of_such_an_assignment_are_right():
    def fix(u, ids, values):
        u[ids] = values

    given = X, np.array([3, 0, -1]), numbers(3, 6, seed=2)
    assert like_numpy(fix, *given).program(*given).check().ok
    assert "comparisons" in refusal(fix, np.ones(2**15), np.zeros(2**14, int), 0, at="u[ids]")
    with pytest.raises(IndexError):
        cf.jit(fix)(X, np.array([3, 4, 0]), given[2])


def test_the_columns_of_a_selection_can_be_reordered(no_device):
    def bounce_back(f, solid):
        back = f[solid, :][:, [0, 3, 4, 1, 2]]
        f *= 0.5
        f[solid, :] = back
        return f.T[:, solid.T][[4, 0]].sum(1)

    def reorder(f, solid):
        f[solid][:, [1, 0]] = 1

    f, solid = numbers(4, 6, 5), X > 0
    like_numpy(bounce_back, f, solid)
    assert "on a selection" in refusal(reorder, f, solid, at="[1, 0]")
    assert "selected cells" in refusal(lambda f, m: f[m][[1, 0]].sum(), f, solid, at="[1, 0]")

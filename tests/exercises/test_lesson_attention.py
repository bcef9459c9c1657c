"""What lesson 15 says is true, and its exercises refuse the slips that it warns of."""

import numpy as np
import pytest
from answers import KERNELS, SOLUTIONS
from lessons import lesson

import clfuse as cf
from clfuse.analysis.trace.visits import key_visits
from clfuse.program import plan_of


def test_plain_softmax_fails_both_ways_and_the_safe_one_loads_thrice():
    s = lesson(15)
    weights = np.exp([1, 2, 3]) / np.exp([1, 2, 3]).sum()
    assert np.allclose(s.plain()[0], weights)
    assert np.isnan(s.plain()[1:]).all()
    assert np.allclose(s.safe(), weights)
    assert (s.safe.trace().loads["x"] == 3).all()
    assert round(float(np.log(np.finfo(np.float32).max)), 1) == 88.7


def test_the_running_sum_is_the_true_one():
    s = lesson(15)
    assert s.row_sum == pytest.approx(np.exp(s.scores - 5).sum(), rel=1e-14)
    log_of_sum = np.logaddexp(2 + np.log(6), 2 + np.log(3)) - (2 + np.log(3))
    assert dict(SOLUTIONS)["running_sum"] == pytest.approx(np.exp(log_of_sum))


@pytest.mark.parametrize("tokens", [1024, 4096])
def test_only_the_written_out_attention_stores_scores_and_weights(tokens):
    s, rows = lesson(15), [cf.Spec((tokens, 64))] * 3
    apart, one = (
        cf.fuse(f, *rows, tile=(4, 8), **s.options).cost() for f in (s.written_out, s.attention)
    )
    assert (apart.launches, apart.temporary_bytes) == (3, 2 * 4 * tokens**2)
    assert (one.launches, one.temporary_bytes) == (1, 0)


def test_the_picture_has_ten_blocks_of_which_four_are_partly_masked():
    s = lesson(15)
    visits = key_visits(s.trace, plan_of(s.masked), 0)
    assert visits.worker == "work-group"
    assert visits.query_edges.tolist() == visits.key_edges.tolist() == [0, 8, 16, 24, 32]
    assert (visits.visited == np.tri(4)).all()
    assert (visits.visited & ~visits.unmasked == np.eye(4)).all()
    assert (s.trace.loads["k"] == np.repeat([4, 3, 2, 1], 8)[:, None]).all()
    assert dict(SOLUTIONS)["blocks_visited"] == np.tri(1024 // 64).sum()


THREE_PASSES = """for (int j = 0; j < n; j++) row_max = fmax(row_max, x[row * n + j]);
    for (int j = 0; j < n; j++) {"""


@pytest.mark.parametrize(
    ("name", "old", "new", "reply"),
    [
        ("running_softmax", "for (int j = 0; j < n; j++) {", THREE_PASSES, "420 are enough"),
        ("running_softmax", "row_max = -FLT_MAX", "row_max = 0", "wrong"),
        ("running_softmax", "fmax(row_max, score)", "j ? row_max : score", "wrong"),
        ("own_attention", "row_max = -FLT_MAX", "row_max = 0", "wrong"),
        ("own_attention", "fmax(row_max, score)", "j ? row_max : score", "wrong"),
        ("own_attention", "fmax(row_max, score)", "score", "wrong"),
        ("own_attention", "acc * shrink", "acc", "wrong"),
        ("log_sum_exp", "row_max = -FLT_MAX", "row_max = -INFINITY", "is nan"),
        ("log_sum_exp", "j = item; j < n; j += 32", "j = item ? n : 0; j < n; j++", "lanes"),
    ],
)
def test_a_slip_in_the_running_softmax_is_refused(name, old, new, reply):
    solution = dict(SOLUTIONS)[name]
    assert solution.count(old) == 1
    verdict = KERNELS[name].judge(solution.replace(old, new), picture=False)
    assert verdict.outcome == "unsolved"
    assert reply in verdict.text

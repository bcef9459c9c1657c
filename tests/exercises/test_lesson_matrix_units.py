"""What lesson 16 says is true, and its exercises ask for what it teaches."""

import functools

import numpy as np
import pytest
from answers import KERNELS, SOLUTIONS, answers_in, solution_file
from lessons import lesson

from clfuse.analysis.trace.fragments import multiplications
from clfuse.exercises.course.matrix_units import _dealt


@functools.cache
def drawn():
    """For A, B and the sums: the cell that each lane was seen to hold in each place."""
    trace = lesson(16).warp.trace()
    (found,) = multiplications(trace.record, trace.touches, trace.launch)
    held = np.full((3, 32, 8, 2), -1)
    for own, piece in zip(held, (found.a, found.b, found.sums), strict=True):
        own[piece.lanes, piece.places] = piece.cells
    return held


def test_the_table_of_places_is_the_picture():
    (a, b, sums), (g, t) = drawn(), np.divmod(np.arange(32)[:, None], 4)
    assert (a[..., 0] == g + np.array([0, 0, 8, 8, 0, 0, 8, 8])).all()
    assert (a[..., 1] == 2 * t + np.array([0, 1, 0, 1, 8, 9, 8, 9])).all()
    assert (b == a[..., ::-1]).all()
    assert (sums == a).all()
    assert [col for row, col in a[0].tolist() if row == 0] == [0, 1, 8, 9]


def test_the_exercises_deal_cells_as_the_kernel_does():
    a = drawn()[0]
    assert a[dict(SOLUTIONS)["fragment_owner"]].tolist() == [11, 13]
    assert (_dealt(np.arange(256).reshape(16, 16))[0, 0] == a @ (16, 1)).all()


def test_the_swizzle_frees_the_loads_and_leaves_the_stores_free():
    s = lesson(16)
    assert (s.turns(s.plain_trace), s.turns(s.swizzled_trace)) == (8, 1)
    for trace in (s.plain_trace, s.swizzled_trace):
        stores = [x for x in trace.sites if (x.tensor, x.kind) == ("a_block", "store")]
        assert {site.bank_conflict for site in stores} == {1}
    assert s.turns(s.plain.replace(k0=32).trace()) == dict(SOLUTIONS)["quarter_turns"]


def test_the_table_of_chunks_is_where_the_kernel_puts_them():
    s = lesson(16)
    (stored,) = (t for t in s.swizzled_trace.touches if (t.tensor, t.kind) == ("a_block", "store"))
    # Work-item i copies chunk i % 8 of the rows i // 8, i // 8 + 4, ...
    chunks, (rows, places) = stored.accesses.items % 8, np.divmod(stored.accesses.offsets // 16, 8)
    assert len(rows) == 16 * 8
    assert (places == s.places[rows % 8, chunks]).all()
    assert dict(SOLUTIONS)["swizzled_position"] == 5 * 64 + s.places[5, 26 // 8] * 8 + 26 % 8


def test_one_more_row_and_column_take_eight_mmas():
    assert lesson(16).count == 8


def by_plain_sums(w, a, b, out):
    row = w.group_id(1) * 16 + w.local_id(0) // 2
    col = w.group_id(0) * 16 + w.local_id(0) % 2 * 8
    depth = a.shape[1]
    a, b, out = (x.sampler(rows="skip", cols="skip") for x in (a, b, out))
    acc = w.tile("acc", (1, 8))
    with w.for_("k", 0, depth) as k:
        acc += w.cast(w.load(a, (row, k)), np.float32) * w.cast(w.load(b, (k, col), (1, 8)), "f")
    w.store(out, (row, col), w.cast(acc, np.float16))


def changed(name, *edits):
    text = solution_file(name)
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return dict(answers_in([text]))[name]


PADDED = [
    ("    int top =", "    __local float own[32][33];\n    int top ="),
    ("tile[r * 32 + (lane ^ r)]", "own[r][lane]"),
    ("tile[lane * 32 + (c ^ lane)]", "own[lane][c]"),
]


@pytest.mark.parametrize(
    ("name", "edits", "reply"),
    [
        ("swizzled_transpose", PADDED, "it uses own, and tile is all"),
        ("swizzled_transpose", [(" ^ r", ""), (" ^ lane", "")], "32-way bank conflict"),
        ("own_mma", [(", swizzled=True", "")], "a_block has a 2-way bank conflict"),
    ],
)
def test_right_values_without_a_swizzle_are_refused(name, edits, reply):
    verdict = KERNELS[name].judge(changed(name, *edits))
    assert verdict.outcome == "unsolved"
    assert reply in verdict.text


def test_a_product_without_the_matrix_unit_is_refused():
    verdict = KERNELS["own_mma"].judge(by_plain_sums)
    assert verdict.outcome == "unsolved"
    assert "not the sums of a w.mma" in verdict.text

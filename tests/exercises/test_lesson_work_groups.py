"""Lesson 11's pictures and claims, its numbers by another route, and its likely wrong kernels."""

import numpy as np
import pytest
from lessons import block, lesson

import clfuse as cf
from clfuse.exercises import attempt

BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


def test_the_reversal_races_at_every_cell_until_it_has_its_barrier():
    s = lesson(11)
    np.testing.assert_array_equal((s.group, s.place), np.divmod(np.arange(24), 8))
    assert sorted(race.index for race in s.hasty.races) == sorted([(n,) for n in range(8)] * 3)
    first = s.hasty.races[0]
    assert (first.index, first.first.work_item, first.second.work_item) == ((0,), (0, 0), (0, 7))

    assert s.report.outcome == "right"
    before, after = s.report.trace.group(0, 1).intervals
    assert block(before.loads["x"].cells) == (range(8, 16),)
    stored, loaded = before.stores["part"], after.loads["part"]
    np.testing.assert_array_equal(stored.cells[:, 0], stored.work_items)
    np.testing.assert_array_equal(loaded.cells[:, 0], 7 - loaded.work_items)


def test_the_product_stores_a_cell_of_each_block_and_loads_a_row_and_a_column():
    s = lesson(11)
    assert s.tiled.loads["a"].sum() + s.tiled.loads["b"].sum() == 384 == 1536 / 4
    intervals = s.tiled.group(1, 2).intervals
    assert [each.barrier for each in intervals] == [11, 13, 11, 13, None]
    for filled, used in (intervals[0:2], intervals[2:4]):
        for name, wanted in [
            ("a_block", (range(1, 2), range(4))),
            ("b_block", (range(4), range(2, 3))),
        ]:
            stored, loaded = filled.stores[name], used.loads[name]
            assert stored.cells[stored.work_items == 6].tolist() == [[1, 2]]
            assert block(loaded.cells[loaded.work_items == 6]) == wanted
            assert np.unique(loaded.cells, axis=0, return_counts=True)[1].tolist() == [4] * 16


def test_the_second_barrier_matters_only_from_the_second_round():
    s = lesson(11)
    assert not s.tiled.races
    lines = {(r.tensor, *sorted([r.first.line, r.second.line])) for r in s.one_barrier.races}
    assert lines == {("a_block", 9, 12), ("b_block", 10, 12)}
    one_round = cf.opencl(
        s.PRODUCT.replace(f"{BARRIER} // second", ""),
        *(s.a[:, :4], s.b[:4], cf.Out((8, 12)), 12, 4),
        global_size=(12, 8),
        local_size=(4, 4),
        reference=lambda a, b: a @ b,
    )
    assert one_round.check().outcome == "right"


def test_an_early_return_is_the_only_fault_of_the_pairs():
    s = lesson(11)
    assert [(v.reason, v.work_item) for v in s.early.trace.violations] == [("divergent", (0, 16))]
    assert (s.early.outcome, s.guarded.outcome) == ("wrong", "right")


def test_the_second_barrier_may_move_to_the_top_of_the_loop():
    s = lesson(11)
    moved = s.PRODUCT.replace(f"{BARRIER} // second", "").replace("+= 4) {", f"+= 4) {{ {BARRIER}")
    assert s.product(moved).check().outcome == "right"


def test_the_numbers_are_those_measured():
    s = lesson(11)
    ids = (cf.Out(320, np.int32), cf.Out(320, np.int32))
    group, place = cf.opencl(s.WHO, *ids, global_size=320, local_size=64)()
    assert attempt("group_and_local_id", (group[200], place[200]))
    arguments = (cf.Spec((32, 80)), cf.Spec((80, 48)), cf.Out((32, 48)), 48, 80)
    wide = cf.opencl(
        s.PRODUCT.replace("4", "16"), *arguments, global_size=(48, 32), local_size=(16, 16)
    )
    one = wide.trace().group(0, 0)
    assert attempt("local_bytes", sum(4 * np.prod(one.shapes[name]) for name in one.local_arrays))
    assert attempt("count_barriers", len(one.intervals) - 1)


MINUS_FIRST = """__kernel void f(__global const float *x, __global float *out, int n) {
    const int i = get_global_id(0);
    %s
}"""
ALONE = """if (i % 8) return;
    const float first = x[i];
    for (int j = i; j < min(i + 8, n); j++) out[j] = j == i ? 0 : x[j] - first;"""
WHOLE_VECTOR = """__kernel void f(__global const float *v, __global const float *b,
                                  __global float *out, int n, int k) {
    __local float all[100];
    for (int j = get_local_id(0); j < k; j += 8) all[j] = v[j];
    barrier(CLK_LOCAL_MEM_FENCE);
    const int col = get_global_id(0);
    if (col >= n) return;
    float acc = 0;
    for (int j = 0; j < k; j++) acc += all[j] * b[j * n + col];
    out[col] = acc;
}"""


@pytest.mark.parametrize(
    ("name", "source", "complaint"),
    [
        ("minus_first", MINUS_FIRST % "if (i < n) out[i] = x[i] - x[i - i % 8];", "loads 86 cells"),
        ("minus_first", MINUS_FIRST % ALONE, "one work-item stores 8 cells"),
        ("shared_vector", WHOLE_VECTOR, "400 bytes of local memory"),
    ],
    ids=["no sharing", "one does it all", "one huge copy"],
)
def test_right_values_without_the_lessons_idea_are_refused(name, source, complaint):
    verdict = attempt(name, source)
    assert verdict.outcome == "unsolved"
    assert complaint in str(verdict)

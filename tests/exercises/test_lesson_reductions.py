"""Lesson 12's pictures and claims, its numbers by another route, and its likely wrong kernels."""

import numpy as np
import pytest
from lessons import lesson

from clfuse.exercises import attempt


def adders(trace):
    """The work-items that add, in each round of the first group."""
    return [sorted(each.stores["part"].work_items) for each in trace.group(0, 0).intervals[1:]]


def warps(trace):
    return [len({item // 32 for item in items}) for items in adders(trace)]


def test_the_two_trees_have_the_shapes_drawn():
    s = lesson(12)
    assert adders(s.spread_16) == [list(range(0, 16, step)) for step in (2, 4, 8, 16)]
    assert adders(s.packed_16) == [list(range(count)) for count in (8, 4, 2, 1)]
    for text in (s.SPREAD, s.PACKED):
        assert s.tree(text, 16).check().outcome == "right"


def test_packing_makes_the_same_additions_in_fewer_warps():
    s = lesson(12)
    for trace in (s.spread, s.packed):
        assert [len(items) for items in adders(trace)] == [64, 32, 16, 8, 4, 2, 1]
    assert warps(s.spread) == [4, 4, 4, 4, 4, 2, 1]
    assert warps(s.packed) == [2, 1, 1, 1, 1, 1, 1]
    assert {round(site.active_lanes, 1) for site in s.spread.sites if site.line == 7} == {5.5}


def test_a_group_of_twelve_loses_one_sum_with_no_other_fault():
    s = lesson(12)
    assert s.twelve().tolist() == [78 - (3 + 6 + 9 + 12)] == [48]
    assert adders(s.ragged) == [list(range(count)) for count in (6, 3, 1)]
    assert 2 not in s.ragged.group(0, 0).intervals[-1].loads["part"].cells
    assert not s.ragged.races
    assert not s.ragged.violations


def test_the_fast_kernel_is_coalesced_and_has_one_tree():
    s = lesson(12)
    for text, lines in [(s.FAST, 2), (s.IN_RUNS, 32)]:
        program = s.fast(s.x, 1, text)
        assert program().tolist() == [4096 * 4097 / 2]
        sites = program.trace().sites
        assert [site.cache_lines for site in sites if site.tensor == "x"] == [lines]
        assert sum(site.count for site in sites if site.space == "local") == 510
    assert s.sums.shape == (6,)
    assert s.total.tolist() == [s.digits.astype(int).sum()]


def test_the_tree_to_play_with_is_packed_but_has_bank_conflicts():
    s = lesson(12)
    step = "int at = 2 * s * l; if (at < size) part[at] += part[at + s];"
    text = s.SPREAD.replace("if (l % (2 * s) == 0) part[l] += part[l + s];", step)
    report = s.tree(text, 128).check()
    assert report.outcome == "right"
    assert warps(report.trace) == warps(s.packed)
    assert max(site.bank_conflict for site in report.trace.sites) > 1
    assert max(site.bank_conflict for site in s.packed.sites) == 1


def test_the_numbers_are_those_measured():
    s = lesson(12)
    spread, packed = (warps(s.tree(text, 256).trace()) for text in (s.SPREAD, s.PACKED))
    assert len(spread) == 8
    assert attempt("spread_warps", sum(spread))
    assert attempt("packed_warps", sum(packed))
    values, launches = np.ones(300_000), 0
    while len(values) > 1:
        values, launches = np.add.reduceat(values, range(0, len(values), 64)), launches + 1
    assert attempt("count_stages", launches)


LARGEST = """__kernel void f(__global const float *x, __global float *out, int n) {
    __local float part[64];
    const int i = get_global_id(0), l = get_local_id(0);
    part[l] = i < n ? x[i] : %s;
    for (int s = 1; s < 64; s *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (l %% (2 * s) == 0) part[l] = fmax(part[l], part[l + s]);
    }
    if (l == 0) out[i / 64] = part[0];
}"""
ALONE = """__kernel void f(__global const float *a, __global const float *v, __global float *out,
                           int k) {
    __local float part[64];
    const int row = get_group_id(0), l = get_local_id(0);
    float total = 0;
    for (int j = l; j < k; j += 64) total += a[row * k + j] * v[j];
    part[l] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (l > 0) return;
    for (int j = 1; j < 64; j++) total += part[j];
    out[row] = total;
}"""


@pytest.mark.parametrize(
    ("name", "source", "complaint"),
    [
        ("group_max", LARGEST % "-INFINITY", "spread over 2 warps. They would fit in 1 warp"),
        ("group_max", LARGEST % "-1e9f", "fails is n = 5."),
        ("row_dots", ALONE, "one work-item makes 71 loads"),
    ],
    ids=["the first tree", "no identity", "no tree"],
)
def test_a_kernel_without_the_lessons_idea_is_refused(name, source, complaint):
    verdict = attempt(name, source)
    assert verdict.outcome == "unsolved"
    assert complaint in str(verdict)

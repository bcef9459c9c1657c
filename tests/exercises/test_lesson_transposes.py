"""What lesson 13 says is true, and its exercises refuse what it warns of."""

import math

import numpy as np
import pytest
from lessons import block, lesson

import clfuse as cf
from clfuse.exercises import attempt


def costs(trace):
    """Cache lines in global memory, and turns in local memory."""
    return {s.what: s.cache_lines if s.space == "global" else s.bank_conflict for s in trace.sites}


def drawn_words(trace, what):
    """The word that each lane asks for, in the access that a picture of this site shows."""
    (cost,) = (cost for cost in trace.site_costs if cost.site.what == what)
    assert cost.worst.lanes.tolist() == list(range(32))
    return cost.worst.offsets // 4


def probed(stride):
    return costs(lesson(13).probe.trace(stride))["load of words"]


def test_one_side_of_the_naive_kernel_is_scattered_whichever_id_is_the_row():
    s = lesson(13)
    assert costs(s.naive_trace) == {"load of x": 2, "store of y": 32}
    np.testing.assert_array_equal(drawn_words(s.naive_trace, "store of y"), s.m * np.arange(32))
    np.testing.assert_array_equal(s.naive(), s.x.T)

    swapped = s.NAIVE.replace("(1), col = get_global_id(0)", "(0), col = get_global_id(1)")
    trace = s.transposing(swapped, (s.m, s.n)).trace()
    assert costs(trace) == {"load of x": 32, "store of y": 2}


def test_the_tile_turns_a_block_and_work_item_5_loads_what_others_stored():
    s = lesson(13)
    np.testing.assert_array_equal(s.tiled(), s.x.T)
    before, after = s.tiled_trace.group(0, 1).intervals
    assert block(before.loads["x"].cells) == (range(32), range(32, 64))
    assert block(after.stores["y"].cells) == (range(32, 64), range(32))
    stored, loaded = (
        sorted(each.cells[each.work_items == 5].tolist())
        for each in (before.stores["tile"], after.loads["tile"])
    )
    assert stored == [[r, 5] for r in (0, 8, 16, 24)]
    assert loaded == [[5, r] for r in (0, 8, 16, 24)]


def test_a_column_is_in_one_bank_until_the_rows_are_padded():
    s, lanes = lesson(13), np.arange(32)
    coalesced = {"load of x": 2, "store of y": 2, "store of tile": 1}
    assert costs(s.tiled_trace) == {**coalesced, "load of tile": 32}
    assert costs(s.report.trace) == {**coalesced, "load of tile": 1}
    assert s.report.outcome == "right"
    np.testing.assert_array_equal(drawn_words(s.tiled_trace, "store of tile"), lanes)
    np.testing.assert_array_equal(drawn_words(s.tiled_trace, "load of tile"), 32 * lanes)
    np.testing.assert_array_equal(drawn_words(s.report.trace, "load of tile"), 33 * lanes)
    assert list(s.tiled_trace.annotated().notes) == [10]

    naive, tiled = (
        sum(cost.total_lines for cost in trace.site_costs)
        for trace in (s.naive_trace, s.tiled_trace)
    )
    assert 8 * tiled < naive


def test_a_stride_takes_its_common_divisor_with_32_in_turns():
    strides = [*range(1, 9), 16, 24, 31, 32, 33, 66]
    assert [probed(stride) for stride in strides] == [math.gcd(stride, 32) for stride in strides]
    assert probed(0) == 1
    probe = lesson(13).probe
    np.testing.assert_array_equal(drawn_words(probe.trace(2), "load of words"), range(0, 64, 2))
    assert not probe.trace(66).violations


def test_the_numbers_are_those_that_a_trace_measures():
    assert attempt("record_turns", probed(12))
    length = next(length for length in range(48, 66) if probed(length) == 1)
    assert attempt("least_padding", 32 * (length - 48) * 4)

    small = lesson(13).TILED.replace("32", "16").replace("+= 8", "+= 16")
    x, sizes = cf.Spec((16, 16)), {"global_size": (16, 16), "local_size": (16, 16)}
    trace = cf.opencl(small, 16, 16, x, cf.Out((16, 16)), **sizes).trace()
    assert attempt("small_tile_turns", costs(trace)["load of tile"])


STRAIGHT_SPLIT = """
__kernel void split(int n, __global const float *x, __global float *y) {
    for (int i = get_global_id(0), c = 0; i < n && c < 3; c++) y[c * n + i] = x[3 * i + c];
}"""
UNPADDED_TRANSPOSE = """
__kernel void transpose(int m, int n, __global const float *x, __global float *y) {
    __local float tile[32][32];
    int lane = get_local_id(0), top = 32 * get_group_id(1), left = 32 * get_group_id(0);
    for (int r = get_local_id(1); r < 32; r += 8)
        if (top + r < m && left + lane < n) tile[r][lane] = x[(top + r) * n + left + lane];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int r = get_local_id(1); r < 32; r += 8)
        if (left + r < n && top + lane < m) y[(left + r) * m + top + lane] = tile[lane][r];
}"""
WALKED_ROWS = """
__kernel void add_rows(int m, int n, __global const int *x, __global int *totals) {
    int row = get_global_id(0), total = 0;
    if (row >= m) return;
    for (int c = 0; c < n; c++) total += x[row * n + c];
    totals[row] = total;
}"""


@pytest.mark.parametrize(
    ("name", "source", "complaint"),
    [
        ("split_colours", STRAIGHT_SPLIT, "load of x on line 3 is not coalesced"),
        ("ragged_transpose", UNPADDED_TRANSPOSE, "32-way bank conflict"),
        ("row_for_each_lane", WALKED_ROWS, "load of x on line 5 is not coalesced"),
    ],
    ids=["split", "transpose", "rows"],
)
def test_right_values_by_a_slow_route_do_not_solve_it(name, source, complaint):
    verdict = attempt(name, source)
    assert verdict.outcome == "unsolved"
    assert "The results are right" in str(verdict)
    assert complaint in str(verdict)

"""What lesson 14 says is true, and its exercises refuse what it warns of."""

import numpy as np
import pytest
from lessons import lesson

import clfuse as cf
from clfuse.exercises import attempt


def atomics(trace):
    return {site.tensor: site.count for site in trace.sites if site.kind == "atomic"}


def additions(trace):
    """A scan adds something wherever a work-item loads a cell of `part` that is not its own."""
    loads = (each.loads["part"] for each in trace.group(0, 0).intervals if "part" in each.loads)
    counts = (int((found.cells[:, 0] != found.work_items).sum()) for found in loads)
    return [count for count in counts if count]


def test_work_items_in_step_lose_all_but_one_update_and_the_plain_kernel_races():
    s = lesson(14)
    counts = np.bincount(s.heads[:64], minlength=8)
    assert counts.max() > 1
    np.testing.assert_array_equal(s.in_step(), np.minimum(counts, 1))
    assert sorted((race.tensor, *race.index) for race in s.plain_trace.races) == [
        ("bins", cell) for cell in range(8)
    ]


def test_the_queues_follow_the_data_until_the_bins_are_privatised():
    s = lesson(14)
    assert s.atomic_report.outcome == s.privatised_report.outcome == "right"
    queues = s.atomic_report.trace.stores["bins"]
    np.testing.assert_array_equal(queues, np.bincount(s.heads))
    assert (queues.argmax(), queues.max()) == (3, 298)
    assert s.counting(s.ATOMIC, s.same).trace().stores["bins"].tolist() == [0] * 5 + [1024, 0, 0]

    for trace in (s.privatised_report.trace, s.counting(s.PRIVATISED, s.same).trace()):
        assert trace.stores["bins"].tolist() == [16] * 8
        assert atomics(trace) == {"own": 1024, "bins": 128}


def test_each_round_of_the_scan_reaches_twice_as_far():
    s = lesson(14)
    np.testing.assert_array_equal(s.scan(), np.cumsum(s.digits))
    assert additions(s.scan_trace) == [15, 14, 12, 8]
    loads = [each.loads["part"] for each in s.scan_trace.group(0, 0).intervals[1:]]
    cells = [cell for found in loads for cell in found.cells[found.work_items == 13, 0]]
    assert [cell for cell in cells if cell != 13] == [12, 11, 9, 5]


def test_the_scan_races_without_its_second_barrier():
    s = lesson(14)
    assert not s.scan_trace.races
    assert not s.scan_trace.violations
    at_5 = [race for race in s.hasty_trace.races if race.index == (5,)]
    sides = [{(side.kind, side.work_item) for side in (race.first, race.second)} for race in at_5]
    assert {("store", (0, 5)), ("load", (0, 6))} in sides


def test_scans_join_groups_and_compact():
    s = lesson(14)
    np.testing.assert_array_equal(s.whole, np.cumsum(s.heads[:256]))
    assert (s.inclusive - s.flags)[s.flags == 1].tolist() == list(range(9))
    assert s.inclusive[-1] == (s.digits > 4).sum() == 9


def test_the_numbers_are_those_that_the_device_gives():
    s = lesson(14)
    count = np.zeros(8, np.int32)
    for _ in range(256 // 32):  # A launch for each warp, so that it ends before the next begins.
        bins = cf.Out(8, np.int32, start=count)
        count = cf.opencl(s.IN_STEP, np.zeros(32, np.int32), bins, global_size=32, local_size=32)()
    assert attempt("surviving_updates", count[0])

    # A group's merge does not depend on how many values it has counted.
    groups = 65536 // 16 // 64
    x, bins = np.zeros(100 * groups, np.int32), cf.Out(100, np.int32, start=0)
    wide = cf.opencl(s.PRIVATISED.replace("8", "100"), x, bins, global_size=len(x), local_size=100)
    assert attempt("global_atomics", atomics(wide.trace())["bins"])

    x, y = np.ones(64, np.int32), cf.Out(64, np.int32)
    long = cf.opencl(s.SCAN.replace("16", "64"), x, y, global_size=64, local_size=64)
    assert attempt("scan_additions", sum(additions(long.trace())))


ONE_PLAYER_ADDS = """
__kernel void add_points(int n, __global const int *team, __global const int *points,
                         __global int *totals) {
    if (get_global_id(0) == 0) for (int i = 0; i < n; i++) totals[team[i]] += points[i];
}"""
SHARED_BINS = """
__kernel void histogram(int n, __global const int *x, __global int *bins) {
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) atomic_inc(&bins[x[i]]);
}"""
EACH_ADDS_ALL_BEFORE = """
__kernel void starts(int n, __global const int *x, __global int *y) {
    int l = get_local_id(0), row = n * get_group_id(0), sum = 0;
    for (int k = 0; k < min(l, n); k++) sum += x[row + k];
    if (l < n) y[row + l] = sum;
}"""
ONE_AFTER_ANOTHER = """
__kernel void starts(int n, __global const int *x, __global int *y) {
    __local int sums[65];
    int l = get_local_id(0), i = n * get_group_id(0) + l;
    if (l == 0) sums[0] = 0;
    for (int k = 0; k < n; k++) {
        if (l == k) sums[l + 1] = sums[l] + x[i];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (l < n) y[i] = sums[l];
}"""
FOUR_IN_A_RUN = """
__kernel void histogram(int n, __global const int *x, __global int *bins) {
    __local int own[128];
    int l = get_local_id(0), first = 4 * get_global_id(0);
    own[l] = own[l + 64] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = first; i < min(first + 4, n); i++) atomic_inc(&own[x[i]]);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int b = l; b < 100; b += 64) atomic_add(&bins[b], own[b]);
}"""
PLACES_BY_TICKET = """
__kernel void keep_odd(int n, __global const int *x, __global int *y, __global int *counts) {
    __local int count;
    int l = get_local_id(0), g = get_group_id(0);
    if (l == 0) count = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (l < n && x[g * n + l] % 2) y[g * n + atomic_inc(&count)] = x[g * n + l];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (l == 0) counts[g] = count;
}"""


@pytest.mark.parametrize(
    ("name", "source", "complaint"),
    [
        ("team_points", ONE_PLAYER_ADDS, "one work-item makes 609 loads"),
        ("hundred_bins", SHARED_BINS, "The 4 work-groups may make one each"),
        ("hundred_bins", FOUR_IN_A_RUN, "load of x on line 7 is not coalesced"),
        ("word_starts", EACH_ADDS_ALL_BEFORE, "one work-item makes 63 loads"),
        ("word_starts", ONE_AFTER_ANOTHER, "one work-item waits at 64 barriers"),
    ],
    ids=["one adds all", "shared bins", "runs of four", "each adds all", "one by one"],
)
def test_right_values_by_a_slow_route_do_not_solve_it(name, source, complaint):
    verdict = attempt(name, source)
    assert verdict.outcome == "unsolved"
    assert complaint in str(verdict)


def test_places_from_an_atomic_fail_even_where_the_device_keeps_their_order():
    verdict = attempt("keep_odd", PLACES_BY_TICKET)
    assert verdict.outcome == "unsolved"
    assert "line 7 has an atomic" in str(verdict) or "are wrong" in str(verdict)

"""Other right answers to lesson 14's kernels, and the mutants of its solutions that are right."""

POINTS_BY_POINTER = """\
__kernel void add_points(int n, __global const int *team, __global const int *points,
                         __global int *totals) {
    int player = get_group_id(0) * get_local_size(0) + get_local_id(0);
    if (player >= n) return;
    int score = points[player];
    if (score) atomic_sub(totals + team[player], -score);
}
"""
POINTS_IN_A_LOOP = """\
__kernel void add_points(int n, __global const int *team, __global const int *points,
                         __global int *totals) {
    for (int i = n - 1 - (int)get_global_id(0); i >= 0; i -= (int)get_global_size(0)) {
        volatile __global int *total = &totals[team[i]];
        atomic_add(total, points[i]);
    }
}
"""

# The whole launch strides over the values, and empty bins are not merged.
HISTOGRAM_BY_STRIDES = """\
__kernel void histogram(int n, __global const int *x, __global int *bins) {
    __local int counts[128];
    int me = get_local_id(0);
    counts[me] = counts[me + 64] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) atomic_add(counts + x[i], 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (counts[me]) atomic_add(bins + me, counts[me]);
    if (counts[me + 64]) atomic_add(bins + me + 64, counts[me + 64]);
}
"""
HISTOGRAM_FOR_EACH_WARP = """\
__kernel void histogram(int n, __global const int *x, __global int *bins) {
    __local int own[2][100];
    int l = get_local_id(0), start = 256 * get_group_id(0), stop = min(start + 256, n);
    for (int b = l % 32; b < 100; b += 32) own[l / 32][b] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = start + l; i < stop; i += 64) atomic_inc(&own[l / 32][x[i]]);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int b = l; b < 100; b += 64) atomic_add(&bins[b], own[0][b] + own[1][b]);
}
"""

# Shifted on the way in, and with two arrays in turn, so that a round needs one barrier.
STARTS_IN_TWO_ARRAYS = """\
__kernel void starts(int n, __global const int *x, __global int *y) {
    __local int sums[2][64];
    int me = get_local_id(0), row = n * get_group_id(0), from = 0;
    sums[0][me] = me > 0 && me < n ? x[row + me - 1] : 0;
    for (int d = 1; d < n; d <<= 1, from ^= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[!from][me] = sums[from][me] + (me < d ? 0 : sums[from][me - d]);
    }
    if (me < n) y[row + me] = sums[from][me];
}
"""
# Blelloch's scan, in which one work-item makes more loads than in any other of these.
STARTS_UP_AND_DOWN = """\
__kernel void starts(int n, __global const int *x, __global int *y) {
    __local int tree[64];
    int l = get_local_id(0), i = n * get_group_id(0) + l;
    tree[l] = l < n ? x[i] : 0;
    for (int d = 1; d < 64; d *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if ((l + 1) % (2 * d) == 0) tree[l] += tree[l - d];
    }
    if (l == 63) tree[l] = 0;
    for (int d = 32; d > 0; d /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if ((l + 1) % (2 * d) == 0) {
            int left = tree[l - d];
            tree[l - d] = tree[l];
            tree[l] += left;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (l < n) y[i] = tree[l];
}
"""

# No rounds: each counts the flags before it in its run of 8, and then the runs before that.
ODD_IN_RUNS = """\
__kernel void keep_odd(int n, __global const int *x, __global int *y, __global int *counts) {
    __local int flags[64], runs[8];
    int me = get_local_id(0), row = get_group_id(0), value = 0, place = 0;
    if (me < n) value = x[row * n + me];
    flags[me] = value & 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = me & ~7; k < me; k++) place += flags[k];
    if (me % 8 == 7) runs[me / 8] = place + (value & 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < me / 8; k++) place += runs[k];
    if (value & 1) y[row * n + place] = value;
    if (me == n - 1) counts[row] = place + (value & 1);
}
"""
# Compacted in local memory, so that the whole row is stored in order, with its zeros.
ODD_GATHERED = """\
int scan(__local int *part, int l, int sum) {
    for (int d = 1; d < 64; d += d) {
        part[l] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (l >= d) sum += part[l - d];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    return sum;
}
__kernel void keep_odd(int n, __global const int *x, __global int *y, __global int *counts) {
    __local int part[64], kept[64], count;
    int l = get_local_id(0), i = get_group_id(0) * n + l;
    bool stays = l < n && x[i] % 2 == 1;
    int upto = scan(part, l, stays);
    if (stays) kept[upto - 1] = x[i];
    if (l == 63) count = upto;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (l < n) y[i] = l < count ? kept[l] : 0;
    if (l == 0) counts[get_group_id(0)] = count;
}
"""

ANSWERS = {
    "team_points": [POINTS_BY_POINTER, POINTS_IN_A_LOOP],
    "hundred_bins": [HISTOGRAM_BY_STRIDES, HISTOGRAM_FOR_EACH_WARP],
    "word_starts": [STARTS_IN_TWO_ARRAYS, STARTS_UP_AND_DOWN],
    "keep_odd": [ODD_IN_RUNS, ODD_GATHERED],
}

SAME_ROUNDS = {
    "for (int reach = 1; reach <= 64; reach *= 2) {": "No cell has a neighbour 64 to its left.",
    "for (int reach = 1; reach < 65; reach *= 2) {": "No cell has a neighbour 64 to its left.",
    "for (int reach = 1; reach < 63; reach *= 2) {": "The last reach is still 32.",
}
EQUIVALENT = {
    "hundred_bins": {"for (int b = l; b < 100; b += 63)": "One bin is cleared twice."},
    "word_starts": SAME_ROUNDS
    | {
        f"const int own = l < n ? x[i] : {value};": "No stored total includes a spare cell."
        for value in ("(-1)", "1")
    },
    "keep_odd": SAME_ROUNDS,
}

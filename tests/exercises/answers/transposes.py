"""Other right answers to lesson 13's kernels, and the mutants of its solutions that are right."""

# The colours are sorted on the way in. Planes of 75 lie 11 banks apart, and a warp has at most 11
# floats of each colour.
SPLIT_INTO_PLANES = """\
__kernel void split(int n, __global const float *x, __global float *y) {
    __local float planes[3][75];
    int start = get_group_id(0) * 64, count = min(64, n - start), me = get_local_id(0);
    x += 3 * start;
    for (int at = me; at < 3 * count; at += 64) planes[at % 3][at / 3] = x[at];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (me >= count) return;
    y[start + me] = planes[0][me];
    y[n + start + me] = planes[1][me];
    y[2 * n + start + me] = planes[2][me];
}
"""
SPLIT_UNROLLED = """\
__kernel void split(int n, __global const float *x, __global float *y) {
    __local float rgb[3 * 64];
    size_t l = get_local_id(0), at = get_group_id(0) * 192 + l, last = 3 * n - 1;
    rgb[l] = x[min(at, last)];
    rgb[l + 64] = x[min(at + 64, last)];
    rgb[l + 128] = x[min(at + 128, last)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_global_id(0), c = 2; i < n && c >= 0; c--) y[i + n * c] = rgb[c + l * 3];
}
"""

# Turned on the way in, to a flat array, with clamped loads and four rows in a run for each warp.
TRANSPOSE_ON_THE_WAY_IN = """\
__kernel void transpose(int m, int n, __global const float *x, __global float *y) {
    __local float turned[32 * 35];
    int a = get_local_id(0), i0 = get_group_id(1) * 32, j0 = get_group_id(0) * 32;
    for (int k = 0; k < 4; k++) {
        int b = 4 * get_local_id(1) + k;
        turned[35 * a + b] = x[min(i0 + b, m - 1) * n + min(j0 + a, n - 1)];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i0 + a >= m) return;
    for (int k = 0; k < 4; k++) {
        int b = 4 * get_local_id(1) + k;
        if (j0 + b < n) y[(j0 + b) * m + i0 + a] = turned[35 * b + a];
    }
}
"""
TRANSPOSE_SWIZZLED = """\
__kernel void transpose(int m, int n, __global const float *x, __global float *y) {
    __local float tile[32][32];
    int c = get_local_id(0), top = get_group_id(1) << 5, left = get_group_id(0) << 5;
    int height = min(32, m - top), width = min(32, n - left);
    if (c < width)
        for (int r = get_local_id(1); r < height; r += 8)
            tile[r][c ^ r] = x[(top + r) * n + left + c];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (c < height)
        for (int r = get_local_id(1); r < width; r += 8)
            y[(left + r) * m + top + c] = tile[c][c ^ r];
}
"""

# Each lane sums its share of each row first. With no padding, each then starts at its own column.
ROWS_SUMMED_FIRST = """\
__kernel void add_rows(int m, int n, __global const int *x, __global int *totals) {
    __local int parts[32][32];
    int me = get_local_id(0), first = get_global_id(0) - me, rows = min(32, m - first);
    for (int r = 0; r < rows; r++) {
        int part = 0;
        for (int c = me; c < n; c += 32) part += x[(first + r) * n + c];
        parts[r][me] = part;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (me >= rows) return;
    int total = 0;
    for (int k = 0; k < 32; k++) total += parts[me][(me + k) % 32];
    totals[first + me] = total;
}
"""
# Lesson 12's way: a tree for each row in turn.
ROWS_BY_TREES = """\
__kernel void add_rows(int m, int n, __global const int *x, __global int *totals) {
    __local int part[32];
    int l = get_local_id(0), top = 32 * get_group_id(0), mine = 0;
    for (int row = top; row < min(top + 32, m); row++) {
        int sum = 0;
        for (int c = l; c < n; c += 32) sum += x[row * n + c];
        part[l] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int s = 16; s > 0; s /= 2) {
            if (l < s) part[l] += part[l + s];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        if (top + l == row) mine = part[0];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (top + l < m) totals[top + l] = mine;
}
"""

ANSWERS = {
    "split_colours": [SPLIT_INTO_PLANES, SPLIT_UNROLLED],
    "ragged_transpose": [TRANSPOSE_ON_THE_WAY_IN, TRANSPOSE_SWIZZLED],
    "row_for_each_lane": [ROWS_SUMMED_FIRST, ROWS_BY_TREES],
}

TWICE = "Some cells are copied twice, alike."
EQUIVALENT = {
    "split_colours": {"for (int k = l; k < 192; k += 63)": TWICE},
    "ragged_transpose": {
        "for (int r = warp; r < 32; r += 7)": TWICE,
        "for (int r = warp; r < 32; r += 7) #2": TWICE,
    },
    "row_for_each_lane": {
        "for (int left = 0; left <= n; left += 32) {": "A round at n adds only zeros."
    },
}

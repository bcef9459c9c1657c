"""Solutions to lesson 13."""

import math

from clfuse.exercises import attempt

print("13.1", attempt("record_turns", math.gcd(12, 32)))
print("13.2", attempt("small_tile_turns", 32 // len({0, 16, 1, 17})))
print("13.3", attempt("least_padding", 32 * (49 - 48) * 4))

# The group loads its pixels as plain floats, whatever their colour. Only local memory is read
# with a stride, and 3 is odd.
source = """\
__kernel void split(int n, __global const float *x, __global float *y)
{
    __local float block[192];
    const int i = get_global_id(0), l = get_local_id(0);
    const int first = 192 * get_group_id(0);
    for (int k = l; k < 192; k += 64)
        if (first + k < 3 * n) block[k] = x[first + k];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int c = 0; c < 3; c++)
        if (i < n) y[c * n + i] = block[3 * l + c];
}
"""
print("13.4", attempt("split_colours", source))

# A work-item stores other cells than it loads, so each loop has a guard of its own. The second
# lets through just the cells of the tile that the first has filled.
source = """\
__kernel void transpose(int m, int n, __global const float *x, __global float *y)
{
    __local float tile[32][33];
    const int lane = get_local_id(0), warp = get_local_id(1);
    const int top = 32 * get_group_id(1), left = 32 * get_group_id(0);
    for (int r = warp; r < 32; r += 8)
        if (top + r < m && left + lane < n) tile[r][lane] = x[(top + r) * n + left + lane];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int r = warp; r < 32; r += 8)
        if (left + r < n && top + lane < m) y[(left + r) * m + top + lane] = tile[lane][r];
}
"""
print("13.5", attempt("ragged_transpose", source))

# The warp fills the tile a row at a time, and adds it up a column at a time. The second barrier
# keeps the next round from overwriting cells that a lane has yet to add.
source = """\
__kernel void add_rows(int m, int n, __global const int *x, __global int *totals)
{
    __local int tile[32][33];
    const int lane = get_local_id(0), top = 32 * get_group_id(0);
    int total = 0;
    for (int left = 0; left < n; left += 32) {
        for (int r = 0; r < 32; r++)
            tile[r][lane] = top + r < m && left + lane < n ? x[(top + r) * n + left + lane] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int c = 0; c < 32; c++)
            total += tile[lane][c];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (top + lane < m) totals[top + lane] = total;
}
"""
print("13.6", attempt("row_for_each_lane", source))

"""Solutions to lesson 14."""

from clfuse.exercises import attempt

print("14.1", attempt("surviving_updates", 256 // 32))
print("14.2", attempt("global_atomics", 65536 // (64 * 16) * 100))
print("14.3", attempt("scan_additions", sum(64 - reach for reach in (1, 2, 4, 8, 16, 32))))

# A histogram in which each value has a weight.
source = """\
__kernel void add_points(int n, __global const int *team, __global const int *points,
                         __global int *totals)
{
    const int i = get_global_id(0);
    if (i < n) atomic_add(&totals[team[i]], points[i]);
}
"""
print("14.4", attempt("team_points", source))

# Each loop steps by the size of the group, so neighbouring lanes touch neighbouring cells.
source = """\
__kernel void histogram(int n, __global const int *x, __global int *bins)
{
    __local int own[100];
    const int l = get_local_id(0), first = 256 * get_group_id(0);
    for (int b = l; b < 100; b += 64)
        own[b] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = l; k < 256; k += 64)
        if (first + k < n) atomic_inc(&own[x[first + k]]);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int b = l; b < 100; b += 64)
        atomic_add(&bins[b], own[b]);
}
"""
print("14.5", attempt("hundred_bins", source))

# The spare work-items scan zeros, since they must reach the barriers too. After the loop, each
# loads only the cell that it stored itself, so no more barriers are needed.
source = """\
__kernel void starts(int n, __global const int *x, __global int *y)
{
    __local int part[64];
    const int l = get_local_id(0), i = get_group_id(0) * n + l;
    const int own = l < n ? x[i] : 0;
    part[l] = own;
    for (int reach = 1; reach < 64; reach *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        const int left = l >= reach ? part[l - reach] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        part[l] += left;
    }
    if (l < n) y[i] = part[l] - own;
}
"""
print("14.6", attempt("word_starts", source))

# Where the flag is 1, the exclusive scan is the inclusive one less 1.
source = """\
__kernel void keep_odd(int n, __global const int *x, __global int *y, __global int *counts)
{
    __local int part[64];
    const int l = get_local_id(0), g = get_group_id(0);
    const int value = l < n ? x[g * n + l] : 0;
    const int flag = value % 2;
    part[l] = flag;
    for (int reach = 1; reach < 64; reach *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        const int left = l >= reach ? part[l - reach] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        part[l] += left;
    }
    if (flag) y[g * n + part[l] - 1] = value;
    if (l == 63) counts[g] = part[l];
}
"""
print("14.7", attempt("keep_odd", source))

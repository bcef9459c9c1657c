"""Solutions to lesson 17."""

from clfuse.exercises import attempt

# The first for which 2 * 64 + taps - 2 is more than 3 * 64.
print("17.1", attempt("first_bad_filter", 64 + 3))

# One for the first three calls, one for the new int, and one for the new dtype.
print("17.2", attempt("count_programs", 3))

# In every second run of 32 cells, neighbours trade places. Two cells that are 32 apart then lie in
# an even bank and an odd one.
BETTER = """
#define PART(at) part[(at) ^ ((at) / 32 % 2)]

__kernel void downsample(int n, int taps, __global const float *x, __global const float *h,
                         __global float *y, __local float *part) {
    int i = get_global_id(0), item = get_local_id(0), first = 2 * GROUP * get_group_id(0);
    int count = min(2 * GROUP, 2 * n - first) + taps - 2;
    for (int at = item; at < count; at += GROUP) PART(at) = x[first + at];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i >= n) return;
    float sum = 0;
    for (int j = 0; j < taps; j++) sum += PART(2 * item + j) * h[j];
    y[i] = sum;
}
"""
print("17.3", attempt("better_downsample", BETTER))

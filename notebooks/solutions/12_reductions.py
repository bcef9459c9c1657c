"""Solutions to lesson 12."""

from clfuse.exercises import attempt

print("12.1", attempt("spread_warps", 5 * 8 + 4 + 2 + 1))
print("12.2", attempt("packed_warps", 4 + 2 + 6 * 1))
print("12.3", attempt("count_stages", len([4688, 74, 2, 1])))

# A spare work-item brings the identity. With 0 instead, a run of negative cells would give 0.
source = """\
__kernel void largest(__global const float *x, __global float *out, int n)
{
    __local float part[64];
    const int i = get_global_id(0), l = get_local_id(0);
    part[l] = i < n ? x[i] : -INFINITY;
    for (int s = 32; s > 0; s /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (l < s) part[l] = fmax(part[l], part[l + s]);
    }
    if (l == 0) out[get_group_id(0)] = part[0];
}
"""
print("12.4", attempt("group_max", source))

# The group steps along its row together, so neighbouring lanes load neighbouring cells.
source = """\
__kernel void row_dots(__global const float *a, __global const float *v, __global float *out,
                       int k)
{
    __local float part[64];
    const int row = get_group_id(0), l = get_local_id(0);
    float total = 0.0f;
    for (int j = l; j < k; j += 64) total += a[row * k + j] * v[j];
    part[l] = total;
    for (int s = 32; s > 0; s /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (l < s) part[l] += part[l + s];
    }
    if (l == 0) out[row] = part[0];
}
"""
print("12.5", attempt("row_dots", source))

# The tree is that of 64, less the cells that do not exist. Work-item 0 makes the last addition, so
# the others need a barrier before they load it.
source = """\
__kernel void centre(__global const float *x, __global float *out, int k)
{
    __local float part[48];
    const int row = get_group_id(0), l = get_local_id(0);
    float total = 0.0f;
    for (int j = l; j < k; j += 48) total += x[row * k + j];
    part[l] = total;
    for (int s = 32; s > 0; s /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (l < s && l + s < 48) part[l] += part[l + s];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const float mean = part[0] / k;
    for (int j = l; j < k; j += 48) out[row * k + j] = x[row * k + j] - mean;
}
"""
print("12.6", attempt("centre_rows", source))

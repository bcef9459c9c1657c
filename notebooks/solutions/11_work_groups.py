"""Solutions to lesson 11."""

from clfuse.exercises import attempt

print("11.1", attempt("group_and_local_id", divmod(200, 64)))
print("11.2", attempt("local_bytes", 2 * 16 * 16 * 4))
print("11.3", attempt("count_barriers", 2 * (80 // 16)))

# The guards are on the accesses, so the spare work-items reach the barrier too.
source = """\
__kernel void minus_first(__global const float *x, __global float *out, int n)
{
    __local float part[8];
    const int i = get_global_id(0), l = get_local_id(0);
    if (i < n) part[l] = x[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < n) out[i] = part[l] - part[0];
}
"""
print("11.4", attempt("minus_first", source))

# Ten cells for eight work-items: two of them copy twice. One with no result may still have a cell
# to copy, so the copies are guarded by the length of x, and not by n.
source = """\
__kernel void window(__global const float *x, __global float *out, int n)
{
    __local float part[10];
    const int i = get_global_id(0), l = get_local_id(0);
    if (i < n + 2) part[l] = x[i];
    if (l < 2 && i + 8 < n + 2) part[l + 8] = x[i + 8];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < n) out[i] = part[l] + 2 * part[l + 1] + 3 * part[l + 2];
}
"""
print("11.5", attempt("shared_halo", source))

# Only v is shared: each cell of b has one user. The outer loop is the same for the whole group, so
# it may hold barriers. The inner one is not, and holds none.
source = """\
__kernel void weigh(__global const float *v, __global const float *b, __global float *out,
                    int n, int k)
{
    __local float part[8];
    const int col = get_global_id(0), l = get_local_id(0);
    float acc = 0.0f;
    for (int start = 0; start < k; start += 8) {
        if (start + l < k) part[l] = v[start + l];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (col < n) {
            for (int j = 0; j < 8 && start + j < k; j++) acc += part[j] * b[(start + j) * n + col];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (col < n) out[col] = acc;
}
"""
print("11.6", attempt("shared_vector", source))

# Zeros add nothing, so the inner loop needs no guard. A work-item whose own column is past the
# edge still copies its cell of a, which its neighbours need.
source = """\
__kernel void product(__global const float *a, __global const float *b, __global float *out,
                      int m, int n, int k)
{
    __local float a_block[4][4], b_block[4][4];
    const int row = get_global_id(1), col = get_global_id(0);
    const int r = get_local_id(1), c = get_local_id(0);
    float acc = 0.0f;
    for (int start = 0; start < k; start += 4) {
        a_block[r][c] = row < m && start + c < k ? a[row * k + start + c] : 0.0f;
        b_block[r][c] = start + r < k && col < n ? b[(start + r) * n + col] : 0.0f;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < 4; j++) acc += a_block[r][j] * b_block[j][c];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < m && col < n) out[row * n + col] = acc;
}
"""
print("11.7", attempt("ragged_product", source))

"""Solutions to the primer."""

from clfuse.exercises import attempt

print("0.1", attempt("integer_division", 17 // 5 * 2.0))
print("0.2", attempt("wrapped_round", (2**32 + 2 - 5) % 10))
print("0.3", attempt("flat_index", divmod(42, 9)))

# Both ends need a test: one for the spare work-items, and one for the cell with none before it.
source = """\
__kernel void differences(__global const float *x, __global float *out, int n)
{
    const int i = get_global_id(0);
    if (i >= n) return;
    const float before = i > 0 ? x[i - 1] : 0.0f;
    out[i] = x[i] - before;
}
"""
print("0.4", attempt("differences", source))

# sum / M is a float's division. sum * (1 / M) would be 0 for any M above 1.
source = """\
__kernel void column_means(__global const float *x, __global float *out, int M, int N)
{
    const int col = get_global_id(0);
    if (col >= N) return;
    float sum = 0.0f;
    for (int row = 0; row < M; row++) {
        sum += x[row * N + col];
    }
    out[col] = sum / M;
}
"""
print("0.5", attempt("column_means", source))

source = """\
__kernel void by_fours(
    __global const float *x, __global const float *y, __global float *out, int n)
{
    const int at = 4 * get_global_id(0);
    if (at >= n) return;
    vstore4(vload4(0, x + at) - vload4(0, y + at), 0, out + at);
}
"""
print("0.6", attempt("by_fours", source))

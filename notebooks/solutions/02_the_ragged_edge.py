"""Solutions to lesson 2."""

from clfuse.exercises import attempt

print("2.1", attempt("unwritten_cells", 37 * 53 - 36 * 48))
print("2.2", attempt("stray_stores", 40 * 56 - 37 * 53))
print("2.3", attempt("where_it_lands", divmod(8 * 53 + 55, 53)))

# The test comes before the loads. Around the store alone, it would give right answers and
# still read outside x and bias.
source = """\
__kernel void add_bias(
    __global const float *x, __global const float *bias, __global float *out)
{
    for (int i = 0; i < 2; i++) {
        for (int j = 0; j < 4; j++) {
            const int row = get_global_id(1) * 2 + i;
            const int col = get_global_id(0) * 4 + j;
            if (row >= M || col >= N) continue;
            const float sum = x[row * N + col] + bias[col];
            out[row * N + col] = sum;
        }
    }
}
"""
print("2.4", attempt("missing_guard", source))

"""Solutions to lesson 6."""

from clfuse.exercises import attempt

print("6.1", attempt("shared_b", 6 * (12 // 4)))
print("6.2", attempt("element_position", (2 * 224 + 4 * 32 + 5 * 4) // 4))
print("6.3", attempt("spanning_planes", (8 * 2 * 2, (8 * 5 // 4) * 2)))

# Each tensor has its own row stride.
source = """\
__kernel void brighten(__global const float *x, __global float *out)
{
    const int row = get_global_id(1);
    const int col = get_global_id(0);
    out[row * N + col] = 2.0f * x[row * (N + 3) + col] + 1.0f;
}
"""
print("6.4", attempt("row_stride", source))

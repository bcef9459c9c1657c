"""Solutions to lesson 1."""

from clfuse.exercises import attempt

print("1.1", attempt("count_work_items", (48 // 4) * (80 // 8)))
print("1.2", attempt("find_the_owner", (13 // 4, 42 // 8)))
print("1.3", attempt("launch_size", (80 // 8, 48 // 4)))

# Dimension 0 runs along the columns. On a square array, swapped ids still cover every cell.
source = """\
__kernel void brighten(__global const float *x, __global float *out)
{
    const int row = get_global_id(1);
    const int col = get_global_id(0);
    out[row * N + col] = 2.0f * x[row * N + col] + 1.0f;
}
"""
print("1.4", attempt("swapped_ids", source))

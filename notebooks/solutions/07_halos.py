"""Solutions to lesson 7."""

from clfuse.exercises import attempt

print("7.1", attempt("halo_cells", (4 + 5 - 1) * (8 + 5 - 1)))
print("7.2", attempt("dark_corner", 4 * 90 / 9))
print("7.3", attempt("strided_output", ((37 + 2 - 3) // 2 + 1, (53 + 2 - 3) // 2 + 1)))

# Each coordinate is clamped on its own axis. The last index is N - 1, not N.
source = """\
__kernel void gradient(__global const float *x, __global float *out)
{
    const int row = get_global_id(1);
    const int col = get_global_id(0);
    const int left = max(col - 1, 0), right = min(col + 1, N - 1);
    const int up = max(row - 1, 0), down = min(row + 1, M - 1);
    out[row * N + col] = x[row * N + right] - x[row * N + left]
                       + x[down * N + col] - x[up * N + col];
}
"""
print("7.4", attempt("clamp_edges", source))

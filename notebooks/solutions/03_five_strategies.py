"""Solutions to lesson 3."""

from clfuse.exercises import attempt

print("3.1", attempt("shifted_start", 2 * 8 - (8 - 37 % 8)))
print("3.2", attempt("computed_twice", 37 * 53 - (37 - 3) * (53 - 3)))
print("3.3", attempt("padding_bytes", (40 * 56 - 37 * 53) * 4))

# An unsigned 0 - SHIFT wraps to a huge number, which max keeps. As an int it is -SHIFT again,
# so the first work-item started before its row.
source = """\
#define PARTIAL (N % 4)
#define SHIFT ((4 - PARTIAL) % 4)

__kernel void brighten(__global const float *x, __global float *out)
{
    const int col = max((int)get_global_id(0) * 4 - SHIFT, 0);
    const int at = get_global_id(1) * N + col;
    if (get_global_id(0) == 0 && PARTIAL != 0) {
        for (int j = 0; j < PARTIAL; j++) out[at + j] = 2.0f * x[at + j] + 1.0f;
    } else {
        vstore4(2.0f * vload4(0, x + at) + 1.0f, 0, out + at);
    }
}
"""
print("3.4", attempt("unsigned_shift", source))

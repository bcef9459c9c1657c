"""Solutions to lesson 5."""

from clfuse.exercises import attempt

print("5.1", attempt("gemm_loads", (64 // 4) * (64 // 8) * (4 + 8) * 64))
print("5.2", attempt("best_tile", (6, 6)))
print("5.3", attempt("local_loads", (64 // 16) * (64 // 16) * (16 + 16) * 64))

# A second loop takes the last K % 4 terms. One more step of the first would read past the row.
source = """\
__kernel void matmul(__global const float *a, __global const float *b, __global float *out)
{
    const int row = get_global_id(1);
    const int col = get_global_id(0);
    float acc = 0.0f;
    int k = 0;
    for (; k + 4 <= K; k += 4) {
        const float4 a_part = vload4(0, a + row * K + k);
        acc += a_part.s0 * b[k * N + col];
        acc += a_part.s1 * b[(k + 1) * N + col];
        acc += a_part.s2 * b[(k + 2) * N + col];
        acc += a_part.s3 * b[(k + 3) * N + col];
    }
    for (; k < K; k++) acc += a[row * K + k] * b[k * N + col];
    out[row * N + col] = acc;
}
"""
print("5.4", attempt("k_tail", source))

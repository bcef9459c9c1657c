// Each work-item computes one M0 x N0 tile of out, of shape (37, 53).
// Launch with global size (14, 10) and local size (1, 1).
// With other sizes, set by -D, the global size is (ceil(N / N0), ceil(M / M0)).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 4
#define N0 4
#ifndef M
#define M 37
#endif
#ifndef N
#define N 53
#endif
#if M % M0 != 1 || M < M0 || N % N0 != 1 || N < N0
#error "This kernel is generated for other leftovers"
#endif

__kernel void multiply_rint_saturating_cast(
    __global const float *restrict x,
    const float scale,
    __global char *restrict out)
{
    // Find this work-item's tile. On M and N, every access is tested.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // multiply(x, scale)
    float4 x_tile[M0];
    UNROLL for (int i = 0; i < M0; i++) x_tile[i] = 0.0f;
    UNROLL for (int i = 0; i < M0; i++) {
        if (row + i < M) {
            if (col < N) x_tile[i].s0 = x[(row + i) * N + col];
            if (col + 1 < N) x_tile[i].s1 = x[(row + i) * N + col + 1];
            if (col + 2 < N) x_tile[i].s2 = x[(row + i) * N + col + 2];
            if (col + 3 < N) x_tile[i].s3 = x[(row + i) * N + col + 3];
        }
    }
    float4 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = x_tile[i] * scale;

    // rint(acc)
    UNROLL for (int i = 0; i < M0; i++) acc[i] = rint(acc[i]);

    // saturating_cast(acc)
    char4 acc_int8[M0];
    UNROLL for (int i = 0; i < M0; i++) acc_int8[i] = convert_char4_sat(acc[i]);

    // Store the tile in out.
    UNROLL for (int i = 0; i < M0; i++) {
        if (row + i < M) {
            if (col < N) out[(row + i) * N + col] = acc_int8[i].s0;
            if (col + 1 < N) out[(row + i) * N + col + 1] = acc_int8[i].s1;
            if (col + 2 < N) out[(row + i) * N + col + 2] = acc_int8[i].s2;
            if (col + 3 < N) out[(row + i) * N + col + 3] = acc_int8[i].s3;
        }
    }
}

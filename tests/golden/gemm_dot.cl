// Each work-item computes one M0 x N0 tile of out, of shape (12, 9).
// Launch with global size (3, 3) and local size (1, 1).
// With other sizes, set by -D, the global size is (N / N0, M / M0).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 4
#define N0 3
#define K0 8
#ifndef M
#define M 12
#endif
#ifndef N
#define N 9
#endif
#ifndef K
#define K 67
#endif
#if M % M0 != 0 || N % N0 != 0 || K % K0 != 3 || K < K0
#error "This kernel is generated for other leftovers"
#endif

__kernel void gemm_dot(
    __global const float *restrict a,
    __global const float *restrict b,
    __global float *restrict out)
{
    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // a @ b. Each result has a row of lanes, with a sum for each of K0 neighbouring terms.
    float8 lanes[M0 * N0];
    UNROLL for (int i = 0; i < M0 * N0; i++) lanes[i] = 0.0f;
    for (int k = 0; k < K - K % K0; k += K0) {
        float8 a_tile[M0];
        UNROLL for (int i = 0; i < M0; i++) a_tile[i] = vload8(0, a + (row + i) * K + k);
        float8 b_tile[N0];
        UNROLL for (int i = 0; i < N0; i++) b_tile[i] = vload8(0, b + (col + i) * K + k);
        UNROLL for (int i = 0; i < N0; i++) lanes[i] = fma(a_tile[0], b_tile[i], lanes[i]);
        UNROLL for (int i = 0; i < N0; i++)
            lanes[N0 + i] = fma(a_tile[1], b_tile[i], lanes[N0 + i]);
        UNROLL for (int i = 0; i < N0; i++)
            lanes[2 * N0 + i] = fma(a_tile[2], b_tile[i], lanes[2 * N0 + i]);
        UNROLL for (int i = 0; i < N0; i++)
            lanes[3 * N0 + i] = fma(a_tile[3], b_tile[i], lanes[3 * N0 + i]);
    }

    // Fold the lanes into one.
    float4 sums_in_4_lanes[M0 * N0];
    UNROLL for (int i = 0; i < M0 * N0; i++) sums_in_4_lanes[i] = lanes[i].s0123 + lanes[i].s4567;
    float2 sums_in_2_lanes[M0 * N0];
    UNROLL for (int i = 0; i < M0 * N0; i++)
        sums_in_2_lanes[i] = sums_in_4_lanes[i].s01 + sums_in_4_lanes[i].s23;
    float sums[M0 * N0];
    UNROLL for (int i = 0; i < M0 * N0; i++)
        sums[i] = sums_in_2_lanes[i].s0 + sums_in_2_lanes[i].s1;
    float3 acc[M0];
    acc[0] = (float3)(sums[0], sums[1], sums[2]);
    acc[1] = (float3)(sums[3], sums[4], sums[5]);
    acc[2] = (float3)(sums[6], sums[7], sums[8]);
    acc[3] = (float3)(sums[9], sums[10], sums[11]);

    // The terms that fill no vector, singly.
    for (int k = K - K % K0; k < K; k++) {
        float a_tile[M0];
        UNROLL for (int i = 0; i < M0; i++) a_tile[i] = a[(row + i) * K + k];
        float3 b_tile;
        b_tile.s0 = b[k + col * K];
        b_tile.s1 = b[k + (col + 1) * K];
        b_tile.s2 = b[k + (col + 2) * K];
        UNROLL for (int i = 0; i < M0; i++) acc[i] = fma((float3)(a_tile[i]), b_tile, acc[i]);
    }

    // Store the tile in out.
    UNROLL for (int i = 0; i < M0; i++) vstore3(acc[i], 0, out + (row + i) * N + col);
}

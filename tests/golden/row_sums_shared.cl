// Each team of SHARERS work-items computes one M0 x N0 tile of out (row_sum), of shape (500,).
// A team's items take the terms in turn, then fold what they found in local memory.
// Launch with global size (16, 512) and local size (16, 16).
// With other sizes, set by -D, the global size is (SHARERS, M / M0),
// rounded up to a multiple of the local size.
#pragma OPENCL FP_CONTRACT OFF
#define M0 1
#define SHARERS 16
#define K0 4
#define GROUP_M 16
#ifndef M
#define M 500
#endif
#ifndef N
#define N 1
#endif
#ifndef K
#define K 203
#endif
#if N != 1 || K % K0 != 3 || K < K0
#error "This kernel is generated for other leftovers"
#endif

__attribute__((reqd_work_group_size(16, 16, 1)))
__kernel void sum_kernel(
    __global const float *restrict x,
    __global float *restrict out)
{
    __local float row_sum_shared[GROUP_M * M0 * SHARERS];

    // Find the tile that this work-item shares, and its own number among the sharers.
    // Idle items must reach the barriers too, so they repeat the last tile.
    const int row = min((int)get_global_id(1), (M - 1) / M0) * M0;
    const int sharer = (int)get_local_id(0);

    // sum over axis 1, K0 terms at a time: each lane keeps its own.
    float4 row_sum_lanes = 0.0f;
    for (int k = sharer * K0; k < K - K % K0; k += SHARERS * K0) {
        float4 x_tile = vload4(0, x + row * K + k);
        row_sum_lanes += x_tile;
    }

    // One narrower step takes the terms that are left over.
    for (int k = K - K % K0 + sharer * K0; k < K; k += SHARERS * K0) {
        float3 x_tile = vload3(0, x + row * K + k);
        row_sum_lanes.s012 += x_tile;
    }

    // Fold the lanes into one.
    row_sum_lanes.s01 += row_sum_lanes.s23;
    float row_sum = row_sum_lanes.s0 + row_sum_lanes.s1;

    // Fold the row_sum of the SHARERS items that share it. In each round the first half of
    // those that are left take in the second half.
    row_sum_shared[(int)get_local_id(1) * M0 * SHARERS + sharer] = row_sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int stride = SHARERS / 2; stride > 0; stride /= 2) {
        if (sharer < stride) {
            const float other = row_sum_shared[(int)get_local_id(1) * M0 * SHARERS + sharer + stride];
            row_sum += other;
            row_sum_shared[(int)get_local_id(1) * M0 * SHARERS + sharer] = row_sum;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    row_sum = row_sum_shared[(int)get_local_id(1) * M0 * SHARERS];

    // The first sharer goes on alone.
    if (sharer != 0 || (int)get_global_id(1) * M0 >= M) return;

    // Store the tile in out.
    out[row] = row_sum;
}

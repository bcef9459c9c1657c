// Each work-item computes one M0 x N0 tile of out, of shape (500,).
// SHARERS items in a row of a work-group take turns at one tile's terms, and add up their sums in
// local memory. Only the first of them has that tile as its own, and stores it.
// Launch with global size (64, 126) and local size (64, 2).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 4
#define N0 1
#define M 500
#define N 1
#define K0 4
#define K 1024
#define LAST_TILE 124
#define SHARERS 64
#define GROUP_M 2

__attribute__((reqd_work_group_size(64, 2, 1)))
__kernel void gemm_dot(
    __global const float *restrict a,
    __global const float *restrict x,
    __global float *restrict out)
{
    __local float acc_shared[GROUP_M * M0 * N0 * SHARERS];

    // Find the tile that this work-item helps with.
    const int sharer = (int)get_local_id(0);

    // Items past the last tile must reach each barrier too, so they repeat it.
    const int shared_row = min((int)get_global_id(1), LAST_TILE) * M0;

    // a @ x. Each result has a row of lanes, with a sum for each of K0 neighbouring terms.
    float4 lanes[M0 * N0];
    UNROLL for (int i = 0; i < M0 * N0; i++) lanes[i] = 0.0f;
    for (int k = sharer * K0; k < K; k += SHARERS * K0) {
        float4 a_tile[M0];
        UNROLL for (int i = 0; i < M0; i++) a_tile[i] = vload4(0, a + (shared_row + i) * K + k);
        const float4 x_tile = vload4(0, x + k * N);
        UNROLL for (int i = 0; i < M0 * N0; i++) lanes[i] = fma(a_tile[i], x_tile, lanes[i]);
    }

    // Fold the lanes into one.
    float2 acc_in_2_lanes[M0 * N0];
    UNROLL for (int i = 0; i < M0 * N0; i++) acc_in_2_lanes[i] = lanes[i].s01 + lanes[i].s23;
    float acc[M0 * N0];
    UNROLL for (int i = 0; i < M0 * N0; i++) acc[i] = acc_in_2_lanes[i].s0 + acc_in_2_lanes[i].s1;

    // Fold the acc of the SHARERS items that share it. In each round the first half of
    // those that are left take in the second half.
    UNROLL for (int i = 0; i < M0 * N0; i++)
        acc_shared[((int)get_local_id(1) * M0 * N0 + i) * SHARERS + sharer] = acc[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int stride = SHARERS / 2; stride > 0; stride /= 2) {
        if (sharer < stride) {
            float other[M0 * N0];
            UNROLL for (int i = 0; i < M0 * N0; i++)
                other[i] = acc_shared[((int)get_local_id(1) * M0 * N0 + i) * SHARERS + sharer + stride];
            UNROLL for (int i = 0; i < M0 * N0; i++) acc[i] += other[i];
            UNROLL for (int i = 0; i < M0 * N0; i++)
                acc_shared[((int)get_local_id(1) * M0 * N0 + i) * SHARERS + sharer] = acc[i];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    UNROLL for (int i = 0; i < M0 * N0; i++)
        acc[i] = acc_shared[((int)get_local_id(1) * M0 * N0 + i) * SHARERS];

    // Find this work-item's tile.
    if ((int)get_global_id(1) * M0 >= M || (int)get_global_id(0) * N0 >= N) return;
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // Store the tile in out.
    UNROLL for (int i = 0; i < M0; i++) out[row + i] = acc[i];
}

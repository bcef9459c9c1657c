// SHARERS work-items share one row of shape (8, 256), for out.
// They take its TILES in turn, so that neighbours read neighbouring memory.
// An item makes 3 passes along the row, N0 cells at a step.
// What a later pass needs again, it keeps in a private array.
// Launch with global size (16, 8) and local size (16, 8).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 1
#define N0 4
#define N 256
#define SHARERS 16
#define STEPS 4
#define GROUP_M 8

__attribute__((reqd_work_group_size(16, 8, 1)))
__kernel void max_subtract_exp_sum_divide(
    __global const float *restrict x,
    __global float *restrict out)
{
    __local float row_max_shared[GROUP_M * M0 * SHARERS];
    __local float row_sum_shared[GROUP_M * M0 * SHARERS];

    // Find this work-item's row.
    const int row = (int)get_global_id(1) * M0;
    const int sharer = (int)get_local_id(0);

    // Read this item's tiles of the row, once for all passes.
    float4 x_kept[STEPS];
    UNROLL for (int step = 0; step < STEPS; step++) {
        const int tile = step * SHARERS + sharer;
        const int col = tile * N0;
        const float4 x_tile = vload4(0, x + row * N + col);
        x_kept[step] = x_tile;
    }

    // max along the row: each lane keeps its own.
    // It may skip a NaN, which is faster: a sum below passes that on.
    float4 row_max_lanes = -INFINITY;
    UNROLL for (int step = 0; step < STEPS; step++)
        row_max_lanes = x_kept[step] > row_max_lanes ? x_kept[step] : row_max_lanes;

    // Fold the lanes into one.
    row_max_lanes.s01 = row_max_lanes.s23 > row_max_lanes.s01 ? row_max_lanes.s23 : row_max_lanes.s01;
    float row_max = row_max_lanes.s1 > row_max_lanes.s0 ? row_max_lanes.s1 : row_max_lanes.s0;

    // Fold the row_max of the SHARERS items that share it. In each round the first half of
    // those that are left take in the second half.
    row_max_shared[(int)get_local_id(1) * M0 * SHARERS + sharer] = row_max;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int stride = SHARERS / 2; stride > 0; stride /= 2) {
        if (sharer < stride) {
            float other = row_max_shared[(int)get_local_id(1) * M0 * SHARERS + sharer + stride];
            row_max = other > row_max ? other : row_max;
            row_max_shared[(int)get_local_id(1) * M0 * SHARERS + sharer] = row_max;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    row_max = row_max_shared[(int)get_local_id(1) * M0 * SHARERS];

    // sum along the row: each lane keeps its own.
    float4 exp_kept[STEPS];
    float4 row_sum_lanes = 0.0f;
    UNROLL for (int step = 0; step < STEPS; step++) {
        // subtract(x_kept, row_max)
        float4 term = x_kept[step] - row_max;

        // exp(term)
        term = exp(term);
        exp_kept[step] = term;
        row_sum_lanes += term;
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
            float other = row_sum_shared[(int)get_local_id(1) * M0 * SHARERS + sharer + stride];
            row_sum += other;
            row_sum_shared[(int)get_local_id(1) * M0 * SHARERS + sharer] = row_sum;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    row_sum = row_sum_shared[(int)get_local_id(1) * M0 * SHARERS];

    // Work out the row's results.
    UNROLL for (int step = 0; step < STEPS; step++) {
        const int tile = step * SHARERS + sharer;
        const int col = tile * N0;

        // divide(exp_kept, row_sum)
        const float4 acc = exp_kept[step] / row_sum;

        // Store the tile in out.
        vstore4(acc, 0, out + row * N + col);
    }
}

// Each team of SHARERS work-items computes one M0 x N0 tile of out (row_sum), of shape (16,).
// A result's terms lie in memory in RUNS runs of K_INNER, of RUN_STEPS steps each.
// A team's items take the terms in turn, then fold what they found in local memory.
// Launch with global size (128, 16) and local size (128, 2).
#pragma OPENCL FP_CONTRACT OFF
#define M0 1
#define M 16
#define SHARERS 128
#define K0 4
#define K_INNER 67
#define RUNS 20
#define RUN_STEPS 17
#define GROUP_M 2

__attribute__((reqd_work_group_size(128, 2, 1)))
__kernel void sum_kernel(
    __global const float *restrict x,
    __global float *restrict out)
{
    __local float row_sum_shared[GROUP_M * M0 * SHARERS];

    // Find the tile that this work-item shares, and its own number among the sharers.
    const int row = (int)get_global_id(1) * M0;
    const int sharer = (int)get_local_id(0);

    // sum over axes 0, 2, K0 terms at a time: each lane keeps its own.
    float4 row_sum_lanes = 0.0f;
    for (int step = sharer; step < RUNS * RUN_STEPS; step += SHARERS) {
        const int run = step / RUN_STEPS;
        const int k = step % RUN_STEPS * K0;

        // A run's last step moves back, so that it stays inside.
        const int k_inside = min(k, K_INNER - K0);
        const float4 x_tile = vload4(0, x + run * M * K_INNER + row * K_INNER + k_inside);

        // Terms before k must not count twice.
        const int4 lane = (int4)(0, 1, 2, 3);
        row_sum_lanes += k_inside + lane >= k ? x_tile : 0.0f;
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
    if (sharer != 0) return;

    // Store the tile in out.
    out[row] = row_sum;
}

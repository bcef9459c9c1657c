// Each team of SHARERS work-items computes one M0 x N0 tile of parts, of shape (40, 1, 64).
// This is the first stage of a long sum, whose loop is cut into PARTS parts of PART.
// Each part has its own place in the batch, and the next kernel combines them.
// A team's items take the terms in turn, then fold what they found in local memory.
// Launch with global size (16, 16, 40) and local size (16, 16, 1).
#pragma OPENCL FP_CONTRACT OFF
#define M0 1
#define N0 4
#define M 1
#define N 64
#define SHARERS 16
#define K 5000
#define PART 128
#define GROUP_N 16

__attribute__((reqd_work_group_size(16, 16, 1)))
__kernel void partial_sum(
    __global const float *restrict x,
    __global float *restrict parts)
{
    __local float part_sum_shared[SHARERS * M0 * GROUP_N * N0];

    // Find the tile that this work-item shares, and its own number among the sharers.
    const int col = (int)get_global_id(0) * N0;
    const int batch = (int)get_global_id(2);
    const int sharer = (int)get_local_id(1);

    // sum of one part of the terms.
    const int part = batch;
    const int first = part * PART;
    float4 part_sum = 0.0f;
    const int last = first + min(K - first, PART);
    for (int k = first + sharer; k < last; k += SHARERS) {
        // multiply(x, x)
        const float4 x_tile = vload4(0, x + k * N + col);
        const float4 term = x_tile * x_tile;
        part_sum += term;
    }

    // Fold the part_sum of the SHARERS items that share it. In each round the first half of
    // those that are left take in the second half.
    vstore4(part_sum, 0, part_sum_shared + sharer * M0 * GROUP_N * N0 + (int)get_local_id(0) * N0);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int stride = SHARERS / 2; stride > 0; stride /= 2) {
        if (sharer < stride) {
            const float4 other = vload4(0, part_sum_shared + (sharer + stride) * M0 * GROUP_N * N0 + (int)get_local_id(0) * N0);
            part_sum += other;
            vstore4(part_sum, 0, part_sum_shared + sharer * M0 * GROUP_N * N0 + (int)get_local_id(0) * N0);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    part_sum = vload4(0, part_sum_shared + (int)get_local_id(0) * N0);

    // The first sharer goes on alone.
    if (sharer != 0) return;

    // Store the tile in parts.
    vstore4(part_sum, 0, parts + batch * M * N + col);
}

#undef M0
#undef N0
#undef M
#undef N
#undef SHARERS
#undef K
#undef PART
#undef GROUP_N

// Each team of SHARERS work-items computes one M0 x N0 tile of out (column_sum), of shape (64,).
// It combines the PARTS partial results that parts holds.
// A team's items take the terms in turn, then fold what they found in local memory.
// Launch with global size (16, 8) and local size (16, 8).
#pragma OPENCL FP_CONTRACT OFF
#define M0 1
#define N0 4
#define M 1
#define N 64
#define SHARERS 8
#define PARTS 40
#define GROUP_N 16

__attribute__((reqd_work_group_size(16, 8, 1)))
__kernel void multiply_sum(
    __global const float *restrict parts,
    __global float *restrict out)
{
    __local float column_sum_shared[SHARERS * M0 * GROUP_N * N0];

    // Find the tile that this work-item shares, and its own number among the sharers.
    const int col = (int)get_global_id(0) * N0;
    const int sharer = (int)get_local_id(1);

    // sum over axis 0, from its parts.
    float4 column_sum = 0.0f;
    for (int part = sharer; part < PARTS; part += SHARERS) {
        const float4 parts_tile = vload4(0, parts + part * M * N + col);
        column_sum += parts_tile;
    }

    // Fold the column_sum of the SHARERS items that share it. In each round the first half of
    // those that are left take in the second half.
    vstore4(column_sum, 0, column_sum_shared + sharer * M0 * GROUP_N * N0 + (int)get_local_id(0) * N0);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int stride = SHARERS / 2; stride > 0; stride /= 2) {
        if (sharer < stride) {
            const float4 other = vload4(0, column_sum_shared + (sharer + stride) * M0 * GROUP_N * N0 + (int)get_local_id(0) * N0);
            column_sum += other;
            vstore4(column_sum, 0, column_sum_shared + sharer * M0 * GROUP_N * N0 + (int)get_local_id(0) * N0);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    column_sum = vload4(0, column_sum_shared + (int)get_local_id(0) * N0);

    // The first sharer goes on alone.
    if (sharer != 0) return;

    // Store the tile in out.
    vstore4(column_sum, 0, out + col);
}

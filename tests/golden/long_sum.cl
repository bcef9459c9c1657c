// Each team of SHARERS work-items computes one M0 x N0 tile of parts, of shape (13, 1).
// This is the first stage of a long sum, whose loop is cut into PARTS parts of PART.
// Each part has its own place in the batch, and the next kernel combines them.
// A team's items take the terms in turn, then fold what they found in local memory.
// Launch with global size (256, 1, 13) and local size (256, 1, 1).
#pragma OPENCL FP_CONTRACT OFF
#define M0 1
#define M 1
#define SHARERS 256
#define PARTS 13
#define K0 4
#define K 100003
#define PART 8192

__attribute__((reqd_work_group_size(256, 1, 1)))
__kernel void partial_sum(
    __global const float *restrict x,
    __global float *restrict parts)
{
    __local float part_sum_shared[M0 * SHARERS];

    // Find the tile that this work-item shares, and its own number among the sharers.
    const int row = (int)get_global_id(1) * M0;
    const int batch = (int)get_global_id(2);
    const int sharer = (int)get_local_id(0);

    // sum of one part of the terms, K0 terms at a time: each lane keeps its own.
    const int part = batch;
    const int first = part * PART;
    float4 part_sum_lanes = 0.0f;
    const int last = first + min(K - K % K0 - first, PART);
    for (int k = first + sharer * K0; k < last; k += SHARERS * K0) {
        float4 x_tile = vload4(0, x + k);
        part_sum_lanes += x_tile;
    }

    // One narrower step takes the terms that are left over.
    if (part == PARTS - 1) {
        for (int k = K - K % K0 + sharer * K0; k < K; k += SHARERS * K0) {
            float3 x_tile = vload3(0, x + k);
            part_sum_lanes.s012 += x_tile;
        }
    }

    // Fold the lanes into one.
    part_sum_lanes.s01 += part_sum_lanes.s23;
    float part_sum = part_sum_lanes.s0 + part_sum_lanes.s1;

    // Fold the part_sum of the SHARERS items that share it. In each round the first half of
    // those that are left take in the second half.
    part_sum_shared[sharer] = part_sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int stride = SHARERS / 2; stride > 0; stride /= 2) {
        if (sharer < stride) {
            const float other = part_sum_shared[sharer + stride];
            part_sum += other;
            part_sum_shared[sharer] = part_sum;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    part_sum = part_sum_shared[0];

    // The first sharer goes on alone.
    if (sharer != 0) return;

    // Store the tile in parts.
    parts[batch * M + row] = part_sum;
}

#undef M0
#undef M
#undef SHARERS
#undef PARTS
#undef K0
#undef K
#undef PART

// Each team of SHARERS work-items computes one M0 x N0 tile of out (overall_sum), of shape ().
// It combines the PARTS partial results that parts holds.
// A team's items take the terms in turn, then fold what they found in local memory.
// Launch with global size (2, 1) and local size (2, 1).
#pragma OPENCL FP_CONTRACT OFF
#define M0 1
#define SHARERS 2
#define PARTS 13
#define K0 4

__attribute__((reqd_work_group_size(2, 1, 1)))
__kernel void sum_kernel(
    __global const float *restrict parts,
    __global float *restrict out)
{
    __local float overall_sum_shared[M0 * SHARERS];

    // Find the tile that this work-item shares, and its own number among the sharers.
    const int row = (int)get_global_id(1) * M0;
    const int sharer = (int)get_local_id(0);

    // sum over axis 0, from its parts.
    float4 overall_sum_lanes = 0.0f;
    for (int part = sharer * K0; part < PARTS - PARTS % K0; part += SHARERS * K0) {
        float4 parts_tile = vload4(0, parts + row + part);
        overall_sum_lanes += parts_tile;
    }

    // One narrower step takes the terms that are left over.
    for (int part = PARTS - PARTS % K0 + sharer * K0; part < PARTS; part += SHARERS * K0) {
        float parts_tile = parts[row + part];
        overall_sum_lanes.s0 += parts_tile;
    }

    // Fold the lanes into one.
    overall_sum_lanes.s01 += overall_sum_lanes.s23;
    float overall_sum = overall_sum_lanes.s0 + overall_sum_lanes.s1;

    // Fold the overall_sum of the SHARERS items that share it. In each round the first half of
    // those that are left take in the second half.
    overall_sum_shared[sharer] = overall_sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int stride = SHARERS / 2; stride > 0; stride /= 2) {
        if (sharer < stride) {
            const float other = overall_sum_shared[sharer + stride];
            overall_sum += other;
            overall_sum_shared[sharer] = overall_sum;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    overall_sum = overall_sum_shared[0];

    // The first sharer goes on alone.
    if (sharer != 0) return;

    // Store the tile in out.
    out[0] = overall_sum;
}

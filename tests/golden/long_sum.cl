// The first stage of a long sum. Each work-item reduces PART terms of a row to one cell of parts.
// Launch with global size (320, 1) and local size (32, 1).
#pragma OPENCL FP_CONTRACT OFF
#define M0 1
#define N0 1
#define N 316
#define K0 4
#define PART 316

__kernel void partial_sum(
    __global const float *restrict x,
    __global float *restrict parts)
{
    // Find this work-item's tile.
    if ((int)get_global_id(0) * N0 >= N) return;
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // sum of one part, K0 terms at a time.
    const int first = col * PART;
    float4 part_sum_lanes = 0.0f;
    for (int k = 0; k < PART; k += K0) {
        const float4 x_tile = vload4(0, x + first + k);
        part_sum_lanes += x_tile;
    }

    // Fold the lanes into one.
    part_sum_lanes.s01 += part_sum_lanes.s23;
    const float part_sum = part_sum_lanes.s0 + part_sum_lanes.s1;

    // Store the tile in parts.
    parts[row * N + col] = part_sum;
}

#undef M0
#undef N0
#undef N
#undef K0
#undef PART

// Each work-item computes one M0 x N0 tile of out (overall_sum), of shape ().
// It combines the PARTS results in parts, of PART terms each, and the REST of the terms.
// Launch with global size (1, 1) and local size (1, 1).
#pragma OPENCL FP_CONTRACT OFF
#define M0 1
#define N0 1
#define K0 4
#define PARTS 316
#define PART 316
#define REST 147

__kernel void sum_kernel(
    __global const float *restrict parts,
    __global const float *restrict x,
    __global float *restrict out)
{
    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // sum over axis 0, K0 terms at a time: each lane keeps its own.
    float4 overall_sum_lanes = 0.0f;
    for (int k = 0; k < PARTS; k += K0) {
        const float4 parts_tile = vload4(0, parts + row * PARTS + k);
        overall_sum_lanes += parts_tile;
    }
    for (int k = 0; k < REST - REST % K0; k += K0) {
        float4 x_tile = vload4(0, x + PARTS * PART + k);
        overall_sum_lanes += x_tile;
    }

    // One narrower step takes the terms that are left over.
    for (int k = REST - REST % K0; k < REST; k += K0) {
        float3 x_tile = vload3(0, x + PARTS * PART + k);
        overall_sum_lanes.s012 += x_tile;
    }

    // Fold the lanes into one.
    overall_sum_lanes.s01 += overall_sum_lanes.s23;
    const float overall_sum = overall_sum_lanes.s0 + overall_sum_lanes.s1;

    // Store the tile in out.
    out[0] = overall_sum;
}

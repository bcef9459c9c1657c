// Each work-item computes one M0 x N0 tile of out (row_mean_of_square), of shape (8, 1).
// Launch with global size (1, 8) and local size (1, 8).
// With other sizes, set by -D, the global size is (N / N0, M / M0).
// Choose a local size that divides it.
#pragma OPENCL FP_CONTRACT OFF
#define M0 1
#define N0 1
#define K0 4
#ifndef M
#define M 8
#endif
#ifndef N
#define N 1
#endif
#ifndef K
#define K 37
#endif
#if N != 1 || K % K0 != 1 || K < K0
#error "This kernel is generated for other leftovers"
#endif

__kernel void mean_subtract_square_mean(
    __global const float *restrict x,
    __global float *restrict out)
{
    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // mean over axis 1, K0 terms at a time: each lane keeps its own.
    float4 row_mean_lanes = 0.0f;
    for (int k = 0; k < K - K % K0; k += K0) {
        float4 x_tile = vload4(0, x + row * K + k);
        row_mean_lanes += x_tile;
    }

    // One narrower step takes the terms that are left over.
    for (int k = K - K % K0; k < K; k += K0) {
        float x_tile = x[row * K + k];
        row_mean_lanes.s0 += x_tile;
    }

    // Fold the lanes into one.
    row_mean_lanes.s01 += row_mean_lanes.s23;
    float row_mean = row_mean_lanes.s0 + row_mean_lanes.s1;
    row_mean /= (float)K;

    // mean over axis 1, K0 terms at a time: each lane keeps its own.
    float4 row_mean_of_square_lanes = 0.0f;
    for (int k = 0; k < K - K % K0; k += K0) {
        // subtract(x, row_mean)
        float4 x_tile = vload4(0, x + row * K + k);
        float4 term = x_tile - row_mean;

        // square(term)
        term *= term;
        row_mean_of_square_lanes += term;
    }

    // One narrower step takes the terms that are left over.
    for (int k = K - K % K0; k < K; k += K0) {
        // subtract(x, row_mean)
        float x_tile = x[row * K + k];
        float term = x_tile - row_mean;

        // square(term)
        term *= term;
        row_mean_of_square_lanes.s0 += term;
    }

    // Fold the lanes into one.
    row_mean_of_square_lanes.s01 += row_mean_of_square_lanes.s23;
    float row_mean_of_square = row_mean_of_square_lanes.s0 + row_mean_of_square_lanes.s1;
    row_mean_of_square /= (float)K;

    // Store the tile in out.
    out[row * N + col] = row_mean_of_square;
}

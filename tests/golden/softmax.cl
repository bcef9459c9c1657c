// Each work-item computes one M0 x N0 tile of tmp0 (row_max), tmp1 (row_sum), of shape (8, 1).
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
#define K 36
#endif
#if N != 1 || K % K0 != 0
#error "This kernel is generated for other leftovers"
#endif

#ifndef HAS_MAXIMUM
#define HAS_MAXIMUM
// As np.maximum: unlike fmax, it passes a NaN on.
// Only a NaN differs from itself, and that is a quicker test than isnan.
#define MAXIMUM(a, b) ((((a) < (b)) | ((b) != (b))) ? (b) : (a))
#endif

__kernel void max_subtract_exp_sum(
    __global const float *restrict x,
    __global float *restrict tmp0,
    __global float *restrict tmp1)
{
    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // max over axis 1, K0 terms at a time: each lane keeps its own.
    float4 row_max_lanes = -INFINITY;
    for (int k = 0; k < K; k += K0) {
        float4 x_tile = vload4(0, x + row * K + k);
        row_max_lanes = MAXIMUM(row_max_lanes, x_tile);
    }

    // Fold the lanes into one.
    row_max_lanes.s01 = MAXIMUM(row_max_lanes.s01, row_max_lanes.s23);
    const float row_max = MAXIMUM(row_max_lanes.s0, row_max_lanes.s1);

    // sum over axis 1, K0 terms at a time: each lane keeps its own.
    float4 row_sum_lanes = 0.0f;
    for (int k = 0; k < K; k += K0) {
        // subtract(x, row_max)
        float4 x_tile = vload4(0, x + row * K + k);
        float4 term = x_tile - row_max;

        // exp(term)
        term = exp(term);
        row_sum_lanes += term;
    }

    // Fold the lanes into one.
    row_sum_lanes.s01 += row_sum_lanes.s23;
    const float row_sum = row_sum_lanes.s0 + row_sum_lanes.s1;

    // Store the tile in tmp0.
    tmp0[row * N + col] = row_max;

    // Store the tile in tmp1.
    tmp1[row * N + col] = row_sum;
}

#undef M0
#undef N0
#undef K0
#undef M
#undef N
#undef K

// Each work-item computes one M0 x N0 tile of out, of shape (8, 36).
// Launch with global size (9, 8) and local size (9, 8).
// With other sizes, set by -D, the global size is (N / N0, M / M0).
// Choose a local size that divides it.
#pragma OPENCL FP_CONTRACT OFF
#define M0 1
#define N0 4
#ifndef M
#define M 8
#endif
#ifndef N
#define N 36
#endif
#if N % N0 != 0
#error "This kernel is generated for other leftovers"
#endif

__kernel void subtract_exp_divide(
    __global const float *restrict x,
    __global const float *restrict tmp0,
    __global const float *restrict tmp1,
    __global float *restrict out)
{
    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // subtract(x, row_max)
    const float4 x_tile = vload4(0, x + row * N + col);
    const float row_max = tmp0[row];
    float4 acc = x_tile - row_max;

    // exp(acc)
    acc = exp(acc);

    // divide(acc, row_sum)
    const float row_sum = tmp1[row];
    acc /= row_sum;

    // Store the tile in out.
    vstore4(acc, 0, out + row * N + col);
}

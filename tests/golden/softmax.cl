// Each work-item computes one M0 x N0 tile of tmp0, tmp1, of shape (8, 1).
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

__kernel void max_subtract_exp_sum(
    __global const float *restrict x,
    __global float *restrict tmp0,
    __global float *restrict tmp1)
{
    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // max over axis 1.
    float4 partial = -INFINITY;
    for (int k = 0; k < K; k += K0) {
        float4 x_tile = vload4(0, x + row * K + k);
        partial = partial < x_tile || isnan(x_tile) ? x_tile : partial;
    }

    // Fold the lanes into one.
    partial.s01 = partial.s01 < partial.s23 || isnan(partial.s23) ? partial.s23 : partial.s01;
    const float acc = partial.s0 < partial.s1 || isnan(partial.s1) ? partial.s1 : partial.s0;

    // sum over axis 1.
    float4 partial_2 = 0.0f;
    for (int k = 0; k < K; k += K0) {
        // subtract(x, acc)
        float4 x_tile = vload4(0, x + row * K + k);
        float4 term = x_tile - acc;

        // exp(term)
        term = exp(term);
        partial_2 += term;
    }

    // Fold the lanes into one.
    partial_2.s01 += partial_2.s23;
    const float acc_2 = partial_2.s0 + partial_2.s1;

    // Store the tile in tmp0.
    tmp0[row * N + col] = acc;

    // Store the tile in tmp1.
    tmp1[row * N + col] = acc_2;
}

#undef M0
#undef N0
#undef K0
#undef M
#undef N
#undef K

// Each work-item computes one M0 x N0 tile of out, of shape (8, 36).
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

    // subtract(x, tmp0)
    const float4 x_tile = vload4(0, x + row * N + col);
    const float tmp0_tile = tmp0[row];
    float4 acc = x_tile - tmp0_tile;

    // exp(acc)
    acc = exp(acc);

    // divide(acc, tmp1)
    const float tmp1_tile = tmp1[row];
    acc /= tmp1_tile;

    // Store the tile in out.
    vstore4(acc, 0, out + row * N + col);
}

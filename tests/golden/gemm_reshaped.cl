// Rearranges a as a_interleaved: 2 x 4 cells for each k in turn.
// Launch with global size (4, 8) and local size (4, 8).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 4
#define N0 4
#define N 16

__kernel void interleave_a(
    __global const float *restrict a,
    __global float *restrict a_interleaved)
{
    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // Transpose the tile, so that it has a row for each k.
    float4 a_tile[M0];
    UNROLL for (int i = 0; i < M0; i++) a_tile[i] = vload4(0, a + (row + i) * N + col);
    const int strip = (int)get_global_id(1);
    vstore4((float4)(a_tile[0].s0, a_tile[1].s0, a_tile[2].s0, a_tile[3].s0), 0, a_interleaved + strip / 2 * 128 + strip % 2 * 4 + col * 8);
    vstore4((float4)(a_tile[0].s1, a_tile[1].s1, a_tile[2].s1, a_tile[3].s1), 0, a_interleaved + strip / 2 * 128 + strip % 2 * 4 + (col + 1) * 8);
    vstore4((float4)(a_tile[0].s2, a_tile[1].s2, a_tile[2].s2, a_tile[3].s2), 0, a_interleaved + strip / 2 * 128 + strip % 2 * 4 + (col + 2) * 8);
    vstore4((float4)(a_tile[0].s3, a_tile[1].s3, a_tile[2].s3, a_tile[3].s3), 0, a_interleaved + strip / 2 * 128 + strip % 2 * 4 + (col + 3) * 8);
}

#undef M0
#undef N0
#undef N

// Rearranges b as b_transposed: 4 x 4 cells for each k in turn.
// Launch with global size (12, 4) and local size (12, 4).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 4
#define N0 4
#define N 48

__kernel void transpose_b(
    __global const float *restrict b,
    __global float *restrict b_transposed)
{
    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // Move the tile, so that it has a row for each k.
    float4 b_tile[M0];
    UNROLL for (int i = 0; i < M0; i++) b_tile[i] = vload4(0, b + (row + i) * N + col);
    const int strip = (int)get_global_id(0);
    UNROLL for (int i = 0; i < M0; i++)
        vstore4(b_tile[i], 0, b_transposed + strip / 4 * 256 + strip % 4 * 4 + (row + i) * 16);
}

#undef M0
#undef N0
#undef N

// Each work-item computes one M0 x N0 tile of out, of shape (32, 48).
// Launch with global size (12, 8) and local size (1, 1).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 4
#define N0 4
#define N 48
#define K0 4
#define K 16

__kernel void gemm_reshaped_add_relu(
    __global const float *restrict a_interleaved,
    __global const float *restrict b_transposed,
    __global const float *restrict bias,
    __global float *restrict out)
{
    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;
    const int a_strip = (int)get_global_id(1);
    const int b_strip = (int)get_global_id(0);

    // a @ b, K0 terms at a time.
    float4 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = 0.0f;
    for (int k = 0; k < K; k += K0) {
        float4 a_tile[K0];
        UNROLL for (int i = 0; i < K0; i++)
            a_tile[i] = vload4(0, a_interleaved + a_strip / 2 * 128 + a_strip % 2 * 4 + (k + i) * 8);
        float4 b_tile[K0];
        UNROLL for (int i = 0; i < K0; i++)
            b_tile[i] = vload4(0, b_transposed + b_strip / 4 * 256 + b_strip % 4 * 4 + (k + i) * 16);
        acc[0] = fma((float4)(a_tile[0].s0), b_tile[0], acc[0]);
        acc[0] = fma((float4)(a_tile[1].s0), b_tile[1], acc[0]);
        acc[0] = fma((float4)(a_tile[2].s0), b_tile[2], acc[0]);
        acc[0] = fma((float4)(a_tile[3].s0), b_tile[3], acc[0]);
        acc[1] = fma((float4)(a_tile[0].s1), b_tile[0], acc[1]);
        acc[1] = fma((float4)(a_tile[1].s1), b_tile[1], acc[1]);
        acc[1] = fma((float4)(a_tile[2].s1), b_tile[2], acc[1]);
        acc[1] = fma((float4)(a_tile[3].s1), b_tile[3], acc[1]);
        acc[2] = fma((float4)(a_tile[0].s2), b_tile[0], acc[2]);
        acc[2] = fma((float4)(a_tile[1].s2), b_tile[1], acc[2]);
        acc[2] = fma((float4)(a_tile[2].s2), b_tile[2], acc[2]);
        acc[2] = fma((float4)(a_tile[3].s2), b_tile[3], acc[2]);
        acc[3] = fma((float4)(a_tile[0].s3), b_tile[0], acc[3]);
        acc[3] = fma((float4)(a_tile[1].s3), b_tile[1], acc[3]);
        acc[3] = fma((float4)(a_tile[2].s3), b_tile[2], acc[3]);
        acc[3] = fma((float4)(a_tile[3].s3), b_tile[3], acc[3]);
    }

    // add(acc, bias)
    const float4 bias_tile = vload4(0, bias + col);
    UNROLL for (int i = 0; i < M0; i++) acc[i] += bias_tile;

    // relu(acc)
    UNROLL for (int i = 0; i < M0; i++) acc[i] = acc[i] < 0.0f ? 0.0f : acc[i];

    // Store the tile in out.
    UNROLL for (int i = 0; i < M0; i++) vstore4(acc[i], 0, out + (row + i) * N + col);
}

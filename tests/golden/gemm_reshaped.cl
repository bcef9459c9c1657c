// Each work-item copies one M0 x N0 tile of a to a_interleaved. Here N is the product's K.
// a_interleaved is a in strips of V0 * M0 rows, each strip stored one k after another.
// Launch with global size (4, 8) and local size (4, 8).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 4
#define N0 4
#define N 16
#define V0 2

__kernel void interleave_a(
    __global const float *restrict a,
    __global float *restrict a_interleaved)
{
    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // Load the tile.
    float4 a_tile[M0];
    UNROLL for (int i = 0; i < M0; i++) a_tile[i] = vload4(0, a + (row + i) * N + col);

    // Transpose it, so that it has a row for each k.
    float4 transposed[N0];
    transposed[0] = (float4)(a_tile[0].s0, a_tile[1].s0, a_tile[2].s0, a_tile[3].s0);
    transposed[1] = (float4)(a_tile[0].s1, a_tile[1].s1, a_tile[2].s1, a_tile[3].s1);
    transposed[2] = (float4)(a_tile[0].s2, a_tile[1].s2, a_tile[2].s2, a_tile[3].s2);
    transposed[3] = (float4)(a_tile[0].s3, a_tile[1].s3, a_tile[2].s3, a_tile[3].s3);

    // Store it in its strip.
    const int strip = (int)get_global_id(1) / V0;
    const int offset = (int)get_global_id(1) % V0 * M0;
    UNROLL for (int i = 0; i < N0; i++)
        vstore4(transposed[i], 0, a_interleaved + strip * N * V0 * M0 + (col + i) * V0 * M0 + offset);
}

#undef M0
#undef N0
#undef N
#undef V0

// Each work-item copies one M0 x N0 tile of b to b_transposed. Here M is the product's K.
// b_transposed is b in strips of H0 * N0 columns, each strip stored one k after another.
// Launch with global size (12, 4) and local size (12, 4).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 4
#define N0 4
#define M 16
#define N 48
#define H0 4

__kernel void transpose_b(
    __global const float *restrict b,
    __global float *restrict b_transposed)
{
    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // Load the tile.
    float4 b_tile[M0];
    UNROLL for (int i = 0; i < M0; i++) b_tile[i] = vload4(0, b + (row + i) * N + col);

    // Store it in its strip.
    const int strip = (int)get_global_id(0) / H0;
    const int offset = (int)get_global_id(0) % H0 * N0;
    UNROLL for (int i = 0; i < M0; i++)
        vstore4(b_tile[i], 0, b_transposed + strip * M * H0 * N0 + (row + i) * H0 * N0 + offset);
}

#undef M0
#undef N0
#undef M
#undef N
#undef H0

// Each work-item computes one M0 x N0 tile of out, of shape (32, 48).
// a_interleaved is a in strips of V0 * M0 rows, each strip stored one k after another.
// b_transposed is b in strips of H0 * N0 columns, each strip stored one k after another.
// Launch with global size (12, 8) and local size (1, 1).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 4
#define N0 4
#define N 48
#define K0 4
#define K 16
#define V0 2
#define H0 4

__kernel void gemm_reshaped_add_relu(
    __global const float *restrict a_interleaved,
    __global const float *restrict b_transposed,
    __global const float *restrict bias,
    __global float *restrict out)
{
    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;
    const int a_strip = (int)get_global_id(1) / V0;
    const int a_offset = (int)get_global_id(1) % V0 * M0;
    const int b_strip = (int)get_global_id(0) / H0;
    const int b_offset = (int)get_global_id(0) % H0 * N0;

    // a @ b, K0 terms at a time.
    float4 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = 0.0f;
    for (int k = 0; k < K; k += K0) {
        float4 a_tile[K0];
        UNROLL for (int i = 0; i < K0; i++)
            a_tile[i] = vload4(0, a_interleaved + a_strip * K * V0 * M0 + (k + i) * V0 * M0 + a_offset);
        float4 b_tile[K0];
        UNROLL for (int i = 0; i < K0; i++)
            b_tile[i] = vload4(0, b_transposed + b_strip * K * H0 * N0 + (k + i) * H0 * N0 + b_offset);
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

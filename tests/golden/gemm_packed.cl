// Each work-item copies one M0 x N0 tile of b to b_transposed. Here M is the product's K.
// b_transposed is b in strips of N0 columns, each strip stored one k after another.
// Launch with global size (3, 6) and local size (3, 6).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 4
#define N0 16
#define M 21
#define N 48
#define PARTIAL_M0 1

__kernel void transpose_b(
    __global const float *restrict b,
    __global float *restrict b_transposed)
{
    // Find this work-item's tile. On M, the last tile is partial.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // Load the tile.
    float16 b_tile[M0];
    if (row + M0 >= M) {  // partial rows
        UNROLL for (int i = 0; i < M0; i++) b_tile[i] = 0.0f;
        UNROLL for (int i = 0; i < PARTIAL_M0; i++) b_tile[i] = vload16(0, b + (row + i) * N + col);
    } else {  // whole tile
        UNROLL for (int i = 0; i < M0; i++) b_tile[i] = vload16(0, b + (row + i) * N + col);
    }

    // Store it in its strip.
    const int strip = (int)get_global_id(0);
    if (row + M0 >= M) {  // partial rows
        UNROLL for (int i = 0; i < PARTIAL_M0; i++)
            vstore16(b_tile[i], 0, b_transposed + strip * M * N0 + (row + i) * N0);
    } else {  // whole tile
        UNROLL for (int i = 0; i < M0; i++)
            vstore16(b_tile[i], 0, b_transposed + strip * M * N0 + (row + i) * N0);
    }
}

#undef M0
#undef N0
#undef M
#undef N
#undef PARTIAL_M0

// Each work-item computes one M0 x N0 tile of out, of shape (37, 48).
// b_transposed is b in strips of N0 columns, each strip stored one k after another.
// Launch with global size (3, 7) and local size (3, 7).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 6
#define N0 16
#define N 48
#define K 21
#define SHIFT_M 5
#define PARTIAL_M0 1

__kernel void gemm_packed_add_relu(
    __global const float *restrict a,
    __global const float *restrict b_transposed,
    __global const float *restrict bias,
    __global float *restrict out)
{
    // Find this work-item's tile. On M, the first tile is partial, and the rest move back.
    const int row = max((int)get_global_id(1) * M0 - SHIFT_M, 0);
    const int col = (int)get_global_id(0) * N0;
    const int b_strip = (int)get_global_id(0);

    // a @ b
    float16 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = 0.0f;
    for (int k = 0; k < K; k++) {
        float a_tile[M0];
        UNROLL for (int i = 0; i < M0; i++) a_tile[i] = a[(row + i) * K + k];
        const float16 b_tile = vload16(0, b_transposed + b_strip * K * N0 + k * N0);
        UNROLL for (int i = 0; i < M0; i++) acc[i] = fma((float16)(a_tile[i]), b_tile, acc[i]);
    }

    // add(acc, bias)
    const float16 bias_tile = vload16(0, bias + col);
    UNROLL for (int i = 0; i < M0; i++) acc[i] += bias_tile;

    // relu(acc)
    UNROLL for (int i = 0; i < M0; i++) acc[i] = acc[i] < 0.0f ? 0.0f : acc[i];

    // Store the tile in out.
    if (row == 0) {  // partial rows
        UNROLL for (int i = 0; i < PARTIAL_M0; i++) vstore16(acc[i], 0, out + (row + i) * N + col);
    } else {  // whole tile
        UNROLL for (int i = 0; i < M0; i++) vstore16(acc[i], 0, out + (row + i) * N + col);
    }
}

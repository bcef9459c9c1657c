// Each work-item computes one M0 x N0 tile of out, of shape (37, 53).
// Launch with global size (14, 10) and local size (1, 1).
// With other sizes, set by -D, the global size is (ceil(N / N0), ceil(M / M0)).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 4
#define N0 4
#define PARTIAL_M0 1
#define PARTIAL_N0 1
#ifndef M
#define M 37
#endif
#ifndef N
#define N 53
#endif
#ifndef K
#define K 21
#endif
#if M % M0 != PARTIAL_M0 || M < M0 || N % N0 != PARTIAL_N0 || N < N0
#error "This kernel is generated for other leftovers"
#endif

__kernel void gemm_add_relu(
    __global const float *restrict a,
    __global const float *restrict b,
    __global const float *restrict bias,
    __global float *restrict out)
{
    // Find this work-item's tile. On M and N, the last tile is partial.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // a @ b
    float4 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = 0.0f;
    if (row + M0 <= M && col + N0 <= N) {
        // Inside the tensor, the loop needs no tests.
        for (int k = 0; k < K; k++) {
            float a_tile[M0];
            UNROLL for (int i = 0; i < M0; i++) a_tile[i] = a[(row + i) * K + k];
            float4 b_tile = vload4(0, b + k * N + col);
            UNROLL for (int i = 0; i < M0; i++) acc[i] = fma((float4)(a_tile[i]), b_tile, acc[i]);
        }
    } else {
        // At the edge: the same loop, with tests that would slow the one above.
        for (int k = 0; k < K; k++) {
            float a_tile[M0];
            if (row + M0 >= M) {  // partial rows
                UNROLL for (int i = 0; i < M0; i++) a_tile[i] = 0.0f;
                UNROLL for (int i = 0; i < PARTIAL_M0; i++) a_tile[i] = a[(row + i) * K + k];
            } else {  // whole tile
                UNROLL for (int i = 0; i < M0; i++) a_tile[i] = a[(row + i) * K + k];
            }
            float4 b_tile;
            if (col + N0 >= N) {  // partial columns
                b_tile = 0.0f;
                b_tile.s0 = b[k * N + col];
            } else {  // whole tile
                b_tile = vload4(0, b + k * N + col);
            }
            UNROLL for (int i = 0; i < M0; i++) acc[i] = fma((float4)(a_tile[i]), b_tile, acc[i]);
        }
    }

    // add(acc, bias)
    float4 bias_tile;
    if (col + N0 >= N) {  // partial columns
        bias_tile = 0.0f;
        bias_tile.s0 = bias[col];
    } else {  // whole tile
        bias_tile = vload4(0, bias + col);
    }
    UNROLL for (int i = 0; i < M0; i++) acc[i] += bias_tile;

    // relu(acc)
    UNROLL for (int i = 0; i < M0; i++) acc[i] = acc[i] < 0.0f ? 0.0f : acc[i];

    // Store the tile in out.
    if (row + M0 >= M && col + N0 >= N) {  // corner
        UNROLL for (int i = 0; i < PARTIAL_M0; i++) out[(row + i) * N + col] = acc[i].s0;
    } else if (row + M0 >= M) {  // partial rows
        UNROLL for (int i = 0; i < PARTIAL_M0; i++) vstore4(acc[i], 0, out + (row + i) * N + col);
    } else if (col + N0 >= N) {  // partial columns
        UNROLL for (int i = 0; i < M0; i++) out[(row + i) * N + col] = acc[i].s0;
    } else {  // whole tile
        UNROLL for (int i = 0; i < M0; i++) vstore4(acc[i], 0, out + (row + i) * N + col);
    }
}

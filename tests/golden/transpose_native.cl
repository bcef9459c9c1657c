// Each work-item computes one M0 x N0 tile of out, of shape (257, 300).
// x is transposed: a tile is loaded by columns, and then turned.
// Launch with global size (80, 96) and local size (8, 32).
// With other sizes, set by -D, the global size is (N / N0, ceil(M / M0)),
// rounded up to a multiple of the local size.
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 4
#define N0 4
#define SHIFT_M 3
#define PARTIAL_M0 1
#ifndef M
#define M 257
#endif
#ifndef N
#define N 300
#endif
#if M % M0 != PARTIAL_M0 || M < M0 || N % N0 != 0
#error "This kernel is generated for other leftovers"
#endif

__kernel void add_kernel(
    __global const float *restrict x,
    __global const float *restrict y,
    __global float *restrict out)
{
    // Find this work-item's tile. On M, the first tile is partial, and the rest move back.
    if ((int)get_global_id(1) * M0 >= M || (int)get_global_id(0) * N0 >= N) return;
    const int row = max((int)get_global_id(1) * M0 - SHIFT_M, 0);
    const int col = (int)get_global_id(0) * N0;

    // add(x, y)
    float4 x_columns[N0];
    UNROLL for (int i = 0; i < N0; i++) x_columns[i] = vload4(0, x + (col + i) * M + row);
    float4 x_tile[M0];
    x_tile[0] = (float4)(x_columns[0].s0, x_columns[1].s0, x_columns[2].s0, x_columns[3].s0);
    x_tile[1] = (float4)(x_columns[0].s1, x_columns[1].s1, x_columns[2].s1, x_columns[3].s1);
    x_tile[2] = (float4)(x_columns[0].s2, x_columns[1].s2, x_columns[2].s2, x_columns[3].s2);
    x_tile[3] = (float4)(x_columns[0].s3, x_columns[1].s3, x_columns[2].s3, x_columns[3].s3);
    float4 y_tile[M0];
    UNROLL for (int i = 0; i < M0; i++) y_tile[i] = vload4(0, y + (row + i) * N + col);
    float4 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = x_tile[i] + y_tile[i];

    // Store the tile in out.
    if (row == 0) {  // partial rows
        UNROLL for (int i = 0; i < PARTIAL_M0; i++) vstore4(acc[i], 0, out + (row + i) * N + col);
    } else {  // whole tile
        UNROLL for (int i = 0; i < M0; i++) vstore4(acc[i], 0, out + (row + i) * N + col);
    }
}

// Each work-item computes one M0 x N0 tile of out, of shape (257, 300).
// A work-group of 8 x 32 items computes one BLOCK_M x BLOCK_N block of the result.
// In a transposed operand, neighbours in memory lie down a column. So the group copies its block
// to local memory column by column, and each item then takes its own tile from there.
// A column takes an odd PITCH there, which puts the cells of a row in different banks.
// Launch with global size (320, 40) and local size (32, 8).
// With other sizes, set by -D, the global size is (N / N0, ceil(M / M0)),
// rounded up to a multiple of the local size.
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 8
#define N0 1
#define BLOCK_M 64
#define BLOCK_N 32
#define GROUP_M 8
#define GROUP_N 32
#define SHIFT_M 7
#define TURNS 8
#define COLUMNS_PER_TURN 4
#define PITCH 65
#define PARTIAL_M0 1
#ifndef M
#define M 257
#endif
#ifndef N
#define N 300
#endif
#if M % BLOCK_M != 1 || M < BLOCK_M || N % BLOCK_N != 12 || N < BLOCK_N
#error "This kernel is generated for other leftovers"
#endif

__attribute__((reqd_work_group_size(32, 8, 1)))
__kernel void add_kernel(
    __global const float *restrict x,
    __global const float *restrict y,
    __global float *restrict out)
{
    __local float x_block[BLOCK_N * PITCH];

    // The group's block starts where its first item's tile does.
    const int block_row = max((int)get_group_id(1) * GROUP_M * M0 - SHIFT_M, 0);
    const int block_col = (int)get_group_id(0) * GROUP_N * N0;

    // In each turn, neighbouring items copy neighbouring cells of a column.
    const int item = (int)get_local_id(1) * GROUP_N + (int)get_local_id(0);
    const int copy_row = item % BLOCK_M;
    int copy_col[TURNS];
    UNROLL for (int i = 0; i < TURNS; i++) copy_col[i] = item / BLOCK_M + i * COLUMNS_PER_TURN;

    // Copy this item's share of the block of x.
    float x_share[TURNS];
    UNROLL for (int i = 0; i < TURNS; i++) x_share[i] = 0.0f;
    UNROLL for (int i = 0; i < TURNS; i++) {
        if (block_col + copy_col[i] < N) {
            if (block_row + copy_row < M)
                x_share[i] = x[(block_col + copy_col[i]) * M + block_row + copy_row];
        }
    }
    UNROLL for (int i = 0; i < TURNS; i++) x_block[copy_col[i] * PITCH + copy_row] = x_share[i];

    // Wait until every item has copied its share, those with no tile too.
    barrier(CLK_LOCAL_MEM_FENCE);

    // Find this work-item's tile. On M, the first tile is partial, and the rest move back.
    if ((int)get_global_id(1) * M0 >= M || (int)get_global_id(0) * N0 >= N) return;
    const int row = max((int)get_global_id(1) * M0 - SHIFT_M, 0);
    const int col = (int)get_global_id(0) * N0;

    // add(x, y)
    float x_tile[M0];
    UNROLL for (int i = 0; i < M0; i++)
        x_tile[i] = x_block[row - block_row + i + (col - block_col) * PITCH];
    float y_tile[M0];
    UNROLL for (int i = 0; i < M0; i++) y_tile[i] = y[(row + i) * N + col];
    float acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = x_tile[i] + y_tile[i];

    // Store the tile in out.
    if (row == 0) {  // partial rows
        UNROLL for (int i = 0; i < PARTIAL_M0; i++) out[(row + i) * N + col] = acc[i];
    } else {  // whole tile
        UNROLL for (int i = 0; i < M0; i++) out[(row + i) * N + col] = acc[i];
    }
}

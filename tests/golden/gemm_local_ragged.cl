// Each work-item computes one M0 x N0 tile of out, of shape (253, 251).
// A work-group of 8 x 16 items computes one BLOCK_M x BLOCK_N block of the result.
// It walks along K in steps of K0. At each step its items together copy a block of each operand to
// local memory, and each item then reads from there the rows and columns of its own tile.
// a_block and b_block have a row for each k, padded to their pitch against bank conflicts, and two
// halves: the group fills one while it multiplies from the other.
// Launch with global size (32, 32) and local size (16, 8).
// With other sizes, set by -D, the global size is (ceil(N / N0), ceil(M / M0)),
// rounded up to a multiple of the local size.
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 8
#define N0 8
#define BLOCK_M 64
#define BLOCK_N 128
#define K0 8
#define GROUP_M 8
#define A_PITCH 68
#define GROUP_N 16
#define B_PITCH 132
#define A_WIDTH 4
#define SHIFT_M 3
#define B_WIDTH 4
#define B_TURNS 2
#define B_TURN_STEP 4
#define SHIFT_N 5
#define VECTOR 4
#define FILL 0
#define STEADY 1
#define DRAIN 2
#define PHASES 3
#define PARTIAL_M0 5
#ifndef M
#define M 253
#endif
#ifndef N
#define N 251
#endif
#ifndef K
#define K 67
#endif
#if M % BLOCK_M != 61 || M < BLOCK_M || N % BLOCK_N != 123 || N < BLOCK_N || K % K0 != 3 || K < K0
#error "This kernel is generated for other leftovers"
#endif

__attribute__((reqd_work_group_size(16, 8, 1)))
__kernel void gemm_local(
    __global const float *restrict a,
    __global const float *restrict b,
    __global float *restrict out)
{
    __local float a_block[2 * K0 * A_PITCH];
    __local float b_block[2 * K0 * B_PITCH];

    // Number the items of the work-group.
    const int item = (int)get_local_id(1) * GROUP_N + (int)get_local_id(0);

    // From each BLOCK_M x K0 block of a, this item copies A_WIDTH cells at (a_row, a_k).
    // Neighbouring items copy neighbouring cells along K.
    // Tiles move at the edge, so a cell is found from the start of its tile.
    const int a_row = item / (K0 / A_WIDTH);
    const int a_k = item % (K0 / A_WIDTH) * A_WIDTH;
    const int a_global_row = max(((int)get_group_id(1) * GROUP_M + a_row / M0) * M0 - SHIFT_M, 0) + a_row % M0;

    // From each K0 x BLOCK_N block of b, this item copies B_WIDTH cells at (b_k, b_col).
    // Neighbouring items copy neighbouring cells along N.
    // It takes several turns, each further on in the block.
    // Tiles move at the edge, so a cell is found from the start of its tile.
    const int b_k = item / (BLOCK_N / B_WIDTH);
    const int b_col = item % (BLOCK_N / B_WIDTH) * B_WIDTH;
    const int b_global_col = max(((int)get_group_id(0) * GROUP_N + b_col / N0) * N0 - SHIFT_N, 0) + b_col % N0;

    // A row of b_block holds the first VECTOR columns of every tile, then the next, and so on.
    // Neighbouring items then read neighbouring banks of local memory.
    const int b_owner = b_col / N0;
    const int b_part = b_col % N0 / VECTOR;
    const int b_slot = (b_part * GROUP_N + b_owner) * VECTOR;

    // Where the group's block ends on M, perhaps past the edge.
    const int group_row_end = max(((int)get_group_id(1) * GROUP_M + GROUP_M - 1) * M0 - SHIFT_M, 0) + M0;

    // Where the group's block ends on N, perhaps past the edge.
    const int group_col_end = max(((int)get_group_id(0) * GROUP_N + GROUP_N - 1) * N0 - SHIFT_N, 0) + N0;
    const bool is_inside = group_row_end <= M && group_col_end <= N;

    // Where this item's own tile starts in a row of a_block, and of b_block.
    const int a_start = (int)get_local_id(1) * M0;
    const int b_start = (int)get_local_id(0) * VECTOR;

    // a @ b, as a pipeline: copy one block of K while multiplying the one before.
    // FILL only copies the first block, STEADY does both, and DRAIN only multiplies the last.
    // The compiler unrolls the phases, so no test of the phase is left when the kernel runs.
    float8 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = 0.0f;
    const int k_blocks = (K + K0 - 1) / K0;
    UNROLL for (int phase = FILL; phase < PHASES; phase++) {
        const int first = phase == DRAIN ? k_blocks : phase;
        const int stop = phase == STEADY ? k_blocks : first + 1;
        for (int k_block = first; k_block < stop; k_block++) {
            const int k = k_block * K0;
            const int write_half = k_block % 2 * K0;
            const int read_half = (k_block + 1) % 2 * K0;

            // Start to load the blocks at k. They arrive during the multiplying.
            float4 a_next;
            float4 b_next[B_TURNS];
            if (phase != DRAIN) {
                if (is_inside && k + K0 <= K) {
                    a_next = vload4(0, a + a_global_row * K + k + a_k);
                    UNROLL for (int i = 0; i < B_TURNS; i++)
                        b_next[i] = vload4(0, b + (k + b_k + i * B_TURN_STEP) * N + b_global_col);
                } else {
                    // The blocks cross an edge, so test each cell. Those outside count as zero.
                    a_next = 0.0f;
                    if (a_global_row < M) {
                        if (k + a_k < K) a_next.s0 = a[a_global_row * K + k + a_k];
                        if (k + a_k + 1 < K) a_next.s1 = a[a_global_row * K + k + a_k + 1];
                        if (k + a_k + 2 < K) a_next.s2 = a[a_global_row * K + k + a_k + 2];
                        if (k + a_k + 3 < K) a_next.s3 = a[a_global_row * K + k + a_k + 3];
                    }
                    UNROLL for (int i = 0; i < B_TURNS; i++) b_next[i] = 0.0f;
                    UNROLL for (int i = 0; i < B_TURNS; i++) {
                        if (k + b_k + i * B_TURN_STEP < K) {
                            if (b_global_col < N)
                                b_next[i].s0 = b[(k + b_k + i * B_TURN_STEP) * N + b_global_col];
                            if (b_global_col + 1 < N)
                                b_next[i].s1 = b[(k + b_k + i * B_TURN_STEP) * N + b_global_col + 1];
                            if (b_global_col + 2 < N)
                                b_next[i].s2 = b[(k + b_k + i * B_TURN_STEP) * N + b_global_col + 2];
                            if (b_global_col + 3 < N)
                                b_next[i].s3 = b[(k + b_k + i * B_TURN_STEP) * N + b_global_col + 3];
                        }
                    }
                }
            }

            // Multiply the blocks before those: an outer product for each of their k.
            if (phase != FILL) {
                UNROLL for (int j = 0; j < K0; j++) {
                    float8 a_tile;
                    a_tile.s0123 = vload4(0, a_block + (read_half + j) * A_PITCH + a_start);
                    a_tile.s4567 = vload4(0, a_block + (read_half + j) * A_PITCH + a_start + VECTOR);
                    float8 b_tile;
                    b_tile.s0123 = vload4(0, b_block + (read_half + j) * B_PITCH + b_start);
                    b_tile.s4567 = vload4(0, b_block + (read_half + j) * B_PITCH + b_start + GROUP_N * VECTOR);
                    acc[0] = fma((float8)(a_tile.s0), b_tile, acc[0]);
                    acc[1] = fma((float8)(a_tile.s1), b_tile, acc[1]);
                    acc[2] = fma((float8)(a_tile.s2), b_tile, acc[2]);
                    acc[3] = fma((float8)(a_tile.s3), b_tile, acc[3]);
                    acc[4] = fma((float8)(a_tile.s4), b_tile, acc[4]);
                    acc[5] = fma((float8)(a_tile.s5), b_tile, acc[5]);
                    acc[6] = fma((float8)(a_tile.s6), b_tile, acc[6]);
                    acc[7] = fma((float8)(a_tile.s7), b_tile, acc[7]);
                }
            }

            // Put the new blocks in the other half, and wait until all items have.
            if (phase != DRAIN) {
                a_block[a_row + (write_half + a_k) * A_PITCH] = a_next.s0;
                a_block[a_row + (write_half + a_k + 1) * A_PITCH] = a_next.s1;
                a_block[a_row + (write_half + a_k + 2) * A_PITCH] = a_next.s2;
                a_block[a_row + (write_half + a_k + 3) * A_PITCH] = a_next.s3;
                UNROLL for (int i = 0; i < B_TURNS; i++)
                    vstore4(b_next[i], 0, b_block + (write_half + b_k + i * B_TURN_STEP) * B_PITCH + b_slot);
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }

    // Find this work-item's tile. On M and N, the first tile is partial, and the rest move back.
    const int row = max((int)get_global_id(1) * M0 - SHIFT_M, 0);
    const int col = max((int)get_global_id(0) * N0 - SHIFT_N, 0);

    // Store the tile in out.
    if (row == 0 && col == 0) {  // corner
        UNROLL for (int i = 0; i < PARTIAL_M0; i++)
            vstore3(acc[i].s012, 0, out + (row + i) * N + col);
    } else if (row == 0) {  // partial rows
        UNROLL for (int i = 0; i < PARTIAL_M0; i++) vstore8(acc[i], 0, out + (row + i) * N + col);
    } else if (col == 0) {  // partial columns
        UNROLL for (int i = 0; i < M0; i++) vstore3(acc[i].s012, 0, out + (row + i) * N + col);
    } else {  // whole tile
        UNROLL for (int i = 0; i < M0; i++) vstore8(acc[i], 0, out + (row + i) * N + col);
    }
}

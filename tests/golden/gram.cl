// Each work-item sums PART_K terms of a.T @ a for one M0 x N0 tile, and stores them in parts.
// K is cut into PARTS such parts, which lie along the batch, and the next kernel adds them up.
// A work-group of 8 x 8 items computes one BLOCK_M x BLOCK_N block of the result.
// It walks along K in steps of K0. At each step its items together copy a block of each operand to
// local memory, and each item then reads from there the rows and columns of its own tile.
// a_block and b_block have a row for each k, padded to their pitch against bank conflicts, and two
// halves: the group fills one while it multiplies from the other.
// Launch with global size (8, 8, 63) and local size (8, 8, 1).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 8
#define N0 8
#define BLOCK_M 64
#define M 64
#define BLOCK_N 64
#define N 64
#define K0 8
#define K 10007
#define A_PITCH 68
#define GROUP_N 8
#define B_PITCH 68
#define PART_K 160
#define A_WIDTH 4
#define A_TURNS 2
#define A_TURN_STEP 4
#define B_WIDTH 4
#define B_TURNS 2
#define B_TURN_STEP 4
#define VECTOR 4
#define FILL 0
#define STEADY 1
#define DRAIN 2
#define PHASES 3

__attribute__((reqd_work_group_size(8, 8, 1)))
__kernel void partial_sums(
    __global const float *restrict a,
    __global float *restrict parts)
{
    __local float a_block[2 * K0 * A_PITCH];
    __local float b_block[2 * K0 * B_PITCH];

    // Number the items of the work-group.
    const int item = (int)get_local_id(1) * GROUP_N + (int)get_local_id(0);
    const int batch = (int)get_group_id(2);
    const int k_start = batch * PART_K;
    const int k_stop = min(k_start + PART_K, K);

    // From each BLOCK_M x K0 block of a, this item copies A_WIDTH cells at (a_row, a_k).
    // Neighbouring items copy neighbouring cells along M.
    // It takes several turns, each further on in the block.
    const int a_k = item / (BLOCK_M / A_WIDTH);
    const int a_row = item % (BLOCK_M / A_WIDTH) * A_WIDTH;
    const int a_global_row = (int)get_group_id(1) * BLOCK_M + a_row;

    // From each K0 x BLOCK_N block of a, this item copies B_WIDTH cells at (b_k, b_col).
    // Neighbouring items copy neighbouring cells along N.
    // It takes several turns, each further on in the block.
    const int b_k = item / (BLOCK_N / B_WIDTH);
    const int b_col = item % (BLOCK_N / B_WIDTH) * B_WIDTH;
    const int b_global_col = (int)get_group_id(0) * BLOCK_N + b_col;

    // A row of b_block holds the first VECTOR columns of every tile, then the next, and so on.
    // Neighbouring items then read neighbouring banks of local memory.
    const int b_owner = b_col / N0;
    const int b_part = b_col % N0 / VECTOR;
    const int b_slot = (b_part * GROUP_N + b_owner) * VECTOR;

    // Where this item's own tile starts in a row of a_block, and of b_block.
    const int a_start = (int)get_local_id(1) * M0;
    const int b_start = (int)get_local_id(0) * VECTOR;

    // a.T @ a, as a pipeline: copy one block of K while multiplying the one before.
    // FILL only copies the first block, STEADY does both, and DRAIN only multiplies the last.
    // The compiler unrolls the phases, so no test of the phase is left when the kernel runs.
    float8 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = 0.0f;
    const int k_blocks = (k_stop - k_start + K0 - 1) / K0;
    UNROLL for (int phase = FILL; phase < PHASES; phase++) {
        const int first = phase == DRAIN ? k_blocks : phase;
        const int stop = phase == STEADY ? k_blocks : first + 1;
        for (int k_block = first; k_block < stop; k_block++) {
            const int k = k_start + k_block * K0;
            const int write_half = k_block % 2 * K0;
            const int read_half = (k_block + 1) % 2 * K0;

            // Start to load the blocks at k. They arrive during the multiplying.
            float4 a_next[A_TURNS];
            float4 b_next[B_TURNS];
            if (phase != DRAIN) {
                if (k + K0 <= K) {
                    UNROLL for (int i = 0; i < A_TURNS; i++)
                        a_next[i] = vload4(0, a + (k + a_k + i * A_TURN_STEP) * M + a_global_row);
                    UNROLL for (int i = 0; i < B_TURNS; i++)
                        b_next[i] = vload4(0, a + (k + b_k + i * B_TURN_STEP) * N + b_global_col);
                } else {
                    // The blocks cross an edge, so test each cell. Those outside count as zero.
                    UNROLL for (int i = 0; i < A_TURNS; i++) a_next[i] = 0.0f;
                    UNROLL for (int i = 0; i < A_TURNS; i++) {
                        if (k + a_k + i * A_TURN_STEP < K)
                            a_next[i] = vload4(0, a + (k + a_k + i * A_TURN_STEP) * M + a_global_row);
                    }
                    UNROLL for (int i = 0; i < B_TURNS; i++) b_next[i] = 0.0f;
                    UNROLL for (int i = 0; i < B_TURNS; i++) {
                        if (k + b_k + i * B_TURN_STEP < K)
                            b_next[i] = vload4(0, a + (k + b_k + i * B_TURN_STEP) * N + b_global_col);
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
                UNROLL for (int i = 0; i < A_TURNS; i++)
                    vstore4(a_next[i], 0, a_block + (write_half + a_k + i * A_TURN_STEP) * A_PITCH + a_row);
                UNROLL for (int i = 0; i < B_TURNS; i++)
                    vstore4(b_next[i], 0, b_block + (write_half + b_k + i * B_TURN_STEP) * B_PITCH + b_slot);
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }

    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // Store the tile in parts.
    UNROLL for (int i = 0; i < M0; i++)
        vstore8(acc[i], 0, parts + batch * M * N + (row + i) * N + col);
}

#undef M0
#undef N0
#undef BLOCK_M
#undef M
#undef BLOCK_N
#undef N
#undef K0
#undef K
#undef A_PITCH
#undef GROUP_N
#undef B_PITCH
#undef PART_K
#undef A_WIDTH
#undef A_TURNS
#undef A_TURN_STEP
#undef B_WIDTH
#undef B_TURNS
#undef B_TURN_STEP
#undef VECTOR
#undef FILL
#undef STEADY
#undef DRAIN
#undef PHASES

// Each work-item computes one M0 x N0 tile of out, of shape (64, 64).
// It adds the PARTS partial sums over K that parts holds.
// SHARERS items in a column of a work-group take turns at one tile's terms, and add up their sums in
// local memory. Only the first of them has that tile as its own, and stores it.
// Launch with global size (16, 8, 64) and local size (16, 8, 1).
#pragma OPENCL FP_CONTRACT OFF
#define M0 1
#define N0 4
#define M 1
#define N 64
#define SHARERS 8
#define PARTS 63
#define GROUP_N 16

__attribute__((reqd_work_group_size(16, 8, 1)))
__kernel void gemm_local_split(
    __global const float *restrict parts,
    __global float *restrict out)
{
    __local float acc_shared[SHARERS * M0 * GROUP_N * N0];

    // Find the tile that this work-item helps with.
    const int sharer = (int)get_local_id(1);
    const int shared_col = (int)get_global_id(0) * N0;
    const int batch = (int)get_global_id(2);

    // a.T @ a: add up its parts.
    float4 acc = 0.0f;
    for (int part = sharer; part < PARTS; part += SHARERS) {
        const float4 parts_tile = vload4(0, parts + batch * N + part * 64 * N + shared_col);
        acc += parts_tile;
    }

    // Fold the acc of the SHARERS items that share it. In each round the first half of
    // those that are left take in the second half.
    vstore4(acc, 0, acc_shared + sharer * M0 * GROUP_N * N0 + (int)get_local_id(0) * N0);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int stride = SHARERS / 2; stride > 0; stride /= 2) {
        if (sharer < stride) {
            const float4 other = vload4(0, acc_shared + (sharer + stride) * M0 * GROUP_N * N0 + (int)get_local_id(0) * N0);
            acc += other;
            vstore4(acc, 0, acc_shared + sharer * M0 * GROUP_N * N0 + (int)get_local_id(0) * N0);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    acc = vload4(0, acc_shared + (int)get_local_id(0) * N0);

    // Find this work-item's tile.
    if ((int)get_global_id(1) * M0 >= M) return;
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // Store the tile in out.
    vstore4(acc, 0, out + batch * N + col);
}

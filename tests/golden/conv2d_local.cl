// Each work-item computes one M0 x N0 tile of out, of shape (2, 8, 12, 32).
// The tile is M0 pixels by N0 of the result's N channels.
// The convolution is a product of A and weights. A has a row for each pixel, with the
// K = KH * KW * C cells of its window. It is never stored, but gathered in blocks from image.
// A work-group of 8 x 8 items computes one BLOCK_M x BLOCK_N block of the result.
// It walks along K in steps of K0. At each step its items together copy a block of each operand to
// local memory, and each item then reads from there the rows and columns of its own tile.
// a_block and b_block have a row for each k, padded to their pitch against bank conflicts, and two
// halves: the group fills one while it multiplies from the other.
// Launch with global size (8, 48) and local size (8, 8).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 4
#define N0 4
#define BLOCK_M 32
#define BLOCK_N 32
#define N 32
#define IN_H 8
#define IN_W 12
#define KW 3
#define K0 8
#define K 144
#define C 16
#define A_PITCH 36
#define GROUP_N 8
#define B_PITCH 36
#define A_WIDTH 4
#define OUT_H 8
#define OUT_W 12
#define PAD_TOP 1
#define PAD_LEFT 1
#define B_WIDTH 4
#define FILL 0
#define STEADY 1
#define DRAIN 2
#define PHASES 3

__attribute__((reqd_work_group_size(8, 8, 1)))
__kernel void conv2d_relu(
    __global const float *restrict image,
    __global const float *restrict weights,
    __global float *restrict out)
{
    __local float a_block[2 * K0 * A_PITCH];
    __local float b_block[2 * K0 * B_PITCH];

    // Number the items of the work-group.
    const int item = (int)get_local_id(1) * GROUP_N + (int)get_local_id(0);

    // From each BLOCK_M x K0 block of A, this item copies A_WIDTH cells at (a_row, a_k).
    // Neighbouring items copy neighbouring cells along K.
    const int a_row = item / (K0 / A_WIDTH);
    const int a_k = item % (K0 / A_WIDTH) * A_WIDTH;
    const int a_global_row = (int)get_group_id(1) * BLOCK_M + a_row;

    // Find where the row's window begins. The rows count (image, y, x).
    const int image_number = a_global_row / (OUT_H * OUT_W);
    const int top = a_global_row / OUT_W % OUT_H - PAD_TOP;
    const int left = a_global_row % OUT_W - PAD_LEFT;

    // From each K0 x BLOCK_N block of weights, this item copies B_WIDTH cells at (b_k, b_col).
    // Neighbouring items copy neighbouring cells along N.
    const int b_k = item / (BLOCK_N / B_WIDTH);
    const int b_col = item % (BLOCK_N / B_WIDTH) * B_WIDTH;
    const int b_global_col = (int)get_group_id(0) * BLOCK_N + b_col;

    // Where this item's own tile starts in a row of a_block, and of b_block.
    const int a_start = (int)get_local_id(1) * M0;
    const int b_start = (int)get_local_id(0) * N0;

    // conv2d(image, weights), as a pipeline: copy one block of K while multiplying the one before.
    // FILL only copies the first block, STEADY does both, and DRAIN only multiplies the last.
    // The compiler unrolls the phases, so no test of the phase is left when the kernel runs.
    float4 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = 0.0f;
    const int k_blocks = K / K0;
    UNROLL for (int phase = FILL; phase < PHASES; phase++) {
        const int first = phase == DRAIN ? k_blocks : phase;
        const int stop = phase == STEADY ? k_blocks : first + 1;
        for (int k_block = first; k_block < stop; k_block++) {
            const int k = k_block * K0;
            const int write_half = k_block % 2 * K0;
            const int read_half = (k_block + 1) % 2 * K0;

            // Start to load the blocks at k. They arrive during the multiplying.
            float4 a_next;
            float4 b_next;
            if (phase != DRAIN) {
                const int tap = k / C;
                const int channel = k % C + a_k;
                const int ky = tap / KW;
                const int kx = tap % KW;
                a_next = 0.0f;
                if (top + ky >= 0 && top + ky < IN_H && left + kx >= 0 && left + kx < IN_W)
                    a_next = vload4(0, image + image_number * IN_H * IN_W * C + (top + ky) * IN_W * C + (left + kx) * C + channel);
                b_next = vload4(0, weights + (k + b_k) * N + b_global_col);
            }

            // Multiply the blocks before those: an outer product for each of their k.
            if (phase != FILL) {
                UNROLL for (int j = 0; j < K0; j++) {
                    const float4 a_tile = vload4(0, a_block + (read_half + j) * A_PITCH + a_start);
                    const float4 b_tile = vload4(0, b_block + (read_half + j) * B_PITCH + b_start);
                    acc[0] = fma((float4)(a_tile.s0), b_tile, acc[0]);
                    acc[1] = fma((float4)(a_tile.s1), b_tile, acc[1]);
                    acc[2] = fma((float4)(a_tile.s2), b_tile, acc[2]);
                    acc[3] = fma((float4)(a_tile.s3), b_tile, acc[3]);
                }
            }

            // Put the new blocks in the other half, and wait until all items have.
            if (phase != DRAIN) {
                a_block[a_row + (write_half + a_k) * A_PITCH] = a_next.s0;
                a_block[a_row + (write_half + a_k + 1) * A_PITCH] = a_next.s1;
                a_block[a_row + (write_half + a_k + 2) * A_PITCH] = a_next.s2;
                a_block[a_row + (write_half + a_k + 3) * A_PITCH] = a_next.s3;
                vstore4(b_next, 0, b_block + (write_half + b_k) * B_PITCH + b_col);
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }

    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // relu(acc)
    UNROLL for (int i = 0; i < M0; i++) acc[i] = acc[i] < 0.0f ? 0.0f : acc[i];

    // Store the tile in out.
    UNROLL for (int i = 0; i < M0; i++) vstore4(acc[i], 0, out + (row + i) * N + col);
}

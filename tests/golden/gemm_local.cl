// Each work-item computes one M0 x N0 tile of out, of shape (256, 256).
// Launch with global size (32, 32) and local size (16, 8).
// With other sizes, set by -D, the global size is (N / N0, M / M0),
// rounded up to a multiple of the local size.
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 8
#define N0 8
#define BLOCK_M 64
#define BLOCK_N 128
#define K0 8
#ifndef M
#define M 256
#endif
#ifndef N
#define N 256
#endif
#ifndef K
#define K 64
#endif
#if M % BLOCK_M != 0 || N % BLOCK_N != 0 || K % K0 != 0
#error "This kernel is generated for other leftovers"
#endif

__attribute__((reqd_work_group_size(16, 8, 1)))
__kernel void gemm_local_add_relu(
    __global const float *restrict a,
    __global const float *restrict b,
    __global const float *restrict bias,
    __global float *restrict out)
{
    __local float a_block[2 * K0 * (BLOCK_M + 4)];
    __local float b_block[2 * K0 * (BLOCK_N + 4)];

    // Share out the loads of one block among the work-group.
    const int item = (int)get_local_id(1) * 16 + (int)get_local_id(0);
    const int a_mine = (int)get_local_id(1) * 4;
    const int a_vector = item;
    const int a_cell = a_vector / (K0 / 4);
    const int a_from = ((int)get_group_id(1) * 8 + a_cell / M0) * M0 + a_cell % M0;
    const int a_to = a_cell % M0 / 4 * 32 + a_cell / M0 * 4 + a_cell % 4;
    const int a_k = a_vector % (K0 / 4) * 4;
    const int b_mine = (int)get_local_id(0) * 4;
    int b_vector[2];
    UNROLL for (int i = 0; i < 2; i++) b_vector[i] = item + i * 128;
    int b_cell[2];
    UNROLL for (int i = 0; i < 2; i++) b_cell[i] = b_vector[i] % (BLOCK_N / 4) * 4;
    int b_from[2];
    UNROLL for (int i = 0; i < 2; i++)
        b_from[i] = ((int)get_group_id(0) * 16 + b_cell[i] / N0) * N0 + b_cell[i] % N0;
    int b_to[2];
    UNROLL for (int i = 0; i < 2; i++)
        b_to[i] = b_cell[i] % N0 / 4 * 64 + b_cell[i] / N0 * 4 + b_cell[i] % 4;
    int b_k[2];
    UNROLL for (int i = 0; i < 2; i++) b_k[i] = b_vector[i] / (BLOCK_N / 4);
    float8 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = 0.0f;

    // Stage the first block of K.
    int buffer = 0;
    const float4 a_next = vload4(0, a + a_from * K + a_k);
    a_block[a_to + a_k * (BLOCK_M + 4)] = a_next.s0;
    a_block[a_to + (a_k + 1) * (BLOCK_M + 4)] = a_next.s1;
    a_block[a_to + (a_k + 2) * (BLOCK_M + 4)] = a_next.s2;
    a_block[a_to + (a_k + 3) * (BLOCK_M + 4)] = a_next.s3;
    float4 b_next[2];
    UNROLL for (int i = 0; i < 2; i++) b_next[i] = vload4(0, b + b_k[i] * N + b_from[i]);
    UNROLL for (int i = 0; i < 2; i++)
        vstore4(b_next[i], 0, b_block + b_k[i] * (BLOCK_N + 4) + b_to[i]);
    barrier(CLK_LOCAL_MEM_FENCE);

    // a @ b: multiply one block while fetching the next.
    for (int k = K0; k < K; k += K0) {
        const float4 a_next_2 = vload4(0, a + a_from * K + k + a_k);
        float4 b_next_2[2];
        UNROLL for (int i = 0; i < 2; i++)
            b_next_2[i] = vload4(0, b + (k + b_k[i]) * N + b_from[i]);
        UNROLL for (int j = 0; j < K0; j++) {
            float8 a_tile;
            a_tile.s0123 = vload4(0, a_block + buffer * K0 * (BLOCK_M + 4) + j * (BLOCK_M + 4) + a_mine);
            a_tile.s4567 = vload4(0, a_block + buffer * K0 * (BLOCK_M + 4) + j * (BLOCK_M + 4) + a_mine + 32);
            float8 b_tile;
            b_tile.s0123 = vload4(0, b_block + buffer * K0 * (BLOCK_N + 4) + j * (BLOCK_N + 4) + b_mine);
            b_tile.s4567 = vload4(0, b_block + buffer * K0 * (BLOCK_N + 4) + j * (BLOCK_N + 4) + b_mine + 64);
            acc[0] = fma((float8)(a_tile.s0), b_tile, acc[0]);
            acc[1] = fma((float8)(a_tile.s1), b_tile, acc[1]);
            acc[2] = fma((float8)(a_tile.s2), b_tile, acc[2]);
            acc[3] = fma((float8)(a_tile.s3), b_tile, acc[3]);
            acc[4] = fma((float8)(a_tile.s4), b_tile, acc[4]);
            acc[5] = fma((float8)(a_tile.s5), b_tile, acc[5]);
            acc[6] = fma((float8)(a_tile.s6), b_tile, acc[6]);
            acc[7] = fma((float8)(a_tile.s7), b_tile, acc[7]);
        }
        buffer = buffer ^ 1;
        a_block[buffer * K0 * (BLOCK_M + 4) + a_to + a_k * (BLOCK_M + 4)] = a_next_2.s0;
        a_block[buffer * K0 * (BLOCK_M + 4) + a_to + (a_k + 1) * (BLOCK_M + 4)] = a_next_2.s1;
        a_block[buffer * K0 * (BLOCK_M + 4) + a_to + (a_k + 2) * (BLOCK_M + 4)] = a_next_2.s2;
        a_block[buffer * K0 * (BLOCK_M + 4) + a_to + (a_k + 3) * (BLOCK_M + 4)] = a_next_2.s3;
        UNROLL for (int i = 0; i < 2; i++)
            vstore4(b_next_2[i], 0, b_block + buffer * K0 * (BLOCK_N + 4) + b_k[i] * (BLOCK_N + 4) + b_to[i]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    UNROLL for (int j = 0; j < K0; j++) {
        float8 a_tile;
        a_tile.s0123 = vload4(0, a_block + buffer * K0 * (BLOCK_M + 4) + j * (BLOCK_M + 4) + a_mine);
        a_tile.s4567 = vload4(0, a_block + buffer * K0 * (BLOCK_M + 4) + j * (BLOCK_M + 4) + a_mine + 32);
        float8 b_tile;
        b_tile.s0123 = vload4(0, b_block + buffer * K0 * (BLOCK_N + 4) + j * (BLOCK_N + 4) + b_mine);
        b_tile.s4567 = vload4(0, b_block + buffer * K0 * (BLOCK_N + 4) + j * (BLOCK_N + 4) + b_mine + 64);
        acc[0] = fma((float8)(a_tile.s0), b_tile, acc[0]);
        acc[1] = fma((float8)(a_tile.s1), b_tile, acc[1]);
        acc[2] = fma((float8)(a_tile.s2), b_tile, acc[2]);
        acc[3] = fma((float8)(a_tile.s3), b_tile, acc[3]);
        acc[4] = fma((float8)(a_tile.s4), b_tile, acc[4]);
        acc[5] = fma((float8)(a_tile.s5), b_tile, acc[5]);
        acc[6] = fma((float8)(a_tile.s6), b_tile, acc[6]);
        acc[7] = fma((float8)(a_tile.s7), b_tile, acc[7]);
    }

    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // add(acc, bias)
    const float8 bias_tile = vload8(0, bias + col);
    UNROLL for (int i = 0; i < M0; i++) acc[i] += bias_tile;

    // relu(acc)
    UNROLL for (int i = 0; i < M0; i++) acc[i] = acc[i] < 0.0f ? 0.0f : acc[i];

    // Store the tile in out.
    UNROLL for (int i = 0; i < M0; i++) vstore8(acc[i], 0, out + (row + i) * N + col);
}

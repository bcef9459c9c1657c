// Each work-item computes one M0 x N0 tile of out, of shape (64, 128).
// A work-group of 16 x 16 items computes one BLOCK_M x BLOCK_N block of the result.
// It walks along K in steps of BLOCK_K. At each step its items copy a block of each operand to local
// memory, with TERMS neighbouring terms packed in each 32-bit word. Each item then multiplies its own
// lines, a word at a time. A line is a row of a or a column of b; in a block, a column.
// Launch with global size (64, 32) and local size (16, 16).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 2
#define N0 2
#define BLOCK_M 32
#define M 64
#define BLOCK_N 32
#define N 128
#define BLOCK_K 128
#define K 128
#define TERMS 4
#define LANES 4
#define BLOCK_WORDS 32
#define GROUP_M 16
#define A_PITCH 36
#define GROUP_N 16
#define B_PITCH 36
#define GROUP_SIZE 256
#define RUN 16
#define A_ACROSS 8
#define B_ACROSS 8
#define ONES 16843009

#ifndef HAS_DOT4_U8_U8
#define HAS_DOT4_U8_U8
// Each word holds four bytes. Multiply a's by b's, and add the products to sum.
uint dot4_u8_u8(uint a, uint b, uint sum)
{
#if defined(__NV_CL_C_VERSION) && !defined(NO_PTX)
    asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
#else
    const int4 products = convert_int4(as_uchar4(a)) * convert_int4(as_uchar4(b));
    return sum + (uint)(products.s0 + products.s1 + products.s2 + products.s3);
#endif
}
#endif

#ifndef HAS_DOT4_U8_U8_X4
#define HAS_DOT4_U8_U8_X4
uint4 dot4_u8_u8_x4(uint4 a, uint4 b, uint4 sum)
{
    sum.s0 = dot4_u8_u8(a.s0, b.s0, sum.s0);
    sum.s1 = dot4_u8_u8(a.s1, b.s1, sum.s1);
    sum.s2 = dot4_u8_u8(a.s2, b.s2, sum.s2);
    sum.s3 = dot4_u8_u8(a.s3, b.s3, sum.s3);
    return sum;
}
#endif

#ifndef HAS_DOT4_S8_S8
#define HAS_DOT4_S8_S8
// Each word holds four bytes. Multiply a's by b's, and add the products to sum.
uint dot4_s8_s8(uint a, uint b, uint sum)
{
#if defined(__NV_CL_C_VERSION) && !defined(NO_PTX)
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
#else
    const int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
    return sum + (uint)(products.s0 + products.s1 + products.s2 + products.s3);
#endif
}
#endif

#ifndef HAS_DOT4_S8_S8_X4
#define HAS_DOT4_S8_S8_X4
uint4 dot4_s8_s8_x4(uint4 a, uint4 b, uint4 sum)
{
    sum.s0 = dot4_s8_s8(a.s0, b.s0, sum.s0);
    sum.s1 = dot4_s8_s8(a.s1, b.s1, sum.s1);
    sum.s2 = dot4_s8_s8(a.s2, b.s2, sum.s2);
    sum.s3 = dot4_s8_s8(a.s3, b.s3, sum.s3);
    return sum;
}
#endif

#ifndef HAS_DOT4_U8_S8
#define HAS_DOT4_U8_S8
// Each word holds four bytes. Multiply a's by b's, and add the products to sum.
uint dot4_u8_s8(uint a, uint b, uint sum)
{
#if defined(__NV_CL_C_VERSION) && !defined(NO_PTX)
    asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
#else
    const int4 products = convert_int4(as_uchar4(a)) * convert_int4(as_char4(b));
    return sum + (uint)(products.s0 + products.s1 + products.s2 + products.s3);
#endif
}
#endif

#ifndef HAS_DOT4_U8_S8_X2
#define HAS_DOT4_U8_S8_X2
uint2 dot4_u8_s8_x2(uint2 a, uint2 b, uint2 sum)
{
    sum.s0 = dot4_u8_s8(a.s0, b.s0, sum.s0);
    sum.s1 = dot4_u8_s8(a.s1, b.s1, sum.s1);
    return sum;
}
#endif

__attribute__((reqd_work_group_size(16, 16, 1)))
__kernel void gemm_local_add_right_shift_clip_cast(
    __global const uchar *restrict a,
    __global const char *restrict b,
    const int za,
    const int zb,
    __global const int *restrict bias,
    __global char *restrict out)
{
    __local uint a_block[BLOCK_WORDS * A_PITCH];
    __local uint b_block[BLOCK_WORDS * B_PITCH];
    __local uint a_sums[BLOCK_M];
    __local uint b_sums[BLOCK_N];

    // Find the group's block, and where this item's tile starts in it.
    const int item = (int)get_local_id(1) * GROUP_N + (int)get_local_id(0);
    const int group_row = (int)get_group_id(1) * GROUP_M * M0;
    const int a_start = (int)get_local_id(1) * M0;
    const int group_col = (int)get_group_id(0) * GROUP_N * N0;
    const int b_start = (int)get_local_id(0) * N0;
    const bool is_busy = !((int)get_global_id(1) * M0 >= M || (int)get_global_id(0) * N0 >= N);

    // The zero points will need the sum of each line. Each sum has one owner.
    for (int line = item * LANES; line < BLOCK_M; line += GROUP_SIZE * LANES)
        vstore4((uint4)(0u), 0, a_sums + line);
    for (int line = item * LANES; line < BLOCK_N; line += GROUP_SIZE * LANES)
        vstore4((uint4)(0u), 0, b_sums + line);

    // a @ b, on the 8-bit values as they are stored.
    uint2 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = 0u;
    for (int k = 0; k < K; k += BLOCK_K) {
        // Copy the block of a, in pieces of 1 row by 16 terms.
        UNROLL for (int turn = 0; turn < 1; turn++) {
            const int piece = turn * GROUP_SIZE + item;
            const int line = piece / A_ACROSS;
            const int term = piece % A_ACROSS * RUN;
            uchar16 cells = vload16(0, a + (group_row + line) * K + k + term);
            uint4 words = as_uint4(cells);
            uint turned[4];
            turned[0] = words.s0;
            turned[1] = words.s1;
            turned[2] = words.s2;
            turned[3] = words.s3;
            UNROLL for (int i = 0; i < 4; i++)
                a_block[(term / TERMS + i) * A_PITCH + line] = turned[i];
        }

        // Copy the block of b, in pieces of 4 columns by 4 terms.
        UNROLL for (int turn = 0; turn < 1; turn++) {
            const int piece = turn * GROUP_SIZE + item;
            const int line = piece % B_ACROSS * LANES;
            const int term = piece / B_ACROSS * TERMS;
            char4 cells[TERMS];
            UNROLL for (int i = 0; i < TERMS; i++)
                cells[i] = vload4(0, b + (k + term + i) * N + group_col + line);
            uint4 bits[TERMS];
            UNROLL for (int i = 0; i < TERMS; i++)
                bits[i] = convert_uint4(convert_uchar4(cells[i]));
            uint4 words = ((bits[0] | (bits[1] << 8u)) | (bits[2] << 16u)) | (bits[3] << 24u);
            vstore4(words, 0, b_block + term / TERMS * B_PITCH + line);
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        // Add up each line of a_block, as its product with a word of ones.
        for (int line = item * LANES; line < BLOCK_M; line += GROUP_SIZE * LANES) {
            uint4 total = vload4(0, a_sums + line);
            for (int word = 0; word < BLOCK_WORDS; word++) {
                uint4 words = vload4(0, a_block + word * A_PITCH + line);
                total = dot4_u8_u8_x4(words, (uint4)((uint)ONES), total);
            }
            vstore4(total, 0, a_sums + line);
        }

        // Add up each line of b_block, as its product with a word of ones.
        for (int line = item * LANES; line < BLOCK_N; line += GROUP_SIZE * LANES) {
            uint4 total = vload4(0, b_sums + line);
            for (int word = 0; word < BLOCK_WORDS; word++) {
                uint4 words = vload4(0, b_block + word * B_PITCH + line);
                total = dot4_s8_s8_x4(words, (uint4)((uint)ONES), total);
            }
            vstore4(total, 0, b_sums + line);
        }

        // Multiply the blocks: an outer product for each word.
        if (is_busy) {
            UNROLL for (int word = 0; word < BLOCK_WORDS; word++) {
                const uint2 a_words = vload2(0, a_block + word * A_PITCH + a_start);
                uint a_column[M0];
                a_column[0] = a_words.s0;
                a_column[1] = a_words.s1;
                const uint2 b_words = vload2(0, b_block + word * B_PITCH + b_start);
                UNROLL for (int i = 0; i < M0; i++)
                    acc[i] = dot4_u8_s8_x2((uint2)(a_column[i]), b_words, acc[i]);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // Now the zero points:
    // sum((a - za) * (b - zb)) = sum(a * b) - za * sum(b) - zb * (sum(a) - K * za).
    const uint a_zero = (uint)za;
    const uint b_zero = (uint)zb;
    const uint2 b_sum = vload2(0, b_sums + b_start);
    UNROLL for (int i = 0; i < M0; i++) acc[i] -= a_zero * b_sum;
    uint a_sum[M0];
    UNROLL for (int i = 0; i < M0; i++) a_sum[i] = a_sums[a_start + i];
    UNROLL for (int i = 0; i < M0; i++) acc[i] -= b_zero * (a_sum[i] - (uint)K * a_zero);

    // add(acc, bias)
    const int2 bias_tile = vload2(0, bias + col);
    int2 acc_add[M0];
    UNROLL for (int i = 0; i < M0; i++)
        acc_add[i] = convert_int2(convert_uint2(convert_int2(acc[i])) + convert_uint2(bias_tile));

    // right_shift(acc_add, 8)
    UNROLL for (int i = 0; i < M0; i++) acc_add[i] = acc_add[i] >> 8;

    // clip(acc_add, -128, 127)
    UNROLL for (int i = 0; i < M0; i++)
        acc_add[i] = min(max(acc_add[i], (int2)(-128)), (int2)(127));

    // cast(acc_add)
    char2 acc_int8[M0];
    UNROLL for (int i = 0; i < M0; i++) acc_int8[i] = convert_char2(acc_add[i]);

    // Store the tile in out.
    UNROLL for (int i = 0; i < M0; i++) vstore2(acc_int8[i], 0, out + (row + i) * N + col);
}

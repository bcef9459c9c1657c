// Each work-item computes one M0 x N0 tile of out, of shape (200, 256).
// A work-group computes one BLOCK_M x BLOCK_N block of the result, and each of its warps
// PIECES_M x PIECES_N pieces of 16 x 16. It walks along K in steps of K0. a_block and b_block hold
// STAGES steps: the warps multiply one while the next are on their way. The sums then pass through
// c_block, from the lanes that hold them to the items whose tiles they are.
// A swizzle of the 16-byte chunks in each line spreads a piece over all the banks.
// Launch with global size (32, 64) and local size (8, 16).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")

#ifndef HAS_PTX_SWITCH
#define HAS_PTX_SWITCH
// On NVIDIA each helper is an instruction or two of PTX. Elsewhere, or with -DNO_PTX, it is a
// portable twin in which every lane holds the same cells.
#if defined(__NV_CL_C_VERSION) && !defined(NO_PTX)
#define USE_PTX
#define PTX_UNROLL _Pragma("unroll")
#else
#define PTX_UNROLL  // Twins have barriers, and many copies of those are slow to build.
#endif
#define INLINED __attribute__((always_inline))
#endif

#ifndef HAS_FIRST_HALVES
#define HAS_FIRST_HALVES
// The bits of `count` halves from any address, and then zeros.
INLINED ushort8 first_halves(__global const half *from, int count)
{
    __global const ushort *bits = (__global const ushort *)from;
#define HALF_AT(n) (ushort)(n < count ? bits[n] : 0)
    return (ushort8)(HALF_AT(0), HALF_AT(1), HALF_AT(2), HALF_AT(3),
                     HALF_AT(4), HALF_AT(5), HALF_AT(6), HALF_AT(7));
#undef HALF_AT
}
#endif

#ifndef HAS_START_COPY
#define HAS_START_COPY
// Start to fill a chunk of 8 halves with `count` of them, and then zeros. The copy goes past the
// registers while the work-item runs on. Both addresses are multiples of 16 bytes.
INLINED void start_copy(__local ushort *to, __global const half *from, int count)
{
#ifdef USE_PTX
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 : : "r"((uint)(size_t)to), "l"((ulong)from), "r"(2 * count) : "memory");
#else
    __global const ushort *bits = (__global const ushort *)from;
    vstore8(count == 8 ? vload8(0, bits) : first_halves(from, count), 0, to);
#endif
}
#endif

#ifndef HAS_SWIZZLED
#define HAS_SWIZZLED
// Where a cell of a swizzled block lies. A row's chunks of 8 halves trade places, by XOR with the
// row's number, so that one column of chunks is spread over all 32 banks.
INLINED int swizzled(uint row, uint col, uint columns)
{
    const uint chunks = min(columns / 8, 8u), rows_across_banks = 8 / chunks;
    return row * columns + (col ^ (row / rows_across_banks % chunks * 8));
}
#endif

#ifndef HAS_COMMIT_COPIES
#define HAS_COMMIT_COPIES
// The copies that this work-item has started since its last commit become one batch.
INLINED void commit_copies(void)
{
#ifdef USE_PTX
    asm volatile("cp.async.commit_group;" : : : "memory");
#endif
}
#endif

#ifndef HAS_WAIT_FOR_COPIES
#define HAS_WAIT_FOR_COPIES
// Wait for all of this work-item's batches but the newest `pending`. Others may read them only
// after a barrier. The twin of start_copy has nothing to wait for.
#ifdef USE_PTX
#define wait_for_copies(pending) asm volatile("cp.async.wait_group %0;" : : "n"(pending) : "memory")
#else
INLINED void wait_for_copies(int pending) {}
#endif
#endif

#ifndef HAS_ITEM_IN_GROUP
#define HAS_ITEM_IN_GROUP
// A warp is 32 work-items in a row of this count, and a lane is an item's place in its warp.
INLINED uint item_in_group(void)
{
    return get_local_id(1) * get_local_size(0) + get_local_id(0);
}
#endif

#ifndef HAS_LOAD_FRAGMENT
#define HAS_LOAD_FRAGMENT
// A warp loads the 16 x 16 halves from (row, col) of a block, or their transpose. With g = lane / 4
// and t = lane % 4, a lane's fragment is four pairs of neighbours in a row, which start at
//     (g, 2t)    (g + 8, 2t)    (g, 2t + 8)    (g + 8, 2t + 8).
enum { UNSWIZZLED, SWIZZLED };
enum { AS_STORED, TRANSPOSED };
enum { FOR_A, FOR_B };  // This changes no cell, only which registers hold them.
INLINED uint4 load_fragment(volatile __local const ushort *block, int columns, int order,
                            int row, int col, int turn, int use)
{
#define PLACE_OF(i, j) (order == SWIZZLED ? swizzled(i, j, columns) : (i) * columns + (j))
    const int lane = item_in_group() % 32;
#ifdef USE_PTX
    // Each lane names one row of an 8 x 8 quarter, and ldmatrix deals out the cells, a quarter to a
    // register. mma wants A's quarters down and then across, and B's the other way; any other order
    // costs a move for each register. .trans turns each quarter, but leaves it in its place.
    const bool down_first = (use == FOR_A) == (turn == AS_STORED);
    const int down = down_first ? lane / 8 % 2 : lane / 16;
    const int across = down_first ? lane / 16 : lane / 8 % 2;
    uint offset = 2 * PLACE_OF(row + down * 8 + lane % 8, col + across * 8);
    asm("" : "+r"(offset));  // Keep it in a register. Else a loop works it out at every step.
    const uint address = (uint)(size_t)block + offset;
    uint q0, q1, q2, q3;
    if (turn == TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(q0), "=r"(q1), "=r"(q2), "=r"(q3) : "r"(address) : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(q0), "=r"(q1), "=r"(q2), "=r"(q3) : "r"(address) : "memory");
    return use == FOR_A ? (uint4)(q0, q1, q2, q3) : (uint4)(q0, q2, q1, q3);
#else
    // Unless they are volatile, PoCL 7 may make these loads again after the block has changed.
    uint pairs[4];
    for (int pair = 0; pair < 4; pair++) {
        const int i = lane / 4 + pair % 2 * 8, j = lane % 4 * 2 + pair / 2 * 8;
        if (turn == TRANSPOSED) {
            // Odd rows take their second cell first, so the banks are asked as ldmatrix asks them.
            const ushort first = block[PLACE_OF(row + j + i % 2, col + i)];
            const ushort second = block[PLACE_OF(row + j + 1 - i % 2, col + i)];
            pairs[pair] = i % 2 ? upsample(first, second) : upsample(second, first);
        } else {
            pairs[pair] = *(volatile __local const uint *)(block + PLACE_OF(row + i, col + j));
        }
    }
    return vload4(0, pairs);
#endif
#undef PLACE_OF
}
#endif

#ifndef HAS_MMA_16X16
#define HAS_MMA_16X16
// sums + a times the transpose of b, all 16 x 16 and spread over a warp. Sums lie as a fragment's
// cells do: .s01 from (g, 2t), .s23 from (g + 8, 2t), and .s45 and .s67 8 columns to the right.
INLINED float8 mma_16x16(float8 sums, uint4 a, uint4 b, __local uint *exchange)
{
#ifdef USE_PTX
    // One instruction makes 16 x 8 sums, from all of a and 8 rows of b.
#define MMA_16X8(c0, c1, c2, c3, b0, b1) \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 " \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) \
                 : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "r"(b0), "r"(b1))
    float s0 = sums.s0, s1 = sums.s1, s2 = sums.s2, s3 = sums.s3;
    float s4 = sums.s4, s5 = sums.s5, s6 = sums.s6, s7 = sums.s7;
    MMA_16X8(s0, s1, s2, s3, b.s0, b.s2);
    MMA_16X8(s4, s5, s6, s7, b.s1, b.s3);
    return (float8)(s0, s1, s2, s3, s4, s5, s6, s7);
#else
    // The lanes lay a and then b out as 32 rows of 8 pairs, and each reads the rows that it needs.
    const int g = item_in_group() % 32 / 4, t = item_in_group() % 4;
    __local uint *pairs = exchange + item_in_group() / 32 * 256, *own = pairs + 8 * g + t;
    own[0] = a.s0, own[64] = a.s1, own[4] = a.s2, own[68] = a.s3;
    own[128] = b.s0, own[192] = b.s1, own[132] = b.s2, own[196] = b.s3;
    barrier(CLK_LOCAL_MEM_FENCE);
    __local const half *a_rows = (__local const half *)pairs + 16 * g;
    __local const half *b_rows = (__local const half *)pairs + 16 * (16 + 2 * t);
    for (int k = 0; k < 16; k++) {
        const float upper = vload_half(k, a_rows), lower = vload_half(k, a_rows + 128);
        const float2 left = (float2)(vload_half(k, b_rows), vload_half(k, b_rows + 16));
        const float2 right = (float2)(vload_half(k, b_rows + 128), vload_half(k, b_rows + 144));
        sums += (float8)(upper * left, lower * left, upper * right, lower * right);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return sums;
#endif
}
#endif

#define M0 4
#define N0 8
#define M 200
#define N 256
#define K0 32
#define BLOCK_M 64
#define A_PITCH 96
#define STAGES 2
#define BLOCK_N 64
#define B_PITCH 256
#define GROUP_N 8
#define PIECE 16
#define PIECES_M 2
#define PIECES_N 2
#define WARP 32
#define WARPS_N 2
#define CHUNK 8
#define A_CHUNKS 4
#define A_TURNS 2
#define A_TURN_STEP 32
#define B_CHUNKS 8
#define B_TURNS 2
#define B_TURN_STEP 16
#define LEAD 1
#define K_STEPS 3
#define IN_FLIGHT 0

#ifndef HAS_ROUND_TO_HALF_FLOAT8
#define HAS_ROUND_TO_HALF_FLOAT8
float8 round_to_half_float8(float8 x)
{
    ushort bits[8];
    vstore_half8(x, 0, (__private half *)bits);
    return vload_half8(0, (const __private half *)bits);
}
#endif

__attribute__((reqd_work_group_size(8, 16, 1)))
__kernel void gemm_mma_add_relu(
    __global const half *restrict a,
    __global const half *restrict b,
    __global const half *restrict bias,
    __global half *restrict out)
{
    __local ushort a_block[STAGES * BLOCK_M * K0] __attribute__((aligned(128)));
    __local ushort b_block[STAGES * K0 * BLOCK_N] __attribute__((aligned(128)));
    __local ushort c_block[BLOCK_M * BLOCK_N];
    __local uint lane_exchange[1024];  // for the twins alone

    // Number the items of the work-group.
    const int item = (int)get_local_id(1) * GROUP_N + (int)get_local_id(0);
    const int block_row = (int)get_group_id(1) * BLOCK_M;
    const int block_col = (int)get_group_id(0) * BLOCK_N;

    // The 2 x 2 warps share out the block. Find where this one starts.
    const int warp = item / WARP;
    const int warp_row = warp / WARPS_N * PIECES_M * PIECE;
    const int warp_col = warp % WARPS_N * PIECES_N * PIECE;

    // The lines of a_block run along K. Neighbouring items copy neighbouring chunks of them,
    // and take several turns, each further down.
    const int a_line = item / A_CHUNKS;
    const int a_cell = item % A_CHUNKS * CHUNK;

    // The lines of b_block run along N. Neighbouring items copy neighbouring chunks of them,
    // and take several turns, each further down.
    const int b_line = item / B_CHUNKS;
    const int b_cell = item % B_CHUNKS * CHUNK;

    // a @ b. Of each of its warp's pieces, a lane has 8 sums.
    float8 sums[PIECES_M * PIECES_N];
    UNROLL for (int i = 0; i < PIECES_M * PIECES_N; i++) sums[i] = 0.0f;

    // Start to copy the blocks of the first steps. Cells past an edge count as zero.
    for (int step = 0; step < LEAD; step++) {
        const int k = step * K0;
        UNROLL for (int turn = 0; turn < A_TURNS; turn++) {
            const int count = block_row + a_line + turn * A_TURN_STEP < M ? CHUNK : 0;
            start_copy(a_block + step * BLOCK_M * K0 + swizzled(a_line + turn * A_TURN_STEP, a_cell, K0), a + block_row * A_PITCH + a_line * A_PITCH + turn * A_TURN_STEP * A_PITCH + k + a_cell, count);
        }
        UNROLL for (int turn = 0; turn < B_TURNS; turn++)
            start_copy(b_block + step * K0 * BLOCK_N + swizzled(b_line + turn * B_TURN_STEP, b_cell, BLOCK_N), b + k * B_PITCH + b_line * B_PITCH + turn * B_TURN_STEP * B_PITCH + block_col + b_cell, CHUNK);
        commit_copies();
    }

    // Fragments are held for one turn, and multiplied while the next are loaded.
    uint4 a_held[PIECES_M];
    UNROLL for (int i = 0; i < PIECES_M; i++) a_held[i] = 0u;
    uint4 b_held[PIECES_N];
    UNROLL for (int i = 0; i < PIECES_N; i++) b_held[i] = 0u;
    for (int step = 0; step < K_STEPS; step++) {
        // Wait for this step's blocks. Past the barrier all have arrived, and every
        // warp has finished with the stage that is filled next.
        wait_for_copies(IN_FLIGHT);
        barrier(CLK_LOCAL_MEM_FENCE);
        const int read_stage = step % STAGES;

        // Multiply the blocks, 16 terms at a time.
        PTX_UNROLL for (int term = 0; term < K0; term += PIECE) {
            uint4 a_fragments[PIECES_M];
            UNROLL for (int i = 0; i < PIECES_M; i++)
                a_fragments[i] = load_fragment(a_block + read_stage * BLOCK_M * K0, K0, SWIZZLED, warp_row + i * PIECE, term, AS_STORED, FOR_A);
            uint4 b_fragments[PIECES_N];
            UNROLL for (int i = 0; i < PIECES_N; i++)
                b_fragments[i] = load_fragment(b_block + read_stage * K0 * BLOCK_N, BLOCK_N, SWIZZLED, term, warp_col + i * PIECE, TRANSPOSED, FOR_B);
            PTX_UNROLL for (int i = 0; i < PIECES_M; i++) {
                PTX_UNROLL for (int j = 0; j < PIECES_N; j++)
                    sums[i * PIECES_N + j] = mma_16x16(sums[i * PIECES_N + j], a_held[i], b_held[j], lane_exchange);
            }
            UNROLL for (int i = 0; i < PIECES_M; i++) a_held[i] = a_fragments[i];
            UNROLL for (int i = 0; i < PIECES_N; i++) b_held[i] = b_fragments[i];
            if (term == 0 && step + LEAD < K_STEPS) {
                // While the matrix unit is busy, start to copy a later step's blocks.
                const int later = step + LEAD;
                const int write_stage = later % STAGES;
                const int k = later * K0;
                UNROLL for (int turn = 0; turn < A_TURNS; turn++) {
                    const int count = block_row + a_line + turn * A_TURN_STEP < M ? CHUNK : 0;
                    start_copy(a_block + write_stage * BLOCK_M * K0 + swizzled(a_line + turn * A_TURN_STEP, a_cell, K0), a + block_row * A_PITCH + a_line * A_PITCH + turn * A_TURN_STEP * A_PITCH + k + a_cell, count);
                }
                UNROLL for (int turn = 0; turn < B_TURNS; turn++)
                    start_copy(b_block + write_stage * K0 * BLOCK_N + swizzled(b_line + turn * B_TURN_STEP, b_cell, BLOCK_N), b + k * B_PITCH + b_line * B_PITCH + turn * B_TURN_STEP * B_PITCH + block_col + b_cell, CHUNK);
            }
        }
        commit_copies();
    }

    // The last fragments are still held.
    PTX_UNROLL for (int i = 0; i < PIECES_M; i++) {
        PTX_UNROLL for (int j = 0; j < PIECES_N; j++)
            sums[i * PIECES_N + j] = mma_16x16(sums[i * PIECES_N + j], a_held[i], b_held[j], lane_exchange);
    }

    // A lane's sums are scattered. Put them in their places in c_block, as float16.
    UNROLL for (int piece = 0; piece < PIECES_M * PIECES_N; piece++) {
        const int piece_row = warp_row + piece / PIECES_N * PIECE;
        const int piece_col = warp_col + piece % PIECES_N * PIECE;
        const int pair_row = piece_row + ((int)get_local_id(1) * 8 + (int)get_local_id(0)) % 32 / 4;
        const int pair_col = piece_col + ((int)get_local_id(1) * 8 + (int)get_local_id(0)) % 4 * 2;
        vstore_half2(sums[piece].s01, 0, (__local half *)c_block + swizzled(pair_row, pair_col, BLOCK_N));
        vstore_half2(sums[piece].s23, 0, (__local half *)c_block + swizzled(pair_row + 8, pair_col, BLOCK_N));
        vstore_half2(sums[piece].s45, 0, (__local half *)c_block + swizzled(pair_row, pair_col + 8, BLOCK_N));
        vstore_half2(sums[piece].s67, 0, (__local half *)c_block + swizzled(pair_row + 8, pair_col + 8, BLOCK_N));
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    // Find this work-item's tile.
    if ((int)get_global_id(1) * M0 >= M) return;
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // Take this item's own tile from the block.
    const int own_row = (int)get_local_id(1) * M0;
    const int own_col = (int)get_local_id(0) * N0;
    float8 product[M0];
    UNROLL for (int i = 0; i < M0; i++) {
        product[i].s0123 = vload_half4(0, (__local half *)c_block + swizzled(own_row + i, own_col, BLOCK_N));
        product[i].s4567 = vload_half4(0, (__local half *)c_block + swizzled(own_row + i, own_col + 4, BLOCK_N));
    }

    // add(product, bias)
    float8 bias_tile;
    bias_tile.s0123 = vload_half4(0, bias + col);
    bias_tile.s4567 = vload_half4(0, bias + col + 4);
    float8 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = product[i] + bias_tile;

    // The result of add is a float16, as in NumPy.
    UNROLL for (int i = 0; i < M0; i++) acc[i] = round_to_half_float8(acc[i]);

    // relu(acc)
    UNROLL for (int i = 0; i < M0; i++) acc[i] = acc[i] < 0.0f ? 0.0f : acc[i];

    // Store the tile in out.
    UNROLL for (int i = 0; i < M0; i++) {
        vstore_half4(acc[i].s0123, 0, out + (row + i) * N + col);
        vstore_half4(acc[i].s4567, 0, out + (row + i) * N + col + 4);
    }
}

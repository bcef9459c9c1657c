// Each work-item computes one M0 x N0 tile of out, of shape (12, 200, 64).
// A work-group takes BLOCK_M queries, and each warp QUERY_PIECES x 16 of them. The keys come
// BLOCK_KEYS at a time. Products go by pieces of 16 x 16, of which a lane holds 8 cells in 2 rows.
// A warp's scores stay in its registers, and as float16 weights they multiply the values.
// Values are copied while the scores are computed, and the next keys while the values are added.
// At the end the result passes through q_block, from the lanes to the items that store it.
// Launch with global size (8, 64, 12) and local size (8, 16, 1).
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

#ifndef HAS_SHUFFLE_XOR
#define HAS_SHUFFLE_XOR
// The value of the lane whose number is this lane's XOR mask. Unless the twin's exchange is
// volatile, PoCL 7 may load from it again after the next shuffle has changed it.
INLINED float shuffle_xor(float value, int mask, volatile __local uint *exchange)
{
#ifdef USE_PTX
    float other;
    asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, 0xffffffff;"
                 : "=f"(other) : "f"(value), "r"(mask));
#else
    exchange[item_in_group()] = as_uint(value);
    barrier(CLK_LOCAL_MEM_FENCE);
    const float other = as_float(exchange[item_in_group() ^ (mask & 31)]);
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    return other;
}
#endif

#ifndef HAS_EXP2_FLUSHED
#define HAS_EXP2_FLUSHED
// exp2, for results that become halves. Those below 2^-126 may be zero, which saves 3 instructions.
INLINED float8 exp2_flushed(float8 x)
{
#ifdef USE_PTX
    float cells[8];
    vstore8(x, 0, cells);
    PTX_UNROLL for (int n = 0; n < 8; n++) asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(cells[n]));
    return vload8(0, cells);
#else
    return exp2(x);
#endif
}
#endif

#ifndef HAS_TO_FRAGMENT
#define HAS_TO_FRAGMENT
// A lane's 8 sums, rounded to halves. They are the very cells that it holds of a fragment.
INLINED uint4 to_fragment(float8 sums)
{
#ifdef USE_PTX
    uint p0, p1, p2, p3;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(p0) : "f"(sums.s0), "f"(sums.s1));
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(p1) : "f"(sums.s2), "f"(sums.s3));
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(p2) : "f"(sums.s4), "f"(sums.s5));
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(p3) : "f"(sums.s6), "f"(sums.s7));
    return (uint4)(p0, p1, p2, p3);
#else
    ushort8 bits;
    vstore_half8(sums, 0, (__private half *)&bits);
    return as_uint4(bits);
#endif
}
#endif

#define M0 4
#define N0 8
#define M 200
#define N 64
#define BLOCK_M 64
#define BLOCK_KEYS 64
#define KEYS 200
#define DEPTH 64
#define PIECE 16
#define CHUNK 8
#define GROUP_SIZE 128
#define QUERY_PIECES 1
#define KEY_PIECES 4
#define DEPTH_PIECES 4
#define VALUE_PIECES 4
#define Q_PITCH 64
#define K_PITCH 64
#define V_PITCH 64
#define GROUP_N 8
#define BLOCKS_M 4
#define BAND 12
#define GROUP_M 16
#define WARP 32
#define Q_CHUNKS 8
#define K_CHUNKS 8
#define V_CHUNKS 8
#define K0 4
#define K 64

__attribute__((reqd_work_group_size(8, 16, 1)))
__kernel void attention_mma(
    __global const half *restrict q,
    __global const half *restrict k,
    __global const half *restrict v,
    __global half *restrict out)
{
    __local ushort q_block[BLOCK_M * Q_PITCH] __attribute__((aligned(128)));
    __local ushort k_block[BLOCK_KEYS * K_PITCH] __attribute__((aligned(128)));
    __local ushort v_block[BLOCK_KEYS * V_PITCH] __attribute__((aligned(128)));
    __local uint lane_exchange[1024];  // for the twins alone

    // The place of this item's warp.
    const int item = (int)get_local_id(1) * GROUP_N + (int)get_local_id(0);

    // Later queries see more keys, so they go first: the short blocks then fill the gaps.
    // That order holds in each band of BAND heads, whose keys and values stay in the cache.
    const int group_number = (int)get_group_id(2) * BLOCKS_M + (int)get_group_id(1);
    const int batch = group_number % BAND;
    const int block_y = BLOCKS_M - 1 - group_number / BAND;
    const int group_query = block_y * GROUP_M * M0;
    const int warp_row = item / WARP * QUERY_PIECES * PIECE;

    // A query sees no later key, so the keys past the last of these queries are skipped.
    const int key_stop = min(group_query + BLOCK_M, KEYS);

    // exp(x) is exp2(x * log2(e)), which a GPU has an instruction for.
    const float scale_log2e = 0.125f * 1.442695f;

    // Start to copy the queries and the first keys, in chunks of 16 bytes.
    UNROLL for (int turn = 0; turn < BLOCK_M * Q_CHUNKS; turn += GROUP_SIZE) {
        const int chunk = turn + item;
        const int line = chunk / Q_CHUNKS;
        const int cell = chunk % Q_CHUNKS * CHUNK;
        const int count = group_query + line < M ? CHUNK : 0;
        start_copy(q_block + swizzled(line, cell, Q_PITCH), q + batch * M * DEPTH + group_query * DEPTH + line * DEPTH + cell, count);
    }
    UNROLL for (int turn = 0; turn < BLOCK_KEYS * K_CHUNKS; turn += GROUP_SIZE) {
        const int chunk = turn + item;
        const int line = chunk / K_CHUNKS;
        const int cell = chunk % K_CHUNKS * CHUNK;
        const int count = line < KEYS ? CHUNK : 0;
        start_copy(k_block + swizzled(line, cell, K_PITCH), k + batch * KEYS * DEPTH + line * DEPTH + cell, count);
    }

    // For a lane's two rows of a piece: the highest score, and its part of the sum.
    float2 row_max = -3.4028235e+38f;
    float2 row_sum = 0.0f;
    float8 sums[QUERY_PIECES * VALUE_PIECES];
    UNROLL for (int i = 0; i < QUERY_PIECES * VALUE_PIECES; i++) sums[i] = 0.0f;
    for (int key_start = 0; key_start < key_stop; key_start += BLOCK_KEYS) {
        // Wait for the keys. The last values are then done with, so copy the next.
        commit_copies();
        wait_for_copies(0);
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int turn = 0; turn < BLOCK_KEYS * V_CHUNKS; turn += GROUP_SIZE) {
            const int chunk = turn + item;
            const int line = chunk / V_CHUNKS;
            const int cell = chunk % V_CHUNKS * CHUNK;
            const int count = key_start + line < KEYS ? CHUNK : 0;
            start_copy(v_block + swizzled(line, cell, V_PITCH), v + batch * KEYS * N + key_start * N + line * N + cell, count);
        }

        // scores = queries @ keys.T, 16 terms at a time.
        float8 scores[QUERY_PIECES * KEY_PIECES];
        UNROLL for (int i = 0; i < QUERY_PIECES * KEY_PIECES; i++) scores[i] = 0.0f;
        PTX_UNROLL for (int d = 0; d < DEPTH_PIECES * PIECE; d += PIECE) {
            uint4 queries = load_fragment(q_block, Q_PITCH, SWIZZLED, warp_row, d, AS_STORED, FOR_A);
            uint4 keys[KEY_PIECES];
            UNROLL for (int i = 0; i < KEY_PIECES; i++)
                keys[i] = load_fragment(k_block, K_PITCH, SWIZZLED, i * PIECE, d, AS_STORED, FOR_B);
            PTX_UNROLL for (int j = 0; j < KEY_PIECES; j++)
                scores[j] = mma_16x16(scores[j], queries, keys[j], lane_exchange);
        }

        // Wait for the values. The keys are then done with, so copy the next.
        commit_copies();
        wait_for_copies(0);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (key_start + BLOCK_KEYS < key_stop) {
            UNROLL for (int turn = 0; turn < BLOCK_KEYS * K_CHUNKS; turn += GROUP_SIZE) {
                const int chunk = turn + item;
                const int line = chunk / K_CHUNKS;
                const int cell = chunk % K_CHUNKS * CHUNK;
                const int count = key_start + BLOCK_KEYS + line < KEYS ? CHUNK : 0;
                start_copy(k_block + swizzled(line, cell, K_PITCH), k + batch * KEYS * DEPTH + key_start * DEPTH + BLOCK_KEYS * DEPTH + line * DEPTH + cell, count);
            }
        }
        UNROLL for (int i = 0; i < QUERY_PIECES * KEY_PIECES; i++) scores[i] *= scale_log2e;

        // A key that a query does not see gets a weight of zero.
        if (key_start + BLOCK_KEYS > min(group_query + warp_row + 1, KEYS)) {
            const int lane = item % WARP;
            const int8 across = (int8)(0, 1, 0, 1, 8, 9, 8, 9);
            const int8 cell_keys = key_start + lane % 4 * 2 + across;
            const int8 down = (int8)(0, 0, 8, 8, 0, 0, 8, 8);
            const int8 cell_queries = group_query + warp_row + lane / 4 + down;
            UNROLL for (int m = 0; m < QUERY_PIECES; m++) {
                UNROLL for (int n = 0; n < KEY_PIECES; n++)
                    scores[m * KEY_PIECES + n] = cell_keys + n * PIECE <= min(cell_queries + m * PIECE, (int8)(KEYS - 1)) ? scores[m * KEY_PIECES + n] : -INFINITY;
            }
        }

        // Each query's highest score yet. Four neighbouring lanes hold a row's cells.
        float2 new_max = row_max;
        UNROLL for (int m = 0; m < QUERY_PIECES; m++) {
            UNROLL for (int n = 0; n < KEY_PIECES; n++) {
                float8 score = scores[m * KEY_PIECES + n];
                const float2 highest = fmax(fmax(fmax((float2)(score.s0, score.s2), (float2)(score.s1, score.s3)), (float2)(score.s4, score.s6)), (float2)(score.s5, score.s7));
                new_max = fmax(new_max, highest);
            }
        }
        PTX_UNROLL for (int mask = 1; mask < 3; mask++) {
            float2 other;
            other.s0 = shuffle_xor(new_max.s0, mask, lane_exchange);
            other.s1 = shuffle_xor(new_max.s1, mask, lane_exchange);
            new_max = fmax(new_max, other);
        }

        // Weights are relative to that score. If it has risen, the sums shrink.
        float2 shrink = exp2(row_max - new_max);
        row_max = new_max;
        row_sum *= shrink;
        UNROLL for (int m = 0; m < QUERY_PIECES; m++) {
            UNROLL for (int n = 0; n < VALUE_PIECES; n++)
                sums[m * VALUE_PIECES + n] *= (float8)(shrink.s0, shrink.s0, shrink.s1, shrink.s1, shrink.s0, shrink.s0, shrink.s1, shrink.s1);
        }
        uint4 weights[QUERY_PIECES * KEY_PIECES];
        UNROLL for (int m = 0; m < QUERY_PIECES; m++) {
            UNROLL for (int n = 0; n < KEY_PIECES; n++) {
                float8 weight = exp2_flushed(scores[m * KEY_PIECES + n] - (float8)(row_max.s0, row_max.s0, row_max.s1, row_max.s1, row_max.s0, row_max.s0, row_max.s1, row_max.s1));
                row_sum += (float2)(weight.s0, weight.s2) + (float2)(weight.s1, weight.s3) + (float2)(weight.s4, weight.s6) + (float2)(weight.s5, weight.s7);
                weights[n * QUERY_PIECES + m] = to_fragment(weight);
            }
        }

        // sums += weights @ values, 16 keys at a time.
        PTX_UNROLL for (int n = 0; n < KEY_PIECES; n++) {
            uint4 values[VALUE_PIECES];
            UNROLL for (int i = 0; i < VALUE_PIECES; i++)
                values[i] = load_fragment(v_block, V_PITCH, SWIZZLED, n * PIECE, i * PIECE, TRANSPOSED, FOR_B);
            PTX_UNROLL for (int j = 0; j < VALUE_PIECES; j++)
                sums[j] = mma_16x16(sums[j], weights[n * QUERY_PIECES], values[j], lane_exchange);
        }
    }

    // Make each query's weights add up to 1. The result takes the queries' place.
    PTX_UNROLL for (int mask = 1; mask < 3; mask++) {
        float2 other;
        other.s0 = shuffle_xor(row_sum.s0, mask, lane_exchange);
        other.s1 = shuffle_xor(row_sum.s1, mask, lane_exchange);
        row_sum += other;
    }
    const float2 share = 1.0f / row_sum;
    UNROLL for (int m = 0; m < QUERY_PIECES; m++) {
        UNROLL for (int n = 0; n < VALUE_PIECES; n++) {
            float8 result = sums[m * VALUE_PIECES + n] * (float8)(share.s0, share.s0, share.s1, share.s1, share.s0, share.s0, share.s1, share.s1);
            const int pair_row = warp_row + m * PIECE + ((int)get_local_id(1) * 8 + (int)get_local_id(0)) % 32 / 4;
            const int pair_col = n * PIECE + ((int)get_local_id(1) * 8 + (int)get_local_id(0)) % 4 * 2;
            vstore_half2(result.s01, 0, (__local half *)q_block + swizzled(pair_row, pair_col, Q_PITCH));
            vstore_half2(result.s23, 0, (__local half *)q_block + swizzled(pair_row + 8, pair_col, Q_PITCH));
            vstore_half2(result.s45, 0, (__local half *)q_block + swizzled(pair_row, pair_col + 8, Q_PITCH));
            vstore_half2(result.s67, 0, (__local half *)q_block + swizzled(pair_row + 8, pair_col + 8, Q_PITCH));
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    // Find this work-item's tile.
    if ((block_y * GROUP_M + (int)get_local_id(1)) * M0 >= M) return;
    const int row = (block_y * GROUP_M + (int)get_local_id(1)) * M0;
    const int col = (int)get_global_id(0) * N0;

    // Take this item's own tile from the block.
    float8 attended[M0];
    UNROLL for (int i = 0; i < M0; i++) {
        attended[i].s0123 = vload_half4(0, (__local half *)q_block + swizzled(row - group_query + i, col, Q_PITCH));
        attended[i].s4567 = vload_half4(0, (__local half *)q_block + swizzled(row - group_query + i, col + 4, Q_PITCH));
    }

    // A weight of zero does not hide a value that is NaN or infinite, but a later key must have
    // no effect. So a tile with a NaN, which is rare, is computed again key by key.
    float8 result[M0];
    UNROLL for (int i = 0; i < M0; i++) result[i] = attended[i];
    float8 column_sums = 0.0f;
    UNROLL for (int m = 0; m < M0; m++) column_sums += result[m];

    // Fold the lanes into one.
    column_sums.s0123 += column_sums.s4567;
    column_sums.s01 += column_sums.s23;
    const float tile_sum = column_sums.s0 + column_sums.s1;
    if (isnan(tile_sum)) {
        // Attention, with a running softmax.
        float row_max_2[M0];
        UNROLL for (int i = 0; i < M0; i++) row_max_2[i] = -3.4028235e+38f;
        float row_sum_2[M0];
        UNROLL for (int i = 0; i < M0; i++) row_sum_2[i] = 0.0f;
        float8 acc[M0];
        UNROLL for (int i = 0; i < M0; i++) acc[i] = 0.0f;

        // A query sees no later key, so the keys past the last of these queries are skipped.
        const int key_stop_2 = min(row + M0, KEYS);
        for (int key = 0; key < key_stop_2; key++) {
            // The key's score for each query: their dot product, scaled.
            float4 lanes[M0];
            UNROLL for (int i = 0; i < M0; i++) lanes[i] = 0.0f;
            for (int d = 0; d < K; d += K0) {
                float4 q_part[M0];
                UNROLL for (int i = 0; i < M0; i++)
                    q_part[i] = vload_half4(0, q + batch * M * K + (row + i) * K + d);
                const float4 k_part = vload_half4(0, k + batch * KEYS * K + key * K + d);
                UNROLL for (int i = 0; i < M0; i++) lanes[i] = fma(q_part[i], k_part, lanes[i]);
            }

            // Fold the lanes into one.
            float2 score_in_2_lanes[M0];
            UNROLL for (int i = 0; i < M0; i++) score_in_2_lanes[i] = lanes[i].s01 + lanes[i].s23;
            float score[M0];
            UNROLL for (int i = 0; i < M0; i++)
                score[i] = score_in_2_lanes[i].s0 + score_in_2_lanes[i].s1;
            UNROLL for (int i = 0; i < M0; i++) score[i] *= 0.125f;

            // A query sees no later key.
            bool is_seen[M0];
            UNROLL for (int i = 0; i < M0; i++) is_seen[i] = key <= row + i;
            UNROLL for (int i = 0; i < M0; i++) score[i] = is_seen[i] ? score[i] : -INFINITY;

            // Weights are relative to the highest score yet. If that rises, the sums shrink.
            float new_max[M0];
            UNROLL for (int i = 0; i < M0; i++) new_max[i] = fmax(row_max_2[i], score[i]);
            float shrink[M0];
            UNROLL for (int i = 0; i < M0; i++) shrink[i] = exp(row_max_2[i] - new_max[i]);
            float weight[M0];
            UNROLL for (int i = 0; i < M0; i++) weight[i] = exp(score[i] - new_max[i]);
            UNROLL for (int i = 0; i < M0; i++) row_max_2[i] = new_max[i];
            UNROLL for (int i = 0; i < M0; i++) row_sum_2[i] = row_sum_2[i] * shrink[i] + weight[i];
            float8 value;
            value.s0123 = vload_half4(0, v + batch * KEYS * N + key * N + col);
            value.s4567 = vload_half4(0, v + batch * KEYS * N + key * N + col + 4);
            UNROLL for (int i = 0; i < M0; i++)
                acc[i] = is_seen[i] ? acc[i] * shrink[i] + weight[i] * value : acc[i];
        }

        // Make each row's weights add up to 1.
        UNROLL for (int i = 0; i < M0; i++) acc[i] /= row_sum_2[i];
        UNROLL for (int i = 0; i < M0; i++) result[i] = acc[i];
    }

    // Store the tile in out.
    UNROLL for (int i = 0; i < M0; i++) {
        vstore_half4(result[i].s0123, 0, out + batch * M * N + (row + i) * N + col);
        vstore_half4(result[i].s4567, 0, out + batch * M * N + (row + i) * N + col + 4);
    }
}

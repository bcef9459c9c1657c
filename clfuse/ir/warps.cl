// What the 32 lanes of a warp do together. Each paragraph is one helper, of which `warps.py` prints
// those that a kernel uses. A helper may use only those above it.

// On NVIDIA each helper is an instruction or two of PTX. Elsewhere, or with -DNO_PTX, it is a
// portable twin in which every lane holds the same cells.
#if defined(__NV_CL_C_VERSION) && !defined(NO_PTX)
#define USE_PTX
#define PTX_UNROLL _Pragma("unroll")
#else
#define PTX_UNROLL  // Twins have barriers, and many copies of those are slow to build.
#endif
#define INLINED __attribute__((always_inline))

// A warp is 32 work-items in a row of this count, and a lane is an item's place in its warp.
INLINED uint item_in_group(void)
{
    return get_local_id(1) * get_local_size(0) + get_local_id(0);
}

// Where a cell of a swizzled block lies. A row's chunks of 8 halves trade places, by XOR with the
// row's number, so that one column of chunks is spread over all 32 banks.
INLINED int swizzled(uint row, uint col, uint columns)
{
    const uint chunks = min(columns / 8, 8u), rows_across_banks = 8 / chunks;
    return row * columns + (col ^ (row / rows_across_banks % chunks * 8));
}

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

// The bits of `count` halves from any address, and then zeros.
INLINED ushort8 first_halves(__global const half *from, int count)
{
    __global const ushort *bits = (__global const ushort *)from;
#define HALF_AT(n) (ushort)(n < count ? bits[n] : 0)
    return (ushort8)(HALF_AT(0), HALF_AT(1), HALF_AT(2), HALF_AT(3),
                     HALF_AT(4), HALF_AT(5), HALF_AT(6), HALF_AT(7));
#undef HALF_AT
}

// Fill a chunk of 8 halves through registers, as `from` may not be a multiple of 16 bytes.
INLINED void copy_chunk(__local ushort *to, __global const half *from, int count)
{
    *(__local ushort8 *)to = first_halves(from, count);
}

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

// The copies that this work-item has started since its last commit become one batch.
INLINED void commit_copies(void)
{
#ifdef USE_PTX
    asm volatile("cp.async.commit_group;" : : : "memory");
#endif
}

// Wait for all of this work-item's batches but the newest `pending`. Others may read them only
// after a barrier. The twin of start_copy has nothing to wait for.
#ifdef USE_PTX
#define wait_for_copies(pending) asm volatile("cp.async.wait_group %0;" : : "n"(pending) : "memory")
#else
INLINED void wait_for_copies(int pending) {}
#endif

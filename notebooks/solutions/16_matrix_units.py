"""Solutions to lesson 16."""

import numpy as np

from clfuse.exercises import attempt

# Row 11 is g + 8 with g = 3, and column 13 is 2t + 9 with t = 2.
print("16.1", attempt("fragment_owner", (4 * 3 + 2, 7)))

# Rows of 64 bytes start at banks 0 and 16 by turns, so four of the eight meet.
print("16.2", attempt("quarter_turns", 4))

# Column 26 is cell 2 of chunk 3.
print("16.3", attempt("swizzled_position", 5 * 64 + (3 ^ 5) * 8 + 2))

DEAL = """
__kernel void deal(int m, int n, __global const float *x, __global float *out) {
    int r = get_group_id(1), c = get_group_id(0), lane = get_local_id(0);
    int first = ((r * get_num_groups(0) + c) * 32 + lane) * 8;
    for (int place = 0; place < 8; place++) {
        int row = 16 * r + lane / 4 + place / 2 % 2 * 8;
        int col = 16 * c + lane % 4 * 2 + place / 4 * 8 + place % 2;
        out[first + place] = row < m && col < n ? x[row * n + col] : 0;
    }
}
"""
print("16.4", attempt("deal_fragments", DEAL))

# Cell [r, c] of the tile lies at r * 32 + (c ^ r), for the store and for the load.
TRANSPOSE = """
__kernel void transpose(int m, int n, __global const float *x, __global float *y,
                        __local float *tile) {
    int top = get_group_id(1) * 32, left = get_group_id(0) * 32, lane = get_local_id(0);
    for (int r = get_local_id(1); r < 32; r += 8)
        if (top + r < m && left + lane < n)
            tile[r * 32 + (lane ^ r)] = x[(top + r) * n + left + lane];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int c = get_local_id(1); c < 32; c += 8)
        if (top + lane < m && left + c < n)
            y[(left + c) * m + top + lane] = tile[lane * 32 + (c ^ lane)];
}
"""
print("16.5", attempt("swizzled_transpose", TRANSPOSE))


# The second barrier keeps the next round's copy from overwriting a piece that is being loaded.
def pieces(w, a, b, out):
    a_block = w.local("a_block", (16, 16), np.float16, swizzled=True)
    b_block = w.local("b_block", (16, 16), np.float16, swizzled=True)
    row, col = 16 * w.group_id(1), 16 * w.group_id(0)
    line, cell = w.local_id(0) // 2, w.local_id(0) % 2 * 8
    zeros = {"rows": "clamp_to_border", "cols": "clamp_to_border"}
    sums = w.tile("sums", (1, 8))
    with w.for_("k", 0, a.shape[1], 16) as k:
        w.store(a_block, (line, cell), w.load(a.sampler(**zeros), (row + line, k + cell), (1, 8)))
        w.store(b_block, (line, cell), w.load(b.sampler(**zeros), (k + line, col + cell), (1, 8)))
        w.barrier()
        left = w.load_fragment(a_block, (0, 0))
        right = w.load_fragment(b_block, (0, 0), transposed=True)
        w.mma(sums, left, right)
        w.barrier()
    w.store_fragment(out.sampler(rows="skip", cols="skip"), (row, col), sums)


print("16.6", attempt("own_mma", pieces))

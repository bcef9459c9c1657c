import numpy as np


def barrier_first(w, a, b, out):
    """Both pieces are in one wide block, and a lane copies a column of each."""
    both = w.local("both", (16, 32), np.float16, swizzled=True)
    top, left, lane = w.group_id(1) * 16, w.group_id(0) * 16, w.local_id(0)
    a, b = (x.sampler(rows="skip", cols="skip") for x in (a, b))
    i, j = w.let("i", lane // 16 * 8), w.let("j", lane % 16)
    total = w.tile("total", (1, 8))
    with w.for_("step", 0, -(-b.shape[0] // 16)) as step:
        w.barrier()
        w.store(both, (i, j), w.load(a, (top + i, 16 * step + j), (8, 1)))
        w.store(both, (i, 16 + j), w.load(b, (16 * step + i, left + j), (8, 1)))
        w.barrier()
        w.mma(total, w.load_fragment(both, (0, 0)), w.load_fragment(both, (0, 16), transposed=True))
    w.store_fragment(out.sampler(rows="skip", cols="skip"), (top, left), total)


def padded(w, a, b, out):
    """Padding in place of the swizzle, and b is turned as it is copied."""
    blocks = [w.local(name, (16, 24), np.float16) for name in ("left", "right")]
    row, col = w.group_id(1) * 16, w.group_id(0) * 16
    i, j = w.local_id(0) % 16, w.local_id(0) // 16 * 8
    a, b = (x.sampler(rows="clamp_to_border", cols="clamp_to_border") for x in (a, b))
    sums = w.tile("sums", (1, 8))
    with w.for_("k", 0, a.shape[1], 16) as k:
        w.store(blocks[0], (i, j), w.load(a, (row + i, k + j), (1, 8)))
        w.store(blocks[1], (i, j), w.load(b, (k + j, col + i), (8, 1)).T)
        w.barrier()
        w.mma(sums, *(w.load_fragment(block, (0, 0)) for block in blocks))
        w.barrier()
    w.store_fragment(out.sampler(rows="skip", cols="skip"), (row, col), sums)


ANSWERS = {
    "deal_fragments": [
        # The lesson's table, line by line.
        """#define X(i, j) (top + (i) < m && left + (j) < n ? x[(top + (i)) * n + left + (j)] : 0)
        __kernel void deal(int m, int n, __global const float *x, __global float *out) {
            const int top = 16 * get_group_id(1), left = 16 * get_group_id(0);
            const int g = get_local_id(0) / 4, t = get_local_id(0) % 4;
            const float8 cells = (float8)(
                X(g, 2 * t), X(g, 2 * t + 1), X(g + 8, 2 * t), X(g + 8, 2 * t + 1),
                X(g, 2 * t + 8), X(g, 2 * t + 9), X(g + 8, 2 * t + 8), X(g + 8, 2 * t + 9));
            vstore8(cells, get_global_id(1) * get_global_size(0) + get_global_id(0), out);
        }""",
        # The other way round: it goes through the cells, and finds each one's lane and place.
        """__kernel void deal(int m, int n, __global const float *x, __global float *out) {
            out += 256 * (get_group_id(1) * ((n + 15) / 16) + get_group_id(0));
            for (int cell = get_local_id(0); cell < 256; cell += 32) {
                const int i = cell / 16, j = cell % 16;
                const int row = 16 * get_group_id(1) + i, col = 16 * get_group_id(0) + j;
                float value = 0;
                if (row < m && col < n) value = x[row * n + col];
                out[(i % 8 * 4 + j % 8 / 2) * 8 + j / 8 * 4 + i / 8 * 2 + j % 2] = value;
            }
        }""",
    ],
    "swizzled_transpose": [
        # Each row is rotated by its number, which spreads a column as well as XOR does.
        """#define TILE(i, j) tile[32 * (i) + ((i) + (j)) % 32]
        __kernel void transpose(int m, int n, __global const float *x, __global float *y,
                                __local float *tile) {
            const int r = 32 * get_group_id(1), c = 32 * get_group_id(0);
            const int l = get_local_id(0), first = 4 * get_local_id(1);
            for (int i = first; i < first + 4; i++)
                TILE(i, l) = r + i < m && c + l < n ? x[(r + i) * n + c + l] : 0;
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int j = first; j < first + 4 && c + j < n && r + l < m; j++)
                y[(c + j) * m + r + l] = TILE(l, j);
        }""",
        # The tile is turned as it is stored, and not as it is loaded.
        """int place(int i, int j) { return i << 5 | (i ^ j); }
        __kernel void transpose(int m, int n, __global const float *x, __global float *y,
                                __local float *tile) {
            const int l = get_local_id(0), r = 32 * get_group_id(1), c = 32 * get_group_id(0);
            const int rows = min(32, m - r), cols = min(32, n - c);
            for (int i = get_local_id(1); i < rows; i += 8)
                if (l < cols) tile[place(l, i)] = x[(r + i) * n + c + l];
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int j = get_local_id(1); j < cols; j += 8)
                if (l < rows) y[(c + j) * m + r + l] = tile[place(j, l)];
        }""",
    ],
    "own_mma": [barrier_first, padded],
}

EQUIVALENT = {
    "swizzled_transpose": {
        "for (int c = get_local_id(1); c < 32; c += 7)": "Some rows are stored twice, alike."
    },
    "own_mma": {
        'a_block = w.local("a_block", (17, 16), np.float16, swizzled=True)': "A row to spare.",
        'b_block = w.local("b_block", (17, 16), np.float16, swizzled=True)': "A row to spare.",
        "line, cell = w.local_id(0) // 2, w.global_id(0) % 2 * 8": "Groups start at even ids.",
        'with w.for_("k", -1, a.shape[1], 16) as k:': "Each term is in one round, after a zero.",
        'with w.for_("k", 0, a.shape[1] + 1, 16) as k:': "A further round adds only zeros.",
    },
}

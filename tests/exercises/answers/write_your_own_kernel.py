SKIP = {"rows": "skip", "cols": "skip"}
NEAREST = {"rows": "clamp_to_nearest", "cols": "clamp_to_nearest"}


def leaky_by_max(w, x, out):
    tile = w.load(x.sampler(**NEAREST), w.tile_origin(), w.tile_shape)
    w.store(out.sampler(**SKIP), w.tile_origin(), w.max(tile, 0.25 * tile))


def leaky_by_cells(w, x, out):
    row, col = w.tile_origin()
    with w.for_("i", row, row + 2) as i, w.for_("j", col, col + 4) as j:
        is_inside = (i < x.shape[0]) & (j < x.shape[1])
        with w.if_(is_inside):
            value = w.load(x, (i, j))
            w.store(out, (i, j), value * w.select(value < 0, 0.25, 1.0))


def bias_clamped(w, x, bias, out):
    at = w.tile_origin()
    row = w.load(bias.sampler(cols="clamp_to_nearest"), at[1], (1, 4))
    w.store(out.sampler(**SKIP), at, row + w.load(x.sampler(**SKIP), at, (2, 4)))


def bias_by_columns(w, x, bias, out):
    row, col = w.tile_origin()
    with w.for_("j", col, w.min(col + 4, x.shape[1])) as j:
        column = w.load(x.sampler(rows="skip"), (row, j), (2, 1))
        w.store(out.sampler(rows="skip"), (row, j), column + w.load(bias, j))


def smooth_by_rows(w, x, out):
    row, col = w.tile_origin()
    for i in range(2):
        wide = w.load(x.sampler(**NEAREST), (row + i, col - 1), (1, 6))
        w.store(out.sampler(**SKIP), (row + i, col), wide[:, 2:] + wide[:, :4] + wide[:, 1:5])


def smooth_by_columns(w, x, out):
    row, col = w.tile_origin()
    columns = [w.load(x.sampler(**NEAREST), (row, col + j), (2, 1)) for j in range(-1, 5)]
    for j in range(4):
        w.store(out.sampler(**SKIP), (row, col + j), sum(columns[j : j + 3]))


def gemm_unrolled(w, a, b, out):
    row, col = w.tile_origin()
    a, b, depth = a.sampler(**NEAREST), b.sampler(**NEAREST), int(a.shape[1])
    terms = (w.load(a, (row, k), (2, 1)) * w.load(b, (k, col), (1, 4)) for k in range(depth))
    w.store(out.sampler(**SKIP), (row, col), sum(terms))


def gemm_in_pairs(w, a, b, out):
    row, col = w.tile_origin()
    zeros = {"rows": "clamp_to_border", "cols": "clamp_to_border"}
    acc = w.tile("acc", (2, 4))
    with w.for_("k", 0, b.shape[0], 2) as k:
        left = w.load(a.sampler(**zeros), (row, k), (2, 2))
        acc += left @ w.load(b.sampler(**zeros), (k, col), (2, 4))
    w.store(out.sampler(**SKIP), (row, col), acc)


ANSWERS = {
    "leaky": [leaky_by_max, leaky_by_cells],
    "quiet_overread": [bias_clamped, bias_by_columns],
    "load_once": [smooth_by_rows, smooth_by_columns],
    "own_gemm": [gemm_unrolled, gemm_in_pairs],
}

EQUIVALENT = {
    "leaky": {
        'w.store(out.sampler(rows="skip", cols="skip"), at, w.select(tile >= 0, tile, tile / 4))': (
            "A quarter of 0 is 0."
        )
    }
}

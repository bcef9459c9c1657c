"""Solutions to lesson 9."""

from clfuse.exercises import attempt


def leaky(w, x, out):
    rows, cols = w.tile_shape
    at = w.tile_origin()
    tile = w.load(x.sampler(rows="skip", cols="skip"), at, (rows, cols))
    w.store(out.sampler(rows="skip", cols="skip"), at, w.select(tile > 0, tile, tile / 4))


print("9.1", attempt("leaky", leaky))


# The bias needs the same mode on its columns as x has.
def add_bias(w, x, bias, out):
    rows, cols = w.tile_shape
    row, col = w.tile_origin()
    edges = {"rows": "partial_last", "cols": "partial_last"}
    x_tile = w.load(x.sampler(**edges), (row, col), (rows, cols))
    bias_tile = w.load(bias.sampler(cols="partial_last"), col, (1, cols))
    w.store(out.sampler(**edges), (row, col), x_tile + bias_tile)


print("9.2", attempt("quiet_overread", add_bias))


# One load takes the tile and its halo. Slices of it are registers, and cost nothing.
def smooth(w, x, out):
    rows, cols = w.tile_shape
    row, col = w.tile_origin()
    source = x.sampler(rows="skip", cols="clamp_to_nearest")
    wide = w.load(source, (row, col - 1), (rows, cols + 2))
    total = wide[:, :-2] + wide[:, 1:-1] + wide[:, 2:]
    w.store(out.sampler(rows="skip", cols="skip"), (row, col), total)


print("9.3", attempt("load_once", smooth))


# With a step of 1, K has no tail. The rows of a and the columns of b still have edges.
def gemm(w, a, b, out):
    rows, cols = w.tile_shape
    row, col = w.tile_origin()
    acc = w.tile("acc", (rows, cols))
    with w.for_("k", 0, a.shape[1]) as k:
        a_tile = w.load(a.sampler(rows="skip"), (row, k), (rows, 1))
        b_tile = w.load(b.sampler(cols="skip"), (k, col), (1, cols))
        acc += a_tile @ b_tile
    w.store(out.sampler(rows="skip", cols="skip"), (row, col), acc)


print("9.4", attempt("own_gemm", gemm))

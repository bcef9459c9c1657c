def by_ids(w, x, out):
    at = w.global_id(1), w.global_id(0)
    w.store(out, at, w.fma(w.load(x, at), 2, 1))


def rows_from_the_last(w, x, out):
    row, col = w.tile_origin()
    at = x.shape[0] - 1 - row, col
    value = w.load(x, at)
    w.store(out, at, value + value + 1)


ANSWERS = {"coalesce": [by_ids, rows_from_the_last]}

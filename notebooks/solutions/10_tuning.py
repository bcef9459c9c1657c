"""Solutions to lesson 10."""

from clfuse.exercises import attempt

print("10.1", attempt("cache_lines", 32 * 8 * 4 // 64))
print("10.2", attempt("memory_roof", 2 / 16 * 200))
print("10.3", attempt("ridge_size", 6 * 4000 / 200))


# The column must change fastest, as it does in memory.
def brighten(w, x, out):
    width = x.shape[1]
    item = w.let("item", w.global_id(1) * width + w.global_id(0))
    row, col = item // width, item % width
    w.store(out, (row, col), 2 * w.load(x, (row, col)) + 1)


print("10.4", attempt("coalesce", brighten))

"""Solutions to lesson 4."""

from clfuse.exercises import attempt

print("4.1", attempt("unfused_traffic", (3 + 3 + 2) * 1000 * 4))
print("4.2", attempt("long_chain", (10 * 2) / 2))
print("4.3", attempt("count_kernels", 3))

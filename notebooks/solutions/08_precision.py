"""Solutions to lesson 8."""

from clfuse.exercises import attempt

print("8.1", attempt("next_half", 1000 + 512 / 1024))
print("8.2", attempt("stalled_sum", 2048 * 0.25))
print("8.3", attempt("largest_square", int(65_504**0.5)))

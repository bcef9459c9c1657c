"""Plain NumPy as people in different fields write it, to test and to time `cf.jit` with.

None of these knows of clfuse. One that fails or is slow is a fault of clfuse: do not rewrite it.
"""

from benchmarks.functions import (
    algebra,
    finance,
    fluids,
    images,
    learning,
    physics,
    stats,
    stencils,
)
from benchmarks.functions.cases import CASES, Case

__all__ = [
    "CASES",
    "Case",
    "algebra",
    "finance",
    "fluids",
    "images",
    "learning",
    "physics",
    "stats",
    "stencils",
]

"""NumPy's functions and array methods, on symbolic tensors. Ufuncs are in `operators`."""

# Each module registers its functions as it is imported.
from clfuse.graph.numpy_api import (  # noqa: F401
    arrangements,
    elementwise,
    indexing,
    joins,
    makers,
    moves,
    products,
    reductions,
    shapes,
    ufuncs,
    writes,
)

"""NumPy's functions and array methods, on symbolic tensors. Ufuncs are in `operators`."""

# Each module registers its functions as it is imported.
from clfuse.graph.numpy_api import (  # noqa: F401
    arrangements,
    derived,
    einsum,
    elementwise,
    fills,
    indexing,
    joins,
    linalg,
    lookup,
    makers,
    moves,
    products,
    rebuilt,
    reductions,
    shapes,
    statistics,
    ufuncs,
    writes,
)

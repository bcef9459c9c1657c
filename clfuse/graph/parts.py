"""Parts of a dense array, each given by a layout."""

import numpy as np

from clfuse.core.layout import Array, Layout


def runs_in(dense: Array, layout: Layout) -> Array:
    """A view of these cells, with an axis for each run."""
    sizes = [size for size, _ in layout.runs]
    if 0 in sizes:
        return np.empty(sizes, dense.dtype)
    strides = [stride * dense.itemsize for _, stride in layout.runs]
    return np.ndarray(sizes, dense.dtype, dense, layout.offset * dense.itemsize, strides)

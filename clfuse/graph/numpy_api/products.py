"""Products, as calls of matmul."""

from typing import Any

import numpy as np

from clfuse.graph.numpy_api.common import implements, strong
from clfuse.graph.stand_in import unsupported


@implements("dot")
def dot(a: Any, b: Any) -> Any:
    if not np.ndim(a) or not np.ndim(b):
        return np.multiply(strong(a), strong(b))
    if np.ndim(b) > 2:
        raise unsupported("np.dot with a second operand of over two axes", "Use @")
    return np.matmul(a, b)

"""New arrays, and the order that NumPy gives their memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clfuse.core.layout import DType, Layout
from clfuse.graph import views
from clfuse.graph.assignment import converted
from clfuse.graph.nodes import memory_layout
from clfuse.graph.recording import Recording
from clfuse.graph.symbolic import SymbolicArray


def _example(like: Any) -> Any:
    """A small plain array whose axes are in the same order, or None if that is unknown."""
    if not isinstance(like, SymbolicArray):
        return like
    if like.memory.order is None:
        return None
    layout = memory_layout(like.place.real)
    # It is never read, so it needs no memory behind it.
    strides = [stride for _, stride in layout.runs]
    return np.lib.stride_tricks.as_strided(np.empty(1, bool), layout.shape, strides)


def ordered(x: SymbolicArray, order: Any, like: Any = None) -> SymbolicArray:
    """Note the order of a new array's memory, as np.empty_like(like, order=order) would pick it."""
    if not x.recording.may_mutate or sum(size > 1 for size in x.memory.shape) < 2:
        return x
    follows = order is None or str(order).upper() in "KA"
    example = _example(like) if follows else ()
    if example is None:
        x.memory.order = None
        return x
    small = np.empty_like(example, bool, order, subok=False, shape=(2,) * x.ndim)
    outermost_first = np.argsort(small.strides)[::-1]
    layout = Layout.dense([x.memory.shape[axis] for axis in outermost_first])
    layout = layout.picked(np.argsort(outermost_first))
    x.memory.order = "C" if layout.is_dense else layout
    return x


def filled(
    recording: Recording, shape: Sequence[int], dtype: DType, value: Any, order: Any = "C"
) -> SymbolicArray:
    """An array of this value, which takes no memory until a part of it changes."""
    recording.count()
    shape = tuple(shape)
    node = converted(recording, value, shape, dtype)
    node = node if node.shape == shape else views.copy(node, shape)
    return ordered(SymbolicArray(recording, recording.shared(node), is_scalar=False), order)

"""Functions that give a view."""

import inspect
from typing import Any

import numpy as np

from clfuse.core.errors import OptionError, ShapeError, at_user_line
from clfuse.graph import views
from clfuse.graph.memory import strides_of
from clfuse.graph.new_arrays import ordered
from clfuse.graph.nodes import memory_layout
from clfuse.graph.numpy_api.common import Function, implements, like, same
from clfuse.graph.stand_in import FUNCTIONS, METHODS, unsupported
from clfuse.graph.symbolic import SymbolicArray, is_contiguous, tensor, view


def _as_it_lies(a: Any, order: Any) -> tuple[Any, str]:
    """The array and the plain order, "C" or "F", that walk its cells in this order."""
    order = "C" if order is None else str(order).upper()
    if order not in ("C", "F", "A", "K"):
        raise OptionError(
            at_user_line(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
        )
    if order in "CF" or np.ndim(a) < 2:
        return a, order if order in "CF" else "C"
    is_known = a.recording.may_mutate and a.memory.order is not None
    if not is_known or 0 in strides_of(a.place.real):
        raise unsupported(f"order={order!r}, which depends on how memory lies", 'Use "C" or "F"')
    if order == "A":
        return a, "F" if is_contiguous(a.T) and not is_contiguous(a) else "C"
    steps = [-abs(stride) for _, stride in memory_layout(a.place.real).runs]
    return view(views.transpose, a, sorted(range(a.ndim), key=steps.__getitem__)), "C"


def _in_order(a: Any, shape: Any, order: str, needs_contiguous: bool = False) -> SymbolicArray:
    if order == "F":
        backwards = tensor(lambda node: views.reshape(node, shape), a).node.shape[::-1]
        return _in_order(view(views.transpose, a), backwards, "C", needs_contiguous).T
    return view(views.reshape, a, shape, needs_contiguous=needs_contiguous)


@implements("reshape")
def reshape(a: Any, shape: Any, order: Any = "C", *, copy: Any = None) -> SymbolicArray:
    if order in ("K", "k"):
        raise OptionError(at_user_line("order 'K' is not permitted for reshaping"))
    a, order = _as_it_lies(a, order)
    if copy:
        return like(a, ordered(same(_in_order(like(a, same(a)), shape, order)), order))
    result = _in_order(a, shape, order)
    is_copy = result.recording.may_mutate and not np.isscalar(a) and result.memory is not a.memory
    if copy is not None and is_copy:
        if result.memory.doubt:
            raise unsupported("a reshape with copy=False that may take a copy", "Leave copy= out")
        raise ShapeError(at_user_line("Unable to avoid creating a copy while reshaping."))
    return result


@implements("ravel")
def ravel(a: Any, order: Any = "C") -> Any:
    a, order = _as_it_lies(a, order)
    return _in_order(a, -1, order, needs_contiguous=True)


@implements("flatten")
def flatten(a: Any, order: Any = "C") -> Any:
    a, order = _as_it_lies(a, order)
    return reshape(a, -1, order, copy=True)


@implements("view")
def view_(a: SymbolicArray, dtype: Any = None) -> Any:
    if dtype is not None and dtype is not np.ndarray and np.dtype(dtype) != a.dtype:
        raise unsupported("a view of the same bytes as another dtype", "Use .astype() to convert")
    return view(lambda node: node, a)


@implements("broadcast_to")
def broadcast_to(array: Any, shape: Any) -> SymbolicArray:
    if np.isscalar(array):
        array = np.copy(array)
    result = view(views.broadcast, array, shape)
    result.is_writeable = False
    return result


def _viewing(name: str, arrange: Function) -> None:
    def function(a: Any, *args: Any, **options: Any) -> SymbolicArray:
        return view(lambda node: arrange(node, *args, **options), a)

    array, *others = inspect.signature(arrange).parameters.values()
    vars(function)["__signature__"] = inspect.Signature([array.replace(name="a"), *others])
    implements(name)(function)


_viewing("transpose", views.transpose)
_viewing("swapaxes", views.swapaxes)
_viewing("moveaxis", views.moveaxis)
_viewing("expand_dims", views.expand_dims)
_viewing("squeeze", views.squeeze)
_viewing("matrix_transpose", lambda node: views.swapaxes(node, -1, -2))


def _unpacked(method: Function) -> Function:
    """The methods also take their tuple spread out, as in x.reshape(2, 3)."""
    return lambda a, *args, **options: method(a, *([args] if len(args) > 1 else args), **options)


METHODS["reshape"] = _unpacked(METHODS["reshape"])
METHODS["transpose"] = _unpacked(METHODS["transpose"])


FUNCTIONS[np.shape] = lambda a: same(a).shape
FUNCTIONS[np.ndim] = lambda a: same(a).ndim

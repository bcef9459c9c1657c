"""Functions that give a view."""

import inspect
from typing import Any

import numpy as np

from clfuse.graph import views
from clfuse.graph.new_arrays import ordered
from clfuse.graph.numpy_api.common import Function, implements, like, same
from clfuse.graph.stand_in import FUNCTIONS, METHODS, unsupported
from clfuse.graph.symbolic import SymbolicArray, tensor, view


def _in_order(a: Any, shape: Any, order: Any, needs_contiguous: bool = False) -> SymbolicArray:
    if order == "F":
        backwards = tensor(lambda node: views.reshape(node, shape), a).node.shape[::-1]
        return _in_order(view(views.transpose, a), backwards, "C", needs_contiguous).T
    if order not in ("C", None):
        raise unsupported(f"order={order!r}, which depends on how memory lies", 'Use "C" or "F"')
    return view(views.reshape, a, shape, needs_contiguous=needs_contiguous)


@implements("reshape")
def reshape(a: Any, shape: Any, order: Any = "C", *, copy: Any = None) -> SymbolicArray:
    if copy:
        return like(a, ordered(same(_in_order(like(a, same(a)), shape, order)), order or "C"))
    result = _in_order(a, shape, order)
    if copy is not None and result.recording.may_mutate and result.memory is not a.memory:
        raise unsupported("a reshape with copy=False that may take a copy", "Leave copy= out")
    return result


@implements("ravel")
def ravel(a: Any, order: Any = "C") -> Any:
    return _in_order(a, -1, order, needs_contiguous=True)


@implements("flatten")
def flatten(a: Any, order: Any = "C") -> Any:
    return reshape(a, -1, order, copy=True)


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

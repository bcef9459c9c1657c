"""NumPy's functions and array methods, on symbolic tensors. Ufuncs are in `operators`."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from clfuse.core.errors import whole_number
from clfuse.core.layout import element_type
from clfuse.graph import roots, views
from clfuse.graph.operators import OPERATORS, cast_to
from clfuse.graph.symbolic import (
    FUNCTIONS,
    METHODS,
    SymbolicArray,
    elementwise,
    tensor,
    unsupported,
    view,
)

Function = Callable[..., Any]


def _implements(*names: str) -> Callable[[Function], Function]:
    """Register under NumPy's names. An argument that the function lacks gets a clear error."""

    def register(function: Function) -> Function:
        signature = inspect.signature(function)

        def checked(*args: Any, **options: Any) -> Any:
            options = {
                k: v for k, v in options.items() if v is not None or k in signature.parameters
            }
            try:
                signature.bind(*args, **options)
            except TypeError as error:
                remedy = f"It takes the array, then ({', '.join(list(signature.parameters)[1:])})"
                raise unsupported(f"this call of {names[0]} ({error})", remedy) from None
            return function(*args, **options)

        for name in names:
            if hasattr(np, name):
                FUNCTIONS[getattr(np, name)] = checked
            if hasattr(np.ndarray, name):
                METHODS[name] = checked
        return function

    return register


@_implements("astype")
def astype(x: Any, dtype: Any, copy: bool = True) -> SymbolicArray:
    return elementwise(cast_to(element_type(dtype), False), x)


@_implements("copy")
def copy(x: Any) -> SymbolicArray:
    return tensor(lambda node: node, x)


@_implements("where")
def where(condition: Any, x: Any, y: Any) -> SymbolicArray:
    return elementwise(OPERATORS["where"], condition, x, y)


@_implements("clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = (a_min if min is None else min), (a_max if max is None else max)
    if isinstance(a, SymbolicArray) and a.dtype.kind in "iu":
        # NumPy drops a limit that no value of the dtype can pass.
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    if low is None:
        return copy(a) if high is None else np.minimum(a, high)
    return np.maximum(a, low) if high is None else elementwise(OPERATORS["clip"], a, low, high)


@_implements("round", "around")
def round_(a: Any, decimals: int = 0) -> Any:
    a, decimals = copy(a), whole_number("decimals", decimals, -300, 300)
    if a.dtype.kind in "iu" and decimals >= 0:
        return a
    if not decimals:
        return np.rint(a)
    scale = 10.0 ** abs(decimals)
    rounded = np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale
    return rounded if a.dtype.kind == "f" else astype(rounded, a.dtype)


@_implements("dot")
def dot(a: Any, b: Any) -> Any:
    if not np.ndim(a) or not np.ndim(b):
        return np.multiply(a, b)
    if np.ndim(b) > 2:
        raise unsupported("np.dot with a second operand of over two axes", "Use @")
    return np.matmul(a, b)


def _reduced(name: str, a: Any, axis: Any, keepdims: bool) -> SymbolicArray:
    return tensor(lambda node: roots.reduce(name, node, axis, keepdims), a)


def _total(
    name: str, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> Any:
    result = _reduced(name, a if dtype is None else astype(a, dtype), axis, keepdims)
    return result if dtype is None or result.dtype == dtype else astype(result, dtype)


def _extreme(name: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> SymbolicArray:
    return _reduced(name, a, axis, keepdims)


_implements("sum")(functools.partial(_total, "sum"))
_implements("mean")(functools.partial(_total, "mean"))
_implements("max", "amax")(functools.partial(_extreme, "max"))
_implements("min", "amin")(functools.partial(_extreme, "min"))


@_implements("var")
def var(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    mean = _reduced("mean", a, axis, keepdims=True)
    count = roots.terms(mean.node)
    result = _reduced("sum", np.square(a - mean), axis, keepdims=True) / max(count - ddof, 0)
    return result if keepdims else view(views.squeeze, result, axis)


@_implements("std")
def std(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    result = np.sqrt(var(a, axis, ddof=ddof, keepdims=True))
    return result if keepdims else view(views.squeeze, result, axis)


def _viewing(name: str, arrange: Function) -> None:
    @functools.wraps(arrange)
    def function(a: Any, *args: Any, **options: Any) -> SymbolicArray:
        return view(lambda node: arrange(node, *args, **options), a)

    _implements(name)(function)


_viewing("reshape", views.reshape)
_viewing("transpose", views.transpose)
_viewing("swapaxes", views.swapaxes)
_viewing("moveaxis", views.moveaxis)
_viewing("expand_dims", views.expand_dims)
_viewing("squeeze", views.squeeze)
_viewing("broadcast_to", views.broadcast)
_viewing("ravel", lambda node: views.reshape(node, -1))
_viewing("flatten", lambda node: views.reshape(node, -1))
_viewing("matrix_transpose", lambda node: views.swapaxes(node, -1, -2))


def _spread(method: Function) -> Function:
    """The methods also take their tuple spread out, as in x.reshape(2, 3)."""
    return lambda a, *args, **options: method(a, *([args] if len(args) > 1 else args), **options)


METHODS["reshape"], METHODS["transpose"] = (
    _spread(METHODS["reshape"]),
    _spread(METHODS["transpose"]),
)

FUNCTIONS[np.shape] = lambda a: copy(a).shape
FUNCTIONS[np.ndim] = lambda a: copy(a).ndim
FUNCTIONS[np.size] = lambda a, axis=None: (
    math.prod(copy(a).shape) if axis is None else a.shape[axis]
)

"""NumPy's functions and array methods, on symbolic tensors. Ufuncs are in `operators`."""

import builtins
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, at_user_line, whole_number
from clfuse.core.layout import element_type
from clfuse.graph import roots, views
from clfuse.graph.nodes import Node
from clfuse.graph.operators import OPERATORS, cast_to
from clfuse.graph.symbolic import (
    FUNCTIONS,
    METHODS,
    Scalar,
    SymbolicArray,
    elementwise,
    overwrite,
    tensor,
    unsupported,
    view,
    weak_kind,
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


def _same(a: Any) -> SymbolicArray:
    """Another tensor with the same values."""
    return tensor(lambda node: node, a)


def _like(source: Any, result: SymbolicArray) -> SymbolicArray:
    """A method keeps a scalar a scalar, and a 0-d array an array."""
    result.is_scalar &= np.isscalar(source)
    return result


def _strong(a: Any) -> Any:
    """Where NumPy first makes an array of a Python number, that has a dtype of its own."""
    if not weak_kind(a):
        return a
    return _same(a) if isinstance(a, Scalar) else np.asarray(a)


def _into(out: Any, result: Any) -> Any:
    return result if out is None else overwrite(out, result)


def _cast(x: Any, dtype: Any) -> SymbolicArray:
    x = x if isinstance(x, SymbolicArray) else _same(x)
    return x if x.dtype == dtype else elementwise(cast_to(element_type(dtype), False), x)


@_implements("astype")
def astype(x: Any, dtype: Any, *, casting: Any = "unsafe", copy: bool = True) -> Any:
    x, dtype = _strong(x), element_type(dtype)
    if not np.can_cast(x.dtype, dtype, casting):
        raise DTypeError(at_user_line(f"casting={casting!r} forbids {x.dtype} to {dtype}."))
    if not copy and x.dtype == dtype:
        return x
    return _like(x, elementwise(cast_to(dtype, False), x))


@_implements("copy")
def copy(a: Any, order: Any = "K") -> SymbolicArray:
    """The `order` of memory changes no value."""
    result = _same(a)
    result.is_scalar = False
    return result


METHODS["copy"] = lambda a, order="C": _like(a, _same(a))


@_implements("where")
def where(condition: Any, x: Any = None, y: Any = None) -> SymbolicArray:
    if x is None or y is None:
        what = "np.where(condition), whose shape depends on the values"
        raise unsupported(what, "Use np.where(condition, a, b)")
    result = elementwise(OPERATORS["where"], condition, x, y)
    result.is_scalar = False
    return result


def _within(limit: Any, pick: Function, end: int) -> Any:
    """NumPy drops a limit that no value of the dtype can pass."""
    if weak_kind(limit) is not int:
        return limit
    if isinstance(limit, Scalar):
        return Scalar.of(pick, [limit, end])
    return None if pick(limit, end) == end else limit


@_implements("clip")
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    a, low, high = _strong(a), (a_min if min is None else min), (a_max if max is None else max)
    dtype: Any = getattr(a, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "iu":
        ends = np.iinfo(dtype)
        low, high = _within(low, builtins.max, ends.min), _within(high, builtins.min, ends.max)
    if low is None:
        return _into(out, _same(a) if high is None else np.minimum(a, high))
    if high is None:
        return _into(out, np.maximum(a, low))
    return _into(out, elementwise(OPERATORS["clip"], a, low, high))


@_implements("round", "around")
def round_(a: Any, decimals: int = 0, out: Any = None) -> Any:
    a, decimals = _strong(a), whole_number("decimals", decimals, -300, 300)
    if a.dtype.kind in "iu" and decimals >= 0:
        probe = np.zeros(1, int)  # Before 2.4, NumPy returns the array itself.
        return _into(out, a if probe.round() is probe else _same(a))
    if not decimals:
        return _into(out, np.rint(a))
    scale = 10.0 ** abs(decimals)
    rounded = np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale
    return _into(out, _cast(rounded, a.dtype))


@_implements("dot")
def dot(a: Any, b: Any) -> Any:
    if not np.ndim(a) or not np.ndim(b):
        return np.multiply(_strong(a), _strong(b))
    if np.ndim(b) > 2:
        raise unsupported("np.dot with a second operand of over two axes", "Use @")
    return np.matmul(a, b)


def _reduced(name: str, a: Any, axis: Any, out: Any, keepdims: bool) -> SymbolicArray:
    if out is not None:
        raise unsupported("a reduction with out=", "Use the value that it returns")
    return tensor(lambda node: roots.reduce(name, node, axis, keepdims), a)


def _divided(total: SymbolicArray, count: Any) -> SymbolicArray:
    """A count need not fit the total's dtype, so NumPy divides in a wider one."""
    wide = _cast(total, np.float32) if total.dtype == np.float16 else total
    return _cast(wide / count, total.dtype)


def _count(a: Any, axis: Any) -> int:
    total = _reduced("sum", a, axis, None, False)
    total.recording.has_read_size = True
    return roots.terms(total.node)


@_implements("sum")
def sum_(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> SymbolicArray:
    if dtype is None:
        return _reduced("sum", a, axis, out, keepdims)
    dtype = element_type(dtype)
    return _cast(_reduced("sum", _cast(a, dtype), axis, out, keepdims), dtype)


@_implements("mean")
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> SymbolicArray:
    if dtype is None:
        return _reduced("mean", a, axis, out, keepdims)
    if element_type(dtype) in (np.float32, np.float64):
        return _reduced("mean", _cast(a, dtype), axis, out, keepdims)
    # The sum may overflow so narrow a dtype, and then NumPy's does too.
    return _divided(sum_(a, axis, dtype, out, keepdims), _count(a, axis))


def _extreme(
    name: str, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False
) -> SymbolicArray:
    return _reduced(name, a, axis, out, keepdims)


_implements("max", "amax")(functools.partial(_extreme, "max"))
_implements("min", "amin")(functools.partial(_extreme, "min"))


def _spread(
    finish: Function,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    correction: Any = None,
) -> Any:
    """`finish` of the variance. Both sums keep their axes, so that they can share a kernel."""
    a, ddof = _strong(a), ddof if correction is None else correction
    if dtype is not None and element_type(dtype).kind != "f":
        raise unsupported(f"a variance in {np.dtype(dtype)}", "Give a float dtype, or none")
    if dtype is None and a.dtype == np.float16:
        dtype = a.dtype  # Unlike np.mean, np.var rounds its sum to float16.
    squares = np.square(a - mean(a, axis, dtype, out, keepdims=True))
    if dtype is None and type(ddof) is int and ddof == 0:
        # A mean divides by the kernel's own K, so its text is right for any other.
        result = finish(mean(squares, axis, keepdims=True))
    else:
        freedom = _count(a, axis) - ddof
        if isinstance(freedom, Scalar):
            freedom = Scalar.of(lambda n: max(float(n), 0.0), [freedom])
        else:
            freedom = max(np.asarray(freedom).item(), 0)
        result = finish(_divided(sum_(squares, axis, dtype, keepdims=True), freedom))
    return result if keepdims else tensor(lambda node: views.squeeze(node, axis), result)


_implements("var")(functools.partial(_spread, lambda variance: variance))
_implements("std")(functools.partial(_spread, np.sqrt))


def _in_order(node: Node, shape: Any, order: Any) -> Node:
    if order == "F":
        backwards = views.reshape(node, shape).shape[::-1]
        return views.transpose(views.reshape(views.transpose(node), backwards))
    if order not in ("C", None):
        raise unsupported(f"order={order!r}, which depends on how memory lies", 'Use "C" or "F"')
    return views.reshape(node, shape)


@_implements("reshape")
def reshape(a: Any, shape: Any, order: Any = "C", *, copy: Any = None) -> SymbolicArray:
    if copy:
        return _like(a, tensor(lambda node: _in_order(node, shape, order), a))
    return view(_in_order, a, shape, order)


@_implements("ravel")
def ravel(a: Any, order: Any = "C") -> Any:
    return reshape(a, -1, order)


@_implements("flatten")
def flatten(a: Any, order: Any = "C") -> Any:
    return reshape(a, -1, order, copy=True)


@_implements("broadcast_to")
def broadcast_to(array: Any, shape: Any) -> SymbolicArray:
    result = view(views.broadcast, array, shape)
    result.is_scalar, result.is_shared = False, True
    return result


def _viewing(name: str, arrange: Function) -> None:
    def function(a: Any, *args: Any, **options: Any) -> SymbolicArray:
        return view(lambda node: arrange(node, *args, **options), a)

    array, *others = inspect.signature(arrange).parameters.values()
    vars(function)["__signature__"] = inspect.Signature([array.replace(name="a"), *others])
    _implements(name)(function)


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


FUNCTIONS[np.size] = lambda a, axis=None: _count(a, axis)
FUNCTIONS[np.shape] = lambda a: _same(a).shape
FUNCTIONS[np.ndim] = lambda a: _same(a).ndim

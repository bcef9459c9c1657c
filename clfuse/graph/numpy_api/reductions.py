"""Sums, means and their kin."""

import functools
from typing import Any

import numpy as np

from clfuse.core.layout import element_type
from clfuse.graph import roots, views
from clfuse.graph.numpy_api.common import Function, cast, implements, strong
from clfuse.graph.scalars import Scalar
from clfuse.graph.stand_in import FUNCTIONS, unsupported
from clfuse.graph.symbolic import SymbolicArray, tensor


def _reduced(name: str, a: Any, axis: Any, out: Any, keepdims: bool) -> SymbolicArray:
    if out is not None:
        raise unsupported("a reduction with out=", "Use the value that it returns")
    return tensor(lambda node: roots.reduce(name, node, axis, keepdims), a)


def _divided(total: SymbolicArray, count: Any) -> SymbolicArray:
    """A count need not fit the total's dtype, so NumPy divides in a wider one."""
    wide = cast(total, np.float32) if total.dtype == np.float16 else total
    return cast(wide / count, total.dtype)


def _count(a: Any, axis: Any) -> int:
    total = _reduced("sum", a, axis, None, False)
    total.recording.has_read_size = True
    return roots.terms(total.node)


@implements("sum")
def sum_(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> SymbolicArray:
    if dtype is None:
        return _reduced("sum", a, axis, out, keepdims)
    dtype = element_type(dtype)
    return cast(_reduced("sum", cast(a, dtype), axis, out, keepdims), dtype)


@implements("mean")
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> SymbolicArray:
    if dtype is None:
        return _reduced("mean", a, axis, out, keepdims)
    if element_type(dtype) in (np.float32, np.float64):
        return _reduced("mean", cast(a, dtype), axis, out, keepdims)
    # The sum may overflow so narrow a dtype, and then NumPy's does too.
    return _divided(sum_(a, axis, dtype, out, keepdims), _count(a, axis))


def _extreme(
    name: str, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False
) -> SymbolicArray:
    return _reduced(name, a, axis, out, keepdims)


implements("max", "amax")(functools.partial(_extreme, "max"))
implements("min", "amin")(functools.partial(_extreme, "min"))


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
    a, ddof = strong(a), ddof if correction is None else correction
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


implements("var")(functools.partial(_spread, lambda variance: variance))
implements("std")(functools.partial(_spread, np.sqrt))


FUNCTIONS[np.size] = lambda a, axis=None: _count(a, axis)

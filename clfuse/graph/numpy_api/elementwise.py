"""Functions that work cell by cell, but are not ufuncs."""

import builtins
from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, at_user_line, whole_number
from clfuse.core.layout import element_type
from clfuse.graph.new_arrays import ordered
from clfuse.graph.numpy_api.common import Function, cast, implements, into, like, same, strong
from clfuse.graph.operators import OPERATORS, cast_to
from clfuse.graph.promotion import elementwise
from clfuse.graph.scalars import Scalar, weak_kind
from clfuse.graph.stand_in import METHODS, unsupported
from clfuse.graph.symbolic import SymbolicArray


@implements("astype")
def astype(x: Any, dtype: Any, *, casting: Any = "unsafe", copy: bool = True) -> Any:
    x, dtype = strong(x), element_type(dtype)
    if not np.can_cast(x.dtype, dtype, casting):
        raise DTypeError(at_user_line(f"casting={casting!r} forbids {x.dtype} to {dtype}."))
    if not copy and x.dtype == dtype:
        return x
    return like(x, ordered(elementwise(cast_to(dtype, False), x), "K", x))


@implements("copy")
def copy(a: Any, order: Any = "K") -> SymbolicArray:
    result = ordered(same(a), order, a)
    result.is_scalar = False
    return result


METHODS["copy"] = lambda a, order="C": like(a, ordered(same(a), order, a))


@implements("where")
def where(condition: Any, x: Any = None, y: Any = None) -> SymbolicArray:
    if x is None or y is None:
        what = "np.where(condition), whose shape depends on the values"
        raise unsupported(what, "Use np.where(condition, a, b), or index by the condition itself")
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


@implements("clip")
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    a, low, high = strong(a), (a_min if min is None else min), (a_max if max is None else max)
    dtype: Any = getattr(a, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "iu":
        ends = np.iinfo(dtype)
        low, high = _within(low, builtins.max, ends.min), _within(high, builtins.min, ends.max)
    if low is None:
        return into(out, same(a) if high is None else np.minimum(a, high))
    if high is None:
        return into(out, np.maximum(a, low))
    return into(out, elementwise(OPERATORS["clip"], a, low, high))


@implements("round", "around")
def round_(a: Any, decimals: int = 0, out: Any = None) -> Any:
    a, decimals = strong(a), whole_number("decimals", decimals, -300, 300)
    if a.dtype.kind in "iu" and decimals >= 0:
        probe = np.zeros(1, int)  # Before 2.4, NumPy returns the array itself.
        return into(out, a if probe.round() is probe else same(a))
    if not decimals:
        return into(out, np.rint(a))
    scale = 10.0 ** abs(decimals)
    rounded = np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale
    return into(out, cast(rounded, a.dtype))

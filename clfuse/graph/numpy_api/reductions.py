"""Reductions and running totals: each is one root, with NumPy's options around it."""

import functools
from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, OptionError, ShapeError, at_user_line
from clfuse.core.layout import DType, element_type
from clfuse.graph import folds, roots
from clfuse.graph.numpy_api.common import cast, implements, into_same_shape, same, tensors
from clfuse.graph.stand_in import FUNCTIONS
from clfuse.graph.symbolic import SymbolicArray, tensor


def root(name: str, a: Any, axis: Any, keepdims: bool = False) -> SymbolicArray:
    return tensor(lambda node: roots.reduce(name, node, axis, keepdims), a)


def count(a: Any, axis: Any) -> int:
    total = root("sum", a, axis)
    total.recording.has_read_size = True
    return roots.terms(total.node)


def masked(a: SymbolicArray, where: Any, otherwise: Any) -> SymbolicArray:
    """`a`, with `otherwise` in the cells that a reduction's `where` leaves out."""
    if where is True:
        return a
    _, where = tensors(a, where)
    if where.dtype != bool:
        raise DTypeError(at_user_line(f"where= takes a mask of bool, but got {where.dtype}."))
    result: Any = np.where(where, a, otherwise)
    if result.node.shape != a.node.shape:
        message = f"where= has shape {where.shape}, which does not broadcast to {a.shape}."
        raise ShapeError(at_user_line(message))
    return same(result)


def _working_type(name: str, a: SymbolicArray, dtype: Any, out: Any) -> DType:
    """The dtype in which NumPy combines the terms."""
    if name in ("any", "all"):
        return np.dtype(bool)
    if dtype is not None:
        return element_type(dtype)
    try:
        own = folds.result_type(name, a.dtype)
    except TypeError:
        raise DTypeError(at_user_line(f"{name} takes integers, but got {a.dtype}.")) from None
    return own if out is None else np.result_type(own, out.dtype)


def fold(
    name: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """`ufunc.reduce`, for one of the `folds`."""
    a, *_ = tensors(a, symbolic=(out, initial, where))
    ufunc, wanted = folds.UFUNCS[name], _working_type(name, a, dtype, out)
    if dtype is not None or name in folds.PICKS or folds.result_type(name, a.dtype) != wanted:
        a = cast(a, wanted)
    has_initial = initial is not None
    if has_initial:
        initial = cast(tensors(a, initial)[1], wanted)
    elif where is not True and ufunc.identity is None:
        raise OptionError(at_user_line(f"The {name} of no elements is undefined: add initial=."))
    if has_initial and 0 in a.node.shape:
        total = np.where(root("any", cast(a, bool), axis, keepdims), initial, initial)
        return into_same_shape(out, same(total))
    terms = masked(a, where, a.dtype.type(folds.neutral(name, a.dtype)))
    result = cast(root(name, terms, axis, keepdims), wanted)
    return into_same_shape(out, ufunc(initial, result) if has_initial else result)


def _extreme(
    name: str,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return fold(name, a, axis, None, out, keepdims, initial, where)


def _test(
    name: str,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    return fold(name, a, axis, None, out, keepdims, where=where)


def _search(name: str, a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    if np.iterable(axis):
        raise DTypeError(at_user_line(f"{name} takes one axis or None, but got {axis!r}."))
    return into_same_shape(out, root(name, tensors(a, symbolic=(out,))[0], axis, keepdims))


def scan(name: str, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    """`ufunc.accumulate`, for one of the `folds`."""
    (a,) = tensors(a, symbolic=(out,))
    if (axis is None and a.ndim != 1) or not a.ndim:
        a = a.reshape(-1)
    a = cast(a, _working_type(name, a, dtype, out))
    result = tensor(lambda node: roots.scan(name, node, 0 if axis is None else axis), a)
    return into_same_shape(out, result)


def _cumulative(
    name: str,
    x: Any,
    *,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Any:
    if axis is None and x.ndim > 1:
        raise ShapeError(at_user_line(f"cumulative_{name} of shape {x.shape} needs an axis."))
    if not include_initial:
        return scan(name, x, axis, dtype, out)
    total = scan(name, x, axis, dtype)
    widths = [(0, 0)] * total.ndim
    widths[axis or 0] = (1, 0)
    return into_same_shape(out, np.pad(total, widths, constant_values=folds.UFUNCS[name].identity))


@implements("count_nonzero")
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return fold("sum", cast(a, bool), axis, keepdims=keepdims)


for _name in ("sum", "prod"):
    implements(_name)(functools.partial(fold, _name))
    implements(f"cum{_name}")(functools.partial(scan, _name))
    implements(f"cumulative_{_name}")(functools.partial(_cumulative, _name))
for _name in ("max", "min"):
    implements(_name, f"a{_name}")(functools.partial(_extreme, _name))
    implements(f"nan{_name}")(functools.partial(_extreme, f"nan{_name}"))
    implements(f"arg{_name}")(functools.partial(_search, f"arg{_name}"))
for _name in ("any", "all"):
    implements(_name)(functools.partial(_test, _name))

FUNCTIONS[np.size] = lambda a, axis=None: count(a, axis)

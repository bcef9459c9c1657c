"""Means, variances and the other statistics that are a few reductions."""

import functools
from typing import Any

import numpy as np

from clfuse.core.errors import OptionError, ShapeError, at_user_line
from clfuse.core.layout import element_type
from clfuse.graph import folds, views
from clfuse.graph.numpy_api.common import Function, cast, implements, into_same_shape, tensors
from clfuse.graph.numpy_api.reductions import count, fold, masked, root, scan
from clfuse.graph.scalars import Scalar
from clfuse.graph.stand_in import unsupported
from clfuse.graph.symbolic import SymbolicArray, tensor


def _divided(total: SymbolicArray, terms: Any) -> SymbolicArray:
    """A count need not fit the total's dtype, so NumPy divides in a wider one."""
    wide = cast(total, np.float32) if total.dtype == np.float16 else total
    if isinstance(terms, SymbolicArray) and wide.dtype.kind == "f":
        terms = cast(terms, wide.dtype)  # Not every device has float64.
    return cast(wide / terms, total.dtype)


def _terms(a: SymbolicArray, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is True:
        return count(a, axis)
    _, where = tensors(a, where)
    whole = where if where.node.shape == a.node.shape else np.broadcast_to(where, a.shape)
    return root("sum", whole, axis, keepdims)


@implements("mean")
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    (a,) = tensors(a, symbolic=(out, where))
    if where is True and (dtype is None or element_type(dtype) in (np.float32, np.float64)):
        terms = a if dtype is None else cast(a, dtype)
        return into_same_shape(out, root("mean", terms, axis, keepdims))
    own = dtype if dtype is not None else a.dtype if a.dtype.kind == "f" else np.float64
    # A sum may overflow a narrow dtype that was asked for, and then NumPy's does too.
    wide = np.promote_types(own, np.float32) if dtype is None else own
    total = fold("sum", a, axis, wide, keepdims=keepdims, where=where)
    return into_same_shape(out, cast(_divided(total, _terms(a, axis, keepdims, where)), own))


def _freedom(terms: Any, ddof: Any) -> Any:
    freedom = terms - ddof
    if isinstance(freedom, Scalar):
        return Scalar.of(lambda n: max(float(n), 0.0), [freedom])
    if isinstance(freedom, SymbolicArray):
        return freedom if type(ddof) is int and ddof == 0 else np.maximum(freedom, 0)
    return max(np.asarray(freedom).item(), 0)


def _spread(
    finish: Function,
    skips_nan: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: Any = None,
) -> Any:
    """`finish` of the variance. Both sums keep their axes, so that they can share a kernel."""
    (a,), ddof = tensors(a, symbolic=(out, where)), ddof if correction is None else correction
    where = _numbers_in(a, where) if skips_nan else where
    if dtype is not None and element_type(dtype).kind != "f":
        raise unsupported(f"a variance in {np.dtype(dtype)}", "Give a float dtype, or none")
    if dtype is None and a.dtype == np.float16:
        dtype = a.dtype  # Unlike np.mean, np.var rounds its sum to float16.
    squares = np.square(a - mean(a, axis, dtype, keepdims=True, where=where))
    has_ddof = type(ddof) is not int or ddof != 0
    if dtype is None and not has_ddof and where is True:
        # A mean divides by the kernel's own K, so its text is right for any other.
        variance = mean(squares, axis, keepdims=True)
    else:
        freedom = _freedom(_terms(a, axis, True, where), ddof)
        total = fold("sum", squares, axis, dtype, keepdims=True, where=where)
        variance = _divided(total, freedom)
        if skips_nan and has_ddof and a.dtype.kind == "f":
            variance = np.where(freedom > 0, variance, np.nan)
    result = finish(variance)
    if not keepdims:
        result = tensor(lambda node: views.squeeze(node, axis), result)
    return into_same_shape(out, result)


for _prefix in ("", "nan"):
    implements(f"{_prefix}var")(functools.partial(_spread, lambda x: x, bool(_prefix)))
    implements(f"{_prefix}std")(functools.partial(_spread, np.sqrt, bool(_prefix)))


def _numbers_in(a: Any, where: Any = True) -> Any:
    """The mask `where`, less the cells that hold NaN."""
    if a.dtype.kind != "f":
        return where
    return ~np.isnan(a) if where is True else ~np.isnan(a) & where


def _skipping_nan(function: Function, name: str, identity: int) -> Function:
    def skipping(a: Any, *args: Any, **options: Any) -> Any:
        (a,) = tensors(a, symbolic=(*args, *options.values()))
        return function(name, masked(a, _numbers_in(a), identity), *args, **options)

    return skipping


for _name, _identity in (("sum", 0), ("prod", 1)):
    implements(f"nan{_name}")(_skipping_nan(fold, _name, _identity))
    implements(f"nancum{_name}")(_skipping_nan(scan, _name, _identity))


@implements("nanmean")
def nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    (a,) = tensors(a, symbolic=(out, where))
    dtype = a.dtype if dtype is None and a.dtype == np.float16 else dtype
    return mean(a, axis, dtype, out, keepdims, where=_numbers_in(a, where))


def _require_nonzero(x: SymbolicArray, error: type[Exception], message: str) -> None:
    x.recording.raise_unless(x.node, np.all, error, message)


def _search_numbers(
    name: str, a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False
) -> Any:
    if (numbers := _numbers_in(a)) is not True:
        message = f"np.nanarg{name} met a slice that holds only NaN."
        _require_nonzero(root("any", numbers, axis), ValueError, message)
    last = a.dtype.type(folds.neutral(name, a.dtype))
    return getattr(np, f"arg{name}")(masked(a, numbers, last), axis, out, keepdims=keepdims)


for _name in ("max", "min"):
    implements(f"nanarg{_name}")(functools.partial(_search_numbers, _name))


@implements("ptp")
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    high, low = (fold(name, a, axis, keepdims=keepdims) for name in ("max", "min"))
    return into_same_shape(out, np.subtract(high, low))


def _along(weights: SymbolicArray, a: SymbolicArray, axis: Any) -> Any:
    """Weights that have only the averaged axes, in a shape that broadcasts to `a`."""
    if weights.node.shape == a.node.shape:
        return weights
    axes = () if axis is None else views.axes_of(a.node, axis)
    if axis is None or weights.node.shape != tuple(a.node.shape[n] for n in axes):
        message = f"Weights of shape {weights.shape} do not fit shape {a.shape} with axis={axis}."
        raise ShapeError(at_user_line(message))
    others = tuple(n for n in range(a.ndim) if n not in axes)
    return np.expand_dims(weights.transpose(tuple(np.argsort(axes))), others)


@implements("average")
def average(
    a: Any,
    axis: Any = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    if weights is None:
        result = mean(a, axis, keepdims=keepdims)
        total = result.dtype.type(count(a, axis))
    else:
        a, weights = tensors(a, weights)
        dtype = np.result_type(a.dtype, weights.dtype, "f2" if a.dtype.kind == "f" else "f8")
        weights = cast(_along(weights, a, axis), dtype)
        total = fold("sum", weights, axis, keepdims=keepdims)
        _require_nonzero(total, ZeroDivisionError, "The weights of np.average sum to zero.")
        result = fold("sum", cast(a, dtype) * weights, axis, keepdims=keepdims) / total
    if not returned:
        return result
    _, total = tensors(result, total)
    return result, total if not result.ndim else np.broadcast_to(total, result.shape).copy()


def _variables(x: SymbolicArray, rowvar: bool) -> Any:
    """One in each row."""
    if x.ndim > 2:
        raise ShapeError(at_user_line(f"A covariance takes at most two axes, but got {x.shape}."))
    return x.reshape(1, -1) if x.ndim < 2 else x if rowvar else x.T


@implements("cov")
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    if ddof is not None and ddof != int(ddof):
        raise OptionError(at_user_line(f"ddof is {ddof!r}, but must be a whole number."))
    given = tensors(m) if y is None else tensors(m, y)
    dtype = np.result_type(*(x.dtype for x in given), np.float64) if dtype is None else dtype
    # NumPy takes a `y` of one row for one variable, whatever `rowvar` says.
    parts = [
        _variables(x, rowvar or (x is not given[0] and x.node.shape[:1] == (1,))) for x in given
    ]
    x: Any = cast(parts[0] if y is None else np.concatenate(parts), dtype)
    freedom = x.shape[1] - (int(not bias) if ddof is None else ddof)
    centred = x - x.mean(1, keepdims=True)
    return np.squeeze(centred @ centred.T * (1 / freedom if freedom > 0 else np.inf))


@implements("corrcoef")
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviation = np.sqrt(np.diagonal(c))
    return np.clip(c / deviation[:, None] / deviation, -1, 1)

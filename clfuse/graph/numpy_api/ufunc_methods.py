"""A ufunc's .reduce, .accumulate and .outer, and the ufuncs that have two results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from clfuse.core.errors import ShapeError, at_user_line
from clfuse.graph import folds, views
from clfuse.graph.numpy_api.common import cast, implements, into, into_same_shape, tensors
from clfuse.graph.numpy_api.reductions import fold, scan
from clfuse.graph.operators import EXPONENT, FRACTION, MANTISSA
from clfuse.graph.promotion import elementwise
from clfuse.graph.stand_in import refused, unsupported
from clfuse.graph.symbolic import tensor

_FOLDS = {ufunc: name for name, ufunc in folds.UFUNCS.items() if name != "mean"}
_LOGARITHMS: dict[np.ufunc, Any] = {
    np.logaddexp: (np.exp, np.log),
    np.logaddexp2: (np.exp2, np.log2),
}


def _log_of_sum(
    ufunc: np.ufunc, a: Any, axis: Any, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    """Shifted by the largest term, where that is finite, so that it does not overflow."""
    exp, log = _LOGARITHMS[ufunc]
    a = cast(a, np.result_type(a.dtype, np.float16) if dtype is None else dtype)
    top = float(np.finfo(a.dtype).max)
    shift = np.minimum(fold("nanmax", a, axis, keepdims=True, initial=a.dtype.type(-top)), top)
    result = log(fold("sum", exp(a - shift), axis, keepdims=True)) + shift
    if not keepdims:
        result = tensor(lambda node: views.squeeze(node, axis), result)
    return into_same_shape(out, result)


def by_method(ufunc: np.ufunc, method: str, inputs: Sequence[Any], given: Mapping[str, Any]) -> Any:
    name, options = f"np.{ufunc.__name__}", dict(given)
    if method == "outer":
        a, b = tensors(*inputs, symbolic=options.get("out", ()))
        return ufunc(a[(..., *[None] * b.ndim)], b, **options)
    if method not in ("reduce", "accumulate"):
        raise refused(name, method)
    (options["out"],) = options.get("out", (None,))
    (a,), axis = tensors(*inputs, symbolic=options.values()), options.pop("axis", 0)
    if method == "reduce" and ufunc in _LOGARITHMS and not {"initial", "where"} & options.keys():
        return _log_of_sum(ufunc, a, axis, **options)
    if ufunc not in _FOLDS:
        takers = ", ".join(each.__name__ for each in _FOLDS)
        raise unsupported(f"{name}.{method}", f"It takes the .{method} of {takers}")
    if method == "reduce":
        return fold(_FOLDS[ufunc], a, axis, **options)
    if not a.ndim or (axis is None and a.ndim > 1):
        message = f"{name}.accumulate runs along one axis, but got axis={axis} of shape {a.shape}."
        raise ShapeError(at_user_line(message))
    return scan(_FOLDS[ufunc], a, axis, **options)


def _both(out: Sequence[Any], *results: Any) -> tuple[Any, ...]:
    return tuple(map(into, out, results))


@implements("divmod")
def divmod_(a: Any, b: Any, out: Sequence[Any] = (None, None)) -> Any:
    return _both(out, np.floor_divide(a, b), np.remainder(a, b))


@implements("modf")
def modf(x: Any, out: Sequence[Any] = (None, None)) -> Any:
    (x,) = tensors(x, symbolic=out)
    x = cast(x, np.result_type(x.dtype, np.float16))
    return _both(out, elementwise(FRACTION, x), np.trunc(x))


@implements("frexp")
def frexp(x: Any, out: Sequence[Any] = (None, None)) -> Any:
    (x,) = tensors(x, symbolic=out)
    return _both(out, elementwise(MANTISSA, x), elementwise(EXPONENT, x))

"""Functions that are a line or two of other operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, OptionError, at_user_line
from clfuse.graph import views
from clfuse.graph.numpy_api.common import cast, implements, into, same, tensors
from clfuse.graph.operators import common_type
from clfuse.graph.scalars import weak_kind
from clfuse.graph.stand_in import FUNCTIONS, METHODS, Symbolic


@implements("nan_to_num")
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    result = given = tensors(x)[0]
    if given.dtype.kind == "f":
        top = float(np.finfo(given.dtype).max)
        for test, value, default in (
            (np.isnan(given), nan, 0),
            (given == np.inf, posinf, top),
            (given == -np.inf, neginf, -top),
        ):
            result = cast(np.where(test, default if value is None else value, result), given.dtype)
    return same(result) if copy or not given.ndim else into(x, result)


@implements("isposinf")
def isposinf(x: Any, out: Any = None) -> Any:
    return into(out, x == np.inf)


@implements("isneginf")
def isneginf(x: Any, out: Any = None) -> Any:
    return into(out, x == -np.inf)


@implements("isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = (x if weak_kind(x) else own for x, own in zip((a, b), tensors(a, b), strict=True))
    b = b * 1.0 if weak_kind(b) else cast(b, np.result_type(b.dtype, 1.0))
    result = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return result | np.isnan(a) & np.isnan(b) if equal_nan else result


@implements("allclose")
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return np.all(isclose(a, b, rtol, atol, equal_nan))


@implements("array_equal")
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a, b = tensors(a1, a2)
    if a.node.shape != b.node.shape:
        return False
    return np.all((a == b) | np.isnan(a) & np.isnan(b) if equal_nan else a == b)


@implements("select")
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise OptionError(at_user_line("select takes one choice for each of its conditions."))
    given, conditions = [*choicelist, default], tensors(*condlist, symbolic=choicelist)
    if any(condition.dtype != bool for condition in conditions):
        raise DTypeError(at_user_line("The conditions of select must be masks of bool."))
    choices = tensors(*given, symbolic=conditions)
    dtype = common_type([weak_kind(x) or own.dtype for x, own in zip(given, choices, strict=True)])
    *choices, result = (
        x if weak_kind(x) else cast(own, dtype) for x, own in zip(given, choices, strict=True)
    )
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        result = cast(np.where(condition, choice, result), dtype)
    return result


@implements("polyval")
def polyval(p: Any, x: Any) -> Any:
    """By Horner's rule."""
    if not isinstance(p, Symbolic) and not any(isinstance(each, Symbolic) for each in p):
        p = np.asarray(p)
    x, *coefficients = tensors(x, *p)
    dtype = np.result_type(bool, *(each.dtype for each in coefficients))
    result = x.dtype.type(0) if coefficients else np.zeros_like(x)
    for coefficient in coefficients:
        result = result * x + cast(coefficient, dtype)
    return result


@implements("trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    (y,) = tensors(y, symbolic=(x,))
    after = (slice(None),) * (y.ndim - 1 - views.axes_of(y.node, axis)[0])
    if x is not None:
        _, x = tensors(y, x)
        dx = np.diff(x)[(..., *[None] * len(after))] if x.ndim == 1 else np.diff(x, axis=axis)
    return (dx * (y[..., 1:, *after] + y[..., :-1, *after]) / 2.0).sum(axis)


@implements("sinc")
def sinc(x: Any) -> Any:
    angle = np.pi * tensors(x)[0]
    angle = np.where(angle != 0, angle, np.finfo(angle.dtype).eps)
    return np.sin(angle) / angle


FUNCTIONS[np.real] = lambda val: val.real
FUNCTIONS[np.imag] = lambda val: val.imag
FUNCTIONS[np.iscomplexobj] = lambda x: False
FUNCTIONS[np.isrealobj] = lambda x: True
METHODS["conj"] = METHODS["conjugate"] = lambda a: a

"""A call of a ufunc, and the operators that are not plainly one."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, ShapeError, at_user_line
from clfuse.core.layout import DType
from clfuse.graph import roots
from clfuse.graph.assignment import overwrite
from clfuse.graph.nodes import Literal
from clfuse.graph.numpy_api.masks import apply_ufunc
from clfuse.graph.numpy_api.ufunc_methods import by_method
from clfuse.graph.numpy_api.ufunc_options import with_options
from clfuse.graph.operators import IN_HALF, OPERATORS, POWER_OR_ROOT
from clfuse.graph.promotion import elementwise
from clfuse.graph.scalars import Scalar, is_number, weak_kind
from clfuse.graph.selection import selection_among
from clfuse.graph.stand_in import BINARY, FUNCTIONS, METHODS, refused
from clfuse.graph.symbolic import SymbolicArray, tensor

_NO_NEGATIVE_POWERS = "Integers have no negative powers. Convert with .astype()."


def _apply(_: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    if (first := selection_among([*inputs, *options.get("out", ())])) is not None:
        return apply_ufunc(first, ufunc, method, inputs, options)
    if method != "__call__":
        return by_method(ufunc, method, inputs, options)
    if ufunc in FUNCTIONS:
        return FUNCTIONS[ufunc](*inputs, **options)
    if options:
        return with_options(ufunc, inputs, **options)
    if all(map(is_number, inputs)) and ufunc.nout == 1:
        return Scalar.of(ufunc, inputs)
    if ufunc is np.matmul:
        result = tensor(roots.matmul, *inputs)
    elif ufunc is np.power:
        result = _power(*inputs)
    elif ufunc.__name__ in OPERATORS:
        result = elementwise(OPERATORS[ufunc.__name__], *inputs)
        if result.dtype == np.float16 and ufunc.__name__ in IN_HALF:
            result = elementwise(IN_HALF[ufunc.__name__], *inputs)
    else:
        raise refused("np", ufunc.__name__)
    return result


def _not_negative(exponent: Any) -> Any:
    if exponent < 0:
        raise ValueError(_NO_NEGATIVE_POWERS)
    return exponent


@functools.cache
def _takes_root(dtype: DType) -> bool:
    """Whether np.power has a shortcut to sqrt, which depends on the dtype and NumPy's version."""
    with np.errstate(invalid="ignore"):
        return bool(np.isnan(np.power(np.full(2, -np.inf, dtype), dtype.type(0.5))).all())


def _power(base: Any, exponent: Any) -> SymbolicArray:
    result = elementwise(OPERATORS["power"], base, exponent)
    if not result.node.inputs:  # A power of constants, which NumPy has computed.
        return result
    power = result.node.inputs[1]
    if result.dtype.kind == "f":
        may_be_half = power.value == 0.5 if isinstance(power, Literal) else not power.shape
        if may_be_half and _takes_root(result.dtype):
            return elementwise(POWER_OR_ROOT, base, exponent)
    elif isinstance(exponent, Scalar):
        return elementwise(OPERATORS["power"], base, Scalar.of(_not_negative, [exponent]))
    elif isinstance(power, Literal) and power.value < 0:
        raise DTypeError(at_user_line(_NO_NEGATIVE_POWERS))
    elif power.dtype.kind == "i" and result.recording.may_mutate and not isinstance(power, Literal):
        result.recording.raise_unless(
            power, lambda exponents: (exponents >= 0).all(), ValueError, _NO_NEGATIVE_POWERS
        )
    return result


def _power_operator(base: SymbolicArray, exponent: Any) -> Any:
    # As on NumPy's arrays, these three powers of a float are other functions.
    if base.dtype.kind == "f" and type(exponent) in (int, float) and exponent in (2, 0.5, -1):
        return {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}[exponent](base)
    if base.dtype.kind == "f" and isinstance(exponent, Scalar) and weak_kind(exponent) is float:
        return elementwise(POWER_OR_ROOT, base, exponent)
    return np.square(base) if type(exponent) is int and exponent == 2 else np.power(base, exponent)


def _in_place(operation: Callable[..., Any]) -> Any:
    """A scalar never changes, so `s += 1` only gives the name another value."""

    def method(self: SymbolicArray, other: Any) -> Any:
        result = operation(self, other)
        return result if self.is_scalar else overwrite(self, result)

    return method


def _multiply_in_place(a: SymbolicArray, b: Any) -> Any:
    result = a @ b
    if np.ndim(b) < 2 or result.node.shape != a.node.shape:
        message = f"`@=` gives a result of shape {result.shape}, which cannot replace {a.shape}."
        raise ShapeError(at_user_line(message))
    return overwrite(a, result)


METHODS["__array_ufunc__"] = _apply
METHODS["__imatmul__"] = _multiply_in_place
METHODS["__pow__"] = _power_operator
for _name in BINARY:
    METHODS[f"__i{_name}__"] = _in_place(getattr(operator, f"__{_name}__"))

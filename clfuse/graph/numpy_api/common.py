"""How a function is registered, and NumPy's habits that many functions share."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from clfuse.core.layout import element_type
from clfuse.graph.assignment import overwrite
from clfuse.graph.operators import cast_to
from clfuse.graph.promotion import elementwise
from clfuse.graph.scalars import Scalar, weak_kind
from clfuse.graph.stand_in import FUNCTIONS, METHODS, unsupported
from clfuse.graph.symbolic import SymbolicArray, copied

Function = Callable[..., Any]


def implements(*names: str) -> Callable[[Function], Function]:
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


def same(a: Any) -> SymbolicArray:
    """Another tensor with the same values."""
    return copied(a)


def like(source: Any, result: SymbolicArray) -> SymbolicArray:
    """A method keeps a scalar a scalar, and a 0-d array an array."""
    result.is_scalar &= np.isscalar(source)
    return result


def strong(a: Any) -> Any:
    """Where NumPy first makes an array of a Python number, that has a dtype of its own."""
    if not weak_kind(a):
        return a
    return same(a) if isinstance(a, Scalar) else np.asarray(a)


def into(out: Any, result: Any) -> Any:
    return result if out is None else overwrite(out, result)


def cast(x: Any, dtype: Any) -> SymbolicArray:
    x = x if isinstance(x, SymbolicArray) else same(x)
    return x if x.dtype == dtype else elementwise(cast_to(element_type(dtype), False), x)

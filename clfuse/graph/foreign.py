"""Arrays of other types: which of them mean by their operators what a plain array does."""

from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, ShapeError, at_user_line
from clfuse.core.layout import Array, element_type

_PROTOCOLS = ("__array_ufunc__", "__array_function__")
_OPERATORS = "add sub mul matmul truediv floordiv mod pow neg abs lt le gt ge eq ne and or xor"
_METHODS = "sum mean var std max min dot clip round astype reshape ravel flatten transpose T"
_MEANING = (*_PROTOCOLS, *(f"__{name}__" for name in _OPERATORS.split()), *_METHODS.split())


def has_own_meaning(kind: type) -> bool:
    """Whether a function may give another answer on this type of array than on its values."""
    if issubclass(kind, np.ndarray) and kind is not np.ndarray:
        return any(getattr(kind, name) is not getattr(np.ndarray, name) for name in _MEANING)
    is_array = hasattr(kind, "__array__") and not issubclass(kind, np.generic | np.ndarray)
    return is_array and any(hasattr(kind, name) for name in (*_PROTOCOLS, "__mul__", "std"))


def why_refused(kind: type, what: str) -> str:
    if issubclass(kind, np.ma.MaskedArray):
        return (
            f"{what} is a masked array, and kernels have no masks. Pass its .filled(value), or "
            "pass its .data and .mask and use np.where."
        )
    return (
        f"{what} is a {kind.__module__.split('.')[0]}.{kind.__name__}, which has operators of its "
        "own, and they give another answer here than a plain NumPy array's, which clfuse computes. "
        "If you mean those, convert it with np.asarray()."
    )


def values_of(value: Any, what: str) -> Array:
    """`value` as an array of a dtype that kernels take, in native byte order."""
    if isinstance(value, np.ma.MaskedArray):
        raise DTypeError(at_user_line(why_refused(type(value), what)))
    if hasattr(value, "base_data"):
        raise DTypeError(f"{what} is on the device. Pass it as an argument, or use its .get().")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ShapeError(f"{what} is not a rectangular array: {error}") from None
    except TypeError as error:
        raise DTypeError(f"{what} cannot become a NumPy array: {error}") from None
    return array.astype(element_type(array.dtype, f"The dtype of {what}"), copy=False)

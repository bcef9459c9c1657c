"""What all stand-ins share. NumPy's protocols hand their uses to the tables here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from clfuse.core.errors import UnsupportedError, at_user_line
from clfuse.graph.operators import OPERATORS
from clfuse.graph.recording import Recording

# Filled by `numpy_api`: NumPy's functions, and the array methods of the same names,
# special methods among them.
FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
BINARY = (*_ARITHMETIC, "and", "or", "xor", "lshift", "rshift")


def unsupported(
    what: str, remedy: str = "Do that step in NumPy, before or after the call"
) -> UnsupportedError:
    ufuncs = ", ".join(name for name in OPERATORS if isinstance(getattr(np, name, None), np.ufunc))
    functions = ", ".join(sorted(function.__name__ for function in FUNCTIONS))
    return UnsupportedError(
        at_user_line(
            f"clfuse cannot fuse {what}. {remedy}.",
            f"\nIt fuses NumPy's matmul, {ufuncs}, {functions}.",
        )
    )


def forwarded(name: str) -> Any:
    """Python looks for special methods on the class, which is made before the table is filled."""
    return lambda *args, **options: METHODS[name](*args, **options)


def _needs_value(why: str) -> Callable[..., NoReturn]:
    def method(self: Symbolic, *_: Any, **__: Any) -> NoReturn:
        message = f"{self!r} has no value while the function is being fused, so {why}."
        raise self.recording.refuse(UnsupportedError(at_user_line(message)))

    return method


class Symbolic(NDArrayOperatorsMixin):
    recording: Recording

    __array_ufunc__ = forwarded("__array_ufunc__")

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if func not in FUNCTIONS:
            raise unsupported(f"{func.__module__.replace('numpy', 'np')}.{func.__name__}")
        return FUNCTIONS[func](*args, **kwargs)

    __bool__ = _needs_value(
        "Python cannot branch on it. Use np.where(condition, a, b) in place of `if`, & | ~ for "
        "and, or, not, and np.maximum and np.minimum for max and min"
    )
    __float__ = __int__ = __complex__ = _needs_value(
        "it cannot become a plain number, or be stored in a plain array. Use NumPy's functions in "
        "place of those of `math`, .astype() in place of float(), and return what you would store"
    )
    __index__ = __hash__ = _needs_value(
        "it cannot be an index, a key, a size or an axis. Use a constant rather than an argument, "
        "or look the values up before the call"
    )
    __array__ = _needs_value(
        "it cannot become a plain array or part of one, as np.array, np.asarray, np.float32() "
        "and a plain array's methods ask. Use it as it is, or its .copy() or .astype(), or @"
    )
    _formatted = _needs_value("it cannot be formatted as a number. Print the result of the call")

    def __format__(self, spec: str) -> str:
        return self._formatted() if spec else repr(self)


def recording_of(operands: Sequence[Any]) -> Recording:
    recording, *others = (x.recording for x in operands if isinstance(x, Symbolic))
    if not recording.is_open or any(other is not recording for other in others):
        message = "This tensor is left over from an earlier cf.fuse. Pass the real array instead."
        raise UnsupportedError(at_user_line(message))
    return recording

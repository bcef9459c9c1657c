"""How a function is registered, and NumPy's habits that many functions share."""

import contextlib
import inspect
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from clfuse.core.errors import ShapeError, at_user_line
from clfuse.core.layout import element_type
from clfuse.graph.assignment import overwrite
from clfuse.graph.operators import cast_to
from clfuse.graph.promotion import elementwise
from clfuse.graph.recording import Recording
from clfuse.graph.scalars import Scalar, weak_kind
from clfuse.graph.stand_in import FUNCTIONS, METHODS, Symbolic, recording_of, unsupported
from clfuse.graph.symbolic import SymbolicArray, copied, node_of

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
            with contextlib.suppress(AttributeError):  # An older NumPy may lack it.
                FUNCTIONS[operator.attrgetter(name)(np)] = checked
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


def into_same_shape(out: Any, result: Any) -> Any:
    """The `out` of a reduction or a product takes any dtype, but does not broadcast."""
    if out is not None and np.shape(out) != result.node.shape:
        message = f"out= has shape {np.shape(out)}, but the result has {result.node.shape}."
        raise ShapeError(at_user_line(message))
    return result if out is None else into(out, cast(result, out.dtype))


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        yield from itertools.chain.from_iterable(map(leaves, value))
    else:
        yield value


def as_tensor(recording: Recording, value: Any) -> SymbolicArray:
    """As `np.asarray`. A nested list may hold tensors."""
    if isinstance(value, SymbolicArray):
        return value
    if isinstance(value, list | tuple) and any(isinstance(x, Symbolic) for x in leaves(value)):
        whole: SymbolicArray = FUNCTIONS[np.stack]([as_tensor(recording, x) for x in value])
        return whole
    return SymbolicArray(recording, node_of(recording, value), False)


def tensors(*operands: Any, symbolic: Iterable[Any] = ()) -> list[Any]:
    """Each operand as a tensor. If none of them is `symbolic`, another argument of the call is."""
    recording = recording_of(list(leaves([*operands, *symbolic])))
    return [as_tensor(recording, x) for x in operands]


def cast(x: Any, dtype: Any) -> SymbolicArray:
    x = x if isinstance(x, SymbolicArray) else same(x)
    return x if x.dtype == dtype else elementwise(cast_to(element_type(dtype), False), x)

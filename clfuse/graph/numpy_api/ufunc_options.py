"""A ufunc's `out=`, `where=`, `dtype=` and `casting=`."""

from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, ShapeError, at_user_line
from clfuse.graph.assignment import assign_where, check_cast, check_changeable, overwrite
from clfuse.graph.new_arrays import ordered
from clfuse.graph.numpy_api.common import as_tensor, cast, strong
from clfuse.graph.numpy_api.fills import mask_of
from clfuse.graph.scalars import Scalar, typed, weak_kind
from clfuse.graph.stand_in import recording_of, unsupported


def _converted(ufunc: np.ufunc, inputs: list[Any], dtype: Any, casting: Any) -> list[Any]:
    """The inputs in the dtypes of the loop that NumPy picks."""
    kinds = [weak_kind(x) or x.dtype for x in inputs]
    wanted = None if dtype is None else np.dtype(dtype)
    try:
        types = ufunc.resolve_dtypes(
            (*kinds, None), signature=(*[None] * ufunc.nin, wanted), casting=casting
        )
    except TypeError as error:
        raise DTypeError(at_user_line(str(error))) from None
    if dtype is None:
        return inputs

    def convert(x: Any, own: Any) -> Any:
        if not weak_kind(x):
            return cast(x, own)
        return Scalar.of(own.type, [x]) if isinstance(x, Scalar) else typed(x, own)

    return list(map(convert, inputs, types))


def with_options(
    ufunc: np.ufunc,
    inputs: Any,
    out: Any = (None,),
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: Any = "K",
    subok: bool = True,
    **others: Any,
) -> Any:
    if others or ufunc.nout > 1:
        names = ", ".join(others) or "out"
        raise unsupported(f"np.{ufunc.__name__} with {names}=", "Use the values that it returns")
    (out,) = out
    recording = recording_of([*inputs, out, where])

    if out is not None:
        check_changeable(out, "output array")
    operands = [x if weak_kind(x) else as_tensor(recording, x) for x in inputs]
    if dtype is not None or casting != "same_kind":
        operands = _converted(ufunc, operands, dtype, casting)
    result: Any = as_tensor(recording, strong(ufunc(*operands)))
    if where is not True:
        where = mask_of(recording, where)
    if out is None:  # NumPy leaves the other cells as it found them, so any value is right there.
        result = result if where is True else np.where(where, result, result.dtype.type(0))[()]
        return result if order == "K" else ordered(result, order)
    if ufunc.signature and result.node.shape[-2:] != out.node.shape[-2:]:
        message = f"A product of shape {result.shape} does not fit an output of shape {out.shape}."
        raise ShapeError(at_user_line(message))
    if where is True:
        return overwrite(out, result, casting)
    check_cast(result.dtype, out.dtype, casting)
    assign_where(out, result, where)
    return out

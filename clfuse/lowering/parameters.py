"""Fit the user's arguments to the parameters that an OpenCL kernel declares."""

import numbers
from typing import Any

import numpy as np

from clfuse.core.buffers import Local, Out, buffer_type, cells_spec, field_type
from clfuse.core.errors import DTypeError, ShapeError
from clfuse.core.layout import Array, DType, Spec, layout_of
from clfuse.graph.foreign import values_of
from clfuse.source.unit import Parameter


def _declared(parameter: Parameter) -> str:
    space = f"__{parameter.space} " * parameter.is_pointer
    return f"{parameter.name} is declared {space}{parameter.type_name}{' *' * parameter.is_pointer}"


def _described(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    return f"cf.{value!r}" if isinstance(value, Out | Local | Spec) else f"{value!r:.40}"


def _check_pointee(parameter: Parameter, shape: tuple[int, ...], dtype: DType) -> None:
    wanted, cell = parameter.dtype, field_type(dtype)
    if wanted is not None and cell != wanted and not (cell == np.bool_ and wanted.itemsize == 1):
        raise DTypeError(
            f"{_declared(parameter)}, which takes {wanted}, but its argument is {dtype}. Use "
            f".astype(np.{wanted}), or dtype=np.{wanted} in a cf.Out or cf.Local."
        )
    if wanted is None and parameter.size > 1:
        is_whole = (
            dtype.itemsize == parameter.size
            if dtype.names
            else not (int(np.prod(shape)) * dtype.itemsize) % parameter.size
        )
        if not is_whole:
            raise DTypeError(
                f"{_declared(parameter)}, of {parameter.size} bytes each, which an array of shape "
                f"{shape} and dtype {dtype} does not match. A struct's dtype may need align=True."
            )


def _array(parameter: Parameter, value: Any) -> Array:
    if isinstance(value, np.ndarray) and value.dtype.names and not np.ma.isMaskedArray(value):
        return np.asarray(value, buffer_type(value.dtype, f"The dtype of {parameter.name}"))
    array = values_of(value, parameter.name)
    # A list has no dtype of its own, so its numbers take the kernel's as a single one does.
    if isinstance(value, list | tuple | range) and parameter.dtype is not None:
        fitted = [_number(parameter, parameter.dtype, x) for x in array.ravel().tolist()]
        return np.array(fitted, parameter.dtype).reshape(array.shape)
    return array


def _pointer(parameter: Parameter, value: Any) -> Any:
    if isinstance(value, Local) != (parameter.space == "local"):
        wanted = (
            "a cf.Local(shape, dtype)" if parameter.space == "local" else "an array or a cf.Out"
        )
        raise DTypeError(
            f"{_declared(parameter)}, so it takes {wanted}, but got {_described(value)}."
        )
    if isinstance(value, numbers.Number | str | None):
        raise DTypeError(
            f"{_declared(parameter)}, so it takes an array or a cf.Out, but got {value!r:.40}."
        )
    if isinstance(value, Out) and (parameter.is_const or parameter.space == "constant"):
        raise DTypeError(f"{_declared(parameter)} and read-only, so it cannot be a cf.Out.")
    if isinstance(value, Spec) and not layout_of(value).is_dense:
        raise ShapeError(
            f"{parameter.name} is {value}, but an OpenCL kernel is given dense arrays."
        )
    held = value if isinstance(value, Out | Local | Spec) else _array(parameter, value)
    _check_pointee(parameter, held.shape, held.dtype)
    cells_spec(held.shape, held.dtype)  # It is refused now if it is past a limit.
    return held


def _number(parameter: Parameter, dtype: DType, value: Any) -> int | float:
    if isinstance(value, np.generic | np.ndarray) and not value.ndim and value.dtype.kind in "biuf":
        value = value.item()
    if not isinstance(value, int | float):
        raise DTypeError(
            f"{_declared(parameter)}, so it takes a number, but got {_described(value)}."
        )
    if dtype.kind == "f":
        return float(value)
    info = np.iinfo(dtype)
    if isinstance(value, float) or not info.min <= value <= info.max:
        raise DTypeError(
            f"{_declared(parameter)}, which holds whole numbers from {info.min} to "
            f"{info.max}, but got {value!r}."
        )
    return int(value)


def _aggregate(parameter: Parameter, value: Any) -> Array:
    """A vector or a struct that is passed by value."""
    if isinstance(value, np.generic | np.ndarray) and value.dtype.names:
        whole = np.array(value, buffer_type(value.dtype))
        if whole.nbytes == parameter.size and parameter.dtype in (None, field_type(whole.dtype)):
            return whole
    elif parameter.dtype is not None and np.shape(value) in [
        (parameter.lanes,),
        (parameter.size // parameter.dtype.itemsize,),
    ]:
        lanes = np.zeros(parameter.size // parameter.dtype.itemsize, parameter.dtype)
        lanes[: len(value)] = [_number(parameter, parameter.dtype, x) for x in value]
        return lanes
    wanted = (
        f"{parameter.lanes} numbers" if parameter.dtype else f"a record of {parameter.size} bytes"
    )
    raise DTypeError(f"{_declared(parameter)}, so it takes {wanted}, but got {_described(value)}.")


def fitted(parameter: Parameter, value: Any) -> Any:
    """The argument as a plan holds it: a Python number, an array, a `Spec`, `Out` or `Local`."""
    if parameter.is_pointer:
        return _pointer(parameter, value)
    if parameter.dtype is None or parameter.lanes > 1:
        return _aggregate(parameter, value)
    return _number(parameter, parameter.dtype, value)

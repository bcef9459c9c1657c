"""The arguments of an OpenCL kernel that are not arrays yet, and arrays of structs and vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clfuse.core.errors import DTypeError, ShapeError
from clfuse.core.layout import Array, DType, Spec, element_type
from clfuse.core.tiling import whole_shape


def buffer_type(dtype: DTypeLike, what: str = "The dtype") -> DType:
    """A dtype that a pointer can take, in native byte order: a plain one, or a struct."""
    try:
        found = np.dtype(dtype)
    except TypeError:
        return element_type(dtype, what)
    if found.names and found.hasobject:
        raise DTypeError(f"{what} is {found}, which holds Python objects.")
    if not found.names:
        return element_type(found, what)
    return found if found.isnative else found.newbyteorder("=")


def field_type(dtype: DType) -> DType | None:
    """The one type of all a struct's fields, if they have one and no padding lies between them."""
    if not dtype.names:
        return dtype
    leaves = [dtype[name] for name in dtype.names]
    bases = {field_type(leaf.base) for leaf in leaves}
    is_packed = sum(leaf.itemsize for leaf in leaves) == dtype.itemsize
    return bases.pop() if len(bases) == 1 and is_packed else None


def cells_spec(shape: Sequence[int], dtype: DType) -> Spec:
    """An array as clfuse counts its cells. A struct is a last axis of its fields, or of words."""
    if not dtype.names:
        return Spec(shape, dtype)
    cell = field_type(dtype) or np.dtype(np.uint8 if dtype.itemsize % 4 else np.uint32)
    return Spec((*shape, dtype.itemsize // cell.itemsize), cell)


def as_cells(array: Array) -> Array:
    if not array.dtype.names:
        return array
    spec = cells_spec(array.shape, array.dtype)
    return np.ascontiguousarray(array).reshape(-1).view(spec.dtype).reshape(spec.shape)


def from_cells(cells: Array, dtype: DType) -> Array:
    if not dtype.names:
        return cells
    return np.ascontiguousarray(cells, cells_spec((), dtype).dtype).view(dtype)[..., 0]


@dataclass(frozen=True, init=False, eq=False)
class Out:
    """A result of `cf.opencl`. It begins poisoned, or as `start`: a number or an array."""

    shape: tuple[int, ...]
    dtype: DType
    start: Array | None

    def __init__(
        self, shape: int | Sequence[int], dtype: DTypeLike = np.float32, start: Any = None
    ) -> None:
        shape, dtype = whole_shape(shape), buffer_type(dtype)
        cells_spec(shape, dtype)  # It is refused now if it is past a limit.
        vars(self).update(
            shape=shape, dtype=dtype, start=None if start is None else _filled(shape, dtype, start)
        )

    def __repr__(self) -> str:
        return f"Out({self.shape}, '{self.dtype}'{'' if self.start is None else ', start=...'})"


def _filled(shape: tuple[int, ...], dtype: DType, start: Any) -> Array:
    """A copy, so that later changes to the user's array do not reach it."""
    if isinstance(start, np.ma.MaskedArray):
        raise DTypeError("start is a masked array, and kernels have no masks. Use its .filled().")
    filled = np.zeros(shape, dtype)
    try:
        if not (dtype.names and np.ndim(start) == 0 and start == 0):
            is_whole = type(start) is int and dtype.kind in "iub"
            np.copyto(filled, dtype.type(start) if is_whole else start, "same_kind")
    except (TypeError, OverflowError) as error:
        raise DTypeError(f"start does not fit the result's dtype, {dtype}: {error}") from None
    except ValueError as error:
        raise ShapeError(f"start does not fit the result's shape, {shape}: {error}") from None
    filled.flags.writeable = False
    return filled


@dataclass(frozen=True, init=False)
class Local:
    """A `__local` pointer argument of `cf.opencl`: memory that each work-group has to itself."""

    shape: tuple[int, ...]
    dtype: DType

    def __init__(self, shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> None:
        vars(self).update(shape=whole_shape(shape), dtype=buffer_type(dtype))
        if 0 in self.shape:
            raise ShapeError(f"shape is {self.shape}, but local memory cannot be empty.")

    def __repr__(self) -> str:
        return f"Local({self.shape}, '{self.dtype}')"

"""Where a tensor's elements lie in its buffer."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clfuse.core.errors import DTypeError, LimitError, ShapeError, at_user_line, whole_number
from clfuse.core.tiling import whole_shape

MAX_RANK = 16
# Kernels index with int; the margin leaves room for overhang and idle work-items.
MAX_ELEMENTS = 2**31 - 2**20

DType = np.dtype[Any]
Array = NDArray[Any]
Run = tuple[int, int]  # size and stride, in elements


def element_type(dtype: DTypeLike, what: str = "The dtype") -> DType:
    """Return `dtype` in native byte order, if kernels can hold it."""
    try:
        found: DType = np.dtype(dtype)
    except TypeError:
        raise DTypeError(f"{what} is {dtype!r}, which is no NumPy dtype; try np.float32.") from None
    if found.kind not in "biuf" or found.itemsize > 8:
        remedy = (
            "Work on .real and .imag as two arrays"
            if found.kind == "c"
            else "Convert it first, as with .astype(np.float32)"
        )
        message = (
            f"{what} is {found}, but kernels take bool, integers of 8 to 64 bits, float16, "
            f"float32 and float64. {remedy}."
        )
        raise DTypeError(at_user_line(message))
    return np.dtype(found.name)


def check_extent(shape: Sequence[int], span: int = 0) -> None:
    """Refuse a tensor that is past the limits on rank or size."""
    if len(shape) > MAX_RANK:
        raise LimitError(f"A tensor has {len(shape)} axes; the limit is {MAX_RANK}. Merge some.")
    elements = max(math.prod(shape), span)
    if elements > MAX_ELEMENTS:
        raise LimitError(
            f"A tensor of shape {tuple(shape)} takes {elements:,} elements; the limit is "
            f"{MAX_ELEMENTS:,}, because kernels index with 32-bit integers. Work on it in parts."
        )


def merge_runs(runs: Iterable[Run]) -> tuple[Run, ...]:
    """Join the runs that continue one another, outermost first."""
    runs = list(runs)
    merged: list[Run] = []
    for size, stride in runs:
        if size == 1:
            continue
        if merged and merged[-1][1] == size * stride:
            size = merged.pop()[0] * size
        merged.append((size, stride))
    return tuple(merged or runs[-1:] or [(1, 0)])


@dataclass(frozen=True)
class Layout:
    """Strides in elements. An axis of several runs is one that spans planes with gaps between."""

    axes: tuple[tuple[Run, ...], ...]
    offset: int = 0

    @classmethod
    def strided(cls, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Layout:
        return cls(tuple((run,) for run in zip(shape, strides, strict=True)), offset)

    @classmethod
    def dense(cls, shape: Sequence[int]) -> Layout:
        return cls.strided(shape, [math.prod(shape[i + 1 :]) for i in range(len(shape))])

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(math.prod(size for size, _ in axis) for axis in self.axes)

    @property
    def runs(self) -> list[Run]:
        return [run for axis in self.axes for run in axis]

    @property
    def is_dense(self) -> bool:
        (size, stride), *others = merge_runs(self.runs)
        return not others and self.offset == 0 and (stride == 1 or size <= 1)

    def picked(self, order: Iterable[int]) -> Layout:
        """These axes in this order."""
        return Layout(tuple(self.axes[axis] for axis in order), self.offset)

    def grouped(self, groups: Iterable[Iterable[int]]) -> Layout:
        """One axis for each group of axes."""
        return Layout(tuple(merge_runs(self.picked(g).runs) for g in groups), self.offset)

    def broadcast(self, shape: Sequence[int]) -> Layout:
        missing = len(shape) - len(self.axes)
        axes = [((size, 0),) for size in shape[:missing]] + [
            axis if own == size else ((size, 0),)
            for axis, own, size in zip(self.axes, self.shape, shape[missing:], strict=True)
        ]
        return Layout(tuple(axes), self.offset)

    def reshaped(self, shape: Sequence[int]) -> Layout | None:
        """The same elements in a new shape, or None if that takes a copy."""
        if 0 in shape:
            return Layout.dense(shape)
        left = list(merge_runs(self.runs))
        axes = []
        for wanted in reversed(shape):
            runs: list[Run] = []
            while wanted > 1:
                size, stride = left.pop()
                taken = min(size, wanted)
                if max(size, wanted) % taken:
                    return None
                if size > taken:
                    left.append((size // taken, stride * taken))
                runs.insert(0, (taken, stride))
                wanted //= taken
            axes.append(tuple(runs) or ((1, left[-1][1] if left else 1),))
        return Layout(tuple(reversed(axes)), self.offset)

    def indexed(self, key: Sequence[int | slice | None]) -> Layout | None:
        """The view by a basic index that names every axis, or None if that takes a copy."""
        axes: list[tuple[Run, ...]] = []
        offset = self.offset
        own = iter(zip(self.axes, self.shape, strict=True))
        for item in key:
            if item is None:
                axes.append(((1, 0),))
                continue
            axis, size = next(own)
            if not isinstance(item, slice):
                rest = int(item % size)
                for length, stride in reversed(axis):
                    rest, inner = divmod(rest, int(length))
                    offset += inner * int(stride)
            elif (picked := range(size)[item]) == range(size):
                axes.append(axis)
            elif len(axis) > 1:
                return None
            else:
                offset += picked.start * axis[0][1] if picked else 0
                axes.append(((len(picked), axis[0][1] * picked.step),))
        return Layout(tuple(axes), offset)

    def offsets(self, index: Sequence[Array]) -> Array:
        """The buffer positions of these coordinates, one array for each axis."""
        total = np.asarray(int(self.offset), np.int64)
        for axis, coordinate in zip(self.axes, index, strict=True):
            rest = np.asarray(coordinate, np.int64)
            for size, stride in reversed(axis[1:]):
                rest, inner = np.divmod(rest, int(size))
                total = total + inner * int(stride)
            total = total + rest * int(axis[0][1])
        return total


@dataclass(frozen=True, init=False)
class Spec:
    """A tensor without its values. `strides` and `offset` are in bytes, as NumPy's are."""

    shape: tuple[int, ...]
    dtype: DType
    strides: tuple[int, ...]
    offset: int

    def __init__(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike = np.float32,
        strides: Sequence[int] | None = None,
        offset: int = 0,
    ) -> None:
        shape, dtype = whole_shape(shape), element_type(dtype)
        if strides is None:
            strides = [stride * dtype.itemsize for _, stride in Layout.dense(shape).runs]
        elif not np.iterable(strides) or len(strides) != len(shape):
            raise ShapeError(f"strides is {strides!r}, but shape {shape} needs one for each axis.")
        strides = tuple(whole_number("A stride", stride, -(2**63)) for stride in strides)
        offset = whole_number("offset", offset, 0)
        if any(step % dtype.itemsize for step in (*strides, offset)):
            raise ShapeError(
                f"strides {strides} and offset {offset} are in bytes, so for {dtype} they must "
                f"be multiples of {dtype.itemsize}."
            )
        vars(self).update(shape=shape, dtype=dtype, strides=strides, offset=offset)
        if 0 not in shape and (first := _reach(self, -1)) < 0:
            raise ShapeError(
                f"strides {strides} reach before the buffer's start; give an offset of at least "
                f"{offset - first * dtype.itemsize} bytes."
            )
        check_extent(shape, span_of(self))

    def __repr__(self) -> str:
        extra = f", strides={self.strides}, offset={self.offset}"
        return f"Spec({self.shape}, '{self.dtype}'{'' if layout_of(self).is_dense else extra})"


def layout_of(spec: Spec) -> Layout:
    size = spec.dtype.itemsize
    return Layout.strided(spec.shape, [s // size for s in spec.strides], spec.offset // size)


@functools.lru_cache(1024)
def is_dense(spec: Spec) -> bool:
    """Cached, as every call of a program asks it of every argument."""
    return layout_of(spec).is_dense


def _reach(spec: Spec, direction: int) -> int:
    layout = layout_of(spec)
    return layout.offset + sum((n - 1) * step for n, step in layout.runs if step * direction > 0)


def span_of(spec: Spec) -> int:
    """How many elements the buffer needs, gaps included."""
    return 0 if 0 in spec.shape else _reach(spec, 1) + 1


def bytes_of(spec: Spec) -> int:
    return span_of(spec) * spec.dtype.itemsize


def overlaps_itself(spec: Spec) -> bool:
    """Whether the axes fail to nest, so that two elements may share a place."""
    reach = 0
    for stride, size in sorted((abs(s), n) for n, s in layout_of(spec).runs if n > 1):
        if stride <= reach:
            return 0 not in spec.shape
        reach += (size - 1) * stride
    return False


def view_of(flat: Array, spec: Spec) -> Array:
    """The tensor's elements within `flat`, which has one entry for each buffer position."""
    if 0 in spec.shape:
        return np.empty(spec.shape, flat.dtype)
    scale = spec.dtype.itemsize
    strides = [stride // scale * flat.itemsize for stride in spec.strides]
    return np.ndarray(spec.shape, flat.dtype, flat, spec.offset // scale * flat.itemsize, strides)


def cells_at(spec: Spec, offsets: Array) -> Array:
    """The index, one row each, of the elements at these buffer positions."""
    layout = layout_of(spec)
    rest = np.asarray(offsets, np.int64) - _reach(spec, -1)
    cells = np.zeros((len(rest), len(spec.shape)), np.int64)
    for axis, (size, stride) in sorted(enumerate(layout.runs), key=lambda run: -abs(run[1][1])):
        if size > 1 and stride:
            steps = np.minimum(rest // abs(stride), size - 1)
            rest = rest - steps * abs(stride)
            cells[:, axis] = steps if stride > 0 else size - 1 - steps
    return cells


def plane_shape(shape: Sequence[int]) -> tuple[int, int]:
    """A tensor as a picture shows it: every axis before the last is stacked into the rows."""
    return math.prod(shape[:-1]), math.prod(shape[-1:])


def plane_cells(indices: Array, shape: Sequence[int]) -> Array:
    """Where these indices, one row each, lie in that picture."""
    indices = np.asarray(indices, np.int64).reshape(len(indices), len(shape))
    weights = np.array(
        [math.prod(shape[axis + 1 : -1]) for axis in range(len(shape) - 1)], np.int64
    )
    return np.stack([indices[:, :-1] @ weights, indices[:, -1:].sum(axis=1)], axis=1)

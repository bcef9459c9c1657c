"""Changes to an array, with NumPy's conversions and NumPy's errors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, ShapeError, UnsupportedError, at_user_line
from clfuse.core.layout import DType
from clfuse.graph import views
from clfuse.graph.boxes import may_overlap
from clfuse.graph.nodes import Node, Shape, memory_layout
from clfuse.graph.operators import OPERATORS, cast_to
from clfuse.graph.promotion import elementwise
from clfuse.graph.recording import Recording
from clfuse.graph.scalars import Scalar
from clfuse.graph.stand_in import Symbolic, recording_of, unsupported
from clfuse.graph.symbolic import SymbolicArray, node_of


def _why_fixed(out: Any) -> str | None:
    if np.isscalar(out):
        return "a scalar. Write `y = y + x` in place of out="
    if not isinstance(out, SymbolicArray):
        return (
            "a plain NumPy array, which cannot hold a tensor. Write `y = y + x` in place of "
            "`y += x` or out=, or under cf.jit pass the array as an argument"
        )
    remedy = "Use cf.jit, or write `y = y + x` in place of `y += x` or out="
    if out.recording.may_mutate:
        return None
    if out.is_argument:
        return f"an argument, which belongs to the caller. {remedy}"
    is_view = out.is_shared or not out.is_writeable
    return f"a view, or has had a view taken of it. {remedy}" if is_view else None


def check_changeable(out: Any, what: str = "assignment destination") -> None:
    if why := _why_fixed(out):
        message = f"clfuse cannot change this array in place: it is {why}."
        raise UnsupportedError(at_user_line(message))
    if not out.is_writeable:
        raise ValueError(at_user_line(f"{what} is read-only"))


def _as_cells(value: Any, dtype: DType) -> Any:
    """NumPy's own conversion of numbers, in which one that does not fit is an error."""
    cells = np.empty(np.shape(value), dtype)
    cells[...] = value
    return cells[()]


def fits(shape: Shape, target: Shape) -> bool:
    """Whether it broadcasts to the target."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(own in (1, size) for own, size in pairs)


def holds_a_stand_in(value: Any) -> bool:
    is_nested = isinstance(value, list | tuple)
    return any(map(holds_a_stand_in, value)) if is_nested else isinstance(value, Symbolic)


def _shape_of(value: Any) -> Shape:
    if not isinstance(value, list | tuple):
        return tuple(np.shape(value))
    shapes = {_shape_of(item) for item in value} or {()}
    if len(shapes) > 1:
        raise ShapeError(at_user_line(f"A list has items of several shapes: {sorted(shapes)}."))
    return (len(value), *shapes.pop())


def _gathered(recording: Recording, items: Sequence[Any], dtype: DType) -> SymbolicArray:
    """A list such as [x.sum(), 0], of which NumPy converts each item by itself."""
    shape = _shape_of(items)
    nodes = (converted(recording, item, shape[1:], dtype) for item in items)
    stacked: Any = np.stack([SymbolicArray(recording, node) for node in nodes])
    return stacked  # type: ignore[no-any-return, unused-ignore]


def converted(recording: Recording, value: Any, shape: Shape, dtype: DType) -> Node:
    """The value as assignment takes it: cast unsafely, and fit to broadcast to `shape`."""
    is_list = isinstance(value, list | tuple)
    if is_list and holds_a_stand_in(value):
        value = _gathered(recording, value, dtype)
    elif isinstance(value, Scalar):
        value = Scalar.of(lambda number: _as_cells(number, dtype), [value])
    elif not isinstance(value, Symbolic) and not (isinstance(value, np.ndarray) and value.ndim):
        value = _as_cells(value, dtype)
    node = node_of(recording, value)
    extra = max(len(node.shape) - len(shape), 0)
    if (
        node.shape[:extra] != (1,) * extra
        or (extra and is_list)
        or not fits(node.shape[extra:], shape)
    ):
        message = f"could not broadcast input array from shape {node.shape} into shape {shape}"
        raise ShapeError(at_user_line(message))
    node = views.reshape(node, node.shape[extra:]) if extra else node
    if node.dtype == dtype:
        return node
    return elementwise(cast_to(dtype, False), SymbolicArray(recording, node)).node


def overlap(a: Any, b: SymbolicArray) -> bool:
    if not isinstance(a, SymbolicArray) or a.memory is not b.memory:
        return False
    return may_overlap(a.layout, b.layout)


def _reads_its_own_writes(target: SymbolicArray, value: Any) -> bool:
    """NumPy copies a value that overlaps its target first, unless both run along one axis."""
    if target.ndim != 1 or not overlap(value, target) or not value.ndim:
        return False
    ours, theirs = (memory_layout(x.place.real) for x in (target, value))
    (length, step), (own_length, own_step) = ours.runs[0], theirs.runs[-1]
    if step * own_step <= 0 or step == own_step or own_length != length:
        return False
    stores, loads = (m.offset + m.runs[-1][1] * np.arange(length) for m in (ours, theirs))
    first = min(stores.min(), loads.min())
    marks = np.arange(first, max(stores.max(), loads.max()) + 1)
    written = marks[stores[0] - first :: step][:length]
    written[...] = marks[loads[0] - first :: own_step][:length]
    return bool((written != loads).any())


def _taken(target: SymbolicArray, value: Any) -> Node:
    check_changeable(target)
    recording = recording_of([target, value])
    recording.count()
    if _reads_its_own_writes(target, value):
        raise unsupported(
            "an assignment between overlapping slices with different steps, in which NumPy reads "
            "cells that it has just written",
            "Assign a .copy() of the slice",
        )
    return converted(recording, value, target.quiet_shape, target.dtype)


def are_one(a: Any, b: Any) -> bool:
    """Whether they are the same view of one memory, as at the end of `a[k] += v`."""
    are_tensors = isinstance(a, SymbolicArray) and isinstance(b, SymbolicArray)
    return are_tensors and a.memory is b.memory and a.layout == b.layout


def assign(target: SymbolicArray, value: Any) -> None:
    """`target[...] = value`."""
    if not are_one(target, value):
        node = _taken(target, value)
        target.memory.write(target.cells, node)


def assign_where(target: SymbolicArray, value: Any, where: SymbolicArray) -> None:
    """The same, but only in the cells in which `where` is true."""
    if not fits(where.quiet_shape, target.quiet_shape):
        message = f"A mask of shape {where.shape} does not broadcast to shape {target.shape}."
        raise ShapeError(at_user_line(message))
    new = SymbolicArray(target.recording, _taken(target, value))
    target.memory.write(target.cells, elementwise(OPERATORS["where"], where, new, target).node)


def check_cast(source: DType, target: DType, casting: Any = "same_kind") -> None:
    if not np.can_cast(source, target, casting):
        message = (
            f"A result of {source} cannot replace a tensor of {target}, with casting={casting!r}."
        )
        raise DTypeError(at_user_line(message))


def overwrite(out: Any, result: SymbolicArray, casting: Any = "same_kind") -> Any:
    """`y += x`, or a result that goes to out=."""
    check_changeable(out, "output array")
    check_cast(result.dtype, out.dtype, casting)
    if result.ndim > out.ndim:
        message = f"A result of shape {result.shape} does not fit an output of shape {out.shape}."
        raise ShapeError(at_user_line(message))
    assign(out, result)
    return out

"""Changes to an array, with NumPy's conversions and NumPy's errors."""

from __future__ import annotations

from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, ShapeError, UnsupportedError, at_user_line
from clfuse.core.layout import DType
from clfuse.graph import views
from clfuse.graph.boxes import may_overlap
from clfuse.graph.nodes import Node, Shape, memory_layout
from clfuse.graph.operators import cast_to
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


def converted(recording: Recording, value: Any, shape: Shape, dtype: DType) -> Node:
    """The value as assignment takes it: cast unsafely, and fit to broadcast to `shape`."""
    if isinstance(value, Scalar):
        value = Scalar.of(lambda number: _as_cells(number, dtype), [value])
    elif not isinstance(value, Symbolic) and not (isinstance(value, np.ndarray) and value.ndim):
        value = _as_cells(value, dtype)
    node = node_of(recording, value)
    extra = max(len(node.shape) - len(shape), 0)
    if node.shape[:extra] != (1,) * extra or not fits(node.shape[extra:], shape):
        message = f"could not broadcast input array from shape {node.shape} into shape {shape}"
        raise ShapeError(at_user_line(message))
    node = views.reshape(node, node.shape[extra:]) if extra else node
    if node.dtype == dtype:
        return node
    return elementwise(cast_to(dtype, False), SymbolicArray(recording, node)).node


def _reads_its_own_writes(target: SymbolicArray, value: SymbolicArray) -> bool:
    """NumPy copies a value that overlaps its target first, unless both run along one axis."""
    ours, theirs = (memory_layout(x.place.real) for x in (target, value))
    if target.ndim != 1 or not value.ndim or not may_overlap(ours, theirs):
        return False
    (length, step), (own_length, own_step) = ours.runs[0], theirs.runs[-1]
    if step * own_step <= 0 or step == own_step or own_length != length:
        return False
    stores, loads = (m.offset + m.runs[-1][1] * np.arange(length) for m in (ours, theirs))
    first = min(stores.min(), loads.min())
    marks = np.arange(first, max(stores.max(), loads.max()) + 1)
    written = marks[stores[0] - first :: step][:length]
    written[...] = marks[loads[0] - first :: own_step][:length]
    return bool((written != loads).any())


def assign(target: SymbolicArray, value: Any) -> None:
    """`target[...] = value`."""
    check_changeable(target)
    recording = recording_of([target, value])
    recording.count()
    if isinstance(value, SymbolicArray) and value.memory is target.memory:
        if value.cells == target.cells:  # As at the end of `a[k] += v`.
            return
        if _reads_its_own_writes(target, value):
            raise unsupported(
                "an assignment between overlapping slices with different steps, in which NumPy "
                "reads cells that it has just written",
                "Assign a .copy() of the slice",
            )
    cells = target.cells
    shape = target.memory.shape if cells is None else cells.shape
    target.memory.write(cells, converted(recording, value, shape, target.dtype))


def check_cast(source: DType, target: DType, casting: Any = "same_kind") -> None:
    if not np.can_cast(source, target, casting):
        message = f"A {source} result cannot replace a {target} tensor, with casting={casting!r}."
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

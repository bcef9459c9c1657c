"""Functions that put cells in other places: they become address arithmetic in a kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clfuse.core.errors import DTypeError, OptionError, ShapeError, at_user_line
from clfuse.graph import moves, views
from clfuse.graph.nodes import Node
from clfuse.graph.numpy_api.common import as_tensor, cast, implements, leaves, tensors
from clfuse.graph.numpy_api.joins import concatenate
from clfuse.graph.recording import Recording
from clfuse.graph.stand_in import METHODS, Symbolic, recording_of, unsupported
from clfuse.graph.symbolic import SymbolicArray, tensor

# NumPy's modes of padding, and the samplers' address modes that they are.
_PAD_MODES = {
    "edge": "clamp_to_nearest",
    "reflect": "reflect",
    "symmetric": "symmetric",
    "wrap": "wrap",
}


def coordinate(
    recording: Recording, shape: Sequence[int], axis: int, dtype: DTypeLike = np.intp
) -> SymbolicArray:
    """Each cell's index along an axis. It takes no memory."""
    recording.count()
    return SymbolicArray(recording, moves.coordinate(shape, axis, dtype))


def _array(result: SymbolicArray) -> SymbolicArray:
    result.is_scalar = False
    return result


def _whole_numbers(what: str, value: Any, least: float = -np.inf) -> np.ndarray[Any, Any]:
    """They decide a shape or an address, so they must be known now."""
    if isinstance(value, Symbolic) and not np.ndim(value):
        value = value.__index__()
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "iub" and numbers.size:
        raise DTypeError(at_user_line(f"{what} is {value!r}, but must hold whole numbers."))
    if (numbers < least).any():
        raise OptionError(at_user_line(f"{what} is {value!r}, but cannot be negative."))
    return numbers.astype(np.int64)


def _pairs(what: str, value: Any, rank: int) -> list[list[Any]]:
    """A value for before and after each axis, which may be tensors."""
    leaves: list[Any] = []

    def places(part: Any) -> Any:
        if isinstance(part, list | tuple) or np.ndim(part):
            return [places(inner) for inner in part]
        leaves.append(part)
        return len(leaves) - 1

    try:
        table = np.broadcast_to(places(value), (rank, 2))
    except ValueError:
        message = f"{what} is {value!r}, but needs one number, one pair, or {rank} pairs."
        raise ShapeError(at_user_line(message)) from None
    return [[leaves[place] for place in pair] for pair in table]


def _border(value: Any, array: SymbolicArray) -> Any:
    if isinstance(value, Symbolic):
        return cast(value, array.dtype)
    return np.pad(np.zeros(0, array.dtype), (1, 0), constant_values=value)[0]


@implements("pad")
def pad(
    array: Any,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: Any = None,
    reflect_type: Any = None,
) -> SymbolicArray:
    array = as_tensor(recording_of([array]), array)
    if mode not in (*_PAD_MODES, "constant", "empty") or reflect_type not in (None, "even"):
        how = f"mode={mode!r}" if reflect_type is None else f"reflect_type={reflect_type!r}"
        raise unsupported(f"np.pad with {how}", f"It takes constant, {', '.join(_PAD_MODES)}")
    if constant_values is not None and mode != "constant":
        raise OptionError(at_user_line(f"np.pad takes no constant_values with mode={mode!r}."))
    if isinstance(pad_width, dict):
        given = {views.axes_of(array.node, axis)[0]: width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(given.get(axis, 0), 2) for axis in range(array.ndim)]
    pairs = _pairs("pad_width", pad_width, array.ndim)
    widths = [[int(_whole_numbers("A width of np.pad", n, 0)) for n in pair] for pair in pairs]
    if mode in _PAD_MODES:
        if any(any(pair) and not size for pair, size in zip(widths, array.node.shape, strict=True)):
            raise ShapeError(at_user_line(f"mode={mode!r} cannot extend an axis that is empty."))
        return _array(tensor(lambda node: moves.padded(node, widths, _PAD_MODES[mode]), array))
    values = _pairs(
        "constant_values", 0 if constant_values is None else constant_values, array.ndim
    )
    distinct = {id(value): _border(value, array) for pair in values for value in pair}

    def build(node: Node, *numbers: Node) -> Node:
        of = dict(zip(distinct, numbers, strict=True))
        return moves.padded(node, widths, mode, [[of[id(x)] for x in pair] for pair in values])

    return _array(tensor(build, array, *distinct.values()))


@implements("roll")
def roll(a: Any, shift: Any, axis: Any = None) -> SymbolicArray:
    a = as_tensor(recording_of([a, shift]), a)
    if axis is None:
        flat = tensor(lambda node: views.reshape(node, -1), a)
        return _array(tensor(lambda node: views.reshape(node, a.node.shape), roll(flat, shift, 0)))
    axes = [views.axes_of(a.node, own)[0] for own in np.ravel(axis)]
    steps = list(shift) if isinstance(shift, list | tuple) or np.ndim(shift) else [shift]
    if any(map(np.ndim, steps)) or (len(steps) != len(axes) and 1 not in (len(steps), len(axes))):
        raise ShapeError(at_user_line(f"np.roll cannot pair shift={shift!r} with axis={axis!r}."))
    ahead: list[Any] = [0] * a.ndim
    for place, own in np.broadcast(range(len(steps)), axes):
        step, size = steps[place], max(a.shape[own], 1)
        step = cast(step, np.int64) if isinstance(step, Symbolic) else int(step)
        ahead[own] = (ahead[own] - step % size) % size
    shifts = [x.node if isinstance(x, SymbolicArray) else int(x) for x in ahead]
    return _array(tensor(lambda node: moves.rolled(node, shifts), a))


@implements("tile")
def tile(A: Any, reps: Any) -> SymbolicArray:
    counts = _whole_numbers("reps", reps, 0).ravel().tolist()

    def build(node: Node) -> Node:
        rank = max(len(counts), len(node.shape))
        node = views.reshape(node, (1,) * (rank - len(node.shape)) + node.shape)
        return moves.tiled(node, [1] * (rank - len(counts)) + counts)

    return _array(tensor(build, A))


@implements("repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if isinstance(repeats, Symbolic) and np.ndim(repeats) and not isinstance(a, Symbolic):
        a = as_tensor(repeats.recording, a)
    counts = _whole_numbers("repeats", repeats, 0)
    if axis is None or not np.ndim(a):
        a, axis = tensor(lambda node: views.reshape(node, -1), a), axis or 0
    (axis,) = views.axes_of(a.node, axis)
    if counts.size == 1:
        return tensor(lambda node: moves.repeated(node, counts.item(), axis), a)
    if counts.shape != (size := a.node.shape[axis],):
        message = f"np.repeat got counts of shape {counts.shape} for an axis of {size} cells."
        raise ShapeError(at_user_line(message))
    return METHODS["take"](a, np.repeat(np.arange(size), counts), axis)


@implements("diff")
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    if not (order := int(_whole_numbers("n", n, 0))):
        return a
    given = [part for part in (prepend, a, append) if part is not None]
    recording = recording_of(list(leaves(given)))
    a = as_tensor(recording, a)
    if not a.ndim:
        raise ShapeError(at_user_line("np.diff needs a tensor with at least one axis."))
    (axis,) = views.axes_of(a.node, axis)
    if len(given) > 1:
        one = tuple(1 if own == axis else size for own, size in enumerate(a.node.shape))
        parts = (as_tensor(recording, part) for part in given)
        a = concatenate([x if x.ndim else np.broadcast_to(x, one) for x in parts], axis)
    before = (slice(None),) * axis
    for _ in range(order):
        later, earlier = a[(*before, slice(1, None))], a[(*before, slice(None, -1))]
        a = later != earlier if a.dtype == bool else later - earlier
    return a


def _slope(f: Any, step: Any, axis: int) -> Any:
    """Central differences, and one-sided ones at the two ends."""
    if f.shape[axis] < 2:
        raise ShapeError(at_user_line(f"np.gradient needs two cells or more on axis {axis}."))
    widths = [(1, 1) if own == axis else (0, 0) for own in range(f.ndim)]
    wide, before = np.pad(f, widths, "edge"), (slice(None),) * axis
    change = wide[(*before, slice(2, None))] - wide[(*before, slice(-2))]
    along = coordinate(f.recording, (f.shape[axis], *[1] * (f.ndim - axis - 1)), 0, np.int32)
    is_end = (along == 0) | (along == f.shape[axis] - 1)
    return cast(np.where(is_end, change / step, change / (2.0 * step)), f.dtype)


@implements("gradient")
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    if edge_order != 1 or any(map(np.ndim, varargs)):
        raise unsupported("np.gradient with edge_order=2, or with coordinates for its spacing")
    f = tensors(f, *varargs)[0]
    axes = range(f.ndim) if axis is None else views.axes_of(f.node, axis)
    if len(varargs) not in (0, 1, len(axes)):
        raise DTypeError(
            at_user_line(f"np.gradient got {len(varargs)} spacings for {len(axes)} axes.")
        )
    steps = varargs if len(varargs) == len(axes) else (varargs or (1.0,)) * len(axes)
    f = cast(f, np.float64) if f.dtype.kind in "iu" else f
    slopes = tuple(_slope(f, step, own) for step, own in zip(steps, axes, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


def _triangle(m: Any, k: Any, keeps: np.ufunc) -> Any:
    """As in NumPy, a vector stands for each row of a square."""
    if not np.ndim(m):
        raise ShapeError(at_user_line("A triangle needs a tensor with at least one axis."))
    rows, columns = (m.node.shape * 2)[-2:]
    shift = int(np.clip(_whole_numbers("k", k), -rows, columns))
    row = coordinate(m.recording, (rows, 1), 0, np.int32)
    column = coordinate(m.recording, (columns,), 0, np.int32)
    return np.where(keeps(column, row + shift if shift else row), m, m.dtype.type(0))


@implements("tril")
def tril(m: Any, k: Any = 0) -> Any:
    return _triangle(m, k, np.less_equal)


@implements("triu")
def triu(m: Any, k: Any = 0) -> Any:
    return _triangle(m, k, np.greater_equal)


@implements("diag")
def diag(v: Any, k: Any = 0) -> Any:
    if np.ndim(v) == 2:
        return np.diagonal(v, k)
    if np.ndim(v) != 1:
        raise ShapeError(at_user_line(f"np.diag takes a vector or a matrix, not {np.shape(v)}."))
    k = int(_whole_numbers("k", k))
    along = pad(v, (max(k, 0), max(-k, 0))) if k else v
    side = along.node.shape[0]
    row = coordinate(v.recording, (side, 1), 0, np.int32)
    column = coordinate(v.recording, (side,), 0, np.int32)
    return np.where(column == (row + k if k else row), along, v.dtype.type(0))

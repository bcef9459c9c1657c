"""Functions that make an array. All but the `_like`s are reached only through `cf.jit`."""

import inspect
import math
import operator
from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, at_user_line
from clfuse.core.layout import DType, element_type
from clfuse.graph.constants import FEW_CELLS
from clfuse.graph.new_arrays import filled, ordered
from clfuse.graph.nodes import Shape
from clfuse.graph.numpy_api.common import Function, as_tensor, cast, leaves
from clfuse.graph.numpy_api.moves import coordinate
from clfuse.graph.recording import Recording, current
from clfuse.graph.scalars import Scalar
from clfuse.graph.stand_in import (
    FUNCTIONS,
    MAKE,
    Symbolic,
    known,
    recording_of,
    unsupported,
)
from clfuse.graph.symbolic import SymbolicArray, doubt_sharing, is_contiguous

MAKERS: dict[Any, Function] = {}


def _makes(*names: str) -> Function:
    def register(function: Function) -> Function:
        signature = inspect.signature(function)

        def checked(*args: Any, **options: Any) -> Any:
            # These say where an array is to be, and of which class. There is only one choice.
            options = {k: v for k, v in options.items() if k not in ("like", "device", "subok")}
            try:
                signature.bind(*args, **options)
            except TypeError as error:
                remedy = f"It takes ({', '.join(signature.parameters)})"
                raise unsupported(f"this call of np.{names[0]} ({error})", remedy) from None
            return function(*args, **options)

        for name in names:
            MAKERS[getattr(np, name)] = checked
            if name.endswith("_like"):
                FUNCTIONS[getattr(np, name)] = checked
        return function

    return register


def _recording() -> Recording:
    if (recording := current()) is None:
        raise unsupported("an array that another thread makes", "Make it in the function's own")
    return recording


def _element(dtype: Any) -> DType:
    try:
        return element_type(np.dtype(dtype), "The dtype of this array")
    except DTypeError as error:
        raise _recording().refuse(DTypeError(at_user_line(str(error)))) from None


def _shape(shape: Any) -> Shape:
    """NumPy judges it, on an array that takes no memory."""
    sizes = map(operator.index, shape) if np.iterable(shape) else [operator.index(shape)]
    return np.empty(tuple(sizes), np.dtype([])).shape


def constant(value: Any) -> Any:
    """What NumPy itself has made, with a tensor for each new array, so that it can be changed."""
    if type(value) in (tuple, list):
        return type(value)(map(constant, value))
    if type(value) is not np.ndarray or value.dtype.kind not in "biuf" or value.itemsize > 8:
        return value
    recording = _recording()
    node = recording.constants.node(value.astype(_element(value.dtype), copy=False))
    return ordered(SymbolicArray(recording, node, False), "F" if np.isfortran(value) else "C")


MAKE["constant"] = constant


def varies(value: Any) -> bool:
    return any(isinstance(x, Symbolic) and known(x) is None for x in leaves(value))


def _full(recording: Recording, shape: Any, value: Any, dtype: Any) -> SymbolicArray:
    if not isinstance(value, Symbolic) and not varies(value) and not np.ndim(value):
        value = np.full((), value, dtype)
        return filled(recording, _shape(shape), _element(value.dtype), value[()])
    value = asarray(value)
    made = filled(recording, _shape(shape), _element(value.dtype if dtype is None else dtype), 0)
    made[...] = value
    return made


@_makes("full")
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> SymbolicArray:
    return ordered(_full(_recording(), shape, fill_value, dtype), order)


@_makes("zeros", "empty", "ndarray")
def zeros(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return full(shape, 0, _element(dtype), order or "C")


@_makes("ones")
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return full(shape, 1, _element(dtype), order)


@_makes("full_like")
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> SymbolicArray:
    a = asarray(a)
    recording = recording_of([a]) if isinstance(a, Symbolic) else _recording()
    # Not `a.shape`, which would say that a size may have gone into a number.
    own = a.node.shape if isinstance(a, SymbolicArray) else a.shape
    made = _full(
        recording, own if shape is None else shape, fill_value, a.dtype if dtype is None else dtype
    )
    return ordered(made, order, a)


@_makes("zeros_like", "empty_like")
def zeros_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return full_like(a, 0, dtype, order, shape=shape)


@_makes("ones_like")
def ones_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return full_like(a, 1, dtype, order, shape=shape)


@_makes("array")
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0
) -> Any:
    if not isinstance(object, Symbolic) and not varies(object):
        made = np.array(object, dtype, copy=copy, order=order, ndmin=ndmin)
        is_shared = isinstance(object, np.ndarray) and np.may_share_memory(made, object)
        return made if is_shared else constant(made)
    is_array = isinstance(object, SymbolicArray) and not object.is_scalar
    result = object if is_array else as_tensor(recording_of(list(leaves(object))), object)
    dtype = result.dtype if dtype is None else _element(dtype)
    is_new = copy or not is_array or dtype != result.dtype
    if is_new or not _lies_in(result, order):
        if copy is False:
            raise ValueError("Unable to avoid copy while creating an array as requested.")
        made = FUNCTIONS[np.copy](cast(result, dtype))
        if not is_new and result.recording.may_mutate and result.memory.order is None:
            doubt_sharing(made, result)
        result = ordered(made, order or "K", result)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


def _lies_in(a: SymbolicArray, order: Any) -> bool:
    return order not in ("C", "F") or is_contiguous(a if order == "C" else a.T)


MAKE["array"] = array


@_makes("asarray", "asanyarray")
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return array(a, dtype, copy=copy, order=order)


@_makes("ascontiguousarray")
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@_makes("asfortranarray")
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="F", ndmin=1)


def _holds(dtype: DType, whole: int) -> bool:
    """Whether it has every whole number from 0 to this."""
    if dtype.kind == "f":
        return bool(abs(whole) < 2 ** np.finfo(dtype).nmant)
    return dtype.kind != "b" and np.iinfo(dtype).min <= whole <= np.iinfo(dtype).max


@_makes("arange")
def arange(*args: Any, **options: Any) -> Any:
    """Only whole numbers are computed by kernels: NumPy's rounding of the others is its own."""
    is_whole = all(type(x) is int and abs(x) < 2**53 for x in args) and options.keys() <= {"dtype"}
    if is_whole and 1 <= len(args) <= 3 and 0 not in args[2:]:
        values, dtype = range(*args), _element(options.get("dtype") or np.intp)
        ends = [*values[:1], *values[-1:]]
        if len(values) > FEW_CELLS and all(_holds(dtype, end) for end in ends):
            made: Any = coordinate(_recording(), (len(values),), 0)
            made = made * values.step if values.step != 1 else made
            return cast(made + values.start if values.start else made, dtype)
    return constant(np.arange(*args, **options))


@_makes("linspace")
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    num = operator.index(num)
    if not varies([start, stop]) or num < 2 or (dtype is not None and _element(dtype).kind != "f"):
        ends = (x if np.isscalar(x) and not varies(x) else np.asarray(x) for x in (start, stop))
        return constant(np.linspace(*ends, num, endpoint, retstep, dtype, axis))  # type: ignore[call-overload, unused-ignore]
    step = (stop - start) / (num - bool(endpoint))
    rank = max(getattr(step, "ndim", 0), 0)
    place: Any = coordinate(_recording(), (num, *[1] * rank), 0)
    made = cast(place, getattr(step, "dtype", np.dtype(float))) * step + start
    made = np.where(place == num - 1, stop, made) if endpoint else made
    made = cast(np.moveaxis(made, 0, axis), made.dtype if dtype is None else _element(dtype))
    return (made, step) if retstep else made


def _triangle(
    compare: Function, plain: Function, rows: Any, columns: Any, k: Any, dtype: Any
) -> Any:
    shape = _shape((rows, rows if columns is None else columns))
    if math.prod(shape) <= FEW_CELLS:
        return constant(plain(*shape, k, _element(dtype)))
    row, column = (coordinate(_recording(), shape, axis) for axis in (0, 1))
    return cast(compare(column, row + operator.index(k) if k else row), _element(dtype))


@_makes("eye")
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None, order: Any = "C") -> Any:
    return ordered(_triangle(np.equal, np.eye, N, M, k, dtype), order)


@_makes("identity")
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@_makes("tri")
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    return _triangle(np.less_equal, np.tri, N, M, k, dtype)


def _coordinates(shape: Any, dtype: Any) -> list[SymbolicArray]:
    shape = _shape(shape)
    return [coordinate(_recording(), shape, axis, _element(dtype)) for axis in range(len(shape))]


@_makes("indices")
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    if sparse or math.prod(_shape(dimensions)) <= FEW_CELLS:
        return constant(np.indices(_shape(dimensions), dtype, sparse))  # type: ignore[call-overload, unused-ignore]
    return np.stack(_coordinates(dimensions, dtype))


@_makes("fromfunction")
def fromfunction(function: Function, shape: Any, *, dtype: Any = float, **options: Any) -> Any:
    return function(*_coordinates(shape, dtype), **options)


def call_type(cls: type, /, *args: Any, **options: Any) -> Any:
    """`np.ndarray(shape)`, or a conversion such as `np.float32(x)`."""
    if cls is np.ndarray:
        return MAKERS[cls](*args, **options)
    if len(args) != 1 or not (isinstance(args[0], Symbolic) or varies(args[0])):
        return constant(cls(*args, **options))
    if isinstance(args[0], Scalar):
        return Scalar.of(cls, args)
    made = asarray(args[0], cls)
    return made if made.ndim else made[()]

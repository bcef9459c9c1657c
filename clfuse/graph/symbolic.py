"""The stand-ins that a user's function is called on. NumPy's protocols turn them into a graph."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from clfuse.core.errors import DTypeError, OptionError, ShapeError, UnsupportedError, at_user_line
from clfuse.core.layout import DType, element_type
from clfuse.graph import roots, views
from clfuse.graph.nodes import Elementwise, HostValue, Literal, Node, Scalars
from clfuse.graph.operators import OPERATORS, POWER_OR_ROOT, Kind, Operator, cast_to
from clfuse.graph.recording import Recording

# Filled by `numpy_api`: NumPy's functions, and the array methods of the same names.
FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_REDUCTIONS = {np.add: "sum", np.maximum: "max", np.minimum: "min"}
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_BINARY = (*_ARITHMETIC, "and", "or", "xor", "lshift", "rshift")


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


def _needs_value(why: str) -> Callable[..., NoReturn]:
    def method(self: Symbolic, *_: Any, **__: Any) -> NoReturn:
        message = f"{self!r} has no value while the function is being fused, so {why}."
        raise self.recording.refuse(UnsupportedError(at_user_line(message)))

    return method


class Symbolic(NDArrayOperatorsMixin):
    recording: Recording

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = f"np.{ufunc.__name__}"
        if method == "reduce" and ufunc in _REDUCTIONS:
            return METHODS[_REDUCTIONS[ufunc]](*inputs, **{"axis": 0, **options})
        if method != "__call__":
            raise unsupported(f"{name}.{method}")
        (out,) = options.pop("out", (None,))[:1]
        if options:
            raise unsupported(f"{name} with {', '.join(options)}=", "Use .astype() or np.where")
        if out is None and all(map(is_number, inputs)) and ufunc.nout == 1:
            return Scalar.of(ufunc, inputs)
        if ufunc is np.matmul:
            result = tensor(roots.matmul, *inputs)
        elif ufunc is np.power:
            result = _power(*inputs)
        elif ufunc.__name__ in OPERATORS:
            result = elementwise(OPERATORS[ufunc.__name__], *inputs)
        else:
            raise unsupported(name)
        return result if out is None else overwrite(out, result)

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


class SymbolicArray(Symbolic):
    """An array, or with `is_scalar` a NumPy scalar, as most operators give for a 0-d result."""

    def __init__(
        self, recording: Recording, node: Node, is_scalar: bool = True, is_argument: bool = False
    ) -> None:
        self.recording, self.node = recording, node
        self.is_scalar = is_scalar and not node.shape
        # NumPy would show a change in place in the caller's array, and through every view.
        self.is_argument, self.is_shared = is_argument, False

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` and `np.isscalar` go by."""
        return self.dtype.type if self.is_scalar else np.ndarray

    def __repr__(self) -> str:
        return f"The {self.dtype} tensor of shape {self.shape}"

    @property
    def shape(self) -> tuple[int, ...]:
        self.recording.has_read_size = True
        return self.node.shape

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def ndim(self) -> int:
        return len(self.node.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def T(self) -> SymbolicArray:
        return view(views.transpose, self)

    @property
    def mT(self) -> SymbolicArray:
        return view(views.swapaxes, self, -1, -2)

    def __len__(self) -> int:
        if not self.shape:
            raise DTypeError(at_user_line("A 0-d tensor has no length."))
        return self.shape[0]

    def __iter__(self) -> Iterator[SymbolicArray]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> SymbolicArray:
        parts = key if isinstance(key, tuple) else (key,)
        result = tensor(lambda node: views.index(node, key), self)
        result.is_scalar &= not any(part is ... for part in parts)
        return result if result.is_scalar else _sharing(result, self)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise unsupported("assignment to part of a tensor", "Build a new one with np.where")

    def __pow__(self, exponent: Any) -> Any:
        # As on NumPy's arrays, these three powers of a float are other functions.
        if self.dtype.kind == "f" and type(exponent) in (int, float) and exponent in (2, 0.5, -1):
            return {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}[exponent](self)
        if self.dtype.kind == "f" and isinstance(exponent, Scalar) and weak_kind(exponent) is float:
            return elementwise(POWER_OR_ROOT, self, exponent)
        return (
            np.square(self) if type(exponent) is int and exponent == 2 else np.power(self, exponent)
        )

    def __round__(self, ndigits: int = 0) -> Any:
        return METHODS["round"](self, ndigits)

    def __copy__(self, memo: Any = None) -> Any:
        return METHODS["copy"](self)

    __deepcopy__ = __copy__

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return lambda *args, **options: METHODS[name](self, *args, **options)
        if hasattr(np.ndarray, name) and not name.startswith("_"):
            raise unsupported(f"the array attribute .{name}")
        raise AttributeError(f"A tensor has no attribute {name!r}.")


def _in_place(operation: Callable[..., Any]) -> Any:
    """A scalar never changes, so `s += 1` only gives the name another value."""

    def method(self: SymbolicArray, other: Any) -> Any:
        result = operation(self, other)
        return result if self.is_scalar else overwrite(self, result)

    return method


for _name in _BINARY:
    setattr(SymbolicArray, f"__i{_name}__", _in_place(getattr(operator, f"__{_name}__")))


def _python(operation: Callable[..., Any], fallback: str, reflected: bool = False) -> Any:
    """Arithmetic among scalars is Python's own, so the result stays weakly typed."""

    def method(*operands: Any) -> Any:
        if all(map(is_number, operands)):
            return Scalar.of(operation, operands[::-1] if reflected else operands)
        return getattr(NDArrayOperatorsMixin, fallback)(*operands)

    return method


class Scalar(Symbolic):
    """A Python scalar argument, or a number worked out from such, whose value comes at run time."""

    def __init__(
        self, recording: Recording, name: str, example: Any, compute: Callable[[Scalars], Any]
    ) -> None:
        self.recording, self.name, self.example, self.compute = recording, name, example, compute
        self._nodes: dict[tuple[DType, frozenset[Kind]], Node] = {}

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` and `np.isscalar` go by."""
        return type(self.example)

    def __repr__(self) -> str:
        return f"The scalar {self.name}"

    @classmethod
    def of(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Scalar:
        scalars = [operand for operand in operands if isinstance(operand, Scalar)]

        def apply(values: Iterator[Any]) -> Any:
            try:
                with np.errstate(all="ignore"):
                    return function(
                        *(next(values) if isinstance(x, Scalar) else x for x in operands)
                    )
            except (ArithmeticError, TypeError, ValueError) as error:
                raise OptionError(
                    f"Arithmetic on the scalar {scalars[0].name} failed: {error}"
                ) from None

        def compute(given: Scalars) -> Any:
            return apply(scalar.compute(given) for scalar in scalars)

        example = apply(scalar.example for scalar in scalars)
        if not is_number(example):
            message = f"Arithmetic on the scalar {scalars[0].name} gives {example!r}"
            raise DTypeError(at_user_line(message + ", and kernels take only real numbers."))
        return cls(
            recording_of(operands),
            f"from_{scalars[0].name.removeprefix('from_')}",
            example,
            compute,
        )

    def node(self, dtype: DType, other_kinds: Collection[Kind] = ()) -> Node:
        """Its type may follow its value, as that of 10**n does. Only `other_kinds` then fit too."""
        name, example = self.name, self.example
        kinds = frozenset([_kind(example), *other_kinds])
        where = at_user_line("")

        def compute(given: Scalars) -> Any:
            value = self.compute(given)
            if _kind(value) not in kinds:
                raise DTypeError(
                    f"A number worked out from {name.removeprefix('from_')} was the "
                    f"{type(example).__name__} {example} when the function was fused, but is now "
                    f"the {type(value).__name__} {value}, for which NumPy uses other dtypes. Call "
                    f"cf.fuse again with these arguments.{where}"
                )
            return typed(value, dtype, name)

        return self._nodes.setdefault((dtype, kinds), HostValue(name, (), dtype, (), compute))

    def __round__(self, ndigits: Any = None) -> Scalar:
        return Scalar.of(round, [self, ndigits])

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __copy__(self, memo: Any = None) -> Scalar:
        return self

    __deepcopy__ = __copy__

    def __getattr__(self, name: str) -> Any:
        """A Python number has few attributes, and a NumPy scalar has those of an array."""
        if name.startswith("_"):
            raise AttributeError(f"A scalar has no attribute {name!r}.")
        found = getattr(self.example, name)
        if isinstance(self.example, np.generic) and name != "item":
            return getattr(tensor(lambda node: node, self), name)
        if callable(found):
            return lambda *args: Scalar.of(lambda x, *more: getattr(x, name)(*more), [self, *args])
        return Scalar.of(operator.attrgetter(name), [self])


for _name in ["floor", "ceil", "trunc"]:
    setattr(Scalar, f"__{_name}__", _python(getattr(math, _name), f"__{_name}__"))
for _name in _BINARY:
    _operation = getattr(operator, f"__{_name}__")
    setattr(Scalar, f"__{_name}__", _python(_operation, f"__{_name}__"))
    setattr(Scalar, f"__i{_name}__", _python(_operation, f"__{_name}__"))
    setattr(Scalar, f"__r{_name}__", _python(_operation, f"__r{_name}__", reflected=True))
for _name in ["neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne"]:
    setattr(Scalar, f"__{_name}__", _python(getattr(operator, f"__{_name}__"), f"__{_name}__"))


def is_number(value: Any) -> bool:
    return issubclass(type(value), Scalar | int | float | np.integer | np.floating | np.bool_)


def typed(number: Any, dtype: DType, name: str = "A number") -> Any:
    """`number` as a NumPy scalar. As in NumPy, a Python int must fit."""
    try:
        with np.errstate(over="ignore"):
            return dtype.type(number)
    except (OverflowError, TypeError):
        message = (
            f"{name} is {number!r}, which does not fit {dtype}. Widen the tensor with .astype()."
        )
        raise DTypeError(at_user_line(message)) from None


def recording_of(operands: Sequence[Any]) -> Recording:
    recording, *others = (x.recording for x in operands if isinstance(x, Symbolic))
    if not recording.is_open or any(other is not recording for other in others):
        message = "This tensor is left over from an earlier cf.fuse. Pass the real array instead."
        raise UnsupportedError(at_user_line(message))
    return recording


def node_of(recording: Recording, operand: Any) -> Node:
    if isinstance(operand, Scalar):
        return operand.node(element_type(np.asarray(operand.example).dtype))
    return operand.node if isinstance(operand, SymbolicArray) else recording.capture(operand)


def tensor(build: Callable[..., Node], *operands: Any) -> SymbolicArray:
    """The tensor for the node that `build` makes of the operands' nodes."""
    recording = recording_of(operands)
    recording.count()
    node = build(*(node_of(recording, operand) for operand in operands))
    return SymbolicArray(recording, recording.shared(node))


def _sharing(result: SymbolicArray, source: Any) -> SymbolicArray:
    if isinstance(source, SymbolicArray) and not source.is_scalar:
        result.is_shared = source.is_shared = True
    return result


def view(arrange: Callable[..., Node], source: Any, *args: Any) -> SymbolicArray:
    result = tensor(lambda node: arrange(node, *args), source)
    result.is_scalar &= np.isscalar(source)
    return _sharing(result, source)


def weak_kind(operand: Any) -> type | None:
    """`int` or `float` for a number that takes its dtype from the other operands."""
    if isinstance(operand, bool | np.generic):
        return None
    return next((kind for kind in (int, float) if isinstance(operand, kind)), None)


def _kind(number: Any) -> Kind:
    return weak_kind(number) or np.asarray(number).dtype


def promoted(entry: Operator, kinds: Sequence[Kind]) -> tuple[DType, ...]:
    try:
        return entry.promote(kinds)
    except TypeError as error:
        names = " and ".join(getattr(kind, "__name__", str(kind)) for kind in kinds)
        message = f"{entry.name} does not take {names}; convert with .astype(). NumPy says: {error}"
        raise DTypeError(at_user_line(message)) from None


def _widened_for_comparison(operand: Any, other: Kind) -> Kind:
    """NumPy compares an integer array with any Python int, even one that does not fit it."""
    if isinstance(other, type) or other.kind not in "iu":
        return int
    if isinstance(operand, Scalar):
        return np.dtype(np.int64)
    if np.iinfo(other).min <= operand <= np.iinfo(other).max:
        return int
    return np.dtype(
        np.int64 if abs(operand) < 2**63 else np.uint64 if operand >> 64 == 0 else float
    )


def _promotes_alike(entry: Operator, kinds: Sequence[Kind], place: int, kind: Kind) -> bool:
    try:
        return entry.promote([*kinds[:place], kind, *kinds[place + 1 :]]) == entry.promote(kinds)
    except TypeError:
        return False


def elementwise(entry: Operator, *operands: Any) -> SymbolicArray:
    recording = recording_of(operands)
    recording.count()
    known = [None if weak_kind(x) else node_of(recording, x) for x in operands]
    kinds: list[Kind] = [
        node.dtype if node else weak_kind(x) or float
        for x, node in zip(operands, known, strict=True)
    ]
    if entry.name in _COMPARISONS and int in [weak_kind(x) for x in operands]:
        place = [weak_kind(x) for x in operands].index(int)
        kinds[place] = _widened_for_comparison(operands[place], kinds[1 - place])
    *types, dtype = promoted(entry, kinds)

    def number(place: int) -> Node:
        x, own = operands[place], types[place]
        if not isinstance(x, Scalar):
            return Literal("literal", (), own, (), typed(x, own), recording.has_read_size)
        others = (kind for kind in (int, float) if _promotes_alike(entry, kinds, place, kind))
        return x.node(own, list(others) if own.kind == "f" else ())

    nodes = [node or number(place) for place, node in enumerate(known)]
    try:
        shape = np.broadcast_shapes(*(node.shape for node in nodes))
    except ValueError:
        shapes = " and ".join(str(node.shape) for node in nodes)
        message = (
            f"{entry.name} cannot broadcast {shapes}: from the right, sizes must match or be 1."
        )
        raise ShapeError(at_user_line(message)) from None
    made = Elementwise(entry.name, shape, dtype, tuple(nodes), entry, tuple(types))
    return SymbolicArray(recording, recording.shared(made))


def _not_negative(exponent: Any) -> Any:
    if exponent < 0:
        raise ValueError("Integers have no negative powers. Convert with .astype().")
    return exponent


@functools.cache
def _takes_root(dtype: DType) -> bool:
    """Whether np.power has a shortcut to sqrt, which depends on the dtype and NumPy's version."""
    with np.errstate(invalid="ignore"):
        return bool(np.isnan(np.power(np.full(2, -np.inf, dtype), dtype.type(0.5))).all())


def _power(base: Any, exponent: Any) -> SymbolicArray:
    result = elementwise(OPERATORS["power"], base, exponent)
    power = result.node.inputs[1]
    if result.dtype.kind == "f":
        may_be_half = power.value == 0.5 if isinstance(power, Literal) else not power.shape
        if may_be_half and _takes_root(result.dtype):
            return elementwise(POWER_OR_ROOT, base, exponent)
    elif isinstance(exponent, Scalar):
        return elementwise(OPERATORS["power"], base, Scalar.of(_not_negative, [exponent]))
    elif isinstance(power, Literal) and power.value < 0:
        raise DTypeError(at_user_line("Integers have no negative powers. Convert with .astype()."))
    return result


def _why_unchangeable(out: Any) -> str | None:
    if np.isscalar(out):
        return "a scalar"
    if not isinstance(out, SymbolicArray):
        return "a plain NumPy array, which cannot hold a tensor"
    if out.is_argument:
        return "an argument, which belongs to the caller"
    return "a view, or has had a view taken of it" if out.is_shared else None


def overwrite(out: Any, result: SymbolicArray) -> Any:
    """`y += x`, on a value that the function made itself."""
    if why := _why_unchangeable(out):
        message = (
            f"clfuse cannot change this array in place: it is {why}. Write `y = y + x` in place "
            "of `y += x` or out=."
        )
        raise UnsupportedError(at_user_line(message))
    if result.node.shape != out.node.shape:
        result = tensor(lambda node: views.copy(views.broadcast(node, out.shape)), result)
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise DTypeError(
            at_user_line(f"A {result.dtype} result cannot replace a {out.dtype} tensor.")
        )
    if result.dtype != out.dtype:
        result = elementwise(cast_to(out.dtype, False), result)
    out.node = result.node
    return out

"""The stand-ins that a user's function is called on. NumPy's protocols turn them into a graph."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from clfuse.core.errors import DTypeError, OptionError, ShapeError, UnsupportedError, at_user_line
from clfuse.core.layout import DType, element_type
from clfuse.graph import roots, views
from clfuse.graph.nodes import Elementwise, HostValue, Input, Literal, Node, Scalars
from clfuse.graph.operators import OPERATORS, Kind, Operator, cast_to
from clfuse.graph.recording import Recording

# Filled by `numpy_api`: NumPy's functions, and the array methods of the same names.
FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_REDUCTIONS = {np.add: "sum", np.maximum: "max", np.minimum: "min"}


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
        elif ufunc.__name__ in OPERATORS:
            result = elementwise(OPERATORS[ufunc.__name__], *inputs)
        else:
            raise unsupported(name)
        return result if out is None else _overwrite(out, result)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if func not in FUNCTIONS:
            raise unsupported(f"{func.__module__.replace('numpy', 'np')}.{func.__name__}")
        return FUNCTIONS[func](*args, **kwargs)

    def _no_value(self, *_: Any, **__: Any) -> NoReturn:
        raise UnsupportedError(
            at_user_line(
                f"{self!r} has no value while the function is being fused, so Python cannot "
                "branch on it or convert it. Use np.where(condition, a, b) in place of `if`, "
                "& | ~ for and, or, not, and NumPy's functions in place of those of `math`. For "
                "a size or an axis, use a constant rather than an argument."
            )
        )

    __bool__ = __float__ = __int__ = __index__ = __array__ = _no_value

    def __round__(self, ndigits: int = 0) -> Any:
        return METHODS["round"](self, ndigits)


class SymbolicArray(Symbolic):
    def __init__(self, recording: Recording, node: Node) -> None:
        self.recording, self.node = recording, node
        # NumPy would show a change in place through every view, and into the caller's array.
        self.is_shared = isinstance(node, Input)

    def __repr__(self) -> str:
        return f"The {self.dtype} tensor of shape {self.shape}"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.node.shape

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> SymbolicArray:
        return view(views.transpose, self)

    @property
    def mT(self) -> SymbolicArray:
        return view(views.swapaxes, self, -1, -2)

    def __len__(self) -> int:
        if not self.shape:
            raise ShapeError(at_user_line("A 0-d tensor has no length."))
        return self.shape[0]

    def __iter__(self) -> Iterator[SymbolicArray]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> SymbolicArray:
        return view(views.index, self, key)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise unsupported("assignment to part of a tensor", "Build a new one with np.where")

    def __pow__(self, exponent: Any) -> Any:
        # As on NumPy's arrays, these three powers of a float are other functions.
        if self.dtype.kind == "f" and type(exponent) in (int, float) and exponent in (2, 0.5, -1):
            return {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}[exponent](self)
        return (
            np.square(self) if type(exponent) is int and exponent == 2 else np.power(self, exponent)
        )

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return lambda *args, **options: METHODS[name](self, *args, **options)
        if hasattr(np.ndarray, name) and not name.startswith("_"):
            raise unsupported(f"the array attribute .{name}")
        raise AttributeError(f"A tensor has no attribute {name!r}.")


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
        self._nodes: dict[DType, Node] = {}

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
        return cls(
            recording_of(operands),
            f"from_{scalars[0].name.removeprefix('from_')}",
            example,
            compute,
        )

    def node(self, dtype: DType) -> Node:
        if dtype not in self._nodes:
            name = self.name
            self._nodes[dtype] = HostValue(
                name, (), dtype, (), lambda given: typed(self.compute(given), dtype, name)
            )
        return self._nodes[dtype]


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
for _name in [*_ARITHMETIC, "and", "or", "xor", "lshift", "rshift"]:
    _operation = getattr(operator, f"__{_name}__")
    setattr(Scalar, f"__{_name}__", _python(_operation, f"__{_name}__"))
    setattr(Scalar, f"__i{_name}__", _python(_operation, f"__{_name}__"))
    setattr(Scalar, f"__r{_name}__", _python(_operation, f"__r{_name}__", reflected=True))
for _name in ["neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne"]:
    setattr(Scalar, f"__{_name}__", _python(getattr(operator, f"__{_name}__"), f"__{_name}__"))


def is_number(value: Any) -> bool:
    return isinstance(value, Scalar | int | float | np.integer | np.floating | np.bool_)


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
    return SymbolicArray(recording, build(*(node_of(recording, operand) for operand in operands)))


def view(arrange: Callable[..., Node], source: Any, *args: Any) -> SymbolicArray:
    result = tensor(lambda node: arrange(node, *args), source)
    result.is_shared = source.is_shared = True
    return result


def weak_kind(operand: Any) -> type | None:
    """`int` or `float` for a number that takes its dtype from the other operands."""
    example = operand.example if isinstance(operand, Scalar) else operand
    if isinstance(example, bool | np.generic):
        return None
    return next((kind for kind in (int, float) if isinstance(example, kind)), None)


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
    nodes = [
        node
        or (
            x.node(kind)
            if isinstance(x, Scalar)
            else Literal("literal", (), kind, (), typed(x, kind))
        )
        for x, node, kind in zip(operands, known, types, strict=True)
    ]
    exponent = nodes[-1].value if isinstance(nodes[-1], Literal) else 0
    if entry.name == "power" and dtype.kind != "f" and exponent < 0:
        raise DTypeError(at_user_line("Integers have no negative powers. Convert with .astype()."))
    try:
        shape = np.broadcast_shapes(*(node.shape for node in nodes))
    except ValueError:
        shapes = " and ".join(str(node.shape) for node in nodes)
        message = (
            f"{entry.name} cannot broadcast {shapes}: from the right, sizes must match or be 1."
        )
        raise ShapeError(at_user_line(message)) from None
    return SymbolicArray(
        recording, Elementwise(entry.name, shape, dtype, tuple(nodes), entry, tuple(types))
    )


def _overwrite(out: Any, result: SymbolicArray) -> SymbolicArray:
    """`y += x`, on a value that the function made itself."""
    if not isinstance(out, SymbolicArray) or out.is_shared:
        remedy = "Write `y = y + x` in place of `y += x` or out=: inputs and views never change"
        raise UnsupportedError(at_user_line(f"clfuse cannot change this array in place. {remedy}."))
    if result.shape != out.shape:
        raise ShapeError(
            at_user_line(f"A {result.shape} result cannot replace a {out.shape} tensor.")
        )
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise DTypeError(
            at_user_line(f"A {result.dtype} result cannot replace a {out.dtype} tensor.")
        )
    if result.dtype != out.dtype:
        result = elementwise(cast_to(out.dtype, False), result)
    out.node = result.node
    return out

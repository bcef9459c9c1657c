"""Numbers: the stand-in for a scalar argument, and Python's weakly typed constants."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from clfuse.core.errors import DTypeError, OptionError, at_user_line
from clfuse.core.layout import DType
from clfuse.graph.arithmetic import Formula
from clfuse.graph.nodes import HostValue, Node, Scalars
from clfuse.graph.operators import Kind
from clfuse.graph.recording import Recording
from clfuse.graph.stand_in import BINARY, METHODS, Symbolic, recording_of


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

    def description(self) -> str:
        return f"The scalar {self.name}"

    @classmethod
    def of(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Scalar:
        scalars = [operand for operand in operands if isinstance(operand, Scalar)]

        recording = recording_of(operands)
        recording.count()

        def apply(given: Iterable[Any]) -> Any:
            values = iter(given)
            try:
                with np.errstate(all="ignore"):
                    return function(
                        *(next(values) if isinstance(x, Scalar) else x for x in operands)
                    )
            except (ArithmeticError, TypeError, ValueError) as error:
                raise OptionError(
                    f"Arithmetic on the scalar {scalars[0].name} failed: {error}"
                ) from None

        example = apply(scalar.example for scalar in scalars)
        if not is_number(example):
            message = f"Arithmetic on the scalar {scalars[0].name} gives {example!r}"
            raise DTypeError(at_user_line(message + ", and kernels take only real numbers."))
        name = f"from_{scalars[0].name.removeprefix('from_')}"
        return cls(recording, name, example, Formula(apply, [x.compute for x in scalars]))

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
                    "cf.fuse again with these arguments." + where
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
            return getattr(METHODS["copy"](self), name)
        if callable(found):
            return lambda *args: Scalar.of(lambda x, *more: getattr(x, name)(*more), [self, *args])
        return Scalar.of(operator.attrgetter(name), [self])


for _name in ["floor", "ceil", "trunc"]:
    setattr(Scalar, f"__{_name}__", _python(getattr(math, _name), f"__{_name}__"))
for _name in BINARY:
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


def weak_kind(operand: Any) -> type | None:
    """`int` or `float` for a number that takes its dtype from the other operands."""
    if isinstance(operand, bool | np.generic):
        return None
    return next((kind for kind in (int, float) if isinstance(operand, kind)), None)


def _kind(number: Any) -> Kind:
    return weak_kind(number) or np.asarray(number).dtype

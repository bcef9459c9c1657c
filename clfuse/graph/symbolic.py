"""The stand-in for an array."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, at_user_line
from clfuse.core.layout import DType, element_type
from clfuse.graph import views
from clfuse.graph.nodes import Node
from clfuse.graph.recording import Recording
from clfuse.graph.scalars import Scalar
from clfuse.graph.stand_in import BINARY, METHODS, Symbolic, forwarded, recording_of, unsupported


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

    __getitem__ = forwarded("__getitem__")
    __setitem__ = forwarded("__setitem__")
    __pow__ = forwarded("__pow__")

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


for _name in BINARY:
    setattr(SymbolicArray, f"__i{_name}__", forwarded(f"__i{_name}__"))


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


def sharing(result: SymbolicArray, source: Any) -> SymbolicArray:
    if isinstance(source, SymbolicArray) and not source.is_scalar:
        result.is_shared = source.is_shared = True
    return result


def view(arrange: Callable[..., Node], source: Any, *args: Any) -> SymbolicArray:
    result = tensor(lambda node: arrange(node, *args), source)
    result.is_scalar &= np.isscalar(source)
    return sharing(result, source)

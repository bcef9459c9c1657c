"""The stand-in for an array."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, at_user_line
from clfuse.core.layout import Array, DType, Layout, element_type
from clfuse.graph import views
from clfuse.graph.evaluate import evaluate
from clfuse.graph.keys import is_cell
from clfuse.graph.memory import Arrangement, ArrayMemory, Doubt, Order, descends, strides_of
from clfuse.graph.nodes import Node, View, memory_layout
from clfuse.graph.recording import Recording
from clfuse.graph.scalars import Scalar
from clfuse.graph.stand_in import (
    BINARY,
    MAKE,
    METHODS,
    Symbolic,
    forwarded,
    method,
    recording_of,
    refused,
    unsupported,
)


class SymbolicArray(Symbolic):
    """An array, or with `is_scalar` a NumPy scalar, as most operators give for a 0-d result."""

    def __init__(
        self,
        recording: Recording,
        node: Node,
        is_scalar: bool = True,
        is_argument: bool = False,
        order: Order = None,
    ) -> None:
        self.recording, self.memory = recording, ArrayMemory(recording, node, order)
        self.is_scalar = is_scalar and not node.shape
        self.is_writeable = True
        # `cf.fuse` changes neither an argument, nor a view or what has one.
        self.is_argument, self.is_shared = is_argument, False
        self.viewed: SymbolicArray | None = None  # the array that it is a view of, at any remove
        self._place: Arrangement | None = None
        self._node, self._writes_seen = node, 0

    def move_to(self, memory: ArrayMemory, place: Arrangement) -> None:
        """Become a view of these cells, which hold its values now."""
        self.memory, self._place, self._writes_seen = memory, place, memory.writes

    @property
    def place(self) -> Arrangement:
        return self._place or self.memory.whole

    @property
    def layout(self) -> Layout:
        return memory_layout(self.place.cells)

    @property
    def cells(self) -> Layout | None:
        """Where it lies in its memory's node, unless it is that."""
        return self._place and memory_layout(self._place.cells)

    @property
    def node(self) -> Node:
        """Its value now."""
        whole, writes = self.memory.node, self.memory.writes
        if self._place is None:
            return whole
        if self._writes_seen != writes:
            node = self.recording.shared(self.memory.read(memory_layout(self._place.cells)))
            self._node, self._writes_seen = node, writes
        return self._node

    def source(self) -> Node:
        return self.node

    @property
    def is_row_major(self) -> bool:
        """Whether what NumPy computes from it is sure to be."""
        if self._place is None and self.memory.order == "C":
            return True
        steps = strides_of(self.place.real)
        return descends(steps) and (self.memory.order is not None or len(steps) < 2)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` and `np.isscalar` go by."""
        return self.dtype.type if self.is_scalar else np.ndarray

    def description(self) -> str:
        return f"The {self.dtype} tensor of shape {self.shape}"

    @property
    def shape(self) -> tuple[int, ...]:
        self.recording.has_read_size = True
        return self._node.shape

    @shape.setter
    def shape(self, _: Any) -> None:
        raise unsupported("assignment to .shape", "Write x = x.reshape(shape)")

    @property
    def quiet_shape(self) -> tuple[int, ...]:
        """For clfuse's own checks, from which no number in the graph can come."""
        return self._node.shape

    @property
    def dtype(self) -> DType:
        return self._node.dtype

    @property
    def ndim(self) -> int:
        return len(self._node.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def T(self) -> SymbolicArray:
        return view(views.transpose, self)

    @property
    def mT(self) -> SymbolicArray:
        return view(views.swapaxes, self, -1, -2)

    @property
    def real(self) -> SymbolicArray:
        return self

    @property
    def imag(self) -> Any:
        zero = self.recording.capture(self.dtype.type(0))
        zeros = tensor(lambda node: views.copy(zero, node.shape), self)
        zeros.is_scalar, zeros.is_writeable = self.is_scalar, False
        return zeros

    def __len__(self) -> int:
        if not self.shape:
            raise DTypeError(at_user_line("A 0-d tensor has no length."))
        return self.shape[0]

    def __iter__(self) -> Iterator[SymbolicArray]:
        return (self[index] for index in range(len(self)))

    flat = property(forwarded("flat"), lambda a, value: a.flat.__setitem__(..., value))
    __getitem__ = forwarded("__getitem__")
    __setitem__ = forwarded("__setitem__")
    __delitem__ = forwarded("__delitem__")
    __pow__ = forwarded("__pow__")

    def __round__(self, ndigits: int = 0) -> Any:
        return METHODS["round"](self, ndigits)

    def __copy__(self, memo: Any = None) -> Any:
        return METHODS["copy"](self)

    __deepcopy__ = __copy__

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return functools.partial(forwarded(name), self)
        if hasattr(np.ndarray, name) and not name.startswith("_"):

            def refuse(*_: Any, **__: Any) -> Any:
                raise refused("the array attribute ", name)

            if callable(getattr(np.ndarray, name)):
                return functools.partial(method(name, refuse), self)
            refuse()
        raise AttributeError(f"A tensor has no attribute {name!r}.")


for _name in (*BINARY, "matmul"):
    setattr(SymbolicArray, f"__i{_name}__", forwarded(f"__i{_name}__"))


def node_of(recording: Recording, operand: Any) -> Node:
    if isinstance(operand, Scalar):
        return operand.node(element_type(np.asarray(operand.example).dtype))
    if recording.may_mutate and type(operand) in (list, tuple):
        operand = MAKE["array"](operand)  # It may hold tensors.
    return operand.node if isinstance(operand, SymbolicArray) else recording.capture(operand)


def _is_row_major(operand: Any) -> bool:
    if isinstance(operand, SymbolicArray):
        return operand.is_row_major
    if not isinstance(operand, np.ndarray):
        return True
    return descends(
        [step for size, step in zip(operand.shape, operand.strides, strict=True) if size > 1]
    )


def computed(recording: Recording, node: Node, operands: Sequence[Any]) -> SymbolicArray:
    """A new array. NumPy's are row-major if their operands are, and else follow many rules."""
    is_sure = recording.may_mutate and all(map(_is_row_major, operands))
    return SymbolicArray(recording, recording.shared(node), order="C" if is_sure else None)


def tensor(build: Callable[..., Node], *operands: Any) -> SymbolicArray:
    """The tensor for the node that `build` makes of the operands' nodes."""
    recording = recording_of(operands)
    recording.count()
    return computed(recording, build(*(node_of(recording, x) for x in operands)), operands)


def copied(source: Any) -> SymbolicArray:
    """A new array with the same values. That of a part does not keep the whole alive."""
    recording = recording_of([source])

    def build(node: Node) -> Node:
        is_part = isinstance(node, View) and not views.is_whole_reshape(node)
        return views.copy(node) if is_part and recording.may_mutate else node

    return tensor(build, source)


def is_contiguous(x: SymbolicArray) -> bool:
    return Layout(memory_layout(x.place.real).axes).is_dense


_UNKNOWN_LAYOUT = (
    "Whether this gives a view or a copy depends on how NumPy lays out the array's memory, and the "
    "answer depends on that, as one of the two is changed later, or both are returned. Take the "
    "array's .copy() first, which is row-major."
)


def doubt_sharing(result: SymbolicArray, source: SymbolicArray, why: str = _UNKNOWN_LAYOUT) -> None:
    """The two may share memory in NumPy, so after a change to one the other is refused."""
    refusal = at_user_line(why)
    if source.memory.doubt is None:
        source.memory.join(Doubt(refusal))
    assert source.memory.doubt
    result.memory.join(source.memory.doubt)
    result.memory.order = None
    result.memory.frozen = source.memory.frozen if source.is_writeable else refusal


def view(
    arrange: Callable[..., Node], source: Any, *args: Any, needs_contiguous: bool = False
) -> SymbolicArray:
    """A view that shares the source's memory, or a copy where NumPy's strides allow no view."""
    result = tensor(lambda node: arrange(source.recording.views.source(node), *args), source)
    result.is_scalar &= np.isscalar(source)
    if np.isscalar(source) or not isinstance(source, SymbolicArray):
        return result
    result.is_shared = source.is_shared = True
    if not result.recording.may_mutate:
        return result
    memory, place = source.memory, source.place.arranged(lambda node: arrange(node, *args))
    is_view = memory.holds(place.real) and all(len(a) == 1 for a in memory_layout(place.real).axes)
    is_view &= not needs_contiguous or is_contiguous(source)
    if is_view and memory.holds(place.cells):
        result.move_to(memory, place)
        result.viewed, result.is_writeable = whole(source), source.is_writeable
    elif is_view or memory.order is None:
        doubt_sharing(result, source)
    else:
        result.memory.order = "C"
    return result


def indexed(a: SymbolicArray, key: Any) -> SymbolicArray:
    """`a[key]`, for ints, slices, None and `...`. A single cell is a scalar, and no view."""
    if not is_cell(key, a.ndim):
        result = view(views.index, a, key)
        result.is_scalar = False
        return result
    return copied(tensor(lambda node: views.index(node, key), a))


def whole(x: SymbolicArray) -> SymbolicArray:
    """The argument or new array that `x` is, or is a view of."""
    return x if x.viewed is None else x.viewed


def replay(x: SymbolicArray, array: Array) -> Array:
    """The view of a real array that `x` is of `whole(x)`."""
    if x.viewed is None:
        return array
    (found,) = evaluate({"": x.place.cells}, {}, {x.viewed.place.cells: array}).values()
    return found.view()

"""`x[mask]`, whose length depends on values. It is kept as all of `x`, together with the mask."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from clfuse.core.errors import UnsupportedError, at_user_line
from clfuse.core.layout import DType
from clfuse.graph.keys import is_basic, parts_of
from clfuse.graph.nodes import HostValue, Input, Literal, Node, View
from clfuse.graph.stand_in import METHODS, Symbolic, forwarded
from clfuse.graph.symbolic import SymbolicArray, indexed

_MAX_COMPARED = 256
_REMEDY = (
    "A selection can take elementwise steps, be reduced, or be assigned through the same mask. "
    "For anything else use np.where, and mask.sum() for its length."
)


def _facts(node: Node) -> list[Any]:
    """What tells a node from another of its kind that has the same inputs."""
    if isinstance(node, Literal):
        return [node.dtype, node.value.tobytes()]
    if isinstance(node, View):
        return [node.layout]
    names = (field.name for field in dataclasses.fields(node))
    return [getattr(node, name) for name in names if name not in ("inputs", "number")]


def are_alike(first: Node, second: Node) -> bool:
    """Whether they are the same steps on the same values, as in `x[x > 0] = y[x > 0]`."""
    pending = [(first, second)]
    for _ in range(_MAX_COMPARED):
        if not pending:
            return True
        a, b = pending.pop()
        if a is b:
            continue
        if type(a) is not type(b) or isinstance(a, Input | HostValue) or _facts(a) != _facts(b):
            return False
        if isinstance(a, View) and isinstance(b, View):
            pending.append((a.base, b.base))
        else:
            pending += zip(a.inputs, b.inputs, strict=True)
    return False


class Selection(Symbolic):
    """The mask's axes stand at `axis` in `full`, in place of the one axis that NumPy would give."""

    def __init__(self, full: SymbolicArray, mask: Node, axis: int) -> None:
        self.recording, self.full, self.mask, self.axis = full.recording, full, mask, axis
        self._made_at = at_user_line("")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` goes by."""
        return np.ndarray

    def description(self) -> str:
        return f"The {self.dtype} cells that a mask selects"

    @property
    def dtype(self) -> DType:
        return self.full.dtype

    @property
    def ndim(self) -> int:
        return self.axis + 1 + self.trailing

    @property
    def trailing(self) -> int:
        """How many axes follow the selected one."""
        return self.full.ndim - self.axis - len(self.mask.shape)

    @property
    def where(self) -> SymbolicArray:
        """The mask, as it broadcasts to `full`."""
        return indexed(
            SymbolicArray(self.recording, self.mask, False), (..., *[None] * self.trailing)
        )

    def source(self) -> Node:
        return self.mask

    def refuse(self, what: str, is_at_its_making: bool = False) -> NoReturn:
        message = (
            f"clfuse cannot fuse {what}: what a mask selects has a shape that depends on the "
            f"values. {_REMEDY}"
        )
        located = message + self._made_at if is_at_its_making else at_user_line(message)
        raise self.recording.refuse(UnsupportedError(located), [self.mask])

    def aligned(self, operand: Any) -> Any:
        """An operand that broadcasts with this selection, as one that broadcasts with `full`."""
        if isinstance(operand, Selection):
            if operand.trailing != self.trailing or not are_alike(operand.mask, self.mask):
                self.refuse("a step on the selections of two masks, or along different axes")
            return operand.full
        if not isinstance(operand, Symbolic | int | float):
            operand = np.asarray(operand)
        if (axis := getattr(operand, "ndim", 0) - 1 - self.trailing) < 0:
            return operand
        shape = operand.shape
        if shape[axis] != 1:
            self.refuse(f"a step that matches a selection with an array of shape {shape}")
        return operand.reshape(shape[:axis] + (1,) * len(self.mask.shape) + shape[axis + 1 :])

    def holding(self, full: SymbolicArray, trailing: int) -> Selection:
        """The same selection from another tensor."""
        full.is_scalar = False
        return Selection(full, self.mask, full.ndim - trailing - len(self.mask.shape))

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        # The function may have returned by now.
        self.refuse("a selection that is returned, stored or used as a whole array", True)

    def __len__(self) -> NoReturn:
        self.refuse("the length of a selection")

    def __iter__(self) -> NoReturn:
        self.refuse("a loop over a selection")

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return forwarded("on a selection")(self, func, args, kwargs)

    __getitem__ = forwarded("part of a selection")

    def __setitem__(self, key: Any, value: Any) -> None:
        if not is_basic(key):
            self.refuse("assignment through an index array or a mask on a selection")
        part = self[key]
        part.full[...] = part.aligned(value)

    def __pow__(self, exponent: Any) -> Any:
        return cell_by_cell(operator.pow, [self, exponent], {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"A tensor has no attribute {name!r}.")
        if name not in METHODS or not hasattr(np, name):
            self.refuse(f"the .{name} of a selection")
        return lambda *args, **options: self.__array_function__(
            getattr(np, name), (), (self, *args), options
        )


def selection_among(values: Sequence[Any]) -> Selection | None:
    return next((x for x in values if isinstance(x, Selection)), None)


def cell_by_cell(function: Callable[..., Any], args: Sequence[Any], options: dict[str, Any]) -> Any:
    """An elementwise step, taken on all cells. Those that are not selected are never seen."""
    out = parts_of(options.get("out"))[0]
    first = selection_among([*args, *options.values(), out])
    assert first is not None

    def own(value: Any) -> Any:
        is_operand = isinstance(value, Symbolic | np.ndarray | list)
        return first.aligned(value) if is_operand else value

    options = {name: own(value) for name, value in options.items() if name != "out"}
    if out is None:
        result = function(*map(own, args), **options)
        results = result if type(result) is tuple else [result]
        found = tuple(first.holding(x, first.trailing) for x in results)
        return found if type(result) is tuple else found[0]
    if not isinstance(out, Selection):
        first.refuse("a step that puts a selection into a whole array")
    function(*map(own, args), out=own(out), **options)
    return out

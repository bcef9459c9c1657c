"""The state of one call of a user's function on symbolic tensors."""

import contextlib
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from clfuse.core.errors import ClfuseError, LimitError, Line, at_user_line, user_line
from clfuse.core.layout import Array, Spec
from clfuse.graph.constants import Constants
from clfuse.graph.foreign import values_of
from clfuse.graph.moves import ViewCounter
from clfuse.graph.nodes import (
    Captured,
    Check,
    Elementwise,
    HostValue,
    Input,
    Literal,
    Node,
    Reduce,
    base_of,
    next_number,
)

MAX_OPERATORS = 100_000

_current: ContextVar["Recording | None"] = ContextVar("recording", default=None)
# While a function runs as the reference for its kernels, the jitted ones that it calls are plain.
is_reference = ContextVar("is_reference", default=False)


def current() -> "Recording | None":
    """That of the function which this thread is running on stand-ins, if any."""
    return _current.get()


@contextlib.contextmanager
def as_reference() -> Iterator[None]:
    token = is_reference.set(True)
    try:
        yield
    finally:
        is_reference.reset(token)


def is_ours(name: str) -> bool:
    """Whether it is like the name of a result or of a temporary."""
    return bool(re.fullmatch(r"out\d*|tmp\d+", name))


def free_name(wanted: str, taken: set[str]) -> str:
    """Claim `wanted`, with underscores added until it is free and like no result's name."""
    while wanted in taken or is_ours(wanted):
        wanted += "_"
    taken.add(wanted)
    return wanted


def _names_in_scope(fn: Callable[..., Any]) -> dict[int, str]:
    if not inspect.isfunction(fn):
        return {}
    scope = {name: fn.__globals__.get(name) for name in fn.__code__.co_names}
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable may have no value yet.
            scope[name] = cell.cell_contents
    return {id(value): name for name, value in scope.items()}


class Recording:
    """`stand_ins` take the place of the captured arrays, in the order of their capture."""

    def __init__(
        self, fn: Callable[..., Any], taken: set[str], stand_ins: Iterable[Array] = ()
    ) -> None:
        self.taken = taken
        self.captured: list[Captured] = []
        self.checks: list[Check] = []
        self.indices_checked: set[tuple[Node, int]] = set()
        self.lines: list[tuple[int, Line | None]] = []  # as `Graph.lines`
        self.views = ViewCounter()
        self.is_open = True
        self.watcher: Any = None  # the trace function that looks at the user's code
        self.built_ins: Any = None  # those that the copy of a jitted function runs with
        self.may_mutate = False
        self.has_read_size = False
        self.refusal: ClfuseError | None = None
        self.wanted: Sequence[Any] = ()  # the nodes and scalars whose values would have avoided it
        self.constants = Constants(taken)
        self.is_inside_operator = False
        self._scope = _names_in_scope(fn)
        self._stand_ins = iter(stand_ins)
        self._by_id: dict[int, tuple[Input, Array]] = {}
        self._made: dict[tuple[Any, ...], Node] = {}

    @contextlib.contextmanager
    def as_current(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def shared(self, node: Node) -> Node:
        """An earlier node that is the same reduction, or the same step on one, or else this.

        So `x.var(1)` takes its mean, and its differences from it, from `x - x.mean(1, ...)`.
        """
        if self.may_mutate:
            node = self.constants.folded(node)
        if isinstance(node, Reduce):
            return self._made.setdefault((node.name, node.inputs, node.axes, node.keepdims), node)
        if isinstance(node, Elementwise) and any(isinstance(x, Reduce) for x in node.inputs):
            key = (id(node.operator), node.inputs, node.operand_types, node.dtype)
            return self._made.setdefault(key, node)
        return node

    def count(self) -> None:
        """Note an operator, before its nodes are made."""
        self.lines.append((next_number(), user_line()))
        if len(self.lines) > MAX_OPERATORS:
            self.refuse_loop(f"has over {MAX_OPERATORS:,} operators")

    def refuse_loop(self, excess: str, evidence: str = "") -> NoReturn:
        message = (
            f"With its loops unrolled, the function {excess}, which is the limit.{evidence} Give "
            "it fewer steps and call it in a loop, or work on whole arrays in place of an inner "
            "loop."
        )
        raise self.refuse(LimitError(at_user_line(message)))

    def require(self, node: Node, judge: Callable[[Array], None], size: int | None = None) -> None:
        """At each call, `judge` gets the node's values, and may raise."""
        is_given = isinstance(base_of(node), Input | HostValue)
        tensor = None if is_given else free_name(f"checked{len(self.checks)}", self.taken)
        self.checks.append(Check(node, judge, tensor, size))

    def raise_unless(
        self, node: Node, holds: Callable[[Array], Any], error: type[Exception], message: str
    ) -> None:
        """Where NumPy raises for some values, so does each call, at the user's line."""
        located = at_user_line(message)

        def judge(values: Array) -> None:
            if not holds(values):
                raise error(located)

        self.require(node, judge)

    def refuse(self, error: ClfuseError, wanted: Sequence[Any] = ()) -> ClfuseError:
        """Keep the first refusal, since NumPy or the function may catch it, or raise another."""
        self.refusal = self.refusal or error
        if self.refusal is error:
            self.wanted = self.wanted or wanted
        return error

    def capture(self, value: Any) -> Node:
        """A copy of an array, list or number that the function takes from its surroundings."""
        what = f"the number {value}" if isinstance(value, complex) else "a captured value"
        array = values_of(value, self._scope.get(id(value), what))
        if not array.ndim:
            return Literal("literal", (), array.dtype, (), array[()], self.has_read_size)
        node, seen = self._by_id.get(id(value), (None, array))
        if node and seen.shape == array.shape and seen.tobytes() == array.tobytes():
            return node
        name = free_name(self._scope.get(id(value), f"const{len(self.captured)}"), self.taken)
        stand_in = next(self._stand_ins, None)
        copy = np.array(array, order="C") if stand_in is None else stand_in
        spec = Spec(copy.shape, copy.dtype)
        node = Input(name, spec.shape, spec.dtype, (), spec, copy)
        self._by_id[id(value)] = node, copy if stand_in is None else array
        self.captured.append(Captured(node, copy, value))
        return node

"""Branches, loops and barriers: the `with` blocks of `KernelWriter`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

from clfuse.core.errors import WriterError, whole_number
from clfuse.core.layout import DType
from clfuse.ir import nodes as ir
from clfuse.ir.opcodes import Opcode
from clfuse.writer.builder import Builder, misuse
from clfuse.writer.tile import Tile, values_of
from clfuse.writer.value import Value, named

T = TypeVar("T")
Index = Tile | int


class Control:
    def __init__(self) -> None:
        self._builder = Builder()
        # The `if` that an `elif` may continue, and the conditions of its branches so far.
        self._last_if: ir.Statement | None = None
        self._last_tests: list[Value] = []
        self._guards: list[Value] = []  # whatever decides whether an item gets here
        self._barriers: list[tuple[list[Value], WriterError]] = []
        self._some_returned = False
        self._unopened: list[WriterError] = []
        self._longest_step = 1

    def _scalar(self, what: str, operand: Any, dtype: DType) -> Value:
        (value,) = values_of(self._builder, operand, dtype=dtype)
        if (value.shape, value.dtype) != ((1, 1), dtype):
            remedy = " Use w.select() to choose cell by cell." if dtype == ir.BOOL else ""
            raise misuse(f"{what} needs a 1×1 {dtype} tile, but got {operand!r}.{remedy}")
        return value

    def _needing_with(
        self, what: str, block: AbstractContextManager[T]
    ) -> AbstractContextManager[T]:
        forgotten = misuse(f"w.{what}() does nothing on its own. Write `with w.{what}(...):`.")
        self._unopened.append(forgotten)

        @contextmanager
        def opened() -> Iterator[T]:
            self._unopened.remove(forgotten)
            with block as value:
                yield value

        return opened()

    def _take_back_last_if(self, what: str) -> tuple[ir.Branch, ...]:
        """The steps of working out the new condition then stand before the whole statement."""
        entries = self._builder.block.entries
        last = next((entry for entry in reversed(entries) if not _is_a_step(entry)), None)
        if not isinstance(last, ir.If) or last is not self._last_if:
            raise misuse(
                f"w.{what}() must come right after a w.if_() or w.elif_() block. Load or name "
                "what its condition needs before the w.if_()."
            )
        entries.remove(last)
        return last.branches

    @contextmanager
    def _branch(self, what: str, condition: Any) -> Iterator[None]:
        builder, outer = self._builder, self._guards
        test = None if what == "else_" else self._scalar(what, condition, ir.BOOL)
        earlier = () if what == "if_" else self._take_back_last_if(what)
        tests = self._last_tests * bool(earlier) + ([test] if test else [])
        spelt, self._guards = test.at() if test else None, outer + tests
        with builder.nested(divergent=any(each.varies for each in tests)) as block:
            yield
        builder.emit(ir.If((*earlier, ir.Branch(spelt, block.body))))
        added = builder.block.entries[-1]
        self._last_if = added if test and isinstance(added, ir.If) else None
        self._last_tests, self._guards = tests, outer

    def if_(self, condition: Tile) -> AbstractContextManager[None]:
        """`with w.if_(row < M):` runs its block only where the condition holds."""
        return self._needing_with("if_", self._branch("if_", condition))

    def elif_(self, condition: Tile) -> AbstractContextManager[None]:
        """A further branch, right after an `if_` or `elif_` block."""
        return self._needing_with("elif_", self._branch("elif_", condition))

    def else_(self) -> AbstractContextManager[None]:
        """The last branch, right after an `if_` or `elif_` block."""
        return self._needing_with("else_", self._branch("else_", None))

    @contextmanager
    def _loop(
        self, name: str, start: Index, stop: Index, step: int, unroll: bool, advance: Opcode
    ) -> Iterator[Tile]:
        builder, outer, barriers_before = self._builder, self._guards, len(self._barriers)
        first, last, stride = (self._scalar("for_", n, ir.INT) for n in (start, stop, step))
        if not stride.constant:
            raise misuse(f"The step of for_ is {step!r}, but must be a Python int other than 0.")
        self._guards = [*outer, first, last]
        is_scaled = advance != Opcode.ADD
        if not is_scaled:
            self._longest_step = max(self._longest_step, abs(int(stride.constant)))
        if last.reads:
            last = named("stop", last)
        bounds = first.at(), last.at(), stride.at()
        with builder.nested(loop=True, divergent=first.varies or last.varies) as block:
            multiple = ir.multiple_of(ir.Op(ir.INDEX, Opcode.ADD, (bounds[0], bounds[2])))
            counter = ir.Name(ir.INDEX, builder.name(name), 1 if is_scaled else multiple)
            value = Value(builder, (1, 1), ir.INT, lambda *_: counter)
            value.never_negative = is_scaled or (first.never_negative and stride.constant > 0)
            value.is_positive = is_scaled
            value.varies = first.varies
            yield Tile(value)
        # What came after a barrier in one round comes before it in the next.
        for guards, missed in self._barriers[barriers_before:]:
            if self._some_returned or any(guard.varies for guard in guards[len(outer) + 2 :]):
                raise missed
        self._guards = outer
        descends = stride.constant < 0 or advance == Opcode.DIV
        builder.emit(ir.For(counter, *bounds, block.body, unroll, descends, advance))

    def for_(
        self, name: str, start: Index, stop: Index, step: int = 1, *, unroll: bool = False
    ) -> AbstractContextManager[Tile]:
        """`with w.for_("k", 0, K) as k:` loops on the device over `range(start, stop, step)`."""
        return self._needing_with("for_", self._loop(name, start, stop, step, unroll, Opcode.ADD))

    def halving(self, name: str, start: Index, stop: int = 0) -> AbstractContextManager[Tile]:
        """`with w.halving("stride", 4) as s:` loops over 4, 2, 1: while `s` is above `stop`."""
        whole_number("The stop of halving", stop, 0)
        return self._needing_with("halving", self._loop(name, start, stop, 2, False, Opcode.DIV))

    def doubling(self, name: str, start: int, stop: Index) -> AbstractContextManager[Tile]:
        """`with w.doubling("stride", 1, 8) as s:` loops over 1, 2, 4: while `s` is below `stop`."""
        whole_number("The start of doubling", start, 1)
        if not isinstance(stop, Tile):  # Past this the counter would overflow, and never get there.
            whole_number("The stop of doubling", stop, 0, 2**30)
        return self._needing_with("doubling", self._loop(name, start, stop, 2, False, Opcode.MUL))

    def return_(self) -> None:
        """End this work-item."""
        self._some_returned |= self._builder.block.divergent
        self._builder.emit(ir.Return())

    def barrier(self, *, global_memory: bool = False) -> None:
        """Wait for the whole work-group, and show it its own stores to local memory.

        With `global_memory`, its stores to results too. Nothing orders two work-groups.
        """
        self._reached_by_all("a barrier")
        self._builder.emit(ir.Barrier(bool(global_memory)))

    def _reached_by_all(self, what: str) -> None:
        missed = misuse(
            f"Every item of a work-group must reach {what}, but some may miss this one. "
            "Move it out of the branch or loop that differs by item, and ahead of w.return_()."
        )
        if self._builder.block.divergent or self._some_returned:
            raise missed
        self._barriers.append((self._guards, missed))

    def _close(self) -> None:
        self._builder.block.is_open = False
        if self._unopened:
            raise self._unopened[0]


def _is_a_step(entry: object) -> bool:
    """Whether this is a temporary of the writer's own, or the place kept for one."""
    is_value = isinstance(entry, ir.Declare) and entry.value is not None
    return is_value or isinstance(entry, list)

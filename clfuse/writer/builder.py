"""A kernel body under construction: its open blocks, its names and its constants."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from clfuse.core.errors import WriterError, at_user_line
from clfuse.core.target import Target
from clfuse.ir import nodes as ir
from clfuse.ir.names import identifier

# A slot keeps the place where a value was made, in case it needs a variable there after all.
Slot = list["ir.Statement | Slot"]

_ROW = ir.Name(ir.INDEX, "i")


def misuse(message: str) -> WriterError:
    return WriterError(at_user_line(message))


def _flat(slot: Slot) -> Iterator[ir.Statement]:
    for entry in slot:
        if isinstance(entry, list):
            yield from _flat(entry)
        else:
            yield entry


@dataclass(eq=False)
class Block:
    entries: Slot = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    is_open: bool = True
    # When the innermost loop around this block began.
    loop_began: int = -1
    # Whether only some items of a work-group may get here.
    divergent: bool = False

    @property
    def body(self) -> ir.Body:
        return tuple(_flat(self.entries))


class Builder:
    def __init__(self) -> None:
        self.target = Target()
        self.blocks = [Block()]
        self.defines: dict[str, ir.Define] = {}
        self.tag = ""
        self._clock = itertools.count()
        self._every_name: set[str] = set()
        self._last_number: dict[str, int] = {}
        self._sizes: dict[tuple[str, int], ir.Size] = {}

    @property
    def block(self) -> Block:
        return self.blocks[-1]

    def now(self) -> int:
        return next(self._clock)

    def emit(self, statement: ir.Statement) -> None:
        if not self.block.is_open:
            raise misuse("This kernel is finished. Use its writer only inside build().")
        self.block.entries.append(replace(statement, tag=self.tag))

    def slot(self) -> Slot:
        slot: Slot = []
        self.block.entries.append(slot)
        return slot

    def name(self, wanted: str, *, everywhere: bool = False) -> str:
        """A free name, in the open blocks or else in the whole kernel."""
        if not isinstance(wanted, str):
            raise misuse(f'The first argument is a name, such as "acc", but got {wanted!r}.')
        taken = [self._every_name] if everywhere else [block.names for block in self.blocks]
        name = base = identifier(wanted)
        number = self._last_number.get(base, 1) if everywhere else 1
        while any(name in names for names in taken):
            number += 1
            name = f"{base}_{number}"
        if everywhere:
            self._last_number[base] = number
        self._every_name.add(name)
        self.blocks[0 if everywhere else -1].names.add(name)
        return name

    def define(self, wanted: str, value: int, step: int | None = None) -> ir.Size:
        """A named constant. Asking again for the same one gives the same one."""
        key = (wanted, int(value))
        if key not in self._sizes:
            name = self.name(wanted, everywhere=True)
            self.defines[name] = ir.Define(name, int(value), step)
            multiple = abs(int(value)) if step is None else math.gcd(value, step)
            self._sizes[key] = ir.Size(value, ir.Name(ir.INDEX, name, multiple))
        return self._sizes[key]

    @contextmanager
    def nested(
        self, *, loop: bool = False, divergent: bool = False, slot: Slot | None = None
    ) -> Iterator[Block]:
        """Send statements to a new block, or to an earlier `slot`."""
        block = Block(
            [] if slot is None else slot,
            loop_began=self.now() if loop else self.block.loop_began,
            divergent=divergent or self.block.divergent,
        )
        self.blocks.append(block)
        try:
            yield block
        finally:
            self.blocks.pop().is_open = False

    @contextmanager
    def only_if(self, condition: ir.Expr | None) -> Iterator[None]:
        if condition is None:
            yield
            return
        with self.nested() as block:
            yield
        self.emit(ir.If((ir.Branch(condition, block.body),)))

    def each_row(self, height: int, rolled: bool, write: Callable[[ir.Expr], None]) -> None:
        """Call `write` for a tile's rows: once in a loop if `rolled`, else for each row."""
        if not rolled:
            for row in range(height):
                write(ir.as_expr(row))
            return
        with self.nested() as block:
            write(_ROW)
        self.emit(ir.For(_ROW, ir.ZERO, ir.as_expr(height), ir.ONE, block.body, unroll=True))

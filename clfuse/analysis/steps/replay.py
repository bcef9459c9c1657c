"""Read a work-item's notes in order, so that any step's variables can be looked up."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from clfuse.analysis.steps.memory import PrivateMemory
from clfuse.analysis.steps.values import Address, innermost, value_of
from clfuse.core.layout import Array, Spec, span_of
from clfuse.ir.record import Field
from clfuse.runtime.job import GUARD_BYTES
from clfuse.source.events import Declared, Event, Reached, Written
from clfuse.source.tree import AddressSpace


class _Region(NamedTuple):
    name: str
    space: AddressSpace
    start: int
    size: int
    itemsize: int

    def distance(self, address: int) -> int:
        return max(self.start - address, address - (self.start + self.size - 1), 0)


class Replay:
    """`tensors` has the user's name and the spec of each memory, by its name in the source."""

    def __init__(
        self,
        events: tuple[Event, ...],
        notes: Array,
        values: Array,
        tensors: Mapping[str, tuple[str, Spec]],
    ) -> None:
        self.statements: list[Reached] = []
        self.outcomes: list[bool | None] = []
        self._memory, self._regions, self._tensors = PrivateMemory(), set[_Region](), tensors
        held = values.tobytes()
        starts = notes[:, Field.VALUE].astype(np.uint32).tolist()
        columns = notes[:, Field.PATH].tolist(), starts, notes[:, Field.OFFSET].tolist()
        for place, start, size in zip(*columns, strict=True):
            number = int.from_bytes(held[start : start + 8], "little")
            data, step = held[start + 8 : start + 8 + size], len(self.statements)
            match event := events[place]:
                case Reached():
                    self.statements.append(event)
                    self.outcomes.append(bool(number) if event.is_condition else None)
                case Written():
                    self._memory.write(step, number, data, event.sets)
                case Declared():
                    self._declare(event, step, number, data)

    def _declare(self, event: Declared, step: int, address: int, data: bytes) -> None:
        variable, ctype = event.variable, event.variable.type
        if ctype.space == "private":
            # The kernel's arguments are there before its first step.
            self._memory.declare(step - event.is_argument, variable, address, data)
        else:
            name = self._tensors[variable.name][0] if ctype.space == "local" else variable.name
            self._regions.add(
                _Region(name, ctype.space, address, ctype.size, innermost(ctype).size)
            )
        if event.is_argument and ctype.kind == "pointer":
            (name, spec), start = self._tensors[variable.name], int.from_bytes(data, "little")
            size = spec.dtype.itemsize
            self._regions.add(_Region(name, ctype.inner.space, start, span_of(spec) * size, size))

    def _pointer(self, step: int, address: int, space: AddressSpace) -> Address:
        if space == "private":
            if found := self._memory.holder(step, address):
                return Address(found[0].name, found[1] // innermost(found[0].type).size)
        elif regions := sorted(each for each in self._regions if each.space == space):
            nearest = min(regions, key=lambda region: region.distance(address))
            if nearest.distance(address) <= (GUARD_BYTES if address else 0):
                return Address(nearest.name, (address - nearest.start) // nearest.itemsize)
        return Address(None, address)

    def values(self, step: int) -> dict[str, Any]:
        return {
            variable.name: value_of(
                self._memory.history(variable).after(step),
                variable.type,
                lambda address, space: self._pointer(step, address, space),
            )
            for variable in self.statements[step].scope
        }

    def written(self, step: int) -> tuple[str, ...]:
        scope = self.statements[step].scope
        return tuple(each.name for each in scope if self._memory.history(each).is_written_in(step))

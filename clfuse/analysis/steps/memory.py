"""A work-item's private memory through time, rebuilt from the writes that it noted."""

import bisect
from typing import NamedTuple

from clfuse.source.events import SourceVariable

# A whole copy is kept after this many writes, so that any step is quick to reach.
_CHECKPOINT = 64


class Contents(NamedTuple):
    data: bytes
    is_set: bytes  # 1 or 0, for each of those


class _Write(NamedTuple):
    offset: int
    data: bytes
    sets: tuple[range, ...] | None  # None for a declaration, which unsets all else


class History:
    """One variable's bytes after each step. OpenCL has no recursion, so it has one place."""

    def __init__(self, size: int) -> None:
        self._steps: list[int] = []
        self._writes: list[_Write] = []
        self._checkpoints = [Contents(bytes(size), bytes(size))]

    def add(self, step: int, write: _Write) -> None:
        self._steps.append(step)
        self._writes.append(write)

    def _replayed(self, checkpoint: int, stop: int) -> Contents:
        data, is_set = map(bytearray, self._checkpoints[checkpoint])
        for offset, written, sets in self._writes[checkpoint * _CHECKPOINT : stop]:
            data[offset : offset + len(written)] = written
            if sets is None:
                is_set[:] = bytes([bool(written)]) * len(is_set)
            for part in sets or ():
                is_set[offset + part.start : offset + part.stop] = b"\1" * len(part)
        size = len(self._checkpoints[0].data)  # A write may run off the end.
        return Contents(bytes(data[:size]), bytes(is_set[:size]))

    def after(self, step: int) -> Contents:
        count = bisect.bisect_right(self._steps, step)
        for known in range(len(self._checkpoints), count // _CHECKPOINT + 1):
            self._checkpoints[known : known + 1] = [self._replayed(known - 1, known * _CHECKPOINT)]
        return self._replayed(count // _CHECKPOINT, count)

    def is_written_in(self, step: int) -> bool:
        first, stop = bisect.bisect_left(self._steps, step), bisect.bisect_right(self._steps, step)
        return any(write.data for write in self._writes[first:stop])


class PrivateMemory:
    """Gives each write to the variable that lay at its address then."""

    def __init__(self) -> None:
        self.histories: dict[SourceVariable, History] = {}
        self._starts: list[int] = []  # in rising order
        self._tenants: list[SourceVariable] = []
        self._every_place: dict[SourceVariable, list[tuple[int, int]]] = {}  # (step, address)

    def history(self, variable: SourceVariable) -> History:
        if variable not in self.histories:
            self.histories[variable] = History(variable.type.size)
        return self.histories[variable]

    def declare(self, step: int, variable: SourceVariable, address: int, data: bytes) -> None:
        # A compiler gives the room of a dead variable to a new one.
        end = address + variable.type.size
        first, stop = (bisect.bisect_left(self._starts, n) for n in (address, end))
        first -= (
            first > 0 and self._starts[first - 1] + self._tenants[first - 1].type.size > address
        )
        self._starts[first:stop], self._tenants[first:stop] = [address], [variable]
        self._every_place.setdefault(variable, []).append((step, address))
        self.history(variable).add(step, _Write(0, data, None))

    def write(self, step: int, address: int, data: bytes, sets: tuple[range, ...]) -> None:
        place = bisect.bisect_right(self._starts, address) - 1
        if (
            place >= 0
            and (offset := address - self._starts[place]) < self._tenants[place].type.size
        ):
            self.history(self._tenants[place]).add(step, _Write(offset, data, sets))

    def holder(self, step: int, address: int) -> tuple[SourceVariable, int] | None:
        """The variable that lay at an address after a step, and how many bytes into it that is."""
        found = []
        for variable, places in self._every_place.items():
            if count := bisect.bisect_right(places, step, key=lambda place: place[0]):
                since, start = places[count - 1]
                if 0 <= (offset := address - start) <= variable.type.size:
                    found.append(((offset < variable.type.size, since), variable, offset))
        return max(found, key=lambda each: each[0])[1:] if found else None

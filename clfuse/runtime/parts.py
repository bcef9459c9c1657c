"""Watch a guarded run kernel by kernel, where several kernels store parts of one buffer."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from clfuse.core.layout import Array, Layout
from clfuse.graph.parts import runs_in
from clfuse.lowering.parts import StoredPart


class Watched(Protocol):
    """A buffer as unsigned integers. Positions are in elements."""

    span: int
    guard: int
    poison: Any

    def read(self, part: range) -> Array: ...

    def write(self, start: int, bits: Array) -> None: ...


def _extent(layout: Layout) -> range:
    if 0 in layout.shape:
        return range(0)
    steps = [(size - 1) * stride for size, stride in layout.runs]
    return range(
        layout.offset + sum(min(n, 0) for n in steps),
        layout.offset + sum(max(n, 0) for n in steps) + 1,
    )


class PartWatch:
    """A part is poisoned before its kernel, unless that reads it, and read back after.

    What lies around it must not change: as far as a guard zone reaches at once, and all by the end.
    """

    def __init__(self, parts: Mapping[str, StoredPart], tensors: Mapping[str, Watched]) -> None:
        self._parts, self._tensors = parts, tensors
        self._starting, self._ending = defaultdict(list), defaultdict(list)
        for name, part in parts.items():
            self._starting[part.launches[0]].append(name)
            self._ending[part.launches[-1]].append(name)
        # What each buffer should hold.
        self._held = {
            name: np.full(tensors[name].span, tensors[name].poison)
            for name in {part.tensor for part in parts.values()}
        }
        self.bits: dict[str, Array] = {}
        self.untouched: dict[str, Array] = {}
        self._damage: dict[str, Array] = {}

    def before(self, place: int) -> None:
        for part in (self._parts[name] for name in self._starting.get(place, ())):
            if not part.is_reread:
                tensor, held = self._tensors[part.tensor], self._held[part.tensor]
                runs_in(held, part.layout)[...], extent = tensor.poison, _extent(part.layout)
                tensor.write(extent.start, held[extent.start : extent.stop])

    def after(self, place: int) -> None:
        for name in self._ending.get(place, ()):
            part = self._parts[name]
            tensor, held = self._tensors[part.tensor], self._held[part.tensor]
            extent, shape = _extent(part.layout), part.layout.shape
            start = max(extent.start - tensor.guard, 0)
            near = held[start : extent.stop + tensor.guard]
            found = tensor.read(range(start, start + len(near)))
            layout = Layout(part.layout.axes, part.layout.offset - start)
            changed = found != near
            self.bits[name] = runs_in(found, layout).copy().reshape(shape)
            is_stored = runs_in(changed, layout).reshape(shape) | part.is_reread
            self.untouched[name] = np.asarray(~is_stored)
            runs_in(changed, layout)[...] = False
            if changed.any():
                self._damage[name] = np.flatnonzero(changed) + start
            near[:] = found

    def damage(self) -> dict[str, Array]:
        """The positions that wrongly changed: by part, or if far from all, by tensor."""
        far = {
            name: np.flatnonzero(self._tensors[name].read(range(len(held))) != held)
            for name, held in self._held.items()
        }
        return self._damage | {name: found for name, found in far.items() if len(found)}

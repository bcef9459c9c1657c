"""The cells that a work-item touched, sorted by the step in which it did."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from clfuse.analysis.trace.touches import Touches
from clfuse.analysis.trace.violations import Violation, Violations
from clfuse.core.layout import Array, cells_at


class _Listed(NamedTuple):
    steps: Array  # in rising order
    cells: Array


def _joined(parts: list[_Listed]) -> _Listed:
    steps, cells = (np.concatenate(column) for column in zip(*parts, strict=True))
    order = np.argsort(steps, kind="stable")
    listed = _Listed(steps[order], cells[order])
    listed.cells.flags.writeable = False  # Each step is given a view of it.
    return listed


def _between(found: Mapping[str, _Listed], first: int, last: int) -> dict[str, Array]:
    spans = {name: np.searchsorted(each.steps, [first, last + 1]) for name, each in found.items()}
    return {name: found[name].cells[a:b] for name, (a, b) in spans.items() if a < b}


class Touched:
    """Each of `touches` comes with the step of each of its runs. An atomic loads and stores."""

    def __init__(self, touches: Iterable[tuple[Touches, Array]]) -> None:
        loads, stores = defaultdict(list), defaultdict(list)
        self._strays: list[tuple[Array, Violations]] = []
        for found, steps in touches:
            lanes = found.inside()
            listed = _Listed(lanes.of(steps), cells_at(found.spec, lanes.positions))
            if found.kind != "store":
                loads[found.tensor].append(listed)
            if found.kind != "load":
                stores[found.tensor].append(listed)
            if len((strays := found.strays()).positions):
                self._strays.append((strays.of(steps), found.outside()))
        self._loads, self._stores = (
            {name: _joined(parts) for name, parts in each.items()} for each in (loads, stores)
        )

    def loads(self, first: int, last: int) -> dict[str, Array]:
        return _between(self._loads, first, last)

    def stores(self, first: int, last: int) -> dict[str, Array]:
        return _between(self._stores, first, last)

    def violations(self, step: int) -> list[Violation]:
        return [
            found.at(place)
            for steps, found in self._strays
            for place in range(*np.searchsorted(steps, [step, step + 1]))
        ]

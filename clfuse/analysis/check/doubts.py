"""Why a check that found no fault may still prove nothing."""

from collections.abc import Container, Iterator

import numpy as np

from clfuse.analysis.check.reference import Answer
from clfuse.analysis.check.samples import Levels
from clfuse.core.formatting import counted
from clfuse.core.layout import Array
from clfuse.graph.branches import Way

_MAX_WAYS = 3


class Doubts:
    """What stays unproved over one or more runs. Ties reach a branch only where `ties_count`."""

    def __init__(self, ties_count: bool) -> None:
        self._ties_count = ties_count
        self._ways: dict[Way, None] = {}
        self._reached: set[Way] = set()
        self._levels, self._cells = Levels(), dict[str, int]()
        self._unproved: dict[str, Array] | None = None
        self._others: list[str] = []

    def add(self, answer: Answer, unproved: dict[str, Array], fills: Container[str]) -> None:
        """`fills` are the results that are meant to be one number, as in `a[0] = 1`."""
        branches = answer.branches
        self._ways |= branches.ways
        self._reached |= branches.taken | (branches.touched if self._ties_count else set())
        self._levels.add({n: x for n, x in answer.expected.items() if n not in fills})
        self._cells = {n: self._cells.get(n, 0) + x.size for n, x in answer.expected.items()}
        before = unproved if self._unproved is None else self._unproved
        self._unproved = {
            name: mask & before[name] for name, mask in unproved.items() if name in before
        }
        self._others = answer.doubts  # Those of the last run, which is the one that is reported.

    def __iter__(self) -> Iterator[str]:
        if self._cells and not any(self._cells.values()):
            yield "the result has no cells"
        for name, (low, high) in self._levels.ends.items():
            if low != low:
                yield f"NumPy's {name} is NaN in every cell"
            elif low == high and self._cells[name] > 1:
                yield f"NumPy's {name} is {low} wherever it is a number"
        missed = list(dict.fromkeys(str(way) for way in self._ways if way not in self._reached))
        yield from missed[:_MAX_WAYS]
        if len(missed) > _MAX_WAYS:
            yield f"{counted(len(missed) - _MAX_WAYS, 'more branch')} went only one way"
        for name, mask in (self._unproved or {}).items():
            if count := int(np.count_nonzero(mask)):
                yield f"rounding could hide a fault in {counted(count, 'cell')} of {name}"
        yield from self._others

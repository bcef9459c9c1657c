"""Run a program at every leftover size."""

from __future__ import annotations

import contextlib
import itertools
import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np

from clfuse.analysis.check.report import Report
from clfuse.analysis.check.run import check
from clfuse.analysis.harness import Harness
from clfuse.core.deferred import plots
from clfuse.core.errors import ClfuseError, ShapeError, UnsupportedError
from clfuse.core.formatting import counted
from clfuse.core.progress import Progress
from clfuse.ir.printer import LEFTOVER_GUARD
from clfuse.lowering.handwritten import handwritten_extents
from clfuse.lowering.launch import Launch
from clfuse.lowering.plan import Plan
from clfuse.lowering.replan import pinned, replan
from clfuse.lowering.sizes import Extent, graph_extents, resized

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Sizes = tuple[int, int, int]  # M, N and K; 1 for a size that the program lacks
_LETTERS = "MNK"
# A larger grid is sampled so that each M and each N is still tried.
_MAX_GRID = 256


class Sweep:
    """`results` says for each size tried, as (M, N, K) or (M, N), whether it passed."""

    def __init__(
        self,
        base: Plan,
        letters: str,
        ranges: list[list[int]],
        reports: Mapping[Sizes, Report | None],
        grid_depth: int,
        is_complete: bool,
    ) -> None:
        self._schedule, self._letters, self._ranges = _subject(base).schedule, letters, ranges
        self._passed = {sizes: report is None for sizes, report in reports.items()}
        self._grid_depth = grid_depth
        length = 3 if "K" in letters else 2
        self.results = {sizes[:length]: passed for sizes, passed in self._passed.items()}
        self.interrupted = not is_complete
        failed = [sizes for sizes, passed in self._passed.items() if not passed]
        smallest = min(failed, key=_smallness, default=None)
        self.smallest_failure = smallest and smallest[:length]
        # The check at that size.
        self.report = reports[smallest] if smallest else None

    @property
    def ok(self) -> bool:
        return not self.interrupted and all(self.results.values())

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        failures = sum(not passed for passed in self.results.values())
        shapes = counted(len(self.results), "shape")
        text = f"{failures} of {shapes} fail." if failures else f"All {shapes} pass."
        if self.interrupted:
            text = f"Interrupted. So far: {text}"
        if self.smallest_failure:
            sizes = zip(_LETTERS, self.smallest_failure, strict=False)
            named = ", ".join(
                f"{letter} = {size}" for letter, size in sizes if letter in self._letters
            )
            text += f" The smallest is {named}:\n{self.report!r}"
        return text

    def _repr_html_(self) -> str:
        return plots.html_page(
            repr(self),
            [
                self.plot(),
                *([self.report.plot()] if self.report is not None and self.report.results else []),
            ],
        )

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Pass or fail over M and N, and a strip for K."""
        rows, columns, depths = self._ranges
        grid = [[self._passed.get((m, n, self._grid_depth), -1) for n in columns] for m in rows]
        corner = _ragged_corner(self._ranges)
        depths = depths if "K" in self._letters else []
        strip = np.array([self._passed.get((*corner, k), -1) for k in depths], int)
        tile, k0 = self._schedule.tiling.tile, self._schedule.k0
        return plots.sweep_map(
            rows, columns, np.array(grid, int), depths, strip, tile=tile, k0=k0, ax=ax
        )


def _smallness(sizes: Sizes) -> tuple[int, Sizes]:
    return math.prod(sizes), sizes


def _ragged_corner(ranges: list[list[int]]) -> tuple[int, int]:
    m, n = (sizes[max(len(sizes) - 2, 0)] for sizes in ranges[:2])
    return m, n


def _subject(base: Plan) -> Launch:
    """The kernel whose tiles decide the sizes: an edited one, or else the main one."""
    return next((k for k in base.kernels if k.is_text and k.group), base.main)


def _extents(base: Plan) -> dict[str, Extent]:
    group, tiling = _subject(base).group, _subject(base).schedule.tiling
    if group is None or base.graph is None:
        return handwritten_extents(base.graph, base.tensors, tiling)
    return graph_extents(base.graph, group.stores[0].node, group.root, tiling)


def _keeps_leftovers(base: Plan) -> bool:
    """Whether edited text still says that it is generated for one set of leftovers."""
    return any(LEFTOVER_GUARD in launch.source for launch in base.kernels if launch.is_text)


def _ranges(base: Plan, extents: Mapping[str, Extent]) -> list[list[int]]:
    schedule = _subject(base).schedule
    # What the text's guard divides each size by: a tile, or a work-group's block.
    defines = base.unedited.kernels[base.number_of(_subject(base))].function.defines
    units = {define.name: int(define.step or 1) for define in defines}
    tiles = (*schedule.tiling.tile, schedule.k0)
    groups = (*schedule.work_group, 1)
    ranges = []
    for letter, tile, group in zip(_LETTERS, tiles, groups, strict=True):
        size = extents[letter].size if letter in extents else 1
        least = max(units.get(letter, 1), 2)
        if letter not in extents:
            ranges.append([1])
        elif not _keeps_leftovers(base):
            ranges.append(list(range(1, max(2 * tile, 3) + 1)))
        elif size < least:
            ranges.append([size])
        else:
            # A step of whole work-groups also keeps the number of idle items.
            step = tile * group
            first = next(n for n in itertools.count(size % step, step) if n >= least)
            ranges.append([first + step * n for n in range(3)])
    return ranges


def _at(base: Plan, extents: Mapping[str, Extent], sizes: Sizes) -> Plan:
    """The same function at other sizes, in which each kernel keeps its schedule."""
    named = dict(zip(_LETTERS, sizes, strict=True))
    specs = {name: resized(name, spec, extents, named) for name, spec in base.tensors.items()}
    subject, changes = _subject(base), {}
    if base.has_text and not _keeps_leftovers(base):
        # Unless the user chose a work-group, their text need not expect idle work-items.
        changes = {"work_group": base.options_set_for(subject).work_group or (1, 1)}
    return replan(pinned(base), changes, kernel=base.number_of(subject), specs=specs)


def _cases(ranges: list[list[int]], depth: int) -> list[Sizes]:
    rows, columns, depths = ranges
    pairs = list(itertools.product(rows, columns))
    if len(pairs) > _MAX_GRID:
        longest = range(max(len(rows), len(columns)))
        pairs = [(rows[n % len(rows)], columns[n % len(columns)]) for n in longest]
    cases = [(m, n, depth) for m, n in pairs] + [(*_ragged_corner(ranges), k) for k in depths]
    return sorted(set(cases), key=_smallness)


def _check_redefinable(launch: Launch, text: str, letters: Collection[str]) -> None:
    def has(directive: str) -> set[str]:
        return set(re.findall(rf"#\s*{directive}\s+(\w+)", text)).intersection(letters)

    remedy = None
    if has("undef"):
        remedy = "Edit one kernel, from prog.kernels[n].source"
    elif launch.schedule.tiling.column_axes > 1:
        remedy = "Fuse with a tile=, so that the tensor is not flattened"
    elif has("define") - has("ifndef") or not has("ifndef"):
        remedy = (
            "Write every size and stride in terms of those names, with each #define between "
            "#ifndef and #endif; or sweep the program that you edited"
        )
    if remedy:
        raise UnsupportedError(
            f"A sweep sets {', '.join(letters)} by -D, but this text fixes its sizes. {remedy}."
        )


def _shrink(
    failed: list[Sizes], ranges: list[list[int]], depth: int, fails: Callable[[Sizes], bool]
) -> None:
    """Try the smaller sizes that the grid left out, until one fails."""
    m, n, k = failed[0]
    m, n, k = next(filter(fails, ((m, n, less) for less in ranges[2] if less < k)), (m, n, k))
    if all(sizes[2] != depth for sizes in failed):  # The fault needs a K that the grid lacks.
        others = ((rows, columns, k) for rows in ranges[0] for columns in ranges[1])
        any(map(fails, sorted(others, key=_smallness)))


def sweep(harness: Harness, base: Plan, progress: Progress) -> Sweep:
    extents = _extents(base)
    if not extents:
        raise UnsupportedError(
            "The function fixes every size of its main kernel, by a reshape, a slice or a stride, "
            "so there is nothing to sweep. Do that step outside the function."
        )
    for launch in base.kernels:
        if launch.is_text:
            _check_redefinable(launch, launch.source, extents)
    ranges = _ranges(base, extents)
    depth = ranges[2][max(len(ranges[2]) - 2, 0)]  # A whole step, and the longest tail.
    cases = _cases(ranges, depth)
    reports: dict[Sizes, Report | None] = {}

    def fails(sizes: Sizes) -> bool:
        if sizes not in reports:
            shape = "×".join(map(str, sizes[: 2 + ("K" in extents)]))
            progress(min(len(reports) / len(cases), 1), f"sweeping {shape}")
            try:
                case = _at(base, extents, sizes)
            except ClfuseError as error:
                if not base.is_generated and not isinstance(error, ShapeError):
                    raise
                return False  # The function itself does not take this size.
            report = check(harness, case, None, sweeping=True, seed=hash(sizes) % 2**16)
            reports[sizes] = None if report.ok else report
        return reports[sizes] is not None

    is_complete = False
    with contextlib.suppress(KeyboardInterrupt):
        for sizes in cases:
            # Text that does not build, or never ends, would cost its time limit at every size.
            if fails(sizes) and (report := reports[sizes]) is not None and not report.results:
                break
        else:
            if failed := [sizes for sizes in cases if fails(sizes)]:
                _shrink(failed, ranges, depth, fails)
        is_complete = True
    if is_complete and not reports:
        raise UnsupportedError(
            "The function takes none of the sweep's sizes, so there is nothing to sweep."
        )
    return Sweep(base, "".join(extents), ranges, reports, depth, is_complete)

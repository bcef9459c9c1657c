"""Say where and why a check failed. It goes by the evidence, and never by the `mistake` option."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from clfuse.analysis.check.audit import Audit
from clfuse.analysis.check.causes import cause_of_stray, cause_of_unwritten, never_loaded
from clfuse.analysis.check.cells import UNWRITTEN, WRONG, Cells, distance, worst_cell
from clfuse.analysis.check.quoting import about_edits, quoted
from clfuse.analysis.check.regions import items_of_cells, region_of, region_of_cells
from clfuse.analysis.check.stages import Judged
from clfuse.analysis.harness import Evidence, Harness
from clfuse.analysis.trace.items import number_of, places_of
from clfuse.analysis.trace.run import Trace, trace
from clfuse.analysis.trace.touches import Touches, all_violations
from clfuse.analysis.trace.violations import named
from clfuse.core.errors import LimitError
from clfuse.core.formatting import counted
from clfuse.core.layout import Array, cells_at, layout_of
from clfuse.lowering.launch import Launch, Role
from clfuse.lowering.parts import part_in
from clfuse.lowering.plan import Plan, work_of
from clfuse.runtime.job import MAX_STRAYS

_BLOCK = 2**16  # cells that are looked at together
# A trace of more cells or terms would take far more memory than the check did.
_MAX_TRACED = 2**20


def _places(cells: Cells, code: int | None) -> Iterator[Array]:
    """The flat indices of the cells with this status, or of all, a block at a time."""
    codes = cells.codes.reshape(-1)
    for start in range(0, codes.size, _BLOCK):
        block = codes[start : start + _BLOCK]
        found = np.arange(block.size) if code is None else np.flatnonzero(block == code)
        if found.size:
            yield start + found


def _stored_by(
    found: list[Touches], name: str, position: int, stray: bool
) -> tuple[str, int] | None:
    for touched in found:
        if touched.tensor == name and touched.kind != "load":
            lanes = touched.strays() if stray else touched.inside()
            items = np.sort(lanes.of(touched.accesses.items)[lanes.positions == position])
            for batch, row, column in places_of(items[:1], touched.global_size).tolist():
                return named((row, column), batch).capitalize(), touched.line
    return None


def _position(plan: Plan, launch: Launch, name: str, index: Sequence[Any]) -> int:
    """Where in the tensor's buffer one of the cells that the kernel stores lies."""
    layout = part_in(launch, name) or layout_of(plan.tensors[name])
    return int(layout.offsets([np.array(n) for n in index]))


def _blame(
    plan: Plan,
    launch: Launch,
    name: str,
    flat: int,
    cells: Cells,
    evidence: Evidence,
    touches: list[Touches],
) -> str:
    """Who stored a cell, or should have."""
    index = np.unravel_index(flat, cells.got.shape)
    position = _position(plan, launch, name, index)
    if stray := _stored_by(evidence.strays, name, position, stray=True):
        return f"{stray[0]} overran its row and stored there, on line {stray[1]}."
    if stored := _stored_by(touches, name, position, stray=False):
        return f"{stored[0]} stored it, on line {stored[1]}:{quoted(launch, stored[1])}"
    if not launch.is_tiled:
        return "No work-item stored it." * bool(touches)
    batch, row, column = (int(n) for n in items_of_cells(launch.schedule.tiling, np.asarray(flat)))
    if cells.codes[index] == UNWRITTEN:
        columns, rows = launch.grid[:2]
        owner = f"It belongs to work-item {(row, column)}"
        if row >= rows or column >= columns:
            return f"{owner}, but the launch has only {rows}×{columns} work-items with a tile."
        item = (batch, row, column)
        cause = None if launch.is_text else cause_of_unwritten(launch, name, flat, item)
        return f"{owner}, which did not store it." + f" {cause}" * bool(cause)
    return f"It belongs to work-item {(row, column)}."


def _where(launch: Launch, cells: Cells, code: int) -> str:
    if launch.is_tiled:
        region = region_of_cells(launch.schedule.tiling, _places(cells, code))
        return (
            f", all in {region}" if region else ", spread over the tensor and not only at its edges"
        )
    is_hit, axes = cells.codes == code, range(cells.codes.ndim)
    hits = [np.flatnonzero(is_hit.any(axis=tuple(n for n in axes if n != a))) for a in axes]
    box = [
        ":" if hit[-1] - hit[0] + 1 == size else f"{hit[0]}" + f":{hit[-1] + 1}" * (len(hit) > 1)
        for hit, size in zip(hits, is_hit.shape, strict=True)
    ]
    return f", all within [{', '.join(box)}]" * any(part != ":" for part in box)


def _about_cells(launch: Launch, name: str, cells: Cells) -> Iterator[str]:
    name = f"Its part of {name}" if part_in(launch, name) else name
    for code, word in ((WRONG, "wrong"), (UNWRITTEN, "unwritten")):
        if count := sum(map(len, _places(cells, code))):
            where = _where(launch, cells, code)
            verb, total = "is" if count == 1 else "are", counted(cells.got.size, "cell")
            yield f"{name}: {count:,} of {total} {verb} {word}{where}."


def _first_stray(launch: Launch, strays: list[Touches]) -> tuple[str, str | None]:
    """The first of these accesses, and what caused it."""
    first = all_violations(strays)[0]
    runs = next(each for each in strays if all_violations([each])[:1] == [first]).accesses
    item, cause = (first.batch, *first.work_item), None
    if runs.statement and runs.coordinates is not None:
        own = runs.coordinates[runs.items == number_of(item, launch.global_size)][0].tolist()
        cause = cause_of_stray(launch, runs.statement, item, own)
    return f"{first}:{quoted(launch, first.line)}", cause


def about_strays(plan: Plan, strays: list[Touches], are_all: bool) -> Iterator[str]:
    told: set[str | None] = {None}
    for name, kind in dict.fromkeys((t.tensor, t.kind) for t in strays):
        own = [t for t in strays if (t.tensor, t.kind) == (name, kind)]
        launch = own[0].launch
        own = [touched for touched in own if touched.launch is launch]
        numbers = np.concatenate([t.strays().of(t.accesses.items) for t in own])
        items, region = places_of(numbers, launch.global_size), None
        if launch.is_tiled:
            region = region_of(launch.schedule.tiling, items[:, 1], items[:, 2])
        first, cause = _first_stray(launch, own)
        is_part = kind == "store" and not launch.is_text and bool(part_in(launch, name))
        at_least = "At least " * (
            sum(len(t.accesses.items) for t in strays) >= MAX_STRAYS and not are_all
        )
        yield (
            f"{at_least}{counted(len(items), kind)}"
            + f" of {launch.name}" * (len(plan.launches) > 1)
            + f" fell outside {'its part of ' * is_part}{name}"
            + f", all from {region}" * bool(region)
            + f". First, {first}"
            + f"\n    {cause}" * (cause not in told)
        )
        told.add(cause)


def about_evidence(plan: Plan, evidence: Evidence, traces: Sequence[Trace]) -> Iterator[str]:
    """Stray accesses, and any damage that they and the traces do not explain."""
    are_all = bool(traces) and all(touched.launch.is_text for touched in evidence.strays)
    yield from about_strays(plan, evidence.strays, are_all)
    logged = {touched.tensor for touched in evidence.strays if touched.kind != "load"}
    logged |= {part.tensor for t in traces for part in t.faults if part.reason == "read-only"}
    damage = {
        name: found for outcome in evidence.outcomes for name, found in outcome.damage.items()
    }
    for name in sorted(damage.keys() & plan.tensors.keys() - logged):
        found = damage[name]
        where = f"positions {found[0]} to {found[-1]}" if len(found) > 1 else f"position {found[0]}"
        yield (
            f"The kernel wrote {counted(len(found), 'element')} that it must not touch, at "
            f"{where} of the buffer of {name}, which has shape {plan.tensors[name].shape}."
        )


def _with_preparation(plan: Plan, launch: Launch) -> list[Launch]:
    """The kernel, after those that prepare its operands."""
    found = [launch]
    for earlier in reversed(plan.kernels[: plan.number_of(launch)]):
        if earlier.role is not Role.PREPARE:
            break
        found.insert(0, earlier)
    return found


def diagnose(
    harness: Harness,
    plan: Plan,
    arguments: Mapping[str, Any],
    judged: Judged,
    evidence: Evidence,
    audit: Audit,
    sweeping: bool,
) -> Iterator[str]:
    """What is wrong with the cells that the culprit stored."""
    assert judged.culprit
    launch = judged.culprit.launches[-1]
    sizes = [math.prod(spec.shape) for spec in plan.tensors.values()]
    is_small = max(*sizes, work_of(plan.main.group)[1]) <= _MAX_TRACED
    causes: list[str] = []
    for name, cells in judged.faulty.items():
        if not (about := list(_about_cells(launch, name, cells))):
            continue
        yield from about
        flat = worst_cell(cells)
        index = tuple(int(n) for n in np.unravel_index(flat, cells.got.shape))
        is_wrong = cells.codes[index] == WRONG
        found: list[str] = []
        for each in _with_preparation(plan, launch):
            if each.is_text:
                found += about_edits(plan, each)
            elif is_wrong and not evidence.strays:
                found += never_loaded(plan, each)
        causes += found
        touches: list[Touches] = []
        # The store is seldom at fault, so it is looked up only if nothing better is known.
        if own := [each for each in audit.traces if each.launch is launch]:
            touches = [] if found else own[0].touches
        elif is_small and is_wrong and not (sweeping or plan.has_text or found):
            with contextlib.suppress(LimitError):
                touches = trace(harness, plan, launch, lambda: arguments).touches
        got, expected = cells.got[index], cells.expected[index]
        bound = distance(np.array([cells.low[index], cells.high[index]]), np.array(expected)).max()
        at = list(index)
        if part_in(launch, name):
            position = np.array([_position(plan, launch, name, index)])
            at = cells_at(plan.tensors[name], position)[0].tolist()
        yield (
            f"The worst, {name}{at}, {f'is {got!s}' if is_wrong else 'was never written'}"
            f"; expected {expected!s} ± {bound:.2g}. "
            + _blame(plan, launch, name, flat, cells, evidence, touches)
        ).rstrip()
    yield from dict.fromkeys(causes)

"""Say where and why a check failed. It goes by the evidence, and never by the `mistake` option."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from clfuse.analysis.check.cells import UNWRITTEN, WRONG, Cells
from clfuse.analysis.check.regions import items_of_cells, region_of
from clfuse.analysis.harness import Evidence, Harness
from clfuse.analysis.trace.run import trace
from clfuse.analysis.trace.touches import Touches, all_violations
from clfuse.core.errors import LimitError
from clfuse.core.formatting import counted
from clfuse.core.layout import layout_of
from clfuse.lowering.launch import Launch
from clfuse.lowering.plan import Plan
from clfuse.lowering.roots import root_of
from clfuse.runtime.job import MAX_STRAYS

_MAX_FINDINGS = 5


def writer_of(plan: Plan, name: str) -> Launch:
    """The kernel that stores this tensor."""
    return next(
        kernel
        for kernel in plan.kernels
        if any((a.tensor, a.kind) == (name, "out") for a in kernel.arguments)
    )


def _quoted(launch: Launch, line: int) -> str:
    lines = launch.source.splitlines()
    return f"\n      {lines[line - 1].strip()}" if 0 < line <= len(lines) else ""


def worst_cell(cells: Cells) -> int:
    """The flat index of the cell that is furthest off; an unwritten one only if none is wrong."""
    codes = cells.codes.ravel()
    pool = next((p for p in (codes == WRONG, codes == UNWRITTEN) if p.any()), codes >= 0)
    return int(np.where(pool, cells.error.ravel(), -1).argmax())


def _stored_by(
    found: list[Touches], name: str, position: int, stray: bool
) -> tuple[tuple[int, int], int] | None:
    for touched in found:
        if (touched.tensor, touched.kind) == (name, "store"):
            items, positions = touched.strays() if stray else touched.inside()
            for _, row, column in items[positions == position][:1].tolist():
                return (row, column), touched.line
    return None


def _blame(
    plan: Plan,
    name: str,
    index: tuple[int, ...],
    cells: Cells,
    evidence: Evidence,
    traced: Callable[[Launch], list[Touches]],
) -> str:
    launch = writer_of(plan, name)
    flat = np.ravel_multi_index(index, cells.got.shape) if index else 0
    _, row, column = (int(n) for n in items_of_cells(launch.schedule.tiling, np.asarray(flat)))
    position = int(layout_of(plan.tensors[name]).offsets([np.array(n) for n in index]))
    if stray := _stored_by(evidence.strays, name, position, stray=True):
        item, line = stray
        quote = _quoted(launch, line)
        return f"Work-item {item} overran its row and stored there, on line {line}:{quote}"
    if cells.codes[index] == UNWRITTEN:
        columns, rows = launch.grid[:2]
        fate = "which did not store it"
        if row >= rows or column >= columns:
            fate = f"but the launch has only {rows}×{columns} work-items with a tile"
        return f"It belongs to work-item {(row, column)}, {fate}."
    if stored := _stored_by(traced(launch), name, position, stray=False):
        return f"Work-item {stored[0]} stored it, on line {stored[1]}:{_quoted(launch, stored[1])}"
    return f"It belongs to work-item {(row, column)}."


def _never_loaded(found: list[Touches]) -> Iterator[str]:
    """Notice an input whose last rows or columns no work-item loaded."""
    reached: dict[tuple[str, tuple[int, ...]], Any] = {}
    for touched in found:
        if (
            touched.kind == "load"
            and not touched.view.local
            and touched.layout.shape[-2:] == touched.spec.shape[-2:]
        ):
            last = touched.coordinates.max(axis=0)[-2:] + 1
            last[-1:] += touched.site.access.type.width - 1
            key = (touched.tensor, touched.spec.shape[-2:])
            reached[key] = np.maximum(reached.get(key, 0), last)
    for (name, shape), ends in reached.items():
        for noun, size, end in zip(
            ("row", "column")[-len(shape) :], shape, ends.tolist(), strict=False
        ):
            if end < size:
                yield f"No work-item loaded the last {counted(size - end, noun)} of {name}."


def _about_cells(plan: Plan, name: str, cells: Cells) -> Iterator[str]:
    tiling = writer_of(plan, name).schedule.tiling
    for code, word in ((WRONG, "wrong"), (UNWRITTEN, "unwritten")):
        if len(flat := np.flatnonzero(cells.codes == code)):
            region = region_of(tiling, *items_of_cells(tiling, flat)[1:])
            where = (
                f", all in {region}"
                if region
                else ", spread over the tensor and not only at its edges"
            )
            verb, total = "is" if len(flat) == 1 else "are", counted(cells.got.size, "cell")
            yield f"{name}: {len(flat):,} of {total} {verb} {word}{where}."


def about_strays(plan: Plan, strays: list[Touches], kinds: tuple[str, ...]) -> Iterator[str]:
    for name, kind in dict.fromkeys((t.tensor, t.kind) for t in strays if t.kind in kinds):
        own = [t for t in strays if (t.tensor, t.kind) == (name, kind)]
        launch = next(
            k for k in plan.launches if not k.is_text and own[0].site.statement in k.listing.line_of
        )
        items = np.concatenate([touched.strays()[0] for touched in own])
        region = region_of(launch.schedule.tiling, items[:, 1], items[:, 2])
        first = all_violations(own, most=1)[0]
        at_least = "At least " * (sum(len(touched.items) for touched in strays) >= MAX_STRAYS)
        yield (
            f"{at_least}{counted(len(items), kind)}"
            + f" of {launch.name}" * (len(plan.launches) > 1)
            + f" fell outside {name}"
            + f", all from {region}" * bool(region)
            + f". First, {first}:{_quoted(launch, first.line)}"
        )


def about_evidence(plan: Plan, evidence: Evidence, kinds: tuple[str, ...]) -> Iterator[str]:
    """Faults that do not lie in a result's cells. Stray accesses of these `kinds` count."""
    yield from about_strays(plan, evidence.strays, kinds)
    logged = {touched.tensor for touched in evidence.strays if touched.kind == "store"}
    damage = {
        name: found for outcome in evidence.outcomes for name, found in outcome.damage.items()
    }
    for name in sorted(damage.keys() - logged):
        found = damage[name]
        where = f"positions {found[0]} to {found[-1]}" if len(found) > 1 else f"position {found[0]}"
        yield (
            f"The kernel wrote {counted(len(found), 'element')} that it must not touch, at "
            f"{where} of the buffer of {name}, which has shape {plan.tensors[name].shape}."
        )
    edited = [launch for launch in plan.kernels if launch.is_text]
    is_one_text = len({launch.source for launch in edited}) == 1
    for finding in evidence.findings[:_MAX_FINDINGS]:
        quote = f":{_quoted(edited[0], finding.line)}" if finding.line and is_one_text else "."
        yield f"Oclgrind: {finding}{quote}"


def diagnose(
    harness: Harness,
    plan: Plan,
    arguments: Mapping[str, Any],
    judged: Mapping[str, Cells],
    evidence: Evidence,
    use_trace: bool,
) -> Iterator[str]:
    """What is wrong with the results' cells."""
    traces: dict[int, list[Touches]] = {}

    def traced(launch: Launch) -> list[Touches]:
        if use_trace and not plan.has_text and id(launch) not in traces:
            with contextlib.suppress(LimitError):
                traces[id(launch)] = trace(harness, plan, launch, lambda: arguments).touches
        return traces.get(id(launch), [])

    for name, cells in judged.items():
        if not (cells.codes >= WRONG).any():
            continue
        yield from _about_cells(plan, name, cells)
        index = tuple(int(n) for n in np.unravel_index(worst_cell(cells), cells.got.shape))
        got = f"is {cells.got[index]!s}" if cells.codes[index] == WRONG else "was never written"
        launch = writer_of(plan, name)
        yield (
            f"The worst, {name}{list(index)}, {got}; expected {cells.expected[index]!s} ± "
            f"{cells.bound[index]:.2g}. {_blame(plan, name, index, cells, evidence, traced)}"
        )
        reads = [a.tensor for a in launch.arguments if a.kind == "in"]
        if made := [tensor for tensor in reads if tensor in (*plan.temporaries, *plan.results)]:
            yield (
                f"That is in the kernel {launch.name}. It reads {', '.join(made)}, so the "
                "fault may lie in an earlier one."
            )
    if traces and plan.main.group and root_of(plan.main.group.root).is_product:
        yield from _never_loaded(traced(plan.main))

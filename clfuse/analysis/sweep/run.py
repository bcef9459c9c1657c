"""Check a program at each shape of a sweep."""

import contextlib
import math
from collections.abc import Callable, Sequence

from clfuse.analysis.check.run import check
from clfuse.analysis.harness import Harness
from clfuse.analysis.sweep.dimensions import (
    LETTERS,
    Dimension,
    Shape,
    at_shape,
    dimensions_of,
    subject_of,
)
from clfuse.analysis.sweep.result import Sweep, Tally
from clfuse.analysis.sweep.shapes import (
    Grid,
    cut_down,
    in_several_groups,
    other_leftovers,
    smallness,
)
from clfuse.core.errors import ClfuseError, IndexingError, ShapeError, UnsupportedError
from clfuse.core.formatting import counted
from clfuse.core.progress import Progress
from clfuse.lowering.plan import Plan, work_of

# A check of more would take longer than all the other shapes together.
MAX_CELLS, MAX_TERMS = 2**22, 2**30


def _is_quick(plan: Plan) -> bool:
    cells = max(math.prod(spec.shape) for spec in plan.tensors.values())
    return cells <= MAX_CELLS and sum(work_of(k.group)[1] for k in plan.kernels) <= MAX_TERMS


def _choose(base: Plan, dimensions: Sequence[Dimension], own: Shape) -> Tally:
    def fits(shape: Shape) -> bool:
        return _is_quick(base if shape == own else at_shape(base, dimensions, shape))

    grid = Grid.over(dimensions)
    try:
        nearest = cut_down(dimensions, fits)
    except ClfuseError:  # The function takes no smaller size.
        nearest = own
    further = {
        "other kernels' leftovers": other_leftovers(dimensions, grid),
        "several work-groups": [in_several_groups(dimensions)],
        "own shape" if nearest == own else "own shape, cut down": [nearest],
    }
    tally = Tally(dimensions, grid, further, notes=[])
    if nearest != own:
        tally.notes.append(
            f"The program's own shape is large, so {tally.spelt(nearest)}, which has the same "
            "leftovers, stood in for it. check() tries the shape itself."
        )
    if held := [
        each.name for each in dimensions[: len(LETTERS)] if each.is_held and each.extent.size > 1
    ]:
        tally.notes.append(f"The text has {' and '.join(held)} built in, so no other was tried.")
    return tally


def _shrink(failed: list[Shape], grid: Grid, fails: Callable[[Shape], bool]) -> None:
    """Try the smaller sizes that the grid left out, until one fails."""
    m, n, k = failed[0][:3]
    smallest = next(filter(fails, (s for s in grid.strip(m, n) if s[2] < k)), failed[0])
    if all(shape[2] != grid.ragged[2] for shape in failed):  # It needs a K that the grid lacks.
        others = (shape for row in grid.plane(smallest[2]) for shape in row)
        any(map(fails, sorted(others, key=smallness)))


def sweep(harness: Harness, base: Plan, progress: Progress) -> Sweep:
    dimensions = dimensions_of(base)
    own = tuple(each.extent.size for each in dimensions)
    tally = _choose(base, dimensions, own)
    in_grid = tally.grid.shapes()
    shapes = list(dict.fromkeys([*in_grid, *(s for each in tally.further.values() for s in each)]))
    refused: set[Shape] = set()

    def fails(shape: Shape) -> bool:
        if shape in tally.outcomes or shape in refused:
            return shape in tally.failures
        progress(min(len(tally.outcomes) / len(shapes), 1), f"sweeping {tally.spelt(shape)}")
        try:
            plan = base if shape == own else at_shape(base, dimensions, shape)
        except ClfuseError as error:
            if not base.is_generated and not isinstance(error, ShapeError):
                raise
            refused.add(shape)
            return False
        # At its own shape, the program gets the very check that the user would run.
        seed = 0 if shape == own else hash(shape[:3]) % 2**16
        try:
            report = check(harness, plan, None, sweeping=shape != own, seed=seed)
            # The usual samples may miss a branch, such as the ends of a clip.
            if report.outcome == "inconclusive" and shape != own:
                report = check(harness, plan, None, sweeping=True, seed=seed, thorough=True)
        except IndexingError:  # At this size there are no indices that fit.
            refused.add(shape)
            return False
        tally.outcomes[shape] = report.outcome
        if report.outcome in ("wrong", "failed"):
            tally.failures[shape] = report
        elif shape == own:
            tally.own_is_ok = report.outcome == "right"
        return shape in tally.failures

    is_complete = False
    with contextlib.suppress(KeyboardInterrupt):
        for shape in shapes:
            # Text that does not build, or never ends, would cost its time limit at every size.
            if fails(shape) and tally.outcomes[shape] == "failed":
                break
        else:
            if failed := [shape for shape in in_grid if fails(shape)]:
                _shrink(failed, tally.grid, fails)
        is_complete = True
    if is_complete and refused and tally.outcomes.keys() <= {own}:
        raise UnsupportedError(
            "The function takes none of the sweep's sizes, so there is nothing to sweep."
        )
    if refused:
        tally.notes.append(f"The function does not take {counted(len(refused), 'other shape')}.")
    return Sweep(tally, subject_of(base).schedule, is_complete)

"""Exercises whose answer is a kernel. The starters are in the lessons."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from clfuse.analysis.trace.run import Trace
from clfuse.core.layout import Spec
from clfuse.exercises.judge import Audit, KernelExercise, Objection, Sizes

# Small, since each leftover costs a build.
_TILE = (2, 4)

# What the kernels must compute.


def brighten(x: Any) -> Any:
    return 2 * x + 1


def add_bias(x: Any, bias: Any) -> Any:
    return x + bias


def matmul(a: Any, b: Any) -> Any:
    return a @ b


def gradient(x: Any) -> Any:
    padded = np.pad(x, 1, mode="edge")
    return padded[1:-1, 2:] - padded[1:-1, :-2] + padded[2:, 1:-1] - padded[:-2, 1:-1]


def leaky(x: Any) -> Any:
    return np.where(x > 0, x, x / 4)


def smooth(x: Any) -> Any:
    padded = np.pad(x, ((0, 0), (1, 1)), mode="edge")
    return padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]


# Their inputs.


def _matrix(m: int, n: int) -> list[Spec]:
    return [Spec((m, n))]


def _matrix_with_gaps(m: int, n: int) -> list[Spec]:
    return [Spec((m, n), np.float32, (4 * (n + 3), 4))]


def _matrix_and_row(m: int, n: int) -> list[Spec]:
    return [Spec((m, n)), Spec((n,))]


def _factors(m: int, n: int, k: int) -> list[Spec]:
    return [Spec((m, k)), Spec((k, n))]


# What their accesses must be like.


def _loads_at_most(cells: Callable[[Sizes], int]) -> Audit:
    """On average over the work-items, each of which has a tile of `_TILE`."""

    def audit(trace: Trace, sizes: Sizes) -> Objection | None:
        items = math.ceil(sizes["M"] / _TILE[0]) * math.ceil(sizes["N"] / _TILE[1])
        loaded = sum(int(counts.sum()) for counts in trace.loads.values())
        if loaded <= items * cells(sizes):
            return None
        text = f"{items} work-items load {loaded:,} cells, and {cells(sizes)} each are enough."
        return Objection(text, trace.plot())

    return audit


def _is_coalesced(trace: Trace, sizes: Sizes) -> Objection | None:
    for row in (0, sizes["M"] - 1):
        cells = [trace.work_item(row, col).loads.get("x", np.empty(0)) for col in range(sizes["N"])]
        if any(len(own) != 1 for own in cells):
            return Objection("not every work-item loads just one cell of x.", trace.plot())
        positions = np.concatenate(cells) @ (sizes["N"], 1)
        for col in np.flatnonzero(np.diff(positions) != 1):
            first, second = (f"x{cells[n][0].tolist()}" for n in (col, col + 1))
            text = (
                f"work-items ({row}, {col}) and ({row}, {col + 1}) load {first} and {second}. "
                "The second should come straight after the first in memory."
            )
            return Objection(text, trace.plot("coalescing", "x"))
    return None


KERNELS = {
    # OpenCL to mend, in lessons 1 to 7
    "swapped_ids": KernelExercise(
        brighten,
        _matrix,
        (1, 1),
        "The launch has N work-items on dimension 0 and M on dimension 1.",
        in_opencl=True,
    ),
    "missing_guard": KernelExercise(
        add_bias,
        _matrix_and_row,
        _TILE,
        "Test both coordinates of each cell, before its loads as well as its store.",
        in_opencl=True,
    ),
    "unsigned_shift": KernelExercise(
        brighten,
        _matrix,
        (1, 4),
        "get_global_id returns an unsigned size_t, which is never below 0. Cast it to int first.",
        in_opencl=True,
    ),
    "k_tail": KernelExercise(
        matmul,
        _factors,
        (1, 1),
        "The loop leaves k at the first term that it did not add. Go on from there, singly.",
        k0=4,
        in_opencl=True,
    ),
    "row_stride": KernelExercise(
        brighten,
        _matrix_with_gaps,
        (1, 1),
        "The same cell has one position in x and another in out.",
        in_opencl=True,
    ),
    "clamp_edges": KernelExercise(
        gradient,
        _matrix,
        (1, 1),
        "max(col - 1, 0) is the nearest column on the left. Do the like on all four sides.",
        in_opencl=True,
    ),
    # KernelWriter, in lessons 9 and 10
    "leaky": KernelExercise(
        leaky,
        _matrix,
        _TILE,
        "w.select(condition, a, b) is np.where. Store through a sampler with the load's modes.",
        audit=_loads_at_most(lambda _: 8),
    ),
    "quiet_overread": KernelExercise(
        add_bias,
        _matrix_and_row,
        _TILE,
        "One load has no sampler. That tensor has columns, but no rows.",
        audit=_loads_at_most(lambda _: 12),
    ),
    "load_once": KernelExercise(
        smooth,
        _matrix,
        _TILE,
        "Load one tile that is 2 columns wider. Slices such as wide[:, 1:-1] cost no loads.",
        audit=_loads_at_most(lambda _: 12),
    ),
    "own_gemm": KernelExercise(
        matmul,
        _factors,
        _TILE,
        "At each k, load a (rows, 1) tile of a and a (1, cols) tile of b. Add their product.",
        k0=1,
        audit=_loads_at_most(lambda sizes: 6 * sizes["K"]),
    ),
    "coalesce": KernelExercise(
        brighten,
        _matrix,
        (1, 1),
        "As item goes up by 1, it is col that should go up by 1.",
        audit=_is_coalesced,
        largest=(12, 32),  # Large enough that scattered loads waste cache lines.
    ),
}

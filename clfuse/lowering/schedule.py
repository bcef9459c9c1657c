"""A kernel's schedule, and the defaults that several roots share."""

import math
from dataclasses import dataclass

from clfuse.core.errors import OptionError
from clfuse.core.options import Options
from clfuse.core.target import Target
from clfuse.core.tiling import MAX_TILE, Tiling
from clfuse.graph.fusion import Group

Pair = tuple[int, int]

WARP = 32  # the work-items that a GPU runs in step


@dataclass(frozen=True)
class Wanted(Options):
    """The options that were set for one kernel."""

    # Whether other axes than the last two may make up the rows and the columns.
    may_regroup: bool = False

    @property
    def may_flatten(self) -> bool:
        """Whether a dense tensor may be treated as one long row."""
        return self.may_regroup and (self.tile or (1, 1))[0] == 1


@dataclass(frozen=True)
class Schedule:
    tiling: Tiling
    work_group: Pair
    k0: int = 1
    gemm: str = "native"
    v0: int = 1
    h0: int = 1
    stages: int = 1  # steps of K that local memory holds at once, under "mma"
    half_accumulator: bool = False
    mistake: str | None = None
    # Test for idle work-items even if there are none. Where no branch comes before a loop, PoCL
    # runs a group's items in lockstep, and so spills every accumulator at every step.
    always_tests_idle: bool = False
    k0_unit: int = 1  # the terms that each of `k0` stands for
    # For attention: the queries and the keys of one block of scores.
    block: Pair = (1, 1)
    # Its steps along the width of q and along the keys, unless both are `k0`.
    steps: Pair | None = None


def register_bytes(group: Group) -> int:
    sizes = (n.dtype.itemsize for node in group.operators for n in (node, *node.inputs))
    return max(4, *sizes)


def fitted(tile: Pair, tiling: Tiling) -> Pair:
    lengths = (tiling.rows.length, tiling.columns.length)
    rows, columns = (max(min(*sizes), 1) for sizes in zip(tile, lengths, MAX_TILE, strict=True))
    return rows, columns


def power_of_two_within(most: float) -> int:
    """The largest that is no more than `most`, or else 1."""
    return 1 << max(int(most), 1).bit_length() - 1


def rounded_up(length: int, step: int) -> int:
    return -(-length // step) * step


def group_side(wanted: int, items: int) -> int:
    """Near `wanted`, and if possible with no idle work-items."""
    wanted = max(min(wanted, items), 1)
    return next((n for n in range(wanted, wanted * 3 // 4, -1) if items % n == 0), wanted)


def streaming_group(tiling: Tiling, target: Target) -> Pair:
    """A work-group that runs along the rows, as memory does."""
    size = min(256, target.max_work_group)
    rows, columns = tiling.grid
    width = group_side(size, columns)
    return group_side(size // width, rows), width


def retiled(tiling: Tiling, tile: Pair, boundary: str | tuple[str, str] | None = None) -> Tiling:
    return Tiling(
        tiling.shape,
        tile,
        boundary or tiling.boundary,
        collapse=tiling.collapse,
        column_axes=tiling.column_axes,
    )


def check_work_group(work_group: Pair, target: Target) -> None:
    if math.prod(work_group) > target.max_work_group:
        raise OptionError(
            f"work_group={work_group} has {math.prod(work_group)} work-items, but {target.name} "
            f"allows {target.max_work_group}. Choose a smaller one."
        )


def domain_of(
    group: Group, options: Wanted, *, collapse: int | None = None, column_axes: int = 1
) -> Tiling:
    """Which of the result's axes are batch, rows and columns. It has no tile yet."""
    collapse = (options.collapse or 1) if collapse is None else collapse
    boundary = options.boundary or "partial_first"
    return Tiling(group.shape, (1, 1), boundary, collapse=collapse, column_axes=column_axes)


def vector_width(group: Group, target: Target) -> int:
    """How many columns one wide access moves."""
    return (max(target.vector_bytes, 64) if target.kind == "cpu" else 16) // register_bytes(group)


def looping(tiling: Tiling, options: Wanted, target: Target, k0: int) -> Schedule:
    """For a root that loops over its terms, but reuses none of them."""
    # On a CPU each item's loop is work enough, so small groups share it out best.
    default = (1, 1) if target.kind == "cpu" else streaming_group(tiling, target)
    return Schedule(tiling, options.work_group or default, options.k0 or k0)

"""Folding many partial results into one: the lanes of a vector, or the items of a work-group.

Both are trees of a fixed shape, so a result has the same bits in every run.
"""

import functools
from collections.abc import Callable

from clfuse.graph import folds
from clfuse.graph.operators import OPERATORS
from clfuse.lowering.roots.product import constant
from clfuse.writer.control import Index
from clfuse.writer.tile import Tile
from clfuse.writer.writer import KernelWriter

Combine = Callable[[Tile, Tile], Tile]


def combiner(w: KernelWriter, reduction: str) -> Combine:
    """How one of the `folds` joins two partial results."""
    return functools.partial(OPERATORS[folds.UFUNCS[reduction].__name__].lower, w)


def fold_lanes(w: KernelWriter, lanes: Tile, combine: Combine, name: str) -> Tile:
    """Fold the columns of the variable `lanes`, which it may overwrite, into a column `name`."""
    width = lanes.shape[1]
    if width == 1:
        return lanes
    w.comment("Fold the lanes into one.")
    while width > 2:
        half = width // 2
        joined = combine(lanes[:, :half], lanes[:, width - half : width])
        if len(lanes) > 1 and width % 2 == 0:  # In place, several rows would need a copy.
            lanes = w.tile(f"{name}_in_{half}_lanes", joined.shape, lanes.dtype, joined)
        else:
            lanes[:, :half] = joined
        width -= half
    folded = combine(lanes[:, 0], lanes[:, 1])
    return w.tile(name, folded.shape, lanes.dtype, folded)


def fold_group(
    w: KernelWriter,
    own: Tile,
    combine: Combine,
    name: str,
    dimension: int,
    me: Index,
) -> Tile:
    """Fold the variable `own` over the items of a group that differ only in this OpenCL dimension.

    Each of them ends with the result in `own`. Every item of the group must get here, so one with
    no terms brings a neutral value. Each call has a local array of its own, named after `name`.
    `me` is the item's local id in that dimension.
    """
    count = w.work_group[1 - dimension]
    if count == 1:
        return own
    sharers = w.define("SHARERS", count)
    (height, width), (rows, columns) = own.shape, w.work_group
    if dimension == 0:
        rows, columns = constant(w, "GROUP_M", rows), sharers
    else:
        rows, columns = sharers, constant(w, "GROUP_N", columns)
    shared = w.local(f"{name}_shared", (rows * height, columns * width), own.dtype)

    def slot(sharer: Index) -> tuple[Index, Index]:
        other = w.local_id(1 - dimension) if w.work_group[dimension] > 1 else 0
        row, column = (other, sharer) if dimension == 0 else (sharer, other)
        return row * height, column * width

    w.comment(
        f"Fold the {name} of the SHARERS items that share it. In each round the first half of\n"
        "those that are left take in the second half."
    )
    w.store(shared, slot(me), own)
    w.barrier()
    half = 1 << (count - 1).bit_length() - 1
    is_full = 2 * half == count
    first = sharers // 2 if is_full else constant(w, "FIRST_STRIDE", half)
    with w.halving("stride", first) as stride:
        with w.if_(me < stride if is_full else (me < stride) & (me + stride < sharers)):
            own[:] = combine(own, w.load(shared, slot(me + stride), own.shape, name="other"))
            w.store(shared, slot(me), own)
        w.barrier()
    return w.load(shared, slot(0), into=own)

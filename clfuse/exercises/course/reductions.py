"""Lesson 12: reductions."""

import numpy as np
from matplotlib.figure import Figure

from clfuse.analysis.trace.run import Trace
from clfuse.analysis.trace.warps import LANES
from clfuse.core.buffers import Out
from clfuse.core.formatting import counted
from clfuse.exercises.draws import Draw
from clfuse.exercises.kernels import OpenCLKernel
from clfuse.exercises.number import Number
from clfuse.program import Program
from clfuse.text import opencl

_GROUP = 64
_ODD_GROUP = 48
# At the audited sizes, a tree's busiest work-item makes up to 25 loads, and a lone adder over 50.
_MOST_LOADS = 40


def _largest(source: str, draw: Draw, n: int) -> Program:
    x, starts = draw(n), range(0, n, _GROUP)
    if x.max() < 0:  # Far enough down to show a stand-in for the identity, such as -1000.
        x *= np.float32(1e30)
    # A maximum hides every cell but one, so each place in a run, the last too, has its turn.
    for number, start in enumerate(reversed(starts)):
        run = x[start : start + _GROUP]
        run[:] = np.roll(run, -1 - number - run.argmax())
    return opencl(
        source,
        *(x, Out(len(starts)), n),
        global_size=_GROUP * len(starts),
        local_size=_GROUP,
        reference=lambda x: np.maximum.reduceat(x, starts),
    )


def _row_dots(source: str, draw: Draw, m: int, k: int) -> Program:
    return opencl(
        source,
        *(draw((m, k)), draw(k), Out(m), k),
        global_size=_GROUP * m,
        local_size=_GROUP,
        reference=lambda a, v: a @ v,
    )


def _centre(source: str, draw: Draw, m: int, k: int) -> Program:
    return opencl(
        source,
        *(draw((m, k)), Out((m, k)), k),
        global_size=_ODD_GROUP * m,
        local_size=_ODD_GROUP,
        reference=lambda x: x - x.mean(axis=1, keepdims=True),
    )


def _packed_tree(trace: Trace, **_: float) -> tuple[str, Figure] | None:
    loaders = np.concatenate([a.items for a in trace.record.accesses if a.site.kind != "store"])
    if (most := np.bincount(loaders).max()) > _MOST_LOADS:
        text = f"one work-item makes {most} loads, one after another. Share them out in a tree."
        return text, trace.plot("divergence", group=(0, 0))
    for interval in trace.group(0, 0).intervals:
        for name, stored in interval.stores.items():
            warps, enough = len(set(stored.work_items // LANES)), -(-stored.makers // LANES)
            if warps > enough:
                text = (
                    f"the {stored.makers} work-items that store to {name} on line "
                    f"{stored.lines[0]} are spread over {warps} warps. They would fit in "
                    f"{counted(enough, 'warp')}."
                )
                return text, trace.plot("divergence", group=(0, 0))
    return None


EXERCISES = {
    "spread_warps": Number(
        47,
        because="All 8 warps run the first five rounds, and then 4, 2 and 1 do: 40 + 7.",
        hint="The rounds have 128, 64, ..., 1 additions, spread evenly over 8 warps. A warp runs "
        "a round if it has even one of them.",
        slips={
            255: "That is the number of additions. A warp makes up to 32 at once.",
            64: "In the last rounds, some warps have no active lane, and skip the addition.",
            8: "That is the number of rounds, or of warps. Add up the warps of each round.",
        },
    ),
    "packed_warps": Number(
        12,
        because="4 warps, then 2, and then 1 in each of the six other rounds.",
        hint="The rounds have 128, 64, ..., 1 additions, by the first work-items. How many warps "
        "of 32 does each need?",
        slips={
            7: "A round with fewer than 32 additions still takes a warp.",
            8: "The first two rounds need more than one warp.",
            255: "That is the number of additions. A warp makes up to 32 at once.",
        },
    ),
    "count_stages": Number(
        4,
        because="300,000 become 4,688, then 74, then 2, then 1. With the private loop, two do.",
        hint="Divide by 64 and round up, until one value is left.",
        slips={
            2: "That takes the private loop. Here, the first launch leaves 4,688 values.",
            3: "Round up: 74 values need two groups, which leave two sums.",
        },
    ),
    "group_max": OpenCLKernel(
        _largest,
        [{"n": n} for n in (5, 128, 383, 385, 64 * _GROUP + 23)],  # The last has 64 whole runs.
        hint="Declare __local float part[64], and follow PACKED. A work-item with i >= n puts "
        "-INFINITY in its cell. The step is part[l] = fmax(part[l], part[l + s]), and work-item 0 "
        "stores to out[get_group_id(0)].",
        audit=_packed_tree,
    ),
    "row_dots": OpenCLKernel(
        _row_dots,
        [{"m": m, "k": k} for m, k in [(2, 3), (3, 64), (7, 65), (5, 203)]],
        hint="Declare __local float part[64], and follow FAST, but within one row: j starts at "
        "the local id, steps by 64 while j < k, and adds a[row * k + j] * v[j] to the total. "
        "After the tree, work-item 0 stores out[row].",
        coalesced=True,
        audit=_packed_tree,
    ),
    "centre_rows": OpenCLKernel(
        _centre,
        [{"m": m, "k": k} for m, k in [(2, 3), (3, 48), (7, 49), (5, 157)]],
        hint="Declare __local float part[48], and sum the row as in 12.5, in steps of 48. Start "
        "the tree at s = 32, and add only if l < s && l + s < 48. One more barrier after the "
        "tree lets everyone load part[0]. Then loop over the row again, and store each cell "
        "less part[0] / k.",
        coalesced=True,
        audit=_packed_tree,
    ),
}

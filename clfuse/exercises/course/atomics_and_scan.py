"""The exercises of lesson 14. The questions are in the lesson."""

import numpy as np

from clfuse.analysis.trace.run import Trace
from clfuse.core.buffers import Out
from clfuse.core.layout import Array
from clfuse.exercises.demands import Objection, uncoalesced
from clfuse.exercises.draws import Draw
from clfuse.exercises.kernels import OpenCLKernel
from clfuse.exercises.number import Number
from clfuse.program import Program
from clfuse.text import opencl

_GROUP = 64
_BINS = 100
_VALUES_A_GROUP = 256
# A scan of 64 cells, one by one, takes 63 loads or barriers. Up a tree and down again takes 30.
_MOST_STEPS = 40


def _add_points(source: str, draw: Draw, n: int, teams: int) -> Program:
    team, points = draw(n, np.int32, below=teams), draw(n, np.int32, below=1000)
    return opencl(
        source,
        *(n, team, points, Out(teams, np.int32, start=0)),
        global_size=_GROUP * -(-n // _GROUP),
        local_size=_GROUP,
        reference=lambda team, points: np.bincount(team, points, teams).astype(np.int32),
    )


def _histogram(source: str, draw: Draw, n: int) -> Program:
    return opencl(
        source,
        *(n, draw(n, np.int32, below=_BINS), Out(_BINS, np.int32, start=0)),
        global_size=_GROUP * -(-n // _VALUES_A_GROUP),
        local_size=_GROUP,
        reference=lambda x: np.bincount(x, minlength=_BINS).astype(np.int32),
    )


def _starts(source: str, draw: Draw, m: int, n: int) -> Program:
    lengths = 1 + draw((m, n), np.int32, below=20)
    return opencl(
        source,
        *(n, lengths, Out((m, n), np.int32)),
        global_size=_GROUP * m,
        local_size=_GROUP,
        reference=lambda x: x.cumsum(axis=1, dtype=np.int32) - x,
    )


def _odd_ones_first(x: Array) -> tuple[Array, Array]:
    odd = x % 2
    order = np.argsort(1 - odd, axis=1, kind="stable")
    return np.take_along_axis(x * odd, order, axis=1), odd.sum(axis=1, dtype=np.int32)


def _keep_odd(source: str, draw: Draw, m: int, n: int) -> Program:
    x = draw((m, n), np.int32, below=1000)
    # Chance would seldom give a long row that keeps everything, or one that keeps nothing.
    x[1:2] |= 1
    x[2:3] &= ~1
    return opencl(
        source,
        *(n, x, Out((m, n), np.int32, start=0), Out(m, np.int32)),
        global_size=_GROUP * m,
        local_size=_GROUP,
        reference=_odd_ones_first,
    )


def _shared_work(trace: Trace, **_: int) -> str | None:
    loads = [each.items for each in trace.record.accesses if each.site.kind == "load"]
    barriers = [each.items for each in trace.record.barriers]
    for items, deed in ((loads, "makes {} loads"), (barriers, "waits at {} barriers")):
        most = np.bincount(np.concatenate(items)).max(initial=0) if items else 0
        if most > _MOST_STEPS:
            return f"one work-item {deed.format(most)}, and {_MOST_STEPS} are enough."
    return None


def _privatised(trace: Trace, n: int) -> str | Objection | None:
    """The queue comes first: atomics straight on `bins` are scattered too, but that is not why."""
    counts, groups = trace.stores["bins"], -(-n // _VALUES_A_GROUP)
    if counts.max() > groups:
        return (
            f"{counts.max()} atomics queue at bins[{counts.argmax()}]. "
            f"The {groups} work-groups may make one each."
        )
    return _shared_work(trace) or uncoalesced(trace)


def _scanned(trace: Trace, **_: int) -> str | None:
    """A CPU runs a group's atomics in the order of its ids, so they pass for a scan there."""
    if atomics := [site for site in trace.sites if site.kind == "atomic"]:
        return (
            f"line {atomics[0].line} has an atomic. Work-items reach it in any order that the "
            "device likes, so use a scan."
        )
    return _shared_work(trace)


EXERCISES = {
    "surviving_updates": Number(
        8,
        because="The 32 lanes of a warp all store the same value, so each of 8 warps adds 1.",
        hint="Follow the first warp: what does each lane load, and what does it store? Then the "
        "second. A warp has 32 lanes.",
        slips={
            256: "That is what atomic_inc would give. Here all of a warp loads the same value.",
            1: "That needs all 256 to load before any stores. Each warp sees the one before it.",
            32: "That is the lanes of a warp. How many warps are there?",
            248: "That is how many updates are lost. How many are left?",
        },
    ),
    "global_atomics": Number(
        6400,
        because="A group counts 64 × 16 = 1,024 values, so 64 groups merge 100 bins each.",
        hint="Work out how many values one group counts, and so how many groups there are. Each "
        "makes one global atomic for each bin.",
        slips={
            65536: "Those are the atomics in local memory, one for each value.",
            102400: "That is for one value a work-item. Each counts 16.",
            64: "That is the number at each bin. Count all the bins.",
            4096: "That is the number of work-items. A group merges 100 bins, not 64.",
        },
    ),
    "scan_additions": Number(
        321,
        because="63 + 62 + 60 + 56 + 48 + 32: five times the work of a loop, in 6 rounds, not 63.",
        hint="List the reaches below 64. In each round, all but the first `reach` cells add.",
        slips={
            384: "That is all 64 cells in each of 6 rounds. The first few have no neighbour.",
            63: "That is a plain loop, or the first round alone.",
            6: "That is the number of rounds. Count the additions in each.",
        },
    ),
    "team_points": OpenCLKernel(
        _add_points,
        sizes=[{"n": 5, "teams": 2}, {"n": 64, "teams": 3}, {"n": 203, "teams": 7}],
        hint="Work-item i = get_global_id(0) does nothing unless i < n. Other players have the "
        "same team, so it must add points[i] to totals[team[i]] with atomic_add, which takes a "
        "pointer to that cell.",
        audit=_shared_work,
    ),
    "hundred_bins": OpenCLKernel(
        _histogram,
        sizes=[{"n": 5}, {"n": 257}, {"n": 1003}],
        hint="Keep the three phases and two barriers of PRIVATISED, with own[100], and make each "
        "phase a loop. To clear and to merge, work-item l takes the bins b = l, l + 64, ... below "
        "100. To count, it takes k = l, l + 64, ... below 256, and counts x[i] for "
        "i = 256 * get_group_id(0) + k, if i < n.",
        audit=_privatised,
    ),
    "word_starts": OpenCLKernel(
        _starts,
        sizes=[{"m": 1, "n": 4}, {"m": 2, "n": 7}, {"m": 5, "n": 37}, {"m": 3, "n": 64}],
        hint="Work-item l keeps its own length in a variable: x[get_group_id(0) * n + l] if "
        "l < n, and 0 if not. It stores that to part[l], and all 64 run the lesson's loop, with "
        "64 in place of 16. Then, if l < n, it stores part[l] less its own length to the same "
        "index in y.",
        audit=_scanned,
    ),
    "keep_odd": OpenCLKernel(
        _keep_odd,
        sizes=[{"m": 1, "n": 6}, {"m": 4, "n": 7}, {"m": 5, "n": 37}, {"m": 6, "n": 64}],
        hint="With g = get_group_id(0), work-item l's value is x[g * n + l] if l < n, and 0 if "
        "not, and its flag is value % 2. Scan the flags in part, as in 14.6. If its flag is 1, it "
        "stores its value to y[g * n + part[l] - 1]. Work-item 63 has the count in its part[l], "
        "so it alone stores counts[g].",
        audit=_scanned,
    ),
}

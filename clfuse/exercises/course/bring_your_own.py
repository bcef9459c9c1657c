"""The exercises of lesson 17."""

import numpy as np

from clfuse.analysis.trace.run import Trace
from clfuse.core.buffers import Local, Out
from clfuse.exercises import Number, OpenCLKernel
from clfuse.exercises.draws import Draw
from clfuse.program import Program
from clfuse.text import opencl

_GROUP = 32


def _downsample(source: str, draw: Draw, n: int, taps: int) -> Program:
    return opencl(
        source,
        *(n, taps, draw(2 * n + taps - 2), draw(taps), Out(n), Local(2 * _GROUP + taps)),
        defines={"GROUP": _GROUP},
        global_size=-(-n // _GROUP) * _GROUP,
        local_size=_GROUP,
        reference=lambda x, h: np.correlate(x, h)[::2],
    )


def _shares_samples(trace: Trace, n: int, taps: int) -> str | None:
    """A group may fill the whole of `part`, which is two samples more than it needs."""
    loaded, enough = int(trace.loads["x"].sum()), -(-n // _GROUP) * (2 * _GROUP + taps)
    if loaded <= enough:
        return None
    return f"it loads {loaded:,} samples of x, and {enough:,} are enough."


EXERCISES = {
    "first_bad_filter": Number(
        67,
        "A whole group needs 128 + taps − 2 samples, and three rounds copy only 192.",
        "Work out count for a whole group. How many samples do the three rounds copy?",
        {
            66: "That needs exactly 192 samples, so it is the longest filter that works.",
            65: "The halo is taps − 2 samples, and one round copies 64 of them.",
            35: "That is for groups of 32.",
        },
    ),
    "count_programs": Number(
        3,
        "The first three calls share one. A new int makes another, and so does a new dtype.",
        "Which of these is built into a program: an array's values, its dtype, an int, a float?",
        {
            5: "A program is used again for other arrays of the same shape and dtype.",
            4: "A float is passed when the kernels run, so a new rate needs no new program.",
            2: "The loop is unrolled, so steps is built in. So is the dtype.",
        },
    ),
    "better_downsample": OpenCLKernel(
        _downsample,
        [{"n": n, "taps": taps} for n, taps in [(1, 1), (7, 4), (32, 3), (5, 100), (70, 37)]],
        "Start from MENDED. Lanes 16 apart read cells 32 apart, which share a bank. So swizzle: in "
        "every second run of 32 cells, let neighbours trade places. That puts cell at in "
        "part[at ^ (at / 32 % 2)], for the store and for the load.",
        coalesced=True,
        conflict_free=True,
        audit=_shares_samples,
    ),
}

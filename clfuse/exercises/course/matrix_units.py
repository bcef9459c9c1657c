"""The exercises of lesson 16."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from clfuse.analysis.trace.fragments import multiplications
from clfuse.analysis.trace.run import Trace
from clfuse.core.buffers import Local, Out
from clfuse.core.errors import OptionError
from clfuse.exercises import Number, OpenCLKernel, WriterKernel
from clfuse.exercises.course.transposes import TRANSPOSED, transposing
from clfuse.exercises.draws import Draw
from clfuse.making import kernel
from clfuse.program import Program
from clfuse.text import opencl


def _dealt(x: Any) -> Any:
    """By piece, lane and place. A row is 8 * lower + g, and a column 8 * right + 2 * t + second."""
    padded = np.pad(x, [(0, -size % 16) for size in x.shape])
    down, across = (size // 16 for size in padded.shape)
    parts = padded.reshape(down, 2, 8, across, 2, 4, 2)
    return parts.transpose(0, 3, 2, 5, 4, 1, 6).reshape(down, across, 32, 8)


def _deal(source: str, draw: Draw, m: int, n: int) -> Program:
    down, across = -(-m // 16), -(-n // 16)
    return opencl(
        source,
        *(m, n, draw((m, n)), Out((down, across, 32, 8))),
        global_size=(32 * across, down),
        local_size=(32, 1),
        reference=_dealt,
    )


def _transpose(source: str, draw: Draw, m: int, n: int) -> Program:
    return transposing(source, draw, m, n, Local((32, 32)))


def _has_one_tile(trace: Trace, **_: int) -> str | None:
    others = sorted({site.tensor for site in trace.sites if site.space == "local"} - {"tile"})
    return f"it uses {others[0]}, and tile is all the local memory it may have." if others else None


def _product(build: Callable[..., Any], draw: Draw, m: int, n: int, k: int) -> Program:
    return kernel(
        build,
        *(draw(shape, np.float16) for shape in [(m, k), (k, n)]),
        reference=lambda a, b: a @ b,
        grid=(-(-m // 16), 32 * -(-n // 16)),
        work_group=(1, 32),
    )


def _feeds_the_unit(trace: Trace, **_: int) -> str | tuple[str, Figure] | None:
    try:
        found = multiplications(trace.record, trace.touches, trace.launch)
    except OptionError:
        found = []
    if all(isinstance(each.sums, str) for each in found):  # Words on why no store shows them.
        return "they are not the sums of a w.mma."
    for site in trace.sites:
        if site.kind == "load" and site.bank_conflict > 1:
            text = f"the load of {site.tensor} has a {site.bank_conflict}-way bank conflict."
            return text, trace.plot("banks", site.tensor, line=site.line)
    return None


EXERCISES = {
    "fragment_owner": Number(
        (14, 7),
        "Row 11 is g + 8 with g = 3, and column 13 is 2t + 9 with t = 2. The lane is 4g + t.",
        "Both 11 and 13 are past 8, which picks one line of the table. Solve it for g and t.",
        {
            (14, 6): "That place holds [11, 12], the first of the pair.",
            (7, 14): "Give the lane first.",
            (21, 7): "That is the picture of B, in which rows and columns are swapped.",
        },
    ),
    "quarter_turns": Number(
        4,
        "Rows are 64 bytes apart, so rows 0, 2, 4 and 6 meet in banks 0 to 3.",
        "The banks repeat every 128 bytes. In which bank does each of the eight rows start?",
        {
            8: "That is for rows of 64 halves. These rows are 64 bytes.",
            2: "The rows start in two different banks. How many start in each?",
            1: "A quarter is 128 bytes, but they are not side by side.",
        },
    ),
    "swizzled_position": Number(
        370,
        "Column 26 is cell 2 of chunk 3, and 3 ^ 5 = 6. So it is 5 × 64 + 6 × 8 + 2.",
        "Split the column into a chunk and a cell in that chunk. Only the chunk moves.",
        {
            346: "That is where it lies without a swizzle.",
            351: "XOR the chunk's number with the row, and not the column's.",
            368: "That is the start of its chunk.",
            50: "That is its place in its row. Five rows come before.",
        },
    ),
    "deal_fragments": OpenCLKernel(
        _deal,
        [{"m": m, "n": n} for m, n in [(16, 16), (13, 19), (19, 13), (35, 59)]],
        "For place p, the row in the piece is g + p / 2 % 2 * 8, and the column is 2 * t + "
        "p / 4 * 8 + p % 2. Add the piece's start, and load only if both are inside x. A lane's "
        "cells start at out[((r * get_num_groups(0) + c) * 32 + lane) * 8].",
    ),
    "swizzled_transpose": OpenCLKernel(
        _transpose,
        TRANSPOSED,
        "Write lesson 13's transpose through a tile, with its guards and its barrier. Wherever "
        "that has tile[i][j], in the store and in the load, use tile[i * 32 + (j ^ i)].",
        max_loads=lambda m, n: m * n,
        coalesced=True,
        conflict_free=True,
        audit=_has_one_tile,
    ),
    "own_mma": WriterKernel(
        _product,
        [{"m": m, "n": n, "k": k} for m, n, k in [(16, 16, 32), (32, 48, 17), (35, 51, 21)]],
        "Make both blocks with swizzled=True, and sums before the loop. Put the copies, the "
        'barrier and the mma in `with w.for_("k", 0, a.shape[1], 16) as k:`, and end it with a '
        "second barrier. Copy from a at (row + line, k + cell) and from b at (k + line, col + "
        'cell), with "clamp_to_border" on rows and cols. Store at (row, col), with "skip" on both.',
        audit=_feeds_the_unit,
    ),
}

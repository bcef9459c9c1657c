"""The exercises of lesson 13. The questions are in the lesson."""

import numpy as np

from clfuse.core.buffers import Local, Out
from clfuse.exercises.draws import Draw
from clfuse.exercises.kernels import OpenCLKernel
from clfuse.exercises.number import Number
from clfuse.program import Program
from clfuse.text import opencl

# Only several whole blocks show a step that is too short. A ragged last block has room to hide it.
TRANSPOSED = [{"m": m, "n": n} for m, n in [(2, 3), (3, 33), (35, 5), (64, 96), (77, 115)]]


def _split(source: str, draw: Draw, n: int) -> Program:
    return opencl(
        source,
        *(n, draw((n, 3)), Out((3, n))),
        global_size=64 * -(-n // 64),
        local_size=64,
        reference=lambda x: x.T,
    )


def transposing(source: str, draw: Draw, m: int, n: int, *local: Local) -> Program:
    return opencl(
        source,
        *(m, n, draw((m, n)), Out((n, m)), *local),
        global_size=(32 * -(-n // 32), 8 * -(-m // 32)),
        local_size=(32, 8),
        reference=lambda x: x.T,
    )


def _add_rows(source: str, draw: Draw, m: int, n: int) -> Program:
    return opencl(
        source,
        *(m, n, draw((m, n), np.int32, below=1000), Out(m, np.int32)),
        global_size=32 * -(-m // 32),
        local_size=32,
        reference=lambda x: x.sum(axis=1, dtype=np.int32),
    )


EXERCISES = {
    "record_turns": Number(
        4,
        because="The stride is 12, and gcd(12, 32) = 4: the lanes use banks 0, 4, 8, ..., 28.",
        hint="Lane l loads word 12 * l. Use the lesson's rule for a stride.",
        slips={
            12: "That is the stride. The turns are what it has in common with 32.",
            8: "That is how many banks are used. How many of the 32 lanes does each serve?",
            1: "Only an odd stride reaches every bank. Lanes 0 and 8 both ask for bank 0.",
        },
    ),
    "small_tile_turns": Number(
        8,
        because="The warp loads columns 0 and 1. Column 0 is in banks 0 and 16, and column 1 in "
        "banks 1 and 17: four banks for 32 words.",
        hint="The first warp has get_local_id(0) from 0 to 15, and get_local_id(1) of 0 and 1. "
        "List the banks of the words 16 * get_local_id(0) + get_local_id(1), and count the words "
        "in the fullest.",
        slips={
            16: "That would be 32 lanes at a stride of 16. But a column has only 16 cells, and "
            "the warp's other half loads the next column.",
            4: "That is how many banks are used. How many words does each serve?",
            2: "One column is in two banks. How many of its 16 words are in each?",
        },
    ),
    "least_padding": Number(
        128,
        because="Rows of 49 are odd, and one more float in each of 32 rows is 128 bytes.",
        hint="Find the shortest row, of 48 floats or more, whose length has no factor in common "
        "with 32. Every row grows to that, and a float has 4 bytes.",
        slips={
            1: "That is the floats added to one row. Count the bytes, in all the rows.",
            4: "That is for one row, and every row grows.",
            32: "That is the number of floats. Each has 4 bytes.",
            192: "That adds a row. The stride down a column is the length of the rows.",
            2176: "Rows of 65 would work, but any odd length does.",
        },
    ),
    "split_colours": OpenCLKernel(
        _split,
        sizes=[{"n": 2}, {"n": 64}, {"n": 65}, {"n": 235}],
        hint="Treat the group's 64 pixels as 192 floats in a row, from x[192 * get_group_id(0)]. "
        "Work-item l copies floats l, l + 64 and l + 128 of them to the same places in a local "
        "array, each only if its index in x is below 3 * n. After a barrier, if its pixel "
        "i = get_global_id(0) is below n, it stores local float 3 * l + c to y[c * n + i], for "
        "c = 0, 1 and 2. A stride of 3 needs no padding.",
        coalesced=True,
        conflict_free=True,
    ),
    "ragged_transpose": OpenCLKernel(
        transposing,
        sizes=TRANSPOSED,
        hint="Start from the lesson's kernel with the padded tile, and put an if inside each loop. "
        "The two differ: the load needs top + r < m && left + lane < n, but y has n rows and m "
        "columns, so the store needs left + r < n && top + lane < m. Do not return early, since "
        "every work-item must reach the barrier.",
        coalesced=True,
        conflict_free=True,
    ),
    "row_for_each_lane": OpenCLKernel(
        _add_rows,
        sizes=[{"m": 2, "n": 3}, {"m": 33, "n": 2}, {"m": 3, "n": 33}, {"m": 70, "n": 107}],
        hint="Declare __local int tile[32][33], and let top = 32 * get_group_id(0). Loop over "
        "left = 0, 32, ... below n. In each round, for r from 0 to 31, store to tile[r][lane] the "
        "cell of x in row top + r and column left + lane, or 0 if there is none. Wait at a "
        "barrier, add tile[lane][0] to tile[lane][31] to a private total, and wait again before "
        "the next round overwrites the tile. At the end, store totals[top + lane] if that is "
        "below m.",
        max_loads=lambda m, n: m * n,
        coalesced=True,
        conflict_free=True,
    ),
}

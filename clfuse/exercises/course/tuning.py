"""The exercises of lesson 10."""

import numpy as np
from matplotlib.figure import Figure

from clfuse.analysis.trace.run import Trace
from clfuse.exercises import Number
from clfuse.exercises.course._tiled import brighten, by_writer, matrix


def _loads_in_order(trace: Trace, M: int, N: int) -> str | tuple[str, Figure] | None:
    """Each row of the launch is one warp."""
    for row in range(M):
        cells = [trace.work_item(row, col).loads.get("x", np.empty(0)) for col in range(N)]
        if any(len(own) != 1 for own in cells):
            return "not every work-item loads just one cell of x."
        positions = np.concatenate(cells) @ (N, 1)
        for col in np.flatnonzero(np.diff(positions) != 1):
            first, second = (f"x{cells[n][0].tolist()}" for n in (col, col + 1))
            text = (
                f"work-items ({row}, {col}) and ({row}, {col + 1}) load {first} and {second}. "
                "The second should come straight after the first in memory."
            )
            return text, trace.plot("coalescing", "x")
    return None


EXERCISES = {
    "cache_lines": Number(
        16,
        "The loads are 32 bytes apart, so two share each line, and 1/8 of the bytes are used.",
        "How many bytes apart are two neighbours' loads? How many then fall in 64 bytes?",
        {
            2: "That is for neighbouring cells. These are 8 cells apart.",
            32: "The loads are less than a line apart, so some share one.",
            4: "They are 8 cells apart, not 8 bytes.",
        },
    ),
    "memory_roof": Number(
        25,
        "2 operations for 16 bytes is 0.125, and 0.125 × 200 = 25: far below the other roof.",
        "For one cell, count operations and bytes. Multiply their ratio by the bandwidth.",
        {
            4000: "That is the arithmetic roof. Can memory feed it?",
            100: "A float32 is 4 bytes.",
            100 / 3: "The store crosses to memory too.",
        },
    ),
    "ridge_size": Number(
        120,
        "2n³ / 12n² = n / 6 operations a byte, and the roofs meet at 4,000 / 200 = 20.",
        "The product does 2n³ operations, and moves three matrices of 4n² bytes.",
        {
            20: "That is the intensity at which the roofs meet. Which n reaches it?",
            80: "The result crosses to memory too.",
            240: "A multiply-add counts as two operations.",
        },
    ),
    "coalesce": by_writer(
        brighten,
        matrix,
        (1, 1),
        "As item goes up by 1, it is col that should go up by 1.",
        audit=_loads_in_order,
        largest=(12, 32),  # Large enough that scattered loads waste cache lines.
    ),
}

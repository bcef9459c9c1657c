"""The exercises of lesson 6."""

from typing import Any

import numpy as np

from clfuse.analysis.trace.run import Trace
from clfuse.exercises import Number
from clfuse.exercises.course._tiled import in_opencl
from clfuse.exercises.draws import Draw

_GAP = 3


def brighten(x: Any) -> Any:
    return 2 * x[:, :-_GAP] + 1


def _matrix_with_gaps(draw: Draw, M: int, N: int) -> list[Any]:
    return [np.pad(draw((M, N)), ((0, 0), (0, _GAP)), constant_values=np.nan)]


def _skips_the_gaps(trace: Trace, M: int, N: int) -> str | None:
    for name, counts in trace.loads.items():
        for row, col in np.argwhere(counts[:, N:]):
            return f"{name}[{row}, {N + col}] is loaded, and that is in a gap."
    return None


EXERCISES = {
    "element_position": Number(
        149,
        "2 × 56 + 4 × 8 + 5 = 149.",
        "Divide the strides by 4 to count in elements. Multiply each index by its stride.",
        {
            89: "That is its place in a dense array. This one has gaps.",
            596: "That is in bytes. Give elements.",
        },
    ),
    "spanning_planes": Number(
        (32, 20),
        "Apart, 8 planes × 2 × 2 work-items. Merged, the 40 rows take 10 × 2.",
        "Round up to whole tiles in each plane, or once for all 8 × 5 rows.",
        {(20, 20): "With collapse=1 a tile cannot span planes, so 5 rows take two tiles in each."},
    ),
    "shared_b": Number(
        18,
        "Each of 6 batches has 3 rows of tiles, and each row of tiles loads all of b.",
        "Which work-items need one given column of b? Count them in one batch, then in all.",
        {
            3: "That is one batch. The others load b again.",
            6: "Within a batch, several work-items need the same columns of b.",
        },
    ),
    "row_stride": in_opencl(
        brighten,
        _matrix_with_gaps,
        (1, 1),
        "The same cell has one position in x and another in out.",
        audit=_skips_the_gaps,
    ),
}

"""The exercises of lesson 7."""

from typing import Any

import numpy as np

from clfuse.exercises import Number
from clfuse.exercises.course._tiled import in_opencl, matrix


def gradient(x: Any) -> Any:
    padded = np.pad(x, 1, mode="edge")
    return padded[1:-1, 2:] - padded[1:-1, :-2] + padded[2:, 1:-1] - padded[:-2, 1:-1]


EXERCISES = {
    "halo_cells": Number(
        96,
        "The halo is 2 cells on every side: (4 + 4) × (8 + 4).",
        "How far does a 5 × 5 window reach beyond its centre, on each side?",
        {
            800: "That counts each window separately, but neighbouring windows overlap.",
            60: "That is a 3 × 3 window's halo. This one reaches 2 cells each way.",
            117: "The window's centre is in the tile already, so each side grows by 4, not 5.",
        },
    ),
    "dark_corner": Number(
        40,
        "Four of the nine cells are inside: 4 × 90 / 9.",
        "Draw the 3 × 3 window on the corner pixel. How many of its cells are in the image?",
        {
            90: "That is clamp_to_nearest. Here the cells outside count as 0.",
            60: "That is the middle of an edge. A corner loses a row and a column.",
        },
    ),
    "strided_output": Number(
        (19, 27),
        "(37 + 2 − 3) // 2 + 1 = 19, and (53 + 2 − 3) // 2 + 1 = 27.",
        "The padded image is 39 × 55. Count the places at which the window fits, 2 apart.",
        {(18, 26): "Count the padding on both sides, and the window's first place too."},
    ),
    "clamp_edges": in_opencl(
        gradient,
        matrix,
        (1, 1),
        "max(col - 1, 0) is the nearest column on the left. Do the like on all four sides.",
    ),
}

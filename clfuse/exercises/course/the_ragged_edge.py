"""The exercises of lesson 2."""

from clfuse.exercises import Number
from clfuse.exercises.course._tiled import TILE, add_bias, in_opencl, matrix_and_row

EXERCISES = {
    "unwritten_cells": Number(
        233,
        "9 × 6 whole tiles cover 36 × 48 = 1,728 of the 1,961 cells.",
        "Work out the rectangle that the whole tiles cover, and subtract it.",
        {
            238: "You counted the 1 × 5 corner twice, with the last row and with the last columns.",
            5: "That is the corner alone. The last row and the last columns are missed too.",
        },
    ),
    "stray_stores": Number(
        279,
        "10 × 7 tiles store 40 × 56 = 2,240 cells, of which 1,961 are inside.",
        "Round each side up to whole tiles, and subtract the tensor.",
        {
            270: "You left out the 3 × 3 cells that hang over both edges.",
            233: "That is what rounding down misses. Here the grid is rounded up.",
        },
    ),
    "where_it_lands": Number(
        (9, 2),
        "8 × 53 + 55 = 479, which is 9 × 53 + 2.",
        "The kernel computes row * N + col. Which real cell has that position?",
        {
            (8, 2): "The store does not wrap round in its own row. What follows a row in memory?",
            (8, 52): "Nothing clamps the index. The store runs on in memory.",
        },
    ),
    "missing_guard": in_opencl(
        add_bias,
        matrix_and_row,
        TILE,
        "Test both coordinates of each cell, before its loads as well as its store.",
    ),
}

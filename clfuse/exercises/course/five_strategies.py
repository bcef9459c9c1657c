"""The exercises of lesson 3."""

from clfuse.exercises import Number
from clfuse.exercises.course._tiled import brighten, in_opencl, matrix

EXERCISES = {
    "shifted_start": Number(
        13,
        "The leftover is 5, so the shift is 3, and 2 × 8 − 3 = 13.",
        "Item 0 stores only the leftover, and each later item starts where the last one stopped.",
        {
            16: "That is its start under partial_last. Here every item but the first moves back.",
            11: "Items move back by the shift, which is the tile minus the leftover.",
        },
    ),
    "computed_twice": Number(
        261,
        "The shift is 3 on both axes, which leaves 34 × 50 = 1,700 of 1,961 cells computed once.",
        "A band of rows and a band of columns are computed again. Each is as wide as the shift.",
        {
            270: "The two bands cross. Count the cells in the crossing once.",
            233: "The bands are as wide as the shift, not the leftover.",
        },
    ),
    "padding_bytes": Number(
        1116,
        "40 × 56 − 37 × 53 = 279 cells, of 4 bytes each.",
        "Round both sides up to whole tiles. A float32 takes 4 bytes.",
        {
            279: "That is the number of cells. How many bytes is a float32?",
            8960: "That is the whole padded buffer. How much of it is extra?",
        },
    ),
    "unsigned_shift": in_opencl(
        brighten,
        matrix,
        (1, 4),
        "get_global_id returns a size_t, which is unsigned and so never below 0. Make both "
        "arguments of max ints: write (int) before get_global_id(0), and 0 for (size_t)0.",
    ),
}

"""The exercises of lesson 1."""

from clfuse.exercises import Number
from clfuse.exercises.course._tiled import brighten, in_opencl, matrix

EXERCISES = {
    "count_work_items": Number(
        120,
        "48 / 4 = 12 rows of work-items, times 80 / 8 = 10 columns.",
        "Count the tiles down and the tiles across, separately.",
        {
            3840: "That is the number of cells. Each work-item takes a whole tile of them.",
            22: "The tiles form a grid: multiply the two counts.",
        },
    ),
    "find_the_owner": Number(
        (3, 5),
        "13 // 4 = 3 and 42 // 8 = 5.",
        "Work-item (r, c) starts at cell [4 * r, 8 * c], and counting starts from 0.",
        {
            (4, 6): "Work-items are counted from 0, as cells are.",
            (5, 3): "That is OpenCL's order. Give the row first.",
            (1, 2): "That is the cell's place inside its tile. Which tile is it?",
        },
    ),
    "launch_size": Number(
        (10, 12),
        "Dimension 0 runs along the 10 columns of tiles, and dimension 1 down the 12 rows.",
        "Which axis does the kernel find from get_global_id(0)?",
        {
            (12, 10): "That is NumPy's order. OpenCL's dimension 0 runs along the columns.",
            (80, 48): "The order is right, but a launch counts work-items, not cells.",
        },
    ),
    "swapped_ids": in_opencl(
        brighten,
        matrix,
        (1, 1),
        "The launch has N work-items on dimension 0 and M on dimension 1.",
    ),
}

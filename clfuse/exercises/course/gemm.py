"""The exercises of lesson 5."""

from clfuse.exercises import Number
from clfuse.exercises.course._tiled import factors, in_opencl, matmul

EXERCISES = {
    "gemm_loads": Number(
        98_304,
        "16 × 8 = 128 work-items each load (4 + 8) × 64 = 768 cells.",
        "One work-item loads 4 whole rows of a and 8 whole columns of b. How many are there?",
        {
            524_288: "That is with 1 × 1 tiles. A larger tile uses each load several times.",
            8192: "That is each cell once, but work-items do not share their loads.",
            768: "That is one work-item's share.",
        },
    ),
    "best_tile": Number(
        (6, 6),
        "Loads go as 1 / m0 + 1 / n0, and for a fixed area a square makes that least.",
        "Each step of K loads m0 + n0 cells. Which factors of 36 have the least sum?",
        dict.fromkeys([(4, 9), (9, 4)], "That loads 13 cells for each step. One tile loads 12."),
    ),
    "local_loads": Number(
        32_768,
        "16 work-groups each fetch (16 + 16) × 64 cells: a quarter of what native loads.",
        "To global memory, a work-group looks like one work-item with a 16 × 16 tile.",
        {
            131_072: "That is the native kernel. Here a work-group fetches each cell only once.",
            8192: "Work-groups do not share their local memory with one another.",
        },
    ),
    "k_tail": in_opencl(
        matmul,
        factors,
        (1, 1),
        "The loop leaves k at the first term that it did not add. Go on from there, singly.",
        k0=4,
    ),
}

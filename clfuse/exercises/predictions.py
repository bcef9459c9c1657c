"""Exercises whose answer is a number or a pair. The questions are in the lessons."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from clfuse.exercises.feedback import Verdict, solved, unsolved

Answer = float | tuple[float, float]


def _as_numbers(answer: Any) -> tuple[float, ...]:
    """Empty if it is not a number or a sequence of them."""
    answer = answer.tolist() if isinstance(answer, np.ndarray) else answer
    parts = answer if isinstance(answer, tuple | list) else [answer]
    is_numeric = all(isinstance(p, numbers.Real) and not isinstance(p, bool) for p in parts)
    return tuple(parts) if is_numeric else ()


def _agree(given: tuple[float, ...], known: Answer) -> bool:
    pairs = zip(given, _as_numbers(known), strict=True)
    # Loose enough for arithmetic in floats, and too tight for a count that is off by one.
    return all(abs(a) < 2**63 and math.isclose(a, b, rel_tol=1e-6) for a, b in pairs)


@dataclass(frozen=True)
class Prediction:
    answer: Answer
    because: str
    hint: str
    # The answers that a common misunderstanding leads to, and what to say of each.
    slips: Mapping[Answer, str]

    def judge(self, answer: Any) -> Verdict:
        given, length = _as_numbers(answer), len(_as_numbers(self.answer))
        if len(given) != length:
            form = "one number" if length == 1 else "a pair of numbers, such as (2, 7)"
            return unsolved(f"The answer is {form}, but you gave {answer!r:.60}.", self.hint)
        if _agree(given, self.answer):
            return solved(self.because, self.hint)
        found = (text for slip, text in self.slips.items() if _agree(given, slip))
        return unsolved(next(found, f"It is not {answer!s:.60}. Try the hint."), self.hint)


PREDICTIONS = {
    # Lesson 1
    "count_work_items": Prediction(
        120,
        "48 / 4 = 12 rows of work-items, times 80 / 8 = 10 columns.",
        "Count the tiles down and the tiles across, separately.",
        {
            3840: "That is the number of cells. Each work-item takes a whole tile of them.",
            22: "The tiles form a grid: multiply the two counts.",
        },
    ),
    "find_the_owner": Prediction(
        (3, 5),
        "13 // 4 = 3 and 42 // 8 = 5.",
        "Work-item (r, c) starts at cell [4 * r, 8 * c], and counting starts from 0.",
        {
            (4, 6): "Work-items are counted from 0, as cells are.",
            (5, 3): "That is OpenCL's order. Give the row first.",
            (1, 2): "That is the cell's place inside its tile. Which tile is it?",
        },
    ),
    "launch_size": Prediction(
        (10, 12),
        "Dimension 0 runs along the 10 columns of tiles, and dimension 1 down the 12 rows.",
        "Which axis does the kernel find from get_global_id(0)?",
        {
            (12, 10): "That is NumPy's order. OpenCL's dimension 0 runs along the columns.",
            (80, 48): "The order is right, but a launch counts work-items, not cells.",
        },
    ),
    # Lesson 2
    "unwritten_cells": Prediction(
        233,
        "9 × 6 whole tiles cover 36 × 48 = 1,728 of the 1,961 cells.",
        "Work out the rectangle that the whole tiles cover, and subtract it.",
        {
            238: "You counted the 1 × 5 corner twice, with the last row and with the last columns.",
            5: "That is the corner alone. The last row and the last columns are missed too.",
        },
    ),
    "stray_stores": Prediction(
        279,
        "10 × 7 tiles store 40 × 56 = 2,240 cells, of which 1,961 are inside.",
        "Round each side up to whole tiles, and subtract the tensor.",
        {
            270: "You left out the 3 × 3 cells that hang over both edges.",
            233: "That is what rounding down misses. Here the grid is rounded up.",
        },
    ),
    "where_it_lands": Prediction(
        (9, 2),
        "8 × 53 + 55 = 479, which is 9 × 53 + 2.",
        "The kernel computes row * N + col. Which real cell has that position?",
        {
            (8, 2): "The store does not wrap round in its own row. What follows a row in memory?",
            (8, 52): "Nothing clamps the index. The store runs on in memory.",
        },
    ),
    # Lesson 3
    "shifted_start": Prediction(
        13,
        "The leftover is 5, so the shift is 3, and 2 × 8 − 3 = 13.",
        "Item 0 stores only the leftover, and each later item starts where the last one stopped.",
        {
            16: "That is its start under partial_last. Here every item but the first moves back.",
            11: "Items move back by the shift, which is the tile minus the leftover.",
        },
    ),
    "computed_twice": Prediction(
        261,
        "The shift is 3 on both axes, which leaves 34 × 50 = 1,700 of 1,961 cells computed once.",
        "A band of rows and a band of columns are computed again. Each is as wide as the shift.",
        {
            270: "The two bands cross. Count the cells in the crossing once.",
            233: "The bands are as wide as the shift, not the leftover.",
        },
    ),
    "padding_bytes": Prediction(
        1116,
        "40 × 56 − 37 × 53 = 279 cells, of 4 bytes each.",
        "Round both sides up to whole tiles. A float32 takes 4 bytes.",
        {
            279: "That is the number of cells. How many bytes is a float32?",
            8960: "That is the whole padded buffer. How much of it is extra?",
        },
    ),
    # Lesson 4
    "unfused_traffic": Prediction(
        32_000,
        "Multiply and add move three arrays each, and relu two: 8 × 4,000 bytes. Fused, it is 4.",
        "List each operator's loads and its store. Each array is 4,000 bytes.",
        {
            16_000: "That is the fused kernel. Unfused, each temporary is stored and loaded too.",
            24_000: "Each temporary crosses twice: one kernel stores it, and the next loads it.",
            8000: "That is the number of cells. Give bytes.",
        },
    ),
    "long_chain": Prediction(
        10,
        "Ten loads and ten stores for each cell become one load and one store.",
        "Count the loads and stores for one cell, both ways.",
        {
            20: "The fused kernel still has one load and one store for each cell.",
            9: "Nine temporaries are saved, but the question asks for a ratio.",
        },
    ),
    "count_kernels": Prediction(
        3,
        "relu; then the first product with its bias and tanh; then the second with its doubling.",
        "A product starts a kernel. Elementwise operators may follow it, but not lead into it.",
        {
            2: "A product reads its operands from memory. Who stores relu(x) there?",
            6: "That is one for each operator. Those after a product join its kernel.",
        },
    ),
    # Lesson 5
    "gemm_loads": Prediction(
        98_304,
        "16 × 8 = 128 work-items each load (4 + 8) × 64 = 768 cells.",
        "One work-item loads 4 whole rows of a and 8 whole columns of b. How many are there?",
        {
            524_288: "That is with 1 × 1 tiles. A larger tile uses each load several times.",
            8192: "That is each cell once, but work-items do not share their loads.",
            768: "That is one work-item's share.",
        },
    ),
    "best_tile": Prediction(
        (6, 6),
        "Loads go as 1 / m0 + 1 / n0, and for a fixed area a square makes that least.",
        "Each step of K loads m0 + n0 cells. Which factors of 36 have the least sum?",
        dict.fromkeys([(4, 9), (9, 4)], "That loads 13 cells for each step. One tile loads 12."),
    ),
    "local_loads": Prediction(
        32_768,
        "16 work-groups each fetch (16 + 16) × 64 cells: a quarter of what native loads.",
        "To global memory, a work-group looks like one work-item with a 16 × 16 tile.",
        {
            131_072: "That is the native kernel. Here a work-group fetches each cell only once.",
            8192: "Work-groups do not share their local memory with one another.",
        },
    ),
    # Lesson 6
    "element_position": Prediction(
        149,
        "2 × 56 + 4 × 8 + 5 = 149.",
        "Divide the strides by 4 to count in elements. Multiply each index by its stride.",
        {
            89: "That is its place in a dense array. This one has gaps.",
            596: "That is in bytes. Give elements.",
        },
    ),
    "spanning_planes": Prediction(
        (32, 20),
        "Apart, 8 planes × 2 × 2 work-items. Merged, the 40 rows take 10 × 2.",
        "Round up to whole tiles in each plane, or once for all 8 × 5 rows.",
        {(20, 20): "With collapse=1 a tile cannot span planes, so 5 rows take two tiles in each."},
    ),
    "shared_b": Prediction(
        18,
        "Each of 6 batches has 3 rows of tiles, and each row of tiles loads all of b.",
        "Which work-items need one given column of b? Count them in one batch, then in all.",
        {
            3: "That is one batch. The others load b again.",
            6: "Within a batch, several work-items need the same columns of b.",
        },
    ),
    # Lesson 7
    "halo_cells": Prediction(
        96,
        "The halo is 2 cells on every side: (4 + 4) × (8 + 4).",
        "How far does a 5 × 5 window reach beyond its centre, on each side?",
        {
            800: "That counts each window separately, but neighbouring windows overlap.",
            60: "That is a 3 × 3 window's halo. This one reaches 2 cells each way.",
            117: "The window's centre is in the tile already, so each side grows by 4, not 5.",
        },
    ),
    "dark_corner": Prediction(
        40,
        "Four of the nine cells are inside: 4 × 90 / 9.",
        "Draw the 3 × 3 window on the corner pixel. How many of its cells are in the image?",
        {
            90: "That is clamp_to_nearest. Here the cells outside count as 0.",
            60: "That is the middle of an edge. A corner loses a row and a column.",
        },
    ),
    "strided_output": Prediction(
        (19, 27),
        "(37 + 2 − 3) // 2 + 1 = 19, and (53 + 2 − 3) // 2 + 1 = 27.",
        "The padded image is 39 × 55. Count the places at which the window fits, 2 apart.",
        {(18, 26): "Count the padding on both sides, and the window's first place too."},
    ),
    # Lesson 8
    "next_half": Prediction(
        1000.5,
        "1,024 values share the range from 512 to 1,024, so they are 0.5 apart.",
        "Between two powers of two there are 1,024 halves, evenly spaced.",
        {1001: "Halves are 1 apart from 1,024 to 2,048. Below that they are closer."},
    ),
    "stalled_sum": Prediction(
        512,
        "From 512 on, halves are 0.5 apart. 512.25 is a tie, and rounds back to the even 512.",
        "The sum stops where the gap between halves becomes twice the term.",
        {
            1000: "That is the true sum, which a float accumulator reaches.",
            2048: "That is where a sum of ones stalls, but this one never gets so far.",
            256: "At 256 the gap is 0.25, so the terms still count.",
        },
    ),
    "largest_square": Prediction(
        255,
        "255² = 65,025 fits. 256² = 65,536 is past 65,504, and is stored as infinity.",
        "The largest half is 65,504.",
        {
            256: "256² is 65,536, which is just too large.",
            65_504: "It is the square that must fit.",
        },
    ),
    # Lesson 10
    "cache_lines": Prediction(
        16,
        "The loads are 32 bytes apart, so two share each line, and 1/8 of the bytes are used.",
        "How many bytes apart are two neighbours' loads? How many then fall in 64 bytes?",
        {
            2: "That is for neighbouring cells. These are 8 cells apart.",
            32: "The loads are less than a line apart, so some share one.",
            4: "They are 8 cells apart, not 8 bytes.",
        },
    ),
    "memory_roof": Prediction(
        25,
        "2 operations for 16 bytes is 0.125, and 0.125 × 200 = 25: far below the other roof.",
        "For one cell, count operations and bytes. Multiply their ratio by the bandwidth.",
        {
            4000: "That is the arithmetic roof. Can memory feed it?",
            100: "A float32 is 4 bytes.",
            100 / 3: "The store crosses to memory too.",
        },
    ),
    "ridge_size": Prediction(
        120,
        "2n³ / 12n² = n / 6 operations a byte, and the roofs meet at 4,000 / 200 = 20.",
        "The product does 2n³ operations, and moves three matrices of 4n² bytes.",
        {
            20: "That is the intensity at which the roofs meet. Which n reaches it?",
            80: "The result crosses to memory too.",
            240: "A multiply-add counts as two operations.",
        },
    ),
}

"""The exercises of lesson 9."""

from typing import Any

import numpy as np

from clfuse.exercises.course._tiled import (
    TILE,
    add_bias,
    by_writer,
    factors,
    matmul,
    matrix,
    matrix_and_row,
)


def leaky(x: Any) -> Any:
    return np.where(x > 0, x, x / 4)


def smooth(x: Any) -> Any:
    padded = np.pad(x, ((0, 0), (1, 1)), mode="edge")
    return padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]


def _items(m: int, n: int) -> int:
    return -(-m // TILE[0]) * -(-n // TILE[1])


EXERCISES = {
    "leaky": by_writer(
        leaky,
        matrix,
        TILE,
        "w.select(condition, a, b) is np.where. Store through a sampler with the load's modes.",
        max_loads=lambda M, N: 8 * _items(M, N),
    ),
    "quiet_overread": by_writer(
        add_bias,
        matrix_and_row,
        TILE,
        "One load has no sampler. That tensor has columns, but no rows.",
        max_loads=lambda M, N: 12 * _items(M, N),
    ),
    "load_once": by_writer(
        smooth,
        matrix,
        TILE,
        "Load one tile that is 2 columns wider. Slices such as wide[:, 1:-1] cost no loads.",
        max_loads=lambda M, N: 12 * _items(M, N),
    ),
    "own_gemm": by_writer(
        matmul,
        factors,
        TILE,
        "At each k, load a (rows, 1) tile of a and a (1, cols) tile of b. Add their product.",
        k0=1,
        max_loads=lambda M, N, K: 6 * K * _items(M, N),
    ),
}

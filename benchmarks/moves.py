"""Moves and gathers beside NumPy, host to host: `python -m benchmarks.moves [case ...]`."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import clfuse as cf
from benchmarks.kernels import machine
from benchmarks.race import race, speedup, stopwatch

_rng = np.random.default_rng(0)


def _floats(*shape: int) -> Callable[[], Any]:
    return partial(_rng.standard_normal, shape, np.float32)


def _indices(below: int, *shape: int, dtype: Any = np.int64) -> Callable[[], Any]:
    return partial(_rng.integers, 0, below, shape, dtype)


def _blur(image: Any, mode: str) -> Any:
    height, width, *channels = image.shape
    padded = np.pad(image, [(1, 1), (1, 1), *[(0, 0)] * len(channels)], mode)
    return sum(padded[i : i + height, j : j + width] for i in range(3) for j in range(3)) / 9


_PLANE = _floats(3000, 3001)
CASES: dict[str, tuple[Any, ...]] = {
    "rolls": (lambda u: np.roll(u, 1, 0) + np.roll(u, -1, 1) - 2 * u, _PLANE),
    "blur_edge": (lambda x: _blur(x, "edge"), _PLANE),
    "blur_rgb": (lambda x: _blur(x, "constant"), _floats(1500, 1500, 3)),
    "concatenate": (lambda a, b: np.concatenate([a, b]) * 2, _PLANE, _PLANE),
    "stack": (lambda a: np.stack([a, a, a], -1), _PLANE),
    "pad": (lambda a: np.pad(a, 2), _PLANE),
    "tile": (lambda a: np.tile(a, (1, 100)), _floats(3000, 30)),
    "repeat": (lambda a: np.repeat(a, 2, 1), _PLANE),
    "tril": (lambda a: np.tril(a), _PLANE),
    "rows": (lambda table, ids: table[ids], _PLANE, _indices(3000, 4000)),
    "columns": (lambda table, ids: table[:, ids], _PLANE, _indices(3001, 3000)),
    "cells": (lambda table, ids: table[ids], _floats(10**5), _indices(10**5, 8 * 10**6)),
    "bytes": (lambda table, ids: table[ids], _floats(256), _indices(256, 3000, 3000, dtype="u1")),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    print(machine())
    ratios = []
    for name in arguments.cases or CASES:
        fn, *makers = CASES[name]
        arrays = [make() for make in makers]
        runs = {"clfuse": partial(cf.jit(fn), *arrays), "NumPy": partial(fn, *arrays)}
        np.testing.assert_array_almost_equal(runs["clfuse"](), runs["NumPy"](), 5)
        ours, theirs = race(
            {n: stopwatch(run) for n, run in runs.items()}, arguments.rounds
        ).values()
        ratios.append(speedup(ours, theirs))
        print(
            f"{name:<14}{ratios[-1]:6.2f}×  clfuse {ours!s:>14}  NumPy {theirs!s:>14}", flush=True
        )
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.2f}×")


if __name__ == "__main__":
    main()

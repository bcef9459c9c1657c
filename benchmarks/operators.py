"""Single operators under cf.jit against NumPy, host to host and warm.

python -m benchmarks.operators [words that the expressions must hold] [--dtype float32]
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import clfuse as cf
from benchmarks.race import race, speedup, stopwatch

_LONG, _SQUARE, _WIDE, _TALL = (2**21,), (1024, 1024), (4096, 4096), (2**18, 10)
_UNARY = "exp exp2 expm1 log log2 log10 log1p sin cos tan tanh sinh cosh sqrt cbrt arctan arcsinh"

# Expressions in x and y, with the shape of both. Their values lie between 0.1 and 4.
CASES: dict[str, tuple[int, ...]] = {
    **{f"np.{name}(x)": _LONG for name in _UNARY.split()},
    **{f"np.{name}(x / 4)": _LONG for name in ("arcsin", "arccos")},
    **{f"np.{name}(x, y)": _LONG for name in ("arctan2", "hypot", "logaddexp", "power", "fmod")},
    **dict.fromkeys(["x**3", "x**-1.5", "x % y", "x.cumsum()", "np.convolve(x, y[:5])"], _LONG),
    **{f"x.{name}({axis})": _WIDE for name in ("argmax", "cumsum") for axis in (0, 1)},
    **dict.fromkeys(["x.argmax()", "np.linalg.norm(x)", "x @ y[0]", "x[0] @ y"], _WIDE),
    "(x > y + 4).any()": _LONG,
    **dict.fromkeys(["x @ y", "x @ y.T", "x.T @ y", "np.cov(x)"], _SQUARE),
    **dict.fromkeys(["x.argmin(1)", "x.prod(1)", "np.einsum('ij,ij->i', x, y)"], _TALL),
    "np.einsum('bij,bjk->bik', x, y)": (64, 64, 64),
}


def contenders(text: str, dtype: str) -> dict[str, Callable[[], Any]]:
    function = eval(f"lambda x, y: {text}", {"np": np})
    x, y = np.random.default_rng(0).uniform(0.1, 4, (2, *CASES[text])).astype(dtype)
    found = {"numpy": partial(function, x, y), "clfuse": partial(cf.jit(function), x, y)}
    np.testing.assert_allclose(found["clfuse"](), found["numpy"](), rtol=1e-3, atol=1e-4)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--dtype", default="float64")
    parser.add_argument("--rounds", type=int, default=5)
    given, ratios = parser.parse_args(), []
    for text in (text for text in CASES if any(word in text for word in given.words)):
        watches = {name: stopwatch(run) for name, run in contenders(text, given.dtype).items()}
        # OpenBLAS's threads spin for a while after a product.
        uses_blas = any(word in text for word in ("@", "cov", "norm"))
        found = race(watches, given.rounds, rest=0.15 * uses_blas)
        ratios.append(speedup(found["clfuse"], found["numpy"]))
        print(f"{text:32} {found['clfuse']!s:>14} {found['numpy']!s:>14} {ratios[-1]:6.2f}x")
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x NumPy")


if __name__ == "__main__":
    main()

"""`cf.jit` beside NumPy and Numba, host to host and warm: `python -m benchmarks.jit [name ...]`."""

import argparse
import copy
import statistics
import time
import types
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np

import clfuse as cf
from benchmarks.functions import CASES, Case, stencils
from benchmarks.functions.cases import differences, outcome, wrong_values
from benchmarks.kernels import machine
from benchmarks.race import Stopwatch, race, speedup, stopwatch
from clfuse.lowering.storage import storage_of
from clfuse.runtime.builds import distinct
from clfuse.runtime.job import plain_job
from examples import gpt2

MOST_BUILDS = 300  # More would take many minutes.
STENCIL_STEPS = 100
ROUNDINGS = 1024  # Sums here have up to a million terms, and drift by the root of that.


def builds_of(program: cf.Program) -> int:
    return len(distinct(plain_job(program._plan).calls))


def on_copies(fn: Callable[..., Any], args: tuple[Any, ...]) -> Stopwatch:
    """Each call has fresh arguments, as it may change them. Copying is not timed."""

    def once() -> float:
        fresh = copy.deepcopy(args)
        start = time.perf_counter()
        fn(*fresh)
        return time.perf_counter() - start

    return lambda times: statistics.mean(once() for _ in range(times))


def _verified(fn: Callable[..., Any], args: tuple[Any, ...], expected: Any) -> Stopwatch:
    if wrong := differences(outcome(fn, args), expected, ROUNDINGS):
        raise SystemExit(f"{fn.__name__} is wrong: {'; '.join(wrong)}.")
    return on_copies(fn, args)


def under_numba(fn: Any, args: tuple[Any, ...], expected: Any) -> Stopwatch | None:
    """With `njit` on it and on its helpers. None if Numba refuses it, or gives another answer."""
    import numba

    scope = dict(fn.__globals__)
    for name, value in scope.items():
        if isinstance(value, types.FunctionType) and value.__module__ == fn.__module__:
            same = types.FunctionType(value.__code__, scope, name, value.__defaults__)
            scope[name] = numba.njit(same)
    with warnings.catch_warnings(action="ignore"):
        try:
            got = outcome(scope[fn.__name__], args)
        except Exception:  # It has many ways to refuse.
            return None
        # It returns Python's numbers for NumPy's, so only its values are compared.
        if any(wrong_values(got, expected, ROUNDINGS)):
            return None
    return on_copies(scope[fn.__name__], args)


def timed(case: Case, rounds: int, numba: bool) -> tuple[float | None, str]:
    """How many times as fast as NumPy it is, if it could be timed, and the rest of its line."""
    args, jitted = case.arguments(case.large), cf.jit(case.fn)
    expected, start = outcome(case.fn, args), time.perf_counter()
    try:
        program = jitted.program(*args)
    except cf.ClfuseError as error:
        return None, f"is refused: {str(error).splitlines()[0]}"
    if (builds := builds_of(program)) > MOST_BUILDS:
        return None, f"is not timed, as it needs {builds:,} builds"
    contenders = {"clfuse": _verified(jitted, args, expected), "NumPy": on_copies(case.fn, args)}
    first = time.perf_counter() - start
    if numba and (peer := under_numba(case.fn, args, expected)):
        contenders["Numba"] = peer
    # OpenBLAS's threads spin for a tenth of a second after each product.
    results = race(contenders, rounds, rest=0.15)
    times = "".join(f"  {name} {result!s:>13}" for name, result in results.items())
    counts = f"{len(program.kernels):>5} kernels {builds:>3} builds {first:>3.0f} s at first"
    ratio = speedup(results["clfuse"], results["NumPy"])
    return ratio, f"{ratio:5.2f}× {counts}{times}"


def functions(names: Sequence[str], rounds: int, numba: bool) -> Iterator[str]:
    for is_whole, title in (True, "On whole arrays"), (False, "With a loop along an axis"):
        ratios = {}
        if chosen := [name for name in names if CASES[name].is_whole == is_whole]:
            yield f"\n## {title}"
        for name in chosen:
            ratio, line = timed(CASES[name], rounds, numba)
            ratios |= {name: ratio} if ratio else {}
            yield f"{name:<22}{line}"
        if ratios:
            worst, mean = min(ratios, key=ratios.get), statistics.geometric_mean(ratios.values())
            yield (
                f"Geometric mean of {len(ratios)} out of {len(chosen)}: {mean:.2f}×. "
                f"The worst: {ratios[worst]:.2f}×, {worst}"
            )


def stencil() -> Iterator[str]:
    a, b = np.random.default_rng(0).random((2, 1000, 1000))
    program = cf.jit(stencils.jacobi_2d).program(STENCIL_STEPS // 2, a, b)
    buffers = len(program._plan.results) + len(storage_of(program._plan).sizes)
    yield (
        f"\n{STENCIL_STEPS} steps of jacobi_2d: {len(program.kernels)} kernels, "
        f"{builds_of(program)} builds, and {buffers} buffers besides its arguments"
    )


def transformer() -> Iterator[str]:
    """With GPT-2's sizes, but for its vocabulary."""
    params = gpt2.nested(gpt2.random_weights(blocks=12, heads=12, tokens=100, positions=30))
    for count in 1, 12:
        some = params | {"h": dict(list(params["h"].items())[:count])}
        program = cf.jit(gpt2.gpt2).program(np.arange(30), np.array(0), **some)
        yield f"GPT-2 to block {count}: {len(program.kernels)} kernels, {builds_of(program)} builds"


def calls(rounds: int = 25) -> Iterator[str]:
    """What finding the program and writing back add to calling that program."""

    def returns(x, y, a):
        return a * x + y

    def changes(x, y, a):
        y[1:] += a * x[1:]

    args = np.zeros(64, np.float32), np.ones(64, np.float32), 0.5
    for fn in returns, changes:
        jitted = cf.jit(fn)
        results = jitted.program(*args)(*args)
        call = {"jit": stopwatch(lambda jitted=jitted: jitted(*args))}
        total = race(call, rounds)["jit"]
        # The driver's time varies by more than jit adds, so it is left out and not subtracted.
        with mock.patch.object(cf.Program, "__call__", lambda *_, results=results: results):
            added = race(call, rounds)["jit"].median
        yield (
            f"A cached call that {fn.__name__} an array takes {total}, of which jit adds "
            f"{added * 1e6:.1f} µs"
        )


def main() -> None:
    others = {"stencil": stencil, "gpt2": transformer, "calls": calls}
    known = [*CASES, *others]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(known)}; by default all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--numba", action="store_true", help="time it too; it must be installed")
    arguments = parser.parse_args()
    names = arguments.names or known
    if unknown := set(names).difference(known):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}")
    print(machine())
    sections = [functions([n for n in names if n in CASES], arguments.rounds, arguments.numba)]
    for section in sections + [others[name]() for name in names if name in others]:
        for line in section:
            print(line, flush=True)


if __name__ == "__main__":
    main()

"""The memory that `check` needs beyond its arrays, beside what NumPy needs for the same result."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import psutil

import clfuse as cf
from benchmarks import workloads as load

CASES = {
    "The elementwise chain": (load.chain, lambda n: [(n, n)] * 3),
    "relu(a @ b + bias)": (load.layer, lambda n: [(n, n), (n, n), (n,)]),
    "softmax": (cf.softmax, lambda n: [(n, n)]),
    "The sum of all": (np.sum, lambda n: [(n, n)]),
}


def _peak(case: str, side: int, checks: bool) -> tuple[float, float]:
    """Bytes for each of side² cells beyond the arguments and the result, and seconds."""
    fn, shapes = CASES[case]
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, np.float32) for shape in shapes(side)]
    program = cf.fuse(fn, *arrays)
    result = program(*arrays).nbytes  # This also loads the compiler.
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    if checks:
        program.check(*arrays).raise_if_wrong()
    else:
        fn(*arrays)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return max(peak - before - result, 0) / side**2, seconds


def check() -> Iterator[str]:
    # A process's peak never falls, so each figure has a new one.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for case in CASES:
            for side in (2048, 4096):
                (own, seconds), (peer, _) = (
                    pool.submit(_peak, case, side, checks).result() for checks in (True, False)
                )
                yield f"{case}, {side}²: {own:.1f} B a cell in {seconds:.1f} s; NumPy {peer:.1f}"

"""A trace of a tiled GEMM from text, with its races and banks, beside Oclgrind's race search."""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import psutil

import clfuse as cf
from benchmarks import workloads as load
from clfuse.program import arguments_for, plan_of
from clfuse.runtime.job import job_inputs, plain_job
from clfuse.runtime.oclgrind import oclgrind

TILED = """
#define TS 16
__kernel void tiled(int n, __global const float *a, __global const float *b, __global float *c) {
    const int tx = get_local_id(0), ty = get_local_id(1);
    const int col = get_global_id(0), row = get_global_id(1);
    __local float a_tile[TS][TS], b_tile[TS][TS];
    float sum = 0;
    for (int t = 0; t < n; t += TS) {
        a_tile[ty][tx] = a[row * n + t + tx];
        b_tile[ty][tx] = b[(t + ty) * n + col];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TS; k++) sum += a_tile[ty][k] * b_tile[k][tx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[row * n + col] = sum;
}
"""


def _program(n: int) -> cf.Program:
    a, b = load.random_arrays([(n, n)] * 2)
    return cf.opencl(
        TILED, n, a, b, cf.Out((n, n)), global_size=(n, n), local_size=(16, 16), time_limit=600
    )


def _trace(n: int) -> tuple[float, int]:
    """Seconds from the text to the verdict, and the number of accesses."""
    start = time.perf_counter()
    trace = _program(n).trace()
    races, sites = trace.races, trace.sites
    seconds = time.perf_counter() - start
    accesses = sum(site.count for site in sites)
    assert not races
    assert accesses == 2 * n**3 + 4 * n**3 // 16 + n**2
    return seconds, accesses


def _simulate(n: int) -> float:
    start = time.perf_counter()
    program = _program(n)
    plan = plan_of(program)
    with oclgrind(time_limit=600) as simulator:
        assert simulator, "This needs Oclgrind."
        findings = simulator.findings(plain_job(plan), job_inputs(plan, arguments_for(program, ())))
        seconds = time.perf_counter() - start
    assert not findings
    return seconds


def _growth(n: int) -> tuple[float, int, int]:
    """Once the kernel is built: seconds, accesses, and the peak bytes in this process."""
    _trace(16)
    before = psutil.Process().memory_info().rss
    seconds, accesses = _trace(n)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, accesses, peak * (1 if sys.platform == "darwin" else 1024) - before


def _use_caches_in(folder: str) -> None:
    os.environ.update(XDG_CACHE_HOME=folder, POCL_CACHE_DIR=folder, CUDA_CACHE_PATH=folder)


def _fresh(function: Callable[[int], Any], n: int) -> Any:
    """In a new process, whose drivers have built nothing before."""
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, _use_caches_in, (folder,)) as pool,
    ):
        return pool.submit(function, n).result()


def traces() -> Iterator[str]:
    yield f"A first trace of a tiled 64³ GEMM, with races and banks: {_fresh(_trace, 64)[0]:.2f} s"
    own, peer = _fresh(_trace, 128)[0], _fresh(_simulate, 128)
    yield f"At 128³: {own:.2f} s; Oclgrind looking for races {peer:.2f} s; {peer / own:.1f}×"
    for n in (64, 96, 128, 176, 224):
        seconds, accesses, peak = _fresh(_growth, n)
        yield (
            f"{n}³, already built: {accesses:,} accesses in {seconds:.2f} s and "
            f"{peak / 2**20:.0f} MiB; {seconds / accesses * 1e9:.0f} ns and "
            f"{peak / accesses:.0f} B each"
        )

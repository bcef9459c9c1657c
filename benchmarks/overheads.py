"""What a user waits for besides the kernels: calls, fusing, tracing and sweeping."""

import gc
import random
import time
from collections.abc import Callable, Iterator

import psutil

import clfuse as cf
from benchmarks import workloads as load
from benchmarks.contenders import on_host
from benchmarks.race import race, stopwatch


def _resident() -> int:
    gc.collect()
    return psutil.Process().memory_info().rss


def calls() -> Iterator[str]:
    arrays = load.random_arrays([(37, 53)] * 3)
    program, expected = cf.fuse(load.chain, *arrays), load.chain(*arrays)
    contenders = {"clfuse": program, "NumPy": load.chain}
    results = race({n: on_host(fn, arrays, expected) for n, fn in contenders.items()}, rounds=15)
    yield "A warm call on 37×53: " + ", ".join(f"{n} {result}" for n, result in results.items())

    arrays = load.product_arrays(((), 256, 512, 256))
    program = cf.fuse(load.layer, *arrays)
    thousand = stopwatch(lambda: program(*arrays))
    thousand(1000)
    before = _resident()
    thousand(1000)
    yield f"1,000 calls of a 256×512×256 layer grow memory by {_resident() - before:,} bytes"


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _fuse_chain(count: int) -> str:
    def chain(x):
        for step in range(count):
            x = x + step if step % 2 else x * 0.5
        return x

    return cf.fuse(chain, cf.Spec((37, 53))).source


def tools() -> Iterator[str]:
    lengths = {str(n): stopwatch(lambda n=n: _fuse_chain(n)) for n in (200, 2000)}
    for count, result in race(lengths, rounds=5).items():
        yield f"Fusing and printing {count} operators: {result}"

    shift = random.random()  # A constant that no driver has in its cache.

    def layer(a, b, bias):
        return cf.relu(a @ b + bias) + shift

    tiny = cf.fuse(lambda x: x + shift, cf.Spec(1))
    yield f"A tiny first build, which may load the compiler: {_seconds(tiny.check):.2f} s"
    program = cf.fuse(layer, cf.Spec((64, 64)), cf.Spec((64, 64)), cf.Spec(64))
    yield f"Building and tracing 64×64×64: {_seconds(program.trace):.2f} s"
    small = program.replace(tile=(4, 4))
    yield f"The same with a 4×4 tile: {_seconds(small.trace):.2f} s"
    yield f"Building and sweeping that: {_seconds(lambda: small.sweep(progress=False)):.1f} s"


def loops() -> Iterator[str]:
    """The peer is a program of one step, which a Python loop calls without waiting."""
    steps, shift = 1000, random.random()  # A constant that no driver has in its cache.
    y, a, b = load.random_arrays([(16, 16), (steps, 16, 16), (16, 16)])

    def step(y, a, b, i):
        return y + a @ b * i + shift

    def accumulate(y, a, b):
        for i in range(steps):
            y = step(y, a[i], b, i)
        return y

    def by_steps():
        total = y
        for i in range(steps):
            total = one.on_device(total, a[i], b, i)
        return total.get()

    jitted, one = cf.jit(accumulate), cf.fuse(step, y, a[0], b, 1)
    yield f"The first result of 1 step: {_seconds(lambda: one(y, a[0], b, 1)):.2f} s"
    yield f"The first result of {steps:,} steps: {_seconds(lambda: jitted(y, a, b)):.2f} s"
    contenders = {"unrolled": lambda: jitted(y, a, b), "step by step": by_steps}
    results = race({name: stopwatch(fn) for name, fn in contenders.items()}, rounds=5)
    yield "A warm call: " + ", ".join(f"{name} {result}" for name, result in results.items())

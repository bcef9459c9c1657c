"""Launches of the kernels in labs.cl."""

from pathlib import Path

import numpy as np

import clfuse as cf

SOURCE = Path(__file__).with_name("labs.cl")


def values(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


def launch(name, args, total, group, defines=None, **more):
    sizes = {"global_size": total, "local_size": group}
    return cf.opencl(SOURCE, *args, name=name, defines=defines, **sizes, **more)


def gemm(n=32, **defines):
    args = (n, values(n, n), -values(n, n), cf.Out((n, n)))
    return launch("gemm", args, (n, n), (defines.get("TS", 8),) * 2, defines)


def transpose(**defines):
    return launch("transpose", (64, values(64, 64), cf.Out((64, 64))), (64, 16), (32, 8), defines)


def reduce(n=64, **defines):
    return launch("reduce", (values(4 * n), cf.Out(4), cf.Local(n)), 4 * n, n, defines)


def scan(n=16):
    args = (values(13 * n), cf.Out(13 * n), cf.Local(n))
    return launch("scan", args, 13 * n, n)


def blur():
    return launch("blur", (24, values(24, 24), cf.Out((24, 24))), (24, 24), (8, 8))


def histogram():
    samples = (values(96) * 100).astype(np.int32)
    return launch("histogram", (samples, cf.Out(100, np.int32, start=0)), 96, 32)


def cube():
    return launch("cube", (values(4, 6, 8), cf.Out((4, 6, 8))), (8, 6, 4), (4, 3, 2))

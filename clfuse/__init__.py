"""Fuse NumPy into readable, tiled OpenCL, and see which work-item touched which cell."""

import importlib
from typing import TYPE_CHECKING, Any

from clfuse.core.buffers import Local, Out
from clfuse.core.errors import ClfuseError
from clfuse.core.layout import Spec
from clfuse.core.tiling import Tiling
from clfuse.graph.functions import (
    attention,
    avg_pool2d,
    bounded_relu,
    cast,
    conv2d,
    depthwise_conv2d,
    elu,
    erf,
    gelu,
    gemm,
    hard_swish,
    leaky_relu,
    log_softmax,
    max_pool2d,
    relu,
    sigmoid,
    soft_relu,
    softmax,
    swish,
)
from clfuse.jitting import jit
from clfuse.making import fuse, kernel
from clfuse.program import Program, compare
from clfuse.runtime.devices import devices
from clfuse.text import opencl, sweep
from clfuse.writer.writer import KernelWriter

if TYPE_CHECKING:
    from clfuse.explorer import explore

__all__ = [
    "ClfuseError",
    "KernelWriter",
    "Local",
    "Out",
    "Program",
    "Spec",
    "Tiling",
    "attention",
    "avg_pool2d",
    "bounded_relu",
    "cast",
    "compare",
    "conv2d",
    "depthwise_conv2d",
    "devices",
    "elu",
    "erf",
    "explore",
    "fuse",
    "gelu",
    "gemm",
    "hard_swish",
    "jit",
    "kernel",
    "leaky_relu",
    "log_softmax",
    "max_pool2d",
    "opencl",
    "relu",
    "sigmoid",
    "soft_relu",
    "softmax",
    "sweep",
    "swish",
]


def __getattr__(name: str) -> Any:
    if name != "explore":  # It is imported on first use, since scripts need no widgets.
        raise AttributeError(f"module 'clfuse' has no attribute {name!r}")
    return importlib.import_module("clfuse.explorer").explore


def __dir__() -> list[str]:
    return __all__

"""Fuse NumPy into readable, tiled OpenCL, and see which work-item touched which cell."""

import importlib
from typing import TYPE_CHECKING, Any

from clfuse.core.errors import ClfuseError
from clfuse.core.layout import Spec
from clfuse.core.tiling import Tiling
from clfuse.graph.functions import (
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
from clfuse.runtime.devices import devices
from clfuse.writer.writer import KernelWriter

if TYPE_CHECKING:
    from clfuse.explorer import explore
    from clfuse.program import Program, compare, fuse, kernel

__all__ = [
    "ClfuseError",
    "KernelWriter",
    "Program",
    "Spec",
    "Tiling",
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
    "kernel",
    "leaky_relu",
    "log_softmax",
    "max_pool2d",
    "relu",
    "sigmoid",
    "soft_relu",
    "softmax",
    "swish",
]

# Imported on first use: scripts need no ipywidgets, and the child process no matplotlib.
_LAZY = {"explore": "explorer"} | dict.fromkeys(["Program", "compare", "fuse", "kernel"], "program")


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'clfuse' has no attribute {name!r}")
    return getattr(importlib.import_module(f"clfuse.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__

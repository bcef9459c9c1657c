"""Matrix units, attention and 8-bit products, each beside its peer."""

from collections.abc import Iterator

import numpy as np

import clfuse as cf
from benchmarks import workloads as load
from benchmarks.contenders import on_device, pytorch
from benchmarks.kernels import KIND, race_of, result_lines, schedule_of

# (batch, M, N, K): the cube, a transformer's layer, and rows that start at odd addresses.
HALF_PRODUCTS = [((), 4096, 4096, 4096), ((), 8192, 3072, 768), ((), 4093, 4091, 4099)]


def half_products() -> Iterator[str]:
    """relu(a @ b + bias) in float16, with the launches that align its operands."""
    if KIND != "gpu":
        yield "These need a GPU."
        return
    for sizes in HALF_PRODUCTS:
        arrays = load.product_arrays(sizes, np.float16)
        program, expected = cf.fuse(load.layer, *arrays), load.in_float64(load.layer, arrays)
        contenders = {
            "clfuse": on_device(program, arrays, expected),
            "PyTorch": pytorch(load.torch_layer, arrays, expected),
        }
        yield f"float16 {load.label(sizes)}: {schedule_of(program)}"
        yield from result_lines(race_of(contenders), 2 * expected.size * sizes[3], "GFLOP/s")

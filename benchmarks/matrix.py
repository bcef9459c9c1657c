"""Matrix units, attention and 8-bit products, each beside its peer."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import clfuse as cf
from benchmarks import workloads as load
from benchmarks.contenders import launches, on_device, pytorch
from benchmarks.kernels import KIND, race_of, result_lines, schedule_of

# (batch, M, N, K)
HALF_PRODUCTS = [
    ((), 4096, 4096, 4096),
    ((), 8192, 3072, 768),  # a transformer's layer
    ((), 4093, 4091, 4099),  # rows that start at odd addresses
    ((), 3000, 3000, 3000),  # a last round of groups that leaves most units idle
    ((), 128, 4096, 4096),
    ((), 256, 256, 32768),
]
QUANTISED_PRODUCTS = [((), 1024, 1024, 1024), ((), 1021, 1019, 1031), ((), 1, 4096, 4096)]
# (heads, queries, keys, width), the dtype, and whether it is causal.
ATTENTIONS = {
    "cpu": [
        ((12, 1024, 1024, 64), "float32", False),
        ((12, 1024, 1024, 64), "float32", True),
        ((12, 1024, 1024, 64), "float16", False),
        ((5, 333, 1021, 72), "float32", False),
        ((256, 49, 49, 32), "float32", False),
        ((12, 20, 1024, 64), "float32", False),
        ((32, 1, 4096, 128), "float32", False),
    ],
    "gpu": [
        (sizes, dtype, causal)
        for dtype in ("float32", "float16")
        for sizes, causal in [
            ((96, 1024, 1024, 64), False),
            ((96, 1024, 1024, 64), True),
            ((40, 333, 1021, 72), False),
            ((32, 2048, 2048, 128), False),
            ((256, 1, 4096, 128), False),
        ]
    ],
}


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


def _quantised_layer(a: Any, b: Any, bias: Any, za: Any, zb: Any, product: Any = np.matmul) -> Any:
    sums = product(a.astype(np.int32) - za, b.astype(np.int32) - zb) + bias
    return np.clip(np.rint(sums.astype(np.float32) / 4096) + 3, -128, 127).astype(np.int8)


def _by_rows(a: Any, b: Any, bias: Any, za: Any, zb: Any) -> Any:
    return _quantised_layer(a, b, bias, za, zb)


def _turned(a: Any, b: Any, bias: Any, za: Any, zb: Any) -> Any:
    return _quantised_layer(a, b.T, bias, za, zb)


def quantised_products() -> Iterator[str]:
    """uint8 by int8 with zero points and a saturating tail, beside our own float32 layer."""
    rng = np.random.default_rng(0)
    for sizes in QUANTISED_PRODUCTS:
        _, m, n, k = sizes
        a, b = rng.integers(0, 256, (m, k), np.uint8), rng.integers(-128, 128, (k, n), np.int8)
        rest = rng.integers(-999, 999, n, np.int32), 131, rng.integers(-9, 9, n, np.int8)
        # float64 holds these sums exactly, and NumPy multiplies it far sooner than integers.
        expected = _quantised_layer(a, b, *rest, product=lambda x, y: x.astype(float) @ y)
        floats = load.product_arrays(sizes)
        peer = on_device(cf.fuse(load.layer, *floats), floats, load.in_float64(load.layer, floats))
        for words, fn, stored in (
            ("B by rows", _by_rows, b),
            ("B transposed", _turned, b.T.copy()),
        ):
            given: list[Any] = [a, stored, *rest]
            program = cf.fuse(fn, *given)
            if not np.array_equal(program(*given), expected):
                raise SystemExit("The 8-bit product is wrong.")
            results = race_of({"clfuse": launches(program, given), "our float32": peer})
            yield f"8-bit {load.label(sizes)}, {words}: {schedule_of(program)}"
            yield from result_lines(results, 2 * m * n * k, "GOP/s")


def attentions() -> Iterator[str]:
    """cf.attention beside PyTorch's scaled_dot_product_attention."""
    if not find_spec("torch"):
        yield "These need PyTorch."
        return
    from torch.nn.functional import scaled_dot_product_attention

    rng = np.random.default_rng(0)
    for (heads, queries, keys, width), dtype, causal in ATTENTIONS[KIND]:
        # PyTorch's fused kernels want four axes.
        shapes = ((1, heads, length, width) for length in (queries, keys, keys))
        arrays = [rng.standard_normal(shape, np.float32).astype(dtype) for shape in shapes]
        ours = partial(cf.attention, causal=causal)
        program, expected = cf.fuse(ours, *arrays), load.in_float64(ours, arrays)
        peer = partial(scaled_dot_product_attention, is_causal=causal)
        contenders = {
            "clfuse": on_device(program, arrays, expected),
            "PyTorch": pytorch(peer, arrays, expected, on_gpu=KIND == "gpu"),
        }
        label = f"{heads} heads of {queries}×{keys}×{width}{', causal' * causal}"
        yield f"{dtype} attention, {label}: {schedule_of(program)}"
        yield from result_lines(race_of(contenders), program.cost().flops, "GFLOP/s")

"""What is timed: functions, sizes and seeded random data."""

from typing import Any

import numpy as np

import clfuse as cf

# (batch, M, N, K). The first is the cube, and the second its ragged twin.
PRODUCTS = {
    "cpu": [
        ((), 1024, 1024, 1024),
        ((), 1023, 1021, 1025),
        ((), 3136, 256, 64),
        ((), 384, 3072, 768),
        ((), 1, 1000, 2048),
        ((12,), 128, 128, 64),
    ],
    "gpu": [
        ((), 4096, 4096, 4096),
        ((), 4093, 4091, 4099),
        ((), 100352, 256, 64),
        ((), 8192, 3072, 768),
    ],
}
# The shapes of x, y and z: flat, and then ragged with a broadcast row.
CHAINS = {
    "cpu": [[(2**24,)] * 3, [(4093, 4091), (4093, 4091), (4091,)]],
    "gpu": [[(2**27,)] * 3, [(11587, 11579), (11587, 11579), (11579,)]],
}


def layer(a: Any, b: Any, bias: Any) -> Any:
    return cf.relu(a @ b + bias)


def numpy_layer(a: Any, b: Any, bias: Any) -> Any:
    return np.maximum(a @ b + bias, 0)


def torch_layer(a: Any, b: Any, bias: Any) -> Any:
    return (a @ b + bias).relu()


def chain(x: Any, y: Any, z: Any) -> Any:
    return np.floor(np.maximum(x * y + z, 0) * 3 + 1)


def torch_chain(x: Any, y: Any, z: Any) -> Any:
    return ((x * y + z).relu() * 3 + 1).floor()


def convolution(x: Any, w: Any, bias: Any) -> Any:
    return cf.relu(cf.conv2d(x, w, padding=1) + bias)


def random_arrays(shapes: list[tuple[int, ...]], dtype: Any = np.float32) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32).astype(dtype, copy=False) for shape in shapes]


def product_arrays(sizes: Any, dtype: Any = np.float32) -> list[np.ndarray]:
    batch, m, n, k = sizes
    return random_arrays([(*batch, m, k), (*batch, k, n), (n,)], dtype)


def label(sizes: Any) -> str:
    batch, *rest = sizes
    return "".join(f"{count} of " for count in batch) + "×".join(map(str, rest))


def in_float64(fn: Any, arrays: list[np.ndarray]) -> np.ndarray:
    return fn(*(array.astype(float) for array in arrays))

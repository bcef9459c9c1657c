"""Everyday layers as each library spells them, with three shapes for each kind of device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import clfuse as cf

Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Layer:
    ours: Callable[..., Any]
    peer: Callable[..., Any]
    shapes: Callable[..., list[Sizes]]  # of the arguments, from one case's sizes
    cpu: list[Sizes]
    gpu: list[Sizes]
    # Puts the peer's tensors in the memory order that it likes best, before any timing.
    arrange: Callable[..., Any] = lambda *tensors: tensors


def _layer_norm(x: Any, gain: Any, bias: Any) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gain + bias


def _stencil(u: Any) -> Any:
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def _attention(softmax: Callable[..., Any]) -> Callable[..., Any]:
    return lambda q, k, v: softmax(q @ k.mT * q.shape[-1] ** -0.5, -1) @ v


def _channels_last(x: Any, w: Any, bias: Any) -> Any:
    weights = w.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
    return x.permute(0, 3, 1, 2), weights, bias


def _convolution(size: int, stride: int, cpu: list[Sizes], gpu: list[Sizes]) -> Layer:
    how = {"stride": stride, "padding": size // 2}
    return Layer(
        lambda x, w, bias: cf.relu(cf.conv2d(x, w, **how) + bias),
        lambda x, w, bias: functional.conv2d(x, w, bias, **how).relu_().permute(0, 2, 3, 1),
        lambda n, h, w, c, k: [(n, h, w, c), (size, size, c, k), (k,)],
        cpu,
        gpu,
        _channels_last,
    )


def _alike(fn: Callable[..., Any], shapes: Any, cpu: list[Sizes], gpu: list[Sizes]) -> Layer:
    return Layer(fn, fn, shapes, cpu, gpu)


def _one(*sizes: int) -> list[Sizes]:
    return [sizes]


_ROWS = [(2048, 1024), (16381, 197), (61, 32003)], [(16384, 1024), (98299, 197), (509, 32003)]
_FEATURES = [(2048, 768), (8191, 250), (257, 4096)], [(16384, 768), (65521, 250), (4093, 4096)]
_MATRICES = [(2048, 2048), (65521, 67), (131, 30011)], [(8192, 4096), (499979, 67), (131, 250007)]
_WEIGHTS = [(2048, 2048), (10007, 389), (301, 12289)], [(8192, 4096), (50257, 769), (1021, 30011)]
_PLANES = [(2048, 2048), (1531, 2053), (8191, 301)], [(4096, 4096), (5003, 4099), (65521, 301)]

LAYERS = {
    "softmax": Layer(cf.softmax, lambda x: x.softmax(-1), _one, *_ROWS),
    "layer_norm": Layer(
        _layer_norm,
        lambda x, gain, bias: functional.layer_norm(x, gain.shape, gain, bias),
        lambda m, n: [(m, n), (n,), (n,)],
        *_FEATURES,
    ),
    "row_sums": _alike(lambda x: x.sum(1), _one, *_MATRICES),
    "column_sums": _alike(lambda x: x.sum(0), _one, *_MATRICES),
    "sum": _alike(lambda x: x.sum(), _one, *_MATRICES),
    "matrix_vector": _alike(lambda a, x: a @ x, lambda m, n: [(m, n), (n,)], *_WEIGHTS),
    "vector_matrix": _alike(lambda x, a: x @ a, lambda m, n: [(m,), (m, n)], *_WEIGHTS),
    "gram": _alike(
        lambda a: a.T @ a,
        _one,
        [(65536, 64), (100003, 19), (10007, 150)],
        [(262144, 64), (1000003, 19), (100003, 150)],
    ),
    "times_transpose": _alike(
        lambda a, b: a @ b.T,
        lambda m, n, k: [(m, k), (n, k)],
        [(512, 1024, 768), (509, 773, 515), (64, 2048, 1024)],
        [(4096, 4096, 1024), (2039, 3079, 1031), (256, 4096, 4096)],
    ),
    "small_product": _alike(
        lambda a, b: a @ b,
        lambda m, n, k: [(m, k), (k, n)],
        *[[(512, 512, 512), (499, 523, 487), (256, 768, 384)]] * 2,
    ),
    "attention": Layer(
        _attention(cf.softmax),
        _attention(torch.softmax),
        lambda heads, length, width: [(heads, length, width)] * 3,
        [(12, 256, 64), (12, 197, 64), (4, 509, 40)],
        [(48, 512, 64), (384, 197, 64), (16, 1021, 40)],
    ),
    "gelu": Layer(cf.gelu, functional.gelu, _one, *_PLANES),
    "transposed_add": _alike(lambda x, y: x.T + y, lambda m, n: [(n, m), (m, n)], *_PLANES),
    "stencil": _alike(_stencil, _one, *_PLANES),
    "conv_7x7": _convolution(
        7,
        2,
        [(1, 224, 224, 3, 64), (2, 199, 173, 3, 64), (1, 320, 240, 3, 32)],
        [(32, 224, 224, 3, 64), (7, 199, 173, 3, 64), (1, 640, 480, 3, 32)],
    ),
    "conv_early": _convolution(
        3,
        1,
        [(1, 56, 56, 64, 64), (2, 45, 37, 48, 80), (1, 112, 112, 32, 32)],
        [(32, 56, 56, 64, 64), (7, 45, 37, 48, 80), (1, 112, 112, 32, 32)],
    ),
    "conv_late": _convolution(
        3,
        1,
        [(1, 7, 7, 512, 512), (3, 5, 9, 320, 400), (1, 14, 14, 256, 256)],
        [(32, 7, 7, 512, 512), (3, 5, 9, 320, 400), (1, 7, 7, 512, 512)],
    ),
    "max_pool": Layer(
        lambda x: cf.max_pool2d(x, 3, 2, 1),
        lambda x: functional.max_pool2d(x.permute(0, 3, 1, 2), 3, 2, 1).permute(0, 2, 3, 1),
        _one,
        [(1, 112, 112, 64), (3, 101, 87, 40), (8, 28, 28, 256)],
        [(32, 112, 112, 64), (29, 101, 87, 40), (64, 28, 28, 256)],
    ),
}

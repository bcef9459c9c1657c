"""Seeded arguments, for when the user gives none."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from clfuse.core.blocks import blocks
from clfuse.core.layout import MAX_ELEMENTS, Array, Spec, overlaps_itself, span_of, view_of
from clfuse.graph.capture import Argument
from clfuse.graph.nodes import Graph, Node, ScalarSpec, ancestry


def plain_values(rng: np.random.Generator, spec: Spec, shape: Any, whole: bool) -> Array:
    if spec.dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if spec.dtype.kind == "f" and not whole:
        wide = np.float64 if spec.dtype == np.float64 else np.float32
        return np.asarray(rng.standard_normal(shape, wide), spec.dtype)
    # No zeros among the small integers, so that every term of a sum counts.
    if spec.dtype == np.uint8 and not whole:  # Only from 128 does a byte show a mistaken sign.
        return np.asarray(rng.integers(1, 256, shape, np.uint8))
    values = rng.integers(1, 4 if whole else 100, shape, np.int8)
    if spec.dtype.kind != "u":
        values = values * (1 - 2 * rng.integers(0, 2, shape, np.int8))
    return np.asarray(values, spec.dtype)


def drawn(
    parameters: Mapping[str, Argument], values: Callable[[str, Spec, int], Array]
) -> dict[str, Any]:
    """Tensors filled with `values(name, spec, count)`, a part at a time. Scalars keep theirs."""

    def sample(name: str, spec: Spec) -> Any:
        shares = overlaps_itself(spec)
        flat = np.empty(span_of(spec) if shares else math.prod(spec.shape), spec.dtype)
        for (part,) in blocks(flat.shape):
            flat[part.start : part.stop] = values(name, spec, len(part))
        array = view_of(flat, spec) if shares else flat.reshape(spec.shape)
        return array[()] if isinstance(spec, ScalarSpec) else array

    return {n: sample(n, p) if isinstance(p, Spec) else p for n, p in parameters.items()}


def sample_arguments(
    parameters: Mapping[str, Argument], seed: int = 0, whole: bool = False
) -> dict[str, Any]:
    """Normally distributed floats, or with `whole` small integers."""
    rng = np.random.default_rng(seed)
    return drawn(parameters, lambda _, spec, count: plain_values(rng, spec, count, whole))


def index_ranges(graph: Graph, negatives: bool) -> Iterator[dict[str, range]]:
    """Ever narrower ranges for the integer arguments that indices are made from."""
    below: dict[Node, int] = {}
    for check in (check for check in graph.checks if check.size):
        below[check.node] = min(check.size or 0, below.get(check.node, MAX_ELEMENTS))
    for node in reversed(ancestry(below)):
        below |= {x: min(below[node], below.get(x, MAX_ELEMENTS)) for x in node.inputs}
    limits = {
        node.name: (np.iinfo(node.dtype), size)
        for node, size in below.items()
        if node is graph.parameters.get(node.name) and node.dtype.kind in "iu"
    }

    def within(ends: Callable[[int], tuple[int, int]]) -> dict[str, range]:
        found = {}
        for name, (info, size) in limits.items():
            start, stop = max(ends(size)[0], info.min), min(ends(size)[1], info.max + 1)
            found[name] = range(start, max(stop, start + 1))
        return found

    yield within(lambda size: (-size * negatives, size))
    if limits:
        yield from [within(lambda size: (0, size))] * negatives
        yield within(lambda size: (1, size - 1))
        for shift in range(1, max(size for _, size in limits.values()).bit_length() + 1):
            yield within(functools.partial(lambda shift, size: (0, size >> shift), shift))

"""Seeded arguments, for when the user gives none."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from clfuse.core.blocks import blocks
from clfuse.core.layout import Array, Spec, overlaps_itself, span_of, view_of
from clfuse.graph.capture import Argument
from clfuse.graph.nodes import ScalarSpec


def plain_values(rng: np.random.Generator, spec: Spec, shape: Any, whole: bool) -> Array:
    if spec.dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if spec.dtype.kind == "f" and not whole:
        wide = np.float64 if spec.dtype == np.float64 else np.float32
        return np.asarray(rng.standard_normal(shape, wide), spec.dtype)
    # No zeros among the small integers, so that every term of a sum counts.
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

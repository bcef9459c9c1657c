"""Seeded arguments, for when the user gives none."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from clfuse.core.layout import Array, Spec, overlaps_itself, span_of, view_of
from clfuse.graph.capture import Argument


def _values(rng: np.random.Generator, spec: Spec, shape: Any, whole: bool) -> Array:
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


def sample_arguments(
    parameters: Mapping[str, Argument], seed: int = 0, whole: bool = False
) -> dict[str, Any]:
    """Normally distributed floats, or with `whole` small integers. Scalars keep their values."""
    rng = np.random.default_rng(seed)

    def sample(spec: Spec) -> Array:
        if overlaps_itself(spec):
            return view_of(_values(rng, spec, span_of(spec), whole), spec)
        return _values(rng, spec, spec.shape, whole)

    return {name: sample(p) if isinstance(p, Spec) else p for name, p in parameters.items()}

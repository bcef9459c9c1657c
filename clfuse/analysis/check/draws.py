"""Ways to draw a tensor's values, and to move them into a function's domain."""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from clfuse.core.layout import Array, Spec

Draw = Callable[[np.random.Generator, Spec, int], Array]
Move = Callable[[Array], Array]  # from ordinary values to those of some domain


def fitted(values: Array, spec: Spec) -> Array:
    if spec.dtype.kind == "b":
        return np.asarray(values > 0)
    if spec.dtype.kind == "f":
        top = float(np.finfo(spec.dtype).max)
        return np.where(np.isfinite(values), np.clip(values, -top, top), values).astype(spec.dtype)
    info = np.iinfo(spec.dtype)
    values = np.rint(np.nan_to_num(np.abs(values) if info.min == 0 else values))
    return np.asarray(
        np.clip(values, info.min, np.nextafter(info.max, 0) if info.bits == 64 else info.max),
        spec.dtype,
    )


def magnitudes(decades: float, marks: list[float]) -> Draw:
    """Sizes within so many powers of ten of 1. A third are at or near one of the `marks`."""

    def draw(rng: np.random.Generator, spec: Spec, count: int) -> Array:
        # No integer is zero, since dividing by that can kill a kernel that is otherwise right.
        is_float = spec.dtype.kind == "f"
        top = decades / 2 if spec.dtype == np.float16 else decades
        values = 10 ** rng.uniform(-top * is_float, top, count) * rng.choice([-1, 1], count)
        if marks:
            steps = rng.choice([0, 0, -0.01, 0.01, -0.5, 0.5] if is_float else [0, -1, 1], count)
            near = rng.choice(marks, count)
            near = near + steps * (np.abs(near) if is_float else 1)
            values = np.where(
                (rng.random(count) < 1 / 3) & (is_float | (np.abs(near) >= 1)), near, values
            )
        return fitted(values, spec)

    return draw


def _normal(centre: float, scale: float) -> Draw:
    return lambda rng, spec, count: fitted(rng.normal(centre, scale, count), spec)


def _sprinkled(specials: list[float]) -> Draw:
    def draw(rng: np.random.Generator, spec: Spec, count: int) -> Array:
        odd = rng.choice(specials, count)
        return fitted(np.where(rng.random(count) < 0.2, odd, rng.normal(0, 3, count)), spec)

    return draw


def domains(marks: list[float]) -> Iterator[Move]:
    yield np.abs
    yield lambda x: np.abs(x) / (1 + np.abs(x))
    for mark in [*marks, *(-mark for mark in marks)]:
        yield functools.partial(lambda mark, x: mark + np.abs(x), mark)
        yield functools.partial(lambda mark, x: mark - np.abs(x), mark)
    yield from (lambda x: x / 16, lambda x: 1 + np.abs(x), lambda x: x / 1024)


def extras(marks: list[float]) -> Iterator[tuple[str, Draw]]:
    """Draws for the branches that the usual ones miss."""
    for mark in marks:
        for scale in (abs(mark) or 1, abs(mark) / 64 or 1e-4):
            yield f"values near {mark:g}", _normal(mark, scale)
    for a, b in itertools.pairwise(sorted(marks)):
        yield f"values between {a:g} and {b:g}", _normal((a + b) / 2, (b - a) / 2)
    for size in (4.0, 0.1, 30.0, 1e3, 1e-3, 1e6, 1e-8, 1e12):
        yield f"values of about {size:g}", _normal(0, size)
        for sign in (1, -1):
            yield f"values near {sign * size:g}", _normal(sign * size, size / 2)
    yield "values with zeros among them", _sprinkled([0.0])
    yield "values with NaN and infinities among them", _sprinkled([np.nan, np.inf, -np.inf])

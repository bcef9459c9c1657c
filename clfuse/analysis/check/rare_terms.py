"""Values that let one term show in a reduction which random values would swamp.

Among hundreds of them, `any` is always true, a product is 0 or infinite, and none is a NaN.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from clfuse.core.layout import Array
from clfuse.graph import folds, roots
from clfuse.graph.evaluate import evaluate
from clfuse.graph.nodes import Node

# Given a tensor's shape, makes its values. They are floats, to be fitted to its dtype.
Fill = Callable[[np.random.Generator, tuple[int, ...]], Array]

_TURNS = 4  # The odd term is the first term, the last, any one, or missing.


def _terms(node: Node) -> int:
    return math.prod(node.inputs[0].shape[axis] for axis in roots.folded_axes(node) or ())


def _places(rng: np.random.Generator, shape: tuple[int, ...], node: Node, turn: int) -> Array:
    """A mask with at most one term of each result, if the tensor has the shape of the terms."""
    axes, terms = roots.folded_axes(node) or (), _terms(node)
    if shape != node.inputs[0].shape:
        return np.asarray(rng.random(shape) < 0.5 / terms)
    mask = np.zeros(shape, bool)
    lines = np.moveaxis(mask, axes, range(-len(axes), 0))
    count = mask.size // terms
    ways = (np.arange(count) + turn) % _TURNS
    place = np.choose(ways, [0, terms - 1, rng.integers(terms, size=count), 0])
    lines.flat[(np.arange(count) * terms + place)[ways < _TURNS - 1]] = True
    return mask


def _with_odd_term(node: Node, turn: int, usual: float | None, odd: float) -> Fill:
    def fill(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        others = rng.normal(0, 3, shape) if usual is None else usual
        own = odd * rng.uniform(1, 1.5)  # Two tensors that are compared must differ there.
        return np.where(_places(rng, shape, node, turn), own, others)

    return fill


def _factors(terms: int) -> Fill:
    return lambda rng, shape: rng.choice([-1, 1], shape) * np.exp(rng.normal(0, terms**-0.5, shape))


def _is_rare(node: Node, arguments: Mapping[str, Any]) -> bool:
    """Whether a few of the terms of an any or an all decide it."""
    (terms,) = evaluate({"": node.inputs[0]}, arguments).values()
    deciding = np.count_nonzero(terms != folds.neutral(node.name, terms.dtype))
    return bool(0 < deciding <= 2 * math.prod(node.shape))


def fills_for(
    nodes: Sequence[Node], marks: Sequence[float], draw: Callable[[Fill], Mapping[str, Any]]
) -> Iterator[tuple[str, Fill]]:
    """Named ways to fill the arguments, for the largest root of each kind that needs them."""
    found = [n for n in nodes if roots.folded_axes(n) is not None and 0 not in n.inputs[0].shape]
    by_name = {n.name: n for n in sorted(found, key=lambda n: math.prod(n.inputs[0].shape))}
    far = 16 + 2 * max(map(abs, marks), default=0)
    for name, node in by_name.items():
        turns = range(1 if math.prod(node.shape) >= _TURNS else _TURNS)
        if folds.fold_of(name) == "prod":
            yield "values near 1 and -1", _factors(_terms(node))
        elif name in ("any", "all"):
            pairs = ((a, b) for b in (far, -far, np.nan, np.inf, 0) for a in (0, far, -far, *marks))
            fills = (functools.partial(_with_odd_term, node, usual=a, odd=b) for a, b in pairs)
            if best := next((f for f in fills if _is_rare(node, draw(f(turn=0)))), None):
                yield from (("values of which a few differ", best(turn=turn)) for turn in turns)
        elif name in (*folds.SEARCHES, "nanmax", "nanmin"):
            yield from (
                ("values with a few NaNs", _with_odd_term(node, n, None, np.nan)) for n in turns
            )

"""Seeded arguments that can tell a wrong kernel from a right one.

They stay in the function's domain, cover several magnitudes, and take each branch both ways.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from clfuse.analysis.check.draws import Draw, Move, domains, extras, fitted, magnitudes
from clfuse.analysis.check.rare_terms import Fill, fills_for
from clfuse.analysis.check.reference import run_numpy
from clfuse.core.errors import IndexingError
from clfuse.core.layout import Array, Spec, overlaps_itself
from clfuse.graph.branches import Branches, Way, landmarks
from clfuse.graph.evaluate import evaluate, judge_all
from clfuse.graph.samples import drawn, index_ranges, plain_values
from clfuse.lowering.plan import Plan

_MAX_LANDMARKS = 12
_MAX_EXTRA = 6
# The search for a domain or a branch may try this many cells, and at least a few samples.
_SEARCH_CELLS, _LEAST_TRIES, _MOST_TRIES = 2**25, 6, 400


@dataclass(frozen=True)
class Sample:
    """A way to draw arguments. Drawing them again costs less than keeping them."""

    name: str  # as in "this showed on small integers"
    draw: Draw
    seed: int
    moves: Mapping[str, Move] = field(default_factory=dict)
    indices: Mapping[str, range] = field(default_factory=dict)  # for the arguments that are such
    fill: Fill | None = None  # in place of `draw`, where a value depends on its place

    def arguments(self, plan: Plan) -> dict[str, Any]:
        rng = np.random.default_rng(self.seed)
        left: dict[str, Array] = {}

        def values(name: str, spec: Spec, count: int) -> Array:
            if allowed := self.indices.get(name):
                return rng.integers(allowed.start, allowed.stop, count, spec.dtype)
            if self.fill and not overlaps_itself(spec):
                flat = left[name] if name in left else self.fill(rng, spec.shape).ravel()
                left[name] = flat[count:]
                return fitted(flat[:count], spec)
            found = self.draw(rng, spec, count)
            return (
                fitted(self.moves[name](found.astype(float)), spec) if name in self.moves else found
            )

        return drawn(plan.parameters, values)


def _constants(code: object) -> Iterator[object]:
    """Those that are written in a function, and in the functions and comprehensions inside it."""
    for constant in getattr(code, "co_consts", ()):
        yield from (constant, *_constants(constant))


def _marks(plan: Plan) -> list[float]:
    if plan.graph:
        named = landmarks(plan.graph.nodes, plan.parameters)
    else:
        numbers = (*_constants(getattr(plan.fn, "__code__", None)), *plan.parameters.values())
        named = [float(x) for x in numbers if isinstance(x, int | float) and abs(x) < 1e300]
    return [x for x in dict.fromkeys(named) if math.isfinite(x) and x][:_MAX_LANDMARKS]


class Levels:
    """Whether each result has had two values other than NaN, over all the arguments so far."""

    def __init__(self) -> None:
        self.ends: dict[str, tuple[Any, Any]] = {}

    def add(self, results: Mapping[str, Array]) -> None:
        for name, values in results.items():
            if values.size:
                low, high = self.ends.get(name, (values.flat[0],) * 2)
                least, most = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
                self.ends[name] = np.fmin(low, least), np.fmax(high, most)

    @property
    def varied(self) -> set[str]:
        return {name for name, (low, high) in self.ends.items() if low < high}


class _Trial(NamedTuple):
    branches: Branches
    results: dict[str, Array]


class _Search:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        cells = sum(math.prod(spec.shape) for spec in plan.tensors.values())
        self.tries = min(max(_SEARCH_CELLS // (cells + 1), _LEAST_TRIES), _MOST_TRIES)

    def attempt(self, sample: Sample) -> _Trial:
        self.tries -= 1
        plan, arguments, branches = self.plan, sample.arguments(self.plan), Branches()
        if plan.graph:
            judge_all(plan.graph.checks, arguments)
            results = evaluate(plan.graph.outputs, arguments, observe=branches.observe)
        else:
            results = run_numpy(plan, arguments)
        for values in results.values():
            branches.note_values(values)
        return _Trial(branches, results)

    def off_domain(self, sample: Sample, overflow_too: bool) -> float:
        try:
            found = self.attempt(sample).branches
        except Exception:  # The user's function may raise anything at values that it dislikes.
            return math.inf
        return found.nan + found.infinite * overflow_too

    def in_domain(self, sample: Sample, marks: list[float]) -> Sample:
        """Move all the tensors, then each alone, while that leaves fewer NaNs and infinities."""
        tensors = self.plan.parameters.items()
        names = [n for n, p in tensors if isinstance(p, Spec) and p.dtype.kind in "fi"]
        least = self.off_domain(sample, overflow_too=True)
        for moved in [names, *([name] for name in names if len(names) > 1)]:
            for move in domains(marks):
                if not least or self.tries <= 0:
                    return sample
                other = replace(sample, moves={**sample.moves, **dict.fromkeys(moved, move)})
                if (share := self.off_domain(other, overflow_too=True)) < least:
                    sample, least = other, share
        return sample


def _is_taken(plan: Plan, arguments: Mapping[str, Any]) -> bool:
    """Whether NumPy has an answer, as it has not for an index that is out of range."""
    refusals = (IndexError, ValueError, ArithmeticError) if plan.graph else (IndexError,)
    try:
        if plan.graph:
            judge_all(plan.graph.checks, arguments)
        else:
            run_numpy(plan, arguments)
    except refusals:
        return False
    return True


def _with_guessed_indices(plan: Plan, sample: Sample) -> Sample:
    """If a reference that has no graph indexes with its integers, keep them within some axis."""
    arguments = sample.arguments(plan)
    integers = {n: x for n, x in arguments.items() if np.ndim(x) and x.dtype.kind in "iu"}
    tops = {name: np.iinfo(x.dtype).max for name, x in integers.items()}
    huge = {name: np.full_like(x, tops[name]) for name, x in integers.items()}
    if not integers or _is_taken(plan, arguments | huge):
        return sample
    sizes = sorted({1, *(n for spec in plan.tensors.values() for n in spec.shape if n)})
    for size in reversed(sizes):
        sample = replace(sample, indices={n: range(min(size, top)) for n, top in tops.items()})
        if _is_taken(plan, sample.arguments(plan)):
            break
    return sample


def _plain(plan: Plan, seed: int) -> Sample:
    sample = Sample("random values", functools.partial(plain_values, whole=False), seed)
    if not plan.graph:
        return _with_guessed_indices(plan, sample)
    if not plan.graph.checks:
        return sample
    floats = [n for n, p in plan.parameters.items() if isinstance(p, Spec) and p.dtype.kind == "f"]
    for moves in ({}, *(dict.fromkeys(floats, move) for move in domains([]) if floats)):
        # A kernel written by hand need not know that a negative index counts from the end.
        for indices in index_ranges(plan.graph, negatives=plan.is_generated):
            if _is_taken(
                plan, (found := replace(sample, moves=moves, indices=indices)).arguments(plan)
            ):
                return found
    raise IndexingError(
        "NumPy would raise on all the arguments that clfuse made up, as for an index out of "
        "range. Pass your own."
    )


def samples_for(plan: Plan) -> dict[str, Any]:
    """Ordinary arguments, for a run whose values matter little."""
    return _plain(plan, 0).arguments(plan)


def basic_samples(plan: Plan, seed: int = 0) -> list[Sample]:
    """Random values, and small integers, whose sums must be exact. Both are in the domain."""
    search, marks = _Search(plan), _marks(plan)
    first = search.in_domain(_plain(plan, seed), marks)
    whole = functools.partial(plain_values, whole=True)
    second = replace(first, name="small integers", draw=whole, seed=seed + 1)
    if plan.graph and plan.graph.checks and not _is_taken(plan, second.arguments(plan)):
        return [first]
    return [first, second]


def telling_samples(plan: Plan, seed: int = 0, *, thorough: bool = True) -> list[Sample]:
    """The basic samples, several magnitudes, and if `thorough`, more for the branches left."""
    samples, search, marks = basic_samples(plan, seed), _Search(plan), _marks(plan)
    first = samples[0]
    spreads = (
        replace(first, name="values of many magnitudes", draw=magnitudes(*how), seed=seed + 2)
        for how in [(2, [0.0, *marks]), (2, marks), (1, []), (0.3, [])]
    )
    samples += itertools.islice(
        (s for s in spreads if not search.off_domain(s, overflow_too=False)), 1
    )
    if not thorough:
        return samples

    if plan.graph:
        fills = fills_for(plan.graph.nodes, marks, lambda f: replace(first, fill=f).arguments(plan))
        samples += [replace(first, name=name, fill=fill) for name, fill in fills]
    ways, taken, levels = set[Way](), set[Way](), Levels()

    def gains(sample: Sample) -> bool:
        before = len(taken) + len(levels.varied)
        try:
            trial = search.attempt(sample)
        except Exception:  # As above.
            return False
        ways.update(trial.branches.ways)
        taken.update(trial.branches.taken)
        levels.add(trial.results)
        return len(taken) + len(levels.varied) > before

    def is_enough() -> bool:
        return ways <= taken and levels.varied == set(levels.ends)

    for sample in samples:
        if gains(sample) and is_enough():
            return samples
    most = len(samples) + _MAX_EXTRA
    for number, (name, draw) in enumerate(extras(marks), start=seed + 3):
        for moves in [first.moves, {}][: 1 + bool(first.moves)]:
            if is_enough() or search.tries <= 0 or len(samples) >= most:
                return samples
            sample = replace(first, name=name, draw=draw, seed=number, moves=moves)
            samples += [sample] * gains(sample)
    return samples

"""The intervals of the reductions and running totals that are neither sums nor plain extremes."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from clfuse.core.layout import Array, DType
from clfuse.graph import folds
from clfuse.graph.interval import NOWHERE, Interval, limits, register_type
from clfuse.graph.nodes import Node, Reduce


class TermBounds(NamedTuple):
    """Some of the terms of each cell. `fold(ufunc, values)` combines any array of their shape."""

    values: Interval
    fold: Callable[[np.ufunc, Array], Array]


class _Totals:
    """Named folds, each carried from chunk to chunk."""

    def __init__(self) -> None:
        self.found: dict[str, Array] = {}

    def add(self, terms: TermBounds, ufunc: np.ufunc, **values: Any) -> None:
        for name, value in values.items():
            own = terms.fold(ufunc, np.broadcast_to(value, terms.values.low.shape))
            self.found[name] = np.asarray(
                ufunc(self.found[name], own) if name in self.found else own
            )

    def __getitem__(self, name: str) -> Array:
        return self.found[name]


def exact_fold(node: Node, chunks: Iterable[TermBounds]) -> Interval:
    """Of integers, whose product or bits are known only if each term is."""
    totals = _Totals()
    for terms in chunks:
        totals.add(terms, folds.UFUNCS[folds.fold_of(node.name)], value=terms.values.low)
        totals.add(terms, np.logical_or, is_open=terms.values.is_open)
    value = totals["value"].astype(node.dtype)
    return Interval(value, value, is_whole=True).unknown(totals["is_open"])


def extreme_of_numbers(node: Node, chunks: Iterable[TermBounds]) -> Interval:
    """nanmax or nanmin. A term that may be NaN cannot be counted on to raise a maximum."""
    name, totals = folds.fold_of(node.name), _Totals()
    for terms in chunks:
        x = terms.values
        sure, hoped = (x.low, x.high) if name == "nanmax" else (x.high, x.low)
        last = folds.neutral(name.removeprefix("nan"), x.low.dtype)
        sure = np.where(x.may_be_nan & x.is_open, last, sure)
        totals.add(terms, folds.UFUNCS[name], sure=sure, hoped=hoped)
        totals.add(terms, np.logical_and, all_nan=x.may_be_nan | np.isnan(x.low))
    low, high = [totals["sure"], totals["hoped"]][:: 1 if name == "nanmax" else -1]
    return Interval(low, high, totals["all_nan"]).either_zero(~NOWHERE)


def product(node: Node, chunks: Iterable[TermBounds], count: Any, accumulator: DType) -> Interval:
    """n factors in any order are off by (1 + u)ⁿ − 1, unless some of them leave the range."""
    totals, is_whole = _Totals(), True
    for terms in chunks:
        x = terms.values.map(lambda end: end.astype(float))
        spans_zero = x.is_open & (np.signbit(x.low) != np.signbit(x.high))
        most = np.maximum(np.abs(x.low), np.abs(x.high))
        least = np.where(spans_zero, 0, np.minimum(np.abs(x.low), np.abs(x.high)))
        totals.add(terms, np.multiply, least=least, most=most)
        rise = np.where((most > 1) & (most < np.inf), np.log(most), 0)
        fall = np.where((least < 1) & (least > 0), np.log(least), 0)
        totals.add(terms, np.add, rise=rise, fall=fall)
        totals.add(terms, np.logical_xor, is_negative=np.signbit(x.low))
        is_wild = x.is_open & (x.may_be_nan | np.isinf(most))
        totals.add(terms, np.logical_or, spans_zero=spans_zero, is_wild=is_wild)
        totals.add(terms, np.logical_or, has_nan=np.isnan(x.low), has_infinity=np.isinf(most))
        is_whole &= x.is_whole

    info = np.finfo(accumulator)
    roundings = (count + 1) * (2 if accumulator == np.float64 else 1)
    drift = np.minimum(roundings * float(info.eps) / 2, 700) * 1.001
    if is_whole:
        drift = np.where(totals["rise"] < math.log(2) * info.nmant, 0, drift)
    may_vanish = totals["fall"] - drift < math.log(info.tiny) + 1
    # What has underflowed is off by the least normal number, which the other factors magnify.
    lost = np.where(may_vanish, count * float(info.tiny) * np.exp(totals["rise"] + drift), 0)
    least = np.where(may_vanish, 0, totals["least"] * np.exp(-drift))
    most = totals["most"] * np.exp(drift) + lost
    is_negative, spans_zero = totals["is_negative"], totals["spans_zero"]
    low = np.where(is_negative | spans_zero, -most, least)
    high = np.where(is_negative & ~spans_zero, -least, most)
    may_overflow = totals["rise"] + drift > math.log(info.max) - 1
    may_be_zero = may_vanish | spans_zero | (np.isnan(least) != np.isnan(most))
    is_wild = totals["is_wild"] | (totals["has_infinity"] & may_be_zero)
    result = Interval(low, high, is_whole=is_whole).map(
        lambda x: x.astype(register_type(node.dtype))
    )
    return result.unknown(np.asarray((is_wild | may_overflow) & ~totals["has_nan"]))


def search(node: Reduce, chunks: Callable[[], Iterable[TermBounds]]) -> Interval:
    """From the first to the last place that may win. The chunks come in the order of the places."""
    name = folds.SEARCHES[node.name]
    pick, beats = (np.maximum, np.greater) if name == "max" else (np.minimum, np.less)
    best, places = _Totals(), _Totals()
    for terms in chunks():
        best.add(terms, pick, sure=terms.values.low if name == "max" else terms.values.high)
    sure = best["sure"] if node.keepdims else np.expand_dims(best["sure"], node.axes)
    _, nowhere = limits(node.dtype)
    start = 0
    for terms in chunks():
        x = terms.values
        shape = [size if n in node.axes else 1 for n, size in enumerate(x.low.shape)]
        place = np.arange(start, start := start + math.prod(shape)).reshape(shape)
        worst, hoped = (x.low, x.high) if name == "max" else (x.high, x.low)
        may_be_nan = x.may_be_nan | np.isnan(x.low)
        may_beat = (beats(hoped, sure) | may_be_nan) & ~np.isnan(sure)
        reaches = (worst == sure) | np.isnan(worst)
        may_reach = may_beat | may_be_nan | (hoped == sure)
        places.add(terms, np.minimum, first=np.where(may_reach, place, nowhere))
        places.add(terms, np.minimum, sure=np.where(reaches, place, nowhere))
        places.add(terms, np.maximum, last=np.where(may_beat, place, 0))
    low, high = places["first"], np.asarray(np.maximum(places["sure"], places["last"]))
    return replace(Interval(low, high, is_whole=True), on_step=np.asarray(low < high))

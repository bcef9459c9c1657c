"""The interval of a part of a product, window or reduction. Long sums are taken in chunks."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from clfuse.core import blocks
from clfuse.core.blocks import Region, operand_region, shape_of
from clfuse.core.layout import Array, DType
from clfuse.graph import fold_bounds, folds, roots
from clfuse.graph.attention_bounds import attention_bounds
from clfuse.graph.fold_bounds import TermBounds
from clfuse.graph.interval import NOWHERE, Interval, register_type
from clfuse.graph.nodes import Attention, Node, Reduce, Scan, Window

Fetch = Callable[[Node, Region], Interval]


class _Chunk(NamedTuple):
    """Some of the terms of each cell, and how NumPy combines them."""

    operands: Sequence[Interval]
    combine: Callable[..., Array]


def _terms(node: Node, region: Region, fetch: Fetch) -> Iterator[TermBounds]:
    """Of a reduction or a scan, in their order."""
    (source,) = node.inputs
    if isinstance(node, Scan):
        axis, own = node.axis, region[node.axis]
        spans = (*region[:axis], range(own.stop), *region[axis + 1 :])
        yield TermBounds(fetch(source, spans), lambda f, x: f.accumulate(x, axis).take(own, axis))
        return
    assert isinstance(node, Reduce)
    kept = [n for n in range(len(source.shape)) if node.keepdims or n not in node.axes]
    by_axis = dict(zip(kept, region, strict=True))
    room = blocks.BLOCK_CELLS // max(math.prod(shape_of(region)), 1)
    for part in blocks.blocks([source.shape[axis] for axis in node.axes], room):
        by_axis |= zip(node.axes, part, strict=True)
        values = fetch(source, tuple(by_axis[n] for n in range(len(source.shape))))
        yield TermBounds(
            values, lambda f, x: np.asarray(f.reduce(x, node.axes, keepdims=node.keepdims))
        )


def _counts(node: Node, region: Region) -> Any:
    """How many terms each cell has."""
    if not isinstance(node, Scan):
        return roots.terms(node)
    return np.reshape(region[node.axis], (-1, *[1] * (len(region) - 1 - node.axis))) + 1


def _fold_chunks(node: Node, region: Region, fetch: Fetch) -> Iterator[_Chunk]:
    def combine(fold: Callable[[np.ufunc, Array], Array], x: Array) -> Array:
        found = fold(folds.UFUNCS[folds.fold_of(node.name)], x)
        return np.asarray(found / np.float64(roots.terms(node)) if node.name == "mean" else found)

    for values, fold in _terms(node, region, fetch):
        yield _Chunk([values], functools.partial(combine, fold))


def _product_chunks(node: Node, region: Region, fetch: Fetch) -> Iterator[_Chunk]:
    a, b = node.inputs
    rank = len(region) - (len(a.shape) > 1) - (len(b.shape) > 1)
    rows, columns = region[rank : rank + (len(a.shape) > 1)], region[-1:] * (len(b.shape) > 1)
    left, right = (operand_region(region[:rank], x.shape[:-2]) for x in (a, b))
    across = max(math.prod(shape_of(spans)) for spans in (left + rows, right + columns))
    for k in blocks.blocks(a.shape[-1:], blocks.BLOCK_CELLS // max(across, 1)):
        operands = fetch(a, left + rows + k), fetch(b, right + k + columns)
        yield _Chunk(operands, lambda x, y: np.asarray(np.matmul(x, y)))


def _window_chunks(node: Window, region: Region, fetch: Fetch) -> Iterator[_Chunk]:
    """The rows of the images behind the region, with the padding that those rows meet."""
    how, (x, *weights), (images, rows, *rest) = node.sliding, node.inputs, region
    reach = (how.size[0] - 1) * how.dilation[0] + 1
    top = rows.start * how.stride[0] - how.padding[0][0]
    bottom = top + (len(rows) - 1) * how.stride[0] + reach
    inside, key = range(max(top, 0), min(bottom, x.shape[1])), (slice(None), slice(None))
    if len(inside) and len(rows):
        how = replace(how, padding=((inside.start - top, bottom - inside.stop), how.padding[1]))
    else:  # These rows see padding alone.
        inside, key = range(x.shape[1]), (slice(None), slice(rows.start, rows.stop))
    operands = [fetch(x, (images, inside, *blocks.whole(x.shape[2:])))]
    operands += [fetch(w, blocks.whole(w.shape)) for w in weights]

    def combine(*values: Array) -> Array:
        return roots.window_reference(node.name, how, *values)[*key, *blocks.key_of(tuple(rest))]

    yield _Chunk(operands, combine)


def _chunks(node: Node, region: Region, fetch: Fetch) -> Iterator[_Chunk]:
    if isinstance(node, Reduce | Scan):
        return _fold_chunks(node, region, fetch)
    if isinstance(node, Window):
        return _window_chunks(node, region, fetch)
    return _product_chunks(node, region, fetch)


def _sum(
    node: Node, chunks: Iterator[_Chunk], count: Any, accumulator: DType, flushes: bool
) -> Interval:
    """A sum of n terms or products, in any order, is off by at most ((1 + u)ⁿ − 1) Σ|term|."""
    centre: Any = None
    size: Any = 0.0  # Σ|term|, at the largest that the terms may be
    spread: Any = 0.0  # how much of that is the operands' own uncertainty
    averages = node.name in ("mean", "avg_pool2d")
    is_whole, is_open = not averages, False
    for operands, combine in chunks:
        wide = [operand.map(lambda end: end.astype(float)) for operand in operands]
        centres = [
            x.low if x.is_exact else np.where(x.is_open, x.low / 2 + x.high / 2, x.low)
            for x in wide
        ]
        centre = combine(*centres) if centre is None else centre + combine(*centres)
        sizes = [np.where(np.isfinite(x), np.abs(x), 0) for x in centres]
        least = largest = combine(*sizes)
        if not all(x.is_exact for x in wide):
            reaches = (
                np.where(x.may_be_nan, np.inf, np.fmax(np.abs(x.low), np.abs(x.high))) for x in wide
            )
            largest = combine(
                *(np.where(x.is_open, *pair) for x, *pair in zip(wide, reaches, sizes, strict=True))
            )
            spread = spread + (largest - least)
            is_open |= any(x.is_open.any() for x in wide)
        size = size + largest
        is_whole &= all(x.is_whole for x in operands)

    info = np.finfo(accumulator)
    total = size * (count if averages else 1)
    # Each term is rounded once; a mean's division, and a float64 reference, add their own.
    roundings = (count + 1 + 5 * averages) * (2 if accumulator == np.float64 else 1)
    growth = np.expm1(np.minimum(roundings * float(info.eps) / 2, 700))
    smallest = info.smallest_subnormal if accumulator == np.float16 else info.tiny
    error = np.where(size > 0, growth * size + count * float(smallest) * (1 + flushes), 0)
    if is_whole:
        error = np.where(size <= 2.0 ** (info.nmant + 1), 0, error)
    dtype = register_type(node.dtype)
    low, high = (np.asarray(centre + sign * (spread + error)).astype(dtype) for sign in (-1, 1))
    result = Interval(low, high, is_whole=is_whole).either_zero(~NOWHERE)
    is_wild = ~np.isfinite(centre) & is_open
    return result.unknown(
        np.asarray(is_wild | (total + error >= float(info.max)) | np.isnan(spread))
    )


def _extreme(node: Node, chunks: Iterator[_Chunk]) -> Interval:
    is_min, parts = folds.fold_of(node.name) in ("min", "all"), []
    for (x,), combine in chunks:
        nan = combine(np.broadcast_to(x.may_be_nan != is_min, x.low.shape)) != is_min
        parts.append(replace(x.map(combine), may_be_nan=nan, on_step=NOWHERE))
        if len(parts) == 2:
            a, b = parts
            pick = np.minimum if is_min else np.maximum
            ends = pick(a.low, b.low), pick(a.high, b.high)
            parts = [Interval(*ends, a.may_be_nan | b.may_be_nan, NOWHERE, a.is_whole & b.is_whole)]
    return parts[0].either_zero(~NOWHERE)


def _integer_sum(node: Node, chunks: Iterator[_Chunk]) -> Interval:
    value, unknown = None, NOWHERE
    for operands, combine in chunks:
        part = combine(*(x.low for x in operands))
        value = part if value is None else np.asarray(np.add(value, part))
        for place, x in enumerate(operands):
            if not x.is_exact:
                marks = [np.ones(other.low.shape, bool) for other in operands]
                marks[place] = np.broadcast_to(x.is_open, x.low.shape)
                unknown = unknown | (combine(*marks) != 0)
    value = np.asarray(value).astype(node.dtype)
    return Interval(value, value, is_whole=True).unknown(np.asarray(unknown))


def root_bounds(
    node: Node, region: Region, fetch: Fetch, accumulator: DType, flushes: bool
) -> Interval:
    if isinstance(node, Attention):
        return attention_bounds(node, region, fetch, accumulator)
    name, is_float = folds.fold_of(node.name), node.dtype.kind == "f"
    terms, chunks = functools.partial(_terms, node, region, fetch), _chunks(node, region, fetch)
    if isinstance(node, Reduce) and node.name in folds.SEARCHES:
        return fold_bounds.search(node, terms)
    if name in ("max", "min", "any", "all", "max_pool2d"):
        return _extreme(node, chunks)
    if name in ("nanmax", "nanmin"):
        return fold_bounds.extreme_of_numbers(node, terms())
    if name == "prod" and is_float:
        return fold_bounds.product(node, terms(), _counts(node, region), accumulator)
    if folds.UFUNCS.get(name, np.add) is not np.add:
        return fold_bounds.exact_fold(node, terms())
    if not is_float:
        return _integer_sum(node, chunks)
    return _sum(node, chunks, _counts(node, region), accumulator, flushes)

"""np.einsum, as products of two operands at a time, the cheapest first."""

import itertools
import math
import string
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from clfuse.core.errors import OptionError, ShapeError, at_user_line
from clfuse.graph import views
from clfuse.graph.numpy_api.common import cast, implements, into_same_shape, same, tensors
from clfuse.graph.numpy_api.products import contract, sum_of_products
from clfuse.graph.numpy_api.reductions import fold
from clfuse.graph.symbolic import view

_LETTERS = string.ascii_uppercase + string.ascii_lowercase  # in the order of NumPy's numbers


class _Term(NamedTuple):
    value: Any
    labels: str  # one for each axis

    def arranged(self, labels: str) -> Any:
        """With its axes in this order, and one of size 1 for each label that it lacks."""
        order = [self.labels.index(label) for label in labels if label in self.labels]
        value = self.value if order == sorted(order) else self.value.transpose(order)
        if labels.endswith("".join(self.labels[axis] for axis in order)):
            return value  # Broadcasting adds the others. A view would need it in memory.
        return value[tuple(slice(None) if label in self.labels else None for label in labels)]


def _as_text(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and operands, also of the form einsum(a, [0, 1], b, [1], [0])."""
    if isinstance(arguments[0], str):
        return arguments[0].replace(" ", ""), arguments[1:]

    def spelt(axes: Any) -> str:
        return "".join("..." if axis is ... else _LETTERS[axis] for axis in axes)

    text = ",".join(map(spelt, arguments[1::2]))
    return text + f"->{spelt(arguments[-1])}" * (len(arguments) % 2), arguments[:-1:2]


def _parsed(text: str, operands: Sequence[Any]) -> tuple[list[_Term], str]:
    """The terms and the result's labels. The axes of an ellipsis get labels of their own."""
    inputs, arrow, output = text.partition("->")
    named = inputs.split(",")
    spans = [x.ndim - len(own.replace("...", "")) for x, own in zip(operands, named, strict=True)]
    hidden = "".join(chr(ord("α") + n) for n in range(max(spans)))
    if not arrow:
        counts = Counter(filter(str.isalpha, inputs))
        output = "..." + "".join(sorted(label for label in counts if counts[label] == 1))
    terms = [
        _Term(x, own.replace("...", hidden[len(hidden) - span :]))
        for x, own, span in zip(operands, named, spans, strict=True)
    ]
    return terms, output.replace("...", hidden)


def _without_repeats(term: _Term) -> _Term:
    value, labels = term
    while label := next((each for each in labels if labels.count(each) > 1), None):
        first, second = labels.index(label), labels.rindex(label)
        if value.node.shape[first] != value.node.shape[second]:
            message = f"In einsum, {label!r} stands twice for unlike axes of shape {value.shape}."
            raise ShapeError(at_user_line(message))
        value = view(views.diagonal, value, 0, first, second)
        labels = labels[:first] + labels[first + 1 : second] + labels[second + 1 :] + label
    return _Term(value, labels)


def _sizes(terms: Sequence[_Term]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for value, labels in terms:
        for label, size in zip(labels, value.node.shape, strict=True):
            if sizes.setdefault(label, size) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                what = repr(label) if label in _LETTERS else "an axis of ..."
                message = f"In einsum, {what} has sizes {sizes[label]} and {size}."
                raise ShapeError(at_user_line(message + " They must match or be 1."))
    return sizes


def _without_broadcast(term: _Term, sizes: Mapping[str, int]) -> _Term:
    value, labels = term
    gone = tuple(n for n, label in enumerate(labels) if value.node.shape[n] != sizes[label])
    kept = "".join(label for n, label in enumerate(labels) if n not in gone)
    return _Term(value.squeeze(gone), kept) if gone else term


def _summed(term: _Term, needed: Collection[str]) -> _Term:
    value, labels = term
    if not (axes := tuple(n for n, label in enumerate(labels) if label not in needed)):
        return term
    kept = "".join(label for label in labels if label in needed)
    return _Term(fold("sum", value, axes, value.dtype), kept)


def _product(a: _Term, b: _Term, needed: str) -> _Term:
    """`needed` has the labels that the result or a later term has, the result's first."""
    a, b = _summed(a, needed + b.labels), _summed(b, needed + a.labels)
    kept = [label for label in dict.fromkeys(needed) if label in a.labels + b.labels]
    depth = "".join(label for label in a.labels if label not in needed)
    if not depth:
        labels = "".join(kept)
        return _Term(a.arranged(labels) * b.arranged(labels), labels)
    batch = "".join(label for label in kept if label in a.labels and label in b.labels)
    own = [label for label in kept if label not in batch]
    if not own:
        axes = tuple(map(a.labels.index, depth))
        labels = "".join(label for label in a.labels if label in batch)
        return _Term(sum_of_products(a.value, b.arranged(a.labels), axes), labels)
    a, b = (a, b) if own[0] in a.labels else (b, a)  # The result then needs no transpose.
    rows, columns = ("".join(label for label in x.labels if label in own) for x in (a, b))
    left, right = a.arranged(batch + rows + depth), b.arranged(batch + depth + columns)
    return _Term(contract(left, right, len(batch), len(depth)), batch + rows + columns)


def _contracted(terms: list[_Term], output: str, sizes: Mapping[str, int]) -> _Term:
    def needed(pair: tuple[int, int]) -> str:
        return output + "".join(x.labels for n, x in enumerate(terms) if n not in pair)

    def cost(pair: tuple[int, int]) -> int:
        """The multiplications, and the cells of their result."""
        labels = {label for n in pair for label in terms[n].labels}
        return sum(math.prod(map(sizes.__getitem__, x)) for x in (labels, labels & {*needed(pair)}))

    while len(terms) > 1:
        pair = min(itertools.combinations(range(len(terms)), 2), key=cost)
        product = _product(terms[pair[0]], terms[pair[1]], needed(pair))
        terms = [product, *(x for n, x in enumerate(terms) if n not in pair)]
    return _summed(terms[0], output)


@implements("einsum")
def einsum(
    *arguments: Any,
    out: Any = None,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> Any:
    """`optimize` and `order` change no value, except by rounding."""
    text, given = _as_text(arguments)
    operands = tensors(*given, symbolic=(out,))
    try:  # Let NumPy judge the request, on one cell of each operand.
        cells = (np.zeros((1,) * x.ndim, x.dtype) for x in operands)
        dtype = np.einsum(text, *cells, dtype=dtype, order=order, casting=casting).dtype
    except ValueError as error:
        raise OptionError(at_user_line(f"Cannot take einsum({text!r}): {error}.")) from None
    terms, output = _parsed(text, operands)
    terms = list(map(_without_repeats, terms))
    if len(terms) == 1 and len(terms[0].labels) == len(output) and terms[0].value.dtype == dtype:
        return into_same_shape(out, terms[0].arranged(output)[()])  # a view, as in NumPy
    sizes, wide = _sizes(terms), np.float32 if dtype == np.float16 else dtype
    terms = [_without_broadcast(x, sizes) for x in terms]
    terms = [_Term(cast(cast(value, dtype), wide), labels) for value, labels in terms]
    value, labels = _contracted(terms, output, sizes)
    result = same(_Term(cast(value, dtype), labels).arranged(output))
    result.memory.order = None  # In NumPy it follows the path and the operands.
    return into_same_shape(out, result)

"""Refuse an array of another type where it makes the function mean something else."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from clfuse.core.errors import DTypeError, at_user_line
from clfuse.core.layout import Array, Spec
from clfuse.graph.capture import result_names
from clfuse.graph.evaluate import evaluate
from clfuse.graph.foreign import has_own_meaning, values_of, why_refused
from clfuse.graph.nodes import Graph, Input
from clfuse.graph.samples import sample_arguments


def _agree(theirs: Array, ours: Array) -> bool:
    """They may sum in another order, but to within the square root of the precision."""
    if theirs.shape != ours.shape or ours.dtype.kind != "f":
        return np.array_equal(theirs, ours)
    share = float(np.finfo(ours.dtype).eps) ** 0.5
    size = np.abs(ours[np.isfinite(ours)]).max(initial=0)
    return np.allclose(theirs.astype(float), ours, share, share**2 * size, equal_nan=True)


def check_meaning(
    fn: Callable[..., Any], graph: Graph, given: Mapping[str, Any], captured_too: bool = False
) -> None:
    """Only running the function tells: a pandas sum skips NaN, and two Series align by label."""
    values = {**given, **{c.node.name: c.original for c in graph.captured if captured_too}}
    foreign = [name for name, value in values.items() if has_own_meaning(type(value))]
    if not foreign:
        return
    unknown = {name: value for name, value in given.items() if isinstance(value, Spec)}
    given = {**given, **sample_arguments(unknown)}
    plain = {
        n: values_of(given[n], n) if isinstance(p, Input) else given[n]
        for n, p in graph.parameters.items()
    }
    copies = (x.copy() if type(x) is np.ndarray else x for x in given.values())
    try:
        with np.errstate(all="ignore"):
            theirs = [np.asarray(x) for x in result_names(fn(*copies))[0].values()]
    except Exception:  # It has no answer of its own on this type, so only NumPy's can be meant.
        return
    if not all(map(_agree, theirs, evaluate(graph.outputs, plain).values())):
        raise DTypeError(at_user_line(why_refused(type(values[foreign[0]]), foreign[0])))

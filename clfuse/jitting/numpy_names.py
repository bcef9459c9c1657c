"""NumPy's functions as a function that is being recorded sees them."""

import functools
import inspect
from typing import Any

import numpy as np

from clfuse.graph.numpy_api.common import leaves
from clfuse.graph.numpy_api.makers import MAKERS, array, constant, varies

# These take a list of arrays, where all others would make one array of it.
_TAKE_LISTS = frozenset(
    [
        "concatenate",
        "concat",
        "stack",
        "hstack",
        "vstack",
        "dstack",
        "column_stack",
        "block",
        "select",
        "choose",
        "piecewise",
        "multi_dot",
        "lexsort",
        "ravel_multi_index",
    ]
)


class _Grid:
    """`np.mgrid` and its kin."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getitem__(self, key: Any) -> Any:
        parts: Any = key if isinstance(key, tuple) else (key,)
        is_join = self._real is np.r_ or self._real is np.c_
        if is_join and varies(parts) and not any(type(x) is str for x in parts):
            parts = (np.r_[x] if type(x) is slice else x for x in parts)
            parts = [x if type(x) in (int, float) else array(x, ndmin=1) for x in parts]
            dtype = np.result_type(*(getattr(x, "dtype", x) for x in parts))
            parts = [array(x, dtype, ndmin=1) for x in parts]
            if self._real is np.r_:
                return np.concatenate(parts)
            return np.concatenate([x[:, None] if x.ndim == 1 else x for x in parts], -1)
        return constant(self._real[key])


def _as_array(x: Any) -> Any:
    """NumPy would look for a list's values before it asks the tensors in it."""
    return array(x) if type(x) in (list, tuple) and varies(x) else x


class Ufunc:
    """One of NumPy's, which also takes lists of tensors, as in `np.maximum.reduce([a, b, c])`."""

    def __init__(self, real: Any) -> None:
        self._real = real

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        return self._real(*map(_as_array, args), **options)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._real, name)
        return Ufunc(found) if name in ("reduce", "accumulate", "outer") else found

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._real

    def __hash__(self) -> int:
        return hash(self._real)

    def __repr__(self) -> str:
        return repr(self._real)


def under_jit(thing: Any) -> Any:
    """One of NumPy's names, as a function that is being recorded by `cf.jit` sees it."""
    if any(thing is grid for grid in (np.mgrid, np.ogrid, np.r_, np.c_)):
        return _Grid(thing)
    if not inspect.isroutine(thing) and type(thing) is not type(np.sum):
        return thing
    if thing in MAKERS:
        return MAKERS[thing]

    @functools.wraps(thing)
    def call(*args: Any, **options: Any) -> Any:
        if thing.__name__ not in _TAKE_LISTS:
            # A later tuple is a shape, or axes.
            args = tuple(x if n and type(x) is tuple else _as_array(x) for n, x in enumerate(args))
        result, given = thing(*args, **options), list(leaves([args, [*options.values()]]))
        # It may be a view of a plain array, or that array itself.
        return result if any(type(x) is np.ndarray for x in given) else constant(result)

    return call

"""The ways in which a reduction or a running total combines its terms."""

from typing import Any

import numpy as np

from clfuse.core.layout import DType, element_type
from clfuse.graph.interval import limits

# By the name of the reduction. Its running total has "cum" before that name.
UFUNCS: dict[str, np.ufunc] = {
    "sum": np.add,
    "mean": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "nanmax": np.fmax,
    "nanmin": np.fmin,
    "any": np.logical_or,
    "all": np.logical_and,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
}
# These make no new values, so they need no wider type, and may take a term twice.
PICKS = frozenset(["max", "min", "nanmax", "nanmin", "any", "all", "bitwise_and", "bitwise_or"])
# These give the place of the first term that a reduction would pick.
SEARCHES = {"argmax": "max", "argmin": "min"}


def fold_of(name: str) -> str:
    """The entry behind a root's name."""
    return SEARCHES.get(name, name.removeprefix("cum"))


def result_type(name: str, dtype: DType) -> DType:
    reduce = getattr(np, name) if name in ("mean", *SEARCHES) else UFUNCS[name].reduce
    return element_type(reduce(np.ones(1, dtype)).dtype)


def neutral(name: str, dtype: DType) -> Any:
    """The result of no terms."""
    if name in ("nanmax", "nanmin") and dtype.kind == "f":
        return np.nan
    low, high = limits(dtype)
    if name == "bitwise_and":
        return ~dtype.type(0)
    return {"max": low, "min": high, "prod": 1, "all": 1}.get(name.removeprefix("nan"), 0)

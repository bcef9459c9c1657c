"""Python's own functions, where they would misjudge a stand-in, or need its value for no reason."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from clfuse.graph.scalars import Scalar
from clfuse.graph.symbolic import SymbolicArray


def _example(x: Any) -> Any:
    """A real thing of its class. One class stands for arrays, which have a length, and scalars."""
    if isinstance(x, SymbolicArray):
        return x.dtype.type(0) if x.is_scalar else np.empty((0, 0), x.dtype)
    return x.example if isinstance(x, Scalar) else x


def _extreme(plain: Callable[..., Any], beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """Python gives one of the operands, so its type follows the values unless they all have one."""

    @functools.wraps(plain)
    def choose(*args: Any, **options: Any) -> Any:
        if options or not args:
            return plain(*args, **options)
        given = list(args[0] if len(args) == 1 else args)
        is_alike = len({x.__class__ for x in given}) == 1 and np.isscalar(given[0])
        if not is_alike or not any(isinstance(x, SymbolicArray) for x in given):
            return plain(given)
        best: Any = given[0]
        for x in given[1:]:
            best = np.where(beats(x, best), x, best)
        return best[()] if len(given) > 1 else best

    return choose


WHILE_RECORDING: dict[str, Callable[..., Any]] = {
    "hasattr": lambda x, name, /: hasattr(_example(x), name),
    "isinstance": lambda x, kinds, /: isinstance(_example(x), kinds),
    "max": _extreme(max, operator.gt),
    "min": _extreme(min, operator.lt),
}

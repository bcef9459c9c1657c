"""The decorator, and the function that it gives."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from clfuse.graph.symbolic import SymbolicArray
from clfuse.program import Program, fuse


class Jitted:
    def __init__(self, fn: Callable[..., Any], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, fn)
        self._fn, self._options = fn, options

    def _traced(self, args: tuple[Any, ...]) -> tuple[Program, list[int], list[Any]]:
        places = [n for n, x in enumerate(args) if isinstance(x, np.ndarray)]
        changed, returned = list[int](), list[Any]()

        def flat(*arrays: Any) -> tuple[Any, ...]:
            own = {n: x.copy() for n, x in zip(places, arrays, strict=True)}
            is_traced = isinstance(arrays[0], SymbolicArray)
            if is_traced:
                arrays[0].recording.may_mutate = True
                before = {n: x.node for n, x in own.items()}
            result = self._fn(*(own.get(n, x) for n, x in enumerate(args)))
            if is_traced:
                changed[:] = [n for n, x in own.items() if x.node is not before[n]]
                returned[:] = [result]
            results = () if result is None else result if type(result) is tuple else (result,)
            return (*(own[n] for n in changed), *results)

        return fuse(flat, *(args[n] for n in places), **self._options), changed, returned

    def program(self, *args: Any) -> Program:
        return self._traced(args)[0]

    def __call__(self, *args: Any) -> Any:
        program, changed, (like,) = self._traced(args)
        results = program(*(x for x in args if isinstance(x, np.ndarray)))
        for place, values in zip(changed, results, strict=False):
            args[place][...] = values
        results = results[len(changed) :]
        return None if like is None else results if type(like) is tuple else results[0]


def jit(fn: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Run a NumPy function as OpenCL kernels. The options are those of `cf.fuse`."""
    return functools.partial(jit, **options) if fn is None else Jitted(fn, options)

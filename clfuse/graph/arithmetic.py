"""Python's arithmetic on scalar arguments, to be done again at each call."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from clfuse.graph.nodes import Scalars

Compute = Callable[[Scalars], Any]


class Formula:
    """`function` of the list of what `operands` compute.

    After `t += dt` in a loop, each step's formula rests on all those before it. So they are worked
    out without recursion, and each keeps its value for as long as the arguments stay the same.
    """

    def __init__(self, function: Callable[..., Any], operands: Sequence[Compute]) -> None:
        self._function, self._operands = function, operands
        own = (x._arguments if isinstance(x, Formula) else (x,) for x in operands)
        self._arguments: tuple[Compute, ...] = tuple({x: None for each in own for x in each})
        self._last: tuple[list[Any], Any] | None = None

    def __call__(self, given: Scalars) -> Any:
        known: dict[Compute, Any] = {argument: argument(given) for argument in self._arguments}
        pending = [self]
        while pending:
            formula = pending.pop()
            arguments, last = [known[x] for x in formula._arguments], formula._last
            if last is None or any(map(operator.is_not, arguments, last[0])):
                operands = formula._operands
                if missing := [x for x in operands if isinstance(x, Formula) and x not in known]:
                    pending += [formula, *missing]
                    continue
                last = formula._last = arguments, formula._function([known[x] for x in operands])
            known[formula] = last[1]
        return known[self]

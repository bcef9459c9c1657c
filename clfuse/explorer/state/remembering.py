"""A cache of one answer, for questions that each step and zoom asks again."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

Owner = TypeVar("Owner")
P = ParamSpec("P")
T = TypeVar("T")


def remembered(find: Callable[Concatenate[Owner, P], T]) -> Callable[Concatenate[Owner, P], T]:
    """Keep the last answer for as long as the first argument lives. It must not refer to that."""
    last: WeakKeyDictionary[Owner, tuple[Hashable, T]] = WeakKeyDictionary()

    @wraps(find)
    def found(owner: Owner, /, *args: P.args, **named: P.kwargs) -> T:
        key = (args, *named.items())
        if owner not in last or last[owner][0] != key:
            last[owner] = key, find(owner, *args, **named)
        return last[owner][1]

    return found

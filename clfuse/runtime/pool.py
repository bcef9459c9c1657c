"""Child processes that are kept warm: a new one takes a second or two to load its compiler."""

import contextlib
import os
from collections import deque
from collections.abc import Iterator, Mapping

from clfuse.runtime.child import Child

# For each device. A child that is pushed out is collected, and so ends.
_MOST_IDLE = 2

_idle: dict[object, deque[Child]] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # They answer to the parent.


@contextlib.contextmanager
def borrowed(device: str, twin: int = 0, environment: Mapping[str, str] = {}) -> Iterator[Child]:
    """A child that no other thread has. A deque's pop and append are atomic."""
    idle = _idle.setdefault((device, twin, *environment.items()), deque(maxlen=_MOST_IDLE))
    try:
        child = idle.pop()
    except IndexError:
        child = Child(device, twin, environment)
    try:
        yield child
    finally:
        idle.append(child)

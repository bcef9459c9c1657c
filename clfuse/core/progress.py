"""A line that shows how far a long job has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from clfuse.core.errors import OptionError

# Called with the share of the work done, and a short note. It may raise KeyboardInterrupt to stop.
Progress = Callable[[float, str], None]


@contextmanager
def progress_line(progress: bool | Progress) -> Iterator[Progress]:
    """One line that is rewritten in place, and wiped at the end."""
    if progress and progress is not True and not callable(progress):
        raise OptionError(f"progress is {progress!r}, but must be True, False or a function.")
    if progress is not True:
        yield progress or (lambda share, note: None)
        return

    def write(text: str) -> None:
        sys.stdout.write(f"\r{text:<72.72}\r")
        sys.stdout.flush()

    try:
        yield lambda share, note: write(f"{min(share, 1):4.0%} {note}")
    finally:
        write("")

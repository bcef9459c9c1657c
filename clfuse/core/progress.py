"""A line that shows how far a long job has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from clfuse.core.errors import OptionError

# Called with the share of the work done, and a short note. It may raise KeyboardInterrupt to stop.
Progress = Callable[[float, str], None]
_MAX_REWRITES = 100  # of a line that nobody asked for. A log file keeps them all.


@contextmanager
def progress_line(progress: bool | Progress, stream: TextIO | None = None) -> Iterator[Progress]:
    """One line that is rewritten in place, and wiped at the end."""
    if progress and progress is not True and not callable(progress):
        raise OptionError(f"progress is {progress!r}, but must be True, False or a function.")
    if progress is not True:
        yield progress or (lambda share, note: None)
        return

    def write(text: str) -> None:
        print(f"\r{text:<72.72}\r", end="", file=stream, flush=True)

    try:
        yield lambda share, note: write(f"{min(share, 1):4.0%} {note}")
    finally:
        write("")


@contextmanager
def counting(total: int, what: str, is_shown: bool) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with how many are done.

    Nobody asked for this line, so it stays out of a script's output. A notebook paints stderr red.
    """
    with progress_line(is_shown, None if "ipykernel" in sys.modules else sys.stderr) as show:
        next_shown = 0.0

        def count(done: int) -> None:
            nonlocal next_shown
            if done >= min(next_shown, total):
                next_shown = done + total / _MAX_REWRITES
                show(done / max(total, 1), f"{what}: {done:,} of {total:,}")

        yield count

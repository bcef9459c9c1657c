"""Where the text that kernels print goes."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_kept: ContextVar[list[str] | None] = ContextVar("kept", default=None)


def emit(text: str, flush: bool = False) -> None:
    kept = _kept.get()
    if kept is None:
        print(text, end="", flush=flush)
    elif text:
        kept.append(text)


@contextmanager
def captured() -> Iterator[list[str]]:
    """Keep what this thread's kernels print. Redirecting sys.stdout would take other threads'."""
    kept: list[str] = []
    token = _kept.set(kept)
    try:
        yield kept
    finally:
        _kept.reset(token)
